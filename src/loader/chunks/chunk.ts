import { DATA_TYPES } from "../../base/data-type.js";
import type { Box } from "../../geometry/box.js";
import { cellBox, cellCounts, cellIndex, cellsUnder, rasterOrder } from "../../geometry/cells.js";
import { perAxis, product, type Vec3 } from "../../geometry/vector.js";
import type { ArrayAddress, ArrayLayout } from "../../storage/array/chunked-array.js";

/** How the chunks of an array are computed, if they are not stored. */
export interface ComputedArray {
  /** The path in the build of a module that exports a `ComputeChunk` as `computeChunk`. */
  readonly module: string;
  /**
   * Plain data for that function. It is copied to a thread with every chunk, so anything large must be shared memory.
   */
  readonly recipe: unknown;
  /** The arrays that it reads. They stand here, and not in the recipe, so that plans and stored jobs can find them. */
  readonly inputs?: readonly ArrayRef[];
  /** Where voxel 0 lies in the first input, if that has another size. It lets remote chunks be loaded ahead. */
  readonly offset?: Vec3;
  /** How many voxels of the first input each voxel stands for, if it is a coarser version of that. */
  readonly factors?: Vec3;
  /** True if it keeps the decoded voxels of its input in temporary files, so that the cache never holds those. */
  readonly isRechunked?: boolean;
}

/** An array as plain data, which any thread can open. The id names it in the cache and is unique in the process. */
export interface ArrayRef {
  readonly id: number;
  readonly address: ArrayAddress;
  readonly layout: ArrayLayout;
  /** For a computed array, the address only names the array in messages. */
  readonly computed?: ComputedArray;
}

export interface Chunk {
  readonly array: ArrayRef;
  readonly cell: Vec3;
  /** Names the chunk within its array. */
  readonly index: number;
}

let nextArrayId = 1;

/** The first of `count` unused array ids. Only the main thread hands them out. */
export function reserveArrayIds(count: number): number {
  nextArrayId += count;
  return nextArrayId - count;
}

/** An array, then all that it is made from, however indirectly. */
export function* arraysBehind(array: ArrayRef): Generator<ArrayRef> {
  yield array;
  for (const input of array.computed?.inputs ?? []) yield* arraysBehind(input);
}

/** Those of `arraysBehind` whose chunks pass through the cache. */
export function* cachedArraysBehind(array: ArrayRef): Generator<ArrayRef> {
  yield array;
  for (const input of (!array.computed?.isRechunked && array.computed?.inputs) || []) yield* cachedArraysBehind(input);
}

export function isRechunked(array: ArrayRef): boolean {
  return [...arraysBehind(array)].some(({ computed }) => computed?.isRechunked);
}

/** The stored array that an array's voxels come from: itself, unless it is computed. */
export function storedArrayOf(array: ArrayRef): ArrayRef {
  const input = array.computed?.inputs?.[0];
  return input ? storedArrayOf(input) : array;
}

/** The chunks that a box within the array touches, x fastest. */
export function* chunksUnder(array: ArrayRef, box: Box): Generator<Chunk> {
  const { size, chunkSize } = array.layout;
  const counts = cellCounts(size, chunkSize);
  for (const cell of rasterOrder(cellsUnder(box, chunkSize))) yield { array, cell, index: cellIndex(cell, counts) };
}

export function boxOfChunk({ array: { layout }, cell }: Chunk): Box {
  return cellBox(cell, layout.chunkSize, layout.size);
}

export interface CutSource {
  readonly whole: ArrayRef;
  readonly box: Box;
}

/** If a chunk's array is cut from another one, returns the box of that other array which the chunk holds. */
export function sourceOfCut(chunk: Chunk): CutSource | undefined {
  const { inputs, offset } = chunk.array.computed ?? {};
  if (!inputs || !offset) return undefined;
  const { min, size } = boxOfChunk(chunk);
  return { whole: inputs[0], box: { min: perAxis((axis) => min[axis] + offset[axis]), size } };
}

export function bytesOfChunk(chunk: Chunk): number {
  return product(boxOfChunk(chunk).size) * DATA_TYPES[chunk.array.layout.dataType].bytes;
}

export function keyOfChunk({ array, index }: Chunk): string {
  return `${array.id}/${index}`;
}

/** Makes the layouts of computed float32 arrays. Thousands of views have equal layouts, and share one object. */
export class FloatLayouts {
  readonly #layouts = new Map<string, ArrayLayout>();

  of(size: Vec3, chunkSize: Vec3, loadBytes: number): ArrayLayout {
    const key = `${size} ${chunkSize} ${loadBytes}`;
    const fresh = { size, chunkSize, dataType: "float32", bigEndian: false, fillValue: 0, loadBytes } as const;
    const layout = this.#layouts.get(key) ?? fresh;
    this.#layouts.set(key, layout);
    return layout;
  }
}
