import { isUsualUnit, parseUnit } from "../../base/units.js";
import { AXES, perAxis, type Vec3 } from "../../geometry/vector.js";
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
  /** The position at each time point that states one, in ascending order of time. */
  readonly positions?: ReadonlyMap<number, Position>;
  /** The time step is in seconds. */
  readonly timeStep?: number;
  /** What had to be assumed about the image. */
  readonly notice?: string;
  /** What may make the result other than the user expects. */
  readonly warning?: string;
  /** True if numerics 1 gave the image another size or place. */
  readonly wasMisread?: boolean;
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

export function inUnit({ value = Number.NaN, unit }: Length, wanted: string): number {
  const [from, to] = [unit, wanted].map((name) => parseUnit(name)?.nanometers ?? Number.NaN);
  return unit === wanted ? value : (value * from) / to;
}

/**
 * Returns the voxel size in the unit of x. A side that is missing or unusable equals the first usable one, and does not
 * take the others with it.
 */
export function calibrationOf(...sides: [x: Length, y: Length, z: Length]): Calibration | undefined {
  const isUsable = (value: number | undefined): boolean => Number.isFinite(value) && value !== 0;
  const model = sides.find(({ value, unit }) => isUsable(value) && !/^(pixels?|px|reference frame|)$/i.test(unit));
  if (!model) return undefined;
  const known = parseUnit(model.unit);
  // A piece of a string keeps the whole description alive, and a copy does not.
  const unit = known && !isUsualUnit(known) ? "µm" : structuredClone(model.unit);
  const stated = sides.map((side) => inUnit(side, unit));
  const steps = perAxis((axis) => (isUsable(stated[axis]) ? stated[axis] : Math.abs(inUnit(model, unit))));
  const directions = perAxis((axis) => Math.sign(steps[axis]));
  const assumedAxes = AXES.filter((axis) => !isUsable(stated[axis]));
  return {
    voxelSize: perAxis((axis) => Math.abs(steps[axis])),
    unit,
    assumedAxes,
    ...(directions.includes(-1) && { directions }),
  };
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
