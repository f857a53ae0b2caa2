// What an output format must provide. table.ts lists the formats.

import type { DataType } from "../../base/data-type.js";
import type { Vec3 } from "../../geometry/vector.js";
import type { ArrayAddress, ChunkedArray } from "../../storage/array/chunked-array.js";
import type { BlockFormat, TargetArray } from "../../storage/array/target-array.js";
import type { Scratch } from "../../storage/bytes/scratch.js";
import type { CodecName } from "../../storage/codecs/registry.js";
import type { WrittenArray } from "../../storage/formats/array-writer.js";
import type { JsonObject } from "../../storage/io/json.js";
import type { StoredChunks } from "../../storage/zarr/stored-chunks.js";
import type { DisplayRange } from "../volume/display.js";
import type { Grid, Job, Volume } from "../volume/job.js";
import type { LayoutRequest } from "../volume/layout.js";
import { levelFactors } from "../volume/levels.js";
import type { SealedFile } from "./seal.js";

/** A metadata file. Its key is relative to the output. */
export interface MetadataFile {
  readonly key: string;
  readonly content: JsonObject | string;
}

/** What the metadata of an image states beyond the job. */
export interface ImageDetails {
  /** The output's location. */
  readonly output: string;
  /** The file name of the dataset. */
  readonly source: string;
  readonly ranges: readonly DisplayRange[];
  /** The value of each option that affects the output. */
  readonly settings?: JsonObject;
}

/** What the user has asked of the layout. */
export interface LayoutOptions {
  readonly block?: Vec3;
  readonly shard?: Vec3 | "none";
  readonly levels?: number;
}

export type Layout = Pick<LayoutRequest, "factors" | "block" | "blockGrain" | "shard">;

/** How the blocks that workers write are stored. */
export interface ArrayScheme {
  readonly blockFormat: BlockFormat;
  /** The key of an array, relative to the output. */
  arrayKey(level: number, volume: Volume): string;
  /** Changes an array, for a format that stores its blocks in another way than the job describes them. */
  adapt?(array: TargetArray): WrittenArray;
  /** The files that must exist before blocks are written. With these alone, no reader takes the output for an image. */
  arrayMetadata(job: Job): Iterable<MetadataFile>;
  /** The files that make the output an image, in the order of writing. */
  imageMetadata(job: Job, details: ImageDetails): Iterable<MetadataFile>;
}

export interface OutputFormat extends ArrayScheme {
  readonly defaultName: string;
  /** An output whose name matches gets this format, unless --format or an earlier entry of the table says otherwise. */
  readonly suffix?: RegExp;
  /** True if no reader would open another format under that suffix. */
  readonly claimsSuffix?: boolean;
  readonly defaultCodec: CodecName;
  /** Set if the format's readers decode only these. */
  readonly codecs?: readonly CodecName[];
  /** Set if the name of the file says how it is compressed. */
  codecOfName?(output: string): CodecName;
  /** Set if the format holds only these. */
  readonly dataTypes?: readonly DataType[];
  readonly takesJpeg?: boolean;
  readonly takesShards?: boolean;
  /** Set if BigDataViewer's XML is written beside the output. `suffix` is the container's, if the XML is named instead. */
  readonly xml?: { readonly storage: "N5" | "HDF5"; readonly suffix: string };
  layout(grid: Grid, options: LayoutOptions, dataType: DataType): Layout;
  /** Set if one writer must put the output together. The workers then write to OUTPUT.partial, which is packed at the end. */
  readonly packer?: FilePacker | PlanePacker;
}

/** What a packer works with. */
export interface Packing extends ImageDetails {
  readonly job: Job;
  readonly signal: AbortSignal | undefined;
  /** The fused and encoded chunks of one array. */
  chunksOf(level: number, volume: number): StoredChunks;
  /** Counts voxels of any level as packed. */
  advance(voxels: number): void;
}

interface Packer {
  /** True if the writer goes back to edit the file, which a bucket does not allow. */
  readonly needsFileSystem?: boolean;
  /** The bytes of the buffers that packing holds. */
  bufferBytes(job: Job): number;
  /** Opens a level of the packed output, for the preview. */
  open(output: string, job: Job, level: number, volume: Volume): Promise<ChunkedArray>;
}

/** Packs the whole output into one file. */
export interface FilePacker extends Packer {
  readonly kind: "file";
  /** `sealBytes` is the length of the seal that will follow. */
  write(file: SealedFile, packing: Packing, sealBytes: number): Promise<void>;
}

/** Packs each plane into a file of its own. */
export interface PlanePacker extends Packer {
  readonly kind: "planes";
  readonly planesAtOnce: number;
  keyOf(job: Job, volume: Volume, z: number): string;
  write(
    file: SealedFile,
    plane: { chunks: StoredChunks; z: number; scratch: Scratch },
    packing: Packing,
  ): Promise<void>;
}

/** The layout of a format with an ordinary pyramid. */
export function pyramidLayout(defaultShard: Layout["shard"]): OutputFormat["layout"] {
  return (grid, { block, levels, shard = defaultShard }) => ({ factors: levelFactors(grid, levels), block, shard });
}

export function describeArray(scheme: ArrayScheme, job: Job, level: number, volume: Volume): WrittenArray {
  const { size, blockSize, shardBlocks } = job.levels[level];
  const { dataType, compression } = job;
  const { blockFormat: format } = scheme;
  const key = scheme.arrayKey(level, volume);
  const array = {
    format,
    key,
    size,
    blockSize,
    shardBlocks,
    dataType,
    bigEndian: format === "n5",
    compression,
    ...volume,
  };
  return scheme.adapt?.(array) ?? array;
}

export function addressOfArray(output: string, { format, key, channel, timepoint }: TargetArray): ArrayAddress {
  const path = `${output}/${key}`;
  return format === "n5" ? { format, path } : { format: "zarr", path, channel, timepoint };
}

export function textOf({ content }: MetadataFile): string {
  return typeof content === "string" ? content : `${JSON.stringify(content, undefined, 2)}\n`;
}
