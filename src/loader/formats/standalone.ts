// Inputs that are no XML and no tile configuration: one file, one container, or a folder. Some turn out to stand for
// a file that describes them, which is then returned by its path.

import { FuseError } from "../../base/errors.js";
import { compareNaturally, formatCount, formatList } from "../../base/format.js";
import { unitRatio } from "../../base/units.js";
import { sameVector } from "../../geometry/vector.js";
import { field } from "../../storage/io/json.js";
import { kindAt, namesIn, readHead } from "../../storage/io/read.js";
import { canList } from "../../storage/io/stores.js";
import { folderOf, joinLocation, nameOf } from "../../storage/store/location.js";
import type { Catalog } from "../catalog/catalog.js";
import type { Input } from "../catalog/input.js";
import { imageAt, imagesIn } from "../images/container.js";
import type { ImageFormat } from "../images/image-format.js";
import { mapWithLatency } from "../images/map-with-latency.js";
import { hasTableHeader, isTiffName, vendorFormatOf } from "../images/names.js";
import { multiscalesOf, omeField } from "../images/ome-zarr.js";
import { patternOf, stackOfPlanes } from "../images/planes.js";
import type { StoredImage } from "../images/stored-image.js";
import { tiffImages } from "../images/tiff.js";
import { bareGroup, openHdf5Node, openNode, type TreeNode } from "../images/tree.js";
import { openVendorFolder } from "../vendor/formats.js";
import { IMAGE_FORMATS, imagesInFile } from "./image-formats.js";
import { catalogOfImages } from "./mosaic.js";
import { isFile, isUnfinished, readSeries, refuseUnfinished } from "./own-outputs.js";

const CONVERT = "Open it in Fiji and save it as TIFF.";

/** The XML beside a container in BigDataViewer's layout, which alone places its views. */
async function xmlBeside(container: string): Promise<string | undefined> {
  const xml = `${container.replace(/\.(n5|h5|hdf5)$/i, "")}.xml`;
  const head = (await isFile(xml)) ? (await readHead(xml))?.toString() : undefined;
  const name = nameOf(container);
  // A licence may come first and fill the head.
  return head && (!head.includes("</ImageLoader>") || head.includes(name) || head.includes(encodeURI(name)))
    ? xml
    : undefined;
}

/**
 * The images of a file that belong with its first one. A tile may be cut shorter than the others, but it has their voxel
 * size and a position. A label, a thumbnail or an overview has not.
 */
function withoutExtras(images: readonly StoredImage[]): StoredImage[] {
  const [first] = images;
  const hasSameVoxels = ({ voxelSize, unit }: StoredImage): boolean =>
    [0, 1].every(
      (axis) =>
        Math.abs(((voxelSize?.[axis] ?? 0) * unitRatio(unit, first.unit)) / (first.voxelSize?.[axis] ?? 0) - 1) < 0.01,
    );
  const tiles = images.filter((image) => sameVector(image.size, first.size) || (image.origin && hasSameVoxels(image)));
  if (tiles.length === images.length) return tiles;
  const left = `${first.name} also holds ${formatCount(images.length - tiles.length, "image")} of another size, left out`;
  return tiles.with(0, {
    ...first,
    warning: `${left}. A tile configuration can name any series. ${first.warning ?? ""}`.trim(),
  });
}

export function catalogOfSeries(path: string, loader: string, images: readonly StoredImage[]): Catalog {
  return catalogOfImages(path, loader, withoutExtras(images));
}

/** `key` is the path of a group or dataset in the file. */
export async function openHdf5Input(path: string, key = ""): Promise<Catalog | string> {
  await refuseUnfinished(path);

  const node = await openHdf5Node(path, key);
  if (!node)
    throw new FuseError("MISSING_INPUT", `${path}: it holds no ${key}. Give the file alone to see what it holds.`);
  if (!(await node.names()).some((name) => /^t\d{5,}$/.test(name))) {
    return catalogOfImages(node.location, "hdf5", await imagesIn(node));
  }
  const xml = await xmlBeside(path);
  if (xml) return xml;
  const advice = `Give its XML, or one array, such as ${path}/t00000/s00/0/cells.`;
  throw new FuseError("BAD_INPUT", `${path}: it is a BigDataViewer file, whose views only an XML places. ${advice}`);
}

export async function openPattern(pattern: string): Promise<Catalog> {
  return catalogOfSeries(pattern, "tiff", await tiffImages(pattern, true));
}

