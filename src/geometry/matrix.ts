// Matrices of 3 × 3. They are plain arrays, so that they can cross threads and be stored as JSON.

import { clamp } from "../base/math.js";
import type { Affine } from "./affine.js";
import { AXES, type Axis, ONE, perAxis, type Vec3, ZERO } from "./vector.js";

/** The order is row-major. */
export type Matrix3 = readonly number[];

export function matrixOf(entry: (row: Axis, column: Axis) => number): Matrix3 {
  // biome-ignore format: one line for each row
  return [
    entry(0, 0), entry(0, 1), entry(0, 2),
    entry(1, 0), entry(1, 1), entry(1, 2),
    entry(2, 0), entry(2, 1), entry(2, 2),
  ];
}

export function diagonal(entries: Vec3): Matrix3 {
  return matrixOf((row, column) => (row === column ? entries[row] : 0));
}

export const IDENTITY_MATRIX: Matrix3 = diagonal(ONE);
export const ZERO_MATRIX: Matrix3 = diagonal(ZERO);

export function linearPartOf(m: Affine): Matrix3 {
  return matrixOf((row, column) => m[4 * row + column]);
}

export function affineOf(m: Matrix3, shift: Vec3): Affine {
  return AXES.flatMap((row) => [m[3 * row], m[3 * row + 1], m[3 * row + 2], shift[row]]);
}

/** Returns a + scale · b. */
export function addMatrices(a: Matrix3, b: Matrix3, scale = 1): Matrix3 {
  return a.map((value, i) => value + scale * b[i]);
}

export function scaleMatrix(m: Matrix3, scale: number): Matrix3 {
  return m.map((value) => value * scale);
}

export function multiplyMatrices(a: Matrix3, b: Matrix3): Matrix3 {
  return matrixOf((i, j) => a[3 * i] * b[j] + a[3 * i + 1] * b[3 + j] + a[3 * i + 2] * b[6 + j]);
}

export function applyMatrix(m: Matrix3, v: Vec3): Vec3 {
  return perAxis((row) => m[3 * row] * v[0] + m[3 * row + 1] * v[1] + m[3 * row + 2] * v[2]);
}

export function transposeMatrix(m: Matrix3): Matrix3 {
  return matrixOf((row, column) => m[3 * column + row]);
}

export function invertMatrix(m: Matrix3): Matrix3 {
  const at = (row: number, column: number): number => m[3 * (row % 3) + (column % 3)];
  const adjugate = matrixOf((i, j) => at(j + 1, i + 1) * at(j + 2, i + 2) - at(j + 1, i + 2) * at(j + 2, i + 1));
  return scaleMatrix(adjugate, 1 / (m[0] * adjugate[0] + m[1] * adjugate[3] + m[2] * adjugate[6]));
}

export function determinantOf(m: Matrix3): number {
  return m[0] * (m[4] * m[8] - m[5] * m[7]) - m[1] * (m[3] * m[8] - m[5] * m[6]) + m[2] * (m[3] * m[7] - m[4] * m[6]);
}

/** The angle of a rotation, from 0 to 180. */
export function degreesOf(rotation: Matrix3): number {
  return (Math.acos(clamp((rotation[0] + rotation[4] + rotation[8] - 1) / 2, -1, 1)) * 180) / Math.PI;
}

/** The columns of a transform, each scaled to length 1. */
export function directionsOf(m: Affine): Matrix3 {
  return matrixOf((row, column) => m[4 * row + column] / Math.hypot(m[column], m[4 + column], m[8 + column]));
}

export function outerProduct(a: Vec3, b: Vec3): Matrix3 {
  return matrixOf((row, column) => a[row] * b[column]);
}

/** The weight, or inverse covariance, of the vector y, if `weight` is that of m · y. */
export function weightThrough(weight: Matrix3, m: Matrix3): Matrix3 {
  return multiplyMatrices(transposeMatrix(m), multiplyMatrices(weight, m));
}

/** The weight of a measurement that has a further error of this standard deviation. `weight` may be singular. */
export function withFurtherError(weight: Matrix3, deviation: number): Matrix3 {
  return multiplyMatrices(weight, invertMatrix(addMatrices(IDENTITY_MATRIX, weight, deviation ** 2)));
}
