import type { DataType } from "../../base/data-type.js";
import { commonType, isFloat } from "../../base/data-type.js";
import type { Catalog } from "../../loader/catalog.js";
import { fusionChoice } from "../fusion-choice.js";
import type { Brightness, Grid, Job, Numerics } from "../job.js";
import { packedLayout } from "../pack/layout.js";
import { storedArrayOfView } from "../sample/read.js";
import type { Given, Settings } from "../settings.js";
import { describeChannels, timeStepOf } from "./channels.js";
import { layOut } from "./layout.js";
import { levelFactors } from "./levels.js";
import type { Selection } from "./selection.js";
import type { InputView } from "./survey.js";

/** A flat field or a gain lifts dim voxels above the range of the camera, and 8 bits leave no room for that. */
const WIDER_TYPES: Readonly<Partial<Record<DataType, DataType>>> = { uint8: "uint16", int8: "int16" };

/** Whether the corrections of brightness can make a voxel brighter. */
export function raisesValues(brightness: Brightness | undefined): boolean {
  return (
    brightness?.gains !== undefined || Object.keys(brightness?.sideInputs ?? {}).some((kind) => kind !== "dark field")
  );
}

export function numericsOf(
  given: Given,
  views: readonly InputView[],
  { combinesViews, isCorrected }: { readonly combinesViews: boolean; readonly isCorrected: boolean },
): Numerics {
  const { nonRigid, interpolation, ignoreZeros, masks, maskOffset, minIntensity, maxIntensity } = given;
  const named = given.fusion === undefined ? undefined : fusionChoice(given.fusion).get(undefined);
  const types = views.map((view) => storedArrayOfView(view).layout.dataType);
  const stored = commonType(types);
  const wider = isCorrected && !minIntensity && !maxIntensity ? WIDER_TYPES[stored] : undefined;
  return {
    dataType: given.dtype ?? (masks ? "uint8" : (wider ?? stored)),
    ignoreNaN: (types.some(isFloat) && (combinesViews || masks) && !maskOffset) || undefined,
    // A blend of two labels would be a third.
    fusion: named ?? (interpolation === "nearest" ? "closest" : "blend"),
    ...{ interpolation, nonRigid, ignoreZeros, masks, maskOffset },
    blendRange: given.blendRange ?? [40, 40, 40],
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
  const { given, format, compression } = settings;
  const layout = layOut({
    size: grid.size,
    volumes: selection.channels.length * selection.timepoints.length,
    dataType: numerics.dataType,
    ...(packedLayout(format, grid, given) ?? {
      factors: levelFactors(grid, given.levels),
      block: given.block,
      shard: given.shard ?? (format === "ome-zarr" ? "auto" : "none"),
    }),
  });
  const channels = describeChannels(catalog, selection.channels, given, numerics.dataType, paddedChannels);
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
