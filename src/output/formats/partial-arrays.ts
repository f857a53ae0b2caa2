// The arrays of OUTPUT.partial, for formats that many workers cannot write at once. They are sharded Zarr arrays whose
// chunks are byte for byte what the format itself stores, so that packing only copies them.

import { DATA_TYPES } from "../../base/data-type.js";
import { badOption } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { ONE, type Vec3 } from "../../geometry/vector.js";
import type { TargetArray } from "../../storage/array/target-array.js";
import type { WrittenArray } from "../../storage/formats/array-writer.js";
import { INDEXES_BYTES } from "../../storage/zarr/stored-chunks.js";
import type { Grid, Job } from "../volume/job.js";
import type { ArrayScheme, OutputFormat } from "./format.js";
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

/** A strip takes a few rows from each of many tiles, so compressed tiles would be decoded again and again. */
export function inRawPlanes(array: TargetArray): WrittenArray {
  return { ...inPlanes(array), compression: { name: "raw", level: 0 } };
}

/** A strip is held three times: as rows of tiles, as rows of the plane, and compressed. */
export function stripBufferBytes(job: Job, stripsAtOnce: number): number {
  const rowBytes = (job.grid.size[0] + job.levels[0].blockSize[0]) * DATA_TYPES[job.dataType].bytes;
  return 2 * INDEXES_BYTES + stripsAtOnce * (3 * stripRows(job) * rowBytes + MIB / 2);
}

/** `what` names the format in a message. */
export function layoutWithoutPyramid(what: string): OutputFormat["layout"] {
  return (grid, { block = defaultTiffBlock(grid), levels = 1 }) => {
    if (levels === 1) return { factors: [ONE], block, shard: "auto" };
    throw badOption(`${what} has no pyramid. Leave --levels out, and use --downsample for smaller planes.`);
  };
}

/** The tiles of an OME-TIFF in colour that are compressed at once. */
export const RGB_TILES_AT_ONCE = 4;

/** The strips of a NIfTI file that are compressed at once. Node's pool has this many threads. */
export const STRIPS_AT_ONCE = 4;
