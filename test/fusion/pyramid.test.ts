import { describe, expect, it } from "vitest";
import type { FuseOptions } from "../../src/index.js";
import { fuseDataset } from "../support/fusing.js";
import { readLevels } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { scratchFolders } from "../support/scratch.js";
import { scale } from "../support/transforms.js";
import { firstDifference, noise, shrink, type Triple, type TypeName, triple } from "../support/volumes.js";

const folder = scratchFolders();

interface Case {
  readonly size: Triple;
  readonly type: TypeName;
  readonly voxel?: Triple;
  readonly options: FuseOptions;
  readonly factors: string;
}

describe("each level is the rounded mean of the one before", () => {
  it.each<Case>([
    {
      size: [67, 45, 23],
      type: "uint16",
      options: { levels: 4, block: [7, 9, 5] },
      factors: "1,1,1 2,2,2 4,4,4 8,8,8",
    },
    {
      size: [61, 50, 19],
      type: "int16",
      voxel: [1, 1, 4],
      options: { levels: 4, block: 8, shard: 16 },
      factors: "1,1,1 2,2,1 4,4,2 8,8,4",
    },
    {
      size: [35, 9, 3],
      type: "uint32",
      options: { levels: 6, block: [6, 4, 2], format: "n5" },
      factors: "1,1,1 2,2,2 4,4,2 8,8,2 16,8,2 32,8,2",
    },
    { size: [1031, 70, 1], type: "uint8", options: { block: [50, 33, 1] }, factors: "1,1,1 2,2,1 4,4,1 8,8,1" },
    {
      size: [21, 33, 270],
      type: "float32",
      voxel: [3, 3, 1],
      options: { levels: 3, block: [16, 16, 30], format: "ome-zarr-0.4" },
      factors: "1,1,1 1,1,2 2,2,4",
    },
    // Several tasks, so that the last levels are made in a stage of their own from what was stored.
    {
      size: [523, 301, 6],
      type: "uint16",
      options: { levels: 6, block: [64, 64, 4], workers: 2 },
      factors: "1,1,1 2,2,2 4,4,4 8,8,4 16,16,4 32,32,4",
    },
    { size: [256, 9, 2], type: "uint8", options: {}, factors: "1,1,1" },
  ])("$size $type: $factors", async ({ size, type, voxel = [1, 1, 1], options, factors }) => {
    const view = { ...noise(size, type, new Random(21)), transform: scale(...voxel) };
    const { output, result } = await fuseDataset(
      folder(),
      { views: [view], voxelSize: voxel },
      { interpolation: "linear", ...options },
    );
    expect(result.levels.map((level) => level.factors).join(" ")).toBe(factors);
    const levels = await readLevels(output);
    expect(levels).toHaveLength(result.levels.length);
    expect(firstDifference(levels[0], view)).toBeUndefined();
    for (let level = 1; level < levels.length; level++) {
      const step = triple((axis) => result.levels[level].factors[axis] / result.levels[level - 1].factors[axis]);
      const tolerance = type === "float32" ? 1e-5 * 2000 : 0;
      expect(
        firstDifference(levels[level], shrink(levels[level - 1], step), tolerance),
        `level ${level}`,
      ).toBeUndefined();
    }
  });
});
