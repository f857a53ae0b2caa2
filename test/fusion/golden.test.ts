// Against BigStitcher's own results. fixtures/golden/README.md states the limits.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { type FuseOptions, fuse } from "../../src/index.js";
import { CASES, differences, expectWithinLimits, farFromFaces, GOLDEN, gridOfCase } from "../support/golden.js";
import { readLevel, readLevels, rootAttributes } from "../support/outputs.js";
import { type Json, readJson, save, scratchFolders } from "../support/scratch.js";
import {
  firstDifference,
  forEachVoxel,
  shrink,
  type Triple,
  triple,
  type Volume,
  volume,
  voxelAt,
} from "../support/volumes.js";

const FUSIONS: Record<string, FuseOptions["fusion"]> = {
  AVG_BLEND: "blend",
  AVG: "average",
  MAX_INTENSITY: "max",
  LOWEST_VIEWID_WINS: "first",
  HIGHEST_VIEWID_WINS: "last",
  CLOSEST_PIXEL_WINS: "closest",
  AVG_CONTENT: "content",
  AVG_BLEND_CONTENT: "blend-content",
};
const folder = scratchFolders();

function optionsFor({ options }: Json): FuseOptions {
  return {
    format: options.bdv ? "bdv-n5" : options.storage === "ZARR" ? "ome-zarr-0.4" : "n5",
    fusion: FUSIONS[options.fusion],
    nonRigid: options.nonRigidLabel,
    dtype: options.dataType.toLowerCase(),
    block: options.blockSize,
    preserveAnisotropy: options.preserveAnisotropy,
    anisotropyFactor: options.anisotropyFactor,
    boundingBox: options.boundingBox,
    minIntensity: options.minIntensity,
    maxIntensity: options.maxIntensity,
    levels: options.downsampling?.length ?? 1,
  };
}

/** 1 where all the voxels of level 0 under a voxel are marked. */
function coarsened(mask: Volume, factors: Triple, size: Triple): Volume {
  return volume(size, "uint8", (x, y, z) => {
    let all = 1;
    forEachVoxel(factors, (i, j, k) => {
      all &= voxelAt(mask, x * factors[0] + i, y * factors[1] + j, z * factors[2] + k);
    });
    return all;
  });
}

describe("BigStitcher's results", () => {
  it("are all here", () => {
    expect(CASES).toHaveLength(33);
  });

  it.each(CASES)("%s", async (name) => {
    const spec = readJson(GOLDEN, name, "case.json");
    const output = join(folder(), "fused");
    const result = await fuse({ input: join(GOLDEN, name, "dataset.xml"), output, workers: 1, ...optionsFor(spec) });

    const { origin, step, size } = gridOfCase(spec);
    const { grid } = rootAttributes(output).volfuse;
    expect(result.size).toEqual(size);
    expect(grid.worldStep).toEqual(step.map((value) => expect.closeTo(value, 9)));
    expect(grid.worldOrigin).toEqual(origin.map((value) => expect.closeTo(value, 9)));

    const reference = join(GOLDEN, name, spec.output.container);
    const channels = name.startsWith("container") ? 2 : 1;
    const timepoints = name === "container-ome-zarr" ? 2 : 1;
    expect([result.channels.length, result.timepoints.length]).toEqual([channels, timepoints]);
    for (let index = 0; index < channels * timepoints; index++) {
      const place = { channel: index % channels, timepoint: Math.floor(index / channels) };
      const levels = await readLevels(output, place);
      await expectWithinLimits(name, levels[0], place);

      // These cases were given their factors, and ours are automatic: both pyramids must follow one rule.
      for (let level = 1; level < levels.length; level++) {
        const factors: Triple = spec.options.downsampling[level];
        const [finer, coarser] = await Promise.all(
          [level - 1, level].map((l) => readLevel(reference, { ...place, level: l })),
        );
        const halved = triple((axis) => factors[axis] / spec.options.downsampling[level - 1][axis]);
        expect(firstDifference(shrink(finer, halved), coarser)).toBeUndefined();
        const own = triple((axis) => result.levels[level].factors[axis] / result.levels[level - 1].factors[axis]);
        expect(firstDifference(levels[level], shrink(levels[level - 1], own))).toBeUndefined();
      }
    }
  });

  it("levels: with the same factors, our pyramid is BigStitcher's", async () => {
    // A stated z side of 4 gives the automatic pyramid the factors that this case was given.
    const scratch = folder();
    const xml = readFileSync(join(GOLDEN, "levels/dataset.xml"), "utf8")
      .replace(/(<voxelSize>.*?<size>).*?</gs, "$11 1 4<")
      .replace("../inputs", join(GOLDEN, "inputs"));
    const input = save(join(scratch, "dataset.xml"), xml);
    const { output, levels } = await fuse({ input, output: join(scratch, "fused.n5"), block: [32, 32, 8], levels: 3 });
    expect(levels.map(({ factors }) => factors)).toEqual(readJson(GOLDEN, "levels/case.json").options.downsampling);
    const mask = farFromFaces("levels", [0, 0, 0], [1, 1, 1], levels[0].size);
    for (const level of [1, 2]) {
      const theirs = await readLevel(join(GOLDEN, "levels/fused.n5"), { level });
      const far = coarsened(mask, levels[level].factors, theirs.size);
      const errors = differences(await readLevel(output, { level }), theirs, far);
      expect(errors.length).toBeGreaterThan(500);
      expect(errors.at(-1)).toBeLessThanOrEqual(1);
    }
  });
});
