// The kinds of container, and the arrays that each holds.

import type { DataType } from "../../base/data-type.js";
import { badOption, FuseError } from "../../base/errors.js";
import { formatNumber } from "../../base/format.js";
import { perAxis, product, type Vec3 } from "../../geometry/vector.js";
import { checkBlockBytes, MAX_SHARD_BLOCKS } from "../../output/volume/layout.js";
import type { Compression } from "../../storage/codecs/registry.js";
import type { WholeArray } from "../../storage/formats/existing-array.js";
import { kindAt, sizeOf } from "../../storage/io/read.js";
import { storeOf, writerOf } from "../../storage/io/stores.js";
import { joinLocation } from "../../storage/store/location.js";

export const STORAGES = ["N5", "ZARR", "ZARR2", "HDF5"] as const;
export type Storage = (typeof STORAGES)[number];

const MARKERS = [
  ["zarr.json", "ZARR"],
  [".zgroup", "ZARR2"],
  [".zattrs", "ZARR2"],
  [".zarray", "ZARR2"],
  ["attributes.json", "N5"],
] as const;

/** HDF5's chunks wait in shards of about this edge until they are packed. */
const STAGED_EDGE = 128;

export function isZarr(storage: Storage): boolean {
  return storage === "ZARR" || storage === "ZARR2";
}

/** False if the suffix is that of another storage, since readers go by it. */
export function fitsName(location: string, storage: Storage): boolean {
  if (/\.zarr$/i.test(location)) return isZarr(storage);
  if (/\.n5$/i.test(location)) return storage === "N5";
  return storage === "HDF5" || !/\.(h5|hdf5)$/i.test(location);
}

/** Detects the storage from the content, whatever the name is. */
export async function detectStorage(location: string): Promise<Storage | undefined> {
  if ((await kindAt(location)) === "file") return "HDF5";
  for (const [name, storage] of MARKERS) if ((await sizeOf(joinLocation(location, name))) !== undefined) return storage;
  return undefined;
}

/** Refuses a flag that names another storage than the one found. ZARR once meant Zarr 2, so it passes for both. */
export function checkStorage(location: string, flag: string, asked: Storage | undefined, found: Storage): void {
  if (asked === undefined || asked === found || (asked === "ZARR" && found === "ZARR2")) return;
  throw badOption(`${location}: it is ${found}, but ${flag} says ${asked}. Correct that flag, or leave it out.`);
}

export function checkWritable(location: string, storage: Storage): void {
  writerOf(location);
  if (storage !== "HDF5" || storeOf(location).isFileSystem) return;
  throw new FuseError("UNSUPPORTED", `${location}: HDF5 can only be a local file. Choose another output with -o.`);
}

/** Whether arrays are sharded, by `--useSharding`. */
export function usesShards(storage: Storage, asked: boolean | undefined): boolean {
  if (asked && storage !== "ZARR") {
    throw badOption(`--useSharding cannot be honoured: ${storage} has no shards. Use -s ZARR, or leave it out.`);
  }
  return asked ?? storage === "ZARR";
}

export interface ArrayRequest {
  readonly size: Vec3;
  readonly blockSize: Vec3;
  readonly shardBlocks?: Vec3;
  readonly dataType: DataType;
  readonly compression: Compression;
  /** With these, a Zarr array has the axes t and c too. */
  readonly channels?: number;
  readonly timepoints?: number;
}

/** The array as BigStitcher-Spark would create it; for HDF5, the one in which its chunks wait. */
export function formOf(storage: Storage, request: ArrayRequest): WholeArray {
  const { size, blockSize, shardBlocks, dataType, compression, channels, timepoints = 1 } = request;
  checkBlockBytes(`--blockSize ${blockSize}`, blockSize, dataType);
  if (shardBlocks && product(shardBlocks) > MAX_SHARD_BLOCKS) {
    const problem = `a shard of ${shardBlocks.join(",")} blocks holds ${formatNumber(product(shardBlocks))} of them`;
    throw badOption(`${problem}, past the limit of 2^20. Choose a smaller shard.`);
  }
  const common = { size, blockSize, dataType, compression, channels: 1, timepoints: 1 };
  if (storage === "N5") return { ...common, format: "n5", bigEndian: true };
  if (storage === "HDF5") {
    const staged = perAxis((axis) =>
      Math.min(16, 2 ** Math.max(0, Math.ceil(Math.log2(STAGED_EDGE / blockSize[axis])))),
    );
    return { ...common, format: "zarr3", bigEndian: false, shardBlocks: staged };
  }
  const axes = { isSpatial: channels === undefined, channels: channels ?? 1, timepoints };
  if (storage === "ZARR2") return { ...common, ...axes, format: "zarr2", bigEndian: true };
  return { ...common, ...axes, format: "zarr3", bigEndian: false, shardBlocks };
}
