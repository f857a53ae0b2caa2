// Some codecs return fresh buffers, and V8 is in no hurry to free them: it sees a few small objects, not their megabytes.
// So each thread counts what it has dropped, and collects when its allowance is spent. A minor collection takes well
// under a millisecond. zstd, Blosc, LZ4 and uncompressed data leave no such garbage, and so cause no collection.

import { setImmediate as nextTurn } from "node:timers/promises";
import { getHeapSpaceStatistics, getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { MIB } from "../base/format.js";
import { GARBAGE_BYTES, HEAP_GROWTH_BYTES } from "./allowances.js";

const ALLOCATOR_HINT_BYTES = 12 * MIB;
/** Growth must be seen this often in a row: a chunk that is in use at one check is gone by the next. */
const CHECKS_BEFORE_FULL = 3;

/** Arrays of this length are small enough for the young generation. */
const FILLER_LENGTH = 4096;

type Collector = (options?: { type: "minor" }) => void;

const filler: { latest?: unknown } = {};
let hasCollected = false;
let droppedBytes = 0;
let settledBytes = 0;
let grownChecks = 0;

/** Lets this process, and the threads that it starts later, call the collector. Only the command may do this. */
export function exposeCollector(): void {
  setFlagsFromString("--expose-gc");
  // Otherwise a background thread frees the buffers, whenever the busy cores leave it time.
  setFlagsFromString("--no-concurrent-array-buffer-sweeping");
  Object.assign(globalThis, { gc: runInNewContext("gc") });
}

function exposedCollector(): Collector | undefined {
  return (globalThis as { gc?: Collector }).gc;
}

/** A library must not set V8's flags. It brings a minor collection about by filling the young generation. */
function fillYoungGeneration(): void {
  const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space");
  for (let left = young?.space_available_size ?? 0; left >= 0; left -= 8 * FILLER_LENGTH) {
    filler.latest = new Array(FILLER_LENGTH);
  }
}

/** The inspector can ask for a full collection without a flag. Its session is private and opens no port. */
async function collectThroughInspector(): Promise<void> {
  if (!process.features.inspector) return;
  const session = new (await import("node:inspector/promises")).Session();
  // A pending request alone does not keep the event loop alive.
  const keepAlive = setInterval(() => {}, 1000);
  try {
    session.connect();
    await session.post("HeapProfiler.collectGarbage");
    await nextTurn();
  } finally {
    clearInterval(keepAlive);
    session.disconnect();
  }
}

/** Returns the bytes that this thread's heap and buffers hold now. */
export function heldBytes(): number {
  const { used_heap_size, external_memory } = getHeapStatistics();
  return used_heap_size + external_memory;
}

/** Counts a buffer that will soon be garbage. */
export function noteGarbage(bytes: number): void {
  droppedBytes += bytes;
}

/** Runs a full collection. In the command it has ended when this returns; in a library, when the promise resolves. */
export async function collectEverything(): Promise<void> {
  const collect = exposedCollector();
  grownChecks = -Infinity;
  if (collect) collect();
  else await collectThroughInspector().catch(() => {});

  settledBytes = heldBytes();
  grownChecks = 0;
}

/** Collects if the allowance is spent. Call it where no counted buffer is still in use, or that one grows old. */
export async function collectGarbage(): Promise<void> {
  if (droppedBytes < GARBAGE_BYTES) return;
  droppedBytes = 0;
  // glibc returns freed memory to the system, and faults it in again for the next chunk, until it has once freed a
  // block this large. The block is never touched.
  if (!hasCollected) new ArrayBuffer(ALLOCATOR_HINT_BYTES);
  hasCollected = true;
  (exposedCollector() ?? fillYoungGeneration)({ type: "minor" });
  await nextTurn();
  trimHeap();
}

/** Runs a full collection if the thread has grown since the last one. Its cost stays in proportion to the growth. */
export function trimHeap(): void {
  const held = heldBytes();
  if (settledBytes === 0 || held < settledBytes) settledBytes = held;
  const growth = Math.max(HEAP_GROWTH_BYTES, getHeapStatistics().used_heap_size / 4);
  const limits = droppedBytes + growth;
  grownChecks = held - settledBytes > limits ? grownChecks + 1 : Math.min(0, grownChecks);
  if (grownChecks >= CHECKS_BEFORE_FULL) void collectEverything();
}
