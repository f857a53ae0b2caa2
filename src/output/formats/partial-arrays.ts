// The arrays of OUTPUT.partial, for formats that many workers cannot write at once. They are sharded Zarr arrays whose
// chunks are byte for byte what the format itself stores, so that packing only copies them.

import { DATA_TYPES } from "../../base/data-type.js";
import { MIB } from "../../base/format.js";
import type { Vec3 } from "../../geometry/vector.js";
import type { TargetArray } from "../../storage/array/target-array.js";
import type { WrittenArray } from "../../storage/formats/array-writer.js";
import type { Grid, Job } from "../volume/job.js";
import type { ArrayScheme } from "./format.js";
import { zarrArrayMetadata } from "./ome-zarr.js";

export function partialArrays(adapt?: ArrayScheme["adapt"]): ArrayScheme {
  const scheme: ArrayScheme = {
    blockFormat: "zarr3",
    arrayKey: (level) => String(level),
    adapt,
    arrayMetadata: (job) => zarrArrayMetadata(scheme, job),
    imageMetadata: () => [],
  };
  return scheme;
}

/** A TIFF holds planes, but a block one voxel thick would be slow to fuse. So blocks are thick, and stored by plane. */
export function defaultTiffBlock({ size }: Grid): Vec3 {
  return size[2] === 1 ? [512, 512, 1] : [256, 256, 32];
}

/** Stores each plane of a block as a chunk. */
export function inPlanes(array: TargetArray): WrittenArray {
  const [width, height, planesPerBlock] = array.blockSize;
  const [across, down, deep] = array.shardBlocks ?? [1, 1, 1];
  return {
    ...array,
    blockSize: [width, height, 1],
    shardBlocks: [across, down, deep * planesPerBlock],
    planesPerBlock,
  };
}

const STRIP_BYTES = MIB;

export function stripRows({ grid: { size }, dataType }: Job): number {
  return Math.max(1, Math.min(size[1], Math.floor(STRIP_BYTES / (size[0] * DATA_TYPES[dataType].bytes))));
}
