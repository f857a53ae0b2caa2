// Reads a box of any array, on any thread.

import { asVoxels, DATA_TYPES } from "../base/data-type.js";
import { mapConcurrent } from "../base/map-concurrent.js";
import type { Box } from "../geometry/box.js";
import { product } from "../geometry/vector.js";
import { TYPE_CODES } from "../kernels/codes.js";
import { kernels } from "../kernels/module.js";
import type { Scratch } from "../storage/bytes/scratch.js";
import { SharedCache } from "./cache/cache.js";
import { createCacheMemory } from "./cache/memory.js";
import { type ArrayRef, type Chunk, chunksUnder, isRechunked } from "./chunks/chunk.js";
import { copyChunk } from "./chunks/region.js";
import { useChunk } from "./fetch/access.js";
import { dependsOnRemote } from "./fetch/ahead.js";
import type { ChunkAccess } from "./fetch/compute.js";
import { lanesFor } from "./fetch/lanes.js";

let noCache: SharedCache | undefined;

/** Returns an access that caches nothing, for chunks that are used only once. */
export function uncachedAccess(): ChunkAccess {
  noCache ??= new SharedCache(createCacheMemory(0));
  return { cache: noCache };
}

/**
 * Returns the access for chunks of `array` that are needed only once, and would crowd the cache for nothing. Remote
 * chunks arrive in the cache ahead of need, and threads that rechunk agree there on who decodes what, so both use it.
 */
export function singleUseAccess(access: ChunkAccess, array: ArrayRef): ChunkAccess {
  return dependsOnRemote(array) || isRechunked(array) ? access : uncachedAccess();
}

/** Copies a box within an array, as little-endian voxels. `target` is asked anew for each chunk, so it may move. */
export async function copyBox(access: ChunkAccess, array: ArrayRef, box: Box, target: () => Uint8Array): Promise<void> {
  const copy = (chunk: Chunk): Promise<void> | undefined =>
    useChunk(access, chunk, (bytes) => copyChunk(chunk, bytes, box, { box, bytes: target() }), box);
  await mapConcurrent(chunksUnder(array, box), async (chunk) => copy(chunk), lanesFor(array));
}

export function takeFloats(scratch: Scratch, count: number): Float32Array {
  return asVoxels(scratch.take(4 * count), "float32") as Float32Array;
}

/** The voxels of a box within an array, x fastest, in `scratch`. */
export async function readFloats(
  access: ChunkAccess,
  array: ArrayRef,
  box: Box,
  scratch: Scratch,
): Promise<Float32Array> {
  const { dataType } = array.layout;
  const bytes = scratch.take(product(box.size) * DATA_TYPES[dataType].bytes);
  await copyBox(access, array, box, () => bytes);
  const floats = takeFloats(scratch, product(box.size));
  floats.set(asVoxels(bytes, dataType));
  return floats;
}

/** This is more than the conversion to float32 writes ahead of what it reads. */
export const LEAD_BYTES = 64;

/** Brings a box to an address of the kernels as float32. Narrow voxels are put at the buffer's end, and widened from there in place. */
export async function loadFloats(access: ChunkAccess, array: ArrayRef, box: Box, address: number): Promise<void> {
  const { dataType } = array.layout;
  const [count, voxelBytes] = [product(box.size), DATA_TYPES[dataType].bytes];
  const stored = voxelBytes < 4 ? address + 8 * Math.floor(((4 - voxelBytes) * count + LEAD_BYTES) / 8) : address;
  await copyBox(access, array, box, () => kernels().bytes(stored, count * voxelBytes));
  if (dataType !== "float32")
    kernels().call.unpackRows(TYPE_CODES[dataType], false, false, count, 1, stored, 0, address, 0);
}
