import { rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterEach, describe, expect, it } from "vitest";
import { configureFetchers, fetcherStats } from "../../src/index.js";
import { writeDataset } from "../support/datasets.js";
import { fuseLive } from "../support/live.js";
import { Random } from "../support/random.js";
import { judge } from "../support/reference-model.js";
import { save, scratchFolders } from "../support/scratch.js";
import { chain, shift, turn } from "../support/transforms.js";
import { crop, firstDifference, shrink, type Triple, type Volume, volume, voxelAt } from "../support/volumes.js";

const folder = scratchFolders();
afterEach(() => configureFetchers({ threads: 0, cacheBytes: 2 ** 26 }));

/** A Gaussian at full resolution, cut at 3 sigma, with mirrored edges. */
function blurred({ size, data }: Volume, sigma: number): Volume {
  const radius = Math.round(3 * sigma);
  let values = Float64Array.from(data);
  for (const [axis, stride] of [1, size[0], size[0] * size[1]].entries()) {
    const [length, source] = [size[axis], values];
    const shares = Array.from({ length }, (_, at) => {
      const row = new Float64Array(length);
      for (let k = -radius; k <= radius; k++) {
        const folded = (at + k + 2 * radius * length) % (2 * length);
        row[Math.min(folded, 2 * length - 1 - folded)] +=
          Math.exp(-0.5 * (k / sigma) ** 2) / (sigma * Math.sqrt(2 * Math.PI));
      }
      const total = row.reduce((a, b) => a + b);
      return row.map((share) => share / total);
    });
    values = source.map((_, index) => {
      const at = Math.floor(index / stride) % length;
      let sum = 0;
      for (let k = Math.max(0, at - radius); k < Math.min(length, at + radius + 1); k++) {
        sum += shares[at][k] * source[index + (k - at) * stride];
      }
      return sum;
    });
  }
  return { size, data: values };
}

function contentOf(view: Volume, factor = 1): Volume {
  const mean = blurred(view, 20 / factor).data;
  return blurred({ size: view.size, data: Float64Array.from(view.data, (v, i) => (v - mean[i]) ** 2) }, 40 / factor);
}

/** Noise about `level` whose strength changes along x. */
function textured(size: Triple, level: number, phase: number, random: Random): Volume {
  return volume(size, "uint16", (x) => Math.round(level + (120 + 100 * Math.sin(x / 50 + phase)) * random.real(-1, 1)));
}

describe("content weights", () => {
  it.each([
    { name: "across chunks of the field", size: [300, 16, 9], fusion: "content", factor: 1 },
    { name: "in a flat mosaic", size: [1100, 20, 1], fusion: "blend-content", factor: 1 },
    { name: "on a coarser level", size: [240, 32, 16], fusion: "content", factor: 2 },
  ] as const)("are within 0.5% of the filters at full resolution, $name", async ({ size, fusion, factor }) => {
    const random = new Random(1);
    const factors = [factor, factor, factor] as const;
    const views = [shift(0, 0, 0), chain(shift(11.5, -1, 0), turn(2, 0.5))].map((transform, i) => {
      const voxels = textured(size, 1000 + 200 * i, 3 * i, random);
      const level = { ...shrink(voxels, factors), factors };
      return { ...voxels, transform, levels: factor > 1 ? [level] : [], content: contentOf(level, factor) };
    });
    const fused = await fuseLive(writeDataset(folder(), { views }), { fusion, dtype: "float32", downsample: factor });
    const worst = (values: Float64Array): number =>
      values.reduce((most, value, i) => Math.max(most, Math.abs(fused.data[i] - value) / (value || 1)), 0);
    const rules = { fusion: fusion === "content" ? "average" : "blend" } as const;
    expect(worst(judge(views, fused, rules).values)).toBeLessThan(0.005);
    expect(
      worst(
        judge(
          views.map((view) => ({ ...view, content: undefined })),
          fused,
          rules,
        ).values,
      ),
    ).toBeGreaterThan(0.05);
  });

  it.each([6, 9, 17])("are within 0.5% for sheared views of %i planes", async (planes) => {
    const random = new Random(1);
    const transforms = [
      [1, 0, 1.5, 0, 0, 1, 0, 0, 0, 0, 2, 0],
      [1, 0, -1.2, 9, 0, 1, 0.4, 2, 0, 0, 2, 1],
    ];
    const views = transforms.map((transform, i) => {
      const voxels = volume([90, 50, planes], "uint16", (x, _, z) =>
        Math.round(1000 + 600 * i + (i ? 40 * z : 10 * x) + 60 * Math.sin(x / 20) * random.real(-1, 1)),
      );
      return { ...voxels, transform, content: contentOf(voxels) };
    });
    const fused = await fuseLive(writeDataset(folder(), { views }), { fusion: "content", dtype: "float32" });
    const { values } = judge(views, fused, { fusion: "average" });
    expect(
      values.reduce((most, value, i) => Math.max(most, Math.abs(fused.data[i] - value) / (value || 1)), 0),
    ).toBeLessThan(0.005);
  });

  it("weigh views without any detail alike, and see no detail in NaN or in ignored zeros", async () => {
    const views = [100.1, 300.7].map((level, i) => ({
      ...volume([60, 20, 9], "float32", (x) => (x === 0 ? Number.NaN : x > 50 + i ? 0 : level)),
      transform: shift(10 * i, 0, 0),
    }));
    const fused = await fuseLive(writeDataset(folder(), { views }), { fusion: "content", ignoreZeros: true });
    const wanted = volume([40, 20, 9], "float32", () => 200.4);
    expect(firstDifference(crop(fused, [11, 0, 0], wanted.size), wanted, 1e-3)).toBeUndefined();
  });

  it("are not made where one view alone covers", async () => {
    const random = new Random(2);
    const views = [0, 150].map((x) => ({ ...textured([160, 16, 8], 1000, 0, random), transform: shift(x, 0, 0) }));
    const input = writeDataset(folder(), { views });
    const chunk = join(dirname(input), "dataset.n5/setup0/timepoint0/s0/3/0/0");
    rmSync(chunk);
    save(chunk, "damaged");
    const alone = await fuseLive(input, { fusion: "content", boundingBox: [0, 0, 0, 60, 15, 7] });
    expect(voxelAt(alone, 60, 3, 4)).toBe(voxelAt(views[0], 60, 3, 4));
    await expect(fuseLive(input, { fusion: "content", boundingBox: [150, 0, 0, 155, 15, 7] })).rejects.toThrow(/3.0.0/);
  });

  it("are made once and come out the same, however small the cache", async () => {
    const random = new Random(3);
    const views = [0, 3.5].map((x) => ({ ...textured([280, 32, 16], 1000, x, random), transform: shift(x, 0, 0) }));
    const options = { fusion: "blend-content", dtype: "float32", block: 32 } as const;
    const wanted = await fuseLive(writeDataset(folder(), { views, chunk: [50, 7, 5] }), options);
    configureFetchers({ threads: 0, cacheBytes: 200_000 });
    const before = fetcherStats().loads;
    expect(firstDifference(await fuseLive(writeDataset(folder(), { views }), options), wanted)).toBeUndefined();
    // The 18 chunks of the input are read for the moments and for fusing. Weights made anew for each block would take 200.
    expect(fetcherStats().loads - before).toBeLessThan(100);
  });
});
