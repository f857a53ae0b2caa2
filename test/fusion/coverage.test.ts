// Ignored zeros, masks, label images, and a type of fusion for each channel.
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { asVoxels } from "../../src/base/data-type.js";
import { runJob } from "../../src/fusion/fuse.js";
import { planFusion } from "../../src/fusion/plan/plan-fusion.js";
import { resolveSettings } from "../../src/fusion/plan/settings.js";
import { type FuseOptions, fuse } from "../../src/index.js";
import { kernels } from "../../src/kernels/module.js";
import { bytesOf, halve } from "../../src/kernels/raster.js";
import { writeDataset } from "../support/datasets.js";
import { worstError } from "../support/fusing.js";
import { fuseLive } from "../support/live.js";
import { readLevel, readLevels } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { FUSION_TYPES, type JudgedView, judge } from "../support/reference-model.js";
import { randomViews, SCENE_KINDS, type SceneKind } from "../support/scenes.js";
import { scratchFolders } from "../support/scratch.js";
import { chain, shift, turn } from "../support/transforms.js";
import { firstDifference, noise, type TypeName, typeOf, volume, voxelAt } from "../support/volumes.js";

const folder = scratchFolders();

/** Views with a slanted wedge of zeros, as deskewing leaves it, and a few lone ones. */
function paddedViews(kind: SceneKind, type: TypeName, seed: number, hasWedge = true): JudgedView[] {
  const random = new Random(seed);
  return randomViews(kind, type, random, { count: 3, longest: 18 }).map((view) => ({
    ...view,
    ...volume(view.size, typeOf(view.data), (x, y, z) =>
      (hasWedge && x < z + 2) || (y < 4 && random.next() < 0.2) ? 0 : voxelAt(view, x, y, z),
    ),
  }));
}

describe("--ignore-zeros", () => {
  it.each(FUSION_TYPES.map((fusion, i) => ({ fusion, kind: SCENE_KINDS[i] })))(
    "leaves zeros out of samples and of $fusion, in $kind views",
    async ({ fusion, kind }) => {
      // A wedge would move the ramps, which the judge keeps at the faces.
      const views = paddedViews(kind, "int16", 1, !fusion.startsWith("blend"));
      const fused = await fuseLive(writeDataset(folder(), { views }), { fusion, ignoreZeros: true });
      const { ratio, where } = worstError(fused, judge(views, fused, { fusion, ignoreZeros: true }), 65535);
      expect(ratio, where).toBeLessThanOrEqual(1);
    },
  );

  it("keeps the brightness of an overlap, and maps no uncovered voxel onto the intensity range", async () => {
    const padded = volume([30, 20, 8], "uint16", (x, y) => (x + y < 12 ? 0 : 1000));
    const views = [shift(0, 0, 0), shift(14.4, 0.3, 0.2), chain(shift(20, -8, 0), turn(2, 30))].map((transform) => ({
      ...padded,
      transform,
    }));
    const input = writeDataset(folder(), { views, pyramid: [[2, 2, 2]] });
    const valuesOf = async (options: object): Promise<number[]> =>
      [...new Set((await fuseLive(input, options)).data)].sort();
    expect((await valuesOf({ ignoreZeros: false })).length).toBeGreaterThan(100);
    expect(await valuesOf({})).toEqual([0, 1000]);
    expect(await valuesOf({ ignoreZeros: true })).toEqual([0, 1000]);
    expect(await valuesOf({ ignoreZeros: true, downsample: 2 })).toEqual([0, 1000]);
    expect(await valuesOf({ ignoreZeros: true, dtype: "uint8", minIntensity: -1000, maxIntensity: 4100 })).toEqual([
      0, 100,
    ]);
  });

  it.each(["blend", "blend-content"] as const)(
    "ramps from the edge of the data, as if it were cropped: %s",
    async (fusion) => {
      const [size, levels] = [[150, 70, 1] as const, [1000, 2000]];
      const mosaic = (left: number, top: number, right: number): string => {
        const views = levels.map((level, i) => ({
          ...volume([left + size[0] + right, top + size[1], 1], "uint16", (x, y) =>
            x < left || y < top || x >= left + size[0] ? 0 : level,
          ),
          transform: shift(90 * i - left, -top, 0),
        }));
        return writeDataset(folder(), { views });
      };
      const options = { fusion, boundingBox: [0, 0, 0, 239, 69, 0] };
      const cropped = await fuseLive(mosaic(0, 0, 0), options);
      expect(
        firstDifference(await fuseLive(mosaic(0, 0, 0), { ...options, ignoreZeros: true }), cropped),
      ).toBeUndefined();
      for (const padded of [mosaic(53, 0, 46), mosaic(3, 21, 18)]) {
        const found = await fuseLive(padded, { ...options, ignoreZeros: true });
        // Interpolating the ramp g between cells of 8 voxels errs by at most 8² · max g″ / 8, or 2.5% of the views' difference.
        expect(firstDifference(found, cropped, 25)).toBeUndefined();
        const inBlocks = await fuseLive(padded, { ...options, ignoreZeros: true, block: [23, 9, 1] });
        expect(firstDifference(inBlocks, found)).toBeUndefined();
      }
    },
  );

  it.each([
    ["tiles", "uint32", "blend"],
    ["rotated", "float32", "blend-content"],
    ["mirrored", "int32", "max"],
    ["flat", "float64", "closest"],
  ] as const)("gives the same bits in blocks with and without zeros: %s of %s, %s", async (kind, type, fusion) => {
    const input = writeDataset(folder(), { views: paddedViews(kind, type, 2) });
    const inBlocks = (block: number[]) => fuseLive(input, { fusion, ignoreZeros: true, block });
    expect(firstDifference(await inBlocks([7, 5, 4]), await inBlocks([256, 256, 256]))).toBeUndefined();
  });
});

