import type { ChunkUser } from "../cache/cache.js";
import { bytesOfChunk, type Chunk } from "../chunks/chunk.js";
import { type ChunkAccess, loadOrComputeChunk } from "./compute.js";

async function useMissing(access: ChunkAccess, chunk: Chunk, use: ChunkUser): Promise<void> {
  access.onMiss?.();
  if (access.fetch && bytesOfChunk(chunk) <= access.cache.capacityBytes) {
    // In a crowded cache a chunk can be dropped before its turn comes. Loading it here always ends that.
    for (let attempt = 0; attempt < 3; attempt++) {
      await access.fetch(chunk);
      if (access.cache.tryUse(chunk.array.id, chunk.index, use)) return;
    }
  }
  return loadOrComputeChunk(access, chunk, use);
}

/** Passes a chunk to `use`: at once if the cache has it, in which case there is nothing to await. */
export function useChunk(access: ChunkAccess, chunk: Chunk, use: ChunkUser): Promise<void> | undefined {
  return access.cache.tryUse(chunk.array.id, chunk.index, use) ? undefined : useMissing(access, chunk, use);
}
