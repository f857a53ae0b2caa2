// Finds the likely shifts of a pair by normalized cross-correlation of binned images, within a radius.

import { clamp, sumOf } from "../../base/math.js";
import { type Box, boxOfSize, growBox, intersect, moveBox } from "../../geometry/box.js";
import { cellAt, cellsUnder } from "../../geometry/cells.js";
import {
  AXES,
  type Axis,
  addVectors,
  ONE,
  perAxis,
  product,
  subtractVectors,
  type Vec3,
  withAxis,
} from "../../geometry/vector.js";
import { centreAndFillGaps } from "../images/cleaning.js";
import { crossCorrelate, transformSize } from "../images/convolve.js";
import { filterImage, removeBackground, smoothImage, sumFilter } from "../images/filters.js";
import {
  type FloatImage,
  MAX_LINE,
  multiplyImages,
  newImage,
  scaleImage,
  sumOfSquares,
  valuesOf,
  withImages,
} from "../images/image.js";
import { commonBox, type ReaderPair } from "../images/readers.js";

/** The most points of one Fourier transform. */
const TRANSFORM_POINTS = 2 ** 17;
/** Binning leaves an overlap at least this thick, if it can. */
const LEAST_THICKNESS = 8;
/** The filters of each band, in binned voxels. The second band is for specimens that only show through more noise. */
const BANDS = [
  { sigma: 0.7, background: 3 },
  { sigma: 2, background: 8 },
];
/** A peak is a rival of the best if it has this share of its score. */
const RIVAL_SHARE = 0.6;
const MOST_RIVALS = 12;

/** A part of the first view, and the shifts that are tried for it. */
export interface Search {
  readonly cell: Box;
  readonly around: Vec3;
  readonly radius: Vec3;
}

export interface Peak {
  readonly shift: Vec3;
  readonly correlation: number;
  /** How far the true shift may be from this one. */
  readonly bins: Vec3;
  /** Returns the box of this size, in the first view, in which the images agree most. */
  bestBox(size: Vec3): Box;
}

/** The boxes of both views and the lags between them, in binned voxels. */
interface Layout {
  readonly bins: Vec3;
  readonly first: Box;
  readonly second: Box;
  readonly lags: Box;
}

function boxBetween(low: Vec3, high: Vec3): Box {
  return { min: low, size: perAxis((axis) => high[axis] + 1 - low[axis]) };
}

function layoutAt(pair: ReaderPair, { cell, around, radius }: Search, bins: Vec3): Layout | undefined {
  const expected = addVectors(pair.offset, around);
  const moves = boxBetween(
    perAxis((axis) => Math.floor((expected[axis] - radius[axis]) / bins[axis])),
    perAxis((axis) => Math.ceil((expected[axis] + radius[axis]) / bins[axis])),
  );
  const first = intersect(cellsUnder(cell, bins), boxOfSize(pair.first.sizeAt(bins)));
  if (!first) return undefined;
  const reached = {
    min: perAxis((axis) => first.min[axis] - (moves.min[axis] + moves.size[axis] - 1)),
    size: perAxis((axis) => first.size[axis] + moves.size[axis] - 1),
  };
  const second = intersect(reached, boxOfSize(pair.second.sizeAt(bins)));
  if (!second) return undefined;
  const least = perAxis((axis) => Math.min(2, first.size[axis], second.size[axis]));
  const touching = boxBetween(subtractVectors(least, second.size), subtractVectors(first.size, least));
  const lags = intersect(moveBox(moves, subtractVectors(second.min, first.min)), touching);
  return lags && { bins, first, second, lags };
}

/** Bins as evenly and as little as the size of the transform allows. */
export function layoutOf(pair: ReaderPair, search: Search): Layout | undefined {
  const thickness = commonBox(pair, search.around)?.size ?? search.cell.size;
  let layout = layoutAt(pair, search, ONE);
  while (layout) {
    const { bins, first, second, lags } = layout;
    const size = transformSize(first.size, second.size, lags);
    const tooLong = AXES.filter((axis) => size[axis] > MAX_LINE / 2);
    if (product(size) <= TRANSFORM_POINTS && tooLong.length === 0) break;
    const isThin = (axis: Axis): number => Number(thickness[axis] < 2 * bins[axis] * LEAST_THICKNESS);
    const [axis] = (tooLong.length > 0 ? tooLong : AXES)
      .filter((each) => size[each] > LEAST_THICKNESS)
      .sort((a, b) => isThin(a) - isThin(b) || bins[a] - bins[b]);
    layout = layoutAt(pair, search, withAxis(bins, axis, 2 * bins[axis]));
  }
  return layout;
}

