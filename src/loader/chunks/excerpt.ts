// The bytes that a box needs of a chunk, for a thread that cannot reach the cache. A slice needs few of a deep chunk.

import { DATA_TYPES } from "../../base/data-type.js";
import { sumOf } from "../../base/math.js";
import { type Box, intersect } from "../../geometry/box.js";
import type { ChunkBytes } from "../cache/pages.js";
import type { Chunk } from "./chunk.js";
import { offsetIn } from "./region.js";
import { stripsUnder } from "./strips.js";

export interface Excerpt {
  readonly stripWidth?: number;
  /** The offset in the chunk and the length of each run. The runs follow each other in `bytes`. */
  readonly runs: readonly (readonly [from: number, length: number])[];
  /** A chunk that is not stored has none. */
  readonly bytes?: Uint8Array;
}

/** Copies each strip from the first wanted voxel to the last. It returns undefined if that is more than `maxBytes`. */
export function takeExcerpt(
  chunk: Chunk,
  stored: ChunkBytes | undefined,
  wanted: Box,
  maxBytes: number,
): Excerpt | undefined {
  if (!stored) return { runs: [] };
  const voxelBytes = DATA_TYPES[chunk.array.layout.dataType].bytes;
  const runs = stripsUnder(chunk, stored, wanted).flatMap(({ box, offset }) => {
    const common = intersect(box, wanted);
    if (!common) return [];
    const [[x, y, z], [width, height, depth]] = [common.min, common.size];
    const [first, end] = [offsetIn(box, x, y, z), offsetIn(box, x + width, y + height - 1, z + depth - 1)];
    return [[offset + first * voxelBytes, (end - first) * voxelBytes] as const];
  });
  const total = sumOf(runs, ([, length]) => length);
  if (total > maxBytes) return undefined;
  const bytes = new Uint8Array(total);
  let at = 0;
  for (const [from, length] of runs) {
    stored.copyTo(bytes, at, from, length);
    at += length;
  }
  return { stripWidth: stored.stripWidth, runs, bytes };
}

/** An excerpt in the place of its chunk. Only the box that it was taken for may be read. */
export function bytesOfExcerpt({ stripWidth, runs, bytes }: Excerpt): ChunkBytes | undefined {
  if (!bytes) return undefined;
  return {
    stripWidth,
    length: bytes.length,
    copyTo(target, at, from, length): void {
      let [run, skipped] = [0, 0];
      while (from >= runs[run][0] + runs[run][1]) skipped += runs[run++][1];
      const start = skipped + from - runs[run][0];
      target.set(bytes.subarray(start, start + length), at);
    },
  };
}
