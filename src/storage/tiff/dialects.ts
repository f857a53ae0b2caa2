// The TIFFs of microscopes and slide scanners that order their pages, or state their voxel size, by rules of their own.

import { asBuffer } from "../../base/data-type.js";
import { KIB } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { roundOffNoise } from "../../base/math.js";
import { cellAt } from "../../geometry/cells.js";
import { addVectors, perAxis, type Vec3, ZERO } from "../../geometry/vector.js";
import { parseDecimal } from "../io/text.js";
import { corrupt } from "../store/read-errors.js";
import { taggedCalibration } from "./descriptions.js";
import type { Directory, TiffHeader } from "./directory.js";
import type { Page } from "./page.js";
import { directoriesFrom, pageReader } from "./planes.js";
import { calibrationOf, type Length, plainStack, type Stack } from "./stack.js";
import { type ChannelLabel, unsupported } from "./tile-image.js";

const DESCRIPTION_BYTES = 256 * KIB;
const LSM_MAGIC = [0x0300494c, 0x0400494c];

/** An image with its pages in the order of its stack, for each level. A page that was never written is undefined. */
export interface PagedImage {
  readonly stack: Stack;
  readonly levels: readonly (readonly (Page | undefined)[])[];
}

/** It returns undefined if the file is not of its kind. */
type Dialect = (first: Directory, description: string) => Promise<PagedImage[] | undefined>;

const inMicrometres = (value: number | undefined): Length => ({ value, unit: "µm" });

async function pagesWhere(first: Directory, isWanted: (directory: Directory) => boolean): Promise<Page[]> {
  const [read, pages] = [pageReader(first.file), [] as Page[]];
  for await (const directory of directoriesFrom(first)) if (isWanted(directory)) pages.push(await read(directory));
  return pages;
}

/** Each level of a slide is a tiled page. The thumbnail, the label and the overview are not tiled. */
const readAperio: Dialect = async (first, description) => {
  if (!description.startsWith("Aperio ")) return undefined;
  const pages = await pagesWhere(first, (directory) => directory === first || directory.count("TileWidth") > 0);
  const pixel = inMicrometres(parseDecimal(/\|MPP *= *([\d.]+)/.exec(description)?.[1] ?? ""));
  const levels = [...groupBy(pages, ({ format }) => format.width).values()];
  return [
    {
      stack: { ...plainStack(levels[0].length), calibration: calibrationOf(pixel, pixel, inMicrometres(undefined)) },
      levels,
    },
  ];
};

/** Each page of a QPTIFF says what it is. Those at full resolution are the channels. */
const readQpTiff: Dialect = async (first, description) => {
  if (!description.includes("<PerkinElmer-QPI-ImageDescription")) return undefined;
  const [read, labels, pages] = [pageReader(first.file), [] as ChannelLabel[], [] as Page[]];
  for await (const directory of directoriesFrom(first)) {
    const own = await directory.text("ImageDescription", DESCRIPTION_BYTES);
    const textOf = (tag: string): string | undefined => new RegExp(`<${tag}>([^<]+)<`).exec(own)?.[1];
    if (!/Resolution$/.test(textOf("ImageType") ?? "")) continue;
    pages.push(await read(directory));
    const color = /^\d+,\d+,\d+$/
      .exec(textOf("Color") ?? "")?.[0]
      .split(",")
      .map(Number);
    if (textOf("ImageType") === "FullResolution")
      labels.push({
        name: textOf("Biomarker") ?? textOf("Name"),
        color: color && Buffer.from(color).toString("hex").toUpperCase(),
      });
  }
  if (labels.length === 0) return undefined;
  const stack = {
    extents: { z: 1, c: labels.length, t: 1 },
    order: "czt",
    labels,
    calibration: await taggedCalibration(first),
    wasMisread: labels.length > 1,
  };
  return [{ stack, levels: [...groupBy(pages, ({ format }) => format.width).values()] }];
};

/** A list of positions in metres, at an offset that the LSM's info gives. */
async function lsmPositions(file: TiffHeader, info: Buffer, at: number): Promise<Vec3[]> {
  const position = info.length >= at + 4 ? info.readUInt32LE(at) : 0;
  if (position === 0) return [];
  const count = file.integer(await file.bytes(position, 4, "its positions"), 0, 4);
  const bytes = asBuffer(await file.bytes(position + 4, 24 * count, "its positions"));
  return Array.from({ length: count }, (_, i) => perAxis((axis) => 1e6 * bytes.readDoubleLE(24 * i + 8 * axis)));
}

