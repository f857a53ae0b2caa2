// Loads a chunk on the calling thread, which may be a fetcher, a worker, or the main thread.

import { FuseError } from "../../base/errors.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { collectGarbage } from "../../runtime/garbage.js";
import type { ChunkedArray } from "../../storage/array/chunked-array.js";
import type { Scratch } from "../../storage/bytes/scratch.js";
import { openArray } from "../../storage/formats/array-formats.js";
import { withinArray } from "../../storage/store/access.js";
import type { ChunkUser, Claim, SharedCache } from "../cache/cache.js";
import { localBytes } from "../cache/pages.js";
import { type ArrayRef, type Chunk, isRechunked, keyOfChunk } from "../chunks/chunk.js";
import { inStrips } from "../chunks/strips.js";
import { reportAbsentChunks } from "./absent.js";
import { inLane, isFetchedRemotely } from "./lanes.js";

/** How long a remote array is trusted to be there still. Asking after every empty chunk would double the requests. */
const PRESENCE_MS = 5000;

interface Opened {
  readonly array: Promise<ChunkedArray>;
  presence?: { readonly at: number; readonly check: Promise<unknown> };
}

const opened = lruCache<number, Opened>(64);
const underWay = new Map<string, Promise<void>>();

/** Opens a stored array, and refuses it if its layout is no longer the one that was planned with. */
export async function openUnchanged({ address, layout }: ArrayRef): Promise<ChunkedArray> {
  const array = await openArray(address);
  // The part of a cluster job may have its layout from another version, which counts a load's memory otherwise.
  if (JSON.stringify({ ...array.layout, loadBytes: layout.loadBytes }) !== JSON.stringify(layout)) {
    throw new FuseError("BAD_INPUT", `${address.path}: it has changed since the dataset was opened. Start again.`);
  }
  return array;
}

/** A chunk is empty only if its array is still there: a drive that is unplugged must not read as zeros. */
function checkPresence(array: ArrayRef, known: Opened): Promise<unknown> {
  if (!isFetchedRemotely(array)) return openArray(array.address);
  if (!known.presence || performance.now() - known.presence.at > PRESENCE_MS) {
    known.presence = {
      at: performance.now(),
      check: withinArray(undefined, array.address.path, () => openArray(array.address)),
    };
  }
  return known.presence.check;
}

async function read({ array, cell, index }: Chunk, scratch: Scratch): Promise<Uint8Array | undefined> {
  const known = opened.get(array.id) ?? remember(opened, array.id, { array: openUnchanged(array) });
  try {
    const bytes = await (await known.array).readChunk(cell, scratch);
    if (bytes) return bytes;
    await checkPresence(array, known);
    reportAbsentChunks([[array.id, index]]);
    return undefined;
  } catch (error) {
    opened.delete(array.id);
    throw error;
  }
}

/** Puts a chunk that this thread has made into the cache, and passes it to `use`. */
export function deliverChunk(claim: Claim, chunk: Chunk, decoded: Uint8Array | undefined, use?: ChunkUser): void {
  const { bytes, stripWidth } = decoded ? inStrips(chunk, decoded) : {};
  claim.fulfil(bytes, { stripWidth, isCopy: isRechunked(chunk.array) });
  use?.(bytes && localBytes(bytes, stripWidth));
}

async function loadNow(cache: SharedCache, chunk: Chunk, scratch: Scratch, use?: ChunkUser): Promise<void> {
  const { id, address } = chunk.array;
  while (!(use ? cache.tryUse(id, chunk.index, use) : cache.has(id, chunk.index))) {
    const claim = await cache.claim(id, chunk.index);
    if (!claim) continue;
    const reading = isFetchedRemotely(chunk.array)
      ? withinArray(id, address.path, () => read(chunk, scratch))
      : read(chunk, scratch);
    const bytes = await reading.catch((error: unknown) => {
      claim.abandon();
      throw error;
    });
    return deliverChunk(claim, chunk, bytes, use);
  }
}

/** Brings a chunk into the cache, or waits for the thread that is doing so. `use` gets it even if it does not fit. */
export async function loadChunk(cache: SharedCache, chunk: Chunk, use?: ChunkUser): Promise<void> {
  const key = keyOfChunk(chunk);
  // A chunk that this thread is loading ahead needs no second lane, and its failure no second round of attempts.
  for (let earlier = underWay.get(key); earlier; earlier = underWay.get(key)) {
    await earlier;
    if (use && cache.tryUse(chunk.array.id, chunk.index, use)) return;
  }
  const load = inLane(chunk.array, async (scratch) => {
    await loadNow(cache, chunk, scratch, use);
    await collectGarbage();
  }).finally(() => underWay.delete(key));
  underWay.set(key, load);
  return load;
}
