import { parseUnit, unitRatio } from "../../base/units.js";
import { perAxis, sameVector, scaleVector } from "../../geometry/vector.js";
import type { TiffSeries } from "../../storage/tiff/series.js";
import type { Stack } from "../../storage/tiff/stack.js";
import { assumedSides, type Placing, type StoredImage, selectVolume } from "./stored-image.js";

/** Returns the place and the voxel size that a TIFF's or an OME description gives to an image. */
export function placingOfStack({ calibration, positions }: Stack): Placing {
  const stated = [...(positions ?? [])];
  // Without a voxel size, a stage position cannot be turned into voxels.
  const origins = (calibration ? stated : []).map(([, { at, unit }]) =>
    perAxis((axis) => at[axis] * unitRatio(unit, calibration?.unit)),
  );
  const moves = origins.some((origin) => !sameVector(origin, origins[0]));
  return {
    voxelSize: calibration?.voxelSize,
    unit: calibration?.unit,
    directions: calibration?.directions,
    origin: origins[0],
    stage:
      !calibration && parseUnit(stated[0]?.[1].unit)
        ? scaleVector(stated[0][1].at, unitRatio(stated[0][1].unit, "micrometer"))
        : undefined,
    // A time point that states no position is where the stage was last.
    originOf: moves
      ? (_channel, timepoint) =>
          origins[
            Math.max(
              0,
              stated.findLastIndex(([time]) => time <= timepoint),
            )
          ]
      : undefined,
    keepsPlaneOrder: true,
  };
}

function imageOfSeries(path: string, found: TiffSeries): StoredImage {
  const { series, size, dataType, channels, timepoints, stack, files, levels, hasVolume } = found;
  const { warning, timeStep, wasMisread, calibration } = stack;
  const notice =
    [stack.notice, assumedSides(path, size, calibration?.assumedAxes)].filter(Boolean).join(" ") || undefined;
  return {
    ...placingOfStack(stack),
    ...{ series, size, dataType, channels, timepoints, hasVolume, notice, warning, timeStep, wasMisread },
    name: series > 0 ? `${path} (series ${series})` : path,
    paths: files,
    levelsOf: async (channel, timepoint) => selectVolume(levels, channel, timepoint),
  };
}

/** The images of a TIFF, or of the files of a pattern stacked along z. */
export async function tiffImages(path: string, isGrouped = false, pagesOnly = false): Promise<StoredImage[]> {
  const { describeSeries } = await import("../../storage/tiff/series.js");
  return (await describeSeries(path, isGrouped, pagesOnly)).map((series) => imageOfSeries(path, series));
}
