// A shard: its chunks, and an index of one offset and length (uint64) for each, in C order.

import { KIB, MIB } from "../../base/format.js";
import { lruCache } from "../../base/lru-cache.js";
import { noteGarbage } from "../../runtime/garbage.js";
import { crc32c } from "../bytes/checksum.js";
import type { Scratch } from "../bytes/scratch.js";
import { withReader } from "../io/read.js";
import { corrupt } from "../store/read-errors.js";
import type { Reader } from "../store/store.js";
import { CRC32C, checkedPayload } from "./encoding.js";
import type { Sharding } from "./metadata.js";

const ENTRY_BYTES = 16;
const ABSENT = 2n ** 64n - 1n;

/** An index can have 64 MiB and more. One that is longer than this is read in pages, and never held whole. */
const WHOLE_INDEX_BYTES = 520 * KIB;
const PAGE_BYTES = 16 * KIB;

const pages = lruCache<string, Buffer>(MIB, (page) => page.length + 512);
/** The long indexes whose checksum has been checked. */
const checked = lruCache<string, true>(1024);
let readers = 0;

/** Checks the `length` bytes from `start` on against the checksum that follows them. */
async function checkLongIndex(path: string, reader: Reader, start: number, length: number): Promise<void> {
  const buffer = Buffer.alloc(MIB);
  let checksum = 0;
  for (let at = 0; at < length; at += buffer.length) {
    checksum = crc32c(await reader.read(start + at, buffer.subarray(0, length - at)), checksum);
  }
  await reader.read(start + length, buffer.subarray(0, 4));
  noteGarbage(buffer.length);
  if (checksum !== buffer.readUInt32LE(0)) throw corrupt(path, "the checksum of its shard index is wrong");
}

/** Reads chunks out of the shards of one opened array. */
export class ShardReader {
  readonly #sharding: Sharding;
  readonly #indexBytes: number;
  /** Keeps an array that is opened anew from seeing the indexes of files that were there before. */
  readonly #serial = readers++;

  constructor(sharding: Sharding) {
    this.#sharding = sharding;
    this.#indexBytes = sharding.chunksPerShard.reduce((a, b) => a * b, ENTRY_BYTES) + (sharding.indexChecksum ? 4 : 0);
  }

  /** The stored bytes of the chunk at `position` of the index, or undefined if it or its shard is absent. */
  read(path: string, position: number, maxBytes: number, scratch: Scratch): Promise<Uint8Array | undefined> {
    const readChunk = async (reader: Reader): Promise<Uint8Array | undefined> => {
      const key = `${this.#serial} ${reader.size} ${path}`;
      const entry = await this.#readEntry(key, path, reader, position * ENTRY_BYTES);
      const [offset, length] = [0, 8].map((at) =>
        this.#sharding.indexBigEndian ? entry.readBigUInt64BE(at) : entry.readBigUInt64LE(at),
      );
      if (offset === ABSENT && length === ABSENT) return undefined;
      if (length > maxBytes || length > reader.size) throw corrupt(path, `its index claims a chunk of ${length} bytes`);
      return reader.read(Number(offset), scratch.take(Number(length)));
    };
    const firstBytes = Math.min(this.#indexBytes, WHOLE_INDEX_BYTES);
    return withReader(path, readChunk, this.#sharding.indexAtStart ? firstBytes : -firstBytes);
  }

  /** The index from byte `at` on. `key` names the shard. */
  async #readEntry(key: string, path: string, reader: Reader, at: number): Promise<Buffer> {
    const { indexAtStart, indexChecksum } = this.#sharding;
    const length = this.#indexBytes;
    const isComplete = length <= WHOLE_INDEX_BYTES;
    const pageStart = isComplete ? 0 : at - (at % PAGE_BYTES);
    const known = pages.get(`${key} ${pageStart}`);
    if (known) return known.subarray(at - pageStart);

    if (length > reader.size) throw corrupt(path, `it has ${reader.size} bytes, too few for its index`);
    const start = indexAtStart ? 0 : reader.size - length;
    const page = Buffer.alloc(isComplete ? length : Math.min(PAGE_BYTES, length - pageStart));
    await reader.read(start + pageStart, page);
    if (indexChecksum && isComplete) checkedPayload(path, page, "its shard index", CRC32C);
    else if (indexChecksum && !checked.get(key)) {
      await checkLongIndex(path, reader, start, length - 4);
      checked.set(key, true);
    }
    noteGarbage(page.length);
    pages.set(`${key} ${pageStart}`, page);
    return page.subarray(at - pageStart);
  }
}

/** The index of a shard that is being written. It goes at the end, with a checksum. */
export class ShardIndex {
  readonly #bytes: Buffer;

  constructor(entries: number) {
    this.#bytes = Buffer.alloc(entries * ENTRY_BYTES + 4, 0xff);
  }

  set(position: number, offset: number, length: number): void {
    this.#bytes.writeBigUInt64LE(BigInt(offset), position * ENTRY_BYTES);
    this.#bytes.writeBigUInt64LE(BigInt(length), position * ENTRY_BYTES + 8);
  }

  finish(): Uint8Array {
    this.#bytes.writeUInt32LE(crc32c(this.#bytes.subarray(0, -4)), this.#bytes.length - 4);
    return this.#bytes;
  }
}
