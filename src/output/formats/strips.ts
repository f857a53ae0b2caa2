// Puts whole rows of a plane together from raw tiles.

import { DATA_TYPES } from "../../base/data-type.js";
import { cellBox, cellsUnder } from "../../geometry/cells.js";
import { withAxis } from "../../geometry/vector.js";
import type { Scratch } from "../../storage/bytes/scratch.js";
import { type Extent, readExtents, type StoredChunks } from "../../storage/zarr/stored-chunks.js";

/** `rows` whole rows of a plane from `top` on. */
export async function readStrip(
  chunks: StoredChunks,
  z: number,
  top: number,
  rows: number,
  scratch: Scratch,
): Promise<Uint8Array> {
  const { size, blockSize, dataType } = chunks.array;
  const voxelBytes = DATA_TYPES[dataType].bytes;
  const [rowBytes, tileRowBytes] = [size[0] * voxelBytes, blockSize[0] * voxelBytes];
  const parts: (Extent & { firstByte: number; keptBytes: number })[] = [];
  for await (const { first, extents } of chunks.locate(
    cellsUnder({ min: [0, top, z], size: [size[0], rows, 1] }, blockSize),
  )) {
    for (const [i, tile] of extents.entries()) {
      if (!tile) continue;
      const box = cellBox(withAxis(first, 0, first[0] + i), blockSize, size);
      const [from, to] = [Math.max(top, box.min[1]), Math.min(top + rows, box.min[1] + box.size[1])];
      parts.push({
        location: tile.location,
        offset: tile.offset + (from - box.min[1]) * tileRowBytes,
        length: (to - from) * tileRowBytes,
        firstByte: (from - top) * rowBytes + box.min[0] * voxelBytes,
        keptBytes: box.size[0] * voxelBytes,
      });
    }
  }
  const strip = scratch.take(rows * rowBytes).fill(0);
  const stored = scratch.take(rows * Math.ceil(size[0] / blockSize[0]) * tileRowBytes);
  await readExtents(parts, stored);
  let at = 0;
  for (const { length, firstByte, keptBytes } of parts) {
    for (let row = 0; row < length / tileRowBytes; row++, at += tileRowBytes)
      strip.set(stored.subarray(at, at + keptBytes), firstByte + row * rowBytes);
  }
  return strip;
}
