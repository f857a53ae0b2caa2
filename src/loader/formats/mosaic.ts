// Images that lie where their own metadata says: one that is to be converted, or the tiles of a stage scan.

import { formatCount, sentencesIf } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { unitRatio } from "../../base/units.js";
import { type Affine, shiftOf } from "../../geometry/affine.js";
import type { Vec3 } from "../../geometry/vector.js";
import { folderOf, nameOf } from "../../storage/store/location.js";
import { type Catalog, type ChannelInfo, NO_ANNOTATIONS } from "../catalog/catalog.js";
import { areSideBySide } from "../catalog/side-by-side.js";
import {
  describeExtent,
  type PlacedImage,
  physicalTransform,
  type StoredImage,
  viewsOfImages,
  warningsOfImages,
  withVoxelSize,
} from "../images/stored-image.js";
import { findConflict, type Tile } from "../images/tile-conflicts.js";
import { joinFragments } from "./fragments.js";

/** The images of the same channels. */
interface Layer {
  /** The label comes from the names of the files. */
  readonly label?: string;
  readonly images: readonly StoredImage[];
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

/** Returns the rule that places a volume of an image in the world, whose unit is that of the first image. */
function placerOf(layers: readonly Layer[]): { place(image: StoredImage, origin?: Vec3): Affine; isReversed: boolean } {
  const [[first], all] = [layers[0].images, layers.flatMap(({ images }) => images)];
  const firstZ = first.origin?.[2] ?? 0;
  // Single planes side by side were each taken in focus: their heights do not make a volume.
  const isFlat =
    all.length > 1 &&
    all.every(({ size }) => size[2] === 1) &&
    layers.every(({ images }) =>
      areSideBySide(images.map((image) => ({ size: image.size, voxelToWorld: physicalTransform(image) }))),
    );
  // If all stacks were taken downwards, the world's z is turned round at the first, so that planes keep their order.
  const isReversed = all.every(({ directions, keepsPlaneOrder }) => keepsPlaneOrder && directions?.[2] === -1);
  return {
    isReversed,
    place(image, origin = image.origin) {
      const m = physicalTransform({ ...image, origin }, unitRatio(image.unit, first.unit));
      const upright = isReversed ? m.with(10, -m[10]).with(11, 2 * firstZ - m[11]) : m;
      return isFlat ? upright.with(11, firstZ) : upright;
    },
  };
}

export function catalogOfImages(
  path: string,
  loader: string,
  found: readonly StoredImage[],
  { notices = [], warnings = [] }: Partial<Pick<Catalog, "notices" | "warnings">> = {},
): Catalog {
  const images = joinFragments(found);
  const layers = layersOf(images);
  const { place, isReversed } = placerOf(layers);
  const channels: ChannelInfo[] = [];
  const ids = new Map<string, number>();
  const tileNames = new Map<number, string>();
  const placed: PlacedImage[] = [];
  const tiles = layers.map((layer) => {
    const firstChannel = channels.length;
    const { channels: own } = layer.images.reduce((most, image) =>
      image.channels.length > most.channels.length ? image : most,
    );
    channels.push(...own.map((channel) => ({ ...channel, name: (own.length === 1 && layer.label) || channel.name })));
    // Images of different layers at one position are one tile. Those of one layer are not, so that each can be chosen.
    const earlierAt = new Map<string, number>();
    return layer.images.map((image): Tile => {
      const voxelToWorld = place(image);
      const at = String(shiftOf(voxelToWorld));
      const key = `${at} ${earlierAt.get(at) ?? 0}`;
      const id = ids.get(key) ?? ids.size;
      earlierAt.set(at, (earlierAt.get(at) ?? 0) + 1);
      ids.set(key, id);
      if (!tileNames.has(id)) tileNames.set(id, nameOf(image.name));
      // A million time points in one place share one transform.
      const transformOf = (channel: number, timepoint: number): Affine => {
        const origin = image.originOf?.(channel, timepoint);
        return !origin || String(origin) === String(image.origin) ? voxelToWorld : place(image, origin);
      };
      placed.push({ tile: id, firstChannel, transformOf, image });
      return { id, image, voxelToWorld };
    });
  });
  const lacking = images.filter(({ timepoints }) => timepoints !== images[0].timepoints);
  const remarks = {
    "The stacks were taken with falling z. Their planes keep that order, so the output's z runs against the stage's.":
      isReversed,
    [`The ${formatCount(found.length, "image")} each hold some channels or time points, and are joined into ${images.length}.`]:
      images.length < found.length,
  };
  return {
    ...NO_ANNOTATIONS,
    ...viewsOfImages(path, placed),
    path,
    loader,
    basePath: folderOf(path),
    channels: new Map(channels.entries()),
    names: { ...NO_ANNOTATIONS.names, tile: tileNames },
    timeStep: images[0].timeStep,
    warnings: [
      ...warnings,
      ...warningsOfImages(images),
      ...lacking
        .slice(0, 1)
        .map(
          (image) =>
            `${nameOf(image.name)} has ${describeExtent(image)}, but ${nameOf(images[0].name)} has ${describeExtent(images[0])}. What a tile lacks covers nothing.`,
        ),
    ],
    gridAnchor: shiftOf(tiles[0][0].voxelToWorld),
    ...(ids.size > 1 &&
      images.every(({ origin }) => origin) && {
        placementNotice: `The ${formatCount(ids.size, "tile")} are placed by their stage positions, with no registration. --register aligns them.`,
      }),
    notices: [...notices, ...[images[0].notice ?? []].flat(), ...sentencesIf(remarks)],
    withVoxelSize: (voxelSize) =>
      catalogOfImages(
        path,
        loader,
        found.map((image) => withVoxelSize(image, voxelSize)),
        { notices, warnings },
      ),
    conflictAmong: (chosen) =>
      findConflict(
        path,
        tiles.map((layer) => layer.filter(({ id }) => chosen.has(id))),
      ),
  };
}