describe("--masks", () => {
  it.each([
    { dtype: undefined, top: 255, ignoreZeros: false },
    { dtype: "uint16", top: 65535, ignoreZeros: true },
    { dtype: "uint32", top: 2 ** 32 - 1, ignoreZeros: false },
    { dtype: "float32", top: 1, ignoreZeros: true },
  ] as const)("writes $top where there is data", async ({ dtype, top, ignoreZeros }) => {
    const views = paddedViews("rotated", "uint16", 3);
    const fused = await fuseLive(writeDataset(folder(), { views }), { masks: true, dtype, ignoreZeros });
    const { coverage } = judge(views, fused, { ignoreZeros });
    expect(typeOf(fused.data)).toBe(dtype ?? "uint8");
    expect(
      firstDifference(fused, { ...fused, data: fused.data.map((_, i) => (coverage[i] ? top : 0)) }),
    ).toBeUndefined();
  });

  it("reads no voxel, and with an offset covers −offset ≤ p ≤ n − 1 + offset", async () => {
    const input = writeDataset(folder(), { views: [noise([10, 8, 6], "uint16", new Random(4))] });
    const settings = resolveSettings({
      input,
      output: join(folder(), "out"),
      masks: true,
      boundingBox: "-3,-3,-3,12,12,12",
      workers: 1,
    });
    const result = await runJob(
      () => planFusion({ ...settings, options: { ...settings.options, maskOffset: [2, 0, -1] } }),
      undefined,
    );
    const inside = (at: number, from: number, to: number): boolean => at - 3 >= from && at - 3 <= to;
    const wanted = volume([16, 16, 16], "uint8", (x, y, z) =>
      inside(x, -2, 11) && inside(y, 0, 7) && inside(z, 1, 4) ? 255 : 0,
    );
    expect(firstDifference(await readLevel(result.output), wanted)).toBeUndefined();
    expect(result).toMatchObject({ decodedBytes: 0, clipped: 0 });
  });
});

