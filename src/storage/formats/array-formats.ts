import { FuseError } from "../../base/errors.js";
import type { ArrayAddress, ChunkedArray, StoredArray } from "../array/chunked-array.js";
import { withVoxelType } from "../array/narrowing.js";
import { searching } from "../store/access.js";
import { joinLocation } from "../store/location.js";

/** A way of storing the voxels of an array. Its module loads on first use. */
interface ArrayFormat {
  readonly name: string;
  /** For a format whose arrays are folders: the metadata files, one of which marks a folder as such an array. */
  readonly metadataFiles?: readonly string[];
  load(): Promise<(address: ArrayAddress) => Promise<StoredArray>>;
}

const ARRAY_FORMATS: readonly ArrayFormat[] = [
  { name: "n5", metadataFiles: ["attributes.json"], load: async () => (await import("../n5/array.js")).openN5Array },
  {
    name: "zarr",
    metadataFiles: ["zarr.json", ".zarray"],
    load: async () => (await import("../zarr/array.js")).openZarrArray,
  },
  { name: "hdf5", load: async () => (await import("../hdf5/array.js")).openHdf5Array },
  { name: "tiff", load: async () => (await import("../tiff/array.js")).openTiffArray },
  { name: "raw", load: async () => (await import("../vendor/raw.js")).openRawArray },
  { name: "czi", load: async () => (await import("../vendor/czi-array.js")).openCziArray },
  { name: "nd2", load: async () => (await import("../vendor/nd2-array.js")).openNd2Array },
  { name: "ndtiff", load: async () => (await import("../vendor/ndtiff.js")).openNdTiffArray },
  { name: "image", load: async () => (await import("../picture/array.js")).openImageArray },
];
const loaded = new Map<string, ReturnType<ArrayFormat["load"]>>();

function formatOf(address: ArrayAddress): ArrayFormat {
  const format = ARRAY_FORMATS.find(({ name }) => name === address.format);
  if (format) return format;
  throw new FuseError("UNSUPPORTED", `${address.path}: there is no array format ${address.format}. Upgrade volfuse.`);
}

/** Reads an array's metadata. The result holds no open file. */
export async function openArray(address: ArrayAddress): Promise<ChunkedArray> {
  const open = loaded.get(address.format) ?? formatOf(address).load();
  loaded.set(address.format, open);
  return withVoxelType(address.path, await searching(address.path, async () => (await open)(address)));
}

/** The files, one of which is written again whenever an array is saved anew. */
export function metadataFilesOf(address: ArrayAddress): string[] {
  return (formatOf(address).metadataFiles ?? [""]).map((name) => joinLocation(address.path, name));
}
