import { allocateShared } from "../../runtime/shared-memory.js";

/** Shared words through which the main thread follows and stops the workers, without a message. */
export class SharedProgress {
  readonly memory: ArrayBufferLike;
  /** The words are a stop flag, the work done, and the bytes that the workers hold. */
  readonly #words: BigInt64Array;
  #reportedBytes = 0;

  constructor(memory: ArrayBufferLike = allocateShared(24)) {
    this.memory = memory;
    this.#words = new BigInt64Array(memory);
  }

  get isStopped(): boolean {
    return Atomics.load(this.#words, 0) !== 0n;
  }

  get work(): number {
    return Number(Atomics.load(this.#words, 1));
  }

  get workerBytes(): number {
    return Number(Atomics.load(this.#words, 2));
  }

  stop(): void {
    Atomics.store(this.#words, 0, 1n);
  }

  addWork(count: number): void {
    Atomics.add(this.#words, 1, BigInt(count));
  }

  /** Replaces what this thread reported before. */
  reportBytes(bytes: number): void {
    Atomics.add(this.#words, 2, BigInt(bytes - this.#reportedBytes));
    this.#reportedBytes = bytes;
  }
}
