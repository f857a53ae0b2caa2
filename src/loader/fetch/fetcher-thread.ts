// The program of a fetcher thread: it brings chunks into the shared cache.

import { parentPort } from "node:worker_threads";
import { type PackedError, packError } from "../../base/errors.js";
import { heldBytes } from "../../base/garbage.js";
import { LEAN_ALLOWANCE, setAllowance } from "../../storage/remote/allowance.js";
import { learnSecrets } from "../../storage/secrets.js";
import { joinCache } from "../cache/cache.js";
import { keyOfChunk } from "../chunk.js";
import type { AbsentChunk } from "./absent.js";
import { collectAbsentChunks } from "./absent.js";
import { carryOut, type FetchOrder } from "./order.js";
import type { Delivery } from "./queue.js";

export interface FetchReport {
  /** Names the chunk. */
  readonly key: string;
  readonly error?: PackedError;
  readonly delivery?: Delivery;
  readonly absent?: readonly AbsentChunk[];
  readonly heldBytes: number;
}

// The number of fetchers multiplies their requests.
setAllowance(LEAN_ALLOWANCE);
const takeAbsent = collectAbsentChunks();
parentPort?.on("message", async (order: FetchOrder) => {
  const key = keyOfChunk(order.chunk);
  try {
    learnSecrets(order.secrets);
    const delivery = await carryOut(joinCache(order.cache), order);
    const moved = delivery?.bytes ? [delivery.bytes.buffer as ArrayBuffer] : [];
    parentPort?.postMessage(
      { key, delivery, absent: takeAbsent(), heldBytes: heldBytes() } satisfies FetchReport,
      moved,
    );
  } catch (error) {
    parentPort?.postMessage({ key, error: packError(error), heldBytes: heldBytes() } satisfies FetchReport);
  }
});