async function openContainer(node: TreeNode): Promise<Catalog | string> {
  const { location, format } = node;
  const xml = node.format === "n5" && (await node.child("setup0")) && (await xmlBeside(location));
  if (xml) return xml;
  const parent = node.array && format === "zarr" ? await openNode(folderOf(location), "zarr") : undefined;
  const images = await imagesIn(node, parent);
  const isOme = format === "zarr" && !node.array && images[0].origin !== undefined;
  return catalogOfImages(location, isOme ? "ome-zarr" : format, images);
}

/** The images of some files, each once, although every file of a multi-file OME-TIFF describes them all. */
async function imagesOfFiles(files: readonly string[]): Promise<StoredImage[]> {
  const covered = new Set<string>();
  const describe = async (file: string): Promise<StoredImage[]> => {
    const images = covered.has(file) ? [] : await imagesInFile(file, CONVERT);
    for (const path of images.flatMap(({ paths }) => paths)) covered.add(path);
    return withoutExtras(images);
  };
  const found = [await describe(files[0]), ...(await mapWithLatency(files[0], files.slice(1), describe))].flat();
  const keyOf = ({ paths, series }: StoredImage): string => `${paths.toSorted()[0]} ${series}`;
  return [...new Map(found.map((image) => [keyOf(image), image])).values()];
}

async function openTiffFolder(folder: string, names: readonly string[], notices: readonly string[]): Promise<Catalog> {
  const files = names.map((name) => joinLocation(folder, name));
  const [first, second] = await imagesOfFiles(files.slice(0, 2));
  const placeOf = ({ origin }: StoredImage): string => `${origin?.[0]} ${origin?.[1]}`;
  const areLoose = second && first.paths.length === 1 && !first.hasVolume && placeOf(first) === placeOf(second);
  const stack = areLoose && (await stackOfPlanes(folder, names));
  if (stack) return catalogOfImages(folder, "tiff-series", [stack], { notices });
  const pattern = areLoose && !first.origin && first.size[2] === 1 && patternOf(folder, names);
  if (pattern) {
    const tiles =
      "If they are tiles, give their columns and rows, as in --grid 5x4 --register, or list their offsets in a TileConfiguration.txt";
    const advice = `${tiles}; if they are the planes of a stack, give '${joinLocation(folder, pattern)}'.`;
    throw new FuseError(
      "BAD_INPUT",
      `${folder}: its ${formatCount(names.length, "TIFF file")} state no position. ${advice}`,
    );
  }
  return catalogOfImages(folder, "tiff", await imagesOfFiles(files), { notices });
}

type EntryKind = "xml" | "tiles" | "companion" | "tiff" | "image" | "picture" | "container" | "other";

interface Entry {
  readonly name: string;
  readonly kind: EntryKind;
  readonly node?: TreeNode;
  /** Whether it is what fuse made of this folder, or of something in it. */
  readonly isResult: boolean;
}

function tileFormatOf(name: string): ImageFormat | undefined {
  return IMAGE_FORMATS.find(({ tileNames }) => tileNames?.test(name));
}

async function classify(
  folder: string,
  name: string,
  siblings: ReadonlySet<unknown>,
  holdsTiles: boolean,
): Promise<Entry | undefined> {
  const path = joinLocation(folder, name);
  // The default output lands in the working folder, which may be this one.
  const isResult = /^fused(-\d+)?(\.|$)|\.partial$/.test(name);
  if (isTiffName(name)) return { name, kind: "tiff", isResult };
  if (tileFormatOf(name)) return { name, kind: "image", isResult };
  if (holdsTiles && /\.(png|jpe?g)$/i.test(name)) {
    return { name, kind: "picture", isResult };
  }
  if (/\.[ct]sv$/i.test(name)) {
    const head = (await isFile(path)) ? await readHead(path) : undefined;
    return head && hasTableHeader(head) ? { name, kind: "tiles", isResult } : undefined;
  }
  if (/\.companion\.ome$/i.test(name)) return { name, kind: "companion", isResult };
  if (/^tileconfig.*\.txt$/i.test(name)) return { name, kind: "tiles", isResult };
  if (/\.(h5|hdf5)$/i.test(name) || vendorFormatOf(name)) return { name, kind: "other", isResult };
  if (/\.xml$/i.test(name)) {
    const head = (await isFile(path)) ? (await readHead(path))?.toString().replaceAll("\0", "") : undefined;
    const isDataset = head && (/<SpimData/i.test(head) || !/<\w/.test(head.replace(/<!--.*?(-->|$)/gs, "")));
    return isDataset ? { name, kind: "xml", isResult: head.includes(">volfuse</library>") } : undefined;
  }
  if ((await kindAt(path).catch(() => undefined)) !== "folder") return undefined;
  if (await isUnfinished(path)) return { name, kind: "container", isResult: true };
  const node = await openNode(path);
  const source = field(node?.attributes.volfuse, "input");
  const isOurs =
    source !== undefined && (isResult || source === nameOf(folder) || (source !== name && siblings.has(source)));
  return node && { name, kind: multiscalesOf(node).length > 0 ? "container" : "other", node, isResult: isOurs };
}

