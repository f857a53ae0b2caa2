// Places one view on the output grid.

import { isFloat } from "../../base/data-type.js";
import {
  type Affine,
  columnLengths,
  compose,
  invert,
  scaling,
  stretchOf,
  transformBounds,
} from "../../geometry/affine.js";
import { type Bounds, type Box, centresOf, intersect } from "../../geometry/box.js";
import { AXES, type Axis, perAxis, product, snap, type Vec3, withAxis, ZERO } from "../../geometry/vector.js";
import type { Sampler } from "../../kernels/codes.js";
import type { SizedView } from "../../loader/catalog/catalog.js";
import type { ArrayRef } from "../../loader/chunks/chunk.js";
import type { ViewLevel } from "../../loader/pyramids.js";
import type { Grid, Numerics } from "../../output/volume/job.js";
import type { PlacedWarp, Warp } from "../warp/tree.js";

/** Plain data, which goes to the workers. Positions are in voxels of the input level that is read. */
export interface Placement {
  readonly array: ArrayRef;
  readonly factors: Vec3;
  /** The output voxels that it may cover. */
  readonly box: Box;
  readonly gridToView: Affine;
  /** Adds a displacement to the position that `gridToView` gives. */
  readonly warp?: PlacedWarp;
  /** The view covers the positions low ≤ p < high. */
  readonly covered: Bounds;
  /** The whole positions at which its ramps have fallen to nothing. They are its outermost voxels, unless it fades. */
  readonly weighted: Bounds;
  readonly ramp: Vec3;
  readonly sampler: Sampler;
}

/** Faces move down by this, so that rounding cannot open a gap between tiles that meet exactly on an output voxel. */
const COVER_TOLERANCE = 1e-8;
const COVERED_FROM = -0.5 - COVER_TOLERANCE;
const NO_SLACK: Bounds = { low: ZERO, high: ZERO };
/** This margin is larger than any error of the affine kernel's positions. */
const POSITION_MARGIN = 1e-6;

/** A level's voxels may be this much larger than the grid's. */
export const LEVEL_TOLERANCE = 1.02;

export type Frame = Pick<Grid, "origin" | "step">;

/** Returns the transform from voxels of an input level to voxels of the grid. */
export function levelToGrid(voxelToWorld: Affine, factors: Vec3, { origin, step }: Frame): Affine {
  const toWorld = compose(
    voxelToWorld,
    scaling(
      factors,
      perAxis((axis) => (factors[axis] - 1) / 2),
    ),
  );
  return toWorld.map((value, i) => (i % 4 === 3 ? value - origin[i >> 2] : value) / step[i >> 2]);
}

/** The coarser levels of an input are means, which hold labels that do not exist and smear the edge of a padding. */
export function needsFinestLevel({
  interpolation,
  ignoreZeros,
}: Pick<Numerics, "interpolation" | "ignoreZeros">): boolean {
  return interpolation === "nearest" || ignoreZeros === true;
}

/** The coarsest input level whose voxels are no larger than the output's, on every axis that it coarsens. */
export function chooseLevel(voxelToWorld: Affine, levels: readonly Pick<ViewLevel, "factors">[], frame: Frame): number {
  if (levels.length === 1) return 0;
  const factors = levels.map((level) => level.factors);
  const finest = columnLengths(levelToGrid(voxelToWorld, [1, 1, 1], frame));
  const fits = (f: Vec3): boolean =>
    AXES.every((a) => finest[a] * f[a] < LEVEL_TOLERANCE || Math.abs(finest[a] * (f[a] - 1)) < 0.02);
  return factors.reduce((best, f, level) => (fits(f) && product(f) > product(factors[best]) ? level : best), 0);
}

/** Removes what moves no voxel of the view by more than the tolerance, such as the cosine of 90° or 2.7 / 2.7. */
function withoutNoise(m: Affine, size: Vec3): Affine {
  return m.map((value, i) => snap(value, i % 4 === 3 ? WHOLE_TOLERANCE : WHOLE_TOLERANCE / size[i % 4]));
}

/** Whether every output voxel lies on a whole position of this input axis. */
function isWholeAxis(m: Affine, axis: Axis): boolean {
  return (
    Number.isInteger(m[4 * axis]) &&
    Number.isInteger(m[4 * axis + 1]) &&
    Number.isInteger(m[4 * axis + 2]) &&
    Number.isInteger(m[4 * axis + 3])
  );
}

export function isShift(m: Affine): boolean {
  return m.every((value, i) => i % 4 === 3 || value === (i % 5 === 0 ? 1 : 0));
}

function samplerFor(m: Affine, { array }: ViewLevel, isNearest: boolean, isWarped: boolean): Sampler {
  const hasWholeSteps = m.every((value, i) => i % 4 === 3 || Number.isInteger(value));
  if (!isWarped && hasWholeSteps && (isNearest || AXES.every((axis) => isWholeAxis(m, axis)))) return "copy";
  if (isNearest) return "nearest";
  if (!isWarped && isShift(m)) return "translation";
  return isFloat(array.layout.dataType) ? "guardedAffine" : "affine";
}

