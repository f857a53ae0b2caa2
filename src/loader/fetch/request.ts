// Serves one entry of the block queue, on a fetcher thread or on the main thread.

import type { ChunkUser } from "../cache/cache.js";
import { bytesOfChunk, type Chunk } from "../chunks/chunk.js";
import { type ChunkAccess, loadOrComputeChunk } from "./compute.js";
import type { Delivery } from "./queue.js";

export interface FetchRequest {
  readonly chunk: Chunk;
  readonly delivers: boolean;
  /** One word, set once nobody wants the chunk any more. */
  readonly stop: Int32Array;
}

export async function serveFetchRequest(access: ChunkAccess, request: FetchRequest): Promise<Delivery | undefined> {
  const { chunk, delivers, stop } = request;
  let delivery: Delivery | undefined;
  const deliver: ChunkUser = (stored) => {
    const bytes = stored && new Uint8Array(bytesOfChunk(chunk));
    if (bytes) stored.copyTo(bytes, 0, 0, bytes.length);
    delivery = { bytes, stripWidth: stored?.stripWidth };
  };
  const checkpoint = (): void => {
    if (Atomics.load(stop, 0) !== 0) throw new Error("the chunk is no longer wanted");
  };
  await loadOrComputeChunk({ ...access, checkpoint }, chunk, delivers ? deliver : undefined);
  return delivery;
}
