// The one cache, for threads that cannot share its memory. Such a thread claims each chunk there by a message. It then
// gets a copy of the chunk, or makes the chunk and sends a copy back. It keeps those that it is working with,
// unless it needs so little of one that it asks for an excerpt each time.

import { MIB } from "../../base/format.js";
import type { Box } from "../../geometry/box.js";
import { type ChunkUser, type Claim, SharedCache } from "../cache/cache.js";
import { createCacheMemory } from "../cache/memory.js";
import type { LocalChunk } from "../cache/pages.js";
import { bytesOfChunk, type Chunk } from "../chunks/chunk.js";
import { bytesOfExcerpt, type Excerpt, takeExcerpt } from "../chunks/excerpt.js";
import type { ChunkAccess } from "./compute.js";

const WORKING_COPIES_BYTES = 64 * MIB;

export interface ClaimQuestion {
  readonly arrayId: number;
  readonly chunkIndex: number;
  /** A larger chunk cannot be kept by the thread, which then makes it for itself. */
  readonly maxBytes: number;
}

/** A chunk that is not stored has no bytes. */
export type ClaimAnswer = Partial<LocalChunk> | "claimed" | "too large";

export interface ExcerptQuestion {
  readonly chunk: Chunk;
  readonly wanted: Box;
}

/** How a claim has ended. Without a chunk it was abandoned. */
export interface Settlement extends Omit<ClaimQuestion, "maxBytes"> {
  readonly chunk?: Partial<LocalChunk>;
}

export interface CacheConnection {
  claim(question: ClaimQuestion): Promise<ClaimAnswer>;
  settle(settlement: Settlement): void;
  /** It resolves to undefined if the chunk is not in the cache, or much of it is wanted. */
  excerpt(question: ExcerptQuestion): Promise<Excerpt | undefined>;
}

/** The thread's end. */
export class RelayedCache extends SharedCache {
  readonly #connection: CacheConnection;

  constructor(capacityBytes: number, connection: CacheConnection) {
    super(createCacheMemory(Math.min(capacityBytes, WORKING_COPIES_BYTES)));
    this.#connection = connection;
  }

  readonly borrow: ChunkAccess["borrow"] = async ({ array: { id, address, layout }, ...chunk }, wanted, use) => {
    const excerpt = await this.#connection.excerpt({ chunk: { ...chunk, array: { id, address, layout } }, wanted });
    if (excerpt) use(bytesOfExcerpt(excerpt));
    return excerpt !== undefined;
  };

  override async claim(arrayId: number, chunkIndex: number): Promise<Claim | undefined> {
    const own = await super.claim(arrayId, chunkIndex);
    if (!own) return undefined;
    const answer = await this.#connection.claim({ arrayId, chunkIndex, maxBytes: this.capacityBytes });
    if (answer === "too large") return own;
    if (answer !== "claimed") return void own.fulfil(answer.bytes, answer);
    return {
      fulfil: (bytes, form) => {
        own.fulfil(bytes, form);
        const chunk = { bytes: bytes && new Uint8Array(bytes), stripWidth: form?.stripWidth };
        this.#connection.settle({ arrayId, chunkIndex, chunk });
      },
      abandon: () => {
        own.abandon();
        this.#connection.settle({ arrayId, chunkIndex });
      },
    };
  }
}

/** The cache's end, for one thread. */
export class CacheRelay implements CacheConnection {
  readonly #cacheOf: () => SharedCache;
  readonly #claims = new Map<string, Claim>();
  #isClosed = false;

  constructor(cacheOf: () => SharedCache) {
    this.#cacheOf = cacheOf;
  }

  async claim({ arrayId, chunkIndex, maxBytes }: ClaimQuestion): Promise<ClaimAnswer> {
    let answer: ClaimAnswer = "claimed";
    const copy: ChunkUser = (stored) => {
      const bytes = stored && stored.length <= maxBytes ? new Uint8Array(stored.length) : undefined;
      if (bytes) stored?.copyTo(bytes, 0, 0, bytes.length);
      answer = stored && !bytes ? "too large" : { bytes, stripWidth: stored?.stripWidth };
    };
    while (!this.#cacheOf().tryUse(arrayId, chunkIndex, copy)) {
      const claim = await this.#cacheOf().claim(arrayId, chunkIndex);
      if (!claim) continue;
      if (this.#isClosed) claim.abandon();
      else this.#claims.set(`${arrayId}/${chunkIndex}`, claim);
      break;
    }
    return answer;
  }

  async excerpt({ chunk, wanted }: ExcerptQuestion): Promise<Excerpt | undefined> {
    let excerpt: Excerpt | undefined;
    this.#cacheOf().tryUse(chunk.array.id, chunk.index, (stored) => {
      excerpt = takeExcerpt(chunk, stored, wanted, bytesOfChunk(chunk) / 4);
    });
    return excerpt;
  }

  settle({ arrayId, chunkIndex, chunk }: Settlement): void {
    const key = `${arrayId}/${chunkIndex}`;
    if (chunk) this.#claims.get(key)?.fulfil(chunk.bytes, chunk);
    else this.#claims.get(key)?.abandon();
    this.#claims.delete(key);
  }

  /** Frees what the thread held when it ended. */
  close(): void {
    this.#isClosed = true;
    for (const claim of this.#claims.values()) claim.abandon();
  }
}