/** The voxels of the first image that the second meets at a lag, along one axis. */
function sharedRange({ first, second }: Layout, axis: Axis, lag: number): [from: number, to: number] {
  return [Math.max(0, lag), Math.min(first.size[axis], lag + second.size[axis])];
}

/** Pearson's r over the shared box at each lag, and r times the root of that box's voxels. */
function correlate(a: FloatImage, b: FloatImage, layout: Layout): { correlations: Float32Array; scores: Float32Array } {
  const { lags } = layout;
  const ranges = AXES.map((axis) =>
    Array.from({ length: lags.size[axis] }, (_, i) => sharedRange(layout, axis, lags.min[axis] + i)),
  );
  const [energyA, energyB] = [a, b].map((image) => {
    const rangeAt = (axis: Axis, i: number): [number, number] => {
      const lag = image === a ? 0 : lags.min[axis] + i;
      return [ranges[axis][i][0] - lag, ranges[axis][i][1] - lag];
    };
    return valuesOf(
      filterImage(multiplyImages(image, image), (axis) => sumFilter(lags.size[axis], (i) => rangeAt(axis, i))),
    );
  });
  const [correlations, scores] = [valuesOf(crossCorrelate(a, b, lags)), valuesOf(newImage(lags.size))];
  const [alongX, alongY, alongZ] = ranges.map((along) => along.map(([from, to]) => Math.sqrt(to - from)));
  let at = 0;
  for (const z of alongZ) {
    for (const y of alongY) {
      for (let i = 0; i < alongX.length; i++, at++) {
        // Each image has the energy 1, and the added terms keep rounding errors in an empty part from matching.
        correlations[at] /= Math.sqrt((energyA[at] + 1e-5) * (energyB[at] + 1e-5));
        scores[at] = correlations[at] * alongX[i] * y * z;
      }
    }
  }
  return { correlations, scores };
}

/** The indices of the positive local maxima that reach a share of the highest. */
function localMaxima(scores: Float32Array, size: Vec3, share: number): number[] {
  let highest = 0;
  for (let i = 0; i < scores.length; i++) if (scores[i] > highest) highest = scores[i];
  const maxima: number[] = [];
  for (let i = 0; i < scores.length; i++) {
    if (!(scores[i] > share * highest) || (scores[i - 1] > scores[i] && i % size[0] > 0)) continue;
    const near = intersect(growBox({ min: cellAt(i, size), size: ONE }, ONE), boxOfSize(size)) as Box;
    let isHighest = true;
    for (let z = near.min[2]; isHighest && z < near.min[2] + near.size[2]; z++) {
      for (let y = near.min[1]; y < near.min[1] + near.size[1]; y++) {
        for (let x = near.min[0]; x < near.min[0] + near.size[0]; x++) {
          const other = x + size[0] * (y + size[1] * z);
          if (scores[other] > scores[i] || (scores[other] === scores[i] && other < i)) isHighest = false;
        }
      }
    }
    if (isHighest) maxima.push(i);
  }
  return maxima;
}

/** The place of a maximum between the voxels, by a parabola along each axis. */
function vertexAt(values: Float32Array, size: Vec3, index: number): Vec3 {
  const [cell, strides] = [cellAt(index, size), [1, size[0], size[0] * size[1]]];
  return perAxis((axis) => {
    if (cell[axis] === 0 || cell[axis] === size[axis] - 1) return cell[axis];
    const [before, at, after] = [-1, 0, 1].map((step) => values[index + step * strides[axis]]);
    return cell[axis] + clamp((after - before) / (2 * (2 * at - before - after)) || 0, -0.5, 0.5);
  });
}

