import { asVoxels, DATA_TYPES, swapBytes } from "../../base/data-type.js";
import { type Box, intersect } from "../../geometry/box.js";
import type { ArrayLayout } from "../../storage/array/chunked-array.js";
import { type ChunkBytes, copyRows } from "../cache/pages.js";
import type { Chunk } from "./chunk.js";
import { type Strip, stripsUnder } from "./strips.js";

/** The voxels of a box, x fastest, without gaps. */
export interface Region {
  readonly box: Box;
  readonly bytes: Uint8Array;
}

export function offsetIn({ min, size }: Box, x: number, y: number, z: number): number {
  return x - min[0] + size[0] * (y - min[1] + size[1] * (z - min[2]));
}

/** Copies what a chunk has of `wanted` into a region that holds `wanted`, as little-endian voxels. */
export function copyChunk(chunk: Chunk, bytes: ChunkBytes | undefined, wanted: Box, region: Region): void {
  for (const strip of stripsUnder(chunk, bytes, wanted)) copyStrip(chunk.array.layout, strip, bytes, wanted, region);
}

function copyStrip(
  { dataType, bigEndian, fillValue }: ArrayLayout,
  { box: chunkBox, offset }: Strip,
  bytes: ChunkBytes | undefined,
  wanted: Box,
  region: Region,
): void {
  const common = intersect(chunkBox, wanted);
  if (!common) return;
  const { min, size } = common;
  const voxelBytes = DATA_TYPES[dataType].bytes;
  const { bytes: target } = region;
  const joinsRows = size[0] === chunkBox.size[0] && size[0] === region.box.size[0];
  const rows = {
    count: joinsRows ? 1 : size[1],
    length: size[0] * (joinsRows ? size[1] : 1) * voxelBytes,
    fromPitch: chunkBox.size[0] * voxelBytes,
    atPitch: region.box.size[0] * voxelBytes,
  };
  // Rows that follow each other in the region are filled or swapped in one go.
  const [runs, runBytes] = size[0] === region.box.size[0] ? [1, rows.count * rows.length] : [rows.count, rows.length];
  for (let z = min[2]; z < min[2] + size[2]; z++) {
    const at = offsetIn(region.box, min[0], min[1], z) * voxelBytes;
    if (bytes) copyRows(bytes, target, at, offset + offsetIn(chunkBox, min[0], min[1], z) * voxelBytes, rows);
    if (bytes && !(bigEndian && voxelBytes > 1)) continue;
    for (let i = 0; i < runs; i++) {
      const run = target.subarray(at + i * rows.atPitch, at + i * rows.atPitch + runBytes);
      if (bytes) swapBytes(run, dataType);
      else asVoxels(run, dataType).fill(fillValue);
    }
  }
}
