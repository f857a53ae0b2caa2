// The program of a fetcher thread: it brings chunks into the cache.

import { type PackedError, packError, unpackError } from "../../base/errors.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { heldBytes } from "../../runtime/garbage.js";
import { portToParent } from "../../runtime/threads.js";
import { relayStoreQuestions, type StoreAnswer } from "../../storage/given/mounts.js";
import { LEAN_TRANSFER_LIMITS, setTransferLimits } from "../../storage/remote/transfer-limits.js";
import { learnSecrets } from "../../storage/store/secrets.js";
import { joinCache } from "../cache/cache.js";
import { type ArrayRef, type Chunk, keyOfChunk } from "../chunks/chunk.js";
import type { Excerpt } from "../chunks/excerpt.js";
import { collectAbsentChunks } from "./absent.js";
import type { ChunkAccess } from "./compute.js";
import {
  type Answer,
  type FetchMessage,
  type FromFetcher,
  type Question,
  REMEMBERED_ARRAYS,
  type ToFetcher,
} from "./messages.js";
import { type CacheConnection, type ClaimAnswer, RelayedCache } from "./relay.js";
import { serveFetchRequest } from "./request.js";

const port = portToParent<FromFetcher, ToFetcher>();
const arrays = lruCache<number, ArrayRef>(REMEMBERED_ARRAYS);
const stopFlags = new Map<string, Int32Array>();
const awaitedAnswers = new Map<number, (answer?: Answer, error?: PackedError) => void>();
const takeAbsent = collectAbsentChunks();
let questionCount = 0;
let relayed: { readonly capacityBytes: number; readonly cache: RelayedCache } | undefined;

function ask<T extends Answer>(question: Question): Promise<T> {
  return new Promise((resolve, reject) => {
    const serial = questionCount++;
    awaitedAnswers.set(serial, (answer, error) => (error ? reject(unpackError(error)) : resolve(answer as T)));
    port.post({ kind: "question", serial, question });
  });
}

function movable(bytes: Uint8Array | undefined): ArrayBuffer[] {
  return bytes ? [bytes.buffer as ArrayBuffer] : [];
}

const connection: CacheConnection = {
  claim: (claim) => ask<ClaimAnswer>({ claim }),
  excerpt: (excerpt) => ask<Excerpt | undefined>({ excerpt }),
  settle: (settlement) => port.post({ kind: "settlement", settlement }, movable(settlement.chunk?.bytes)),
};

function accessFor({ cache }: FetchMessage, { array, index }: Chunk): ChunkAccess {
  if (typeof cache !== "number") return { cache: joinCache(cache) };
  if (relayed?.capacityBytes !== cache) relayed = { capacityBytes: cache, cache: new RelayedCache(cache, connection) };
  // A working copy must not hide that the one cache has lost the chunk.
  relayed.cache.release(array.id, index, 1);
  return { cache: relayed.cache, borrow: relayed.cache.borrow };
}

async function serve(message: FetchMessage): Promise<void> {
  const { array: sent } = message;
  const array = typeof sent === "number" ? (arrays.get(sent) as ArrayRef) : remember(arrays, sent.id, sent);
  const chunk = { ...message.chunk, array };
  const key = keyOfChunk(chunk);
  stopFlags.set(key, message.stop);
  try {
    learnSecrets(message.secrets);
    const delivery = await serveFetchRequest(accessFor(message, chunk), { ...message, chunk });
    port.post(
      { kind: "report", key, delivery, absent: takeAbsent(), heldBytes: heldBytes() },
      movable(delivery?.bytes),
    );
  } catch (error) {
    port.post({ kind: "report", key, error: packError(error), heldBytes: heldBytes() });
  } finally {
    stopFlags.delete(key);
  }
}

// Each fetcher keeps few requests open, because there may be many fetchers.
setTransferLimits(LEAN_TRANSFER_LIMITS);
relayStoreQuestions((store) => ask<StoreAnswer>({ store }));
port.listen((message) => {
  if (message.kind === "fetch") void serve(message);
  else if (message.kind === "stop") stopFlags.get(message.key)?.fill(1);
  else {
    awaitedAnswers.get(message.serial)?.(message.answer, message.error);
    awaitedAnswers.delete(message.serial);
  }
});
