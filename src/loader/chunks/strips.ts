import { DATA_TYPES } from "../../base/data-type.js";
import { KIB } from "../../base/format.js";
import type { Box } from "../../geometry/box.js";
import { withAxis } from "../../geometry/vector.js";
import { cutIntoStrips, MAX_RUN_BYTES } from "../../kernels/bytes.js";
import { type ArrayLayout, chunkBytesOf } from "../../storage/array/chunked-array.js";
import type { ChunkBytes, LocalChunk } from "../cache/pages.js";
import { boxOfChunk, type Chunk } from "./chunk.js";

// A wide chunk is kept as strips side by side, each with x fastest. A block needs only a short piece of each row, and
// from whole rows of a camera that took as long to copy as all the rest of the job.

const STRIP_WIDTH = 128;
const LEAST_ROW_BYTES = KIB;

/** Whether the chunks of an array may be cut into strips. That takes the memory of one more chunk. */
export function hasStrips(layout: ArrayLayout): boolean {
  const width = Math.min(layout.size[0], layout.chunkSize[0]);
  const isWide = width > 2 * STRIP_WIDTH && width * DATA_TYPES[layout.dataType].bytes >= LEAST_ROW_BYTES;
  return isWide && chunkBytesOf(layout) <= MAX_RUN_BYTES;
}

/** The form in which a decoded chunk is kept. It is valid until the thread next uses a codec. */
export function inStrips(chunk: Chunk, bytes: Uint8Array): LocalChunk {
  const { layout } = chunk.array;
  if (!hasStrips(layout)) return { bytes };
  const voxelBytes = DATA_TYPES[layout.dataType].bytes;
  const rowBytes = boxOfChunk(chunk).size[0] * voxelBytes;
  return { bytes: cutIntoStrips(bytes, rowBytes, STRIP_WIDTH * voxelBytes), stripWidth: STRIP_WIDTH };
}

/** The voxels of a box, which follow each other in a chunk's bytes from `offset` on. */
export interface Strip {
  readonly box: Box;
  readonly offset: number;
}

/** The strips of a chunk that lie along x where `wanted` does. A chunk that is not cut is one strip. */
export function stripsUnder(chunk: Chunk, bytes: ChunkBytes | undefined, wanted: Box): Strip[] {
  const { min, size } = boxOfChunk(chunk);
  const width = bytes?.stripWidth || size[0];
  const columnBytes = size[1] * size[2] * DATA_TYPES[chunk.array.layout.dataType].bytes;
  const end = Math.min(size[0], wanted.min[0] + wanted.size[0] - min[0]);
  const strips: Strip[] = [];
  for (let x = width * Math.floor(Math.max(0, wanted.min[0] - min[0]) / width); x < end; x += width) {
    const box = { min: withAxis(min, 0, min[0] + x), size: withAxis(size, 0, Math.min(width, size[0] - x)) };
    strips.push({ box, offset: x * columnBytes });
  }
  return strips;
}
