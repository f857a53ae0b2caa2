import type { Box } from "../../geometry/box.js";
import type { Raster } from "../../kernels/raster.js";
import type { Chunk } from "../../loader/chunks/chunk.js";

/** A volume that makes its voxels on demand. A voxel's value never depends on the box that it is asked for in. */
export interface VoxelSource {
  /** False if the box is known to be all 0. */
  touches(box: Box): boolean;
  /** The chunks that filling a box reads. */
  chunksFor(box: Box): Iterable<Chunk>;
  /** Writes a box within the volume into a raster that holds it. A thread fills one box at a time. */
  fill(box: Box, target: Raster): Promise<void>;
}
