// An image that describes itself, as opposed to a view of an XML: its own metadata gives its size, channels and place.

import type { DataType } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { formatCount, formatNumber } from "../../base/format.js";
import { isUsualUnit, parseUnit, unitRatio } from "../../base/units.js";
import { type Affine, scaling } from "../../geometry/affine.js";
import { type Axis, ONE, perAxis, sharing, type Vec3 } from "../../geometry/vector.js";
import { displayLocation } from "../../storage/store/location.js";
import type { Catalog, ChannelInfo, ImageSource, LevelEntry, Setup, ViewEntry } from "../catalog/catalog.js";

const MAX_VIEWS = 2_000_000;

export interface Placing {
  /** The voxel size is in `unit`. */
  readonly voxelSize?: Vec3;
  readonly unit?: string;
  /** The centre of voxel 0, in `unit`, where the file states it. */
  readonly origin?: Vec3;
  /** The stage position in micrometers of an image without a voxel size, which can place it once that is given. */
  readonly stage?: Vec3;
  /** Gives the origin of each volume, where they differ. */
  readonly originOf?: (channel: number, timepoint: number) => Vec3 | undefined;
  /** It is −1 along an axis on which the voxels run backwards. By default all are 1. */
  readonly directions?: Vec3;
  /** True if z is the stage's, whose sign says how stacks lie to each other, and not which way up the specimen is. */
  readonly keepsPlaneOrder?: boolean;
}

/** A pyramid for each channel and time point. */
export interface StoredImage extends Placing {
  /** The name that messages use. */
  readonly name: string;
  /** The files or folders that hold it. */
  readonly paths: readonly string[];
  /** Its number in a file of several. */
  readonly series?: number;
  readonly size: Vec3;
  readonly dataType: DataType;
  /** Set where the channels may differ in type. `dataType` is then that of the first. */
  readonly typeOf?: (channel: number) => DataType;
  readonly channels: readonly ChannelInfo[];
  readonly timepoints: number;
  /** What had to be assumed about the image. */
  readonly notice?: string;
  /** What is left out of the image. */
  readonly warning?: string;
  /** The time step is in seconds. */
  readonly timeStep?: number;
  readonly holdsLabels?: boolean;
  /** True if numerics 1 gave the image another size or place. */
  readonly wasMisread?: boolean;
  /** Whether any plane of a volume was written. It is absent if all were. */
  readonly hasVolume?: (channel: number, timepoint: number) => boolean;
  /** The channel and the time point are indices from 0. */
  levelsOf(channel: number, timepoint: number): Promise<LevelEntry[]>;
}

/** The levels of one channel and time point of arrays that hold them all. */
export function selectVolume(levels: readonly LevelEntry[], channel?: number, timepoint?: number): LevelEntry[] {
  return levels.map((level) => ({ ...level, address: { ...level.address, channel, timepoint } }));
}

/** Converts steps and an origin that have a unit for each axis into the unit of x. A step may be negative. */
export function inOneUnit(steps: Vec3, origin: Vec3 | undefined, units: readonly unknown[]): Placing {
  const names = [0, 1, 2].map((axis) => (typeof units[axis] === "string" && units[axis]) || undefined);
  const known = parseUnit(names[0]);
  const unit = known && !isUsualUnit(known) ? "micrometer" : names[0];
  const convert = (lengths: Vec3): Vec3 => perAxis((axis) => lengths[axis] * unitRatio(names[axis] ?? names[0], unit));
  const directions = perAxis((axis) => Math.sign(steps[axis]));
  return {
    voxelSize: convert(perAxis((axis) => Math.abs(steps[axis]))),
    origin: origin && convert(origin),
    unit,
    directions,
  };
}

/** The same image with voxels of another size, in micrometers. A position in physical units stays where it is. */
export function withVoxelSize(image: StoredImage, voxelSize: Vec3): StoredImage {
  const { unit, origin, originOf, stage } = image;
  const convert = (at: Vec3 | undefined): Vec3 | undefined =>
    at &&
    perAxis(
      (axis) =>
        at[axis] * (parseUnit(unit) ? unitRatio(unit, "micrometer") : voxelSize[axis] / (image.voxelSize?.[axis] ?? 1)),
    );
  return {
    ...image,
    voxelSize,
    unit: "micrometer",
    notice: undefined,
    origin: convert(origin) ?? stage,
    originOf: originOf && ((channel, timepoint) => convert(originOf(channel, timepoint))),
  };
}

