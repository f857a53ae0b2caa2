// Refines a shift to a small fraction of a voxel, in the band in which it is most certain.

import { clamp, sumOf } from "../../base/math.js";
import { type Box, centreOf, intersect, moveBox } from "../../geometry/box.js";
import { eigenpairsOf } from "../../geometry/eigen.js";
import { diagonal, weightThrough } from "../../geometry/matrix.js";
import {
  type Axis,
  ONE,
  perAxis,
  product,
  scaleVector,
  subtractVectors,
  type Vec3,
  ZERO,
} from "../../geometry/vector.js";
import { centreAndFillGaps } from "../images/cleaning.js";
import { filterImage, gaussianFilter, removeBackground, removeLineMeans, type Samples } from "../images/filters.js";
import { type FloatImage, withImages } from "../images/image.js";
import { LEAST_PLANES, type Match } from "../images/protocol.js";
import { commonBox, type ReaderPair } from "../images/readers.js";
import { measureAgreement } from "./agreement.js";
import type { Peak } from "./search.js";

/** The sigmas of the bands, in voxels. */
const SIGMAS = [4, 2, 1];
const LEAST_SIGMA = 0.8;
/** The sigma of the background that is removed, in samples. */
const BACKGROUND_SIGMA = 4;
/** A coarser band is preferred only if the logarithm of its weight's determinant is larger by this much. */
const COARSER_MARGIN = 0.5;
const [MAX_STEPS, MAX_CUTS] = [6, 4];
const SETTLED_STEP = 0.05;

export type Refined = Omit<Match, "pair">;

/** The same part of the specimen in both views, to within about half a voxel. */
interface Cut {
  readonly box: Box;
  /** The whole shift at which they were cut. */
  readonly shift: Vec3;
  readonly images: readonly FloatImage[];
  readonly mask?: FloatImage;
  readonly removePattern: ReaderPair["removePattern"];
}

interface State {
  readonly shift: Vec3;
  readonly gainSlope: Vec3;
}

interface Estimate extends Refined, State {
  readonly sigma: number;
}

async function cutBoth(pair: ReaderPair, patch: Box, shift: Vec3): Promise<Cut | undefined> {
  const common = commonBox(pair, shift);
  const box = common && intersect(common, patch);
  if (!box) return undefined;
  const whole = perAxis((axis) => Math.round(pair.offset[axis] + shift[axis]));
  const images = [await pair.first.read(box, ONE), await pair.second.read(moveBox(box, scaleVector(whole, -1)), ONE)];
  const { removePattern } = pair;
  return {
    box,
    shift: subtractVectors(whole, pair.offset),
    images,
    mask: centreAndFillGaps(...images),
    removePattern,
  };
}

/** The samples keep away from the edges as far as the length allows, and have a rim of one more on each side. */
function samplesAlong(length: number, wantedSigma: number): Samples & { readonly sigma: number } {
  const sigma = clamp(length / 8, LEAST_SIGMA, wantedSigma);
  if (length === 1) return { start: 0, step: 1, count: 1, sigma };
  const step = Math.max(1, Math.floor(sigma));
  const margin = Math.floor(clamp((length - 3) / 4, 0, 2 * sigma));
  const count = Math.floor((length - 1 - 2 * margin) / step) + 3;
  return { start: (length - 1 - (count - 1) * step) / 2, step, count, sigma };
}

/** Moves each image half of the way, evens out their shading, and takes one Gauss–Newton step. */
function improve(
  { box, images, mask, removePattern, shift: whole }: Cut,
  state: State,
  sigma: number,
): Estimate | undefined {
  const grids = box.size.map((length) => samplesAlong(length, sigma));
  const sample = (image: FloatImage, side: number): FloatImage =>
    filterImage(image, (axis) => {
      const grid = grids[axis];
      const start = grid.start + (side * (state.shift[axis] - whole[axis])) / 2;
      return gaussianFilter(box.size[axis], { ...grid, start }, grid.sigma, (-side * state.gainSlope[axis]) / 2);
    });
  const found = withImages(() => {
    const [a, b] = [sample(images[0], 1), sample(images[1], -1)];
    for (const image of [a, b]) {
      removePattern(image);
      removeBackground(image, BACKGROUND_SIGMA);
    }
    return measureAgreement(a, b, mask && sample(mask, 0));
  });
  if (!found) return undefined;
  const steps = perAxis((axis) => grids[axis].step);
  // Shading lies in the camera's plane. While the shift is far off, that would be taken for shading.
  const mostSlope = (axis: Axis): number => (axis === 2 ? 0 : 2 / box.size[axis]);
  const gainSlope = Math.hypot(...found.step) < SETTLED_STEP ? found.gainSlope : ZERO;
  return {
    sigma,
    shift: perAxis((axis) => state.shift[axis] + clamp(found.step[axis], -1, 1) * steps[axis]),
    gainSlope: perAxis((axis) =>
      clamp(state.gainSlope[axis] + gainSlope[axis] / steps[axis], -mostSlope(axis), mostSlope(axis)),
    ),
    weight: weightThrough(found.weight, diagonal(perAxis((axis) => 1 / steps[axis]))),
    centre: perAxis((axis) => centreOf(box)[axis] + found.centre[axis] * steps[axis]),
    correlation: found.correlation,
    significance: found.significance,
    voxels: product(box.size),
  };
}

