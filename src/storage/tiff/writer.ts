// The headers and directories of the little-endian TIFF files that we write.
import { DATA_TYPES, type DataType } from "../../base/data-type.js";
import { joined, padded, u16, u32, u64 } from "../bytes/fields.js";

/** The tags are in ascending order, which a directory must keep. */
const TAGS = {
  subfileType: 254,
  width: 256,
  height: 257,
  bitsPerSample: 258,
  compression: 259,
  photometric: 262,
  description: 270,
  stripOffsets: 273,
  samplesPerPixel: 277,
  rowsPerStrip: 278,
  stripByteCounts: 279,
  xResolution: 282,
  yResolution: 283,
  planarConfiguration: 284,
  resolutionUnit: 296,
  software: 305,
  tileWidth: 322,
  tileHeight: 323,
  tileOffsets: 324,
  tileByteCounts: 325,
  subDirectories: 330,
  sampleFormat: 339,
  chromaSubsampling: 530,
} as const;

const TYPES = { text: 2, short: 3, long: 4, rational: 5, long8: 16, directory8: 18 } as const;

export interface Value {
  readonly type: keyof typeof TYPES;
  readonly count: number;
  /** The bytes, or the offset at which the caller puts them, which TIFF allows only if they do not fit an entry. */
  readonly content: Uint8Array | number;
}

export type Directory = { readonly [Name in keyof typeof TAGS]?: Value };

export const short = (...values: number[]): Value => ({ type: "short", count: values.length, content: u16(...values) });
export const long = (value: number): Value => ({ type: "long", count: 1, content: u32(value) });

export function numbers(type: "long" | "long8" | "directory8", values: readonly number[]): Value {
  const field = type === "long" ? u32 : u64;
  return { type, count: values.length, content: Buffer.concat(values.map((value) => field(value))) };
}

/** TIFF asks for ASCII, and OME-TIFF for UTF-8. */
export function text(value: string): Value {
  const content = Buffer.from(`${value}\0`);
  return { type: "text", count: content.length, content };
}

/** Some readers take the terms of a fraction as signed. */
const MAX_TERM = 2 ** 31 - 1;

/** The last convergent of a positive number's continued fraction whose terms fit. */
export function rational(value: number): Value {
  let [top, bottom, topBefore, bottomBefore] = [1, 0, 0, 1];
  for (let rest = Math.min(MAX_TERM, Math.max(2 / MAX_TERM, value)); ; rest = 1 / (rest % 1)) {
    const [nextTop, nextBottom] = [Math.floor(rest) * top + topBefore, Math.floor(rest) * bottom + bottomBefore];
    if (!(Math.max(nextTop, nextBottom) <= MAX_TERM)) return { type: "rational", count: 1, content: u32(top, bottom) };
    [top, bottom, topBefore, bottomBefore] = [nextTop, nextBottom, top, bottom];
  }
}

/** What every directory of a grey image has. */
export function greyImage(width: number, height: number, dataType: DataType, isDeflated: boolean): Directory {
  const { bytes, numpy } = DATA_TYPES[dataType];
  const blackIsZero = 1;
  return {
    width: long(width),
    height: long(height),
    bitsPerSample: short(8 * bytes),
    compression: short(isDeflated ? 8 : 1),
    photometric: short(blackIsZero),
    samplesPerPixel: short(1),
    sampleFormat: short(1 + "uif".indexOf(numpy[0])),
  };
}

/** Directories and long values must start at even offsets. */
export function aligned(offset: number): number {
  return offset + (offset % 2);
}

export function tiffHeader(isBig: boolean, firstDirectory: number): Buffer {
  return isBig ? joined("II", u16(43, 8, 0), u64(firstDirectory)) : joined("II", u16(42), u32(firstDirectory));
}

/** A directory for the offset `at`, followed by its long values. Its length is even, and depends on no offset. */
export function encodeDirectory(isBig: boolean, directory: Directory, at: number, next = 0): Buffer {
  const [offset, width] = isBig ? [u64, 8] : [u32, 4];
  const present = Object.entries(TAGS).flatMap(([name, tag]) => {
    const value = directory[name as keyof Directory];
    return value ? [{ tag, ...value }] : [];
  });
  const head = isBig ? u64(present.length) : u16(present.length);
  const longValues: Uint8Array[] = [];
  let end = at + head.length + present.length * (4 + 2 * width) + width;
  const fieldOf = (content: Value["content"]): Buffer => {
    if (typeof content === "number") return offset(content);
    if (content.length <= width) return padded(content, width);
    longValues.push(padded(content, aligned(content.length)));
    end += aligned(content.length);
    return offset(end - aligned(content.length));
  };
  const entries = present.map(({ tag, type, count, content }) =>
    joined(u16(tag, TYPES[type]), offset(count), fieldOf(content)),
  );
  return joined(head, ...entries, offset(next), ...longValues);
}
