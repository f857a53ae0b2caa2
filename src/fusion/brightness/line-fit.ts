// Fits the line that relates the values of two views in their overlap. It uses the means of small cells, which tolerate
// noise and a registration that is a voxel off.
import { cellCounts } from "../../geometry/cells.js";
import { AXES, product, type Vec3 } from "../../geometry/vector.js";
import { type Patch, shapeWithin } from "../../overlaps/patches.js";

const [CELL_VOXELS, LARGE_CELL_VOXELS] = [4 ** 3, 16 ** 3];
/** Small overlaps get smaller cells, so that there are this many. */
const LEAST_CELLS = 48;
/** Patches are read until the slope is this certain, within these counts. */
const ENOUGH_VARIANCE = 0.002 ** 2;
const [LEAST_PATCHES, MOST_PATCHES] = [8, 32];
/** No slope counts as more certain than this, so that no one overlap overrules all others. */
export const LEAST_VARIANCE = 0.001 ** 2;
/** The correlation must be this many standard errors from 0, which noise does not reach in a million overlaps. */
const LEAST_SIGNIFICANCE = 7;
/** Where there is only background, its ratio is a rough guess at the slope; and equal gains are the last resort. */
const [BACKGROUND_VARIANCE, MAX_BACKGROUND_RATIO, GUESS_VARIANCE] = [0.2 ** 2, 3, 1];
const TRIMMING_ROUNDS = 4;

/** b − meanB ≈ exp(logSlope) · (a − meanA). The moments are those of the cells. */
export interface Line {
  /** The number of cells. It is 0 if the views have no usable point in common. */
  readonly cells: number;
  readonly logSlope: number;
  /** The variance of `logSlope`. */
  readonly variance: number;
  /** The part of `variance` that is due to rounding, which no other level would lessen. */
  readonly rounding?: number;
  /** What rounding may add to the variance of meanB − meanA, where no noise evens it out. */
  readonly meanRounding?: number;
  readonly meanA: number;
  readonly meanB: number;
  readonly varianceA: number;
  readonly varianceB: number;
  readonly covariance: number;
}

/** The means of a cell's two halves, and of all of it. */
interface Cell {
  readonly count: number;
  readonly a: number;
  readonly b: number;
  readonly a1: number;
  readonly b1: number;
  readonly a2: number;
  readonly b2: number;
}

function addCells({ size, a, b }: Patch, shape: Vec3, cells: Cell[]): void {
  const counts = cellCounts(size, shape);
  const cut = shape.indexOf(Math.max(...shape));
  const strides = [6, 6 * counts[0], 6 * counts[0] * counts[1]];
  // For each cell and half: the count, and the sums of a and b.
  const sums = new Float64Array(6 * product(counts));
  const [xs, ys, zs] = AXES.map((axis) =>
    new Int32Array(size[axis]).map((_, i) => {
      const isSecond = axis === cut && 2 * (i % shape[axis]) >= shape[axis];
      return Math.floor(i / shape[axis]) * strides[axis] + (isSecond ? 3 : 0);
    }),
  );
  for (let z = 0, i = 0; z < size[2]; z++) {
    for (let y = 0; y < size[1]; y++) {
      for (let x = 0; x < size[0]; x++, i++) {
        if (Number.isNaN(a[i] + b[i])) continue;
        const at = xs[x] + ys[y] + zs[z];
        sums[at]++;
        sums[at + 1] += a[i];
        sums[at + 2] += b[i];
      }
    }
  }
  for (let at = 0; at < sums.length; at += 6) {
    const [n1, n2] = [sums[at], sums[at + 3]];
    if (n1 === 0 || n2 === 0) continue;
    const count = n1 + n2;
    const [meanA, meanB] = [(sums[at + 1] + sums[at + 4]) / count, (sums[at + 2] + sums[at + 5]) / count];
    cells.push({
      count,
      a: meanA,
      b: meanB,
      a1: sums[at + 1] / n1,
      b1: sums[at + 2] / n1,
      a2: sums[at + 4] / n2,
      b2: sums[at + 5] / n2,
    });
  }
}

