import { type Axis, addVectors, perAxis, subtractVectors, type Vec3, withAxis, ZERO } from "./vector.js";

/** The voxels i with min ≤ i < min + size. All arithmetic on boxes is in float64, so it is exact up to 2^53. */
export interface Box {
  readonly min: Vec3;
  readonly size: Vec3;
}

/** The real points p with low ≤ p ≤ high. */
export interface Bounds {
  readonly low: Vec3;
  readonly high: Vec3;
}

export function boxOfSize(size: Vec3): Box {
  return { min: ZERO, size };
}

/** The voxels in both boxes, or undefined if there are none. */
export function intersect(a: Box, b: Box): Box | undefined {
  const min = perAxis((i) => Math.max(a.min[i], b.min[i]));
  const size = perAxis((i) => Math.min(a.min[i] + a.size[i], b.min[i] + b.size[i]) - min[i]);
  return size[0] > 0 && size[1] > 0 && size[2] > 0 ? { min, size } : undefined;
}

export function overlaps(a: Box, b: Box): boolean {
  for (let i = 0; i < 3; i++) {
    if (a.min[i] >= b.min[i] + b.size[i] || b.min[i] >= a.min[i] + a.size[i]) return false;
  }
  return true;
}

/** The smallest box that holds both. */
export function enclose(a: Box, b: Box): Box {
  const min = perAxis((i) => Math.min(a.min[i], b.min[i]));
  return { min, size: perAxis((i) => Math.max(a.min[i] + a.size[i], b.min[i] + b.size[i]) - min[i]) };
}

export function uniteBounds(a: Bounds, b: Bounds): Bounds {
  return { low: perAxis((i) => Math.min(a.low[i], b.low[i])), high: perAxis((i) => Math.max(a.high[i], b.high[i])) };
}

/** The bounds of the voxel centres. */
export function centresOf({ min, size }: Box): Bounds {
  return { low: min, high: perAxis((i) => min[i] + size[i] - 1) };
}

/** The inverse of `centresOf`. The corners need not be whole. */
export function boxOfCentres({ low, high }: Bounds): Box {
  return { min: low, size: perAxis((i) => high[i] - low[i] + 1) };
}

/** Cuts a box after `length` voxels along an axis. */
export function split({ min, size }: Box, axis: Axis, length: number): [Box, Box] {
  return [
    { min, size: withAxis(size, axis, length) },
    { min: withAxis(min, axis, min[axis] + length), size: withAxis(size, axis, size[axis] - length) },
  ];
}

export function scaleBox({ min, size }: Box, factors: Vec3): Box {
  return { min: perAxis((i) => min[i] * factors[i]), size: perAxis((i) => size[i] * factors[i]) };
}

export function moveBox({ min, size }: Box, by: Vec3): Box {
  return { min: addVectors(min, by), size };
}

/** Adds a margin on both sides of each axis. */
export function growBox({ min, size }: Box, margin: Vec3): Box {
  return { min: subtractVectors(min, margin), size: perAxis((axis) => size[axis] + 2 * margin[axis]) };
}

export function centreOf({ min, size }: Box): Vec3 {
  return perAxis((axis) => min[axis] + (size[axis] - 1) / 2);
}
