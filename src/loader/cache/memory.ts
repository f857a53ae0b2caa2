// The cache's shared memory: segments of pages for the voxels, and tables that index them. Slots and pages count
// from 1, so that fresh, zeroed memory is an empty cache and costs nothing until it is used.

import { GIB, KIB } from "../../base/format.js";
import { allocateShared } from "../../runtime/shared-memory.js";

/** A chunk is a chain of pages, so chunks of any size can be dropped in any order without leaving holes. */
export const PAGE_BYTES = 16 * KIB;
/** One SharedArrayBuffer cannot pass 4 GiB on Node 20. */
export const PAGES_PER_SEGMENT = GIB / PAGE_BYTES;
/** How many pins can be traced to their threads at once. A thread holds at most one. */
export const PIN_RECORDS = 1024;
/** Chunks that are loading or absent have a slot but no page. */
const SPARE_SLOTS = 1024;

const SLOT_TABLES = [
  "state",
  "owner",
  "pins",
  "releases",
  "stripWidths",
  "firstPage",
  "older",
  "newer",
  "nextInBucket",
  "buckets",
  "nextPage",
] as const;
const SMALL_TABLES = { lock: 2, heads: 8, pinOwners: PIN_RECORDS, pinSlots: PIN_RECORDS } as const;
const COUNTERS = 4;

export type Tables = Record<(typeof SLOT_TABLES)[number] | keyof typeof SMALL_TABLES, Int32Array> &
  Record<"counters" | "arrayIds" | "chunkIndexes", Float64Array>;

/** All that a thread needs to join the cache. */
export interface CacheMemory {
  readonly id: number;
  readonly pages: number;
  readonly index: ArrayBufferLike;
  readonly segments: readonly ArrayBufferLike[];
}

export function slotCount(pages: number): number {
  return pages + SPARE_SLOTS;
}

function indexBytes(pages: number): number {
  const smallWords = Object.values(SMALL_TABLES).reduce((a, b) => a + b, 0);
  return 8 * COUNTERS + 4 * smallWords + (slotCount(pages) + 1) * (16 + 4 * SLOT_TABLES.length);
}

/** What the index adds to a cache of this capacity. */
export function cacheOverheadBytes(cacheBytes: number): number {
  return indexBytes(Math.floor(cacheBytes / PAGE_BYTES));
}

/** The room that a chunk takes in the cache. */
export function footprintOf(chunkBytes: number): number {
  return Math.ceil(chunkBytes / PAGE_BYTES) * PAGE_BYTES;
}

let created = 0;

export function createCacheMemory(cacheBytes: number): CacheMemory {
  const pages = Math.floor(cacheBytes / PAGE_BYTES);
  const segments = Array.from({ length: Math.ceil(pages / PAGES_PER_SEGMENT) }, (_, i) =>
    allocateShared(Math.min(PAGES_PER_SEGMENT, pages - i * PAGES_PER_SEGMENT) * PAGE_BYTES),
  );
  return { id: ++created, pages, index: allocateShared(indexBytes(pages)), segments };
}

export function tablesOf({ index, pages }: CacheMemory): Tables {
  const slots = slotCount(pages) + 1;
  const tables: Record<string, Int32Array | Float64Array> = {};
  let offset = 0;
  const add = (name: string, type: typeof Int32Array | typeof Float64Array, length: number): void => {
    tables[name] =
      type === Int32Array ? new Int32Array(index, offset, length) : new Float64Array(index, offset, length);
    offset += length * type.BYTES_PER_ELEMENT;
  };
  add("counters", Float64Array, COUNTERS);
  add("arrayIds", Float64Array, slots);
  add("chunkIndexes", Float64Array, slots);
  for (const name of SLOT_TABLES) add(name, Int32Array, slots);
  for (const [name, length] of Object.entries(SMALL_TABLES)) add(name, Int32Array, length);
  return tables as Tables;
}