/** The channels of an LSM are the samples of a page. Pages count through z, time, positions and tiles, with thumbnails between. */
const readLsm: Dialect = async (first) => {
  const { file } = first;
  const info = first.count("ZeissLsmInfo") >= 120 ? asBuffer(await first.bytes("ZeissLsmInfo", 512)) : undefined;
  if (!info || !LSM_MAGIC.includes(info.readUInt32LE(0))) return undefined;
  const [z, t, p, m] = [16, 24, 264, 268].map(
    (at) => (at + 4 <= Math.min(info.length, info.readUInt32LE(4)) && info.readUInt32LE(at)) || 1,
  );
  const pages = await pagesWhere(first, (directory) => (directory.integer("NewSubfileType", 0) & 1) === 0);
  // The planes of a line scan are not xy.
  if (pages.length !== z * t * p * m) return undefined;
  const [x, y, depth] = [40, 48, 56].map((at) => inMicrometres(roundOffNoise(1e6 * info.readDoubleLE(at))));
  const calibration = calibrationOf(x, y, depth);
  const [tiles, places] = [
    m > 1 ? await lsmPositions(file, info, 336) : [],
    p > 1 ? await lsmPositions(file, info, 376) : [],
  ];
  return Array.from({ length: p * m }, (_, series) => {
    const [tile, place] = [tiles[Math.floor(series / p)], places[series % p]];
    const positions = (tile ?? place) && new Map([[0, { at: addVectors(tile ?? ZERO, place ?? ZERO), unit: "µm" }]]);
    const stack = {
      extents: { z, c: 1, t },
      order: "ztc",
      calibration,
      positions,
      timeStep: info.readDoubleLE(112) || undefined,
      wasMisread: true,
    };
    return { stack, levels: [pages.slice(series * z * t, (series + 1) * z * t)] };
  });
};

/** Returns the reader of ScanImage's settings, each of which is a list of numbers. It takes the first name that is set. */
function scanImageSettings(text: string): (...names: string[]) => number[] {
  const settings = new Map(
    Array.from(text.matchAll(/^(?:SI\d*|scanimage\.SI\d*|state)\.([\w.]+) *= *(.*)$/gm), ([, name, value]) => [
      name,
      value,
    ]),
  );
  return (...names) => {
    const value =
      names.map((name) => settings.get(name)).find((each) => each !== undefined && !/^\[\s*\]$/.test(each.trim())) ??
      "";
    return (
      value
        .replace("true", "1")
        .replace("false", "0")
        .match(/-?[\d.]+(?:e[+-]?\d+)?/gi) ?? []
    ).map(Number);
  };
}

