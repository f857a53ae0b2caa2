// Fills a window from the cache, by way of a staging buffer. The kernels cannot reach shared memory, and the staging
// buffer is small enough to stay in the CPU's cache.

import { asVoxels, DATA_TYPES } from "../../base/data-type.js";
import { KIB } from "../../base/format.js";
import { type Box, boxOfSize, intersect } from "../../geometry/box.js";
import type { Vec3 } from "../../geometry/vector.js";
import { TYPE_CODES } from "../../kernels/codes.js";
import { kernels } from "../../kernels/module.js";
import type { ChunkUser } from "../../loader/cache/cache.js";
import { type ChunkBytes, copyRows } from "../../loader/cache/pages.js";
import { type ArrayRef, type Chunk, chunksUnder } from "../../loader/chunks/chunk.js";
import { type Strip, stripsUnder } from "../../loader/chunks/strips.js";
import { useChunk } from "../../loader/fetch/access.js";
import type { ChunkAccess } from "../../loader/fetch/compute.js";
import type { ArrayLayout } from "../../storage/array/chunked-array.js";
import { MAX_WINDOW_ROW, type Window, windowStrides, windowsCapacity } from "./pieces.js";

const STAGING_BYTES = 8 * MAX_WINDOW_ROW + 64;
/** Values that float32 cannot hold are kept beside the windows, as a float64 for each of their words. */
export const BOXES_PER_WINDOWS = 2;
const RUN_BYTES = 64 * KIB;
/** Rows are copied in one go with the gaps between them, unless a gap costs more than a copy of its own. */
const MAX_GAP_BYTES = KIB;

/** A window in the kernels' memory. */
export interface WindowBuffer {
  readonly address: number;
  readonly box: Box;
  readonly strides: Vec3;
  /** Whether voxels keep their exact values, as the words of kernels/assembly/words.ts. */
  readonly keepsWords: boolean;
}

/** The part of a window that lies in its array. */
export function storedPart({ view, box }: Window): Box {
  return intersect(box, boxOfSize(view.array.layout.size)) ?? box;
}

function addressIn({ address, box: { min }, strides }: WindowBuffer, x: number, y: number, z: number): number {
  return address + (x - min[0]) * 4 + (y - min[1]) * strides[1] + (z - min[2]) * strides[2];
}

function unpackStrip(
  { dataType, bigEndian, fillValue }: ArrayLayout,
  { box: source, offset }: Strip,
  bytes: ChunkBytes | undefined,
  buffer: WindowBuffer,
  staging: number,
): void {
  const { call, heap } = kernels();

  const { min, size } = intersect(source, buffer.box) ?? source;
  const voxelBytes = DATA_TYPES[dataType].bytes;
  const rowBytes = size[0] * voxelBytes;
  const pitch = bytes ? source.size[0] * voxelBytes : 0;
  const rowsAtOnce = pitch - rowBytes > MAX_GAP_BYTES ? 1 : Math.min(size[1], Math.floor(RUN_BYTES / pitch) || 1);
  const fromPitch = pitch * source.size[1];
  // V8 copies shared memory byte by byte, eight times as slowly, unless both ends are aligned alike.
  const atPitch = bytes ? 8 * Math.ceil(((rowsAtOnce - 1) * pitch + rowBytes) / 8) + (fromPitch % 8) : 0;
  const planesAtOnce = Math.min(size[2], Math.floor(RUN_BYTES / atPitch) || 1);
  if (!bytes) asVoxels(heap.subarray(staging, staging + rowBytes), dataType).fill(fillValue);
  const [type, swap, { keepsWords, strides }] = [TYPE_CODES[dataType], bigEndian && pitch > 0, buffer];
  for (let z = min[2]; z < min[2] + size[2]; z += planesAtOnce) {
    const count = Math.min(planesAtOnce, min[2] + size[2] - z);
    for (let y = min[1]; y < min[1] + size[1]; y += rowsAtOnce) {
      const rows = Math.min(rowsAtOnce, min[1] + size[1] - y);
      const from =
        offset + (z - source.min[2]) * fromPitch + (y - source.min[1]) * pitch + (min[0] - source.min[0]) * voxelBytes;
      const at = bytes ? staging + (from % 8) : staging;
      if (bytes) copyRows(bytes, heap, at, from, { count, length: (rows - 1) * pitch + rowBytes, fromPitch, atPitch });
      const out = addressIn(buffer, min[0], y, z);
      call.unpackPlanes(type, swap, keepsWords, size[0], rows, count, at, pitch, atPitch, out, strides[1], strides[2]);
    }
  }
}

