import type { LRUCache } from "lru-cache";
import { asBuffer } from "../../base/data-type.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import type { SharedCache } from "../../loader/cache/cache.js";
import type { Chunk } from "../../loader/chunks/chunk.js";

/** The kinds of chunk that are derived from one array, each with zeros as data or not. */
const KINDS = ["moments", "weights", "occupancy"] as const;

/**
 * Chunks that are small but slow to compute. They lie in the shared cache, at negative indices of the array that they
 * come from, and the thread keeps the recent ones too: making one passes so much input through a small cache that all
 * others would be dropped, and be made again without end.
 */
export class DerivedCache {
  readonly #own: LRUCache<string, Float32Array>;
  readonly #kind: number;

  constructor(kind: (typeof KINDS)[number], ownBytes: number) {
    this.#own = lruCache(ownBytes, ({ byteLength }) => byteLength + 256);
    this.#kind = KINDS.indexOf(kind);
  }

  /** The chunk, of `length` floats, if some thread has made it. */
  find(cache: SharedCache, chunk: Chunk, ignoresZeros: boolean, length: number): Float32Array | undefined {
    const [id, index] = this.#addressOf(chunk, ignoresZeros);
    const key = `${id}/${index}`;
    if (!this.#own.get(key)) {
      cache.tryUse(id, index, (bytes) => {
        bytes?.copyTo(asBuffer(remember(this.#own, key, new Float32Array(length))), 0, 0, 4 * length);
      });
    }
    return this.#own.get(key);
  }

  /** Finds the chunk, waits for the thread that is making it, or else makes it. */
  async get(
    cache: SharedCache,
    chunk: Chunk,
    ignoresZeros: boolean,
    length: number,
    make: () => Promise<Float32Array>,
  ): Promise<Float32Array> {
    const [id, index] = this.#addressOf(chunk, ignoresZeros);
    for (;;) {
      const found = this.find(cache, chunk, ignoresZeros, length);
      if (found) return found;
      const claim = await cache.claim(id, index);
      if (!claim) continue;
      const made = await make().catch((error: unknown) => {
        claim.abandon();
        throw error;
      });
      claim.fulfil(asBuffer(made));
      return remember(this.#own, `${id}/${index}`, made);
    }
  }

  #addressOf({ array, index }: Chunk, ignoresZeros: boolean): [id: number, index: number] {
    return [array.id, -1 - 2 * (KINDS.length * index + this.#kind) - Number(ignoresZeros)];
  }
}