/** The world of such images is their own physical space. */
export function physicalTransform(
  { voxelSize = ONE, origin = [0, 0, 0], directions = ONE }: Placing,
  ratio = 1,
): Affine {
  return scaling(
    perAxis((axis) => voxelSize[axis] * directions[axis] * ratio),
    perAxis((axis) => origin[axis] * ratio + 0),
  );
}

export function describeExtent({ channels, timepoints }: Pick<StoredImage, "channels" | "timepoints">): string {
  return `${formatCount(channels.length, "channel")} and ${formatCount(timepoints, "time point")}`;
}

export function checkViewCount(path: string, views: number): void {
  if (views <= MAX_VIEWS) return;
  const problem = `it has ${formatNumber(views)} views, past the limit of ${formatNumber(MAX_VIEWS)}`;
  throw new FuseError("BAD_INPUT", `${path}: ${problem}. Split the dataset.`);
}

export interface PlacedImage {
  readonly tile: number;
  /** The id of its first channel. */
  readonly firstChannel: number;
  transformOf(channel: number, timepoint: number): Affine;
  /** An image that cannot be opened has a placeholder, which fails when it is asked for its levels. */
  readonly image: Omit<StoredImage, "size" | "dataType"> & Partial<StoredImage>;
}

/** What is kept of an image to find the voxels of one setup, which is its channel `index`. */
interface SetupSource extends Pick<PlacedImage["image"], "paths" | "dataType" | "levelsOf"> {
  readonly index: number;
}

function imageSourceOf(sources: readonly SetupSource[]): ImageSource {
  return {
    paths: [...new Set(sources.flatMap(({ paths }) => paths))],
    filesOf: async ({ setup }) => sources[setup.id].paths,
    statedType: async ({ setup }) => sources[setup.id].dataType,
    levelsOf: ({ setup, timepoint }) => sources[setup.id].levelsOf(sources[setup.id].index, timepoint),
  };
}

/** A setup for each channel of each image, in that order. */
export function viewsOfImages(
  path: string,
  placed: readonly PlacedImage[],
): Pick<Catalog, "views" | "images" | "wasMisread"> {
  checkViewCount(
    path,
    placed.reduce((sum, { image }) => sum + image.channels.length * image.timepoints, 0),
  );
  const sources: SetupSource[] = [];
  const views: ViewEntry[] = [];
  let last: Setup | undefined;
  for (const { tile, firstChannel, transformOf, image } of placed) {
    const { unit, channels, timepoints, paths, dataType, holdsLabels, levelsOf } = image;
    const [size, voxelSize] = [
      image.size && sharing(image.size, last?.size),
      image.voxelSize && sharing(image.voxelSize, last?.voxelSize),
    ];
    for (const index of channels.keys()) {
      const channel = firstChannel + index;
      last = {
        id: sources.length,
        channel,
        tile,
        angle: 0,
        illumination: 0,
        size,
        voxelSize,
        unit,
        ...(holdsLabels && { holdsLabels }),
      };
      sources.push({ index, paths, dataType: image.typeOf?.(index) ?? dataType, levelsOf });
      for (let timepoint = 0; timepoint < timepoints; timepoint++)
        views.push({ setup: last, timepoint, voxelToWorld: transformOf(index, timepoint) });
    }
  }
  return {
    views: views.sort((a, b) => a.timepoint - b.timepoint),
    images: imageSourceOf(sources),
    wasMisread: placed.some(({ image }) => image.wasMisread),
  };
}

/** Thousands of tiles may have the same fault, so only the first few warnings are given. */
export function warningsOfImages(images: readonly Pick<StoredImage, "warning">[]): string[] {
  const all = [...new Set(images.flatMap(({ warning }) => warning ?? []))];
  return all.length > 4
    ? [...all.slice(0, 3), `${formatCount(all.length - 3, "more image")} gave such a warning.`]
    : all;
}

/** Returns a notice if an image is more than one voxel long on an axis whose side it does not state. */
export function assumedSides(path: string, size: Vec3, axes: readonly Axis[] = []): string | undefined {
  const names = axes.filter((axis) => size[axis] > 1).map((axis) => "xyz"[axis]);
  return names.length > 0
    ? `${displayLocation(path)} states no usable voxel size along ${names.join(" and ")}, so that of another axis is taken.`
    : undefined;
}