function certaintyOf({ weight }: Estimate): number {
  return sumOf(eigenpairsOf(weight), ({ value }) => Math.log1p(Math.max(0, value)));
}

function distanceBetween(a: Vec3, b: Vec3): number {
  return Math.max(...subtractVectors(a, b).map(Math.abs));
}

/** Tries the bands from coarse to fine, for as long as the shift becomes more certain. */
function chooseBand(cut: Cut, start: Vec3, { bins }: Peak): Estimate | undefined {
  let [best, shift] = [undefined as Estimate | undefined, start];
  for (const sigma of SIGMAS.filter((each) => each === 1 || 16 * each <= Math.max(...cut.box.size))) {
    const estimate = improve(cut, { shift, gainSlope: ZERO }, sigma);
    if (!estimate) continue;
    if (best && certaintyOf(best) > certaintyOf(estimate) + COARSER_MARGIN) break;
    best = estimate;
    // A band that is coarser than the search may be less exact than that was.
    if (2 * sigma <= Math.max(...bins)) shift = estimate.shift;
  }
  return best;
}

function withoutLineMeans(cut: Cut): Cut {
  const removePattern = (image: FloatImage): void => {
    cut.removePattern(image);
    removeLineMeans(image);
  };
  return { ...cut, removePattern };
}

/** Takes steps until the shift settles, or leaves the cut. */
function converge(cut: Cut, start: Estimate | undefined, leastSignificance: number): Estimate | undefined {
  let estimate = start;
  for (let step = 0; estimate && step < MAX_STEPS; step++) {
    if (estimate.significance < leastSignificance / 2 || hasLeft(cut, estimate)) break;
    const before: Estimate = estimate;
    estimate = improve(cut, before, before.sigma);
    // The next step would be a tenth of this one.
    if (estimate && step > 0 && distanceBetween(estimate.shift, before.shift) < 0.01) break;
  }
  return estimate;
}

function hasLeft(cut: Cut, { shift }: Estimate): boolean {
  return distanceBetween(shift, cut.shift) > 0.8;
}

/**
 * Stripes of the camera are noise with much weight, so the shift is also measured without the means of rows and columns.
 * Where the rows or columns of two frames line up, stripes would even match. There the specimen must match without them.
 */
function despiteStripes(
  cut: Cut,
  estimate: Estimate,
  { offset }: ReaderPair,
  leastSignificance: number,
): Estimate | undefined {
  const isInLine = [0, 1].some((axis) => Math.abs(offset[axis] + estimate.shift[axis]) < 1.5);
  if (!isInLine && cut.box.size[2] >= LEAST_PLANES) return estimate;
  const plain = withoutLineMeans(cut);
  const other = improve(plain, estimate, estimate.sigma);
  if (isInLine && (other?.significance ?? 0) < 0.7 * leastSignificance) return undefined;
  return other && certaintyOf(other) > certaintyOf(estimate) ? converge(plain, other, leastSignificance) : estimate;
}

/** Refines a peak within a patch of the first view. It gives up early if the agreement is far from significant. */
export async function refinePeak(
  pair: ReaderPair,
  patch: Box,
  peak: Peak,
  leastSignificance: number,
): Promise<Refined | undefined> {
  let estimate: Estimate | undefined;
  for (let cuts = 0, isDone = false; !isDone; cuts++) {
    isDone = await withImages(async () => {
      const cut = cuts < MAX_CUTS ? await cutBoth(pair, patch, estimate?.shift ?? peak.shift) : undefined;
      estimate = cut && converge(cut, estimate ?? chooseBand(cut, peak.shift, peak), leastSignificance);
      if (!cut || !estimate || estimate.significance < leastSignificance / 2) return true;
      if (hasLeft(cut, estimate)) return false;
      estimate = despiteStripes(cut, estimate, pair, leastSignificance);
      return true;
    });
  }
  if (!estimate || estimate.significance < leastSignificance || !(certaintyOf(estimate) > 0)) return undefined;
  const { sigma, gainSlope: _, ...refined } = estimate;
  return distanceBetween(refined.shift, peak.shift) <= Math.max(...peak.bins) + 2 * sigma ? refined : undefined;
}
