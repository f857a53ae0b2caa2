// Measures the shift between two tiles. It reads only as many parts of their overlap as that takes.

import { clamp, spreadOrder } from "../../base/math.js";
import { type Box, growBox, intersect, scaleBox } from "../../geometry/box.js";
import { cellAt, cellCounts } from "../../geometry/cells.js";
import { eigenpairsOf } from "../../geometry/eigen.js";
import { addMatrices, ZERO_MATRIX } from "../../geometry/matrix.js";
import {
  AXES,
  type Axis,
  ONE,
  perAxis,
  product,
  sameVector,
  subtractVectors,
  type Vec3,
  withAxis,
  ZERO,
} from "../../geometry/vector.js";
import type { ChunkAccess } from "../../loader/fetch/compute.js";
import type { Match, MatchTask } from "../images/protocol.js";
import { commonBox, type ReaderPair, readersOf } from "../images/readers.js";
import { type Refined, refinePeak } from "./refine.js";
import { layoutOf, type Search, searchPeaks } from "./search.js";

/** The most voxels that are refined at a time. A patch of a deep overlap is kept flat, since planes are often chunks. */
const [PATCH_VOXELS, PATCH_DEPTH, PATCH_EDGE] = [2 ** 19, 32, 2048];
/** The most stored voxels that one search should read of a view. */
const SEARCH_VOXELS = 2 ** 24;
/** Planes are often compressed whole, so reading a part of one counts as reading at least this share of it. */
const PLANE_SHARE = 1 / 16;
const [LEAST_CELL_EDGE, LEAST_CELL_DEPTH] = [64, 24];
const MOST_FAILED_PEAKS = 3;
const MOST_CELLS = { quick: 3, thorough: 16, turned: 16 };
/** After the first match, further patches are tried until this many have matched, or this many have been tried. */
const [ENOUGH_PATCHES, MOST_PATCHES, MOST_BLOCKS] = [4, 10, 32];
/** Deep patches are dear, so none is added to a shift with this standard error. */
const EXACT_ERROR = 0.02;
/** A search within a few voxels has few chances to match by accident, and so needs less significance. */
const [NARROW_RADIUS, NARROW_SIGNIFICANCE, WIDE_SIGNIFICANCE] = [8, 4.5, 6];

/** Cuts a box evenly into parts no larger than `shape`, in an order that is spread over the box. */
function spreadParts(box: Box, shape: Vec3, most: number): Box[] {
  const counts = cellCounts(box.size, shape);
  const parts: Box[] = [];
  for (const index of spreadOrder(product(counts))) {
    const cell = cellAt(index, counts);
    const edge = (axis: Axis, step: number): number =>
      Math.round(((cell[axis] + step) * box.size[axis]) / counts[axis]);
    const part = {
      min: perAxis((axis) => box.min[axis] + edge(axis, 0)),
      size: perAxis((axis) => edge(axis, 1) - edge(axis, 0)),
    };
    if (parts.push(part) === most) break;
  }
  return parts;
}

function patchShape(size: Vec3): Vec3 {
  const bounded = perAxis((axis) => Math.min(size[axis], PATCH_EDGE));
  if (product(bounded) <= PATCH_VOXELS) return bounded;
  const depth = Math.max(PATCH_DEPTH, Math.floor(PATCH_VOXELS / bounded[0] / bounded[1]));
  let shape = withAxis(bounded, 2, Math.min(size[2], depth));
  while (product(shape) > PATCH_VOXELS) {
    const axis = shape[0] > shape[1] ? 0 : 1;
    shape = withAxis(shape, axis, Math.ceil(shape[axis] / 2));
  }
  return shape;
}

/** Blocks are small enough that a slight turn hardly changes the shift within one. */
function blockShape(size: Vec3): Vec3 {
  const edge = Math.max(32, Math.ceil(Math.max(...size) / 6));
  return patchShape(perAxis((axis) => Math.min(edge, size[axis] >= 48 ? Math.ceil(size[axis] / 2) : size[axis])));
}

