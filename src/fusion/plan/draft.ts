import { commonType, DATA_TYPES, type DataType, isFloat } from "../../base/data-type.js";
import { badOption } from "../../base/errors.js";
import { formatList } from "../../base/format.js";
import { withAxis } from "../../geometry/vector.js";
import type { Catalog } from "../../loader/catalog/catalog.js";
import { fusionChoice } from "../../options/fusion-choice.js";
import type { Options } from "../../options/options.js";
import type { Selection } from "../../options/selection.js";
import { outputFormat } from "../../output/formats/table.js";
import { type Brightness, type Grid, type Job, type Numerics, PROJECTION_KINDS } from "../../output/volume/job.js";
import { layOut } from "../../output/volume/layout.js";
import { storedArrayOfView } from "../sample/read.js";
import type { InputView } from "../views/placement.js";
import { describeChannels, timeStepOf } from "./channels.js";
import { areRgb } from "./colour.js";
import type { InputDefaults } from "./decisions.js";
import type { Settings } from "./settings.js";

/** A flat field or a gain lifts dim voxels above the range of the camera, and 8 bits leave no room for that. */
const WIDER_TYPES: Readonly<Partial<Record<DataType, DataType>>> = { uint8: "uint16", int8: "int16" };

const WHITE = 255;

function checkBackground(value: number, dataType: DataType): void {
  // The kernels pass it as a float32.
  const [least, most] = [Math.max(DATA_TYPES[dataType].min, -(2 ** 24)), Math.min(DATA_TYPES[dataType].max, 2 ** 24)];
  if (!isFloat(dataType) && !(Number.isInteger(value) && value >= least && value <= most))
    throw badOption(
      `--background must be a whole number from ${least} to ${most} for ${dataType}, found ${value}. Change it, or --dtype.`,
    );
}

/** Whether the corrections of brightness can make a voxel brighter. */
export function raisesValues(brightness: Brightness | undefined): boolean {
  return (
    brightness?.gains !== undefined ||
    brightness?.shadings !== undefined ||
    Object.keys(brightness?.sideInputs ?? {}).some((kind) => kind !== "dark field")
  );
}

export function numericsOf(
  options: Options,
  views: readonly InputView[],
  {
    combinesViews,
    isCorrected,
    isBrightField,
  }: { readonly combinesViews: boolean; readonly isCorrected: boolean; readonly isBrightField?: boolean },
): Numerics {
  const { nonRigid, interpolation, ignoreZeros, masks, maskOffset, minIntensity, maxIntensity } = options;
  const named = options.fusion === undefined ? undefined : fusionChoice(options.fusion).get(undefined);
  const types = views.map((view) => storedArrayOfView(view).layout.dataType);
  const stored = commonType(types);
  const wider = isCorrected && !minIntensity && !maxIntensity ? WIDER_TYPES[stored] : undefined;
  const dataType = options.dtype ?? (masks ? "uint8" : (wider ?? stored));
  const background = options.background ?? (isBrightField && dataType === "uint8" && !masks ? WHITE : undefined);
  if (background) checkBackground(background, dataType);
  return {
    dataType,
    background: background || undefined,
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
  whole: Grid,
  numerics: Numerics,
  { options, paddedChannels }: Pick<InputDefaults<InputView>, "options" | "paddedChannels">,
): Job {
  const { format, compression } = settings;
  const { dataTypes } = outputFormat({ format });
  if (dataTypes?.includes(numerics.dataType) === false)
    throw badOption(`${format} cannot hold ${numerics.dataType}. Choose one of ${formatList(dataTypes)} with --dtype.`);
  const isRgb = numerics.dataType === "uint8" && areRgb(catalog, selection.channels);
  if (compression.jpegQuality && !isRgb)
    throw badOption(
      `${catalog.path}: --compression jpeg needs the three channels of 8-bit RGB. Leave it out, or keep the type with --dtype uint8.`,
    );
  const kind = PROJECTION_KINDS.find((each) => options.project?.startsWith(each));
  const grid = kind ? { ...whole, size: withAxis(whole.size, 2, 1) } : whole;
  const layout = layOut({
    size: grid.size,
    volumes: selection.channels.length * selection.timepoints.length,
    dataType: numerics.dataType,
    ...outputFormat({ format }).layout(grid, options, numerics.dataType),
  });
  const channels = describeChannels(catalog, selection.channels, options, numerics.dataType, paddedChannels);
  const { timepoints } = selection;
  return {
    format,
    compression,
    ...numerics,
    projection: kind && { kind, depth: whole.size[2] },
    isRgb: isRgb || undefined,
    grid,
    ...layout,
    channels,
    timepoints,
    timeStep: timeStepOf(catalog, timepoints),
  };
}
