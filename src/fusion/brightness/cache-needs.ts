// What corrected views need in the cache besides their own chunks.
import { DATA_TYPES } from "../../base/data-type.js";
import { product, sameVector } from "../../geometry/vector.js";
import type { InputView } from "../views/placement.js";
import { CORRECTED_MODULE } from "./corrected.js";

/**
 * Counts the extra bytes for the views of one volume, whose corrected chunks take `chunkBytes`. Those are their fields,
 * which every chunk reads, and the stored chunks that are cut into several corrected ones.
 */
function neededBy(views: readonly InputView[], chunkBytes: number): number {
  const fields = new Map<number, number>();
  let storedShare = 0;
  for (const { computed, layout } of views.map(({ level }) => level.array)) {
    if (computed?.module !== CORRECTED_MODULE) continue;
    const [stored, ...others] = computed.inputs ?? [];
    if (!sameVector(stored.layout.chunkSize, layout.chunkSize))
      storedShare = DATA_TYPES[stored.layout.dataType].bytes / 4;
    for (const {
      id,
      layout: { size, dataType },
    } of others)
      fields.set(id, product(size) * DATA_TYPES[dataType].bytes);
  }
  return [...fields.values()].reduce((sum, bytes) => sum + bytes, storedShare * chunkBytes);
}

/** Returns the extra bytes for the volume that needs most. */
export function correctionCacheBytes(volumes: Iterable<readonly InputView[]>, chunkBytes: number): number {
  return [...volumes].reduce((most, views) => Math.max(most, neededBy(views, chunkBytes)), 0);
}
