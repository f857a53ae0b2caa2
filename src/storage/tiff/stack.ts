import { perAxis, type Vec3 } from "../../geometry/vector.js";
import type { Calibration, ChannelLabel } from "./tile-image.js";

/** What a file's description says of one image. An axis is z, c (channel) or t (time). */
export interface Stack {
  /** The pages along each axis. The samples of a page multiply the channels. */
  readonly extents: Readonly<Record<StackAxis, number>>;
  /** The three axes, fastest first: `czt`. */
  readonly order: string;
  readonly labels?: readonly ChannelLabel[];
  readonly calibration?: Calibration;
  readonly name?: string;
  readonly position?: Position;
  /** The time step is in seconds. */
  readonly timeStep?: number;
  /** What had to be assumed about the image. */
  readonly notice?: string;
  /** True if each stored uint16 is an int16 plus 32768. */
  readonly biased?: boolean;
}

/** Where the stage was at the first plane. */
export interface Position {
  readonly at: Vec3;
  readonly unit: string;
}

export type StackAxis = "z" | "c" | "t";

export function planeCount({ extents }: Stack): number {
  return extents.z * extents.c * extents.t;
}

/** The rank of a plane in the stack's order. */
export function planeIndex({ extents, order }: Stack, at: Readonly<Record<StackAxis, number>>): number {
  return ([...order] as StackAxis[]).reduceRight((index, axis) => index * extents[axis] + at[axis], 0);
}

export function plainStack(depth: number): Stack {
  return { extents: { z: depth, c: 1, t: 1 }, order: "zct" };
}

export interface Length {
  readonly value?: number;
  readonly unit: string;
}

const NANOMETRES: readonly (readonly [RegExp, number])[] = [
  [/^(Å|Å|angstroms?)$/i, 0.1],
  [/^(nm|nanomet(er|re)s?)$/i, 1],
  [/^([uµμ]m|microns?|micromet(er|re)s?)$/i, 1e3],
  [/^(mm|millimet(er|re)s?)$/, 1e6],
  [/^(cm|centimet(er|re)s?)$/i, 1e7],
  [/^(m|met(er|re)s?)$/, 1e9],
];

export function inUnit({ value = Number.NaN, unit }: Length, wanted: string): number {
  const [from, to] = [unit, wanted].map((name) => NANOMETRES.find(([names]) => names.test(name))?.[1] ?? Number.NaN);
  return unit === wanted ? value : (value * from) / to;
}

/** The voxel size in the unit of x. A side that is not stated is taken to equal x. */
export function calibrationOf(x: Length, y: Length, z: Length): Calibration | undefined {
  const [width, height, depth] = [x, y, z].map((side) => inUnit(side.value === undefined ? x : side, x.unit));
  const usable = [width, height, depth].every((side) => side > 0 && side < Infinity);
  if (!usable || /^(pixels?|px|reference frame|)$/i.test(x.unit)) return undefined;
  // A piece of a string keeps the whole description alive, and a copy does not.
  return { voxelSize: [width, height, depth], unit: structuredClone(x.unit) };
}

/**
 * Returns the position in the unit of the calibration, where both are lengths or the position is in pixels. An axis
 * that is not stated is 0.
 */
export function positionIn(calibration: Calibration | undefined, lengths: readonly Length[]): Position | undefined {
  if (lengths[0].value === undefined && lengths[1].value === undefined) return undefined;
  const inUnitOf = (unit: string): Vec3 =>
    perAxis((axis) => {
      const { value = 0, unit: own } = lengths[axis];
      if (own === "pixel" && unit === calibration?.unit) return value * calibration.voxelSize[axis];
      return value === 0 ? 0 : inUnit(lengths[axis], unit);
    });
  const unit = [calibration?.unit, lengths[0].unit].find((each) => each && inUnitOf(each).every(Number.isFinite));
  return unit === undefined ? undefined : { at: inUnitOf(unit), unit };
}
