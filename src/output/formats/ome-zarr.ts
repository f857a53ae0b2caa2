import { basename } from "node:path";
import { zarr2Metadata, zarr3Metadata } from "../../storage/array/target-array.js";
import type { JsonObject } from "../../storage/io/json.js";
import { type MultiscaleImage, multiscalesAttributes, timeAxis } from "../../storage/zarr/multiscales.js";
import type { Job } from "../volume/job.js";
import { reductionOf } from "../volume/levels.js";
import { omero, provenance } from "./attributes.js";
import {
  type ArrayScheme,
  describeArray,
  type ImageDetails,
  type MetadataFile,
  type OutputFormat,
  pyramidLayout,
} from "./format.js";

const REDUCTIONS = {
  mean: "Each level is the box mean of the one before.",
  mode: "Each voxel is the most frequent of those under it in the level before.",
};

/** How the levels of a job are made, in OME's terms. */
export function methodOf(job: Job): NonNullable<MultiscaleImage["method"]> {
  return { type: reductionOf(job), description: REDUCTIONS[reductionOf(job)] };
}

function attributesOf(version: MultiscaleImage["version"], job: Job, details: ImageDetails): JsonObject {
  const { physicalOrigin: origin, voxelSize, unit } = job.grid;
  const name = basename(details.output).replace(/(\.ome)?\.zarr$/i, "");
  const image = { version, name, origin, voxelSize, unit, levels: job.levels, time: timeAxis(job.timeStep) };
  return {
    ...multiscalesAttributes({ ...image, method: methodOf(job), omero: omero(job, details) }),
    volfuse: provenance(job, details),
  };
}

export function zarrArrayMetadata(scheme: ArrayScheme, job: Job): MetadataFile[] {
  const [name, metadata] = scheme.blockFormat === "zarr3" ? ["zarr.json", zarr3Metadata] : [".zarray", zarr2Metadata];
  return job.levels.map((_, level) => {
    const array = describeArray(scheme, job, level, { channel: 0, timepoint: 0 });
    return { key: `${array.key}/${name}`, content: metadata(array, job.timepoints.length, job.channels.length) };
  });
}

export const omeZarr05: OutputFormat = {
  defaultName: "fused.ome.zarr",
  defaultCodec: "blosc",
  takesShards: true,
  layout: pyramidLayout("auto"),
  blockFormat: "zarr3",
  arrayKey: (level) => String(level),
  arrayMetadata: (job) => zarrArrayMetadata(omeZarr05, job),
  imageMetadata: (job, details) => [
    {
      key: "zarr.json",
      content: { zarr_format: 3, node_type: "group", attributes: attributesOf("0.5", job, details) },
    },
  ],
};

export const omeZarr04: OutputFormat = {
  ...omeZarr05,
  takesShards: false,
  layout: pyramidLayout("none"),
  blockFormat: "zarr2",
  arrayMetadata: (job) => [{ key: ".zgroup", content: { zarr_format: 2 } }, ...zarrArrayMetadata(omeZarr04, job)],
  imageMetadata: (job, details) => [{ key: ".zattrs", content: attributesOf("0.4", job, details) }],
};
