// Deflate in zlib's frame, which is what TIFF and HDF5 hold. deflate.ts decodes it.
import { roomToDeflate } from "../../runtime/allowances.js";
import { noteGarbage } from "../../runtime/garbage.js";
import { deflate, deflatePiece } from "../../runtime/zlib.js";
import { adler32 } from "../bytes/checksum.js";
import type { Encoder } from "./codec.js";

const HEADER = Uint8Array.of(0x78, 0x01);

export function zlibEncoder(level: number): Encoder {
  return (totalBytes, sink) => {
    let [done, checksum] = [0, 1];
    return (slab) => {
      if (slab.length === totalBytes) {
        noteGarbage(roomToDeflate(totalBytes));
        return sink.write(deflate(slab, level));
      }
      if (done === 0) sink.write(HEADER);
      done += slab.length;
      checksum = adler32(slab, checksum);
      sink.write(deflatePiece(slab, level, done === totalBytes));
      if (done === totalBytes) sink.write(Buffer.from(Uint32Array.of(checksum).buffer).swap32());
    };
  };
}
