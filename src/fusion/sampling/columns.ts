import { KIB } from "../../base/format.js";
import { column, shiftOf } from "../../geometry/affine.js";
import type { Box } from "../../geometry/box.js";
import type { Axis } from "../../geometry/vector.js";
import type { Placement } from "../views/placement.js";
import { type Piece, windowStrides } from "./pieces.js";

// Decides where a piece is fused by columns, as kernels/assembly/columns.ts does. That changes no voxel.

/** These three are the limits of kernels/assembly/columns.ts. */
const MAX_VIEWS = 16;
const MAX_EDGE = 256;
const MAX_PLANE_BYTES = 256 * KIB;
/** The static memory of those kernels. */
export const COLUMNS_BYTES = 512 * KIB;
/** Up to this many voxels a step off a line of the window, most groups of four voxels lie side by side in one. */
const MAX_DRIFT = 0.05;
const LEAST_COLUMN = 32;
/** Within this many voxels of the origin, float64 positions are as exact as the kernel assumes. */
const MAX_COORDINATE = 2 ** 22;

/** How far a step along an axis of the output leaves the same axis of a view. */
function driftOf({ gridToView }: Placement, axis: Axis): number {
  return column(gridToView, axis).reduce((sum, step, a) => sum + Math.abs(a === axis ? step - 1 : step), 0);
}

/** Whether the views are all aligned with the output along y, and not along x. */
export function favoursColumns(views: readonly Placement[]): boolean {
  const suits = (view: Placement): boolean =>
    view.sampler === "affine" &&
    !view.warp &&
    driftOf(view, 1) < MAX_DRIFT &&
    [...shiftOf(view.gridToView), ...view.box.min, ...view.box.size].every((value) => Math.abs(value) < MAX_COORDINATE);
  return views.length <= MAX_VIEWS && views.every(suits) && views.some((view) => driftOf(view, 0) >= MAX_DRIFT);
}

/** The bytes from one column of a transposed window to the next. */
export function columnPitch({ size }: Box): number {
  return 16 * Math.ceil(size[1] / 4) + 16;
}

/** Whether a piece has a shape for columns, and its windows can be transposed in their places. */
export function fitsColumns({ box, windows }: Piece): boolean {
  const fits = (window: Box): boolean =>
    4 * Math.ceil(window.size[0] / 4) * columnPitch(window) <= windowStrides(window.size)[2] &&
    windowStrides(window.size)[2] <= MAX_PLANE_BYTES;
  const [width, height] = box.size;
  return (
    width <= MAX_EDGE && height <= MAX_EDGE && height >= LEAST_COLUMN && windows.every((window) => fits(window.box))
  );
}