/** The parts of the first view in which the second is looked for. Those that it is expected to cover come first. */
function cellsOf(pair: ReaderPair, radius: Vec3, effort: keyof typeof MOST_CELLS): Box[] {
  const region = commonBox(
    pair,
    ZERO,
    perAxis((axis) => Math.ceil(radius[axis])),
  );
  if (!region) return [];
  let shape = region.size;
  for (;;) {
    const [cell] = spreadParts(region, shape, 1);
    const layout = layoutOf(pair, { cell, around: ZERO, radius });
    if (!layout) break;
    const { bins, second } = layout;
    const [width, height] = pair.second.sizeAt(ONE);
    const [window, saving] = [scaleBox(second, bins).size, pair.second.savingAt(bins)];
    const room = (axis: Axis): number =>
      shape[axis] / Math.max(axis === 2 ? LEAST_CELL_DEPTH : LEAST_CELL_EDGE, 2 * radius[axis]);
    const hasTooManyPlanes = (PLANE_SHARE * width * height * window[2]) / saving > SEARCH_VOXELS / 2 && room(2) >= 1.6;
    const [axis] = hasTooManyPlanes ? [2 as const] : AXES.toSorted((a, b) => room(b) - room(a));
    const isSmall = product(window) / saving <= SEARCH_VOXELS && Math.max(...bins) <= 8;
    if (!hasTooManyPlanes && (isSmall || room(axis) < 1.6)) break;
    shape = withAxis(shape, axis, Math.ceil(shape[axis] / 2));
  }
  const expected = commonBox(pair, ZERO) ?? region;
  const isCovered = (cell: Box): number =>
    Number(4 * product(intersect(cell, expected)?.size ?? ZERO) >= product(cell.size));
  const cells = spreadParts(region, shape, 4 * MOST_CELLS.thorough).sort((a, b) => isCovered(b) - isCovered(a));
  const edge = Math.max(LEAST_CELL_EDGE, Math.max(...region.size) / 6);
  const small =
    effort === "turned"
      ? spreadParts(
          region,
          perAxis((axis) => Math.max(edge, 3 * radius[axis])),
          8,
        )
      : [];
  return [...cells.slice(0, MOST_CELLS[effort]), ...small];
}

/** Of shifts that fit about equally well, as in a lattice, the one nearest to the expected shift is taken. */
function chooseAmong(fits: readonly Refined[], around: Vec3): Refined | undefined {
  const qualityOf = ({ correlation }: Refined): number => Math.atanh(Math.min(correlation, 0.9995));
  const [best] = fits.toSorted((a, b) => qualityOf(b) - qualityOf(a));
  const equals = fits.filter((fit) => qualityOf(fit) > qualityOf(best) * (1 - Math.max(0.08, 1.5 / best.significance)));
  const distance = (a: Vec3, b: Vec3): number => Math.hypot(...subtractVectors(a, b));
  if (equals.every(({ shift }) => distance(shift, best.shift) < 1.5)) return best;
  return { ...equals.sort((a, b) => distance(a.shift, around) - distance(b.shift, around))[0], isAmbiguous: true };
}

function matchCell(pair: ReaderPair, search: Search): Promise<Refined | undefined> {
  const { cell, around, radius } = search;
  const leastSignificance = Math.max(...radius) <= NARROW_RADIUS ? NARROW_SIGNIFICANCE : WIDE_SIGNIFICANCE;
  return searchPeaks(pair, search, async (peaks) => {
    const fits: Refined[] = [];
    let matched = 0;
    for (const [rank, peak] of peaks.entries()) {
      // Once a peak has matched, only those are refined that could fit as well.
      if (fits.length > 0 ? peak.correlation < 0.9 * matched : rank >= MOST_FAILED_PEAKS) continue;
      const common = commonBox(pair, peak.shift);
      const shared = common && intersect(common, cell);
      if (!shared) continue;
      const shape = patchShape(shared.size);
      const patch = sameVector(shape, shared.size) ? growBox(shared, peak.bins) : peak.bestBox(shape);
      const fit = await refinePeak(pair, patch, peak, leastSignificance);
      if (!fit || AXES.some((axis) => Math.abs(fit.shift[axis] - around[axis]) > radius[axis] + 1)) continue;
      fits.push(fit);
      matched = Math.max(matched, peak.correlation);
    }
    return chooseAmong(fits, around);
  });
}

