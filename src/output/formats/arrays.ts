// The arrays and files of a job, whatever its format.

import { DATA_TYPES } from "../../base/data-type.js";
import { KIB } from "../../base/format.js";
import { cellCounts, cellsUnder, rasterOrder } from "../../geometry/cells.js";
import { ONE, perAxis, product, type Vec3 } from "../../geometry/vector.js";
import type { JobPaths } from "../../jobs/state/paths.js";
import { GARBAGE_BYTES, HEAP_GROWTH_BYTES } from "../../runtime/allowances.js";
import type { ChunkedArray } from "../../storage/array/chunked-array.js";
import { fileKey } from "../../storage/array/target-array.js";
import { openArray } from "../../storage/formats/array-formats.js";
import type { WrittenArray } from "../../storage/formats/array-writer.js";
import { givenArray } from "../volume/given-arrays.js";
import { type Job, type LevelLayout, volumeAt, volumeCount } from "../volume/job.js";
import { boxOnLevel, type Task } from "../volume/tasks.js";
import { addressOfArray, describeArray } from "./format.js";
import { outputFormat } from "./table.js";

/** The bytes of a shard's name, in the set of those that were written. */
const KEY_BYTES = 128;
/** The bytes of an array's entries in HDF5's groups or the OME-XML. */
const ARRAY_ENTRY_BYTES = KIB;

/** The array that the workers write for one level of one volume. */
export function arrayOf(job: Job, level: number, volume: number): WrittenArray {
  if (job.arrays) return givenArray(job, job.arrays, level, volume);
  return describeArray(outputFormat(job), job, level, volumeAt(job, volume));
}

/** Opens one level of one volume of a finished output. */
export function openOutputArray(output: string, job: Job, level: number, volume: number): Promise<ChunkedArray> {
  const packed = outputFormat(job).packer?.open(output, job, level, volumeAt(job, volume));
  return packed ?? openArray(addressOfArray(output, arrayOf(job, level, volume)));
}

/** Yields the key of every file that a task owns, whether it is stored or empty. */
export function* filesOf(job: Job, task: Task): Generator<string> {
  const { firstLevel, lastLevel } = job.stages[task.stage];
  for (let level = firstLevel; level <= lastLevel; level++) {
    const box = boxOnLevel(job, task, level);
    if (!box) continue;
    const array = arrayOf(job, level, task.volume);
    const files = cellsUnder(cellsUnder(box, array.blockSize), array.shardBlocks ?? ONE);
    for (const cell of rasterOrder(files)) yield fileKey(array, cell);
  }
}

function sumOverArrays(job: Job, count: (level: LevelLayout) => number): number {
  return volumeCount(job) * job.levels.reduce((sum, level) => sum + count(level), 0);
}

function shardCount(job: Job): number {
  return sumOverArrays(job, ({ size, blockSize, shardBlocks = ONE }) =>
    product(cellCounts(cellCounts(size, blockSize), shardBlocks)),
  );
}

/** The bytes of all arrays in whole blocks, before they are compressed. */
export function paddedBytes(job: Job): number {
  const voxels = sumOverArrays(job, ({ size, blockSize }) => product(cellCounts(size, blockSize)) * product(blockSize));
  return voxels * DATA_TYPES[job.dataType].bytes;
}

/** What a job stores. The counts include all levels, and empty blocks too. */
export interface StorageNeeds {
  readonly shard: Vec3 | undefined;
  readonly blocks: number;
  readonly files: number;
  readonly uncompressedBytes: number;
  /** What is on the disk beside the output until the output is complete. */
  readonly partial?: { readonly path: string; readonly files: number; readonly uncompressedBytes: number };
}

export function storageNeeds(job: Job, paths: JobPaths): StorageNeeds {
  const { packer, xml } = outputFormat(job);
  const blocks = sumOverArrays(job, ({ size, blockSize }) => product(cellCounts(size, blockSize)));
  const uncompressedBytes = sumOverArrays(job, ({ size }) => product(size)) * DATA_TYPES[job.dataType].bytes;
  if (!packer) {
    const { blockSize, shardBlocks } = job.levels[0];
    const shard = shardBlocks && perAxis((axis) => blockSize[axis] * shardBlocks[axis]);
    return { shard, blocks, files: shardCount(job), uncompressedBytes };
  }
  const files = packer.kind === "planes" ? volumeCount(job) * job.grid.size[2] : xml ? 2 : 1;
  const partial = { path: paths.output, files: shardCount(job), uncompressedBytes };
  return { shard: undefined, blocks, files, uncompressedBytes, partial };
}

/** The voxels that the main thread copies after the last task. */
export function voxelsToFinish(job: Job): number {
  return outputFormat(job).packer ? sumOverArrays(job, ({ size }) => product(size)) : 0;
}

/** The memory that the main thread needs after the last task. `uploadBytes` is what writing one file may hold. */
export function bytesToFinish(job: Job, uploadBytes: number): number {
  const { packer } = outputFormat(job);
  if (!packer) return 0;
  const lists = KEY_BYTES * shardCount(job) + sumOverArrays(job, () => ARRAY_ENTRY_BYTES);
  return lists + GARBAGE_BYTES + HEAP_GROWTH_BYTES + packer.bufferBytes(job) + uploadBytes;
}
