// Fiji's TileConfiguration.txt: image files and their offsets. All else about a tile comes from its own header.

import { FuseError } from "../../base/errors.js";
import { formatCount, MIB, quote } from "../../base/format.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { translation } from "../../geometry/affine.js";
import { PathResolver } from "../../storage/io/path-resolver.js";
import { kindAt } from "../../storage/io/read.js";
import { hasLatency } from "../../storage/io/stores.js";
import { readText } from "../../storage/io/text.js";
import { joinLocation } from "../../storage/store/location.js";
import { type Catalog, NO_ANNOTATIONS } from "../catalog/catalog.js";
import { mapWithLatency } from "../images/map-with-latency.js";
import { refuseVendorFile } from "../images/names.js";
import {
  describeExtent,
  type PlacedImage,
  type StoredImage,
  viewsOfImages,
  warningsOfImages,
} from "../images/stored-image.js";
import { imagesInFile } from "./image-formats.js";
import { commentedNames, lineError, parseTileLines, type TileLine } from "./tile-lines.js";

/** This allows about 250,000 tiles as Fiji writes them. */
const MAX_TEXT_BYTES = 16 * MIB;
const CONVERT = "Open it in Fiji and save it as TIFF.";

/** The images that a file describes, by their series numbers, and those of them that it holds itself. */
interface Contents {
  readonly images: ReadonlyMap<number, StoredImage>;
  readonly own: readonly StoredImage[];
}

async function contentsOf(file: string): Promise<Contents> {
  const images = await imagesInFile(file, CONVERT);
  // Every file of a multi-file OME-TIFF describes the images of all.
  const own = images.filter(({ paths }) => paths.includes(file));
  return { images: new Map(images.map((image) => [image.series ?? 0, image])), own };
}

function chooseSeries({ name, series, multiseries }: TileLine, { images, own }: Contents): StoredImage {
  // Without the setting, Fiji ignores the field. That is surely not meant where it would choose another image.
  if (series && !multiseries && own.length > 1) {
    const advice = 'Add "multiseries = true" above the tiles.';
    throw new FuseError("BAD_INPUT", `it names series ${series} of ${quote(name)}. ${advice}`);
  }
  const isChosen = multiseries && series !== undefined;
  const image = isChosen ? images.get(series) : (own[0] ?? [...images.values()][0]);
  if (image) return image;
  const problem = `${quote(name)} holds ${formatCount(images.size, "image")}, and series ${series} is not in it`;
  throw new FuseError("BAD_INPUT", `${problem}. Count series from 0, and name the file that holds each.`);
}

async function isFile(location: string): Promise<boolean> {
  // Opening it will report a permission, which is more use than calling the file missing.
  return (
    (await kindAt(location).catch(
      (error: FuseError) => (/EACCES/.test(error.message) || hasLatency(location)) && "file",
    )) === "file"
  );
}

async function openTile(path: string, tile: TileLine, file: string, describe = contentsOf): Promise<StoredImage> {
  try {
    refuseVendorFile(file, CONVERT);
    if (await isFile(file)) return chooseSeries(tile, await describe(file));
  } catch (error) {
    throw error instanceof FuseError ? lineError(path, tile.line, error.message, error.code, error) : error;
  }
  const advice = "Correct the name, put the file beside this one, or give the folder of the tiles with --data.";
  throw lineError(path, tile.line, `there is no file ${quote(tile.name)}. ${advice}`, "MISSING_INPUT");
}

/** `data` is where the user says that the tiles are. A tile that cannot be opened fails when its levels are asked for. */
export async function readTileConfiguration(path: string, data?: string): Promise<Catalog> {
  const text = await readText(path, MAX_TEXT_BYTES);
  if (text === undefined) throw new FuseError("MISSING_INPUT", `${path}: it does not exist. Check the name.`);
  const resolver = new PathResolver(path, data, true);
  const commented = commentedNames(text);
  const areFiles = await mapConcurrent(commented, async (name) => isFile(joinLocation(data ?? resolver.base, name)));
  const hashNames = new Set(commented.filter((_, i) => areFiles[i]));
  const tiles = parseTileLines(path, text, (name) => hashNames.has(name));
  const files = await resolver.files(tiles.map(({ name }) => name));
  const open = (tile: TileLine, describe?: typeof contentsOf): Promise<StoredImage> =>
    openTile(path, tile, files.get(tile.name) as string, describe);
  // Thousands of lines may name the series of a few files.
  const described = lruCache<string, Promise<Contents>>(64);
  const describeOnce = (file: string): Promise<Contents> =>
    described.get(file) ?? remember(described, file, contentsOf(file));
  const opened = await mapWithLatency(files.get(tiles[0].name) as string, tiles, (tile) =>
    open(tile, describeOnce).catch((error: unknown) =>
      error instanceof FuseError ? undefined : Promise.reject(error),
    ),
  );
  const firstIndex = opened.findIndex(Boolean);
  const { channels, timepoints } = opened[firstIndex] ?? { channels: [{}], timepoints: 1 };
  const extent = describeExtent({ channels, timepoints });
  const placed = tiles.map((line, tile): PlacedImage => {
    const image = opened[tile] ?? {
      ...{ name: line.name, paths: [files.get(line.name) as string], channels, timepoints },
      levelsOf: async (channel: number, timepoint: number) => (await open(line)).levelsOf(channel, timepoint),
    };
    if (describeExtent(image) !== extent) {
      const problem = `${quote(line.name)} has ${describeExtent(image)}, but ${quote(tiles[firstIndex].name)} has ${extent}`;
      throw lineError(path, line.line, `${problem}. Save all tiles alike.`);
    }
    const voxelToWorld = translation(line.offset);
    return { tile, firstChannel: 0, transformOf: () => voxelToWorld, image };
  });
  return {
    ...NO_ANNOTATIONS,
    ...viewsOfImages(path, placed),
    path,
    loader: "tile-configuration",
    basePath: resolver.base,
    channels: new Map(channels.entries()),
    names: { ...NO_ANNOTATIONS.names, tile: new Map(tiles.map(({ name }, tile) => [tile, name])) },
    notices: resolver.notices.concat(opened[firstIndex]?.notice ?? []),
    warnings: [...resolver.warnings, ...warningsOfImages(placed.map(({ image }) => image))],
    timeStep: opened[firstIndex]?.timeStep,
  };
}
