// Computes a chunk on the calling thread. A computed array may read arrays that are computed in turn.

import type { Box } from "../../geometry/box.js";
import { importBuilt } from "../../runtime/built-files.js";
import { trimHeap } from "../../runtime/garbage.js";
import type { ChunkUser, SharedCache } from "../cache/cache.js";
import type { Chunk, ComputedArray } from "../chunks/chunk.js";
import { deliverChunk, loadChunk } from "./load.js";

export interface ComputeContext {
  readonly access: ChunkAccess;
  /** Throws if the chunk is no longer wanted. */
  readonly checkpoint: () => void;
}

/** Computes a chunk from others. The bytes must last until the next call; undefined stands for the fill value. */
export type ComputeChunk = (chunk: Chunk, recipe: unknown, context: ComputeContext) => Promise<Uint8Array | undefined>;

const modules = new Map<string, Promise<{ computeChunk: ComputeChunk }>>();

async function make(access: ChunkAccess, chunk: Chunk, computed: ComputedArray, use?: ChunkUser): Promise<void> {
  const loading =
    modules.get(computed.module) ?? (importBuilt(computed.module) as Promise<{ computeChunk: ComputeChunk }>);
  modules.set(computed.module, loading);
  const { computeChunk }: { computeChunk: ComputeChunk } = await loading;
  const { cache, checkpoint = (): void => {}, onMiss, borrow } = access;
  // The thread loads the inputs itself. If it waited for the queue, all fetchers could end up waiting for each other.
  const context = { access: { cache, checkpoint, onMiss, borrow }, checkpoint };
  const { id } = chunk.array;
  while (!(use ? cache.tryUse(id, chunk.index, use) : cache.has(id, chunk.index))) {
    const claim = await cache.claim(id, chunk.index);
    if (!claim) continue;
    const bytes = await computeChunk(chunk, computed.recipe, context).catch((error: unknown) => {
      claim.abandon();
      throw error;
    });
    deliverChunk(claim, chunk, bytes, use);
    return trimHeap();
  }
}

/** Loads or computes a chunk here, or waits for the thread that is doing so. `use` gets it even if it does not fit. */
export function loadOrComputeChunk(access: ChunkAccess, chunk: Chunk, use?: ChunkUser): Promise<void> {
  const { computed } = chunk.array;
  return computed ? make(access, chunk, computed, use) : loadChunk(access.cache, chunk, use);
}

export interface ChunkAccess {
  readonly cache: SharedCache;
  /** Has a chunk loaded through the block queue. Without it, the thread loads for itself. */
  readonly fetch?: (chunk: Chunk) => Promise<void>;
  /** Set where `cache` holds only working copies. It passes a box of a chunk to `use`, if the one cache can give it. */
  readonly borrow?: (chunk: Chunk, wanted: Box, use: ChunkUser) => Promise<boolean>;
  /** Throws if what this thread is making is no longer wanted. */
  readonly checkpoint?: () => void;
  /** It is called when the cache lacks a chunk that is needed now. */
  readonly onMiss?: () => void;
  /** Lists chunks that the thread will need next. */
  readonly neededSoon?: () => Iterable<Chunk>;
}
