// Imaris 5.5 files: HDF5 with a group for each level, time point and channel, and numbers written as text.

import { FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { inSeconds } from "../../base/time-units.js";
import { AXES, perAxis, type Vec3 } from "../../geometry/vector.js";
import { missingArray } from "../../storage/array/chunked-array.js";
import { openArray } from "../../storage/formats/array-formats.js";
import { badField } from "../../storage/io/json.js";
import { parseDecimal } from "../../storage/io/text.js";
import type { ChannelInfo, LevelEntry } from "../catalog/catalog.js";
import { checkViewCount, type Placing, type StoredImage } from "../images/stored-image.js";
import { factorsFromSizes, openHdf5Node, spatial, type TreeNode } from "../images/tree.js";

export function imarisVolumeKey(level: number, timepoint: number, channel: number): string {
  return `DataSet/ResolutionLevel ${level}/TimePoint ${timepoint}/Channel ${channel}`;
}

function textOf(node: TreeNode | undefined, name: string): string | undefined {
  const value = node?.attributes[name];
  return value === undefined ? undefined : [value].flat().join("").replaceAll("\0", "").trim() || undefined;
}

/** Three numbers, or undefined if none is there. Some converters write a decimal comma, which cannot be misread here. */
function vectorOf(node: TreeNode | undefined, names: readonly string[]): Vec3 | undefined {
  const texts = names.map((name) => textOf(node, name));
  if (!node || texts.includes(undefined)) return undefined;
  return perAxis((axis) => {
    const value = parseDecimal(texts[axis]?.replace(",", ".") ?? "");
    if (value === undefined) throw badField(node.file, names[axis], "a number", texts[axis]);
    return value;
  });
}

/** Arrays are padded to whole chunks, so each is cut to the size that its group states. */
export async function imarisLevels(path: string, channel: number, timepoint: number): Promise<LevelEntry[]> {
  const sizes: Vec3[] = [];
  for (;;) {
    const group = await openHdf5Node(path, imarisVolumeKey(sizes.length, timepoint, channel));
    const shape = (await group?.child("Data"))?.array?.shape;
    if (!group || !shape) break;
    const stored = spatial(shape, "zyx", 1);
    const size = vectorOf(group, ["ImageSizeX", "ImageSizeY", "ImageSizeZ"]) ?? stored;
    if (!AXES.every((axis) => Number.isInteger(size[axis]) && size[axis] > 0 && size[axis] <= stored[axis])) {
      throw badField(group.file, "ImageSizeX, Y and Z", `whole numbers up to ${stored.join(", ")}`, size);
    }
    sizes.push(size);
  }
  if (sizes.length === 0) throw missingArray(`${path}/${imarisVolumeKey(0, timepoint, channel)}/Data`);
  return factorsFromSizes(sizes).map((factors, level) => ({
    factors,
    address: {
      format: "hdf5",
      path,
      dataset: `${imarisVolumeKey(level, timepoint, channel)}/Data`,
      crop: sizes[level],
    },
  }));
}

/** The extents are the outer faces of the outermost voxels. */
function placingOf(info: TreeNode | undefined, size: Vec3): Placing {
  const [low, high] = ["ExtMin", "ExtMax"].map((name) => vectorOf(info, [`${name}0`, `${name}1`, `${name}2`]));
  if (!low || !high) return {};
  const [width, height, depth] = perAxis((axis) => Number(((high[axis] - low[axis]) / size[axis]).toPrecision(12)));
  const voxelSize: Vec3 = [width, height, depth || width];
  if (!voxelSize.every((side) => side > 0)) return {};
  return { voxelSize, unit: textOf(info, "Unit") ?? "um", origin: perAxis((axis) => low[axis] + voxelSize[axis] / 2) };
}

function channelOf(info: TreeNode | undefined): ChannelInfo {
  const [name, parts] = [textOf(info, "Name"), textOf(info, "Color")?.split(/\s+/).map(Number)];
  const isColor = parts?.length === 3 && parts.every((part) => part >= 0 && part <= 1);
  return {
    name: name === "(name not specified)" ? undefined : name,
    emissionWavelength: Number.parseFloat(textOf(info, "LSMEmissionWavelength") ?? "") || undefined,
    color: isColor
      ? Buffer.from(parts.map((part) => Math.round(255 * part)))
          .toString("hex")
          .toUpperCase()
      : undefined,
  };
}

/** Imaris states when each time point began, as `2024-05-17 09:30:00.000`. This is the mean step in seconds. */
function timeStepOf(info: TreeNode | undefined, timepoints: number): number | undefined {
  const timeOf = (number: number): number => Date.parse(`${textOf(info, `TimePoint${number}`)?.replace(" ", "T")}Z`);
  return inSeconds((timeOf(timepoints) - timeOf(1)) / (timepoints - 1), "ms");
}

/** The image of an HDF5 file, if that is an Imaris file. */
export async function readImaris(path: string): Promise<StoredImage | undefined> {
  const finest = await openHdf5Node(path, "DataSet/ResolutionLevel 0");
  if (!finest) return undefined;
  const countIn = async (group: TreeNode | undefined, prefix: string): Promise<number> =>
    ((await group?.names()) ?? []).filter((name) => name.startsWith(prefix)).length;
  const timepoints = await countIn(finest, "TimePoint ");
  const channelCount = await countIn(await finest.child("TimePoint 0"), "Channel ");
  if (channelCount === 0) {
    const problem = `it has ${formatCount(timepoints, "time point")} and no channel`;
    throw new FuseError("BAD_INPUT", `${path}: ${problem}. Convert the image to an Imaris file again.`);
  }
  checkViewCount(path, channelCount * timepoints);
  const { size, dataType } = (await openArray((await imarisLevels(path, 0, 0))[0].address)).layout;
  const channels: ChannelInfo[] = [];
  for (let c = 0; c < channelCount; c++) channels.push(channelOf(await openHdf5Node(path, `DataSetInfo/Channel ${c}`)));
  return {
    ...{ name: path, paths: [path], size, dataType, channels, timepoints },
    ...placingOf(await openHdf5Node(path, "DataSetInfo/Image"), size),
    timeStep: timeStepOf(await openHdf5Node(path, "DataSetInfo/TimeInfo"), timepoints),
    levelsOf: (channel, timepoint) => imarisLevels(path, channel, timepoint),
  };
}
