// LZW and PackBits are decoded here because the packages at hand do not fit a cache of chunks. sharp cannot give one
// strip, and reopens the file for each page: 13 MB/s from an uncompressed stack of 400 pages, where direct reads give
// 1200. geotiff gave 22 MB/s there, and 10 MB/s with deflate. Neither decodes into a buffer that can be reused.

import { KIB, MIB } from "../../base/format.js";
import { tooLarge } from "../codecs/codec.js";
import { inflate } from "../codecs/deflate.js";
import { SHARP_BYTES } from "../codecs/sharp.js";
import { decodeFrames } from "../codecs/zstd-frames.js";
import type { Directory } from "./directory.js";

export interface Compression {
  /** The most plain bytes that one stored byte can stand for. */
  readonly maxRatio: number;
  /** The memory that decoding takes beside its input and `into`, for one segment and for all those of a chunk. */
  workBytes(segmentBytes: number, chunkBytes: number): number;
  /** Decodes at most `into.length` bytes, into `into` or into a new buffer. Throws if there are more. */
  decode(bytes: Uint8Array, into: Uint8Array, page: Directory): Uint8Array | Promise<Uint8Array>;
}

const [CLEAR, END, FIRST_CODE, CODES] = [256, 257, 258, 4096];
// Every string of the table has been written before, so it is kept as a range of the output.
const starts = new Uint32Array(CODES);
const lengths = new Uint16Array(CODES);

function decodeLzw(bytes: Uint8Array, into: Uint8Array): Uint8Array {
  if (bytes[0] === 0 && bytes[1] & 1) throw new Error("it has the reversed LZW codes of before TIFF 6");
  let at = 0;
  let done = 0;
  let held = 0;
  let heldBits = 0;
  let width = 9;
  let free = FIRST_CODE;
  let lastLength = 0;
  for (;;) {
    for (; heldBits < width && at < bytes.length; heldBits += 8) held = (held << 8) | bytes[at++];
    if (heldBits < width) break;
    heldBits -= width;
    const code = (held >>> heldBits) & ((1 << width) - 1);
    if (code === END) break;
    if (code === CLEAR) {
      width = 9;
      free = FIRST_CODE;
      lastLength = 0;
      continue;
    }
    // Some writers get the width of the closing code wrong. What is left of the input then is no more than that code.
    if (done === into.length && at >= bytes.length - 1) break;
    if (lastLength > 0 && free < CODES) {
      starts[free] = done - lastLength;
      lengths[free++] = lastLength + 1;
      if (free === (1 << width) - 1 && width < 12) width++;
    }
    if (code >= free) throw new Error("its LZW stream uses a code that it has not defined");
    lastLength = code < CLEAR ? 1 : lengths[code];
    const end = done + lastLength;
    if (end > into.length) throw tooLarge(into.length);
    if (code < CLEAR) into[done++] = code;
    else for (let from = starts[code]; done < end; ) into[done++] = into[from++];
  }
  return into.subarray(0, done);
}

function decodePackBits(bytes: Uint8Array, into: Uint8Array): Uint8Array {
  let done = 0;
  // A lone last byte is padding.
  for (let at = 0; at < bytes.length - 1; ) {
    const header = bytes[at++];
    if (header === 128) continue;
    const end = done + (header < 128 ? header + 1 : 257 - header);
    if (end > into.length) throw tooLarge(into.length);
    if (header > 128) {
      for (const value = bytes[at++]; done < end; ) into[done++] = value;
    } else {
      if (at + header >= bytes.length) throw new Error("its PackBits stream is cut short");
      while (done < end) into[done++] = bytes[at++];
    }
  }
  return into.subarray(0, done);
}

// zlib leaves its output of every segment of a chunk as garbage, and never touches `into`.
const DEFLATE: Compression = {
  maxRatio: 1032,
  workBytes: (segmentBytes, chunkBytes) => chunkBytes - segmentBytes + 256 * KIB,
  decode: (bytes, into) => inflate(bytes, into.length),
};

const ZSTD: Compression = { maxRatio: 32768, workBytes: (segmentBytes) => segmentBytes + MIB, decode: decodeFrames };

export const [UNCOMPRESSED, JPEG] = [1, 7];

/** The compressions, by the value of the Compression tag. */
export const COMPRESSIONS: Readonly<Record<number, Compression | undefined>> = {
  5: { maxRatio: CODES, workBytes: () => 0, decode: decodeLzw },
  [JPEG]: {
    maxRatio: 2 ** 20,
    workBytes: (segmentBytes, chunkBytes) => SHARP_BYTES + chunkBytes + 6 * segmentBytes,
    decode: async (bytes, into, page) => (await import("./jpeg.js")).decodeJpegSegment(bytes, into.length, page),
  },
  8: DEFLATE,
  32773: { maxRatio: 64, workBytes: () => 0, decode: decodePackBits },
  32946: DEFLATE,
  34926: ZSTD,
  50000: ZSTD,
};

const REFUSED: Readonly<Record<string, readonly number[]>> = {
  "CCITT fax": [2, 3, 4],
  "the old form of JPEG": [6],
  "DNG's lossy JPEG": [34892],
  "JPEG 2000": [33003, 33004, 33005, 34712],
  "JPEG XR": [22610, 34934],
  "JPEG XL": [50002, 52546],
  LERC: [34887],
  LZMA: [34925],
  PNG: [34933],
  WebP: [34927, 50001],
};

export function nameOfCompression(code: number): string {
  return Object.keys(REFUSED).find((name) => REFUSED[name].includes(code)) ?? `method ${code}`;
}
