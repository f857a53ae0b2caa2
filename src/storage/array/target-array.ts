// An array that we write: where its files go, and its metadata.
import { DATA_TYPES, type DataType } from "../../base/data-type.js";
import { perAxis, type Vec3 } from "../../geometry/vector.js";
import type { Compression } from "../codecs/registry.js";
import type { JsonObject } from "../io/json.js";

export type BlockFormat = "n5" | "zarr2" | "zarr3";

/** How the voxels of an array are stored. */
export interface ArrayForm {
  readonly format: BlockFormat;
  readonly size: Vec3;
  readonly blockSize: Vec3;
  /** Blocks in one file, if the array is sharded. */
  readonly shardBlocks?: Vec3;
  readonly dataType: DataType;
  readonly bigEndian: boolean;
  readonly compression: Compression;
  /** Set if a Zarr array has the axes z, y, x alone. */
  readonly isSpatial?: boolean;
  /** These two are for Zarr arrays that another program made. */
  readonly chunkKeys?: { readonly prefix: string; readonly separator: string };
  readonly lacksIndexChecksum?: boolean;
}

/** One x, y, z volume. In Zarr it is as a rule one channel and time point of a t, c, z, y, x array. */
export interface TargetArray extends ArrayForm {
  /** The key is relative to the output. */
  readonly key: string;
  readonly channel: number;
  readonly timepoint: number;
}

/** The key of the file at a position in the grid of shards, or of blocks if there are none. */
export function fileKey(array: TargetArray, [x, y, z]: Vec3): string {
  const { format, key, channel, timepoint, isSpatial, chunkKeys } = array;
  if (format === "n5") return `${key}/${x}/${y}/${z}`;
  const prefix = chunkKeys?.prefix ?? (format === "zarr3" ? "c/" : "");
  return `${key}/${prefix}${(isSpatial ? [z, y, x] : [timepoint, channel, z, y, x]).join(chunkKeys?.separator ?? "/")}`;
}

/** Zarr stores edge blocks at full size; N5 cuts them to the array. */
export function padsBlocks({ format }: TargetArray): boolean {
  return format !== "n5";
}

export function n5BlockHeader(size: Vec3): Uint8Array {
  const header = Buffer.alloc(16);
  header.writeUInt16BE(3, 2);
  for (const [axis, extent] of size.entries()) header.writeUInt32BE(extent, 4 + 4 * axis);
  return header;
}

function bloscSettings({ level, blosc }: Compression): JsonObject {
  return { cname: "zstd", clevel: level, shuffle: 1, blocksize: 0, ...blosc };
}

/** Describes a codec as numcodecs names and configures it. */
function numcodec(compression: Compression): JsonObject & { readonly id: string } {
  const { name, level } = compression;
  if (name === "blosc") return { id: name, ...bloscSettings(compression) };
  if (name === "xz") return { id: "lzma", format: 1, check: -1, preset: level, filters: null };
  return name === "zarr-lz4" ? { id: "lz4", acceleration: 1 } : { id: name === "bzip2" ? "bz2" : name, level };
}

export function n5Attributes({ size, blockSize, dataType, compression }: ArrayForm): JsonObject {
  const { name, level } = compression;
  const settings = {
    raw: {},
    gzip: { level, useZlib: false },
    zstd: { level },
    // No `nthreads`, though Java writes one: tensorstore refuses it, and Java has a default.
    blosc: bloscSettings(compression),
    lz4: { blockSize: 65536 },
    "zarr-lz4": undefined,
    xz: { preset: level },
    bzip2: { blockSize: level },
  }[name];
  return { dimensions: size, blockSize, dataType, compression: { type: name, ...settings } };
}

function shapeOf({ isSpatial }: ArrayForm, timepoints: number, channels: number, [x, y, z]: Vec3): number[] {
  return isSpatial ? [z, y, x] : [timepoints, channels, z, y, x];
}

export function zarr2Metadata(array: ArrayForm, timepoints: number, channels: number): JsonObject {
  const { bytes, numpy } = DATA_TYPES[array.dataType];
  return {
    zarr_format: 2,
    shape: shapeOf(array, timepoints, channels, array.size),
    chunks: shapeOf(array, 1, 1, array.blockSize),
    dtype: (bytes === 1 ? "|" : array.bigEndian ? ">" : "<") + numpy,
    compressor: array.compression.name === "raw" ? null : numcodec(array.compression),
    fill_value: 0,
    order: "C",
    filters: null,
    dimension_separator: "/",
  };
}

function zarr3Compressors(compression: Compression, dataType: DataType): JsonObject[] {
  const { name, level, useZlib, blosc } = compression;
  if (name === "raw") return [];
  if (name === "gzip") return [{ name: useZlib ? "zlib" : name, configuration: { level } }];
  if (name === "zstd") return [{ name, configuration: { level, checksum: false } }];
  const { id, ...settings } = numcodec(compression);
  if (name !== "blosc") return [{ name: `numcodecs.${id}`, configuration: settings }];
  const shuffle = ["noshuffle", "shuffle", "bitshuffle"][blosc?.shuffle ?? 1];
  return [{ name, configuration: { ...settings, shuffle, typesize: DATA_TYPES[dataType].bytes } }];
}

export function zarr3Metadata(array: ArrayForm, timepoints: number, channels: number): JsonObject {
  const { blockSize, shardBlocks, dataType, compression } = array;
  const bytes = (endian: string): JsonObject => ({ name: "bytes", configuration: { endian } });
  const codecs = [bytes(array.bigEndian ? "big" : "little"), ...zarr3Compressors(compression, dataType)];
  const sharding = {
    chunk_shape: shapeOf(array, 1, 1, blockSize),
    codecs,
    index_codecs: [bytes("little"), { name: "crc32c" }],
    index_location: "end",
  };
  const fileSize = perAxis((axis) => blockSize[axis] * (shardBlocks?.[axis] ?? 1));
  return {
    zarr_format: 3,
    node_type: "array",
    shape: shapeOf(array, timepoints, channels, array.size),
    data_type: dataType,
    chunk_grid: { name: "regular", configuration: { chunk_shape: shapeOf(array, 1, 1, fileSize) } },
    chunk_key_encoding: { name: "default", configuration: { separator: "/" } },
    fill_value: 0,
    codecs: shardBlocks ? [{ name: "sharding_indexed", configuration: sharding }] : codecs,
    dimension_names: [...(array.isSpatial ? "zyx" : "tczyx")],
    attributes: {},
  };
}