describe("--interpolation nearest", () => {
  it.each([
    ["tiles", "uint32"],
    ["sheared", "uint32"],
    ["scaled", "int32"],
    ["mirrored", "uint8"],
  ] as const)("takes each label as it is, from the closest view: %s of %s", async (kind, type) => {
    const views = randomViews(kind, type, new Random(5), { count: 3, longest: 18 });
    const fused = await fuseLive(writeDataset(folder(), { views }), { interpolation: "nearest" });
    const { values, ties } = judge(views, fused, { fusion: "closest", interpolation: "nearest" });
    expect(values.findIndex((value, i) => fused.data[i] !== value && !ties.get(i)?.includes(fused.data[i]))).toBe(-1);
  });

  it("invents no label on any level, though the input's own pyramid does", async () => {
    const labels = [0, 2 ** 24 + 1, 2 ** 32 - 5, 7];
    const random = new Random(6);
    const views = [shift(0, 0, 0), chain(shift(20.5, 3, 1), turn(2, 15))].map((transform) => ({
      ...volume([48, 40, 32], "uint32", () => random.pick(labels)),
      transform,
    }));
    const input = writeDataset(folder(), { views, pyramid: [[2, 2, 2]] });
    const options = { interpolation: "nearest", downsample: 2, levels: 4, block: 4 } as const;
    const levels = await readLevels(
      (await fuse({ input, output: join(folder(), "out"), workers: 1, ...options })).output,
    );
    for (const { data } of [...levels, await fuseLive(input, options, 1)])
      expect(labels).toEqual(expect.arrayContaining([...new Set(data)]));
    const [fine, coarse] = levels;
    const modes = volume(coarse.size, "uint32", (x, y, z) => {
      const cell = Array.from({ length: 8 }, (_, i) =>
        voxelAt(fine, 2 * x + (i & 1), 2 * y + ((i >> 1) & 1), 2 * z + (i >> 2)),
      );
      const score = (label: number): number => cell.filter((other) => other === label).length + (label ? 0.5 : 0);
      return cell.reduce((best, label) => (score(label) > score(best) ? label : best));
    });
    expect(firstDifference(coarse, modes)).toBeUndefined();
  });

  it("takes the most frequent label of a cell with steps above 2", () => {
    const box = { min: [0, 0, 0], size: [12, 2, 1] } as const;
    const source = { address: kernels().allocate(96), box, dataType: "uint32" } as const;
    const target = { ...source, address: kernels().allocate(16), box: { ...box, size: [4, 1, 1] } } as const;
    const big = 2 ** 32 - 1;
    const rows = [
      [9, big, 4, 0, 0, 0, 7, 3, 3, 0, 0, 5],
      [big, 2, 1, 6, 6, 6, 7, 8, 1, 0, 0, 5],
    ];
    asVoxels(bytesOf(source), "uint32").set(rows.flat());
    halve(source, [3, 2, 1], target, target.box, "mode");
    expect([...asVoxels(bytesOf(target), "uint32")]).toEqual([big, 6, 7, 0]);
  });
});

describe("a type for each channel", () => {
  const views = [0, 2, 5].flatMap((channel) =>
    [100, 300].map((level) => ({ ...volume([8, 8, 4], "uint16", () => level), channel })),
  );
  const job = { input: writeDataset(folder(), { views }), output: join(folder(), "out"), workers: 1 };

  it("goes by id, in files and on demand, and belongs to the job", async () => {
    await fuse({ ...job, fusion: "first, 5=max,2=average" });
    const firstVoxels = await Promise.all(
      [0, 1, 2].map(async (channel) => (await readLevel(job.output, { channel })).data[0]),
    );
    expect(firstVoxels).toEqual([100, 200, 300]);
    expect((await fuseLive(job.input, { fusion: { 5: "max" }, channel: 5 })).data[0]).toBe(300);
    expect((await fuse({ ...job, fusion: { 0: "first", 2: "average", 5: "max" } })).alreadyFinished).toBe(true);
    await expect(fuse({ ...job, fusion: "5=max" })).rejects.toThrow(
      /--fusion was first,2=average,5=max and is now 5=max/,
    );
  });

  it.each([
    ["1=max", /no view has the channel 1.*0, 2, 5/],
    ["blend,max", /gives one channel two types/],
    ["0=brightest", /must be one of blend, .*blend-content, found "brightest"/],
  ])("refuses %s", async (fusion, message) => {
    await expect(fuse({ ...job, fusion } as FuseOptions)).rejects.toThrow(message);
  });
});
