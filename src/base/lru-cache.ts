import { LRUCache } from "lru-cache";

/**
 * A cache that drops the least recently used entries once their sizes add up to more than `capacity`.
 * An entry that is larger than the capacity is kept alone, because it is the one that costs most to make again.
 */
export function lruCache<K extends {}, V extends {}>(
  capacity: number,
  sizeOf: (value: V) => number = () => 1,
): LRUCache<K, V> {
  const maxSize = Math.max(1, Math.floor(capacity));
  return new LRUCache({ maxSize, sizeCalculation: (value) => Math.min(maxSize, Math.ceil(sizeOf(value)) || 1) });
}

/** Adds a value to a cache and returns it, for use in `cache.get(key) ?? remember(cache, key, make())`. */
export function remember<K extends {}, V extends {}>(cache: LRUCache<K, V>, key: K, value: V): V {
  cache.set(key, value);
  return value;
}