function bestBoxOf(a: FloatImage, b: FloatImage, layout: Layout, lag: Vec3, size: Vec3): Box {
  const { bins, first } = layout;
  const ranges = AXES.map((axis) => sharedRange(layout, axis, lag[axis]));
  const shared = perAxis((axis) => ranges[axis][1] - ranges[axis][0]);
  const extent = perAxis((axis) => clamp(Math.floor(size[axis] / bins[axis]), 1, shared[axis]));
  const counts = perAxis((axis) => Math.ceil((2 * (shared[axis] - extent[axis])) / extent[axis]) + 1);
  const startOf = (axis: Axis, i: number): number =>
    Math.round((i * (shared[axis] - extent[axis])) / (counts[axis] - 1 || 1));
  const best = withImages(() => {
    const [partA, partB] = [a, b].map((image) =>
      filterImage(image, (axis) => {
        const from = ranges[axis][0] - (image === a ? 0 : lag[axis]);
        return sumFilter(shared[axis], (i) => [from + i, from + i + 1]);
      }),
    );
    const sums = valuesOf(
      filterImage(multiplyImages(partA, partB), (axis) =>
        sumFilter(counts[axis], (i) => [startOf(axis, i), startOf(axis, i) + extent[axis]]),
      ),
    );
    return cellAt(
      sums.reduce((most, sum, i) => (sum > sums[most] ? i : most), 0),
      counts,
    );
  });
  const min = perAxis((axis) => (first.min[axis] + ranges[axis][0] + startOf(axis, best[axis])) * bins[axis]);
  return { min, size };
}

/** The height of a maximum at its vertex. */
function heightAt(values: Float32Array, size: Vec3, index: number, vertex: Vec3): number {
  const offsets = subtractVectors(vertex, cellAt(index, size));
  const strides = [1, size[0], size[0] * size[1]];
  return (
    values[index] +
    sumOf(
      AXES,
      (axis) => offsets[axis] && (offsets[axis] * (values[index + strides[axis]] - values[index - strides[axis]])) / 4,
    )
  );
}

/** The best peak, then its two strongest rivals, the two nearest to the expected shift, and those that correlate best. */
function peaksOf(a: FloatImage, b: FloatImage, layout: Layout, pair: ReaderPair, { around }: Search): Peak[] {
  const { bins, first, second, lags } = layout;
  const found = withImages(() => {
    const { correlations, scores } = correlate(a, b, layout);
    return localMaxima(scores, lags.size, RIVAL_SHARE / 2).map((index) => {
      const vertex = vertexAt(correlations, lags.size, index);
      const correlation = heightAt(correlations, lags.size, index, vertex);
      const shift = perAxis(
        (axis) => (vertex[axis] + lags.min[axis] + first.min[axis] - second.min[axis]) * bins[axis] - pair.offset[axis],
      );
      const lag = addVectors(cellAt(index, lags.size), lags.min);
      return {
        shift,
        lag,
        correlation,
        score: (Math.atanh(Math.min(correlation, 0.98)) * scores[index]) / correlations[index],
      };
    });
  });
  const [best, ...others] = found.sort((p, q) => q.score - p.score);
  const rivals = others.filter(({ score, correlation }) => score > RIVAL_SHARE * best.score && correlation > 0.3);
  const distanceOf = ({ shift }: { shift: Vec3 }): number => Math.hypot(...subtractVectors(shift, around));
  const nearest = rivals.toSorted((p, q) => distanceOf(p) - distanceOf(q)).slice(0, 2);
  const closest = rivals.toSorted((p, q) => q.correlation - p.correlation).slice(0, MOST_RIVALS);
  return Array.from(
    new Set([...(best ? [best] : []), ...rivals.slice(0, 2), ...nearest, ...closest]),
    ({ shift, lag, correlation }) => ({
      shift,
      correlation,
      bins,
      bestBox: (size) => bestBoxOf(a, b, layout, lag, size),
    }),
  );
}

/** Passes the peaks of one band after the other to `judge`, until that returns a result. */
export async function searchPeaks<T>(
  pair: ReaderPair,
  search: Search,
  judge: (peaks: readonly Peak[]) => Promise<T | undefined>,
): Promise<T | undefined> {
  const layout = layoutOf(pair, search);
  if (!layout) return undefined;
  return withImages(async () => {
    const images = [
      await pair.first.read(layout.first, layout.bins),
      await pair.second.read(layout.second, layout.bins),
    ];
    const masks = images.map((image) => centreAndFillGaps(image));
    for (const { sigma, background } of BANDS) {
      const result = await withImages(async () => {
        const [a, b] = images.map((image, i) => {
          const [filtered, mask] = [smoothImage(image, sigma), masks[i]];
          pair.removePattern(filtered);
          removeBackground(filtered, background);
          if (mask) multiplyImages(filtered, mask, filtered);
          scaleImage(filtered, 1 / Math.sqrt(sumOfSquares(filtered) || 1));
          return filtered;
        });
        return judge(peaksOf(a, b, layout, pair, search));
      });
      if (result) return result;
    }
    return undefined;
  });
}
