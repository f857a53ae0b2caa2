// Computes chunks badly, for the tests of the fetcher pool. `calls` counts the attempts in shared memory.
import { setTimeout as sleep } from "node:timers/promises";

export async function computeChunk(_chunk, { calls, deaths = 0, hangs = 0 }, { checkpoint }) {
  const earlier = Atomics.add(calls, 0, 1);
  // In a thread, this ends only the thread.
  if (earlier < deaths) process.exit(1);
  for (; earlier < hangs; await sleep(2)) checkpoint();
  return Uint8Array.of(42);
}
