// Finds the physical size of a world unit. BigStitcher makes it the finest voxel side, other writers make it a physical
// unit, and some leave the calibration out of the transforms altogether.

import { median } from "../../base/math.js";
import type { Unit } from "../../base/units.js";
import { parseUnit } from "../../base/units.js";
import { columnLengths } from "../../geometry/affine.js";
import { AXES, perAxis, snap, type Vec3 } from "../../geometry/vector.js";
import type { Setup, SizedView } from "../../loader/catalog/catalog.js";

export interface Calibration {
  readonly unit?: string;
  /** The stated voxel size of the typical view, if there is one. */
  readonly voxelSize?: Vec3;
  /** The default step of the grid in world units. */
  readonly step: number;
  readonly physicalPerWorld: Vec3;
  /** The z step that keeps every plane, as a multiple of `step`. */
  readonly anisotropy: number;
  /** Where the stated z step is finer than the pixel, the steps that keep both. */
  readonly finePlaneSteps?: Vec3;
  /** Whether every view's z axis is within 5° of ±world z. */
  readonly isUpright: boolean;
}

const UPRIGHT_COSINE = Math.cos((5 * Math.PI) / 180);

/** The mean is taken about the first value, so that equal values give exactly that value. */
function mean(values: readonly number[]): number {
  return values[0] + values.reduce((sum, value) => sum + (value - values[0]), 0) / values.length;
}

function ratioOf([x, y, z]: Vec3): number {
  return z / ((x + y) / 2);
}

/** Returns the shortest side of a voxel. The depth of a single plane does not count. */
function finestOf(sides: Vec3, size: Vec3): number {
  return Math.min(...AXES.filter((axis) => axis < 2 || size[2] > 1).map((axis) => sides[axis]));
}

/** A voxel size in `unit`. "1 1 1 pixel" is how writers say that they know none. */
function statedSize({ voxelSize, unit: written }: Setup, unit: Unit | undefined): Vec3 | undefined {
  const own = parseUnit(written);
  if (!voxelSize || (!own && (unit || voxelSize.every((side) => side === 1)))) return undefined;
  return own && unit && own !== unit
    ? perAxis((axis) => (voxelSize[axis] * own.nanometers) / unit.nanometers)
    : voxelSize;
}

export function calibrate(views: readonly SizedView[]): Calibration {
  // The time points of a setup add nothing to its calibration, and there may be thousands.
  const typical = [...new Map(views.map((view) => [view.setup, view])).values()];
  const unit = parseUnit(typical.find(({ setup }) => setup.voxelSize && parseUnit(setup.unit))?.setup.unit);
  const isUpright = views.every(
    ({ voxelToWorld: m }) => Math.abs(m[10]) >= UPRIGHT_COSINE * Math.hypot(m[2], m[6], m[10]),
  );
  const lengths = typical.map(({ voxelToWorld }) => columnLengths(voxelToWorld));
  const stated = typical.flatMap(({ setup, size }, i) => {
    const sides = statedSize(setup, unit);
    return sides ? [{ sides, finest: finestOf(sides, size), shortest: finestOf(lengths[i], size) }] : [];
  });
  const actualRatio = snap(mean(lengths.map(ratioOf)), 1e-9);
  const planeStep = median(lengths.map(([, , z]) => z));
  // Where z is the finest axis, its own step keeps every plane, and the ratio would only add more.
  const zStep = (ratio: number, step: number): number =>
    ratio >= 1 ? ratio : Math.min(1, snap(planeStep / step, 0.02));
  if (stated.length === 0)
    return { step: 1, physicalPerWorld: [1, 1, 1], anisotropy: zStep(actualRatio, 1), isUpright };

  const finest = stated.reduce((least, view) => Math.min(least, view.finest), Infinity);
  const misfit = (worldUnit: number): number =>
    median(stated.map((view) => Math.abs(Math.log((view.shortest * worldUnit) / view.finest))));
  // mesoSPIM makes the pixel the world unit, even if the z step is finer.
  const pixel = stated.reduce((least, { sides }) => Math.min(least, sides[0], sides[1]), Infinity);
  const voxelUnit = misfit(pixel) < 0.01 && misfit(pixel) < misfit(finest) ? pixel : finest;
  const isPhysical = misfit(1) < misfit(voxelUnit);
  const [step, perWorld] = isPhysical ? [finest, 1] : [1, voxelUnit];
  const statedRatio = mean(stated.map(({ sides }) => ratioOf(sides)));
  const agrees = Math.abs(actualRatio / statedRatio - 1) <= 0.05;
  return {
    unit: unit?.name,
    voxelSize: perAxis((axis) => median(stated.map(({ sides }) => sides[axis]))),
    step,
    physicalPerWorld: [perWorld, perWorld, agrees || !isUpright ? perWorld : (perWorld * statedRatio) / actualRatio],
    anisotropy: zStep(agrees ? statedRatio : actualRatio, step),
    finePlaneSteps: agrees && finest < pixel ? [pixel / perWorld, pixel / perWorld, finest / perWorld] : undefined,
    isUpright,
  };
}
