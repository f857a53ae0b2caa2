import { type Affine, columnLengths, compose, invert, scaling } from "../geometry/affine.js";
import type { Box } from "../geometry/box.js";
import { AXES, perAxis, product } from "../geometry/vector.js";
import type { SizedView } from "../loader/catalog/catalog.js";
import type { ViewLevel } from "../loader/pyramids.js";
import { coveredBox } from "./overlaps.js";

/** The finest level is chosen on which the overlap has at most this many voxels, as long as it stays this thick. */
const [MOST_VOXELS, LEAST_THICKNESS] = [2 ** 19, 6];

interface Placed extends ViewLevel {
  readonly toWorld: Affine;
  readonly voxelVolume: number;
}

/** A level of each view, and their overlap in the first. */
export interface Chosen {
  readonly levels: readonly Placed[];
  readonly box: Box;
}

export function placedLevels(view: SizedView, pyramid: readonly ViewLevel[]): Placed[] {
  return pyramid.map((level) => {
    const toWorld = compose(
      view.voxelToWorld,
      scaling(
        level.factors,
        perAxis((axis) => (level.factors[axis] - 1) / 2),
      ),
    );
    return { ...level, toWorld, voxelVolume: product(columnLengths(toWorld)) };
  });
}

/** The second view gets the voxel size that is nearest to the first's. */
export function chooseLevels(own: readonly Placed[], others: readonly Placed[]): Chosen | undefined {
  let chosen: Chosen | undefined;
  for (const level of own) {
    const distance = ({ voxelVolume }: Placed): number => Math.abs(Math.log(voxelVolume / level.voxelVolume));
    const other = others.reduce((best, each) => (distance(each) < distance(best) ? each : best));
    const box = coveredBox(
      level.array.layout.size,
      other.array.layout.size,
      compose(invert(level.toWorld), other.toWorld),
    );
    const before = chosen?.box.size;
    if (!box || (before && AXES.some((axis) => box.size[axis] < Math.min(LEAST_THICKNESS, before[axis])))) break;
    // Where only one view has a pyramid, the other would be sampled and not averaged.
    if (
      chosen &&
      distance(other) > Math.log(2) + Math.abs(Math.log(chosen.levels[1].voxelVolume / chosen.levels[0].voxelVolume))
    )
      break;
    chosen = { levels: [level, other], box };
    if (product(box.size) <= MOST_VOXELS) break;
  }
  return chosen;
}

export function finestOf(
  a: SizedView,
  [first]: readonly ViewLevel[],
  b: SizedView,
  [second]: readonly ViewLevel[],
): Chosen | undefined {
  return chooseLevels(placedLevels(a, [first]), placedLevels(b, [second]));
}
