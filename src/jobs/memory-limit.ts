// The memory limit of a job, and what the runtime takes of it.

import { MIB } from "../base/format.js";
import { GARBAGE_BYTES, HEAP_GROWTH_BYTES } from "../runtime/allowances.js";
import type { Limit, Machine } from "./machine.js";

/** The memory of an idle thread with our code loaded and compiled, including its allowances for garbage. */
export const THREAD_BYTES = 20 * MIB + HEAP_GROWTH_BYTES + GARBAGE_BYTES;
/** What the process adds after planning: the worker pool, records, and the 15 to 35 MiB that V8's own threads keep. */
export const MAIN_GROWTH_BYTES = 30 * MIB;

export function chooseLimit(asked: number | undefined, { hardLimit, availableBytes }: Machine): Limit {
  if (asked !== undefined) {
    if (!hardLimit || asked <= hardLimit.bytes) return { bytes: asked, source: "--max-memory" };
    return {
      bytes: Math.floor(0.9 * hardLimit.bytes),
      source: `9/10 of ${hardLimit.source}, which is below --max-memory`,
    };
  }
  const least =
    hardLimit && hardLimit.bytes < availableBytes
      ? hardLimit
      : { bytes: availableBytes, source: "the available memory" };
  return { bytes: Math.floor(0.75 * least.bytes), source: `3/4 of ${least.source}` };
}