/** Fills what lies outside `stored` with the nearest stored voxel. */
function replicateEdges(buffer: WindowBuffer, stored: Box): void {
  const { call, heap } = kernels();
  const { box, strides } = buffer;
  const outside = (axis: number): [index: number, nearest: number][] => {
    const [first, last] = [stored.min[axis], stored.min[axis] + stored.size[axis] - 1];
    const pairs: [number, number][] = [];
    for (let i = box.min[axis]; i < first; i++) pairs.push([i, first]);
    for (let i = last + 1; i < box.min[axis] + box.size[axis]; i++) pairs.push([i, last]);
    return pairs;
  };
  const copy = (to: number, from: number, length: number): unknown => heap.copyWithin(to, from, from + length);
  const [columns, rows, planes] = [outside(0), outside(1), outside(2)];
  const [x0, y0] = box.min;
  for (let z = stored.min[2]; z < stored.min[2] + stored.size[2] && columns.length + rows.length > 0; z++) {
    for (const [x, nearest] of columns) {
      call.copyColumn(addressIn(buffer, nearest, y0, z), addressIn(buffer, x, y0, z), box.size[1], strides[1]);
    }
    for (const [y, nearest] of rows) copy(addressIn(buffer, x0, y, z), addressIn(buffer, x0, nearest, z), strides[1]);
  }
  for (const [z, nearest] of planes) copy(addressIn(buffer, x0, y0, z), addressIn(buffer, x0, y0, nearest), strides[2]);
}

/** Passes a chunk to `use`, as `useChunk` does. */
export type ChunkReader = (chunk: Chunk, use: ChunkUser, wanted: Box) => Promise<void> | undefined;

export function chunksFrom(access: ChunkAccess): ChunkReader {
  return (chunk, use, wanted) => useChunk(access, chunk, use, wanted);
}

let stagingAddress: number | undefined;
let hasBoxes = false;

/** Fills the window `box` of an array at `address`. */
export async function loadWindow(
  read: ChunkReader,
  array: ArrayRef,
  box: Box,
  address: number,
  keepsWords: boolean,
): Promise<WindowBuffer> {
  const buffer = { address, box, strides: windowStrides(box.size), keepsWords };
  stagingAddress ??= kernels().allocate(STAGING_BYTES);
  const staging = stagingAddress;
  const boxesBytes = BOXES_PER_WINDOWS * windowsCapacity();
  if (keepsWords && !hasBoxes) kernels().call.setBoxes(kernels().allocate(boxesBytes), boxesBytes / 8);
  hasBoxes ||= keepsWords;
  const stored = intersect(box, boxOfSize(array.layout.size)) ?? box;
  for (const chunk of chunksUnder(array, stored)) {
    const unpack: ChunkUser = (bytes) => {
      for (const strip of stripsUnder(chunk, bytes, box)) unpackStrip(array.layout, strip, bytes, buffer, staging);
    };
    const loading = read(chunk, unpack, box);
    if (loading) await loading;
  }
  replicateEdges(buffer, stored);
  return buffer;
}

export interface FusionContext {
  readonly access: ChunkAccess;
  /** Called before each piece, and throws to stop. */
  readonly checkpoint: () => void;
}

/** What a recipe asks of the views. */
export interface Needs {
  readonly voxels: boolean;
  readonly zeros: boolean;
  /** Whether NaN stands for no data. */
  readonly nan: boolean;
  readonly content: boolean;
  /** Whether blending ramps start at the edge of a padding of zeros. */
  readonly padding: boolean;
  readonly exactWords: boolean;
}