async function firstMatch(pairs: readonly ReaderPair[], { radius, effort }: MatchTask): Promise<Match | undefined> {
  const cells = pairs.map((pair) => cellsOf(pair, radius, effort === "blocks" ? "thorough" : effort));
  let doubtful: Match | undefined;
  for (let turn = 0; cells.some(({ length }) => turn < length); turn++) {
    for (const [index, pair] of pairs.entries()) {
      const fit = cells[index][turn] && (await matchCell(pair, { cell: cells[index][turn], around: ZERO, radius }));
      if (fit && !fit.isAmbiguous) return { ...fit, pair: index };
      doubtful ??= fit && { ...fit, pair: index };
    }
    if (doubtful && turn > 0) break;
  }
  return doubtful;
}

function isExact(matches: readonly Match[]): boolean {
  const weight = matches.reduce((sum, match) => addMatrices(sum, match.weight), ZERO_MATRIX);
  return eigenpairsOf(weight)[0].value > EXACT_ERROR ** -2;
}

/** Adds patches from all along the seam and from the other channels, so that the shift is that of the whole overlap. */
async function withFurtherMatches(pairs: readonly ReaderPair[], first: Match, searched: Vec3): Promise<Match[]> {
  const matches = [first];
  for (const [index, pair] of pairs.entries()) {
    const common = commonBox(pair, first.shift);
    if (!common) continue;
    // The planes of the first match are still in the cache.
    const shape = patchShape(common.size);
    const top = clamp(
      Math.round(first.centre[2] - shape[2] / 2),
      common.min[2],
      common.min[2] + common.size[2] - shape[2],
    );
    const slab = { min: withAxis(common.min, 2, top), size: withAxis(common.size, 2, shape[2]) };
    const cells = spreadParts(slab, shape, Math.ceil(MOST_PATCHES / pairs.length));
    const radius = perAxis((axis) => Math.min(searched[axis], 4));
    const isMeasured = ({ min, size }: Box): boolean =>
      index === first.pair &&
      AXES.every((axis) => first.centre[axis] >= min[axis] - 1 && first.centre[axis] <= min[axis] + size[axis]);
    for (const cell of cells.filter((each) => !isMeasured(each))) {
      const own = matches.filter((match) => match.pair === index);
      if (own.length * pairs.length >= ENOUGH_PATCHES || (common.size[2] > 1 && isExact(own))) break;
      const fit = await matchCell(pair, { cell, around: first.shift, radius });
      if (fit) matches.push({ ...fit, pair: index });
    }
  }
  return matches;
}

async function matchBlocks(pairs: readonly ReaderPair[], radius: Vec3): Promise<Match[]> {
  const matches: Match[] = [];
  for (const [index, pair] of pairs.entries()) {
    const common = commonBox(pair, ZERO);
    for (const cell of common ? spreadParts(common, blockShape(common.size), MOST_BLOCKS) : []) {
      const fit = await matchCell(pair, { cell, around: ZERO, radius });
      if (fit) matches.push({ ...fit, pair: index });
    }
  }
  return matches;
}

/** The result is empty if the views show nothing in common. */
export async function matchViews(task: MatchTask, access: ChunkAccess): Promise<Match[]> {
  const pairs = task.pairs.map((pair) => readersOf(access, pair, task));
  if (task.effort === "blocks") return matchBlocks(pairs, task.radius);
  const first = await firstMatch(pairs, task);
  return first ? withFurtherMatches(pairs, first, task.radius) : [];
}
