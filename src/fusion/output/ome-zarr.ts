import { basename } from "node:path";
import { packageVersion } from "../../base/version.js";
import type { JsonObject } from "../../storage/json.js";
import { type TargetArray, zarr2Metadata, zarr3Metadata } from "../../storage/target-array.js";
import { reductionOf } from "../block/cascade.js";
import type { Job } from "../job.js";
import { physicalLevel } from "../plan/grid.js";
import { omero, provenance } from "./attributes.js";
import { type Container, type Document, describeArray, type Publication } from "./container.js";

const REDUCTIONS = {
  mean: "Each level is the box mean of the one before.",
  mode: "Each voxel is the most frequent of those under it in the level before.",
};

/** How the levels of a job are made, in OME's terms. */
export function methodOf(job: Job): { readonly type: string; readonly description: string } {
  return { type: reductionOf(job), description: REDUCTIONS[reductionOf(job)] };
}

function multiscale(job: Job, { output }: Publication): JsonObject {
  const { grid, levels } = job;
  const { type, description } = methodOf(job);
  return {
    name: basename(output).replace(/(\.ome)?\.zarr$/i, ""),
    axes: [
      { name: "t", type: "time", unit: job.timeStep && "second" },
      { name: "c", type: "channel" },
      ...["z", "y", "x"].map((name) => ({ name, type: "space", unit: grid.unit })),
    ],
    datasets: levels.map(({ factors }, level) => {
      const { origin, voxelSize } = physicalLevel(grid, factors);
      const coordinateTransformations = [
        { type: "scale", scale: [job.timeStep ?? 1, 1, ...voxelSize.toReversed()] },
        { type: "translation", translation: [0, 0, ...origin.toReversed()] },
      ];
      return { path: String(level), coordinateTransformations };
    }),
    type,
    metadata: {
      description,
      method: "volfuse",
      version: packageVersion(),
    },
  };
}

type ArrayMetadata = (array: TargetArray, timepoints: number, channels: number) => JsonObject;

function arrayDocuments(container: Container, job: Job, name: string, metadata: ArrayMetadata): Document[] {
  return job.levels.map((_, level) => {
    const array = describeArray(container, job, level, { channel: 0, timepoint: 0 });
    return { key: `${array.key}/${name}`, content: metadata(array, job.timepoints.length, job.channels.length) };
  });
}

export const omeZarr05: Container = {
  arrayFormat: "zarr3",
  arrayKey: (level) => String(level),
  skeleton: (job) => arrayDocuments(omeZarr05, job, "zarr.json", zarr3Metadata),
  publication(job: Job, details: Publication): Document[] {
    const ome = { version: "0.5", multiscales: [multiscale(job, details)], omero: omero(job, details) };
    const attributes = { ome, volfuse: provenance(job, details) };
    return [{ key: "zarr.json", content: { zarr_format: 3, node_type: "group", attributes } }];
  },
};

export const omeZarr04: Container = {
  arrayFormat: "zarr2",
  arrayKey: (level) => String(level),
  skeleton: (job) => [
    { key: ".zgroup", content: { zarr_format: 2 } },
    ...arrayDocuments(omeZarr04, job, ".zarray", zarr2Metadata),
  ],
  publication(job: Job, details: Publication): Document[] {
    const content = {
      multiscales: [{ version: "0.4", ...multiscale(job, details) }],
      omero: { version: "0.4", ...omero(job, details) },
      volfuse: provenance(job, details),
    };
    return [{ key: ".zattrs", content }];
  },
};
