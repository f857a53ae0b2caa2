import { mapConcurrent } from "../../base/map-concurrent.js";
import { trimHeap } from "../../runtime/garbage.js";
import { hasLatency } from "../../storage/io/stores.js";

const FILES_BETWEEN_TRIMS = 256;

/**
 * Reads the headers of many files near `place`: several at once from a server, and one by one from a disk, where that
 * is no slower. Their garbage is collected on the way, or it would count against the memory limit for good.
 */
export function mapWithLatency<T, R>(
  place: string,
  items: Iterable<T>,
  describe: (item: T) => Promise<R>,
): Promise<R[]> {
  let count = 0;
  const step = (item: T): Promise<R> => {
    if (++count % FILES_BETWEEN_TRIMS === 0) trimHeap();
    return describe(item);
  };
  return mapConcurrent(items, step, hasLatency(place) ? undefined : 1);
}