function momentsOf(cells: readonly Cell[]): Omit<Line, "logSlope" | "variance"> {
  let [points, sumA, sumB, aa, bb, ab] = [0, 0, 0, 0, 0, 0];
  for (const { count, a, b } of cells) {
    points += count;
    sumA += count * a;
    sumB += count * b;
  }
  const [meanA, meanB] = [sumA / points, sumB / points];
  for (const { count, a, b } of cells) {
    aa += count * (a - meanA) ** 2;
    bb += count * (b - meanB) ** 2;
    ab += count * (a - meanA) * (b - meanB);
  }
  return { cells: cells.length, meanA, meanB, varianceA: aa / points, varianceB: bb / points, covariance: ab / points };
}

/**
 * What rounding to whole counts adds to a slope's variance. Where the views are all but flat, both step by one count at
 * the same voxels, and so agree perfectly on a slope of 1.
 */
function roundingVariance(cells: readonly Cell[], { meanA, meanB }: Pick<Line, "meanA" | "meanB">): number {
  let [a2, a4, b2, b4] = [0, 0, 0, 0];
  for (const { a, b } of cells) {
    const squareA = (a - meanA) ** 2;
    const squareB = (b - meanB) ** 2;
    a2 += squareA;
    a4 += squareA * squareA;
    b2 += squareB;
    b4 += squareB * squareB;
  }
  // Each ratio is 1 over the squared height of the cells that bear the slope.
  return (a2 / (a4 || 1) + b2 / (b4 || 1)) / 12;
}

/**
 * Noise flattens a regression of b on a and steepens that of a on b, and the true slope lies between the two. Within
 * these bounds, it comes from how each half of a cell varies with the other half, which does not share its noise.
 */
function fit(cells: readonly Cell[], isRounded: boolean): Line {
  const moments = momentsOf(cells);
  const { meanA, meanB, varianceA, varianceB, covariance } = moments;
  const r = Math.min(1, covariance / Math.sqrt(varianceA * varianceB));
  const scatter = (1 - r * r) / (r * r * (cells.length - 2));
  // A variation as small as the rounding of float32 does not count.
  const varies = varianceA > 1e-12 * meanA ** 2 && varianceB > 1e-12 * meanB ** 2;
  if (!(varies && r > 0 && cells.length > 5 && scatter * LEAST_SIGNIFICANCE ** 2 < 1))
    return { ...moments, logSlope: 0, variance: Infinity };
  const even = Math.sqrt(varianceB / varianceA);
  let [ofA, ofB, points] = [0, 0, 0];
  for (const { count, a1, b1, a2, b2 } of cells) {
    const first = (a1 - meanA) * even + (b1 - meanB);
    const second = (a2 - meanA) * even + (b2 - meanB);
    ofA += count * ((a1 - meanA) * second + (a2 - meanA) * first);
    ofB += count * ((b1 - meanB) * second + (b2 - meanB) * first);
    points += count;
  }
  // Structure finer than a cell differs between the halves like noise, and then they tell nothing.
  const halvesAgree = ofA > 0 && ofA * ofB > even * (2 * covariance * points) ** 2;
  const slope = halvesAgree ? Math.max(even * r, Math.min(even / r, ofB / ofA)) : even;
  const rounding = isRounded ? roundingVariance(cells, moments) : 0;
  const variance = scatter + ((1 - r) / 4) ** 2 + rounding + LEAST_VARIANCE;
  return { ...moments, logSlope: Math.log(slope), variance, rounding };
}

export function upperMedian(values: readonly number[]): number {
  return Float64Array.from(values).sort()[values.length >> 1];
}

/**
 * Refits after dropping cells far from the line, such as dust, shadows or a moved cell, and returns the most certain
 * fit.
 */
