import { waitWhile, wake } from "../../runtime/shared-memory.js";
import { ownerOf, SELF, SharedLock } from "./lock.js";
import { type CacheMemory, PAGE_BYTES, PIN_RECORDS, type Tables, tablesOf } from "./memory.js";
import { type ChunkBytes, PagedBytes } from "./pages.js";
import { LOADING, READY, Slots } from "./slots.js";

const [HITS, LOADS, LOADED_BYTES] = [0, 1, 2];
const WAIT_MS = 500;

export interface CacheStats {
  readonly heldBytes: number;
  readonly residentBytes: number;
  readonly hits: number;
  readonly loads: number;
  readonly loadedBytes: number;
}

/** Takes a chunk's bytes, or undefined for a chunk that is not stored. It must be done with them when it returns. */
export type ChunkUser = (bytes: ChunkBytes | undefined) => void;

/** The holder of a claim must load the chunk. Other threads wait until one of the two methods is called. */
export interface Claim {
  /** With `isCopy`, the bytes have been counted as loaded before. */
  fulfil(bytes: Uint8Array | undefined, form?: Pick<ChunkBytes, "stripWidth"> & { readonly isCopy?: boolean }): void;
  abandon(): void;
}

/**
 * One thread's handle on the cache of decoded chunks that all threads share. It drops the chunk used longest ago.
 * Chunks are pinned only during a synchronous call, so no thread ever waits for another one's pin.
 */
export class SharedCache {
  readonly memory: CacheMemory;
  readonly #tables: Tables;
  readonly #slots: Slots;
  readonly #lock: SharedLock;

  constructor(memory: CacheMemory) {
    this.memory = memory;
    this.#tables = tablesOf(memory);
    this.#slots = new Slots(memory, this.#tables);
    this.#lock = new SharedLock(this.#tables.lock);
  }

  get capacityBytes(): number {
    return this.memory.pages * PAGE_BYTES;
  }

  stats(): CacheStats {
    const { counters } = this.#tables;
    return {
      heldBytes: this.#slots.heldPages * PAGE_BYTES,
      residentBytes: this.#slots.touchedPages * PAGE_BYTES,
      hits: counters[HITS],
      loads: counters[LOADS],
      loadedBytes: counters[LOADED_BYTES],
    };
  }

  /** Whether a chunk is in the cache, and not merely loading. */
  has(arrayId: number, chunkIndex: number): boolean {
    return this.#locked(() => this.#tables.state[this.#slots.find(arrayId, chunkIndex)] === READY);
  }

  isLoading(arrayId: number, chunkIndex: number): boolean {
    return this.#locked(() => this.#tables.state[this.#slots.find(arrayId, chunkIndex)] === LOADING);
  }

