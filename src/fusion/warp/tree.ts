// A view's matched points in a tree of cells. Each cell holds the moments of its points, so that from afar it can
// stand for them all.

import { MIB } from "../../base/format.js";
import type { Vec3 } from "../../geometry/vector.js";
import { allocateShared } from "../../runtime/shared-memory.js";

export interface Tree {
  /**
   * For each point: its target, in the world and relative to the warp's centre; and its residual, which is where the view shows
   * it less where the view's affine transform puts the target, in voxels of level 0. A leaf's points are adjacent.
   */
  readonly points: Float32Array;
  /** The cells are in preorder, each laid out as `CELL` says. */
  readonly cells: Float32Array;
}

/** Where the points and then the cells of a tree lie in an open file. */
export interface SpilledTree {
  readonly file: number;
  readonly start: number;
  readonly pointsLength: number;
  readonly cellsLength: number;
}

/** The deformation of one view. It is plain data on shared memory. */
export interface Warp {
  readonly tree: Tree | SpilledTree;
  readonly centre: Vec3;
  /** How far beyond its affine bounds the view may come to lie, in world units. */
  readonly reach: number;
  /** A hash of the points and the centre. */
  readonly hash: string;
}

export const POINT_LENGTH = 6;
/** Positions in the arrays are stored as float32, which counts exactly up to here. */
export const MAX_POINTS = 2 ** 23;

/** With t and r taken about the cell's means, `spread` is Σ t·tᵀ (xx, xy, xz, yy, yz, zz) and `cross` is Σ t·rᵀ. */
export const CELL = {
  target: 0,
  residual: 3,
  spread: 6,
  cross: 12,
  count: 21,
  /** The square of a distance from the mean target within which all its points lie. */
  radiusSquared: 22,
  /** The number of the first cell that is not inside it: for a leaf, its own plus 1. */
  next: 23,
  firstPoint: 24,
  length: 25,
} as const;

const LEAF_POINTS = 8;
/** The two coordinates of a point whose product each entry of `spread` and `cross` sums. */
const LEFT = [0, 0, 0, 1, 1, 2, 0, 0, 0, 1, 1, 1, 2, 2, 2];
const RIGHT = [0, 1, 2, 1, 2, 2, 3, 4, 5, 3, 4, 5, 3, 4, 5];

class Builder {
  cells = new Float32Array(1024 * CELL.length);
  count = 0;
  readonly #points: Float32Array;
  /** For each depth: the plain sums of the cell that is being built there, then the low and high corner of its box. */
  readonly #frames: Float64Array[] = [];

  constructor(points: Float32Array) {
    this.#points = points;
  }

  /** Adds the cell of the points from ≤ i < to and all cells inside it, and returns its frame. */
  build(from: number, to: number, depth: number): Float64Array {
    const at = this.#reserve();
    this.#frames[depth] ??= new Float64Array(CELL.count + 6);
    const frame = this.#frames[depth].fill(0);
    let widest = 0;
    for (let axis = 0; axis < 3; axis++) {
      this.#bound(from, to, axis, frame);
      const widthOf = (a: number): number => frame[CELL.count + 3 + a] - frame[CELL.count + a];
      if (widthOf(axis) > widthOf(widest)) widest = axis;
    }
    const [low, high] = [frame[CELL.count + widest], frame[CELL.count + 3 + widest]];
    if (to - from <= LEAF_POINTS || low === high) {
      this.#sum(from, to, frame);
    } else {
      const middle = this.#partition(from, to, widest, (low + high) / 2);
      frame.set(this.build(from, middle, depth + 1).subarray(0, CELL.count));
      const second = this.build(middle, to, depth + 1);
      for (let i = 0; i < CELL.count; i++) frame[i] += second[i];
    }
    this.#store(at, from, to - from, frame);
    return frame;
  }

  #reserve(): number {
    if (this.count * CELL.length === this.cells.length) {
      const grown = new Float32Array(2 * this.cells.length);
      grown.set(this.cells);
      this.cells = grown;
    }
    return this.count++ * CELL.length;
  }

  #bound(from: number, to: number, axis: number, frame: Float64Array): void {
    const points = this.#points;
    let low = Infinity;
    let high = -Infinity;
    for (let at = from * POINT_LENGTH + axis; at < to * POINT_LENGTH; at += POINT_LENGTH) {
      if (points[at] < low) low = points[at];
      if (points[at] > high) high = points[at];
    }
    frame[CELL.count + axis] = low;
    frame[CELL.count + 3 + axis] = high;
  }

  /** Moves the points below `cut` to the front, and returns where the others begin. */
  #partition(from: number, to: number, axis: number, cut: number): number {
    const points = this.#points;
    while (from < to) {
      if (points[from * POINT_LENGTH + axis] < cut) from++;
      else if (points[--to * POINT_LENGTH + axis] < cut) {
        for (let i = 0; i < POINT_LENGTH; i++) {
          const value = points[from * POINT_LENGTH + i];
          points[from * POINT_LENGTH + i] = points[to * POINT_LENGTH + i];
          points[to * POINT_LENGTH + i] = value;
        }
      }
    }
    return from;
  }

  #sum(from: number, to: number, frame: Float64Array): void {
    const points = this.#points;
    for (let at = from * POINT_LENGTH; at < to * POINT_LENGTH; at += POINT_LENGTH) {
      for (let i = 0; i < POINT_LENGTH; i++) frame[i] += points[at + i];
      for (let i = 0; i < LEFT.length; i++) frame[CELL.spread + i] += points[at + LEFT[i]] * points[at + RIGHT[i]];
    }
  }

  #store(at: number, firstPoint: number, count: number, frame: Float64Array): void {
    const { cells } = this;
    for (let i = 0; i < POINT_LENGTH; i++) cells[at + i] = frame[i] / count;
    for (let i = 0; i < LEFT.length; i++) {
      cells[at + CELL.spread + i] = frame[CELL.spread + i] - (frame[LEFT[i]] * frame[RIGHT[i]]) / count;
    }
    let radiusSquared = 0;
    for (let axis = 0; axis < 3; axis++) {
      const mean = cells[at + CELL.target + axis];
      const side = Math.max(mean - frame[CELL.count + axis], frame[CELL.count + 3 + axis] - mean);
      radiusSquared += side * side;
    }
    cells[at + CELL.count] = count;
    cells[at + CELL.radiusSquared] = radiusSquared;
    cells[at + CELL.next] = this.count;
    cells[at + CELL.firstPoint] = firstPoint;
  }
}

/** Sorts the points into a tree. */
export function buildTree(points: Float32Array): Tree {
  const builder = new Builder(points);
  builder.build(0, points.length / POINT_LENGTH, 0);
  return { points, cells: builder.cells.subarray(0, builder.count * CELL.length) };
}

/** Copies a tree into one piece of shared memory. */
export function shareTree({ points, cells }: Tree): Tree {
  const shared = new Float32Array(allocateShared(points.byteLength + cells.byteLength));
  shared.set(points);
  shared.set(cells, points.length);
  return { points: shared.subarray(0, points.length), cells: shared.subarray(points.length) };
}

/** A warp on an output grid. */
export interface PlacedWarp extends Warp {
  readonly origin: Vec3;
  readonly step: Vec3;
}

/** A thread reads one spilled tree at a time, into a buffer of this size. */
export const SPILLED_TREE_BYTES = 8 * MIB;
