// Moving least squares: the affine map that best takes targets to residuals, with each point weighed by the inverse
// square of its distance. Those weights have no cutoff, so a cell of the tree that is far from all the places of a group
// stands for its points by their moments. That is still exact for an affine displacement.
import type { Vec3 } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { CELL, POINT_LENGTH, type Tree } from "./tree.js";

/** A cell is far from this many of its radii on. That leaves fits within about 0.01 voxels of the exact ones. */
const FAR_RADII = 2;
/** Up to this many points, visiting them all costs no more than the tree. */
const FEW_POINTS = 512;
/** What the kernel takes of a cell, and gives for a place. */
const MOMENTS_LENGTH = CELL.count + 1;
export const FIT_LENGTH = 12;
/** The length of each of the three buffers, in float64 values. */
const BATCH_LENGTH = 2048;

let buffers: number | undefined;

/** Takes points or cells to the kernel, a buffer at a time. */
class Batch {
  #length = 0;
  readonly #values: Float64Array;
  readonly #itemLength: number;
  readonly #add: (address: number, count: number) => void;

  constructor(address: number, itemLength: number, add: (address: number, count: number) => void) {
    this.#values = new Float64Array(kernels().heap.buffer, address, BATCH_LENGTH);
    this.#itemLength = itemLength;
    this.#add = add;
  }

  push(source: Float32Array, from: number): void {
    const values = this.#values;
    if (this.#length + this.#itemLength > BATCH_LENGTH) this.flush();
    for (let i = 0, to = this.#length; i < this.#itemLength; i++) values[to + i] = source[from + i];
    this.#length += this.#itemLength;
  }

  flush(): void {
    this.#add(this.#values.byteOffset, this.#length / this.#itemLength);
    this.#length = 0;
  }
}

function walk({ points, cells }: Tree, low: Vec3, high: Vec3, near: Batch, far: Batch): void {
  const farSquared = points.length <= FEW_POINTS * POINT_LENGTH ? Infinity : FAR_RADII * FAR_RADII;
  for (let at = 0; at < cells.length; ) {
    let distanceSquared = 0;
    for (let axis = 0; axis < 3; axis++) {
      const mean = cells[at + CELL.target + axis];
      const gap = Math.max(low[axis] - mean, 0, mean - high[axis]);
      distanceSquared += gap * gap;
    }
    const next = (cells[at + CELL.next] | 0) * CELL.length;
    if (distanceSquared > farSquared * cells[at + CELL.radiusSquared] + 1e-12) {
      far.push(cells, at);
      at = next;
      continue;
    }
    const [first, count] = [cells[at + CELL.firstPoint] | 0, cells[at + CELL.count] | 0];
    at += CELL.length;
    for (let i = first; at === next && i < first + count; i++) near.push(points, i * POINT_LENGTH);
  }
}

/**
 * Fits at an even number of places, at most 32, given relative to the warp's centre and from the lowest corner of their
 * box to the highest. Each gets four vectors in voxels of level 0: the displacement there, and its change for each
 * world unit along x, y and z. The result is valid until the kernels are next used.
 */
export function fitAt(tree: Tree, places: readonly Vec3[]): Float64Array {
  buffers ??= kernels().allocate(3 * 8 * BATCH_LENGTH);
  const [points, cells, out] = [0, 1, 2].map((i) => (buffers as number) + i * 8 * BATCH_LENGTH);
  const { call, heap } = kernels();
  const { length } = places;
  for (let i = 0; i < length; i++) call.startFit(i, places[i][0], places[i][1], places[i][2]);
  const near = new Batch(points, POINT_LENGTH, (address, count) => call.addPointsToFit(length, address, count));
  const far = new Batch(cells, MOMENTS_LENGTH, (address, count) => call.addCellsToFit(length, address, count));
  walk(tree, places[0], places[length - 1], near, far);
  near.flush();
  far.flush();
  for (let i = 0; i < length; i++) call.solveFit(i, out + 8 * FIT_LENGTH * i);
  return new Float64Array(heap.buffer, out, FIT_LENGTH * length);
}
