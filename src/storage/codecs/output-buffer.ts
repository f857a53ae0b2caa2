import { KIB } from "../../base/format.js";
import { kernels } from "../../kernels/module.js";
import type { Sink } from "../bytes/sink.js";

const FLUSH_BYTES = 384 * KIB;
/** There is room for this much between two calls of `flush`. */
const STEP_BYTES = 384 * KIB;

/** Gathers an encoder's output into few writes. It lies in the kernels' memory, where its checksum is quick to take. */
export class OutputBuffer {
  length = 0;
  readonly #address = kernels().allocate(FLUSH_BYTES + STEP_BYTES);

  get bytes(): Uint8Array {
    return kernels().bytes(this.#address, this.length);
  }

  readonly append = (bytes: Uint8Array): void => {
    kernels().heap.set(bytes, this.#address + this.length);
    this.length += bytes.length;
  };

  /** Writes what it holds, if that is much or all. */
  flush(sink: Sink, isAll: boolean): void {
    if (!isAll && this.length < FLUSH_BYTES) return;
    sink.write(this.bytes);
    this.length = 0;
  }
}

let buffer: OutputBuffer | undefined;

/** A thread encodes one block at a time, and so needs one buffer. */
export function outputBuffer(): OutputBuffer {
  buffer ??= new OutputBuffer();
  return buffer;
}
