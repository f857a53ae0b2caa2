// How an array with wide or deep chunks is cut into small ones, and where those lie in the temporary files.

import { MIB } from "../../base/format.js";
import type { Box } from "../../geometry/box.js";
import { cellCounts, cellIndex } from "../../geometry/cells.js";
import { AXES, perAxis, product, type Vec3 } from "../../geometry/vector.js";
import { type ArrayLayout, chunkBytesOf } from "../../storage/array/chunked-array.js";
import type { ArrayRef } from "../chunks/chunk.js";
import { hasStrips } from "../chunks/strips.js";

/** The edge of a usual output block. A file holds at least this much of an array along each axis. */
const BLOCK_EDGE = 128;
const SMALL_DEPTH = 32;
/** Small chunks of an array with few planes are made wider, until they have about this many voxels. */
const SMALL_VOXELS = 2 ** 18;
export const WRITE_BUFFER_BYTES = MIB;

function smallChunkSize({ size }: ArrayLayout): Vec3 {
  const depth = Math.min(SMALL_DEPTH, size[2]);
  const edge = BLOCK_EDGE * 2 ** Math.max(0, Math.floor(Math.log2(SMALL_VOXELS / depth / BLOCK_EDGE ** 2) / 2));
  return [Math.min(edge, size[0]), Math.min(edge, size[1]), depth];
}

/** Whether a block would use only a small part of a chunk. */
function hasOversizedChunks(layout: ArrayLayout): boolean {
  const small = smallChunkSize(layout);
  return AXES.some((axis) => Math.min(layout.size[axis], layout.chunkSize[axis]) > Math.max(BLOCK_EDGE, small[axis]));
}

export interface RechunkRecipe {
  readonly folder: string;
}

/** Derives arrays that have the same voxels in small chunks. Views share what they have in common. */
export class RechunkedArrays {
  readonly #recipe: RechunkRecipe;
  readonly #nextId: () => number;
  readonly #arrays = new Map<number, ArrayRef>();
  readonly #layouts = new Map<ArrayLayout, ArrayLayout>();

  constructor(folder: string, nextId: () => number) {
    this.#recipe = { folder };
    this.#nextId = nextId;
  }

  /** Returns the array itself if its stored chunks are small already. */
  of(array: ArrayRef): ArrayRef {
    const derived = this.#arrays.get(array.id) ?? (array.computed ? this.#recompute(array) : this.#cut(array));
    this.#arrays.set(array.id, derived);
    return derived;
  }

  #cut(stored: ArrayRef): ArrayRef {
    if (!hasOversizedChunks(stored.layout)) return stored;
    const chunkSize = smallChunkSize(stored.layout);
    const stripBytes = hasStrips(stored.layout) ? chunkBytesOf(stored.layout) : 0;
    const ownBytes = 3 * chunkBytesOf({ ...stored.layout, chunkSize }) + WRITE_BUFFER_BYTES + stripBytes;
    const computed = { module: "loader/rechunk/compute.js", recipe: this.#recipe, inputs: [stored], isRechunked: true };
    return { ...stored, id: this.#nextId(), layout: this.#layoutLike(stored.layout, chunkSize, ownBytes), computed };
  }

  /** An array that is computed from another gets the same small chunks as that. */
  #recompute(array: ArrayRef): ArrayRef {
    const [before, ...others] = array.computed?.inputs ?? [];
    const input = before && this.of(before);
    if (!array.computed || input === before) return array;
    const { factors } = array.computed;
    const chunkSize = perAxis((axis) => Math.ceil(input.layout.chunkSize[axis] / (factors?.[axis] ?? 1)));
    const ownBytes = input.layout.loadBytes - before.layout.loadBytes + 16 * product(chunkSize);
    const layout = this.#layoutLike(array.layout, chunkSize, ownBytes);
    return { ...array, id: this.#nextId(), layout, computed: { ...array.computed, inputs: [input, ...others] } };
  }

  #layoutLike(model: ArrayLayout, chunkSize: Vec3, moreBytes: number): ArrayLayout {
    const known = this.#layouts.get(model);
    if (known && String(known.chunkSize) === String(chunkSize)) return known;
    const layout = { ...model, chunkSize, loadBytes: model.loadBytes + moreBytes };
    this.#layouts.set(model, layout);
    return layout;
  }
}

/** A file begins with a byte for each of its chunks, which says whether that has been written. */
export interface PlaceInFile {
  readonly name: string;
  readonly flagPosition: number;
  readonly position: number;
}

/** The voxels that each temporary file of a stored array holds. They are whole chunks. */
export function fileSizeOf({ chunkSize }: ArrayLayout): Vec3 {
  return perAxis((axis) => chunkSize[axis] * Math.ceil(BLOCK_EDGE / chunkSize[axis]));
}

export function fileNameOf({ id, layout }: ArrayRef, fileCell: Vec3): string {
  return `${id}-${cellIndex(fileCell, cellCounts(layout.size, fileSizeOf(layout)))}`;
}

export function placeOf(stored: ArrayRef, cell: Vec3): PlaceInFile {
  const { layout } = stored;
  const perFile = cellCounts(fileSizeOf(layout), layout.chunkSize);
  const flagPosition = cellIndex(
    perAxis((axis) => cell[axis] % perFile[axis]),
    perFile,
  );

  return {
    name: fileNameOf(
      stored,
      perAxis((axis) => Math.floor(cell[axis] / perFile[axis])),
    ),
    flagPosition,
    position: 4096 * Math.ceil(product(perFile) / 4096) + flagPosition * chunkBytesOf(layout),
  };
}

/** A stored chunk is kept as the parts that small chunks have of it, x fastest. This counts the voxels before one. */
export function voxelsBefore(part: Box, chunk: Box): number {
  const [x, y, z] = perAxis((axis) => part.min[axis] - chunk.min[axis]);
  return z * chunk.size[1] * chunk.size[0] + part.size[2] * (y * chunk.size[0] + part.size[1] * x);
}
