// Deflate in zlib's frame, which is what TIFF and HDF5 hold. deflate.ts decodes it.
import { constants, deflateRawSync, deflateSync } from "node:zlib";
import { noteGarbage } from "../../base/garbage.js";
import { adler32 } from "../bytes/checksum.js";
import type { Encoder } from "./codec.js";

const HEADER = Uint8Array.of(0x78, 0x01);

/** An output buffer that any stream of `plainBytes` fits, so that zlib neither takes a second one nor joins them. */
export function roomToDeflate(plainBytes: number): number {
  return plainBytes + Math.ceil(plainBytes / 256) + 1024;
}

export function zlibEncoder(level: number): Encoder {
  return (totalBytes, sink) => {
    let [done, checksum] = [0, 1];
    return (slab) => {
      const chunkSize = roomToDeflate(slab.length);
      noteGarbage(chunkSize);
      if (slab.length === totalBytes) return sink.write(deflateSync(slab, { level, chunkSize }));
      if (done === 0) sink.write(HEADER);
      done += slab.length;
      checksum = adler32(slab, checksum);
      const finishFlush = done < totalBytes ? constants.Z_SYNC_FLUSH : constants.Z_FINISH;
      sink.write(deflateRawSync(slab, { level, finishFlush, chunkSize }));
      if (done === totalBytes) sink.write(Buffer.from(Uint32Array.of(checksum).buffer).swap32());
    };
  };
}
