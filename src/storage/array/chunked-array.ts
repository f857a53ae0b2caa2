import { DATA_TYPES, type DataType } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { formatVector } from "../../base/format.js";
import { product, type Vec3 } from "../../geometry/vector.js";
import type { Scratch } from "../bytes/scratch.js";
import { type StoredType, storedBytesOf, type WideType } from "./stored-types.js";

/** What can be known of a 3D array without reading a voxel. */
export interface ArrayLayout<Type extends StoredType = DataType> {
  readonly size: Vec3;
  readonly chunkSize: Vec3;
  readonly dataType: Type;
  /** The type in the file, if that is wider. */
  readonly storedType?: WideType;
  /** The byte order in which `readChunk` delivers voxels. */
  readonly bigEndian: boolean;
  /** The value of every voxel of a chunk that is not stored. */
  readonly fillValue: number;
  /** The most memory that one `readChunk` holds at a time, its result and its codec's buffers included. */
  readonly loadBytes: number;
  /** The planes, and the strips or tiles of other planes, that an acquisition never wrote. They read as zeros. */
  readonly unwritten?: { readonly planes: number; readonly segments: number };
  /** True if numerics 1 decoded its chunks to other voxels. */
  readonly wasMisread?: boolean;
}

export interface ChunkedArray<Type extends StoredType = DataType> {
  readonly layout: ArrayLayout<Type>;
  /**
   * The voxels of `cellBox(cell, chunkSize, size)`, that is of the chunk cut to the array, with x fastest and no
   * padding; undefined if the chunk is not stored. The bytes may live in `scratch`. A damaged chunk is an error.
   */
  readChunk(cell: Vec3, scratch: Scratch): Promise<Uint8Array | undefined>;
}

/** The bytes of an array's largest chunk. */
export function chunkBytesOf({ chunkSize, size, dataType }: ArrayLayout): number {
  return chunkSize.reduce((bytes, extent, axis) => bytes * Math.min(extent, size[axis]), DATA_TYPES[dataType].bytes);
}

/** An array in the type that its file has. */
export type StoredArray = ChunkedArray<StoredType>;

/** Names one 3D array in plain data, so that it can cross threads. `channel` and `timepoint` index within the file. */
export interface ArrayAddress {
  /** A name in the table of array formats. */
  readonly format: string;
  readonly path: string;
  readonly channel?: number;
  readonly timepoint?: number;
  /** One letter of `tczyx` for each dimension, slowest first. By default the last letters of that word. */
  readonly axes?: string;
  /** For HDF5, the path of the array in the file. */
  readonly dataset?: string;
  /** For HDF5, an unsigned type whose bits may be stored as the signed type of its width. */
  readonly unsigned?: string;
  /** For HDF5, the size to keep of an array that is padded. */
  readonly crop?: Vec3;
  /** Which image of several, as Bio-Formats counts them. For TIFF, by default the first that has a plane in the file. */
  readonly series?: number;
  /** For TIFF, the level of the image's pyramid. */
  readonly level?: number;
  /** For TIFF and PNG, whether `path` is a pattern such as `z<000-099>.tif`, for files that are stacked along z. */
  readonly grouped?: boolean;
  /** For TIFF, whether all planes lie along z, whatever the file says of channels and time points. */
  readonly flat?: boolean;
  /** For TIFF, whether the files' descriptions are ignored, so that each is just its pages. */
  readonly pagesOnly?: boolean;
  /** For the formats of `vendor/`, what else it takes to find the planes. Each describes its own fields. */
  readonly details?: Readonly<Record<string, number | string | boolean>>;
}

/** No codec takes 2 GiB or more at once. */
export const MAX_CHUNK_BYTES = 2 ** 31 - 1;

/** Refuses, from its metadata alone, an array that no real acquisition has. */
export function checkExtent(path: string, size: Vec3, chunkVoxels: number, dataType: StoredType): void {
  if (!(product(size) < 2 ** 53)) {
    const message = `${path}: it claims ${formatVector(size)} voxels, past the limit of 2^53. Its header is damaged.`;
    throw new FuseError("BAD_INPUT", message);
  }
  if (chunkVoxels * storedBytesOf(dataType) > MAX_CHUNK_BYTES) {
    const problem = `it claims chunks of ${chunkVoxels} voxels, and a chunk must stay under 2 GiB`;
    throw new FuseError("BAD_INPUT", `${path}: ${problem}. Repair its header, or save it again in smaller chunks.`);
  }
}

/**
 * Rearranges voxels stored with x fastest in the shape `stored` into the shape `wanted`: what lies beyond it is
 * dropped, in place, and what is lacking becomes 0.
 */
export function reshape(
  bytes: Uint8Array,
  stored: Vec3,
  wanted: Vec3,
  voxelBytes: number,
  scratch: Scratch,
): Uint8Array {
  const length = product(wanted) * voxelBytes;
  if (stored[0] === wanted[0] && stored[1] === wanted[1] && stored[2] >= wanted[2]) return bytes.subarray(0, length);
  const isLacking = stored.some((extent, axis) => extent < wanted[axis]);
  const result = isLacking ? scratch.take(length).fill(0) : bytes.subarray(0, length);
  const rowBytes = Math.min(stored[0], wanted[0]) * voxelBytes;
  for (let z = 0; z < Math.min(stored[2], wanted[2]); z++) {
    for (let y = 0; y < Math.min(stored[1], wanted[1]); y++) {
      const from = (z * stored[1] + y) * stored[0] * voxelBytes;
      const to = (z * wanted[1] + y) * wanted[0] * voxelBytes;
      if (isLacking) result.set(bytes.subarray(from, from + rowBytes), to);
      else bytes.copyWithin(to, from, from + rowBytes);
    }
  }
  return result;
}

export function missingArray(path: string): FuseError {
  const advice = "Restore it, correct the path in the dataset, or drop its view with --exclude-view.";
  return new FuseError("MISSING_INPUT", `${path}: there is no array here. ${advice}`);
}
