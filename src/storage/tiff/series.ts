// The images of a TIFF, of a multi-file OME-TIFF, or of a pattern of files that are stacked along z.

import { FuseError } from "../../base/errors.js";
import { formatCount, formatVector } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { ONE, type Vec3, withAxis } from "../../geometry/vector.js";
import type { ArrayAddress } from "../array/chunked-array.js";
import { displayLocation } from "../store/location.js";
import { corrupt } from "../store/read-errors.js";
import { openTiff, type Reading } from "./file.js";
import type { AxisRanks, Part, TiffImage } from "./image.js";
import { filesOfPattern } from "./pattern.js";
import { planeCount, planeIndex, type Stack } from "./stack.js";
import { checkVolume, type TileImage } from "./tile-image.js";

export interface TiffSeries extends TileImage {
  readonly series: number;
  readonly stack: Stack;
  /** Whether the description lists any plane of a volume. It is absent if it lists all planes. */
  readonly hasVolume?: (channel: number, timepoint: number) => boolean;
  /** The files that hold the image's planes. */
  readonly files: readonly string[];
  /** The levels, finest first. An address lacks only its `channel` and `timepoint`. */
  readonly levels: readonly { readonly factors: Vec3; readonly address: ArrayAddress }[];
}

/** One channel and time point. */
export interface TiffVolume {
  readonly image: TiffImage;
  readonly parts: readonly Part[];
  /** The index among a pixel's samples. */
  readonly sample: number;
  readonly metadataBytes: number;
}

function ranksOfVolume({ stack, channels }: TiffImage, channel: number, timepoint: number): AxisRanks {
  const c = Math.floor(channel / (channels.length / stack.extents.c));
  const [first, step] = [planeIndex(stack, { z: 0, c, t: timepoint }), planeIndex(stack, { z: 1, c: 0, t: 0 })];
  return { first, step, count: stack.extents.z };
}

function readingOf({ grouped, pagesOnly }: Pick<ArrayAddress, "grouped" | "pagesOnly">): Reading {
  return pagesOnly ? "pages" : grouped ? "alone" : "whole";
}

/** Every image that has planes, in the order of their series numbers. */
export async function describeSeries(path: string, grouped = false, pagesOnly = false): Promise<TiffSeries[]> {
  const group = grouped ? filesOfPattern(path) : undefined;
  const file = await openTiff(group?.[0] ?? path, readingOf({ grouped, pagesOnly }));
  const images = await mapConcurrent(Array(file.count).keys(), (series) => file.image(series));
  const [firstWritten, unwritten] = [images.find(Boolean), images.filter((image) => !image).length];
  if (!firstWritten) throw corrupt(path, "it has none of the pages that its description speaks of");
  const leftOut = `${formatCount(unwritten, "image")} of the ${file.count} that ${displayLocation(path)} describes had no planes written, and cover nothing.`;
  return images.flatMap((image, series) => {
    if (!image) return [];
    const { size, dataType, channels, timepoints, calibration, stack, files, listsAny } = image;
    const levels = (group ? [ONE] : image.factors).map((factors, level) => ({
      factors,
      address: {
        format: "tiff",
        path,
        series,
        ...(level > 0 && { level }),
        ...(group && { grouped }),
        ...(pagesOnly && { pagesOnly }),
      } as const,
    }));
    const extent = { size: withAxis(size, 2, size[2] * (group?.length ?? 1)), dataType, channels, timepoints };
    return {
      ...extent,
      series,
      calibration,
      stack:
        unwritten > 0 && image === firstWritten
          ? { ...stack, warning: `${leftOut} ${stack.warning ?? ""}`.trim() }
          : stack,
      hasVolume:
        listsAny && ((channel: number, timepoint: number) => listsAny(ranksOfVolume(image, channel, timepoint))),
      files: group ?? files,
      levels,
    };
  });
}

async function volumeInFile(path: string, address: ArrayAddress): Promise<TiffVolume> {
  const { channel = 0, timepoint = 0, level = 0, flat } = address;
  const file = await openTiff(path, readingOf(address));
  const series = address.series ?? file.seriesIn(path);
  const image = await file.image(series);
  if (!image || level >= image.factors.length) {
    const problem = `it has no level ${level} of series ${series}, among its ${formatCount(file.count, "image")}`;
    throw new FuseError("BAD_INPUT", `${path}: ${problem}. If the file was replaced, open the dataset again.`);
  }
  const { stack, channels } = image;
  const samples = channels.length / stack.extents.c;
  checkVolume(path, flat ? { channels: channels.slice(0, samples), timepoints: 1 } : image, channel, timepoint);
  const ranks = flat ? { first: 0, step: 1, count: planeCount(stack) } : ranksOfVolume(image, channel, timepoint);
  return { image, parts: image.partsOf(ranks, level), sample: channel % samples, metadataBytes: file.bytes };
}

/** Of a pattern, only the first file is opened at once. */
export async function findVolume(address: ArrayAddress): Promise<TiffVolume> {
  if (!address.grouped) return volumeInFile(address.path, address);
  const files = filesOfPattern(address.path);
  const model = await volumeInFile(files[0], address);
  const extentOf = ({ image }: TiffVolume): string =>
    `${formatVector([...image.size, image.channels.length])} ${image.dataType}`;
  const parts = files.map((path) => ({
    path,
    depth: model.parts[0].depth,
    async load() {
      const own = await volumeInFile(path, address);
      if (extentOf(own) === extentOf(model) && own.parts[0].depth === model.parts[0].depth) return own.parts[0].load();
      const problem = `it has ${extentOf(own)} (x, y, z, channels), but ${files[0]} of the same stack has ${extentOf(model)}`;
      throw new FuseError("BAD_INPUT", `${path}: ${problem}. Save all planes alike.`);
    },
  }));
  return { ...model, parts };
}
