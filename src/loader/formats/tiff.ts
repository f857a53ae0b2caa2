import { perAxis } from "../../geometry/vector.js";
import type { TiffSeries } from "../../storage/tiff/series.js";
import { type StoredImage, selectVolume, unitRatio } from "./stored-image.js";

function imageOfSeries(path: string, found: TiffSeries): StoredImage {
  const { series, size, dataType, channels, timepoints, calibration, position, files, levels } = found;
  const ratio = unitRatio(position?.unit, calibration?.unit);
  return {
    name: series > 0 ? `${path} (series ${series})` : path,
    paths: files,
    series,
    size,
    dataType,
    channels,
    timepoints,
    voxelSize: calibration?.voxelSize,
    unit: calibration?.unit,
    notice: found.notice,
    timeStep: found.timeStep,
    // Without a voxel size, a stage position cannot be turned into voxels.
    origin: position && calibration && perAxis((axis) => position.at[axis] * ratio),
    levelsOf: async (channel, timepoint) => selectVolume(levels, channel, timepoint),
  };
}

/** The images of a TIFF, or of the files of a pattern stacked along z. */
export async function tiffImages(path: string, isGrouped = false): Promise<StoredImage[]> {
  const { describeSeries } = await import("../../storage/tiff/series.js");
  return (await describeSeries(path, isGrouped)).map((series) => imageOfSeries(path, series));
}
