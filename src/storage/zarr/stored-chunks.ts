// The chunks of a sharded array that we wrote, as they are stored, for copying them into another kind of file.

import { asBuffer } from "../../base/data-type.js";
import { MIB } from "../../base/format.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import type { Box } from "../../geometry/box.js";
import { cellCounts, cellIndex, rasterOrder } from "../../geometry/cells.js";
import { ONE, perAxis, product, type Vec3, withAxis } from "../../geometry/vector.js";
import { trimHeap } from "../../runtime/garbage.js";
import { nextTurn } from "../../runtime/turns.js";
import { fileKey, type TargetArray } from "../array/target-array.js";
import { withReader } from "../io/read.js";
import { joinLocation } from "../store/location.js";
import { corrupt } from "../store/read-errors.js";
import type { Reader } from "../store/store.js";

const ENTRY_BYTES = 16;
/** Every byte of the entry of a chunk that is not stored. */
const ABSENT = 0xff;
const INDEX_CHECKSUM_BYTES = 4;
export const INDEXES_BYTES = 2 * MIB;
/** What a cached piece of an index takes beside its entries. */
const INDEX_OVERHEAD_BYTES = 512;
export const BATCH_BYTES = 2 * MIB;
const BATCH_PIECES = 256;
/** Reads that are under way at once. On a remote store each is a round trip. */
const [SHARDS_AT_ONCE, READS_AT_ONCE] = [8, 4];
/** The first bytes to ask a remote shard for. Those that are wanted lie anywhere in it. */
const SIZE_ONLY = 1;
const LOOK_UPS_PER_TURN = 256;

export interface Extent {
  readonly location: string;
  readonly offset: number;
  readonly length: number;
}

/** Chunks that follow each other along x. One of zeros has no extent. */
export interface Run {
  readonly first: Vec3;
  readonly extents: readonly (Extent | undefined)[];
}

interface Piece extends Extent {
  readonly cell: Vec3;
  readonly endsChunk: boolean;
}

/** From `offset` of a file to a range of a buffer. */
interface Read {
  readonly offset: number;
  readonly start: number;
  end: number;
}

interface IndexLayers {
  readonly location: string;
  /** Undefined if the shard is not stored. */
  readonly entries?: Buffer;
}

let spareBuffer: Uint8Array | undefined;
let lookUps = 0;

/**
 * Lets the event loop turn. Files are read synchronously, so otherwise no timer and no signal would be served for
 * hours.
 */
async function yieldToEventLoop(): Promise<void> {
  await nextTurn();
  trimHeap();
}

async function fromShard<T>(location: string, use: (reader: Reader) => Promise<T>): Promise<T> {
  const result = await withReader(location, use, SIZE_ONLY);
  if (result === undefined) throw corrupt(location, "it has gone");
  return result;
}

/** Reads extents into `buffer`, each behind the one before. Those that also follow each other in a file are one read. */
export async function readExtents(extents: readonly Extent[], buffer: Uint8Array): Promise<void> {
  const byShard = new Map<string, Read[]>();
  let start = 0;
  for (const { location, offset, length } of extents) {
    const reads = byShard.get(location) ?? [];
    const last = reads.at(-1);
    if (last?.end === start && last.offset + last.end - last.start === offset) last.end += length;
    else reads.push({ offset, start, end: start + length });
    byShard.set(location, reads);
    start += length;
  }
  const readShard = ([location, reads]: [string, Read[]]): Promise<unknown> =>
    fromShard(location, (reader) =>
      mapConcurrent(reads, (read) => reader.read(read.offset, buffer.subarray(read.start, read.end)), READS_AT_ONCE),
    );
  await mapConcurrent(byShard, readShard, SHARDS_AT_ONCE);
  await yieldToEventLoop();
}

