// The settings in an output's metadata. They come from the stored job, so any run that finishes it writes the same.

import { formatRanges } from "../../base/format.js";
import { ascending } from "../../base/math.js";
import { OPTION_ENTRIES } from "../../options/options.js";
import type { StoredJob } from "../../output/state/stored-job.js";
import type { Brightness, SideInput } from "../../output/volume/job.js";
import type { JsonObject } from "../../storage/io/json.js";
import { SIDE_INPUTS } from "../brightness/wanted.js";

const SIDE_INPUT_NAMES: Readonly<Record<SideInput, string>> = {
  "flat field": "flatField",
  "dark field": "darkField",
  "intensity coefficients": "intensityCoefficients",
  "intensity adjustments": "intensityAdjustments",
};

function brightnessOf({ sideInputs, sideFiles, gains, illuminations, fades, shadings }: Brightness): JsonObject {
  const corrections = SIDE_INPUTS.flatMap((kind) =>
    sideInputs[kind] === undefined
      ? []
      : [[SIDE_INPUT_NAMES[kind], { files: sideFiles?.[kind], digest: sideInputs[kind] }]],
  );
  return {
    ...Object.fromEntries(corrections),
    gainsAndOffsets: gains,
    illuminationsBySharpness: illuminations,
    illuminationFades: fades,
    estimatedFlatFields: shadings,
  };
}

export function recordedSettings({ job, identity }: StoredJob): JsonObject {
  const options = OPTION_ENTRIES.flatMap(([name, { effect, record }]) =>
    typeof effect === "function" ? [[name, record ? record(identity.asked[name]) : effect(job)]] : [],
  );
  const setups = ascending(Object.values(identity.views).flatMap((volume) => volume.setups));
  return {
    ...Object.fromEntries(options),
    setups: formatRanges(setups),
    ...(job.brightness && brightnessOf(job.brightness)),
  };
}
