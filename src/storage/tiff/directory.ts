// The container: a header, and a chain of directories of tagged values. Classic and BigTIFF, in either byte order.
import { textField } from "../bytes/fields.js";
import { corrupt } from "../store/read-errors.js";
import type { Reader } from "../store/store.js";
import { unsupported } from "./tile-image.js";

export const TAGS = {
  NewSubfileType: 254,
  SubfileType: 255,
  ImageWidth: 256,
  ImageLength: 257,
  BitsPerSample: 258,
  Compression: 259,
  Photometric: 262,
  FillOrder: 266,
  ImageDescription: 270,
  StripOffsets: 273,
  Orientation: 274,
  SamplesPerPixel: 277,
  RowsPerStrip: 278,
  StripByteCounts: 279,
  XResolution: 282,
  YResolution: 283,
  PlanarConfiguration: 284,
  ResolutionUnit: 296,
  Software: 305,
  Predictor: 317,
  TileWidth: 322,
  TileLength: 323,
  TileOffsets: 324,
  TileByteCounts: 325,
  SubIFDs: 330,
  SampleFormat: 339,
  JpegTables: 347,
  ImageDepth: 32997,
  MetaMorphPlanes: 33629,
  FluoViewHeader: 34361,
  ZeissLsmInfo: 34412,
  MicroManagerMetadata: 51123,
} as const;

export type Tag = keyof typeof TAGS;

/** The bytes of a value, by field type. */
const TYPE_BYTES = [0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 8, 8];
const INTEGER_TYPES = new Set([1, 3, 4, 6, 8, 9, 13, 16, 17, 18]);
const RATIONAL = 5;
const MAX_ENTRIES = 4096;
/** One read of this size usually brings a directory and its values. */
const WINDOW_BYTES = 2048;

/** Whether a file that starts with these bytes is a TIFF. */
export function isTiff([a, b, c, d]: Uint8Array): boolean {
  const version = a === 0x49 ? c + 256 * d : d + 256 * c;
  return a === b && (a === 0x49 || a === 0x4d) && (version === 42 || version === 43);
}

/** A TIFF file while it is open. */
export class TiffHeader {
  readonly path: string;
  readonly reader: Reader;
  littleEndian = true;
  /** The width of an offset: 4, or 8 in BigTIFF. */
  offsetBytes = 4;
  firstDirectoryAt = 0;
  #window: Uint8Array = new Uint8Array(0);
  #windowAt = 0;

  private constructor(path: string, reader: Reader) {
    this.path = path;
    this.reader = reader;
  }

  static async open(path: string, reader: Reader): Promise<TiffHeader> {
    const file = new TiffHeader(path, reader);
    const magic = await file.bytes(0, 8, "its header");
    if (!isTiff(magic)) throw unsupported(path, "it is not a TIFF file");
    file.littleEndian = magic[0] === 0x49;
    file.offsetBytes = file.integer(magic, 2, 2) === 43 ? 8 : 4;
    const first = await file.bytes(file.offsetBytes, file.offsetBytes, "its header");
    file.firstDirectoryAt = file.integer(first, 0, file.offsetBytes);
    return file;
  }

  /** Reads an unsigned integer. It is inexact past 2^53, but is then still past the end of any file. */
  integer(bytes: Uint8Array, at: number, width: number): number {
    let value = 0;
    for (let i = 0; i < width; i++) value = value * 256 + bytes[at + (this.littleEndian ? width - 1 - i : i)];
    return value;
  }

  checkRange(position: number, length: number, what: string): void {
    if (position + length <= this.reader.size) return;
    throw corrupt(this.path, `it has ${this.reader.size} bytes, but needs ${position + length} for ${what}`);
  }

  /** Bytes of metadata, which later calls leave as they are. */
  async bytes(position: number, length: number, what: string): Promise<Uint8Array> {
    this.checkRange(position, length, what);
    if (position < this.#windowAt || position + length > this.#windowAt + this.#window.length) {
      const span = Math.min(Math.max(length, WINDOW_BYTES), this.reader.size - position);
      this.#window = await this.reader.read(position, Buffer.allocUnsafe(span));
      this.#windowAt = position;
    }
    return this.#window.subarray(position - this.#windowAt, position - this.#windowAt + length);
  }

