// The frames of Zstandard (RFC 8878, section 3.1), around the blocks that the kernels decode and encode.

import { asBuffer } from "../../base/data-type.js";
import { ZSTD_BLOCK_BYTES, ZSTD_WINDOW_BYTES, ZstdBlockDecoder } from "../../kernels/zstd.js";
import { tooLarge } from "./codec.js";

const MAGIC = 0xfd2fb528;
const SKIPPABLE_MAGIC = 0x184d2a5;
const [HAS_CHECKSUM, RESERVED, SINGLE_SEGMENT] = [0x04, 0x08, 0x20];
const [RAW_BLOCK, RUN_BLOCK, COMPRESSED_BLOCK] = [0, 1, 2];

class Cursor {
  readonly #bytes: Buffer;
  #at = 0;

  constructor(bytes: Uint8Array) {
    this.#bytes = asBuffer(bytes);
  }

  get isAtEnd(): boolean {
    return this.#at === this.#bytes.length;
  }

  take(length: number): Buffer {
    if (this.#at + length > this.#bytes.length) throw new Error("its zstd stream is cut short");
    this.#at += length;
    return this.#bytes.subarray(this.#at - length, this.#at);
  }

  /** Reads a little-endian number. */
  number(length: number): number {
    return this.take(length).reduceRight((sum, byte) => 256 * sum + byte, 0);
  }
}

interface FrameHeader {
  readonly windowBytes: number;
  readonly plainBytes: number | undefined;
  readonly hasChecksum: boolean;
}

function readHeader(cursor: Cursor): FrameHeader {
  const descriptor = cursor.number(1);
  if (descriptor & RESERVED) throw new Error("it is not a zstd stream");
  const window = descriptor & SINGLE_SEGMENT ? undefined : cursor.number(1);
  if (cursor.number([0, 1, 2, 4][descriptor & 3]) !== 0) throw new Error("it needs a zstd dictionary");
  const sizeBytes = [window === undefined ? 1 : 0, 2, 4, 8][descriptor >> 6];
  const size = cursor.number(sizeBytes) + (sizeBytes === 2 ? 256 : 0);
  return {
    windowBytes: window === undefined ? size : 2 ** (7 + (window >> 3)) * (8 + (window & 7)),
    plainBytes: sizeBytes > 0 ? size : undefined,
    hasChecksum: (descriptor & HAS_CHECKSUM) !== 0,
  };
}

/** Decodes a frame to `into` from `start` on, and returns where it ends there. */
function decodeFrame(cursor: Cursor, into: Uint8Array, start: number): number {
  const { windowBytes, plainBytes, hasChecksum } = readHeader(cursor);
  const decoder = new ZstdBlockDecoder(windowBytes, into.length - start, hasChecksum);
  let end = start;
  for (let header = 0; !(header & 1); ) {
    header = cursor.number(3);
    const [type, size] = [(header >> 1) & 3, header >> 3];
    if (type > COMPRESSED_BLOCK || size > ZSTD_BLOCK_BYTES) throw new Error("its zstd stream does not decode");
    let block: Uint8Array | undefined;
    if (type === RAW_BLOCK) block = decoder.stored(cursor.take(size));
    else if (type === RUN_BLOCK) block = decoder.run(cursor.number(1), size);
    else block = decoder.compressed(cursor.take(size), into.length - end);
    if (!block || end + block.length > into.length) throw tooLarge(into.length);
    into.set(block, end);
    end += block.length;
  }
  if (plainBytes !== undefined && plainBytes !== end - start) throw new Error("its zstd frame has the wrong length");
  if (hasChecksum && cursor.number(4) !== decoder.checksum(end - start)) throw new Error("its zstd checksum is wrong");
  return end;
}

/** Decodes all frames of a stream, and returns the part of `into` that they fill. Throws if they hold more. */
export function decodeFrames(stream: Uint8Array, into: Uint8Array): Uint8Array {
  const cursor = new Cursor(stream);
  let end = 0;
  do {
    const magic = cursor.number(4);
    if (magic === MAGIC) end = decodeFrame(cursor, into, end);
    else if (magic >>> 4 === SKIPPABLE_MAGIC) cursor.take(cursor.number(4));
    else throw new Error("it is not a zstd stream");
  } while (!cursor.isAtEnd);
  return into.subarray(0, end);
}

const OUR_WINDOW = (Math.log2(ZSTD_WINDOW_BYTES) - 10) << 3;

/** The header of a frame that states its content's size, which Python's numcodecs long insisted on. */
export function frameHeader(plainBytes: number, windowDescriptor = OUR_WINDOW): Buffer {
  const header = Buffer.allocUnsafe(10);
  header.writeUInt32LE(MAGIC, 0);
  const isWhole = plainBytes <= ZSTD_WINDOW_BYTES && windowDescriptor === OUR_WINDOW;
  header.set(isWhole ? [0x80 | SINGLE_SEGMENT] : [0x80, windowDescriptor], 4);
  return header.subarray(0, header.writeUInt32LE(plainBytes, isWhole ? 5 : 6));
}

/** The start of a frame without a checksum, in pieces, with its content size stated. */
export function withContentSize(frame: Uint8Array, plainBytes: number): Uint8Array[] {
  return frame[4] === 0 ? [frameHeader(plainBytes, frame[5]), frame.subarray(6)] : [frame];
}
