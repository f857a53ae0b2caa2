// Relates the values of two views, cell by cell, where they overlap.

import { clamp, median, sumOf } from "../../base/math.js";
import { invert, transformPoint } from "../../geometry/affine.js";
import { type Box, boxOfSize, intersect } from "../../geometry/box.js";
import { cellAt, cellBoxes, cellIndex, rasterOrder } from "../../geometry/cells.js";
import { perAxis, product } from "../../geometry/vector.js";
import type { ChunkAccess } from "../../loader/fetch/compute.js";
import { coveredBox } from "../../overlaps/overlaps.js";
import { shapeWithin } from "../../overlaps/patches.js";
import { valuesOf, withImages } from "../images/image.js";
import type { CellMatch, IntensitySettings, IntensityTask } from "../images/protocol.js";
import { resampledReader, storedReader } from "../images/readers.js";

const [PART_VOXELS, MOST_SAMPLES, TRIMMING_ROUNDS] = [2 ** 18, 2 ** 15, 3];
/** With less correlation, only the means of two cells are compared. */
const LEAST_CORRELATION = 0.7;
/** Bright samples are noisier, so they may lie off the line by this share of their height more. */
const BRIGHT_SLACK = 0.1;

type Sample = readonly [first: number, second: number];

/** Both views have noise, so the slope is the ratio of their deviations, and no regression. */
function lineThrough(samples: readonly Sample[]): { means: number[]; deviations: number[] } {
  const meanOf = (part: (sample: Sample) => number): number => sumOf(samples, part) / samples.length;
  const means = [0, 1].map((side) => meanOf((sample) => sample[side]));
  const deviations = [0, 1].map((side) => Math.sqrt(meanOf((sample) => (sample[side] - means[side]) ** 2)));
  const correlation = meanOf(([a, b]) => (a - means[0]) * (b - means[1])) / (deviations[0] * deviations[1]);
  return { means, deviations: correlation > LEAST_CORRELATION ? deviations : [0, 0] };
}

/** Two points on the line, a deviation on either side of the mean. It is undefined if too few samples agree. */
function relate(paired: readonly Sample[], settings: IntensitySettings): number[] | undefined {
  const { comparesHistograms, maxError, maxTrust, leastInliers, leastInlierRatio } = settings;
  const sorted = comparesHistograms
    ? [0, 1].map((side) => Float64Array.from(paired, (sample) => sample[side]).sort())
    : undefined;
  const samples = sorted ? paired.map((_, i): Sample => [sorted[0][i], sorted[1][i]]) : paired;
  let line = lineThrough(samples);
  for (let round = 0; round < TRIMMING_ROUNDS; round++) {
    const { means, deviations } = line;
    const slope = deviations[1] / deviations[0] || 1;
    const errors = samples.map(([a, b]) => Math.abs(b - means[1] - slope * (a - means[0])));
    const tolerance = Math.max(maxError, maxTrust * median(errors));
    const inliers = samples.filter(([, b], i) => errors[i] <= tolerance + BRIGHT_SLACK * Math.abs(b - means[1]));
    if (inliers.length < Math.max(leastInliers, leastInlierRatio * samples.length)) return undefined;
    line = lineThrough(inliers);
  }
  return [-1, 1].flatMap((sign) => line.means.map((mean, side) => mean + sign * line.deviations[side]));
}

export async function compareIntensities(task: IntensityTask, access: ChunkAccess): Promise<CellMatch[]> {
  const { pair, bins, cells, least, most = Infinity } = task;
  const [size, otherSize] = [pair.first, pair.second].map(({ levels }) => levels[0].array.layout.size);
  const [toSecond, covered] = [invert(pair.secondToFirst), coveredBox(size, otherSize, pair.secondToFirst)];
  const first = storedReader(access, pair.first, { isRaw: true });
  const second = resampledReader(storedReader(access, pair.second, { isRaw: true }), toSecond, size);
  const binnedBox = (low: (axis: 0 | 1 | 2) => number, high: (axis: 0 | 1 | 2) => number): Box => {
    const min = perAxis((axis) => Math.round(low(axis) / bins[axis]));
    return {
      min,
      size: perAxis((axis) => Math.min(first.sizeAt(bins)[axis], Math.round(high(axis) / bins[axis])) - min[axis]),
    };
  };
  if (!covered) return [];
  const overlap = binnedBox(
    (axis) => covered.min[axis],
    (axis) => covered.min[axis] + covered.size[axis],
  );
  const matches: CellMatch[] = [];
  for (const cell of rasterOrder(boxOfSize(cells))) {
    const box = intersect(
      overlap,
      binnedBox(
        (axis) => (cell[axis] * size[axis]) / cells[axis],
        (axis) => ((cell[axis] + 1) * size[axis]) / cells[axis],
      ),
    );
    if (!box) continue;
    const [stride, byCell] = [Math.ceil(product(box.size) / MOST_SAMPLES), new Map<number, Sample[]>()];
    for (const part of cellBoxes(box, shapeWithin(box.size, PART_VOXELS))) {
      await withImages(async () => {
        const [a, b] = [await first.read(part, bins), await second.read(part, bins)].map(valuesOf);
        for (let i = 0; i < a.length; i += stride) {
          if (!(Math.min(a[i], b[i]) >= least && Math.max(a[i], b[i]) <= most)) continue;
          const voxel = cellAt(i, part.size);
          const there = transformPoint(
            toSecond,
            perAxis((axis) => (part.min[axis] + voxel[axis] + 0.5) * bins[axis] - 0.5),
          );
          const other = cellIndex(
            perAxis((axis) =>
              clamp(Math.floor(((there[axis] + 0.5) * cells[axis]) / otherSize[axis]), 0, cells[axis] - 1),
            ),
            cells,
          );
          if (!byCell.get(other)?.push([a[i], b[i]])) byCell.set(other, [[a[i], b[i]]]);
        }
      });
    }
    for (const [other, samples] of byCell) {
      // The least number is one of voxels, so that it suits small views too.
      const voxels = samples.length * stride * product(bins);
      const values = voxels >= task.leastSamples ? relate(samples, task) : undefined;
      if (values)
        matches.push({ first: cellIndex(cell, cells), second: other, voxels: samples.length * stride, values });
    }
  }
  return matches;
}
