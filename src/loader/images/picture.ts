import { ONE } from "../../geometry/vector.js";
import { describeImage } from "../../storage/picture/array.js";
import type { StoredImage } from "./stored-image.js";

/** Describes a PNG or JPEG file, which holds one image. */
export async function pictureImages(path: string): Promise<StoredImage[]> {
  const { size, dataType, channels, timepoints } = await describeImage(path);
  const levelsOf: StoredImage["levelsOf"] = async (channel, timepoint) => [
    { factors: ONE, address: { format: "image", path, channel, timepoint } },
  ];
  return [{ name: path, paths: [path], size, dataType, channels, timepoints, levelsOf }];
}
