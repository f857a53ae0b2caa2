// The files of a store that a program has passed in. zarrita's stores state no sizes, which are found out here.

import { KIB, MIB } from "../../base/format.js";
import { lruCache, remember } from "../../base/lru-cache.js";

type Key = `/${string}`;
type Bytes = Uint8Array | undefined;
export type Range = { readonly offset: number; readonly length: number } | { readonly suffixLength: number };

/** A readable store of zarrita. Keys begin with a slash, and one that is missing gives undefined. */
export interface ReadableStore {
  get(key: Key): Bytes | Promise<Bytes>;
  getRange?(key: Key, range: Range): Bytes | Promise<Bytes>;
  /** zarrita's own stores lack this. It saves the requests that find the size of a large file. */
  getSize?(key: Key): number | undefined | Promise<number | undefined>;
}

/** Some bytes of a file. */
export interface Part {
  readonly bytes: Uint8Array;
  readonly start: number;
  /** The size of the whole file, if that is known. */
  readonly size?: number;
}

/**
 * A shard is read by its index alone, so its size is not needed. The end of a file that is first read from there is
 * said to lie at this position, which no real file reaches.
 */
const FAR_END = 2 ** 50;
/** The search for a file's end stops at a window of this length, and reads it. */
const WINDOW_BYTES = 256 * KIB;
/** Small files are read anew each time, so that one which has gone is noticed. */
const LEAST_KEPT_BYTES = 64 * KIB;

let serial = 0;
/** The files of stores that cannot give a range. */
const wholeFiles = lruCache<string, Uint8Array>(128 * MIB, (bytes) => bytes.length);

function cut(whole: Uint8Array, range: Range): Part {
  const start = "offset" in range ? range.offset : Math.max(0, whole.length - range.suffixLength);
  return {
    bytes: whole.subarray(start, "offset" in range ? start + range.length : undefined),
    start,
    size: whole.length,
  };
}

export class GivenFiles {
  readonly #store: ReadableStore;
  readonly #serial = serial++;
  readonly #sizes = lruCache<Key, Promise<number | undefined>>(4096);
  readonly #getting = new Map<Key, Promise<Bytes>>();

  constructor(store: ReadableStore) {
    this.#store = store;
  }

  async read(key: Key, range: Range | undefined): Promise<Part | undefined> {
    if (range && this.#store.getRange) return "offset" in range ? this.#readAt(key, range) : this.#readEnd(key, range);
    const whole = await (range ? this.#whole(key) : this.#store.get(key));
    return whole && cut(whole, range ?? { offset: 0, length: whole.length });
  }

  sizeOf(key: Key): Promise<number | undefined> {
    const size = this.#sizes.get(key) ?? remember(this.#sizes, key, this.#findSize(key));
    size.catch(() => this.#sizes.delete(key));
    return size;
  }

  /** Lets go of the files that are kept. */
  close(): void {
    for (const name of [...wholeFiles.keys()]) if (name.startsWith(`${this.#serial}/`)) wholeFiles.delete(name);
  }

  async #whole(key: Key): Promise<Bytes> {
    const kept = wholeFiles.get(this.#serial + key);
    if (kept) return kept;
    const getting = this.#getting.get(key) ?? Promise.resolve(this.#store.get(key));
    this.#getting.set(key, getting);
    const whole = await getting.finally(() => this.#getting.delete(key));
    if (whole && whole.length > LEAST_KEPT_BYTES) wholeFiles.set(this.#serial + key, whole);
    return whole;
  }

  async #readAt(key: Key, { offset, length }: { offset: number; length: number }): Promise<Part | undefined> {
    if (offset > FAR_END / 2) {
      const end = await this.#readEnd(key, { suffixLength: FAR_END - offset });
      return end && { ...end, bytes: end.bytes.subarray(0, length) };
    }
    const bytes = await this.#store.getRange?.(key, { offset, length });
    if (!bytes) return undefined;
    if (bytes.length > length) return cut(bytes, { offset, length });
    if (bytes.length < length) return { bytes, start: offset, size: offset + bytes.length };
    // zarrita's FileSystemStore fills a range up with zeros, so the start of a file may be longer than the file.
    const size = offset === 0 && length >= LEAST_KEPT_BYTES && bytes.at(-1) === 0 ? await this.sizeOf(key) : undefined;
    return size !== undefined && size < length
      ? cut(bytes.subarray(0, size), { offset, length })
      : { bytes, start: offset };
  }

  async #readEnd(key: Key, range: { suffixLength: number }): Promise<Part | undefined> {
    const bytes = await this.#store.getRange?.(key, range);
    if (bytes && bytes.length < range.suffixLength) return cut(bytes, range);
    return bytes && { bytes: cut(bytes, range).bytes, start: FAR_END - range.suffixLength, size: FAR_END };
  }

  async #findSize(key: Key): Promise<number | undefined> {
    if (this.#store.getSize) return this.#store.getSize(key);
    return (await this.#searchEnd(key)) ?? (await this.#store.get(key))?.length;
  }

  /** Finds a file's end by bisection. It returns undefined unless a read that is cut short there proves it. */
  async #searchEnd(key: Key): Promise<number | undefined> {
    const lengthAt = async (offset: number, length: number): Promise<number> => {
      try {
        return (await this.#store.getRange?.(key, { offset, length }))?.length ?? 0;
      } catch {
        // A server answers a range past the end with an error.
        return 0;
      }
    };
    if ((await lengthAt(FAR_END / 2, 1)) > 0) return undefined;
    let [inside, outside] = [0, WINDOW_BYTES];
    for (; outside < FAR_END && (await lengthAt(outside, 1)) > 0; outside *= 8) inside = outside;
    while (outside - inside > WINDOW_BYTES) {
      const middle = Math.floor((inside + outside) / 2);
      if ((await lengthAt(middle, 1)) > 0) inside = middle;
      else outside = middle;
    }
    const rest = await lengthAt(inside, WINDOW_BYTES + 1);
    return rest > 0 && rest <= WINDOW_BYTES ? inside + rest : undefined;
  }
}
