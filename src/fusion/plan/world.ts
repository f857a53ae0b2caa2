// Options that change the world in which the views lie. They become part of each view's transform, so that its voxels
// are interpolated only once.

import { badOption } from "../../base/errors.js";
import { roundOffNoise } from "../../base/math.js";
import {
  type Affine,
  compose,
  IDENTITY,
  rotation,
  scaling,
  shiftOf,
  transformPoint,
  translation,
} from "../../geometry/affine.js";
import { affineOf, matrixOf } from "../../geometry/matrix.js";
import { AXES, type Axis, perAxis, scaleVector, snap, type Vec3, ZERO } from "../../geometry/vector.js";
import type { Catalog, SizedView, ViewEntry } from "../../loader/catalog/catalog.js";
import type { Options } from "../../options/options.js";
import type { Selection } from "../../options/selection.js";
import type { Grid } from "../../output/volume/job.js";
import { calibrate } from "./calibration.js";
import { deriveGrid } from "./grid.js";

const OPPOSITES: Readonly<Record<string, string>> = { a: "p", p: "a", s: "i", i: "s", l: "r", r: "l" };

export function inWorld(selection: Selection, change: Affine): Selection {
  const moved = new Map(
    selection.gridViews.map((view) => [
      view,
      { ...view, voxelToWorld: compose(change, view.voxelToWorld).map((value) => value + 0) },
    ]),
  );
  return {
    ...selection,
    views: selection.views.map((view) => moved.get(view) ?? view),
    gridViews: [...moved.values()],
  };
}

/** The change from the world of an oblique scan's raw stacks to that of the specimen, if the options ask for one. */
export function deskewingOf(
  path: string,
  views: readonly SizedView[],
  { deskew, deskewAxis, coverslip }: Options,
): Affine | undefined {
  if (deskew === undefined) {
    if (coverslip || deskewAxis)
      throw badOption("--coverslip and --deskew-axis describe an oblique scan. Give its angle too, as in --deskew 30.");
    return undefined;
  }
  const { voxelSize, physicalPerWorld, isUpright } = calibrate(views);
  if (!voxelSize)
    throw badOption(
      `${path}: --deskew needs the pixel size and the step of the scan, and it states none. Give them with --input-voxel-size.`,
    );
  if (!isUpright)
    throw badOption(`${path}: its views are turned or sheared already, so --deskew cannot apply. Leave it out.`);
  const [axis, radians] = [deskewAxis === "x" ? 0 : 1, (deskew * Math.PI) / 180];
  const [along, deep] = [Math.sign(deskew) * Math.cos(radians), Math.abs(Math.sin(radians))].map((part) =>
    snap(part, 1e-12),
  );
  const shear = scaling([1, 1, deep]).with(4 * axis + 2, along);
  // The smallest turn that lays the direction of the scan flat.
  const tilt = (Math.atan(deep / along) * 180) / Math.PI;
  const turn = coverslip ? rotation(axis === 0 ? [0, 1, 0] : [-1, 0, 0], tilt) : IDENTITY;
  const isotropic = scaling(scaleVector(physicalPerWorld, 1 / physicalPerWorld[0]));
  const first = shiftOf(views[0].voxelToWorld);
  return [translation(first), turn, shear, isotropic, translation(scaleVector(first, -1))].reduce(compose);
}

/** Each axis of the output is the axis `from` of the input, perhaps reversed. */
export type AxisOrder = readonly { readonly from: Axis; readonly isReversed: boolean }[];

/** Brainglobe's letters name the sides at which z, y and x begin. */
export function axisOrderOf({ orientation, inputOrientation }: Options): AxisOrder {
  if (orientation && !inputOrientation)
    throw badOption(
      "--orientation needs to know how the specimen lies in the input. Give that too, as in --input-orientation sal.",
    );
  const [stated, wanted] = [inputOrientation ?? "asr", orientation ?? inputOrientation ?? "asr"].map((letters) =>
    [...letters].reverse(),
  );
  return wanted.map((side) => ({
    from: stated.findIndex((own) => own === side || own === OPPOSITES[side]) as Axis,
    isReversed: !stated.includes(side),
  }));
}

/** A projection runs along z, and the two other axes keep their order. */
export function axisOrderOfProjection(project: string | undefined): AxisOrder {
  const along = project ? ("xyz".indexOf(project.slice(-1)) as Axis) : 2;
  return [...AXES.filter((axis) => axis !== along), along].map((from) => ({ from, isReversed: false }));
}

/** The same voxels, with the axes of the grid and of the world in another order. */
export function reordered(
  { grid, selection }: { grid: Grid; selection: Selection },
  order: AxisOrder,
): { grid: Grid; selection: Selection } {
  if (order.every(({ from, isReversed }, axis) => from === axis && !isReversed)) return { grid, selection };
  const pick = (vector: Vec3): Vec3 => perAxis((axis) => vector[order[axis].from]);
  const [size, step, voxelSize] = [grid.size, grid.step, grid.voxelSize].map(pick);
  const startOf = (origin: Vec3, steps: Vec3): Vec3 =>
    perAxis((axis) =>
      order[axis].isReversed ? 0 - pick(origin)[axis] - (size[axis] - 1) * steps[axis] : pick(origin)[axis],
    );
  const physicalOrigin = startOf(grid.physicalOrigin, voxelSize);
  const orientation =
    grid.orientation &&
    order
      .map(
        ({ from, isReversed }) =>
          [...(grid.orientation ?? "")].reverse().map((side) => (isReversed ? OPPOSITES[side] : side))[from],
      )
      .reverse()
      .join("");
  const change = matrixOf((row, column) => (order[row].from !== column ? 0 : order[row].isReversed ? -1 : 1));
  return {
    grid: {
      ...grid,
      size,
      step,
      voxelSize,
      orientation,
      origin: startOf(grid.origin, step),
      physicalOrigin: perAxis((axis) => roundOffNoise(physicalOrigin[axis])),
    },
    selection: inWorld(selection, affineOf(change, ZERO)),
  };
}

/** Derives the grid, and returns it with the views in its world. */
export async function gridAndWorld(
  catalog: Catalog,
  stated: Selection,
  options: Options,
  measure: (views: readonly ViewEntry[]) => Promise<SizedView[]>,
): Promise<{ grid: Grid; selection: Selection }> {
  const [views, order] = [await measure(stated.gridViews), axisOrderOf(options)];
  const change = deskewingOf(catalog.path, views, options);
  const selection = change ? inWorld(stated, change) : stated;
  const gridAnchor = change && catalog.gridAnchor ? transformPoint(change, catalog.gridAnchor) : catalog.gridAnchor;
  // The voxel size is given for the axes of the output.
  const { voxelSize: asked } = options;
  const voxelSize = asked && perAxis((axis) => asked[order.findIndex(({ from }) => from === axis)]);
  const grid = deriveGrid({ ...catalog, gridAnchor }, change ? await measure(selection.gridViews) : views, {
    ...options,
    voxelSize,
  });
  return [order, axisOrderOfProjection(options.project)].reduce(reordered, {
    grid: { ...grid, orientation: options.inputOrientation },
    selection,
  });
}
