// A view as the kernels see it: a window of its voxels, and the map from the output grid into it.
import { Sampler } from "./codes";

/** The longest row of a piece. */
export const MAX_ROW: i32 = 1024;
/** A buffer of one 32-bit word for each voxel of a row. Loops run in whole vectors, so they overrun into the rest. */
export const ROW_BYTES: i32 = 4 * MAX_ROW + 64;

/** Up to this many voxels a step off a row of the window, most groups of four voxels lie side by side in one. */
const MAX_DRIFT: f64 = 0.05;
/** The number 1 in 32.32 fixed point. */
export const FIXED_ONE: f64 = 4294967296.0;

/** One axis of the input. Output voxel (x, y, z) lies at p = (offset + perY·y + perZ·z) + perX·x on it. */
@unmanaged
export class Axis {
  perX: f64;
  perY: f64;
  perZ: f64;
  offset: f64;
  /** The view covers low ≤ p < high. */
  low: f64;
  high: f64;
  /** The position of the last voxel, where the far ramp starts. */
  last: f64;
  /** The length of a ramp, in input voxels. */
  ramp: f64;
  /** 1 / ramp and 1 / slope, which spare the rows a division. */
  perRamp: f64;
  perSlope: f64;
  /** In the current line, p = ((row + slope · t) + planeTerm) + columnTerm, where t is x in a row and y in a column. */
  slope: f64;
  planeTerm: f64;
  columnTerm: f64;
  /** perX in fixed point. */
  fixedStep: i64;
  /** The position of the window's first voxel. */
  windowStart: f64;
  /** p at x = 0 in the current row. */
  row: f64;
  /** Bytes between voxels in the window. */
  stride: i32;
  /** Bytes to the neighbour that interpolation reads: the stride, or 0 where p is always whole. */
  neighbour: i32;
  /** For a translation, the fraction of p. */
  fraction: f32;
  /** Whether the view covers the same of every row of the piece, as far as this axis goes. */
  isSettled: bool;
}

@unmanaged
export class View {
  /** Float32, or exact words if `holdsWords`. It includes the replicated edges, so no index is clamped. */
  window: usize;
  sampler: Sampler;
  holdsWords: bool;
  /** 1 or −1 if a row of the output runs almost along one of the window, forwards or backwards; else 0. */
  heading: i8;
  /** For Copy and Translation, voxel (i, j, k) of the piece is read at corner + i·stepX + j·stepY + k·stepZ. */
  corner: usize;
  stepX: i32;
  stepY: i32;
  stepZ: i32;
  /** If not 0, the factor of the ramp along x for each voxel of a row: at a pure shift it is the same in every row. */
  rampAlongX: usize;
  /** The view covers from ≤ i < to in the current row. */
  from: i32;
  to: i32;
  /** The same for any row, by the axes that are settled. */
  settledFrom: i32;
  settledTo: i32;
  /** If not 0, the record of the view's warp and that of its content weights. */
  warp: usize;
  content: usize;
  contentIsSparse: bool;
  /** Whether the window holds voxels that are no data. With those or a warp, the view covers only some of its run. */
  hasGaps: bool;
  /** In a piece that is fused by columns, where the positions of its first column are staged. */
  anchors: usize;
}

/**
 * The row that is being fused: row j of plane k of the piece, whose voxel i is (x + i, y, z) on the output grid.
 * columns.ts fuses columns in its place, whose voxel i is (x, y + i, z).
 */
@unmanaged
class Row {
  /** The coordinate that changes along it, at its voxel 0. */
  start: f64;
  isColumn: bool;
  x: f64;
  y: f64;
  z: f64;
  j: i32;
  k: i32;
}

export const row: Row = changetype<Row>(memory.data(48, 16));

const HEAD_BYTES: i32 = 64;
const AXIS_BYTES: i32 = 144;
export const VIEW_BYTES: i32 = HEAD_BYTES + 3 * AXIS_BYTES;

export function axisOf(view: View, axis: i32): Axis {
  return changetype<Axis>(changetype<usize>(view) + HEAD_BYTES + axis * AXIS_BYTES);
}

export function setView(view: View, window: usize, sampler: Sampler, holdsWords: bool, rampAlongX: usize): void {
  view.window = window;
  view.rampAlongX = rampAlongX;
  view.sampler = sampler;
  view.holdsWords = holdsWords;
  view.warp = view.content = 0;
  view.heading = 0;
  view.hasGaps = false;
}

export function setSlope(axis: Axis, slope: f64): void {
  axis.slope = slope;
  axis.perSlope = 1 / slope;
  axis.planeTerm = axis.columnTerm = 0;
}

export function setAxisMap(view: View, index: i32, perX: f64, perY: f64, perZ: f64, offset: f64): void {
  const axis = axisOf(view, index);
  axis.perX = perX;
  setSlope(axis, perX);
  axis.fixedStep = i64(nearest(perX * FIXED_ONE));
  axis.perY = perY;
  axis.perZ = perZ;
  axis.offset = offset;
  axis.fraction = f32(offset - floor(offset));
}

