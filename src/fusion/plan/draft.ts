import { commonType, type DataType, isFloat } from "../../base/data-type.js";
import type { Catalog } from "../../loader/catalog/catalog.js";
import { fusionChoice } from "../../options/fusion-choice.js";
import type { Options } from "../../options/options.js";
import type { Selection } from "../../options/selection.js";
import { outputFormat } from "../../output/formats/table.js";
import type { Brightness, Grid, Job, Numerics } from "../../output/volume/job.js";
import { layOut } from "../../output/volume/layout.js";
import { storedArrayOfView } from "../sample/read.js";
import type { InputView } from "../views/placement.js";
import { describeChannels, timeStepOf } from "./channels.js";
import type { Settings } from "./settings.js";

/** A flat field or a gain lifts dim voxels above the range of the camera, and 8 bits leave no room for that. */
const WIDER_TYPES: Readonly<Partial<Record<DataType, DataType>>> = { uint8: "uint16", int8: "int16" };

/** Whether the corrections of brightness can make a voxel brighter. */
export function raisesValues(brightness: Brightness | undefined): boolean {
  return (
    brightness?.gains !== undefined || Object.keys(brightness?.sideInputs ?? {}).some((kind) => kind !== "dark field")
  );
}

export function numericsOf(
  options: Options,
  views: readonly InputView[],
  { combinesViews, isCorrected }: { readonly combinesViews: boolean; readonly isCorrected: boolean },
): Numerics {
  const { nonRigid, interpolation, ignoreZeros, masks, maskOffset, minIntensity, maxIntensity } = options;
  const named = options.fusion === undefined ? undefined : fusionChoice(options.fusion).get(undefined);
  const types = views.map((view) => storedArrayOfView(view).layout.dataType);
  const stored = commonType(types);
  const wider = isCorrected && !minIntensity && !maxIntensity ? WIDER_TYPES[stored] : undefined;
  return {
    dataType: options.dtype ?? (masks ? "uint8" : (wider ?? stored)),
    ignoreNaN: (types.some(isFloat) && (combinesViews || masks) && !maskOffset) || undefined,
    // Labels are not blended, because a blend of two labels would be a third label.
    fusion: named ?? (interpolation === "nearest" ? "closest" : "blend"),
    ...{ interpolation, nonRigid, ignoreZeros, masks, maskOffset },
    blendRange: options.blendRange ?? [40, 40, 40],
  };
}

/** The job that these settings ask for, with every default filled in. */
export function draftJob(
  settings: Settings,
  catalog: Catalog,
  selection: Selection,
  grid: Grid,
  numerics: Numerics,
  paddedChannels: ReadonlySet<number>,
): Job {
  const { options, format, compression } = settings;
  const layout = layOut({
    size: grid.size,
    volumes: selection.channels.length * selection.timepoints.length,
    dataType: numerics.dataType,
    ...outputFormat({ format }).layout(grid, options),
  });
  const channels = describeChannels(catalog, selection.channels, options, numerics.dataType, paddedChannels);
  const { timepoints } = selection;
  return {
    format,
    compression,
    ...numerics,
    grid,
    ...layout,
    channels,
    timepoints,
    timeStep: timeStepOf(catalog, timepoints),
  };
}
