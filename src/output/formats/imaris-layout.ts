// The levels of an Imaris file, and where they lie in it.

import { ONE, perAxis, product, type Vec3 } from "../../geometry/vector.js";
import type { Volume } from "../volume/job.js";
import { levelSize } from "../volume/levels.js";

/** The pyramid ends with the first level of fewer voxels than this. */
const SMALL_ENOUGH = 4 * 2 ** 20;
/** The chunks that are decoded at once for the histograms. */
export const CHUNKS_AT_ONCE = 8;

export function imarisPath(level: number, { channel, timepoint }: Volume): string {
  return `DataSet/ResolutionLevel ${level}/TimePoint ${timepoint}/Channel ${channel}`;
}

/** An axis is halved if it is longer than a tenth of the geometric mean of the others, whatever the voxel size. */
export function imarisFactors(size: Vec3): Vec3[] {
  const all = [ONE];
  for (let now = size; product(now) >= SMALL_ENOUGH; now = levelSize(size, all[all.length - 1])) {
    const last = all[all.length - 1];
    all.push(
      perAxis((axis) => last[axis] * (now[axis] > 1 && (10 * now[axis]) ** 2 > product(now) / now[axis] ? 2 : 1)),
    );
  }
  return all;
}
