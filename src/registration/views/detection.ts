// Detects the beads or nuclei of views, block by block, and finds their size.

import { groupBy } from "../../base/group-by.js";
import { clamp, spreadSample, sumOf } from "../../base/math.js";
import { columnLengths } from "../../geometry/affine.js";
import { type Box, boxOfSize } from "../../geometry/box.js";
import { cellBoxes } from "../../geometry/cells.js";
import { AXES, perAxis, product, scaleVector, type Vec3, withAxis } from "../../geometry/vector.js";
import type { SizedView } from "../../loader/catalog/catalog.js";
import { type DetectionSettings, haloOf, PEAK_FIELDS } from "../images/protocol.js";
import type { ViewPoints } from "../points/merge.js";
import type { Measurer } from "../tiles/measurer.js";

export const POINTS_LABEL = "beads";
/** Six images of a block, with its halo, fit a worker's buffer. */
const [BLOCK_VOXELS, LONGEST_SIDE] = [1_300_000, 2048];
/** The sizes that are tried, as sigmas in the finest side of a voxel. */
const SIGMAS = [1.2, 1.8, 2.7, 4, 6, 9];
const [OUTER_RATIO, LEAST_SIGMA, LEAST_BINNED_SIGMA] = [1.6, 0.8, 1.3];
/** A size is judged by this many of the strongest points. Blocks are sampled until there are as many. */
const [JUDGED_POINTS, SAMPLED_BLOCKS] = [12, [4, 12, 48]];
/** A point must have this share of the strength of the view's 25th strongest. */
const [LEAST_SHARE, REFERENCE_RANK] = [0.1, 25];
/** The strongest points are kept: at most this many of a view, and about this many of all. */
const [MOST_OF_VIEW, LEAST_OF_VIEW, MOST_OF_ALL] = [100_000, 1000, 2_000_000];

export interface DetectedPoints extends ViewPoints {
  readonly responses: Float64Array;
  readonly intensities: Float64Array;
}

export function mostPointsOf({ size }: SizedView, views: number): number {
  return Math.floor(clamp(Math.min(MOST_OF_ALL / views, product(size) / 100), LEAST_OF_VIEW, MOST_OF_VIEW));
}

/** Points of this size are round in the world, and large ones are found in binned voxels. */
export function detectionFor({ voxelToWorld, size }: SizedView, sigma: number): DetectionSettings {
  const lengths = columnLengths(voxelToWorld);
  const sigmas = perAxis((axis) =>
    Math.max(
      LEAST_SIGMA,
      (sigma * Math.min(lengths[0], lengths[1])) / Math.max(lengths[axis], Math.min(lengths[0], lengths[1])),
    ),
  );
  const bins = perAxis(
    (axis) => 2 ** Math.max(0, Math.floor(Math.log2(Math.min(sigmas[axis] / LEAST_BINNED_SIGMA, size[axis] / 8)))),
  );
  const inner = perAxis((axis) => sigmas[axis] / bins[axis]);
  return { bins, inner, outer: scaleVector(inner, OUTER_RATIO), signs: [1] };
}

/** The blocks are in binned voxels, and never depend on the memory limit. */
function blocksOf(view: SizedView, settings: DetectionSettings): Box[] {
  const [size, halo] = [
    perAxis((axis) => Math.max(1, Math.floor(view.size[axis] / settings.bins[axis]))),
    haloOf(settings),
  ];
  const shapeOf = (counts: Vec3): Vec3 => perAxis((axis) => Math.ceil(size[axis] / counts[axis]));
  let counts = perAxis((axis) => Math.ceil(size[axis] / LONGEST_SIDE));
  for (
    let shape = shapeOf(counts);
    product(perAxis((axis) => Math.min(size[axis], shape[axis] + 2 * halo[axis]))) > BLOCK_VOXELS;
    shape = shapeOf(counts)
  ) {
    const [axis] = AXES.toSorted((a, b) => shape[b] / halo[b] - shape[a] / halo[a]);
    counts = withAxis(counts, axis, counts[axis] + 1);
  }
  return [...cellBoxes(boxOfSize(size), shapeOf(counts))];
}

/** Where the strongest `most` peaks begin in a list of them, the strongest first. */
function strongestOf(peaks: ArrayLike<number>, most: number): Int32Array {
  const starts = new Int32Array(peaks.length / PEAK_FIELDS).map((_, i) => i * PEAK_FIELDS);
  return starts.sort((a, b) => peaks[b + 3] - peaks[a + 3] || a - b).subarray(0, most);
}