function fitRobustly(cells: readonly Cell[], isRounded: boolean): Line {
  let line = fit(cells, isRounded);
  let best = line;
  if (best.variance <= 2 * LEAST_VARIANCE) return best;
  const level = upperMedian(cells.map(({ b }) => b));
  for (let round = 0; round < TRIMMING_ROUNDS && best.variance > 2 * LEAST_VARIANCE; round++) {
    const slope = line.variance < Infinity ? Math.exp(line.logSlope) : 1;
    const errors = cells.map(({ a, b }) => b - slope * a);
    const middle = upperMedian(errors);
    const spread = upperMedian(errors.map((error) => Math.abs(error - middle)));
    // Bright cells are noisier, and they are the ones that tell the slope.
    const kept = cells.filter(({ b }, i) => Math.abs(errors[i] - middle) <= 6 * spread + 0.05 * Math.abs(b - level));
    if (kept.length === line.cells) break;
    line = fit(kept, isRounded);
    if (line.variance < best.variance) best = line;
  }
  return best;
}

/** Guesses a line for an overlap without structure. A background that is no higher than its noise tells nothing. */
function guessFrom(line: Line, cellVoxels: number): Line {
  const { meanA, meanB, varianceA, varianceB } = line;
  const isLit = meanA > 2 * Math.sqrt(varianceA * cellVoxels) && meanB > 2 * Math.sqrt(varianceB * cellVoxels);
  const logSlope = Math.log(meanB / meanA);
  if (isLit && Math.abs(logSlope) < Math.log(MAX_BACKGROUND_RATIO))
    return { ...line, logSlope, variance: BACKGROUND_VARIANCE };
  return { ...line, logSlope: 0, variance: GUESS_VARIANCE };
}

/** The variance of the cells' difference, once the two views have these gains. */
export function misfitOf({ varianceA, varianceB, covariance }: Line, a: number, b: number): number {
  return Math.max(0, a * a * varianceA + b * b * varianceB - 2 * a * b * covariance);
}

/** Whether a line comes from structure that both views show. */
export function isMeasured({ variance }: Line): boolean {
  return variance < BACKGROUND_VARIANCE / 2;
}

/** `extent` is the size of the whole overlap, and `isRounded` says that the views are stored as integers. */
export async function fitLine(
  patches: AsyncIterable<Patch>,
  extent: Vec3,
  { isRounded, usesFewPatches }: { isRounded: boolean; usesFewPatches: boolean },
): Promise<Line> {
  const [shape, largeShape] = [CELL_VOXELS, LARGE_CELL_VOXELS].map((voxels) =>
    shapeWithin(extent, Math.max(2, Math.min(voxels, product(extent) / LEAST_CELLS))),
  );
  const [cells, largeCells]: Cell[][] = [[], []];
  let [count, line] = [0, undefined as Line | undefined];
  for await (const patch of patches) {
    addCells(patch, shape, cells);
    if (product(largeShape) > product(shape)) addCells(patch, largeShape, largeCells);
    line = ++count % LEAST_PATCHES === 0 ? fitRobustly(cells, isRounded) : undefined;
    if (line && (usesFewPatches || line.variance < ENOUGH_VARIANCE || count === MOST_PATCHES)) break;
  }
  line ??= fitRobustly(cells, isRounded);
  // In small cells the more blurred view has less contrast. Large ones are less certain, and count where they clearly differ.
  const large = fitRobustly(largeCells, isRounded);
  if (isMeasured(large) && (!isMeasured(line) || (large.logSlope - line.logSlope) ** 2 > 9 * large.variance)) {
    line = { ...line, logSlope: large.logSlope, variance: large.variance, rounding: large.rounding };
  }
  line = { ...line, meanRounding: isRounded ? 2 / 12 : 0 };
  return isMeasured(line) ? line : guessFrom(line, product(shape));
}
