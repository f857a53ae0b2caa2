// Where a box of voxels lies on the screen.
import type { Shape } from "../protocol.js";
import type { Camera } from "./camera.js";

export type Polygon = number[][];

export function cornersOf({ size, toGrid: m }: Shape): number[][] {
  return [0, 1, 2, 3, 4, 5, 6, 7].map((bits) => {
    const [x, y, z] = size.map((length, axis) => (bits & (1 << axis) ? length : 0) - 0.5);
    return [0, 4, 8].map((row) => m[row] * x + m[row + 1] * y + m[row + 2] * z + m[row + 3]);
  });
}

const extents = new WeakMap<Shape, number[][]>();

/** Whether a shape may reach into a rectangle of the slice. A mosaic has thousands, and most are ruled out here. */
export function isNear(shape: Shape, camera: Camera, from: readonly number[], to: readonly number[]): boolean {
  const extent =
    extents.get(shape) ??
    [0, 1, 2].map((axis) => {
      const along = cornersOf(shape).map((corner) => corner[axis]);
      return [Math.min(...along), Math.max(...along)];
    });
  extents.set(shape, extent);
  const meets = (i: number): boolean =>
    camera.toScreen(i, extent[camera.axes[i]][0]) <= to[i] && camera.toScreen(i, extent[camera.axes[i]][1]) >= from[i];
  return meets(0) && meets(1);
}

export function middleOf(points: readonly number[][]): number[] {
  return points[0].map((_, i) => points.reduce((sum, point) => sum + point[i], 0) / points.length);
}

/** The corners of the shape's cut on the screen, in order around it; none if the slice misses it. */
export function cutOf(shape: Shape, camera: Camera): Polygon {
  const { axes, slice } = camera;
  const corners = cornersOf(shape);
  const points: Polygon = [];
  for (const [bits, from] of corners.entries()) {
    for (const bit of [1, 2, 4]) {
      const to = corners[bits | bit];
      const [before, after] = [from[axes[2]] - slice, to[axes[2]] - slice];
      if (before <= 0 === after <= 0) continue;
      const share = before / (before - after);
      points.push([0, 1].map((i) => camera.toScreen(i, from[axes[i]] + share * (to[axes[i]] - from[axes[i]]))));
    }
  }
  if (points.length === 0) return points;
  const [x, y] = middleOf(points);
  return points.sort((a, b) => Math.atan2(a[1] - y, a[0] - x) - Math.atan2(b[1] - y, b[0] - x));
}

/** The part of a convex polygon where `depthOf` is not negative. */
function clipped(polygon: Polygon, depthOf: (point: number[]) => number): Polygon {
  return polygon.flatMap((from, i) => {
    const to = polygon[(i + 1) % polygon.length];
    const [before, after] = [depthOf(from), depthOf(to)];
    const crossing = from.map((at, axis) => at + ((to[axis] - at) * before) / (before - after));
    return [...(before >= 0 ? [from] : []), ...(before >= 0 === after >= 0 ? [] : [crossing])];
  });
}

export function partOnScreen(polygon: Polygon, [width, height]: readonly number[]): Polygon {
  const edges: ((point: number[]) => number)[] = [([x]) => x, ([x]) => width - x, ([, y]) => y, ([, y]) => height - y];
  return edges.reduce(clipped, polygon);
}

export function holdsPoint(polygon: Polygon, [x, y]: readonly number[]): boolean {
  const isInside = ([fromX, fromY]: number[], i: number): boolean => {
    const [toX, toY] = polygon[(i + 1) % polygon.length];
    return (toX - fromX) * (y - fromY) >= (toY - fromY) * (x - fromX);
  };
  return polygon.length > 2 && polygon.every(isInside);
}
