import type { Scratch } from "../bytes/scratch.js";
import { BLANK, type Encoder, isBlank, tooLarge } from "./codec.js";

export async function decode(bytes: Uint8Array, maxBytes: number, _scratch: Scratch): Promise<Uint8Array> {
  if (bytes.length > maxBytes) throw tooLarge(maxBytes);
  return bytes;
}

/** Zeros at the end, which is where an edge block has its padding, are left as a hole in the file. */
export async function createEncoder(): Promise<Encoder> {
  return (_totalBytes, sink) => (slab) => {
    let end = slab.length;
    while (end >= BLANK.length && isBlank(slab.subarray(end - BLANK.length, end))) end -= BLANK.length;
    sink.write(slab.subarray(0, end));
    sink.skip(slab.length - end);
  };
}
