import { formatRanges } from "../../base/format.js";
import { ascending } from "../../base/math.js";
import type { Identity, StoredJob } from "../../output/state/stored-job.js";
import type { Brightness, SideInput } from "../../output/volume/job.js";
import type { JsonObject } from "../../storage/io/json.js";
import { SIDE_INPUTS } from "../brightness/wanted.js";
import { OPTION_ENTRIES } from "../options/options.js";

// The settings in an output's metadata. They come from the stored job alone, so any run that finishes it writes the same.

const SELECTIONS = ["tile", "angle", "illumination"] as const;
const SIDE_INPUT_NAMES: Readonly<Record<SideInput, string>> = {
  "flat field": "flatField",
  "dark field": "darkField",
  "intensity coefficients": "intensityCoefficients",
  "intensity adjustments": "intensityAdjustments",
};

function selectionOf({ asked, views }: Identity): JsonObject {
  const setups = ascending(Object.values(views).flatMap((volume) => volume.setups));
  return {
    ...Object.fromEntries(SELECTIONS.map((name) => [name, asked[name] ?? "all"])),
    excludeView: asked.excludeView,
    boundingBox: asked.boundingBox,
    downsample: asked.downsample,
    setups: formatRanges(setups),
  };
}

function brightnessOf({ sideInputs, sideFiles, gains, illuminations }: Brightness): JsonObject {
  const corrections = SIDE_INPUTS.flatMap((kind) =>
    sideInputs[kind] === undefined
      ? []
      : [[SIDE_INPUT_NAMES[kind], { files: sideFiles?.[kind], digest: sideInputs[kind] }]],
  );
  return { ...Object.fromEntries(corrections), gainsAndOffsets: gains, illuminationsBySharpness: illuminations };
}

export function recordedSettings({ job, identity }: StoredJob): JsonObject {
  const effects = OPTION_ENTRIES.flatMap(([name, { effect, isRecorded = true }]) =>
    typeof effect === "function" && isRecorded ? [[name, effect(job)]] : [],
  );
  return {
    ...Object.fromEntries(effects),
    ...selectionOf(identity),
    ...(job.brightness && brightnessOf(job.brightness)),
  };
}