/** Channels are fastest. A slow stack then repeats each slice, and a fast one ends each volume with frames of flyback. */
const readScanImage: Dialect = async (first, description) => {
  const { path } = first.file;
  const setting = scanImageSettings(
    `${await first.text("Software", DESCRIPTION_BYTES)}\n${description}`.replaceAll("\r", "\n"),
  );
  const [saved, oldCount] = [setting("hChannels.channelSave", "channelsSave"), setting("acq.numberOfChannelsSave")[0]];
  const c = oldCount || saved.length;
  if (!c) return undefined;
  if (setting("hRoiManager.mroiEnable")[0])
    throw unsupported(
      path,
      "it is a ScanImage recording of several regions (mROI), which is not read",
      "Save each region as a stack.",
    );
  const isStack = setting("hStackManager.enable")[0] !== 0;
  const z =
    (isStack &&
      setting(
        "hStackManager.actualNumSlices",
        "hStackManager.numSlices",
        "stackNumSlices",
        "acq.numberOfZSlices",
      )[0]) ||
    1;
  const averaged = setting("acq.averaging")[0]
    ? setting("acq.numberOfFrames")[0]
    : setting("hScan2D.logAverageFactor", "acqNumAveragedFrames")[0];
  const frames = setting("hStackManager.framesPerSlice", "acqNumFrames", "acq.numberOfFrames")[0];
  const isFast = setting("hFastZ.enable", "fastZEnable")[0] === 1;
  const repeats = z > 1 ? Math.max(1, Math.floor((frames || 1) / (averaged || 1))) : 1;
  const withFlyback =
    setting("hStackManager.numFramesPerVolumeWithFlyback", "hFastZ.numFramesPerVolume")[0] ||
    z * repeats + (setting("hFastZ.numDiscardFlybackFrames")[0] || 0);
  const volumePages = c * (isFast && z > 1 ? Math.max(withFlyback, z * repeats) : z * repeats);
  const pages = await pagesWhere(first, () => true);
  if (!Number.isSafeInteger(volumePages) || volumePages > 1000 * pages.length)
    throw corrupt(path, `its ScanImage settings claim ${volumePages} pages for a volume, and it has ${pages.length}`);
  const t = Math.ceil(pages.length / volumePages) * repeats;
  const ordered = Array.from({ length: c * z * t }, (_, rank) => {
    const [channel, slice, time] = cellAt(rank, [c, z, t]);
    return pages[Math.floor(time / repeats) * volumePages + (slice * repeats + (time % repeats)) * c + channel];
  });
  const [field, { width, height }] = [setting("hRoiManager.imagingFovUm"), pages[0].format];
  const sides = [width, height].map((pixels, axis) => {
    const corners = field.filter((_, i) => i % 2 === axis);
    return corners.length > 1 ? (Math.max(...corners) - Math.min(...corners)) / pixels : undefined;
  });
  const step = setting(
    "hStackManager.actualStackZStepSize",
    "hStackManager.stackZStepSize",
    "stackZStepSize",
    "acq.zStepSize",
  )[0];
  const tagged = await taggedCalibration(first, { spacing: step && Math.abs(step) });
  const calibration = sides[0]
    ? calibrationOf(inMicrometres(sides[0]), inMicrometres(sides[1]), inMicrometres(Math.abs(step)))
    : tagged;
  const labels = oldCount ? undefined : saved.map((number) => ({ name: `Channel ${number}` }));
  return [{ stack: { extents: { z, c, t }, order: "czt", calibration, labels, wasMisread: true }, levels: [ordered] }];
};

/** MetaXpress and MetaMorph describe each plane by a list of properties. */
const readMetaSeries: Dialect = async (first, description) => {
  const properties = new Map(
    Array.from(description.matchAll(/<(?:custom-)?prop id="([^"]*)"[^>]*? value="([^"]*)"/g), ([, id, value]) => [
      id,
      value,
    ]),
  );
  if (!description.startsWith("<MetaData>") || !properties.has("spatial-calibration-x")) return undefined;
  const numberOf = (id: string): number | undefined => parseDecimal(properties.get(id) ?? "");
  const pages = await pagesWhere(first, (directory) => (directory.integer("NewSubfileType", 0) & 1) === 0);
  if (pages.length === 0) return undefined;
  const second =
    pages.length > 1
      ? await (await first.file.directory(pages[1].directoryAt)).text("ImageDescription", DESCRIPTION_BYTES)
      : "";
  const step =
    (parseDecimal(/id="z-position"[^>]*? value="([^"]*)"/.exec(second)?.[1] ?? "") ?? Number.NaN) -
    (numberOf("z-position") ?? Number.NaN);
  const unit = properties.get("spatial-calibration-units") ?? "";
  const [x, y] = [..."xy"].map((axis) => ({ value: numberOf(`spatial-calibration-${axis}`), unit }));
  const calibration =
    properties.get("spatial-calibration-state") === "off"
      ? undefined
      : calibrationOf(x, y, inMicrometres(roundOffNoise(Math.abs(step))));
  return [
    { stack: { ...plainStack(pages.length), calibration, wasMisread: calibration !== undefined }, levels: [pages] },
  ];
};

const DIALECTS: readonly Dialect[] = [readAperio, readQpTiff, readLsm, readScanImage, readMetaSeries];

export async function readDialect(first: Directory, description: string): Promise<PagedImage[] | undefined> {
  for (const read of DIALECTS) {
    const images = await read(first, description);
    if (images) return images;
  }
  return undefined;
}
