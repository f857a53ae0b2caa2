// BigStitcher's grid and pyramid. The arithmetic is in its order and has no tolerance, so that a corner which lies a
// rounding error beyond a whole number gives the same box here as there.

import { badOption } from "../../base/errors.js";
import { formatList, formatVector, quote } from "../../base/format.js";
import { parseUnit } from "../../base/units.js";
import { calibrate } from "../../fusion/plan/calibration.js";
import { checkBoxExtent, requestedBounds } from "../../fusion/plan/grid.js";
import { ViewOpener } from "../../fusion/views/view-opener.js";
import { type Bounds, boxOfSize, uniteBounds } from "../../geometry/box.js";
import { rasterOrder } from "../../geometry/cells.js";
import { AXES, ONE, perAxis, product, type Vec3, withAxis, ZERO } from "../../geometry/vector.js";
import type { Catalog, SizedView } from "../../loader/catalog/catalog.js";
import type { Grid } from "../../output/volume/job.js";
import { levelSize } from "../../output/volume/levels.js";
import { checkPyramid } from "../syntax/flag.js";
import type { GridValues } from "../syntax/tables.js";
import type { CommandContext } from "./command.js";

/** The automatic pyramid ends with the first level that is at most this long on every axis. */
const SMALL_ENOUGH = 256;

/** Voxel i lies at (low + i) · (1, 1, anisotropy) in the world, up to `high` inclusive. */
export interface FusionBox extends Bounds {
  /** The z step as a multiple of the xy step, or undefined if the anisotropy is not preserved. */
  readonly anisotropy?: number;
}

function boundsOf({ voxelToWorld: m, size }: SizedView): Bounds {
  const corners = [...rasterOrder(boxOfSize([2, 2, 2]))].map((corner) => {
    const [x, y, z] = perAxis((axis) => corner[axis] * (size[axis] - 1));
    const point = perAxis((a) => m[4 * a] * x + m[4 * a + 1] * y + m[4 * a + 2] * z + m[4 * a + 3]);
    return { low: point, high: point };
  });
  return corners.reduce(uniteBounds);
}

function statedAnisotropy(views: readonly SizedView[]): number {
  const ratios = views.flatMap(({ setup: { voxelSize: v } }) => (v ? [v[2] / ((v[0] + v[1]) / 2)] : []));
  return ratios.length > 0 ? ratios.reduce((sum, ratio) => sum + ratio) / ratios.length : 1;
}

function roundOutwards({ low, high }: Bounds, step: Vec3): Bounds {
  return {
    low: perAxis((axis) => Math.floor(low[axis] / step[axis]) + 0),
    high: perAxis((axis) => Math.ceil(high[axis] / step[axis]) + 0),
  };
}

/** `physicalPerWorld` and `unit` matter only where metadata is written. */
export function gridOf({ low, high, anisotropy = 1 }: FusionBox, physicalPerWorld = ONE, unit?: string): Grid {
  const step = withAxis(ONE, 2, anisotropy);
  const origin = perAxis((axis) => low[axis] * step[axis]);
  return {
    origin,
    step,
    unit,
    reason: "BigStitcher's",
    size: perAxis((axis) => high[axis] - low[axis] + 1),
    physicalOrigin: perAxis((axis) => origin[axis] * physicalPerWorld[axis]),
    voxelSize: perAxis((axis) => Number((step[axis] * physicalPerWorld[axis]).toPrecision(14))),
  };
}

/** The grid of an array's own voxels. */
export function ownGrid(size: Vec3, voxelSize = ONE, unit?: string): Grid {
  return gridOf({ low: ZERO, high: perAxis((axis) => size[axis] - 1) }, voxelSize, parseUnit(unit)?.name);
}

/** The factors that BigDataViewer proposes: each step halves the axes whose voxels are at most twice the shortest. */
export function proposeFactors(size: Vec3, voxelSize: Vec3): Vec3[] {
  const all = [ONE];
  for (let [factors, sides] = [ONE, voxelSize]; ; ) {
    const extent = levelSize(size, factors);
    if (Math.max(...extent) <= SMALL_ENOUGH) return all;
    const [before, shortest] = [factors, Math.min(...sides)];
    const relative = perAxis((axis) => sides[axis] / shortest);
    const halved = AXES.filter((axis) => relative[axis] <= 2 && extent[axis] > 1);
    sides = perAxis((axis) => relative[axis] * (halved.includes(axis) ? 2 : 1));
    factors = perAxis((axis) => before[axis] * (halved.includes(axis) || halved.length === 0 ? 2 : 1));
    all.push(factors);
  }
}

function chooseFactors({ multiRes, downsampling }: GridValues, size: Vec3, anisotropy = 1): readonly Vec3[] {
  if (multiRes && downsampling.length > 0) throw badOption("--multiRes and -ds each set the pyramid. Give only one.");
  if (multiRes) return proposeFactors(size, [1, 1, anisotropy]);
  return downsampling.length > 0 ? checkPyramid(downsampling) : [ONE];
}

export interface Shape {
  readonly box: FusionBox;
  readonly grid: Grid;
  readonly factors: readonly Vec3[];
}

/** The volume that the flags ask for, around all the views of a catalog. */
export async function chooseShape(
  catalog: Catalog,
  values: GridValues,
  { signal, warn }: CommandContext,
): Promise<Shape> {
  const { boundingBox, preserveAnisotropy, anisotropyFactor, multiRes } = values;
  const views = await new ViewOpener(catalog, { signal }).measure(catalog.views);
  if (boundingBox !== undefined && !catalog.boxes.has(boundingBox)) {
    const known = formatList([...catalog.boxes.keys()].map(quote));
    throw badOption(`${catalog.path}: it has no bounding box ${quote(boundingBox)}. -b takes one of these: ${known}.`);
  }
  if (anisotropyFactor !== undefined && !preserveAnisotropy) {
    const effect = multiRes ? "only shapes the pyramid" : "has no effect";
    warn(`--anisotropyFactor ${effect} without --preserveAnisotropy, as in BigStitcher-Spark.`);
  }
  const named = requestedBounds(catalog, { boundingBox });
  const anisotropy = preserveAnisotropy ? (anisotropyFactor ?? statedAnisotropy(views)) : undefined;
  const whole = roundOutwards(named ?? views.map(boundsOf).reduce(uniteBounds), ONE);
  const box = { ...roundOutwards(whole, [1, 1, anisotropy ?? 1]), anisotropy };
  const { physicalPerWorld, unit } = calibrate(views);
  const grid = gridOf(box, physicalPerWorld, unit);
  if (!named) checkBoxExtent(catalog.path, views, grid.size);
  if (!(product(grid.size) < 2 ** 53))
    throw badOption(
      `the volume would have ${formatVector(grid.size)} voxels, past the limit of 2^53. Choose a box with -b.`,
    );
  return { box, grid, factors: chooseFactors(values, grid.size, anisotropy ?? anisotropyFactor) };
}