/**
 * A file that describes voxels is preferred to the voxels. Of Fiji's two tile configurations, the registered one is
 * preferred.
 */
function chooseEntries(entries: readonly Entry[]): Entry[] {
  const ofKind = (kind: EntryKind): Entry[] => entries.filter((entry) => entry.kind === kind);
  const names = new Set(ofKind("tiles").map(({ name }) => name.toLowerCase()));
  const isSuperseded = (name: string): boolean =>
    /\.txt$/i.test(name) && names.has(name.toLowerCase().replace(/txt$/, "registered.txt"));
  const tiles = ofKind("tiles").filter(({ name }) => !isSuperseded(name));
  // Beside other images, a picture is an overview or a preview.
  const images = entries.filter(({ kind }) => kind !== "picture");
  return [ofKind("xml"), tiles, ofKind("companion"), images].find(({ length }) => length > 0) ?? [...entries];
}

async function openListedFolder(input: Input): Promise<Catalog | string | undefined> {
  const { path: folder, holdsTiles = false } = input;
  const names = (await namesIn(folder)).filter((name) => !name.startsWith(".")).sort(compareNaturally);
  const series = await readSeries(folder, names);
  if (series) return catalogOfImages(folder, "tiff-series", [series]);
  const siblings = new Set(names);
  const all = (await mapWithLatency(folder, names, (name) => classify(folder, name, siblings, holdsTiles))).filter(
    (entry) => entry !== undefined,
  );
  const inputs = all.filter(({ isResult }) => !isResult);
  const isDescribed = inputs.some(({ kind }) => kind === "xml" || kind === "tiles");
  const acquisition = isDescribed ? undefined : await openVendorFolder(input, names);
  if (acquisition) return acquisition;
  const entries = chooseEntries(inputs.length > 0 ? inputs : all);
  if (entries.length === 0) return undefined;
  if (entries.length === 1) return joinLocation(folder, entries[0].name);
  const left = all.filter((entry) => entry.isResult && !entries.includes(entry)).map(({ name }) => name);
  const notices = left.length > 0 ? [`Results of fuse are not taken for tiles: ${formatList(left, 4)}.`] : [];
  const kind = entries.every((entry) => entry.kind === entries[0].kind) ? entries[0].kind : undefined;
  const chosen = entries.map(({ name }) => name);
  if (kind === "tiff" && !holdsTiles) return openTiffFolder(folder, chosen, notices);
  if (kind === "tiff" || kind === "image" || kind === "picture" || kind === "companion") {
    const images = await imagesOfFiles(chosen.map((name) => joinLocation(folder, name)));
    // The files may be the parts of one document.
    if (kind === "image" && images[0].paths.length === chosen.length) return images[0].paths[0];
    return catalogOfImages(folder, tileFormatOf(chosen[0])?.name ?? (kind === "picture" ? kind : "tiff"), images, {
      notices,
    });
  }
  if (kind === "container" && entries.every(({ node }) => node)) {
    const images = await mapWithLatency(folder, entries, ({ node }) => imagesIn(node as TreeNode));
    return catalogOfImages(folder, "ome-zarr", images.flat(), { notices });
  }
  const advice = `Give one of them, such as ${joinLocation(folder, chosen[0])}.`;
  throw new FuseError("BAD_INPUT", `${folder}: it holds several datasets: ${formatList(chosen, 6)}. ${advice}`);
}

/** Returns undefined if the folder holds nothing that can be fused. */
export async function openFolder(input: Input): Promise<Catalog | string | undefined> {
  const folder = input.path;
  await refuseUnfinished(folder);
  const node = await openNode(folder);
  const isCollection =
    node &&
    !node.array &&
    canList(folder) &&
    multiscalesOf(node).length === 0 &&
    omeField(node, "scene") === undefined &&
    (await node.names()).some((name) => /\.(zarr|xml)$/i.test(name));
  if (node && !isCollection) return openContainer(node);
  const bare = bareGroup(folder);
  const xml = (await bare.child("setup0")) && (await xmlBeside(folder));
  const image = xml ? undefined : await imageAt(bare);
  if (xml || image) return xml || catalogOfImages(folder, "n5", [image as StoredImage]);
  return canList(folder) ? openListedFolder(input) : openVendorFolder(input, undefined);
}
