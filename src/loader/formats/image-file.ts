// The images in one file. The content decides the format, since suffixes vary and mislead.
import { FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { ONE, perAxis } from "../../geometry/vector.js";
import { corrupt, withReader } from "../../storage/store.js";
import type { TiffSeries } from "../../storage/tiff/series.js";
import { type StoredImage, selectVolume, unitRatio } from "./stored-image.js";

export type FileKind = "tiff" | "picture" | "hdf5" | "companion";

const SIGNATURES: readonly (readonly [FileKind, RegExp])[] = [
  ["tiff", /^(49492[ab]00|4d4d002[ab])/],
  ["picture", /^(89504e47|ffd8ff)/],
  // HDF5 may follow a block of the user's.
  ["hdf5", /^(.{1024}|.{2048}|.{4096})?894844460d0a1a0a/],
];

/** The first bytes of a file, or undefined if it does not exist. */
export function readHead(path: string): Promise<Buffer | undefined> {
  return withReader(path, async (reader) =>
    Buffer.from(await reader.read(0, new Uint8Array(Math.min(reader.size, 4096)))),
  );
}

export function imageKindOf(head: Buffer): FileKind | undefined {
  const hex = head.toString("hex");
  const isCompanion = /^[^<]{0,8}(<[?!][^<]*)*<(\w+:)?OME[\s>]/.test(head.toString("latin1").replaceAll("\0", ""));
  return SIGNATURES.find(([, signature]) => signature.test(hex))?.[0] ?? (isCompanion ? "companion" : undefined);
}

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

async function pictureImage(path: string): Promise<StoredImage> {
  const { size, dataType, channels, timepoints } = await (await import("../../storage/image.js")).describeImage(path);
  return {
    ...{ name: path, paths: [path], size, dataType, channels, timepoints },
    levelsOf: async (channel, timepoint) => [{ factors: ONE, address: { format: "image", path, channel, timepoint } }],
  };
}

/** The images of a TIFF, PNG, JPEG or Imaris file. `advice` is for a file of another kind. */
export async function imagesInFile(path: string, advice: string): Promise<StoredImage[]> {
  const head = await readHead(path);
  if (!head) {
    const way = "Restore it, or give its folder with --data.";
    throw new FuseError("MISSING_INPUT", `${path}: there is no such file. ${way}`);
  }
  if (head.length < 4) throw corrupt(path, `it has ${formatCount(head.length, "byte")}`);
  const kind = imageKindOf(head);
  if (kind === "tiff" || kind === "companion") return tiffImages(path);
  if (kind === "picture") return [await pictureImage(path)];
  const imaris = kind && (await (await import("./imaris.js")).readImaris(path));
  if (imaris) return [imaris];
  throw new FuseError("UNSUPPORTED", `${path}: it is not a TIFF, PNG or JPEG file. ${advice}`);
}
