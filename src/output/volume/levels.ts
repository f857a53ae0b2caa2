import { badOption } from "../../base/errors.js";
import { formatVector } from "../../base/format.js";
import { AXES, ONE, perAxis, type Vec3 } from "../../geometry/vector.js";
import type { Reduction } from "../../kernels/raster.js";
import { placeLevel } from "../../storage/zarr/multiscales.js";
import type { Grid, Job } from "./job.js";

/** By default the pyramid ends with the first level that is at most this long on every axis. */
const SMALL_ENOUGH = 256;

export function levelSize(size: Vec3, factors: Vec3): Vec3 {
  return perAxis((axis) => Math.max(1, Math.floor(size[axis] / factors[axis])));
}

/** The factors of each level. A step halves the axes whose voxels are at most twice as long as the shortest. */
export function levelFactors({ size, voxelSize }: Grid, count?: number): Vec3[] {
  const all = [ONE];
  for (;;) {
    const factors = all[all.length - 1];
    const now = levelSize(size, factors);
    if (count === undefined ? Math.max(...now) <= SMALL_ENOUGH : all.length === count) return all;
    const open = AXES.filter((axis) => now[axis] > 1);
    if (open.length === 0) {
      throw badOption(
        `--levels ${count} is too many: ${formatVector(size)} voxels are down to one after ${all.length}.`,
      );
    }
    const side = (axis: number): number => voxelSize[axis] * factors[axis];
    const limit = 2 * Math.min(...open.map(side)) * (1 + 1e-9);
    all.push(perAxis((axis) => factors[axis] * (open.includes(axis) && side(axis) <= limit ? 2 : 1)));
  }
}

/** Where voxel 0 of a level lies and how large its voxels are, in the grid's unit. */
export function physicalLevel(grid: Grid, factors: Vec3): { origin: Vec3; voxelSize: Vec3 } {
  return placeLevel({ origin: grid.physicalOrigin, voxelSize: grid.voxelSize }, factors);
}

/** Labels are reduced by their mode, because the mean of two labels would be a third label. */
export function reductionOf({ interpolation }: Job): Reduction {
  return interpolation === "nearest" ? "mode" : "mean";
}
