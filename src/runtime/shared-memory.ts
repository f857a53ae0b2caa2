/** Whether `allocateShared` gives memory that other threads can use too. */
export const hasSharedMemory: boolean = true;

export function allocateShared(bytes: number): ArrayBufferLike {
  return new SharedArrayBuffer(bytes);
}

/** Blocks while a word has a value, for at most `ms`. It may return early. */
export function blockWhile(words: Int32Array, index: number, value: number, ms: number): void {
  Atomics.wait(words, index, value, ms);
}

/** Resolves when `wake` is called for a word that has a value, or after `ms`. It may resolve early. */
export async function waitWhile(words: Int32Array, index: number, value: number, ms: number): Promise<void> {
  // A pending waitAsync does not keep the event loop alive.
  const keepAlive = setTimeout(() => {}, 2 * ms);
  await Atomics.waitAsync(words, index, value, ms).value;
  clearTimeout(keepAlive);
}

export function wake(words: Int32Array, index: number): void {
  Atomics.notify(words, index);
}

/** From this length on, `memcpy` makes up for the longer way to it. */
const LONG_COPY_BYTES = 4096;

/** `set` moves shared memory a word at a time, at two thirds of the speed. Node's `fill` with a buffer is a `memcpy`. */
export function copyShared(target: Uint8Array, at: number, source: Uint8Array): void {
  if (source.length < LONG_COPY_BYTES) target.set(source, at);
  else Buffer.prototype.fill.call(target, source, at, at + source.length);
}
