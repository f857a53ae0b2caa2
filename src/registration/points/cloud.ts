// Lists of points. They are flat arrays, since a view may have 100,000.

import type { Affine } from "../../geometry/affine.js";
import type { Vec3 } from "../../geometry/vector.js";

/** It holds x, y and z of each point. */
export type Points = Float64Array;

/** For each match, the index of a point in the first list and that of its partner in the second. */
export type IndexPairs = ArrayLike<number>;

export function countOf(points: Points): number {
  return points.length / 3;
}

export function pointAt(points: ArrayLike<number>, index: number): Vec3 {
  return [points[3 * index], points[3 * index + 1], points[3 * index + 2]];
}

export function transformPoints(m: Affine, points: Points): Points {
  const moved = new Float64Array(points.length);
  for (let at = 0; at < points.length; at += 3) {
    for (let row = 0, i = 0; row < 3; row++, i += 4)
      moved[at + row] = m[i] * points[at] + m[i + 1] * points[at + 1] + m[i + 2] * points[at + 2] + m[i + 3];
  }
  return moved;
}

export function pickPoints(points: Points, indices: ArrayLike<number>): Points {
  return new Float64Array(3 * indices.length).map((_, at) => points[3 * indices[Math.floor(at / 3)] + (at % 3)]);
}

export function distanceBetween(first: Points, a: number, second: Points, b: number): number {
  const x = first[3 * a] - second[3 * b];
  const y = first[3 * a + 1] - second[3 * b + 1];
  const z = first[3 * a + 2] - second[3 * b + 2];
  return Math.sqrt(x * x + y * y + z * z);
}
