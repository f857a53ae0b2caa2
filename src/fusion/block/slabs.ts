// Writes a block that is too large to hold, as consecutive slabs that are fused and encoded one at a time.
import { DATA_TYPES, type DataType } from "../../base/data-type.js";
import { type Box, intersect } from "../../geometry/box.js";
import { cellBox, cellsUnder, rasterOrder } from "../../geometry/cells.js";
import { perAxis, product, sameVector, type Vec3 } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { bytesOf, clear, isZero, type Raster } from "../../kernels/raster.js";
import type { Chunk } from "../../loader/chunks/chunk.js";
import type { ReadAhead } from "../../loader/fetch/ahead.js";
import type { BlockWriter } from "../../storage/formats/array-writer.js";
import type { VoxelSource } from "./voxel-source.js";

/** A thread works on one job, with one size of slab, all its life. */
let buffer: number | undefined;

/** Parts of a box that follow each other in its bytes: planes if one fits, else rows, else parts of rows. */
function* slabsOf({ min, size }: Box, maxVoxels: number): Generator<Box> {
  const fitting = (voxels: number, most: number): number => Math.max(1, Math.min(most, Math.floor(maxVoxels / voxels)));
  const slab: Vec3 = [fitting(1, size[0]), fitting(size[0], size[1]), fitting(size[0] * size[1], size[2])];
  for (const cell of rasterOrder(cellsUnder({ min: [0, 0, 0], size }, slab))) {
    const part = cellBox(cell, slab, size);
    yield { min: perAxis((axis) => min[axis] + part.min[axis]), size: part.size };
  }
}

/** Fills a raster with what a source has within `valid`, and with 0 elsewhere. It returns false if it wrote nothing. */
export async function fillPadded(source: VoxelSource, raster: Raster, valid: Box): Promise<boolean> {
  const box = intersect(raster.box, valid);
  if (!box || !source.touches(box)) return false;
  if (!sameVector(box.size, raster.box.size)) clear(raster, raster.box);
  await source.fill(box, raster);
  return true;
}

/** For each box, the chunks that `fillPadded` will read. */
export function* chunksOfEach(source: VoxelSource, boxes: Iterable<Box>, valid: Box): Generator<Iterable<Chunk>> {
  for (const box of boxes) {
    const inside = intersect(box, valid);
    yield inside && source.touches(inside) ? source.chunksFor(inside) : [];
  }
}

export interface SlabJob {
  readonly source: VoxelSource;
  /** `stored` is the box of the block with its padding, and `valid` is the box of the volume. */
  readonly stored: Box;
  readonly valid: Box;
  readonly dataType: DataType;
  readonly slabBytes: number;
  readonly ahead?: ReadAhead;
  /** Sees each slab that is not empty, before it is encoded. */
  readonly inspect: (slab: Raster) => void;
}

export async function writeInSlabs(block: BlockWriter, job: SlabJob): Promise<void> {
  const { source, stored, valid, dataType, slabBytes } = job;
  const voxelBytes = DATA_TYPES[dataType].bytes;
  buffer ??= kernels().allocate(slabBytes);
  const slabs = (): Iterable<Box> => slabsOf(stored, Math.floor(slabBytes / voxelBytes));
  job.ahead?.follow(chunksOfEach(source, slabs(), valid));
  for (const box of slabs()) {
    const slab = { address: buffer, box, dataType };
    if ((await fillPadded(source, slab, valid)) && !isZero(slab)) {
      job.inspect(slab);
      await block.write(bytesOf(slab));
    } else {
      block.skip(product(box.size) * voxelBytes);
    }
    job.ahead?.pass();
  }
  await block.end();
}
