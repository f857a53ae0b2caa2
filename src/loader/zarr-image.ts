// The keys of an OME-Zarr image that is stored nowhere: what each document says, and which voxels each chunk holds.

import type { Box } from "../geometry/box.js";
import { cellBox, cellCounts } from "../geometry/cells.js";
import { AXES } from "../geometry/vector.js";
import { type TargetArray, zarr2Metadata, zarr3Metadata } from "../storage/array/target-array.js";
import type { JsonObject } from "../storage/io/json.js";
import { multiscalesAttributes, timeAxis } from "../storage/zarr/multiscales.js";
import type { Source } from "./source.js";

export interface ZarrImage extends Pick<Source, "dataType" | "voxelSize" | "origin" | "unit" | "levels"> {
  readonly version: "0.4" | "0.5";
  readonly name: string;
  readonly channels: number;
  readonly timepoints: number;
  /** The time step is in seconds. */
  readonly timeStep?: number;
  /** How the coarser levels come about. */
  readonly method?: { readonly type: string; readonly description: string };
}

/** Chunks are uncompressed and little-endian. At the edge, `stored` reaches beyond `box`, and is 0 there. */
export interface ZarrChunk {
  readonly level: number;
  readonly channel: number;
  readonly timepoint: number;
  readonly box: Box;
  readonly stored: Box;
}

export function rootKeyOf({ version }: ZarrImage): string {
  return version === "0.5" ? "zarr.json" : ".zattrs";
}

/** The document at a key, which has no leading slash. `omero` goes into the root's. */
export function documentAt(image: ZarrImage, key: string, omero?: JsonObject): JsonObject | undefined {
  const { version, levels, dataType, timepoints, channels } = image;
  const isV3 = version === "0.5";
  if (key === ".zgroup" && !isV3) return { zarr_format: 2 };
  if (key === rootKeyOf(image)) {
    const attributes = multiscalesAttributes({ ...image, time: timeAxis(image.timeStep), omero });
    return isV3 ? { zarr_format: 3, node_type: "group", attributes } : attributes;
  }
  const level = levels.find((_, i) => key === `${i}/${isV3 ? "zarr.json" : ".zarray"}`);
  if (!level) return undefined;
  const array: TargetArray = {
    format: isV3 ? "zarr3" : "zarr2",
    key,
    size: level.size,
    blockSize: level.chunkSize,
    dataType,
    bigEndian: false,
    compression: { name: "raw", level: 0 },
    channel: 0,
    timepoint: 0,
  };
  return (isV3 ? zarr3Metadata : zarr2Metadata)(array, timepoints, channels);
}

export function chunkAt({ version, levels, timepoints, channels }: ZarrImage, key: string): ZarrChunk | undefined {
  const words = key.split("/");
  if (version === "0.5" && words.splice(1, 1)[0] !== "c") return undefined;
  if (words.length !== 6 || !words.every((word) => /^(0|[1-9]\d{0,15})$/.test(word))) return undefined;
  const [level, timepoint, channel, z, y, x] = words.map(Number);
  if (level >= levels.length || timepoint >= timepoints || channel >= channels) return undefined;
  const { size, chunkSize } = levels[level];
  const [cell, counts] = [[x, y, z] as const, cellCounts(size, chunkSize)];
  if (AXES.some((axis) => cell[axis] >= counts[axis])) return undefined;
  const box = cellBox(cell, chunkSize, size);
  return { level, channel, timepoint, box, stored: { min: box.min, size: chunkSize } };
}
