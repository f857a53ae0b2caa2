/** The order is x, y, z. */
export type Vec3 = readonly [number, number, number];
export type Axis = 0 | 1 | 2;

export const AXES: readonly Axis[] = [0, 1, 2];
export const ZERO: Vec3 = [0, 0, 0];
export const ONE: Vec3 = [1, 1, 1];

export function perAxis(component: (axis: Axis) => number): Vec3 {
  return [component(0), component(1), component(2)];
}

export function product(v: Vec3): number {
  return v[0] * v[1] * v[2];
}

export function sameVector(a: readonly number[], b: readonly number[]): boolean {
  return a.length === b.length && a.every((value, i) => value === b[i]);
}

/** Takes `previous` if it is equal, so that a thousand tiles share one vector. */
export function sharing(vector: Vec3, previous: Vec3 | undefined): Vec3 {
  return previous && sameVector(vector, previous) ? previous : vector;
}

export function withAxis(v: Vec3, axis: Axis, value: number): Vec3 {
  return perAxis((a) => (a === axis ? value : v[a]));
}

/** The nearest integer if `value` is within `tolerance` of it, else `value`. Never −0. */
export function snap(value: number, tolerance: number): number {
  const nearest = Math.round(value);
  return (Math.abs(value - nearest) <= tolerance ? nearest : value) + 0;
}

export function addVectors(a: Vec3, b: Vec3): Vec3 {
  return [a[0] + b[0], a[1] + b[1], a[2] + b[2]];
}

export function subtractVectors(a: Vec3, b: Vec3): Vec3 {
  return [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
}

export function scaleVector(v: Vec3, factor: number): Vec3 {
  return [v[0] * factor, v[1] * factor, v[2] * factor];
}

export function dotProduct(a: Vec3, b: Vec3): number {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

export function meanVector(vectors: readonly Vec3[]): Vec3 {
  return scaleVector(vectors.reduce(addVectors, ZERO), 1 / Math.max(1, vectors.length));
}
