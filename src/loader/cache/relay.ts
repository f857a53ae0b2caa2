// The one cache, for threads that cannot share its memory. Such a thread claims each chunk there by a message. It then
// gets a copy of the chunk, or makes the chunk and sends a copy back. It keeps those that it is working with.

import { MIB } from "../../base/format.js";
import { type ChunkUser, type Claim, SharedCache } from "./cache.js";
import { createCacheMemory } from "./memory.js";
import type { LocalChunk } from "./pages.js";

const WORKING_COPIES_BYTES = 64 * MIB;

export interface ClaimQuestion {
  readonly arrayId: number;
  readonly chunkIndex: number;
  /** A larger chunk cannot be kept by the thread, which then makes it for itself. */
  readonly maxBytes: number;
}

/** A chunk that is not stored has no bytes. */
export type ClaimAnswer = Partial<LocalChunk> | "claimed" | "too large";

/** How a claim has ended. Without a chunk it was abandoned. */
export interface Settlement extends Omit<ClaimQuestion, "maxBytes"> {
  readonly chunk?: Partial<LocalChunk>;
}

export interface CacheConnection {
  claim(question: ClaimQuestion): Promise<ClaimAnswer>;
  settle(settlement: Settlement): void;
}

/** The thread's end. */
export class RelayedCache extends SharedCache {
  readonly #connection: CacheConnection;

  constructor(capacityBytes: number, connection: CacheConnection) {
    super(createCacheMemory(Math.min(capacityBytes, WORKING_COPIES_BYTES)));
    this.#connection = connection;
  }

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
