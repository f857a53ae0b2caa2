import { commonType, DATA_TYPES, type DataType, isFloat } from "../../base/data-type.js";
import { badOption } from "../../base/errors.js";
import { fusionChoice } from "../../options/fusion-choice.js";
import type { Options } from "../../options/options.js";
import type { Brightness, Numerics } from "../../output/volume/job.js";
import { storedArrayOfView } from "../sample/read.js";
import type { InputView } from "../views/placement.js";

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
