// Finds why images that state their own positions cannot be the tiles of one mosaic.

import { FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { parseUnit } from "../../base/units.js";
import { type Affine, transformBounds } from "../../geometry/affine.js";
import { boxOfSize, centresOf } from "../../geometry/box.js";
import { AXES, type Axis } from "../../geometry/vector.js";
import { nameOf } from "../../storage/store/location.js";
import { describeExtent, type StoredImage } from "./stored-image.js";

/** Neighbours that are closer than this share of their size on every axis were not moved apart by the stage. */
const SAME_SPOT = 0.01;

/** An image with its place in the world, and its id for --tile. */
export interface Tile {
  readonly id: number;
  readonly image: StoredImage;
  readonly voxelToWorld: Affine;
}

function nameOfTile({ id, image }: Tile): string {
  return `${nameOf(image.name)} (tile ${id})`;
}

function isOnSameSpot(a: Tile, b: Tile): boolean {
  const [m, n] = [a.voxelToWorld, b.voxelToWorld];
  const voxelsApart = (axis: Axis): number => Math.abs((m[4 * axis + 3] - n[4 * axis + 3]) / m[5 * axis]);
  return AXES.every((axis) => voxelsApart(axis) < Math.max(0.5, SAME_SPOT * a.image.size[axis]));
}

/** An image within another is an overview, a second scan or an earlier result, and blending them is never meant. */
function findOverlay(tiles: readonly Tile[]): string | undefined {
  const bounds = tiles.map(({ image, voxelToWorld }) =>
    transformBounds(voxelToWorld, centresOf(boxOfSize(image.size))),
  );
  const areas = bounds.map(({ low, high }) => (high[0] - low[0]) * (high[1] - low[1]));
  const largest = areas.reduce((best, area, i) => (area > areas[best] ? i : best), 0);
  const starts = new Map<string, Tile>();
  for (const [i, { low, high }] of bounds.entries()) {
    const [name, twin] = [nameOfTile(tiles[i]), starts.get(String(low))];
    if (twin) return `${name} has the same position as ${nameOfTile(twin)}`;
    const isInside = AXES.every(
      (axis) => low[axis] >= bounds[largest].low[axis] && high[axis] <= bounds[largest].high[axis],
    );
    if (isInside && i !== largest) return `${name} lies within ${nameOfTile(tiles[largest])}, so they are not tiles`;
    if (i > 0 && isOnSameSpot(tiles[i - 1], tiles[i])) {
      const cause =
        "The positions are probably in a larger unit than the file states, such as millimetres for micrometres";
      return `${name} has almost the same position as ${nameOfTile(tiles[i - 1])}. ${cause}`;
    }
    starts.set(String(low), tiles[i]);
  }
  return undefined;
}

function findProblem(layers: readonly (readonly Tile[])[]): string | undefined {
  const all = layers.flat();
  const odd = all.find(({ image }) => !parseUnit(image.unit) !== !parseUnit(all[0].image.unit));
  if (odd) return `only one of ${nameOfTile(all[0])} and ${nameOfTile(odd)} states a unit of length`;
  for (const tiles of layers.filter(({ length }) => length > 1)) {
    const lost = tiles.find(({ image }) => !image.origin);
    if (lost)
      return `it holds ${formatCount(all.length, "image")}, but ${nameOfTile(lost)} states no stage position with a voxel size`;
    // A tile may lack the last time points, as in an acquisition that was stopped.
    const other = tiles.find(({ image }) => image.channels.length !== tiles[0].image.channels.length);
    if (other)
      return `${nameOfTile(other)} has ${describeExtent(other.image)}, but ${nameOfTile(tiles[0])} has ${describeExtent(tiles[0].image)}`;
    const overlay = findOverlay(tiles);
    if (overlay) return overlay;
  }
  return undefined;
}

/** Each layer holds the tiles of some channels. */
export function findConflict(path: string, layers: readonly (readonly Tile[])[]): FuseError | undefined {
  const problem = findProblem(layers);
  const advice =
    "Choose images with --tile, give their columns and rows with --grid, or list their offsets in a TileConfiguration.txt.";
  return problem === undefined ? undefined : new FuseError("BAD_INPUT", `${path}: ${problem}. ${advice}`);
}
