// An HDF5 file's superblock, and its metadata through a small cache.
//
// We read HDF5 ourselves because h5wasm, the one package that reads it from disk, cannot give a chunk as it is stored.
// It inflates at 68 MB/s where zlib gives 218, takes a thread to 151 MB, which no budget can count or bound, and cannot
// reach a URL. jsfive needs the whole file in memory.

import { asBuffer } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { formatBytes, KIB, MIB } from "../../base/format.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { versionOf, withReader } from "../io/read.js";
import { hasLatency } from "../io/stores.js";
import { corrupt } from "../store/read-errors.js";
import type { Reader } from "../store/store.js";
import { lookup3 } from "./checksums.js";
import { Cursor, type Widths } from "./cursor.js";

/** The metadata that a thread keeps, of all files together. */
export const METADATA_BYTES = MIB;
const MAX_STRUCTURE_BYTES = 16 * MIB;
const SIGNATURE = Buffer.from("\x89HDF\r\n\x1a\n", "latin1");
const SUPERBLOCK_BYTES = 96;

interface Page {
  readonly bytes: Buffer;
  /** The structures that start here and have shown the right checksum. */
  readonly checked: Set<number>;
}

const pages = lruCache<string, Page>(METADATA_BYTES, ({ bytes }) => bytes.length + KIB / 2);
const files = lruCache<string, Hdf5File>(256);
let serials = 0;

export function unsupported(path: string, problem: string): FuseError {
  const advice = "Copy it to a plain file with `h5repack -f GZIP=1`, or resave the dataset as N5 in BigStitcher.";
  return new FuseError("UNSUPPORTED", `${path}: ${problem}, which is not read. ${advice}`);
}

function missing(path: string): FuseError {
  const advice = "Restore it, correct the path in the dataset, or drop its views with --exclude-view.";
  return new FuseError("MISSING_INPUT", `${path}: the HDF5 file does not exist. ${advice}`);
}

interface Superblock extends Widths {
  /** The position in the file of address 0. */
  readonly base: number;
  readonly rootAddress: number;
}

function parseSuperblock(path: string, bytes: Buffer, base: number, fileBytes: number): Superblock {
  const version = bytes[8];
  if (version > 3) throw unsupported(path, `its superblock has version ${version}`);
  const [addressBytes, lengthBytes] = bytes.subarray(version < 2 ? 13 : 9);
  const widths = { path, addressBytes, lengthBytes };
  const cursor = new Cursor(widths, bytes, "its superblock").skip([24, 28, 12, 12][version]);
  if (![addressBytes, lengthBytes].every((width) => [2, 4, 8].includes(width))) throw cursor.damaged("is damaged");
  const statedBase = cursor.requiredAddress();
  const end = cursor.skip(addressBytes).requiredAddress() - statedBase + base;
  const rootAddress = cursor.skip(version < 2 ? addressBytes + lengthBytes : 0).requiredAddress();
  if (version >= 2 && lookup3(bytes.subarray(0, cursor.at)) !== cursor.integer(4)) {
    throw cursor.damaged("has a wrong checksum");
  }
  if (end > fileBytes) throw corrupt(path, `it has ${fileBytes} of its ${end} bytes`);
  if (version === 3 && bytes[11] & 1) {
    const advice = "Wait for its writer; if that has crashed, check the data and run `h5clear -s` on the file.";
    throw new FuseError("BAD_INPUT", `${path}: it is still being written, or was never closed. ${advice}`);
  }
  return { ...widths, base, rootAddress };
}

async function readSuperblock(path: string, reader: Reader): Promise<Superblock> {
  // A user block may precede the superblock.
  for (let base = 0; base + SIGNATURE.length < reader.size; base = Math.max(512, 2 * base)) {
    const bytes = asBuffer(await reader.read(base, new Uint8Array(Math.min(SUPERBLOCK_BYTES, reader.size - base))));
    if (SIGNATURE.equals(bytes.subarray(0, SIGNATURE.length))) return parseSuperblock(path, bytes, base, reader.size);
  }
  throw corrupt(path, "it is not an HDF5 file");
}

/** It holds no open file, so a thread can know thousands. */
export class Hdf5File implements Superblock {
  readonly path: string;
  readonly addressBytes: number;
  readonly lengthBytes: number;
  readonly base: number;
  readonly rootAddress: number;
  /** Names this state of this file in the thread's caches. */
  readonly serial = serials++;
  readonly #size: number;
  readonly #pageBytes: number;

  private constructor(superblock: Superblock, size: number) {
    this.path = superblock.path;
    this.addressBytes = superblock.addressBytes;
    this.lengthBytes = superblock.lengthBytes;
    this.base = superblock.base;
    this.rootAddress = superblock.rootAddress;
    this.#size = size;
    this.#pageBytes = hasLatency(this.path) ? 32 * KIB : 4 * KIB;
  }

  static async open(path: string): Promise<Hdf5File> {
    const version = await versionOf(path);
    if (version === undefined) throw missing(path);
    const file =
      files.get(version) ??
      (await withReader(path, async (reader) => new Hdf5File(await readSuperblock(path, reader), reader.size)));
    if (!file) throw missing(path);
    return remember(files, version, file);
  }

  async withReader<T extends object>(use: (reader: Reader) => Promise<T>): Promise<T> {
    const result = await withReader(this.path, use);
    if (!result) throw missing(this.path);
    return result;
  }

  /** The bytes from an address to the end of the file. */
  roomAt(address: number): number {
    return Math.max(0, this.#size - this.base - address);
  }

  checkRange(address: number, length: number, what: string): void {
    if (length <= this.roomAt(address)) return;
    throw corrupt(this.path, `it has ${this.#size} bytes, but needs ${this.base + address + length} for ${what}`);
  }

  /** A cursor over one structure. If `hasChecksum`, its lookup3 follows it, and must be right. */
  async structure(address: number, length: number, what: string, hasChecksum = false): Promise<Cursor> {
    const total = length + (hasChecksum ? 4 : 0);
    if (!(length > 0 && length <= MAX_STRUCTURE_BYTES)) {
      throw corrupt(this.path, `${what} claims to have ${formatBytes(length)}`);
    }
    this.checkRange(address, total, what);
    const first = Math.floor(address / this.#pageBytes);
    const start = address - first * this.#pageBytes;
    const key = `${this.serial} ${first}`;
    let page = pages.get(key);
    // A page reaches to the end of the longest structure that starts in it, so none has to be joined.
    if (!page || page.bytes.length < start + total) {
      const from = first * this.#pageBytes;
      const span = Math.min(this.roomAt(from), Math.max(this.#pageBytes + KIB, start + total + KIB));
      const bytes = await this.withReader((reader) => reader.read(this.base + from, new Uint8Array(span)));
      page = remember(pages, key, { bytes: asBuffer(bytes), checked: new Set() });
    }
    const cursor = new Cursor(this, page.bytes.subarray(start, start + length), what);
    if (hasChecksum && !page.checked.has(address)) {
      if (lookup3(cursor.bytes) !== page.bytes.readUInt32LE(start + length))
        throw cursor.damaged("has a wrong checksum");
      page.checked.add(address);
    }
    return cursor;
  }
}
