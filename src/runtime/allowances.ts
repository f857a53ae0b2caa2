// The memory that the runtime takes beside our own buffers. The budgets count it.

import { MIB } from "../base/format.js";

/** The bytes of dropped buffers that a thread may hold before it collects. */
export const GARBAGE_BYTES = 2 * MIB;
/** How far a thread's heap, with the buffers that outlived minor collections, may grow between full ones. */
export const HEAP_GROWTH_BYTES = 4 * MIB;

/** An output buffer that any stream of `plainBytes` fits, so that zlib neither takes a second one nor joins them. */
export function roomToDeflate(plainBytes: number): number {
  return plainBytes + Math.ceil(plainBytes / 256) + 1024;
}
