// N5's lz4 is the block stream of lz4-java, and not the LZ4 frame format: each block has a header of its own with a
// checksum, and an empty one ends the stream. Zarr's is one block behind its plain length.
import { asBuffer } from "../../base/data-type.js";
import { KIB } from "../../base/format.js";
import { decodeLz, encodeLz } from "../../kernels/bytes.js";
import { xxHash32 } from "../bytes/checksum.js";
import type { Scratch } from "../bytes/scratch.js";
import { type Codec, inPieces, tooLarge } from "./codec.js";

const MAGIC = "LZ4Block";
const HEADER_BYTES = 21;
const [STORED, PACKED] = [0x10, 0x20];
/** This is N5's default. A header states it as a power of two above 1 KiB. */
const BLOCK_BYTES = 64 * KIB;

function checksumOf(plain: Uint8Array): number {
  return xxHash32(plain, 0x9747b28c) & 0x0fffffff;
}

function headerOf(method: number, packedBytes: number, plain: Uint8Array): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
  header[header.write(MAGIC)] = method | Math.log2(BLOCK_BYTES / KIB);
  header.writeUInt32LE(packedBytes, 9);
  header.writeUInt32LE(plain.length, 13);
  header.writeUInt32LE(plain.length > 0 ? checksumOf(plain) : 0, 17);
  return header;
}

export const n5Lz4: Codec = {
  async decode(stream: Uint8Array, maxBytes: number, scratch: Scratch): Promise<Uint8Array> {
    const bytes = asBuffer(stream);
    const out = scratch.take(maxBytes);
    let done = 0;
    for (let at = 0; at < bytes.length; ) {
      const start = at + HEADER_BYTES;
      if (start > bytes.length) throw new Error("it is cut short");
      const [method, packedBytes, plainBytes] = [
        bytes[at + 8] & 0xf0,
        bytes.readUInt32LE(at + 9),
        bytes.readUInt32LE(at + 13),
      ];
      const isBlock = bytes.toString("latin1", at, at + 8) === MAGIC && (method === STORED || method === PACKED);
      if (!isBlock) throw new Error("it is not an LZ4Block stream");
      if (plainBytes === 0) break;
      if (start + packedBytes > bytes.length) throw new Error("it is cut short");
      if (done + plainBytes > maxBytes) throw tooLarge(maxBytes);
      const packed = bytes.subarray(start, start + packedBytes);
      const plain = method === STORED ? packed : decodeLz("LZ4", packed, plainBytes);
      if (plain.length !== plainBytes || checksumOf(plain) !== bytes.readUInt32LE(at + 17)) {
        throw new Error("the checksum of a block is wrong");
      }
      out.set(plain, done);
      done += plainBytes;
      at = start + packedBytes;
    }
    return out.subarray(0, done);
  },

  async createEncoder() {
    const cut = inPieces();
    return (totalBytes, sink) =>
      cut(totalBytes, BLOCK_BYTES, (plain, isLast) => {
        const packed = encodeLz("LZ4", plain);
        const payload = packed.length < plain.length ? packed : plain;
        sink.write(headerOf(payload === plain ? STORED : PACKED, payload.length, plain));
        sink.write(payload);
        if (isLast) sink.write(headerOf(STORED, 0, plain.subarray(0, 0)));
      });
  },
};

export const zarrLz4: Codec = {
  async decode(stream: Uint8Array, maxBytes: number, scratch: Scratch): Promise<Uint8Array> {
    if (stream.length < 4) throw new Error("it is cut short");
    const plainBytes = asBuffer(stream).readUInt32LE(0);
    if (plainBytes > maxBytes) throw tooLarge(maxBytes);
    return scratch.copy(decodeLz("LZ4", stream.subarray(4), plainBytes));
  },

  async createEncoder() {
    const cut = inPieces();
    return (totalBytes, sink) =>
      cut(totalBytes, totalBytes, (plain) => {
        sink.write(new Uint8Array(Uint32Array.of(totalBytes).buffer));
        sink.write(encodeLz("LZ4", plain));
      });
  },
};
