// Images that lie where their own metadata says: one that is to be converted, or the tiles of a stage scan.
import { FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { type Affine, shiftOf, transformBounds } from "../../geometry/affine.js";
import { boxOfSize, centresOf } from "../../geometry/box.js";
import { AXES } from "../../geometry/vector.js";
import { folderOf, nameOf } from "../../storage/store/location.js";
import { type Catalog, type ChannelInfo, NO_ANNOTATIONS } from "../catalog/catalog.js";
import { parseUnit } from "../catalog/units.js";
import {
  describeExtent,
  type PlacedImage,
  physicalTransform,
  type StoredImage,
  unitRatio,
  viewsOfImages,
} from "./stored-image.js";

/** The images of the same channels. */
interface Layer {
  /** The label comes from the names of the files. */
  readonly label?: string;
  readonly images: readonly StoredImage[];
}

function unplaced(path: string, problem: string): FuseError {
  const advice =
    "Give one image, or list the tiles and their offsets in a TileConfiguration.txt, or register them in BigStitcher.";
  return new FuseError("BAD_INPUT", `${path}: ${problem}. ${advice}`);
}

/** Microscopes often save each channel of a tile as an image of its own. Those must not be blended together. */
function layersOf(images: readonly StoredImage[]): Layer[] {
  const inName = groupBy(images, ({ name }) => /(?:^|[^a-z])(?:ch|channel)[_ -]?(\d+)/i.exec(nameOf(name))?.[1] ?? "");
  if (inName.size > 1 && !inName.has("")) {
    return [...inName].sort(([a], [b]) => Number(a) - Number(b)).map(([label, each]) => ({ label, images: each }));
  }
  const byLabels = groupBy(images, ({ channels }) => channels.map(({ name }) => name).join("\n"));
  const sharesPlaces = new Set(images.map(({ origin }) => String(origin))).size < images.length;
  // Labels that are all different, on images in different places, name the tiles.
  const areChannels = !byLabels.has("") && (sharesPlaces || 2 * byLabels.size <= images.length);
  return areChannels ? [...byLabels.values()].map((each) => ({ images: each })) : [{ images }];
}

/** An image within another is an overview, a second scan or an earlier result, and blending them is never meant. */
function checkApart(path: string, images: readonly StoredImage[], transforms: readonly Affine[]): void {
  const bounds = images.map(({ size }, i) => transformBounds(transforms[i], centresOf(boxOfSize(size))));
  const areas = bounds.map(({ low, high }) => (high[0] - low[0]) * (high[1] - low[1]));
  const largest = areas.reduce((best, area, i) => (area > areas[best] ? i : best), 0);
  const starts = new Map<string, number>();
  for (const [i, { low, high }] of bounds.entries()) {
    const isInside = AXES.every(
      (axis) => low[axis] >= bounds[largest].low[axis] && high[axis] <= bounds[largest].high[axis],
    );
    const [name, twin] = [nameOf(images[i].name), starts.get(String(low))];
    if (twin !== undefined) throw unplaced(path, `${name} has the same position as ${nameOf(images[twin].name)}`);
    if (isInside && i !== largest)
      throw unplaced(path, `${name} lies within ${nameOf(images[largest].name)}, so they are not tiles`);
    starts.set(String(low), i);
  }
}

function transformsOf(path: string, layers: readonly Layer[]): Affine[][] {
  const [[first], all] = [layers[0].images, layers.flatMap(({ images }) => images)];
  const odd = all.find(({ unit }) => !parseUnit(unit) !== !parseUnit(first.unit));
  if (odd) throw unplaced(path, `only one of ${nameOf(first.name)} and ${nameOf(odd.name)} states a unit of length`);
  // Single planes side by side were each taken in focus: their heights do not make a volume.
  const isFlat =
    all.length > 1 &&
    all.every(({ size }) => size[2] === 1) &&
    layers.every(
      ({ images }) => new Set(images.map(({ origin }) => `${origin?.[0]} ${origin?.[1]}`)).size === images.length,
    );
  return layers.map(({ images }) => {
    const lost = images.length > 1 ? images.find(({ origin }) => !origin) : undefined;
    if (lost)
      throw unplaced(
        path,
        `it holds ${formatCount(all.length, "image")}, but ${nameOf(lost.name)} states no stage position with a voxel size`,
      );
    const transforms = images.map((image) => physicalTransform(image, unitRatio(image.unit, first.unit)));
    const placed = isFlat ? transforms.map((m) => m.with(11, first.origin?.[2] ?? 0)) : transforms;
    checkApart(path, images, placed);
    return placed;
  });
}

export function catalogOfImages(
  path: string,
  loader: string,
  images: readonly StoredImage[],
  { notices = [], warnings = [] }: Partial<Pick<Catalog, "notices" | "warnings">> = {},
): Catalog {
  const layers = layersOf(images);
  const transforms = transformsOf(path, layers);
  const channels: ChannelInfo[] = [];
  const tiles = new Map<string, number>();
  const tileNames = new Map<number, string>();
  const placed: PlacedImage[] = [];
  for (const [index, layer] of layers.entries()) {
    const [first] = layer.images;
    for (const [i, image] of layer.images.entries()) {
      if (describeExtent(image) !== describeExtent(first)) {
        const problem = `${nameOf(image.name)} has ${describeExtent(image)}, but ${nameOf(first.name)} has ${describeExtent(first)}`;
        throw new FuseError("BAD_INPUT", `${path}: ${problem}. Save all tiles alike.`);
      }
      const voxelToWorld = transforms[index][i];
      const tile = tiles.get(String(shiftOf(voxelToWorld))) ?? tiles.size;
      tiles.set(String(shiftOf(voxelToWorld)), tile);
      if (!tileNames.has(tile)) tileNames.set(tile, nameOf(image.name));
      placed.push({ tile, firstChannel: channels.length, voxelToWorld, image });
    }
    const label = first.channels.length === 1 ? layer.label : undefined;
    channels.push(...first.channels.map((channel) => ({ ...channel, name: label ?? channel.name })));
  }
  const staged = `The ${formatCount(tiles.size, "tile")} are placed by their stage positions, with no registration.`;
  return {
    ...NO_ANNOTATIONS,
    ...viewsOfImages(path, placed),
    path,
    loader,
    basePath: folderOf(path),
    channels: new Map(channels.entries()),
    names: { ...NO_ANNOTATIONS.names, tile: tileNames },
    timeStep: images[0].timeStep,
    warnings: [...warnings, ...new Set(images.flatMap(({ warning }) => warning ?? []))],
    gridAnchor: shiftOf(placed[0].voxelToWorld),
    notices: [...notices, ...[images[0].notice ?? []].flat(), ...(tiles.size > 1 ? [staged] : [])],
  };
}
