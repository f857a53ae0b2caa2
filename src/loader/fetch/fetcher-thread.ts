// The program of a fetcher thread: it brings chunks into the shared cache.

import { parentPort } from "node:worker_threads";
import { type PackedError, packError } from "../../base/errors.js";
import { heldBytes } from "../../base/garbage.js";
import { LEAN_TRANSFER_LIMITS, setTransferLimits } from "../../storage/remote/transfer-limits.js";
import { learnSecrets } from "../../storage/store/secrets.js";
import { joinCache } from "../cache/cache.js";
import { keyOfChunk } from "../chunks/chunk.js";
import { type AbsentChunk, collectAbsentChunks } from "./absent.js";
import type { Delivery } from "./queue.js";
import { type FetchRequest, serveFetchRequest } from "./request.js";

export interface FetchReport {
  readonly key: string;
  readonly error?: PackedError;
  readonly delivery?: Delivery;
  readonly absent?: readonly AbsentChunk[];
  readonly heldBytes: number;
}

// Each fetcher keeps few requests open, because there may be many fetchers.
setTransferLimits(LEAN_TRANSFER_LIMITS);
const takeAbsent = collectAbsentChunks();
parentPort?.on("message", async (request: FetchRequest) => {
  const key = keyOfChunk(request.chunk);
  try {
    learnSecrets(request.secrets);
    const delivery = await serveFetchRequest(joinCache(request.cache), request);
    const moved = delivery?.bytes ? [delivery.bytes.buffer as ArrayBuffer] : [];
    parentPort?.postMessage(
      { key, delivery, absent: takeAbsent(), heldBytes: heldBytes() } satisfies FetchReport,
      moved,
    );
  } catch (error) {
    parentPort?.postMessage({ key, error: packError(error), heldBytes: heldBytes() } satisfies FetchReport);
  }
});