/** The positions on a level that a view covers. On a coarse level, that is still all of level 0. */
function coverageOf(fullSize: Vec3, factors: Vec3, maskOffset: Vec3 | undefined): Bounds {
  const margin = perAxis((axis) => (maskOffset ? (maskOffset[axis] - 0.5) / factors[axis] : 0));
  // With an offset, the far face is inside too.
  const closing = maskOffset ? 2 * COVER_TOLERANCE : 0;
  return {
    low: perAxis((axis) => COVERED_FROM - margin[axis]),
    high: perAxis((axis) => COVERED_FROM + fullSize[axis] / factors[axis] + margin[axis] + closing),
  };
}

/** What placing needs of a view. `size` is that of its level 0. */
export type ViewToPlace = Pick<InputView, "voxelToWorld" | "size" | "level" | "warp">;
export type PlacingRules = Pick<Numerics, "blendRange" | "interpolation" | "maskOffset">;

export function place(
  { voxelToWorld, size: fullSize, level, warp }: ViewToPlace,
  frame: Frame,
  rules: PlacingRules,
): Placement {
  const { array, factors, fade } = level;
  const { size } = array.layout;
  const toGrid = withoutNoise(levelToGrid(voxelToWorld, factors, frame), size);
  const gridToView = invert(toGrid).map((value) => value + 0);
  const covered = coverageOf(fullSize, factors, rules.maskOffset);
  const { low, high } = transformBounds(toGrid, covered);
  const margin = perAxis((axis) => 1e-3 + (warp?.reach ?? 0) / frame.step[axis]);
  const min = perAxis((axis) => Math.ceil(low[axis] - margin[axis]));
  const stretch = stretchOf(toGrid, size);
  return {
    array,
    factors,
    box: { min, size: perAxis((axis) => Math.max(0, Math.floor(high[axis] + margin[axis]) + 1 - min[axis])) },
    gridToView,
    warp: warp && { ...warp, origin: frame.origin, step: frame.step },
    covered,
    weighted: {
      low: fade ? withAxis(ZERO, fade.axis, fade.from) : ZERO,
      high: perAxis((axis) => (axis === fade?.axis ? fade.to : size[axis] - 1)),
    },
    // A ramp of no length is a step at the outermost voxel.
    ramp: perAxis((axis) => (axis === fade?.axis ? fade.ramp : Math.max(rules.blendRange[axis] / stretch[axis], 1e-9))),
    sampler: samplerFor(gridToView, level, rules.interpolation === "nearest", warp !== undefined),
  };
}

function staysWhole({ gridToView, warp }: Placement, axis: Axis): boolean {
  return !warp && isWholeAxis(gridToView, axis);
}

/** Whether sampling may read the next voxel along an input axis. The affine kernel always loads pairs along x. */
export function readsNeighbour(placement: Placement, axis: Axis): boolean {
  const { sampler } = placement;
  return !staysWhole(placement, axis) || (axis === 0 && sampler !== "copy" && sampler !== "translation");
}

/**
 * The input voxels that fusing a box reads, or undefined if the view covers none of it. The window reaches beyond the
 * array where its edge is to be replicated, and always holds some of the array. `slack` bounds a warp's displacements.
 */
export function windowOf(placement: Placement, box: Box, slack: Bounds = NO_SLACK): Box | undefined {
  const common = intersect(box, placement.box);
  if (!common) return undefined;
  const { low, high } = transformBounds(placement.gridToView, centresOf(common));
  const min = [0, 0, 0];
  const size = [0, 0, 0];
  for (const axis of AXES) {
    const from = Math.max(low[axis] + slack.low[axis], placement.covered.low[axis]);
    const to = Math.min(high[axis] + slack.high[axis], placement.covered.high[axis]);
    if (from > to + POSITION_MARGIN) return undefined;
    const margin = staysWhole(placement, axis) ? 0 : POSITION_MARGIN;
    const first = margin ? Math.floor(from - margin) : Math.ceil(from);
    const last = Math.floor(to + margin) + (readsNeighbour(placement, axis) ? 1 : 0);
    min[axis] = Math.min(first, placement.array.layout.size[axis] - 1) + 0;
    size[axis] = Math.max(last, 0) + 1 - min[axis];
  }
  return { min: [min[0], min[1], min[2]], size: [size[0], size[1], size[2]] };
}

/** An offset counts as whole if it is within this many voxels of a whole number. */
export const WHOLE_TOLERANCE = 1e-6;

/** A selected view, with the level that fusion reads. */
export interface InputView extends SizedView {
  readonly level: ViewLevel;
  readonly warp?: Warp;
}
