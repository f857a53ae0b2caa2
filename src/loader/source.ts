import { DATA_TYPES, type DataType, type Voxels } from "../base/data-type.js";
import { FuseError } from "../base/errors.js";
import { formatList, formatVector, quote } from "../base/format.js";
import type { Box } from "../geometry/box.js";
import { product, type Vec3 } from "../geometry/vector.js";
import { MAX_CHUNK_BYTES } from "../storage/array/chunked-array.js";
import type { Region } from "./chunks/region.js";

export interface Level {
  /** Voxel p of this level lies at factors · p + (factors − 1) / 2 on level 0. */
  readonly factors: Vec3;
  readonly size: Vec3;
  /** Reads are cheapest in multiples of this. */
  readonly chunkSize: Vec3;
}

export interface ReadRequest {
  /** The first voxel, in the level's own coordinates: x, y, z. */
  readonly min: readonly number[];
  readonly size: readonly number[];
  /** The ids of a channel and a time point of the source. The default is its first. */
  readonly channel?: number;
  readonly timepoint?: number;
  /** The default is 0, the finest level. */
  readonly level?: number;
  /** 0 is served first. By default the coarsest level has 0, the next finer one 1, and so on. */
  readonly priority?: number;
  readonly signal?: AbortSignal;
}

export interface ReadResult {
  /** x runs fastest, then y, then z. */
  readonly data: Voxels;
  readonly size: Vec3;
}

export interface PeekResult extends ReadResult {
  /** True if every voxel is the level's own. Otherwise some come from coarser levels, or are 0. */
  readonly complete: boolean;
  /** Why a chunk of the region could not be loaded, if one has failed within the last seconds. */
  readonly error?: unknown;
}

/** A multiscale volume, or one for each channel and time point, that can be read in regions. */
export interface Source {
  /** The ids that a request may name, in ascending order. */
  readonly channels: readonly number[];
  readonly timepoints: readonly number[];
  readonly size: Vec3;
  readonly dataType: DataType;
  /** The physical size of a voxel of level 0, in `unit`; 1 × 1 × 1 if none is stated. */
  readonly voxelSize: Vec3;
  /** The physical position of the first voxel's centre, in `unit`. It is 0 for a view, which only `transform` places. */
  readonly origin: Vec3;
  /** By its name in OME-Zarr, such as "micrometer"; undefined if there is none. */
  readonly unit: string | undefined;
  /** From voxel centres of level 0 to the dataset's world: a 3 × 4 matrix in row-major order. */
  readonly transform: readonly number[];
  /** The finest level comes first. */
  readonly levels: readonly Level[];
  /** The voxels of a region, which must lie within the level. */
  read(request: ReadRequest): Promise<ReadResult>;
  /** What the cache has of a region now, filled in from coarser levels. The chunks that it lacks are queued. */
  peek(request: ReadRequest): PeekResult;
  /** Loads a region into the cache when nothing else waits. */
  prefetch(request: Omit<ReadRequest, "priority">): void;
}

export interface CheckedRequest {
  /** The positions of the channel and of the time point among the source's ids. */
  readonly channel: number;
  readonly timepoint: number;
  readonly box: Box;
  readonly level: number;
  readonly priority: number;
  readonly signal?: AbortSignal;
}

function refuse(problem: string): never {
  throw new FuseError("BAD_OPTION", `cannot read: ${problem}.`);
}

function integerVector(name: string, value: unknown, least: number): Vec3 {
  const items = Array.isArray(value) || ArrayBuffer.isView(value) ? Array.from(value as ArrayLike<number>) : [];
  if (items.length !== 3 || !items.every((item) => Number.isSafeInteger(item) && item >= least)) {
    refuse(`${name} must be 3 whole numbers of at least ${least}, found ${quote(value)}`);
  }
  return [items[0], items[1], items[2]];
}

function positionOf(name: string, ids: readonly number[], id: number = ids[0]): number {
  if (!ids.includes(id)) refuse(`${name} must be one of the source's ids, ${formatList(ids)}, found ${quote(id)}`);
  return ids.indexOf(id);
}

export function checkRequest({ levels, channels, timepoints }: Source, request: ReadRequest): CheckedRequest {
  if (typeof request !== "object" || request === null) refuse(`give { min, size }, found ${quote(request)}`);
  const { level = 0, priority = levels.length - 1 - level, signal } = request;
  if (!Number.isInteger(level) || !levels[level])
    refuse(`level must be from 0 to ${levels.length - 1}, found ${quote(level)}`);
  if (typeof priority !== "number" || !(priority >= 0)) refuse(`priority must be 0 or more, found ${quote(priority)}`);
  const box = { min: integerVector("min", request.min, 0), size: integerVector("size", request.size, 1) };
  if (levels[level].size.some((extent, axis) => box.min[axis] + box.size[axis] > extent)) {
    refuse(
      `${formatVector(box.size)} voxels from ${box.min} reach beyond the ${formatVector(levels[level].size)} of level ${level}`,
    );
  }
  if (signal !== undefined && !(signal instanceof AbortSignal))
    refuse(`signal must be an AbortSignal, found ${quote(signal)}`);
  const channel = positionOf("channel", channels, request.channel);
  const timepoint = positionOf("timepoint", timepoints, request.timepoint);
  return { channel, timepoint, box, level, priority, signal };
}

/** A region of zeros. */
export function allocateRegion(box: Box, dataType: DataType): Region {
  const length = product(box.size) * DATA_TYPES[dataType].bytes;
  if (length > MAX_CHUNK_BYTES) refuse("a region must stay under 2 GiB; read it in parts");
  return { box, bytes: new Uint8Array(length) };
}
