import { crc32 } from "../../runtime/bytes.js";
import { deflatePiece, unzip } from "../../runtime/zlib.js";
import { type Encoder, type EncoderSettings, tooLarge } from "./codec.js";

/** Decodes a gzip or zlib stream, whichever it is: writers mislabel them. */
export function inflate(bytes: Uint8Array, maxBytes: number): Uint8Array {
  const plain = unzip(bytes, maxBytes);
  if (!plain) throw tooLarge(maxBytes);
  return plain;
}

export async function decode(bytes: Uint8Array, maxBytes: number): Promise<Uint8Array> {
  return inflate(bytes, maxBytes);
}

const GZIP_HEADER = Uint8Array.of(0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff);

/** Writes one gzip member. */
export async function createEncoder({ level }: EncoderSettings): Promise<Encoder> {
  return (totalBytes, sink) => {
    let [done, checksum] = [0, 0];
    sink.write(GZIP_HEADER);
    return (slab) => {
      done += slab.length;
      checksum = crc32(slab, checksum);
      sink.write(deflatePiece(slab, level, done === totalBytes));
      if (done === totalBytes) sink.write(new Uint8Array(Uint32Array.of(checksum, totalBytes).buffer));
    };
  };
}
