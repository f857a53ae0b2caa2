import { blockWhile } from "../../runtime/shared-memory.js";
import { threadId } from "../../runtime/threads.js";

/** Identifies a thread in shared memory, where 0 means nobody. */
export function ownerOf(thread: number): number {
  return thread + 1;
}

export const SELF = ownerOf(threadId);

const [OWNER, WAITERS] = [0, 1];
const SPINS = 200;

/** A mutex in two shared words, for sections of microseconds. It records its owner, so a dead one can be evicted. */
export class SharedLock {
  readonly #words: Int32Array;

  constructor(words: Int32Array) {
    this.#words = words;
  }

  acquire(): void {
    for (let attempt = 0; ; attempt++) {
      const owner = Atomics.compareExchange(this.#words, OWNER, 0, SELF);
      if (owner === 0) return;
      if (attempt < SPINS) continue;
      Atomics.add(this.#words, WAITERS, 1);
      blockWhile(this.#words, OWNER, owner, 50);
      Atomics.sub(this.#words, WAITERS, 1);
    }
  }

  release(owner = SELF): void {
    Atomics.compareExchange(this.#words, OWNER, owner, 0);
    if (Atomics.load(this.#words, WAITERS) > 0) Atomics.notify(this.#words, OWNER, 1);
  }
}
