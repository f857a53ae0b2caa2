import { constants, crc32, deflateRawSync, unzipSync } from "node:zlib";
import { codeOf } from "../../base/errors.js";
import { noteGarbage } from "../../base/garbage.js";
import { type Encoder, type EncoderSettings, tooLarge } from "./codec.js";

/** Decodes a gzip or zlib stream, whichever it is: writers mislabel them. */
export function inflate(bytes: Uint8Array, maxBytes: number): Uint8Array {
  // With room to spare in its first output buffer, zlib neither allocates a second one nor joins them.
  const chunkSize = Math.max(constants.Z_MIN_CHUNK, maxBytes + 1);
  noteGarbage(chunkSize);
  try {
    return unzipSync(bytes, { chunkSize, maxOutputLength: Math.max(1, maxBytes) });
  } catch (error) {
    throw codeOf(error) === "ERR_BUFFER_TOO_LARGE" ? tooLarge(maxBytes) : error;
  }
}

export async function decode(bytes: Uint8Array, maxBytes: number): Promise<Uint8Array> {
  return inflate(bytes, maxBytes);
}

const GZIP_HEADER = Uint8Array.of(0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff);

/** Writes one gzip member. A slab that ends in a sync flush can be followed by an independently deflated one. */
export async function createEncoder({ level }: EncoderSettings): Promise<Encoder> {
  return (totalBytes, sink) => {
    let [done, checksum] = [0, 0];
    sink.write(GZIP_HEADER);
    return (slab) => {
      done += slab.length;
      checksum = crc32(slab, checksum);
      const finishFlush = done < totalBytes ? constants.Z_SYNC_FLUSH : constants.Z_FINISH;
      const chunkSize = slab.length + Math.ceil(slab.length / 256) + 1024;
      sink.write(deflateRawSync(slab, { level, finishFlush, chunkSize }));
      noteGarbage(chunkSize);
      if (done === totalBytes) sink.write(new Uint8Array(Uint32Array.of(checksum, totalBytes).buffer));
    };
  };
}
