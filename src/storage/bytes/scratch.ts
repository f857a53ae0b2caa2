/**
 * A large allocation begins 16 bytes into a page, and on AMD processors a read into such an address is several times
 * slower. This offset moves it to the start of a cache line.
 */
const OFFSET = 48;

/** Buffers that one load borrows and the next one reuses, so that loading leaves no garbage of its own. */
export class Scratch {
  readonly #buffers: Uint8Array[] = [];
  #taken = 0;

  /** `length` bytes of unspecified content at an 8-byte boundary, valid until `reset`. */
  take(length: number): Uint8Array {
    const at = this.#taken++;
    if (!(this.#buffers[at]?.length >= length)) {
      // Compressed chunks vary in length. Spare room is never touched, so it costs no resident memory.
      this.#buffers[at] = new Uint8Array(OFFSET + Math.max(length, Math.min(2 * length, 2 ** 31 - 1))).subarray(OFFSET);
    }
    return this.#buffers[at].subarray(0, length);
  }

  /** Copies bytes that the caller may not keep. */
  copy(bytes: Uint8Array): Uint8Array {
    const kept = this.take(bytes.length);
    kept.set(bytes);
    return kept;
  }

  /** Runs `use`, and then takes back the buffers that it took. */
  async withTemporaries(use: () => Promise<void>): Promise<void> {
    const taken = this.#taken;
    await use();
    this.#taken = taken;
  }

  reset(): void {
    this.#taken = 0;
  }
}
