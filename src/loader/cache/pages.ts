import { copyShared } from "../../runtime/shared-memory.js";
import { type CacheMemory, PAGE_BYTES, PAGES_PER_SEGMENT } from "./memory.js";

/** The decoded bytes of a chunk, wherever they lie. */
export interface ChunkBytes {
  /** If it is more than 0, the chunk is kept as strips of this many voxels. */
  readonly stripWidth?: number;
  /** How many bytes it holds. Those of a chunk in the cache are whole pages. */
  readonly length: number;
  /** Copies `length` bytes from offset `from`. It is fastest where `from` and `at` are equal modulo 8. */
  copyTo(target: Uint8Array, at: number, from: number, length: number): void;
}

/** `count` rows of `length` bytes, which start `fromPitch` apart in a chunk and `atPitch` apart in the target. */
export interface Rows {
  readonly count: number;
  readonly length: number;
  readonly fromPitch: number;
  readonly atPitch: number;
}

/** Up to this length, a loop over a row's bytes is faster than making a view of them. */
const SHORT_ROW_BYTES = 32;

export function copyRows(bytes: ChunkBytes, target: Uint8Array, at: number, from: number, rows: Rows): void {
  const { count, length, fromPitch, atPitch } = rows;
  if (length <= SHORT_ROW_BYTES && bytes instanceof PagedBytes) bytes.gather(target, at, from, rows);
  else for (let row = 0; row < count; row++) bytes.copyTo(target, at + row * atPitch, from + row * fromPitch, length);
}

/** A chunk in a thread's own memory. */
export interface LocalChunk extends Pick<ChunkBytes, "stripWidth"> {
  readonly bytes: Uint8Array;
}

export function localBytes(bytes: Uint8Array, stripWidth?: number): ChunkBytes {
  return {
    stripWidth,
    length: bytes.length,
    copyTo: (target, at, from, length) => target.set(bytes.subarray(from, from + length), at),
  };
}

/** A chunk in the cache, valid while it is pinned. */
export class PagedBytes implements ChunkBytes {
  readonly stripWidth: number;
  readonly #segments: CacheMemory["segments"];
  readonly #pages: readonly number[];

  constructor(memory: CacheMemory, pages: readonly number[], stripWidth = 0) {
    this.stripWidth = stripWidth;
    this.#segments = memory.segments;
    this.#pages = pages;
  }

  copyTo(target: Uint8Array, at: number, from: number, length: number): void {
    for (let done = 0; done < length; ) {
      const run = this.#runAt(from + done, length - done);
      copyShared(target, at + done, run);
      done += run.length;
    }
  }

  /** The bytes of all its pages, which may be more than the chunk has. */
  get length(): number {
    return this.#pages.length * PAGE_BYTES;
  }

  /** Copies short rows, such as those of a slice across x. */
  gather(target: Uint8Array, at: number, from: number, { count, length, fromPitch, atPitch }: Rows): void {
    const end = from + (count - 1) * fromPitch + length;
    let [run, runStart] = [this.#runAt(from, end - from), from];
    for (let row = 0; row < count; row++) {
      const [source, out] = [from + row * fromPitch, at + row * atPitch];
      for (let i = 0; i < length; i++) {
        if (source + i - runStart >= run.length) {
          runStart = source + i;
          run = this.#runAt(runStart, end - runStart);
        }
        target[out + i] = run[source + i - runStart];
      }
    }
  }

  fill(source: Uint8Array): void {
    for (let done = 0; done < source.length; ) {
      const run = this.#runAt(done, source.length - done);
      copyShared(run, 0, source.subarray(done, done + run.length));
      done += run.length;
    }
  }

  /** As many of `length` bytes from `offset` on as lie side by side in memory. */
  #runAt(offset: number, length: number): Uint8Array {
    let index = Math.floor(offset / PAGE_BYTES);
    const page = this.#pages[index] - 1;
    const within = offset - index * PAGE_BYTES;
    let room = PAGE_BYTES - within;
    for (; room < length && this.#pages[index + 1] === this.#pages[index] + 1; index++) {
      if (this.#pages[index] % PAGES_PER_SEGMENT === 0) break;
      room += PAGE_BYTES;
    }
    const segment = this.#segments[Math.floor(page / PAGES_PER_SEGMENT)];
    return new Uint8Array(segment, (page % PAGES_PER_SEGMENT) * PAGE_BYTES + within, Math.min(room, length));
  }
}

const SYSTEM_PAGE_BYTES = 4096;

/** Makes the system back the cache's bytes [from, to) with memory now. Adding 0 is safe beside any other thread. */
export function makeResident({ segments }: CacheMemory, from: number, to: number): void {
  let start = 0;
  for (const segment of segments) {
    const bytes = new Uint8Array(segment);
    const end = Math.min(to - start, bytes.length);
    for (let at = Math.max(0, from - start); at < end; at += SYSTEM_PAGE_BYTES) Atomics.add(bytes, Math.floor(at), 0);
    start += bytes.length;
  }
}
