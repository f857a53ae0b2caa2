// Values that float32, in which the kernels compute, cannot hold.
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { type FuseOptions, fuse } from "../../src/index.js";
import { wrapArray } from "../support/arrays.js";
import { writeDataset } from "../support/datasets.js";
import { fuseDataset } from "../support/fusing.js";
import { readLevel } from "../support/outputs.js";
import { reportPlan } from "../support/plan.js";
import { Random } from "../support/random.js";
import { save, scratchFolders } from "../support/scratch.js";
import { shift } from "../support/transforms.js";
import { crop, firstDifference, noise, type TypeName, volume, voxelAt } from "../support/volumes.js";

const folder = scratchFolders();

async function labelWarnings(options: FuseOptions): Promise<string[]> {
  const { warnings } = await reportPlan({ ...options, output: join(folder(), "planned") });
  return warnings.filter((warning) => warning.includes("--interpolation nearest"));
}

describe("overlapping views at whole-voxel shifts", () => {
  it.each<[TypeName, "max" | "last"]>([
    ["uint32", "max"],
    ["int32", "max"],
    ["float64", "max"],
    ["int32", "last"],
  ])(
    "of %s keep their values under %s, even where those differ by less than float32 can tell",
    async (type, fusion) => {
      const random = new Random(81);
      const start = type === "uint32" ? 4e9 : -2e9;
      const [a, b] = [0, 1].map(() => noise([30, 9, 4], type, random, [start, start + 50]));
      const { fused } = await fuseDataset(folder(), { views: [a, { ...b, transform: shift(11, 0, 0) }] }, { fusion });
      const wanted = volume([41, 9, 4], type, (x, y, z) => {
        const values = [x < 30 ? [voxelAt(a, x, y, z)] : [], x >= 11 ? [voxelAt(b, x - 11, y, z)] : []].flat();
        return fusion === "max" ? Math.max(...values) : values[values.length - 1];
      });
      expect(firstDifference(fused, wanted)).toBeUndefined();
    },
  );

  it.each<[TypeName, FuseOptions]>([
    ["uint32", {}],
    ["float64", { ignoreZeros: true }],
    ["int32", { fusion: "content" }],
  ])("of %s that agree are blended without a change, given %o", async (type, options) => {
    const whole = noise([41, 9, 4], type, new Random(82));
    const views = [0, 11].map((x) => ({ ...crop(whole, [x, 0, 0], [30, 9, 4]), transform: shift(x, 0, 0) }));
    const { fused, input } = await fuseDataset(folder(), { views }, options);
    expect(firstDifference(fused, whole)).toBeUndefined();
    expect(await labelWarnings({ input, ...options })).toEqual([]);
  });

  it("of uint32 and int32 meet in float64", async () => {
    const [a, b] = [volume([2, 1, 1], "uint32", () => 2 ** 32 - 1), volume([2, 1, 1], "int32", () => 1 - 2 ** 31)];
    const { fused } = await fuseDataset(folder(), { views: [a, { ...b, transform: shift(2, 0, 0) }] });
    expect(fused.data).toEqual(Float64Array.of(2 ** 32 - 1, 2 ** 32 - 1, 1 - 2 ** 31, 1 - 2 ** 31));
  });
});

it("32-bit labels between voxels are kept, and warned of among channels of intensities", async () => {
  const labels = noise([12, 5, 3], "int32", new Random(83));
  const views = [labels, { ...labels, transform: shift(7.3, 0.4, 0) }];
  const { fused } = await fuseDataset(folder(), { views });
  const input = writeDataset(folder(), {
    views: [...views, { ...noise([12, 5, 3], "uint8", new Random(1)), channel: 1 }],
  });
  expect(new Set(fused.data)).toEqual(new Set([0, ...labels.data]));
  expect(await labelWarnings({ input })).toHaveLength(1);
  expect(await labelWarnings({ input, interpolation: "linear" })).toEqual([]);
});

describe("64-bit labels", () => {
  function fuseLabels(dataType: string, labels: readonly bigint[], options: FuseOptions = {}) {
    const [array, root] = [folder(), folder()];
    const size = [labels.length, 1, 1];
    save(
      join(array, "attributes.json"),
      JSON.stringify({ dimensions: size, blockSize: size, dataType, compression: { type: "raw" } }),
    );
    const header = Buffer.from(Uint32Array.of(3, ...size).buffer).swap32();
    save(join(array, "0/0/0"), Buffer.concat([header, Buffer.from(BigInt64Array.from(labels).buffer).swap64()]));
    return fuse({ input: wrapArray(root, array), output: join(root, "fused"), workers: 1, ...options });
  }

  it("that fit 32 bits come back exactly, and no level invents another", async () => {
    const { output } = await fuseLabels("uint64", [4294967295n, 16777217n, 7n, 7n], { levels: 2 });
    expect((await readLevel(output)).data).toEqual(Uint32Array.of(4294967295, 16777217, 7, 7));
    expect((await readLevel(output, { level: 1 })).data).toEqual(Uint32Array.of(4294967295, 7));
    expect((await readLevel((await fuseLabels("int64", [-1n, 16777217n])).output)).data).toEqual(
      Int32Array.of(-1, 16777217),
    );
  });

  it.each([
    ["uint64", 2n ** 32n],
    ["int64", 2n ** 31n],
    ["int64", -(2n ** 31n) - 1n],
  ])("of %s are refused at %s", async (type, label) => {
    const refusal = { code: "UNSUPPORTED", message: expect.stringContaining(`the ${type} value ${label},`) };
    await expect(fuseLabels(type, [1n, label])).rejects.toMatchObject(refusal);
  });
});