export function setAxisExtent(view: View, index: i32, low: f64, high: f64, last: f64, ramp: f64): void {
  const axis = axisOf(view, index);
  axis.low = low;
  axis.high = high;
  axis.last = last;
  axis.ramp = ramp;
  axis.perRamp = 1 / ramp;
}

export function setAxisWindow(view: View, index: i32, windowStart: f64, stride: i32, neighbour: i32): void {
  const axis = axisOf(view, index);
  axis.windowStart = windowStart;
  axis.stride = stride;
  axis.neighbour = neighbour;
}

/** Works out where a piece that starts at (x, y, z) lies in the window, for the samplers whose steps are whole. */
export function locatePiece(view: View, x: f64, y: f64, z: f64): void {
  view.corner = view.window;
  view.stepX = view.stepY = view.stepZ = 0;
  const alongX = axisOf(view, 0).perX;
  const drift = abs(abs(alongX) - 1) + abs(axisOf(view, 1).perX) + abs(axisOf(view, 2).perX);
  if (drift < MAX_DRIFT) view.heading = alongX > 0 ? 1 : -1;
  if (view.sampler > Sampler.Translation) return;
  for (let a = 0; a < 3; a++) {
    const axis = axisOf(view, a);
    // As in the affine kernel, a position that only rounding keeps from halfway takes the higher voxel.
    const first =
      floor(axis.offset + (view.sampler === Sampler.Copy ? 0.5 + 1e-7 : 0)) +
      axis.perX * x +
      axis.perY * y +
      axis.perZ * z;
    view.corner += i32(i64(first - axis.windowStart)) * axis.stride;
    view.stepX += i32(axis.perX) * axis.stride;
    view.stepY += i32(axis.perY) * axis.stride;
    view.stepZ += i32(axis.perZ) * axis.stride;
  }
}

/** p of voxel i of the current row. It is monotonic in i, rounding included, and does not depend on the piece. */
export function positionAt(axis: Axis, i: i32): f64 {
  return axis.row + axis.slope * (row.start + f64(i)) + axis.planeTerm + axis.columnTerm;
}

/** The first i of [from, to) at which p has crossed `bound` on its way along the row, or `to`. The slope is not 0. */
export function firstPast(axis: Axis, bound: f64, from: i32, to: i32): i32 {
  const rising = axis.slope > 0;
  const guess = ceil((bound - axis.row - axis.planeTerm - axis.columnTerm) * axis.perSlope - row.start);
  let i = guess <= f64(from) ? from : guess >= f64(to) ? to : i32(guess);
  while (i > from && positionAt(axis, i - 1) >= bound === rising) i--;
  while (i < to && positionAt(axis, i) >= bound !== rising) i++;
  return i;
}

/** Cuts the view's run to where it covers along one axis. */
export function cutRun(view: View, axis: Axis): void {
  const start = positionAt(axis, view.from);
  const end = positionAt(axis, view.to - 1);
  const rising = axis.slope > 0;
  if ((rising ? end : start) < axis.low || (rising ? start : end) >= axis.high) {
    view.from = view.to;
    return;
  }
  if (start < axis.low || start >= axis.high)
    view.from = firstPast(axis, rising ? axis.low : axis.high, view.from, view.to);
  if (end < axis.low || end >= axis.high) view.to = firstPast(axis, rising ? axis.high : axis.low, view.from, view.to);
}

/** p at x = 0 in row (y, z). */
export function rowOf(axis: Axis, y: f64, z: f64): f64 {
  return axis.offset + axis.perY * y + axis.perZ * z;
}

/** p at the corner of a piece where it is highest, or lowest. */
function extremeOf(axis: Axis, isHighest: bool, y: f64, z: f64, nx: i32, ny: i32, nz: i32): f64 {
  axis.row = rowOf(axis, axis.perY > 0 === isHighest ? y + ny - 1 : y, axis.perZ > 0 === isHighest ? z + nz - 1 : z);
  return positionAt(axis, axis.perX > 0 === isHighest ? nx - 1 : 0);
}

/** Starts a piece: settles the axes along which the view covers the same of every row. */
export function coverPiece(view: View, y: f64, z: f64, nx: i32, ny: i32, nz: i32): void {
  view.from = 0;
  view.to = nx;
  for (let a = 0; a < 3; a++) {
    const axis = axisOf(view, a);
    const isInside =
      extremeOf(axis, false, y, z, nx, ny, nz) >= axis.low && extremeOf(axis, true, y, z, nx, ny, nz) < axis.high;
    axis.isSettled = isInside || (axis.perY === 0 && axis.perZ === 0);
    if (axis.isSettled && view.from < view.to) cutRun(view, axis);
  }
  view.settledFrom = view.from;
  view.settledTo = view.to;
}

/** Starts row (y, z): finds the run of its `length` voxels that the view covers. */
export function coverRow(view: View, y: f64, z: f64, length: i32): void {
  view.from = view.settledFrom;
  view.to = view.settledTo;
  for (let a = 2; a >= 0 && view.from < view.to; a--) {
    const axis = axisOf(view, a);
    axis.row = rowOf(axis, y, z);
    if (!axis.isSettled) cutRun(view, axis);
  }
  if (view.from >= view.to) view.from = view.to = length;
}
