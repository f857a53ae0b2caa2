// What the readers of TIFF, PNG and JPEG files have in common.

import type { DataType } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import type { Axis, Vec3 } from "../../geometry/vector.js";
import { withReader } from "../io/read.js";
import type { Reader } from "../store/store.js";

export interface ChannelLabel {
  readonly name?: string;
  /** The colour is six hexadecimal digits, RRGGBB. */
  readonly color?: string;
  /** The wavelength is in nanometers. */
  readonly emissionWavelength?: number;
}

export interface Calibration {
  readonly voxelSize: Vec3;
  readonly unit: string;
  /** It is −1 along an axis whose step is negative, and 1 along the others. It is absent if all are 1. */
  readonly directions?: Vec3;
  /** The axes whose side is not stated, and is taken from another. */
  readonly assumedAxes?: readonly Axis[];
}

/** One image of a file: a 3D array for each channel and time point. */
export interface TileImage {
  readonly size: Vec3;
  readonly dataType: DataType;
  readonly channels: readonly ChannelLabel[];
  readonly timepoints: number;
  readonly calibration?: Calibration;
}

export const UNLABELLED: ChannelLabel = {};
export const RGB: readonly ChannelLabel[] = [
  { name: "red", color: "FF0000" },
  { name: "green", color: "00FF00" },
  { name: "blue", color: "0000FF" },
];

const RESAVE = "Open it in Fiji and save it as TIFF.";

export function unsupported(path: string, problem: string, advice = RESAVE): FuseError {
  return new FuseError("UNSUPPORTED", `${path}: ${problem}. ${advice}`);
}

export function missingTile(path: string, role = "the tile"): FuseError {
  return new FuseError("MISSING_INPUT", `${path}: ${role} does not exist. Restore it, or correct its name.`);
}

/** Like `withReader`, for a file that must exist. */
export async function withTile<T extends object>(path: string, use: (reader: Reader) => Promise<T>): Promise<T> {
  const result = await withReader(path, use);
  if (!result) throw missingTile(path);
  return result;
}

export function checkVolume(
  path: string,
  image: Pick<TileImage, "channels" | "timepoints">,
  channel: number,
  timepoint: number,
): void {
  if (channel < image.channels.length && timepoint < image.timepoints) return;
  const held = `${formatCount(image.channels.length, "channel")} and ${formatCount(image.timepoints, "time point")}`;
  const problem = `it has no channel ${channel} at time point ${timepoint}, only ${held}`;
  throw new FuseError("BAD_INPUT", `${path}: ${problem}. If the file was replaced, open the dataset again.`);
}