export class StoredChunks {
  readonly array: TargetArray;
  readonly #root: string;
  readonly #keys: ReadonlySet<string> | undefined;
  readonly #shardBlocks: Vec3;
  /** Chunks are asked for layer by layer, across all shards, so an index is held in as few layers as let all fit. */
  readonly #layers: number;
  readonly #indexes = lruCache<string, IndexLayers>(
    INDEXES_BYTES,
    ({ entries }) => (entries?.length ?? 0) + INDEX_OVERHEAD_BYTES,
  );

  /** With the `keys` of all files that were written, a shard that has gone is an error and not an empty one. */
  constructor(root: string, array: TargetArray, keys?: ReadonlySet<string>) {
    const { size, blockSize, shardBlocks = ONE } = array;
    const [across, down] = cellCounts(cellCounts(size, blockSize), shardBlocks);
    const roomBytes = INDEXES_BYTES / (across * down) - INDEX_OVERHEAD_BYTES;
    this.array = array;
    this.#root = root;
    this.#keys = keys;
    this.#shardBlocks = shardBlocks;
    this.#layers = Math.max(1, Math.floor(roomBytes / (shardBlocks[0] * shardBlocks[1] * ENTRY_BYTES)));
  }

  /** Where the chunks in a box of cells lie, x fastest. They come in runs, because a promise costs more than a chunk. */
  async *locate({ min, size }: Box): AsyncGenerator<Run> {
    const across = this.#shardBlocks[0];
    const end = min[0] + size[0];
    for (const [, y, z] of rasterOrder({ min, size: withAxis(size, 0, 1) })) {
      for (let x = min[0], count = 0; x < end; x += count) {
        count = Math.min(across - (x % across), end - x);
        if (++lookUps % LOOK_UPS_PER_TURN === 0) await yieldToEventLoop();
        yield { first: [x, y, z], extents: await this.#extentsFrom([x, y, z], count) };
      }
    }
  }

  /** The stored ones of some chunks, in order, a large one in pieces. The bytes hold until the next are asked for. */
  async *copy(cells: Box): AsyncGenerator<Piece & { readonly bytes: Uint8Array }> {
    const buffer = spareBuffer ?? new Uint8Array(BATCH_BYTES);
    spareBuffer = undefined;
    for await (const batch of this.#batches(cells)) {
      await readExtents(batch, buffer);
      let at = 0;
      for (const piece of batch) {
        yield { ...piece, bytes: buffer.subarray(at, at + piece.length) };
        at += piece.length;
      }
    }
    spareBuffer = buffer;
  }

  async *#batches(cells: Box): AsyncGenerator<Piece[]> {
    let batch: Piece[] = [];
    let roomBytes = BATCH_BYTES;
    for await (const { first, extents } of this.locate(cells)) {
      for (const [i, extent] of extents.entries()) {
        for (let done = 0; extent && done < extent.length; ) {
          const [offset, length] = [extent.offset + done, Math.min(roomBytes, extent.length - done)];
          const cell = withAxis(first, 0, first[0] + i);
          done += length;
          roomBytes -= length;
          batch.push({ location: extent.location, offset, length, cell, endsChunk: done === extent.length });
          if (roomBytes > 0 && batch.length < BATCH_PIECES) continue;
          yield batch;
          [batch, roomBytes] = [[], BATCH_BYTES];
        }
      }
    }
    yield batch;
  }

  async #extentsFrom(cell: Vec3, count: number): Promise<Run["extents"]> {
    const shard = perAxis((axis) => Math.floor(cell[axis] / this.#shardBlocks[axis]));
    const [x, y, z] = perAxis((axis) => cell[axis] % this.#shardBlocks[axis]);
    const firstLayer = z - (z % this.#layers);
    const name = `${shard} ${firstLayer}`;
    const { location, entries } =
      this.#indexes.get(name) ?? remember(this.#indexes, name, await this.#read(shard, firstLayer));
    const extents = new Array<Extent | undefined>(count).fill(undefined);
    let at = ENTRY_BYTES * cellIndex([x, y, z - firstLayer], this.#shardBlocks);
    for (let i = 0; entries && i < count; i++, at += ENTRY_BYTES) {
      const isStored = entries[at + ENTRY_BYTES - 1] !== ABSENT;
      if (isStored) extents[i] = { location, offset: entries.readUIntLE(at, 6), length: entries.readUIntLE(at + 8, 6) };
    }
    return extents;
  }

  async #read(shard: Vec3, firstLayer: number): Promise<IndexLayers> {
    const key = fileKey(this.array, shard);
    const location = joinLocation(this.#root, key);
    const [across, down, deep] = this.#shardBlocks;
    const layerBytes = across * down * ENTRY_BYTES;
    const read = async (reader: Reader): Promise<Buffer> => {
      const start = reader.size - INDEX_CHECKSUM_BYTES - product(this.#shardBlocks) * ENTRY_BYTES;
      if (start < 0) throw corrupt(location, `it has ${reader.size} bytes, too few for its index`);
      const entries = new Uint8Array(Math.min(this.#layers, deep - firstLayer) * layerBytes);
      return asBuffer(await reader.read(start + firstLayer * layerBytes, entries));
    };
    if (!this.#keys) return { location, entries: await withReader(location, read, SIZE_ONLY) };
    return { location, entries: this.#keys.has(key) ? await fromShard(location, read) : undefined };
  }
}
