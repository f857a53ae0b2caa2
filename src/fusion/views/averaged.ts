// A view without a pyramid level that suits a coarser grid gets one here, computed from its finer voxels as it is read.

import { DATA_TYPES } from "../../base/data-type.js";
import { greatestCommonDivisor } from "../../base/math.js";
import { type Affine, columnLengths } from "../../geometry/affine.js";
import { AXES, ONE, perAxis, product, sameVector, type Vec3, withAxis } from "../../geometry/vector.js";
import { FloatLayouts } from "../../loader/chunks/chunk.js";
import type { ViewLevel } from "../../loader/pyramids.js";
import { levelSize } from "../../output/volume/levels.js";
import type { ArrayLayout } from "../../storage/array/chunked-array.js";
import { type Frame, LEVEL_TOLERANCE, levelToGrid } from "./placement.js";

const MAX_CHUNK_VOXELS = 2 ** 20;

export interface AveragingRecipe {
  readonly ignoresZeros: boolean;
}

/** If it can, a chunk covers whole stored chunks, so that each of those is read once. */
function chunkSizeOf({ size, chunkSize }: ArrayLayout, steps: Vec3): Vec3 {
  const cut = (length: (axis: number) => number): Vec3 =>
    perAxis((axis) => Math.max(1, Math.min(length(axis), Math.floor(size[axis] / steps[axis]))));
  const aligned = cut((axis) => chunkSize[axis] / greatestCommonDivisor(chunkSize[axis], steps[axis]));
  if (product(aligned) <= MAX_CHUNK_VOXELS) return aligned;
  let chunk = cut((axis) => Math.ceil(chunkSize[axis] / steps[axis]));
  for (const axis of AXES.toReversed()) {
    while (product(chunk) > MAX_CHUNK_VOXELS && chunk[axis] > 1)
      chunk = withAxis(chunk, axis, Math.ceil(chunk[axis] / 2));
  }
  return chunk;
}

/** Makes averaged levels for the views of one dataset, which share the layouts that they have in common. */
export class AveragedLevels {
  readonly #nextId: () => number;
  readonly #layouts = new FloatLayouts();

  constructor(nextId: () => number) {
    this.#nextId = nextId;
  }

  /** The coarsest box means of a level whose voxels are no larger than the grid's. That may be the level itself. */
  of(level: ViewLevel, voxelToWorld: Affine, frame: Frame, recipe: AveragingRecipe): ViewLevel {
    const { array } = level;
    const lengths = columnLengths(levelToGrid(voxelToWorld, level.factors, frame));
    const steps = perAxis((axis) =>
      Math.max(
        1,
        Math.min(array.layout.size[axis], Math.floor(LEVEL_TOLERANCE / lengths[axis]), Math.round(1 / lengths[axis])),
      ),
    );
    if (sameVector(steps, ONE)) return level;
    const computed = { module: "fusion/views/averaged-chunk.js", recipe, inputs: [array], factors: steps };
    return {
      factors: perAxis((axis) => level.factors[axis] * steps[axis]),
      array: { id: this.#nextId(), address: array.address, layout: this.#layoutOf(array.layout, steps), computed },
    };
  }

  #layoutOf(finer: ArrayLayout, steps: Vec3): ArrayLayout {
    const [size, chunkSize] = [levelSize(finer.size, steps), chunkSizeOf(finer, steps)];
    const storedBytes =
      product(perAxis((axis) => Math.min(finer.size[axis], finer.chunkSize[axis]))) * DATA_TYPES[finer.dataType].bytes;
    const loadBytes = finer.loadBytes + storedBytes + 16 * product(chunkSize);
    return this.#layouts.of(size, chunkSize, loadBytes);
  }
}
