// Reads a region on the main thread. Chunks come through the queue, so priorities hold at any number of threads, and
// they are copied in small parts, so the event loop keeps turning.

import { DATA_TYPES } from "../base/data-type.js";
import { MIB } from "../base/format.js";
import { type Box, intersect } from "../geometry/box.js";
import { cellBoxes } from "../geometry/cells.js";
import { noteGarbage } from "../runtime/garbage.js";
import type { ChunkUser } from "./cache/cache.js";
import { localBytes } from "./cache/pages.js";
import { type ArrayRef, boxOfChunk, bytesOfChunk, type Chunk, chunksUnder } from "./chunks/chunk.js";
import { copyChunk, type Region } from "./chunks/region.js";
import type { Client } from "./client.js";
import { pool, sharedCache } from "./fetch/fetchers.js";
import { lanesFor } from "./fetch/lanes.js";
import type { Delivery, Priority } from "./fetch/queue.js";
import { isTurnSpent, turnEnd } from "./pace.js";

/** What is copied between two looks at the clock: about a millisecond's worth. */
const PART_BYTES = MIB / 2;
const PART_ROWS = 2048;

export interface Reading extends Priority {
  readonly client: Client;
}

function partsOf(box: Box, voxelBytes: number): Generator<Box> {
  const { size } = box;
  const rows = Math.max(1, Math.min(PART_ROWS, Math.floor(PART_BYTES / (size[0] * voxelBytes))));
  return cellBoxes(box, [size[0], Math.min(rows, size[1]), Math.max(1, Math.floor(rows / size[1]))]);
}

async function readChunk(chunk: Chunk, box: Box, region: Region, reading: Reading): Promise<void> {
  const parts = partsOf(intersect(boxOfChunk(chunk), box) ?? box, DATA_TYPES[chunk.array.layout.dataType].bytes);
  let part = parts.next();
  const copySome: ChunkUser = (bytes) => {
    while (!part.done) {
      copyChunk(chunk, bytes, part.value, region);
      part = parts.next();
      if (isTurnSpent()) return;
    }
  };
  let delivery: Delivery | undefined;
  for (let misses = 0; !part.done; ) {
    while (isTurnSpent()) await turnEnd();
    reading.signal?.throwIfAborted();
    reading.client.checkOpen();
    const cache = sharedCache();
    if (delivery) copySome(delivery.bytes && localBytes(delivery.bytes, delivery.stripWidth));
    else if (!cache.tryUse(chunk.array.id, chunk.index, copySome)) {
      // A cache that is crowded, too small or just replaced loses chunks before they are used. A delivery ends that.
      const needsDelivery = misses++ > 0 || bytesOfChunk(chunk) > cache.capacityBytes;
      delivery = await pool.queue.request(chunk, { ...reading, needsDelivery });
    }
  }
  noteGarbage(delivery?.bytes?.length ?? 0);
}

/**
 * Copies a box of an array into a region that holds it, with enough chunks under way to keep the fetchers busy and no
 * more. Once it has settled, it no longer writes to the region and wants nothing in the queue.
 */
export async function readRegion(array: ArrayRef, box: Box, region: Region, reading: Reading): Promise<void> {
  const { signal } = reading;
  signal?.throwIfAborted();
  const chunks = chunksUnder(array, box);
  const failure = new AbortController();
  const own = { ...reading, signal: failure.signal };
  const release = signal && onAbort(signal, () => failure.abort(signal.reason));
  const lane = async (): Promise<void> => {
    try {
      for (let next = chunks.next(); !next.done; next = chunks.next()) await readChunk(next.value, box, region, own);
    } catch (error) {
      failure.abort(error);
    }
  };
  await Promise.all(Array.from({ length: (2 + 2 * pool.threads) * lanesFor(array) }, lane));
  release?.();
  failure.signal.throwIfAborted();
}

const followers = new WeakMap<AbortSignal, Set<() => void>>();

/** One listener for each signal, however many reads hang on it: Node warns of a leak from the eleventh on. */
function onAbort(signal: AbortSignal, follower: () => void): () => void {
  const known = followers.get(signal);
  const all = known ?? new Set<() => void>();
  if (!known) {
    followers.set(signal, all);
    signal.addEventListener("abort", () => {
      for (const each of all) each();
    });
  }
  all.add(follower);
  return () => all.delete(follower);
}
