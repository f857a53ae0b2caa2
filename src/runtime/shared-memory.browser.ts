import { threadId } from "./threads.js";

/** A page has shared memory only if its server sends the headers for cross-origin isolation. */
export const hasSharedMemory: boolean = globalThis.crossOriginIsolated === true && "waitAsync" in Atomics;

const waiters = new Set<() => void>();

export function allocateShared(bytes: number): ArrayBufferLike {
  return hasSharedMemory ? new SharedArrayBuffer(bytes) : new ArrayBuffer(bytes);
}

/** The main thread of a page may not block, so its caller spins. */
export function blockWhile(words: Int32Array, index: number, value: number, ms: number): void {
  if (threadId > 0) Atomics.wait(words, index, value, ms);
}

export async function waitWhile(words: Int32Array, index: number, value: number, ms: number): Promise<void> {
  if (hasSharedMemory) await Atomics.waitAsync(words, index, value, ms).value;
  else if (words[index] === value) await new Promise<void>((resolve) => waiters.add(resolve));
}

export function wake(words: Int32Array, index: number): void {
  Atomics.notify(words, index);
  for (const waiter of waiters) waiter();
  waiters.clear();
}

export function copyShared(target: Uint8Array, at: number, source: Uint8Array): void {
  target.set(source, at);
}
