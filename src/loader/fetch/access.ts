import type { Box } from "../../geometry/box.js";
import type { ChunkUser } from "../cache/cache.js";
import { bytesOfChunk, type Chunk } from "../chunks/chunk.js";
import { dependsOnRemote } from "./ahead.js";
import { type ChunkAccess, loadOrComputeChunk } from "./compute.js";

/** Threads with neighbouring tasks need the same wide chunks. One that would wait for the other loads the next instead. */
async function loadOthersMeanwhile(access: ChunkAccess, awaited: Chunk): Promise<void> {
  const { cache, neededSoon } = access;
  const isLoading = ({ array, index }: Chunk): boolean => cache.isLoading(array.id, index);
  if (!neededSoon || !isLoading(awaited)) return;
  let roomBytes = cache.capacityBytes / 8;
  for (const chunk of neededSoon()) {
    if (!isLoading(awaited)) return;
    if (isLoading(chunk) || cache.has(chunk.array.id, chunk.index)) continue;
    roomBytes -= bytesOfChunk(chunk);
    if (roomBytes < 0) return;
    await loadOrComputeChunk(access, chunk);
  }
}

async function useMissing(access: ChunkAccess, chunk: Chunk, use: ChunkUser, wanted?: Box): Promise<void> {
  if (access.borrow && wanted && (await access.borrow(chunk, wanted, use))) return;
  access.onMiss?.();
  if (!access.fetch && !dependsOnRemote(chunk.array)) await loadOthersMeanwhile(access, chunk);
  if (access.fetch && bytesOfChunk(chunk) <= access.cache.capacityBytes) {
    // In a crowded cache a chunk can be dropped before its turn comes. Loading it here always ends that.
    for (let attempt = 0; attempt < 3; attempt++) {
      await access.fetch(chunk);
      if (access.cache.tryUse(chunk.array.id, chunk.index, use)) return;
    }
  }
  return loadOrComputeChunk(access, chunk, use);
}

/**
 * Passes a chunk to `use`: at once if the cache has it, in which case there is nothing to await. With `wanted`, `use`
 * may read only from that box's first voxel to its last.
 */
export function useChunk(access: ChunkAccess, chunk: Chunk, use: ChunkUser, wanted?: Box): Promise<void> | undefined {
  return access.cache.tryUse(chunk.array.id, chunk.index, use) ? undefined : useMissing(access, chunk, use, wanted);
}
