// The metadata that all formats share.
import { packageVersion } from "../../runtime/version.js";
import type { JsonObject } from "../../storage/io/json.js";
import type { Job } from "../volume/job.js";
import type { ImageDetails } from "./format.js";

/** The version and the settings that made an output. */
export function provenance(job: Job, { source, settings }: ImageDetails): JsonObject {
  const { grid, channels, timeStep } = job;
  return {
    version: packageVersion(),
    input: source,
    settings: { ...settings, intensityRanges: channels.map(({ range }) => range ?? null), timeStepSeconds: timeStep },
    grid: { worldOrigin: grid.origin, worldStep: grid.step, size: grid.size, reason: grid.reason },
  };
}

/** Names, colours and display ranges of the channels. */
export function omero(
  { channels, grid }: Pick<Job, "channels" | "grid">,
  { ranges }: Pick<ImageDetails, "ranges">,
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
