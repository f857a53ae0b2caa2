// Places tiles otherwise than the input says: on a grid, or with the stage's axes reversed or swapped.

import { badOption } from "../../base/errors.js";
import { compareNaturally, formatCount, formatList } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { ascending, roundOffNoise } from "../../base/math.js";
import { type Affine, columnLengths, shiftOf } from "../../geometry/affine.js";
import { uniteBounds } from "../../geometry/box.js";
import {
  affineOf,
  applyMatrix,
  diagonal,
  invertMatrix,
  linearPartOf,
  multiplyMatrices,
} from "../../geometry/matrix.js";
import { type Axis, addVectors, perAxis, type Vec3 } from "../../geometry/vector.js";
import type { Catalog, ViewEntry } from "./catalog.js";

export const GRID_ORDERS = ["rows", "columns", "snake-rows", "snake-columns"] as const;

export interface Arrangement {
  /** The columns and rows of a grid, which replaces the tiles' positions. */
  readonly grid?: readonly [number, number];
  /** The share of a tile that its neighbour in the grid covers, along x and y. */
  readonly overlap?: readonly [number, number];
  readonly gridOrder?: (typeof GRID_ORDERS)[number];
  /** The axes of the stage that are reversed. That is done before x and y are swapped. */
  readonly flipStage?: readonly Axis[];
  readonly swapStageXy?: boolean;
}

/** Takes the arrangement from some options. The grid of tiles whose names give their column and row needs no flag. */
export function arrangementFor(
  { path, gridCells }: Catalog,
  { grid, overlap, gridOrder, flipStage, swapStageXy }: Arrangement,
): Arrangement {
  if (gridCells) {
    const { high } = Array.from(gridCells.values(), (cell) => ({ low: cell, high: cell })).reduce(uniteBounds);
    return { grid: [high[0] + 1, high[1] + 1], overlap, gridOrder: "rows", flipStage, swapStageXy };
  }
  if (!grid && (overlap || gridOrder))
    throw badOption(
      `${path}: --overlap and --grid-order describe a grid. Give its columns and rows too, as in --grid 5x4.`,
    );
  return { grid, overlap, gridOrder, flipStage, swapStageXy };
}

function changesPlaces({ grid, flipStage = [], swapStageXy = false }: Arrangement): boolean {
  return grid !== undefined || flipStage.length > 0 || swapStageXy;
}

function cellOf(
  index: number,
  [columns, rows]: readonly [number, number],
  order: Arrangement["gridOrder"] = "rows",
): Vec3 {
  const length = order.endsWith("rows") ? columns : rows;
  const [line, step] = [Math.floor(index / length), index % length];
  const along = order.startsWith("snake") && line % 2 === 1 ? length - 1 - step : step;
  return order.endsWith("rows") ? [along, line, 0] : [line, along, 0];
}

/** The place of each tile in the grid's order, which is the natural order of their names. */
function ranksOf(
  { path, names }: Catalog,
  views: readonly ViewEntry[],
  [columns, rows]: readonly [number, number],
): Map<number, number> {
  const nameOf = (tile: number): string => names.tile.get(tile) ?? String(tile);
  const tiles = ascending(views.map(({ setup }) => setup.tile)).sort((a, b) => compareNaturally(nameOf(a), nameOf(b)));
  if (tiles.length !== columns * rows) {
    const problem = `it has ${formatCount(tiles.length, "tile")} (${formatList(tiles.map(nameOf), 3)}), but --grid ${columns}x${rows} has ${columns * rows}`;
    throw badOption(
      `${path}: ${problem}. Correct --grid, or name the tiles with a pattern such as 'pos{tile}_c{c}.tif'.`,
    );
  }
  return new Map(tiles.map((tile, rank) => [tile, rank]));
}

/** The views are those of one angle. The stage's axes are taken to run along those of the first. */
function angleArranger(
  catalog: Catalog,
  views: readonly ViewEntry[],
  arrangement: Arrangement,
): (view: Omit<ViewEntry, "timepoint">) => Affine {
  const { grid, overlap, gridOrder, flipStage = [], swapStageXy } = arrangement;
  const [{ voxelToWorld: first, setup }] = views;
  const lengths = columnLengths(first);
  const toWorld = multiplyMatrices(linearPartOf(first), diagonal(perAxis((axis) => 1 / lengths[axis])));
  const toStage = invertMatrix(toWorld);
  const ranks = grid && !catalog.gridCells ? ranksOf(catalog, views, grid) : undefined;
  if (grid && !overlap) {
    throw badOption(
      `${catalog.path}: the overlap of the tiles in the grid is not known. Give it, as in --overlap 10%, or let --register find it.`,
    );
  }
  if (grid && !setup.size)
    throw badOption(
      `${catalog.path}: --grid needs the size of the tiles, and the first has none. Check it with \`fuse info\`.`,
    );
  const positionOf = (view: Omit<ViewEntry, "timepoint">): Vec3 =>
    grid
      ? (catalog.gridCells?.get(view.setup.tile) ?? cellOf(ranks?.get(view.setup.tile) ?? 0, grid, gridOrder))
      : applyMatrix(toStage, shiftOf(view.voxelToWorld));
  const { low, high } = views
    .map(positionOf)
    .map((at) => ({ low: at, high: at }))
    .reduce(uniteBounds);
  const steps = perAxis((axis) =>
    axis === 2 ? 0 : (setup.size?.[axis] ?? 0) * (1 - (overlap?.[axis] ?? 0)) * lengths[axis],
  );
  return (view) => {
    const stated = positionOf(view);
    const [x, y, z] = perAxis((axis) =>
      flipStage.includes(axis) ? low[axis] + high[axis] - stated[axis] : stated[axis],
    );
    const position: Vec3 = swapStageXy ? [y, x, z] : [x, y, z];
    const shift = grid
      ? addVectors(
          shiftOf(first),
          applyMatrix(
            toWorld,
            perAxis((axis) => roundOffNoise(position[axis] * steps[axis])),
          ),
        )
      : applyMatrix(toWorld, position);
    return affineOf(linearPartOf(view.voxelToWorld), shift);
  };
}

/** Returns the transform that each view of a catalog has in an arrangement. */
export function arrangerOf(catalog: Catalog, arrangement: Arrangement): (view: Omit<ViewEntry, "timepoint">) => Affine {
  if (!changesPlaces(arrangement)) return ({ voxelToWorld }) => voxelToWorld;
  const byAngle = groupBy(catalog.views, ({ setup }) => setup.angle);
  const arrangers = new Map([...byAngle].map(([angle, views]) => [angle, angleArranger(catalog, views, arrangement)]));
  return (view) => arrangers.get(view.setup.angle)?.(view) ?? view.voxelToWorld;
}

export function arrangeCatalog(catalog: Catalog, arrangement: Arrangement): Catalog {
  if (!changesPlaces(arrangement) || catalog.views.length === 0) return catalog;
  const transformOf = arrangerOf(catalog, arrangement);
  const views = catalog.views.map((view) => ({ ...view, voxelToWorld: transformOf(view) }));
  return {
    ...catalog,
    views,
    gridAnchor: catalog.gridAnchor && shiftOf(views[0].voxelToWorld),
    ...(arrangement.grid && { conflictAmong: undefined, placementNotice: undefined }),
  };
}
