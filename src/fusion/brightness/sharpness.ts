// Measures how sharp two views of the same place are. Sharpness is the energy of the finest detail over that of the
// coarse structure, so neither gain nor offset counts. Noise would pass for detail, so only detail that cannot be noise
// is counted.
import { cellAt, cellCounts } from "../../geometry/cells.js";
import { AXES, perAxis, product } from "../../geometry/vector.js";
import type { Patch } from "../../overlaps/patches.js";

const LAGS = [1, 2, 4];
const BLOCK_EDGE = 8;
/** More patches than the least are read only while neither view shows any detail. */
const [LEAST_PATCHES, MOST_PATCHES] = [24, 96];
/** What chance adds to a mean of n squares is at most this many times the mean over √n. */
const CHANCE = 4;

export interface Sharpness {
  readonly sharpnessA: number;
  readonly sharpnessB: number;
  /** The energy of the coarse structure. */
  readonly contrastA: number;
  readonly contrastB: number;
}

/** Sums over differences of neighbours: their count, their squares in each view, and their products. */
class Energies {
  count = 0;
  readonly squares = [0, 0];
  products = 0;

  /** Adds the differences at a lag, along every axis. */
  add({ size, a, b }: Patch, lag: number): void {
    let [count, aa, bb, ab] = [0, 0, 0, 0];
    for (let axis = 0, stride = 1; axis < 3; stride *= size[axis++]) {
      const step = lag * stride;
      for (let start = 0; start < a.length; start += stride * size[axis]) {
        for (let i = start, end = start + stride * size[axis] - step; i < end; i++) {
          const da = a[i + step] - a[i];
          const db = b[i + step] - b[i];
          if (Number.isNaN(da + db)) continue;
          count++;
          aa += da * da;
          bb += db * db;
          ab += da * db;
        }
      }
    }
    this.count += count;
    this.squares[0] += aa;
    this.squares[1] += bb;
    this.products += ab;
  }

  meanOf(view: number): number {
    return this.squares[view] / (this.count || 1);
  }

  /** The part of a view's energy that the other view predicts, and that therefore cannot be noise. */
  sharedOf(view: number): number {
    const chance = CHANCE * Math.sqrt((this.squares[0] * this.squares[1]) / this.count);
    return this.products > chance ? (this.products - chance) ** 2 / this.squares[1 - view] / this.count : 0;
  }
}

/** The means of blocks; NaN where less than half of one counts. */
function blocksOf({ size, a, b }: Patch): Patch {
  const edge = perAxis((axis) => Math.max(1, Math.min(BLOCK_EDGE, size[axis] >> 1)));
  const counts = cellCounts(size, edge);
  const blocks = { size: counts, a: new Float32Array(product(counts)), b: new Float32Array(product(counts)) };
  for (let block = 0; block < blocks.a.length; block++) {
    const cell = cellAt(block, counts);
    const [xs, ys, zs] = AXES.map((axis) => [
      cell[axis] * edge[axis],
      Math.min(size[axis], (cell[axis] + 1) * edge[axis]),
    ]);
    let [count, sumA, sumB] = [0, 0, 0];
    for (let z = zs[0]; z < zs[1]; z++) {
      for (let y = ys[0]; y < ys[1]; y++) {
        for (let x = xs[0], i = x + size[0] * (y + size[1] * z); x < xs[1]; x++, i++) {
          if (Number.isNaN(a[i] + b[i])) continue;
          count++;
          sumA += a[i];
          sumB += b[i];
        }
      }
    }
    const share = 2 * count > product(edge) ? 1 / count : Number.NaN;
    [blocks.a[block], blocks.b[block]] = [sumA * share, sumB * share];
  }
  return blocks;
}

/**
 * The least that a view's energy at lag 1 can be without its noise. Noise adds the same at every lag, so the growth from
 * lag 1 is free of it. The signal's energy at lag 2 is at most 4 times that at lag 1, and at any lag at least the shared one.
 */
function detailOf(view: number, byLag: readonly Energies[]): number {
  const [first, second] = byLag.map((energies) => energies.meanOf(view));
  const bounds = byLag.map((energies, i) => {
    const chance = i === 0 ? 0 : (CHANCE * first) / Math.sqrt(energies.count);
    return energies.count > 0 ? energies.sharedOf(view) - (energies.meanOf(view) - first) - chance : 0;
  });
  const smooth = byLag[1].count > 0 ? (second - first - (CHANCE * first) / Math.sqrt(byLag[1].count)) / 3 : 0;
  return Math.max(0, smooth, ...bounds);
}

export async function measureSharpness(patches: AsyncIterable<Patch>): Promise<Sharpness> {
  const [byLag, coarse] = [LAGS.map(() => new Energies()), new Energies()];
  let count = 0;
  for await (const patch of patches) {
    for (const [i, lag] of LAGS.entries()) byLag[i].add(patch, lag);
    coarse.add(blocksOf(patch), 1);
    if (++count >= (detailOf(0, byLag) + detailOf(1, byLag) > 0 ? LEAST_PATCHES : MOST_PATCHES)) break;
  }
  const [contrastA, contrastB] = [coarse.meanOf(0), coarse.meanOf(1)];
  const [sharpnessA, sharpnessB] = [contrastA, contrastB].map((contrast, view) =>
    contrast > 0 ? detailOf(view, byLag) / contrast : 0,
  );
  return { sharpnessA, sharpnessB, contrastA, contrastB };
}