  async directory(position: number): Promise<Directory> {
    const [countBytes, entryBytes] = this.offsetBytes === 8 ? [8, 20] : [2, 12];
    const count = this.integer(await this.bytes(position, countBytes, "a directory"), 0, countBytes);
    if (position < 8 || count === 0 || count > MAX_ENTRIES) {
      throw corrupt(this.path, `there is no directory at byte ${position}, where it should have one`);
    }
    const table = await this.bytes(position + countBytes, count * entryBytes + this.offsetBytes, "a directory");
    return new Directory(this, position, table, entryBytes);
  }
}

/** The tags of one page. Values are read when asked for, so a damaged tag that we do not use does no harm. */
export class Directory {
  readonly file: TiffHeader;
  readonly position: number;
  /** The position of the next directory, or 0. */
  readonly next: number;
  readonly #table: Uint8Array;
  readonly #entries = new Map<number, number>();

  constructor(file: TiffHeader, position: number, table: Uint8Array, entryBytes: number) {
    const end = table.length - file.offsetBytes;
    this.file = file;
    this.position = position;
    this.next = file.integer(table, end, file.offsetBytes);
    this.#table = table;
    // Of two equal tags the first counts: Micro-Manager writes its OME description before its ImageJ one.
    for (let at = end - entryBytes; at >= 0; at -= entryBytes) this.#entries.set(file.integer(table, at, 2), at);
  }

  /** How many values a tag has; 0 if it is absent. */
  count(tag: Tag): number {
    const at = this.#entries.get(TAGS[tag]);
    return at === undefined ? 0 : this.file.integer(this.#table, at + 4, this.file.offsetBytes);
  }

  #type(tag: Tag): number {
    const at = this.#entries.get(TAGS[tag]);
    return at === undefined ? 0 : this.file.integer(this.#table, at + 2, 2);
  }

  #integerBytes(tag: Tag): number {
    if (INTEGER_TYPES.has(this.#type(tag))) return TYPE_BYTES[this.#type(tag)];
    throw corrupt(this.file.path, `its tag ${tag} is missing or holds no integers`);
  }

  #fieldAt(tag: Tag): number {
    return (this.#entries.get(TAGS[tag]) ?? 0) + 4 + this.file.offsetBytes;
  }

  async #values(tag: Tag, first: number, count: number): Promise<Uint8Array> {
    const { file } = this;
    const [width, at] = [TYPE_BYTES[this.#type(tag)], this.#fieldAt(tag)];
    if (first + count > this.count(tag)) {
      throw corrupt(file.path, `its tag ${tag} has ${this.count(tag)} values, but needs ${first + count}`);
    }
    if (this.count(tag) * width <= file.offsetBytes) {
      return this.#table.subarray(at + first * width, at + (first + count) * width);
    }
    return file.bytes(file.integer(this.#table, at, file.offsetBytes) + first * width, count * width, `its ${tag}`);
  }

  /** The value of a tag that has one. Without a fallback, the tag is required. */
  integer(tag: Tag, fallback?: number): number {
    if (fallback !== undefined && !this.#entries.has(TAGS[tag])) return fallback;
    const width = this.#integerBytes(tag);
    if (this.count(tag) === 0 || this.count(tag) * width > this.file.offsetBytes) {
      throw corrupt(this.file.path, `its tag ${tag} does not hold one integer`);
    }
    return this.file.integer(this.#table, this.#fieldAt(tag), width);
  }

  async integers(tag: Tag, first: number, count: number): Promise<number[]> {
    const values: number[] = [];
    if (count === 0) return values;
    const width = this.#integerBytes(tag);
    const bytes = await this.#values(tag, first, count);
    for (let i = 0; i < count; i++) values.push(this.file.integer(bytes, i * width, width));
    return values;
  }

  async rational(tag: Tag): Promise<number | undefined> {
    if (this.#type(tag) !== RATIONAL) return undefined;
    const bytes = await this.#values(tag, 0, 1);
    return this.file.integer(bytes, 0, 4) / this.file.integer(bytes, 4, 4);
  }

  /** The start of a tag's bytes. It is empty if the tag is absent, or holds wider values. */
  async bytes(tag: Tag, maxBytes: number): Promise<Uint8Array> {
    return TYPE_BYTES[this.#type(tag)] === 1
      ? this.#values(tag, 0, Math.min(this.count(tag), maxBytes))
      : new Uint8Array(0);
  }

  /** The start of a text, which is UTF-8 or else Latin-1; empty if the tag is absent. */
  async text(tag: Tag, maxBytes: number): Promise<string> {
    return textField(await this.bytes(tag, maxBytes));
  }
}
