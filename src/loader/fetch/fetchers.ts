// The process's one fetcher pool, block queue and cache.
import { FuseError } from "../../base/errors.js";
import { MIB, quote } from "../../base/format.js";
import { collectEverything } from "../../runtime/garbage.js";
import { type CacheStats, SharedCache } from "../cache/cache.js";
import { createCacheMemory } from "../cache/memory.js";
import { FetcherPool } from "./pool.js";

export const MAX_THREADS = 1024;
const DEFAULT_CACHE_BYTES = 512 * MIB;

export interface FetcherOptions {
  /** Threads that read and decode, for all datasets together. At 0, the default, whoever needs a chunk loads it. */
  readonly threads?: number;
  /** The most that the decoded chunks may take. 512 MiB by default. */
  readonly cacheBytes?: number;
}

let configured: FetcherOptions = {};
/** What the running jobs have planned with. While there are any, their settings hold. */
const leases = new Set<Required<FetcherOptions>>();
let cache: SharedCache | undefined;
let cacheBytes = DEFAULT_CACHE_BYTES;
let hasDroppedCache = false;
const past = { hits: 0, loads: 0, loadedBytes: 0 };

export function sharedCache(): SharedCache {
  if (!cache) {
    // V8 does not count shared memory, and would keep a dropped cache for a long time.
    if (hasDroppedCache) void collectEverything();
    hasDroppedCache = false;
    cache = new SharedCache(createCacheMemory(cacheBytes));
  }
  return cache;
}

export const pool = new FetcherPool(sharedCache);

/** The counters run on when the cache is replaced. */
export function cacheStats(): CacheStats {
  const now = cache?.stats();
  return {
    heldBytes: now?.heldBytes ?? 0,
    residentBytes: now?.residentBytes ?? 0,
    hits: past.hits + (now?.hits ?? 0),
    loads: past.loads + (now?.loads ?? 0),
    loadedBytes: past.loadedBytes + (now?.loadedBytes ?? 0),
  };
}

export interface FetcherStats {
  readonly threads: number;
  /** The chunks that wait for a fetcher. */
  readonly queueLength: number;
  /** What the cache holds now. It never passes `capacityBytes`. */
  readonly cacheBytes: number;
  readonly capacityBytes: number;
  /** How often a chunk was taken from the cache, since the process began. */
  readonly hits: number;
  /** How many chunks were decoded or fused, since the process began. */
  readonly loads: number;
}

export function fetcherStats(): FetcherStats {
  const { heldBytes, hits, loads } = cacheStats();
  const { threads, queue } = pool;
  return { threads, queueLength: queue.length, cacheBytes: heldBytes, capacityBytes: cacheBytes, hits, loads };
}

/** Drops the chunks of the arrays whose ids lie in [from, to). */
export function forgetArrays(from: number, to: number): void {
  cache?.forget(from, to);
}

function apply(): void {
  const running = [...leases];
  const leased = running.reduce((sum, lease) => sum + lease.cacheBytes, 0);
  const wanted = running.length > 0 ? leased : (configured.cacheBytes ?? DEFAULT_CACHE_BYTES);
  if (wanted !== cacheBytes) {
    const { hits, loads, loadedBytes } = cacheStats();
    Object.assign(past, { hits, loads, loadedBytes });
    hasDroppedCache ||= cache !== undefined;
    cache = undefined;
    cacheBytes = wanted;
  }
  pool.resize(running.length > 0 ? Math.max(...running.map((lease) => lease.threads)) : (configured.threads ?? 0));
}

function checkCount(name: string, value: unknown, most: number): void {
  if (value === undefined || (Number.isInteger(value) && Number(value) >= 0 && Number(value) <= most)) return;
  throw new FuseError("BAD_OPTION", `${name} must be a whole number from 0 to ${most}, found ${quote(value)}.`);
}

/**
 * Sets up loading for the whole process, at any time; what is left out stays as it is. A cache of another size starts
 * empty. While `fuse` runs, the threads and cache that it planned with stay, and the change follows after it.
 */
export function configureFetchers({ threads, cacheBytes }: FetcherOptions = {}): void {
  checkCount("threads", threads, MAX_THREADS);
  checkCount("cacheBytes", cacheBytes, 2 ** 43);
  configured = { threads: threads ?? configured.threads, cacheBytes: cacheBytes ?? configured.cacheBytes };
  apply();
}

export function configuredFetchers(): FetcherOptions {
  return configured;
}

/** Puts a job's settings in force until the returned function is called. */
export function leaseFetchers(settings: Required<FetcherOptions>): () => void {
  const lease = { ...settings };
  leases.add(lease);
  apply();
  return () => {
    leases.delete(lease);
    apply();
  };
}
