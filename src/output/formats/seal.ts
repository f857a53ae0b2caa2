// A packed file outlives its state folder, so it carries what is needed of that state. A mark near its start says that
// we wrote it, and a seal at its end holds the job's record, the file's length and its checksum. Readers of TIFF and
// HDF5 see neither.

import { constants, crc32, deflateRawSync, inflateRawSync } from "node:zlib";
import { asBuffer } from "../../base/data-type.js";
import { crc32WithPatch, crc32WithZeros } from "../../storage/bytes/checksum.js";
import { joined, u8, u16, u32, u64 } from "../../storage/bytes/fields.js";
import type { Sink } from "../../storage/bytes/sink.js";
import { withReader } from "../../storage/io/read.js";
import { createFile } from "../../storage/io/write.js";
import type { ByteRange, OutputFile, Reader } from "../../storage/store/store.js";

/** The mark follows the format's own header. */
export const MARK = Buffer.from("\0volfuse pack 1\0");
const MARK_WITHIN_BYTES = 128;
/** The note's length and CRC-32, the file's length, the CRC-32 of all before the note, and the mark again. */
const FOOTER_BYTES = 20 + MARK.length;

/** A gzip stream ends with its checksum and its length. */
const GZIP_TRAILER_BYTES = 8;
/** The start of the last block of a deflate stream, which holds the footer as it is. */
const FOOTER_BLOCK = joined(u8(1), u16(FOOTER_BYTES, 0xffff - FOOTER_BYTES));

/** What has gone into a gzip stream that is flushed, but not finished. */
export interface OpenGzip {
  readonly checksum: number;
  readonly length: number;
}

export function sealBytes(note: string): number {
  return Buffer.byteLength(note) + FOOTER_BYTES;
}

/** Sums the bytes as they pass, because the seal needs the checksum before the file is closed. */
export class SealedFile implements Sink {
  readonly #file: OutputFile;
  #checksum = 0;
  /** Set if the file is a gzip stream. The seal then finishes it, since some readers refuse any byte after its end. */
  gzip: OpenGzip | undefined;

  constructor(file: OutputFile) {
    this.#file = file;
  }

  get position(): number {
    return this.#file.position;
  }

  write(bytes: Uint8Array): void {
    if (bytes.length > 0) this.#checksum = crc32(bytes, this.#checksum);
    this.#file.write(bytes);
  }

  skip(length: number): void {
    this.#checksum = crc32WithZeros(this.#checksum, length);
    this.#file.skip(length);
  }

  patch(position: number, bytes: Uint8Array): void {
    this.#checksum = crc32WithPatch(this.#checksum, bytes, this.position - position - bytes.length);
    this.#file.patch(position, bytes);
  }

  drain(kept?: ByteRange): Promise<void> {
    return this.#file.drain(kept);
  }

  seal(note: string): void {
    const { gzip } = this;
    const stored = gzip
      ? joined(deflateRawSync(note, { finishFlush: constants.Z_SYNC_FLUSH }), FOOTER_BLOCK)
      : Buffer.from(note);
    const length = this.position + stored.length + FOOTER_BYTES + (gzip ? GZIP_TRAILER_BYTES : 0);
    const footer = joined(u32(stored.length, crc32(stored)), u64(length), u32(this.#checksum), MARK);
    this.#file.write(joined(stored, footer));
    if (gzip)
      this.#file.write(u32(crc32(footer, crc32(note, gzip.checksum)), (gzip.length + sealBytes(note)) % 2 ** 32));
  }
}

interface SealedTarget {
  readonly location: string;
  readonly temporary: string;
  readonly note: string;
  readonly durable: boolean;
  /** The size of its voxels before they are compressed. */
  readonly mostBytes: number;
}

/** Writes a file whole or not at all. `fill` must put the mark in. */
export async function writeSealed(
  { location, temporary, note, durable, mostBytes }: SealedTarget,
  fill: (file: SealedFile) => Promise<void>,
): Promise<void> {
  const file = createFile(location, temporary, { mostBytes });
  try {
    const sealed = new SealedFile(file);
    await fill(sealed);
    sealed.seal(note);
    await file.commit(durable);
  } finally {
    await file.abandon();
  }
}

export interface Inspection {
  readonly bytes: number;
  readonly isOurs: boolean;
  /**
   * Whether it is too short for a mark, or starts with zeros, as a power cut leaves a file. Such a file holds no image,
   * and may be replaced.
   */
  readonly isStub: boolean;
  /** It is undefined if the file was cut short or added to. */
  readonly seal?: { readonly note: string; readonly summedBytes: number; readonly checksum: number };
}

async function readSeal(reader: Reader, isGzip: boolean): Promise<Inspection["seal"]> {
  const footerAt = reader.size - FOOTER_BYTES - (isGzip ? GZIP_TRAILER_BYTES : 0);
  if (footerAt < 0) return undefined;
  const footer = asBuffer(await reader.read(footerAt, new Uint8Array(FOOTER_BYTES)));
  const summedBytes = footerAt - footer.readUInt32LE(0);
  const fits = footer.subarray(20).equals(MARK) && footer.readBigUInt64LE(8) === BigInt(reader.size);
  if (!fits || summedBytes < 0) return undefined;
  const note = asBuffer(await reader.read(summedBytes, new Uint8Array(footer.readUInt32LE(0))));
  if (crc32(note) !== footer.readUInt32LE(4)) return undefined;
  const plain = isGzip ? inflateRawSync(joined(note, footer)).subarray(0, -FOOTER_BYTES) : note;
  return { note: plain.toString(), summedBytes, checksum: footer.readUInt32LE(16) };
}

/** Reads the two ends of a file. Undefined if it does not exist. */
export function inspect(location: string): Promise<Inspection | undefined> {
  return withReader(
    location,
    async (reader) => {
      const head = await reader.read(0, new Uint8Array(Math.min(reader.size, MARK_WITHIN_BYTES)));
      const seal = await readSeal(reader, head[0] === 0x1f && head[1] === 0x8b);
      const isStub = head.length < 2 * MARK.length || head.every((byte) => byte === 0);
      return { bytes: reader.size, isStub, isOurs: seal !== undefined || asBuffer(head).includes(MARK), seal };
    },
    MARK_WITHIN_BYTES,
  );
}
