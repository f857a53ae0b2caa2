import { basename } from "node:path";
import { parseUnit } from "../../base/units.js";
import { ONE, type Vec3 } from "../../geometry/vector.js";
import { n5Attributes } from "../../storage/array/target-array.js";
import type { JsonObject } from "../../storage/io/json.js";
import { type Grid, type Job, type Volume, volumeAt, volumeCount } from "../volume/job.js";
import { physicalLevel } from "../volume/levels.js";
import { fusedProjectXml, xmlPathOf } from "../xml/fused-project.js";
import { omero, provenance } from "./attributes.js";
import { describeArray, type ImageDetails, type MetadataFile, type OutputFormat, pyramidLayout } from "./format.js";

/**
 * N5 has no standard for this, so a level states it in each reader's way. `resolution`, `offset` and `transform` are
 * the level's own. `pixelResolution` is that of level 0: N5 Viewer and Neuroglancer multiply it by the factors.
 */
function calibrationOf(grid: Grid, factors: Vec3): JsonObject {
  const { origin, voxelSize } = physicalLevel(grid, factors);
  const unit = parseUnit(grid.unit)?.symbol ?? "";
  const units = [unit, unit, unit];
  return {
    axes: ["x", "y", "z"],
    units,
    resolution: voxelSize,
    offset: origin,
    pixelResolution: { dimensions: grid.voxelSize, unit },
    transform: { axes: ["z", "y", "x"], units, scale: voxelSize.toReversed(), translate: origin.toReversed() },
  };
}

/** The attributes of the group that holds the levels of a volume, by which Neuroglancer and N5 Viewer open it. */
export function pyramidAttributes(grid: Grid, factors: readonly Vec3[]): JsonObject {
  return { multiScale: true, scales: factors, ...calibrationOf(grid, ONE) };
}

/** The same for a view of BigDataViewer. Without `units`, Neuroglancer would take the resolution for nanometers. */
export function bdvViewAttributes(grid: Grid): JsonObject {
  const { resolution, units } = calibrationOf(grid, ONE);
  return { multiScale: true, saved_completely: true, resolution, units };
}

function* volumesOf(job: Job): Generator<Volume> {
  for (let index = 0; index < volumeCount(job); index++) yield volumeAt(job, index);
}

function* arrayDocuments(format: OutputFormat, job: Job): Generator<MetadataFile> {
  for (const volume of volumesOf(job)) {
    for (const [level, { factors }] of job.levels.entries()) {
      const array = describeArray(format, job, level, volume);
      const content = { ...n5Attributes(array), downsamplingFactors: factors, ...calibrationOf(job.grid, factors) };
      yield { key: `${array.key}/attributes.json`, content };
    }
  }
}

function rootDocument(job: Job, details: ImageDetails): MetadataFile {
  return {
    key: "attributes.json",
    content: {
      n5: "4.0.0",
      ...(job.timeStep && { frameInterval: job.timeStep, timeUnit: "s" }),
      omero: omero(job, details),
      volfuse: provenance(job, details),
    },
  };
}

export const plainN5: OutputFormat = {
  defaultName: "fused.n5",
  suffix: /\.n5$/i,
  defaultCodec: "zstd",
  layout: pyramidLayout("none"),
  blockFormat: "n5",
  arrayKey: (level, { channel, timepoint }) => `ch${channel}tp${timepoint}/s${level}`,
  arrayMetadata: (job) => arrayDocuments(plainN5, job),
  *imageMetadata(job: Job, details: ImageDetails): Generator<MetadataFile> {
    const content = pyramidAttributes(
      job.grid,
      job.levels.map(({ factors }) => factors),
    );
    for (const { channel, timepoint } of volumesOf(job))
      yield { key: `ch${channel}tp${timepoint}/attributes.json`, content };
    yield rootDocument(job, details);
  },
};

export const bdvN5: OutputFormat = {
  ...plainN5,
  suffix: /\.xml$/i,
  claimsSuffix: true,
  xml: { storage: "N5", suffix: ".n5" },
  arrayKey: (level, { channel, timepoint }) => `setup${channel}/timepoint${timepoint}/s${level}`,
  arrayMetadata: (job) => arrayDocuments(bdvN5, job),
  *imageMetadata(job: Job, details: ImageDetails): Generator<MetadataFile> {
    const downsamplingFactors = job.levels.map(({ factors }) => factors);
    const content = bdvViewAttributes(job.grid);
    for (const { channel, timepoint } of volumesOf(job)) {
      if (timepoint === 0)
        yield { key: `setup${channel}/attributes.json`, content: { downsamplingFactors, dataType: job.dataType } };
      yield { key: `setup${channel}/timepoint${timepoint}/attributes.json`, content };
    }
    yield rootDocument(job, details);
    yield { key: `../${basename(xmlPathOf(details.output))}`, content: fusedProjectXml(job, details.output, "N5") };
  },
};
