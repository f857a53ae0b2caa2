import type { mat4 as Mat4, ReadonlyMat4 } from "gl-matrix";
import { requirePackage } from "../runtime/packages.js";
import type { Bounds } from "./box.js";
import { AXES, type Axis, perAxis, snap, type Vec3, ZERO } from "./vector.js";

/** A 3 × 4 matrix in row-major order, as BigDataViewer writes it: p ↦ A·p + t, with t in the last column. */
export type Affine = readonly number[];

// Only mat4 is loaded, because every thread does this, and the whole package would take ten times as long.
const mat4 = requirePackage<typeof Mat4>("gl-matrix/mat4");

// gl-matrix only ever gets our own Float64Arrays. Its default of float32 would be off by 0.05 voxels at offsets of
// 10^6, and changing that default would change it for the program that uses this library too.
const [left, right, result] = [0, 1, 2].map(() => new Float64Array(16) as unknown as Mat4);

function load(target: Mat4, m: Affine): ReadonlyMat4 {
  return mat4.set(target, m[0], m[4], m[8], 0, m[1], m[5], m[9], 0, m[2], m[6], m[10], 0, m[3], m[7], m[11], 1);
}

function unload(m: ReadonlyMat4): Affine {
  return [m[0], m[4], m[8], m[12], m[1], m[5], m[9], m[13], m[2], m[6], m[10], m[14]];
}

/** Returns the transform p ↦ scale · p + shift, axis by axis. */
export function scaling(scale: Vec3, shift: Vec3 = ZERO): Affine {
  return [scale[0], 0, 0, shift[0], 0, scale[1], 0, shift[1], 0, 0, scale[2], shift[2]];
}

export function translation(shift: Vec3): Affine {
  return scaling([1, 1, 1], shift);
}

export const IDENTITY: Affine = translation(ZERO);

/** The transform that applies `inner` first. */
export function compose(outer: Affine, inner: Affine): Affine {
  return unload(mat4.multiply(result, load(left, outer), load(right, inner)));
}

export function column(m: Affine, axis: Axis): Vec3 {
  return [m[axis], m[4 + axis], m[8 + axis]];
}

export function columnLengths(m: Affine): Vec3 {
  return perAxis((axis) => Math.hypot(...column(m, axis)));
}

export function shiftOf(m: Affine): Vec3 {
  return [m[3], m[7], m[11]];
}

/** Whether the columns span space. The test is relative to their lengths, so units do not matter. */
export function isInvertible(m: Affine): boolean {
  const lengths = columnLengths(m);
  const spread = Math.abs(mat4.determinant(load(left, m))) / (lengths[0] * lengths[1] * lengths[2]);
  return m.every(Number.isFinite) && spread > 1e-9;
}

export function invert(m: Affine): Affine {
  if (!mat4.invert(result, load(left, m))) throw new RangeError("the transform has no inverse");
  return unload(result);
}

/** The tightest bounds of the image of `bounds`. */
export function transformBounds(m: Affine, { low, high }: Bounds): Bounds {
  const extreme = (row: Axis, forPositive: Vec3, forNegative: Vec3): number => {
    let sum = 0;
    for (const i of AXES) sum += m[4 * row + i] * (m[4 * row + i] > 0 ? forPositive[i] : forNegative[i]);
    return sum + m[4 * row + 3];
  };
  return { low: perAxis((row) => extreme(row, low, high)), high: perAxis((row) => extreme(row, high, low)) };
}

/**
 * Returns the volume's axis that runs along an axis of the world. It is −1 unless all other terms move no voxel of a
 * volume of this size by more than `tolerance` voxels.
 */
export function axisAlong(m: Affine, row: number, size: Vec3, tolerance: number): number {
  const term = (i: number): number => Math.abs(m[4 * row + i]);
  return AXES.findIndex((main) => AXES.every((i) => i === main || term(i) * size[i] <= tolerance * term(main)));
}

/**
 * How much the transform stretches each axis: the absolute diagonal that is left after undoing the rotation that best
 * fits the corners of the volume's z = 0 face. Without shear these are the column lengths.
 */
export function stretchOf(m: Affine, size: Vec3): Vec3 {
  const dot = (u: Vec3, v: Vec3): number => u[0] * v[0] + u[1] * v[1] + u[2] * v[2];
  const [a, b, c] = AXES.map((axis) => column(m, axis));
  const normal: Vec3 = [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
  // In the face's own plane, with a along the first axis, a = (ax, 0) and b = (bx, by).
  const ax = Math.hypot(...a);
  const bx = dot(a, b) / ax;
  const by = Math.hypot(...normal) / ax;
  const [wx, wy] = [(size[0] - 1) ** 2, (size[1] - 1) ** 2];
  const angle = Math.atan2(-bx * wy, ax * wx + by * wy);
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  return [Math.abs(ax * cos), Math.abs(by * cos - bx * sin), Math.abs(dot(normal, c)) / (ax * by)];
}

export function transformPoint(m: Affine, [x, y, z]: Vec3): Vec3 {
  return perAxis((row) => m[4 * row] * x + m[4 * row + 1] * y + m[4 * row + 2] * z + m[4 * row + 3]);
}

/** Turns about an axis through the origin, by the right-hand rule. Quarter turns are exact. */
export function rotation(axis: Vec3, degrees: number): Affine {
  const turned = unload(mat4.fromRotation(result, (degrees * Math.PI) / 180, [...axis]));
  return turned.map((entry) => snap(entry, 1e-12) + 0);
}