/** The points of a view, the strongest first. `choose` may leave some out. */
export async function detectPoints(
  view: SizedView,
  label: string,
  settings: DetectionSettings,
  measurer: Measurer,
  choose: (peaks: Float64Array, strongestFirst: Int32Array) => Int32Array,
): Promise<DetectedPoints> {
  const blocks = blocksOf(view, settings);
  const found = await measurer.map(blocks, async (box) => {
    const peaks = Float64Array.from(await measurer.detect(view, box, settings));
    measurer.advance(product(view.size) / blocks.length);
    return peaks;
  });
  const peaks = new Float64Array(sumOf(found, ({ length }) => length));
  let at = 0;
  for (const part of found) {
    peaks.set(part, at);
    at += part.length;
  }
  const starts = choose(peaks, strongestOf(peaks, Infinity));
  return {
    name: { timepoint: view.timepoint, setup: view.setup.id, label },
    ids: Float64Array.from(starts.keys()),
    positions: new Float64Array(3 * starts.length).map((_, i) => peaks[starts[Math.floor(i / 3)] + (i % 3)]),
    responses: Float64Array.from(starts, (start) => peaks[start + 3]),
    intensities: Float64Array.from(starts, (start) => peaks[start + 4]),
  };
}

/** Detects points of a size, with a threshold from the noise and from the strong points. */
export function detectAutomatically(
  view: SizedView,
  sigma: number,
  most: number,
  measurer: Measurer,
): Promise<DetectedPoints> {
  return detectPoints(view, POINTS_LABEL, detectionFor(view, sigma), measurer, (peaks, starts) => {
    const least = LEAST_SHARE * peaks[starts[Math.min(REFERENCE_RANK, starts.length >> 1)] + 3];
    return starts.filter((start) => peaks[start + 3] >= least).subarray(0, most);
  });
}

/** The size at which points respond most, and then the best one that is at least twice or at most half as large. */
async function sizesIn(views: readonly SizedView[], measurer: Measurer): Promise<number[]> {
  const places = spreadSample(views, 4).map((view) =>
    spreadSample(blocksOf(view, detectionFor(view, SIGMAS[0])), Infinity).map((box) => ({ view, box })),
  );
  const sample = Array.from(
    { length: Math.max(...SAMPLED_BLOCKS) },
    (_, i) => places[i % places.length][Math.floor(i / places.length)] ?? [],
  ).flat();
  const responses = SIGMAS.map((): number[] => []);
  const scoreOf = (size: number): number => sumOf(responses[size].slice(0, JUDGED_POINTS), Number);
  let ranking = [...SIGMAS.keys()];
  for (const [round, count] of SAMPLED_BLOCKS.entries()) {
    const trials = sample
      .slice(SAMPLED_BLOCKS[round - 1] ?? 0, count)
      .flatMap((place) => SIGMAS.map((_, size) => ({ ...place, size })));
    await measurer.map(trials, async ({ view, box, size }) => {
      const settings = detectionFor(view, SIGMAS[size]);
      const [min, extent] = [box.min, box.size].map((vector) =>
        perAxis((axis) => Math.floor(vector[axis] / settings.bins[axis])),
      );
      const peaks = await measurer.detect(view, blockWithin({ min, size: extent }, settings), settings);
      responses[size].push(...Array.from(strongestOf(peaks, JUDGED_POINTS), (start) => peaks[start + 3]));
    });
    for (const own of responses) own.sort((a, b) => b - a);
    ranking = [...SIGMAS.keys()].sort((a, b) => scoreOf(b) - scoreOf(a));
    if (responses[ranking[0]].length >= JUDGED_POINTS) break;
  }
  const other = ranking.find((size) => Math.abs(size - ranking[0]) >= 2 && responses[size].length > 0);
  return [ranking[0], other ?? ranking[0]].map((size) => SIGMAS[size]);
}

/** Larger points need a wider halo, and so a block that is a little smaller. */
function blockWithin(box: Box, settings: DetectionSettings): Box {
  const halo = haloOf(settings);
  let { size } = box;
  while (product(perAxis((axis) => (size[axis] > 1 ? size[axis] + 2 * halo[axis] : 1))) > BLOCK_VOXELS)
    size = perAxis((axis) => Math.max(1, Math.floor(0.9 * size[axis])));
  return { min: box.min, size };
}

/** For each channel, the sigma of its points and a second choice. */
export async function findPointSizes(views: readonly SizedView[], measurer: Measurer): Promise<Map<number, number[]>> {
  const sizes = new Map<number, number[]>();
  for (const [channel, own] of groupBy(views, ({ setup }) => setup.channel))
    sizes.set(channel, await sizesIn(own, measurer));
  return sizes;
}
