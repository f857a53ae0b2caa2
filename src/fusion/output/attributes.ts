// The metadata that all formats share.
import { packageVersion } from "../../base/version.js";
import type { JsonObject } from "../../storage/json.js";
import type { Job } from "../job.js";
import type { Publication } from "./container.js";

/** The version and the settings that made an output. */
export function provenance(job: Job, { source }: Publication): JsonObject {
  const { format, fusion, blendRange, dataType, compression, grid, levels, channels, timepoints } = job;
  return {
    version: packageVersion(),
    input: source,
    settings: {
      format,
      fusion,
      blendRange,
      dtype: dataType,
      intensityRanges: channels.map(({ range }) => range ?? null),
      compression: compression.name,
      compressionLevel: compression.level,
      block: levels[0].blockSize,
      levels: levels.length,
      interpolation: job.interpolation,
      ignoreZeros: job.ignoreZeros,
      timeStepSeconds: job.timeStep,
      channel: channels.map(({ id }) => id),
      timepoint: timepoints,
    },
    grid: { worldOrigin: grid.origin, worldStep: grid.step, size: grid.size, reason: grid.reason },
  };
}

/** Names, colours and display ranges of the channels. */
export function omero(
  { channels, grid }: Pick<Job, "channels" | "grid">,
  { ranges }: Pick<Publication, "ranges">,
): JsonObject {
  return {
    channels: channels.map(({ name, color, emissionWavelength }, i) => ({
      label: name,
      emissionWavelength,
      color,
      window: ranges[i],
      active: true,
      coefficient: 1,
      family: "linear",
      inverted: false,
    })),
    rdefs: { defaultT: 0, defaultZ: Math.floor(grid.size[2] / 2), model: channels.length > 1 ? "color" : "greyscale" },
  };
}
