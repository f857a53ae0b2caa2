import { lruCache, remember } from "../../base/lru-cache.js";
import { versionOf } from "./read.js";

/**
 * Wraps a reader of a file's index, so that the many views in one file do not each read it again. An index is kept
 * until its file changes, or until `capacity` bytes of others have been read. The latest is always kept.
 */
export function rememberedByFile<Index extends { readonly bytes: number }>(
  capacity: number,
  read: (path: string) => Promise<Index>,
): (path: string) => Promise<Index> {
  const known = lruCache<string, Index>(capacity, ({ bytes }) => bytes);
  const reading = new Map<string, Promise<Index>>();
  return async (path) => {
    const key = `${path} ${await versionOf(path)}`;
    const index = known.get(key) ?? reading.get(key);
    if (index) return index;
    const started = read(path).then((result) => remember(known, key, result));
    reading.set(key, started);
    return started.finally(() => reading.delete(key));
  };
}