  /** Adds a chunk of this many bytes to the statistics. */
  countLoad(bytes: number): void {
    this.#locked(() => {
      this.#tables.counters[LOADS]++;
      this.#tables.counters[LOADED_BYTES] += bytes;
    });
  }

  /** Makes a chunk, if it is there, the last to be dropped. */
  refresh(arrayId: number, chunkIndex: number): void {
    this.#locked(() => {
      const slot = this.#slots.find(arrayId, chunkIndex);
      if (this.#tables.state[slot] === READY) this.#slots.touch(slot);
    });
  }

  /** Passes a chunk to `use` if it is there, and says whether it was. */
  tryUse(arrayId: number, chunkIndex: number, use: ChunkUser): boolean {
    const { state, pins, pinOwners, pinSlots, counters } = this.#tables;
    this.#lock.acquire();
    const slot = this.#slots.find(arrayId, chunkIndex);
    if (state[slot] !== READY) {
      this.#lock.release();
      return false;
    }
    let record = 0;
    while (record < PIN_RECORDS - 1 && pinOwners[record] !== 0) record++;
    pinOwners[record] = SELF;
    pinSlots[record] = slot;
    pins[slot]++;
    counters[HITS]++;
    this.#slots.touch(slot);
    this.#lock.release();
    try {
      const pages = this.#slots.pagesOf(slot);
      use(pages.length > 0 ? new PagedBytes(this.memory, pages, this.#tables.stripWidths[slot]) : undefined);
    } finally {
      this.#lock.acquire();
      pins[slot]--;
      pinOwners[record] = 0;
      this.#lock.release();
    }
    return true;
  }

  /** Claims a chunk for loading. If it is there or another thread is loading it, resolves to undefined when it is. */
  async claim(arrayId: number, chunkIndex: number): Promise<Claim | undefined> {
    const [found, added] = this.#locked(() => {
      const slot = this.#slots.find(arrayId, chunkIndex);
      return [slot, slot ? 0 : this.#slots.add(arrayId, chunkIndex, SELF)];
    });
    const fulfil: Claim["fulfil"] = (bytes, { isCopy, stripWidth = 0 } = {}) => {
      this.#tables.stripWidths[added] = stripWidth;
      if (!isCopy) this.countLoad(bytes?.length ?? 0);
      this.#fulfil(added, bytes);
    };
    if (!found) return { fulfil, abandon: () => this.#settle(added, false) };
    await waitWhile(this.#tables.state, found, LOADING, WAIT_MS);
    return undefined;
  }

  /** Records that one of a chunk's `readers` is done with it. After the last one, the chunk is dropped. */
  release(arrayId: number, chunkIndex: number, readers: number): void {
    const { state, pins, releases } = this.#tables;
    this.#locked(() => {
      const slot = this.#slots.find(arrayId, chunkIndex);
      if (state[slot] === READY && ++releases[slot] >= readers && !pins[slot]) this.#slots.drop(slot);
    });
  }

  /** Drops the chunks of the arrays whose ids lie in [from, to). */
  forget(from: number, to: number): void {
    const { state, pins, arrayIds } = this.#tables;
    this.#locked(() => {
      for (let slot = 1; slot <= this.#slots.usedSlots; slot++) {
        if (state[slot] === READY && !pins[slot] && arrayIds[slot] >= from && arrayIds[slot] < to)
          this.#slots.drop(slot);
      }
    });
  }

  /** Frees whatever a thread held when it died. */
  reclaim(threadId: number): void {
    const dead = ownerOf(threadId);
    const { owner, pins, pinOwners, pinSlots } = this.#tables;
    this.#lock.release(dead);
    this.#locked(() => {
      for (let record = pinOwners.indexOf(dead); record >= 0; record = pinOwners.indexOf(dead)) {
        pins[pinSlots[record]]--;
        pinOwners[record] = 0;
      }
    });
    for (let slot = 1; slot <= this.#slots.usedSlots; slot++) {
      if (Atomics.load(owner, slot) === dead) this.#settle(slot, false);
    }
  }

  #fulfil(slot: number, bytes: Uint8Array | undefined): void {
    const length = bytes?.length ?? 0;
    const fits = this.#locked(() => slot !== 0 && this.#slots.allocate(slot, Math.ceil(length / PAGE_BYTES)));
    if (fits && bytes) new PagedBytes(this.memory, this.#slots.pagesOf(slot)).fill(bytes);
    this.#settle(slot, fits);
  }

  #settle(slot: number, isReady: boolean): void {
    if (slot === 0) return;
    this.#locked(() => {
      this.#tables.owner[slot] = 0;
      if (isReady) this.#slots.touch(slot);
      else this.#slots.drop(slot);
    });
    wake(this.#tables.state, slot);
  }

  #locked<T>(section: () => T): T {
    this.#lock.acquire();
    try {
      return section();
    } finally {
      this.#lock.release();
    }
  }
}

let joined: SharedCache | undefined;

/** This thread's handle on a cache that another thread made. */
export function joinCache(memory: CacheMemory): SharedCache {
  if (joined?.memory.id !== memory.id) joined = new SharedCache(memory);
  return joined;
}
