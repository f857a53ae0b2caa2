// Plain promises about voxels, several of which other fusers break.
import { describe, expect, it } from "vitest";
import { fuseDataset, worstError } from "../support/fusing.js";
import { FORMATS, readLevel, readLevels } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { enclosingGrid, judge } from "../support/reference-model.js";
import { randomViews } from "../support/scenes.js";
import { scratchFolders } from "../support/scratch.js";
import { chain, scale, shift, turn } from "../support/transforms.js";
import { crop, firstDifference, noise, type Triple, TYPE_NAMES, volume, voxelAt } from "../support/volumes.js";

const folder = scratchFolders();

describe("a lone tile", () => {
  it.each(TYPE_NAMES)("of %s comes back voxel for voxel, faces included", async (type) => {
    const tile = noise([37, 21, 6], type, new Random(1));
    if (type === "float32") tile.data.set([Number.NaN, Infinity, -Infinity, -0, 1e-44, 3.4e38], 100);
    const transform = chain(shift(10.37, -1e6 - 0.2, 0.5), scale(0.406, 0.406, 1.7));
    const { fused, result } = await fuseDataset(folder(), { views: [{ ...tile, transform }] }, { block: 16 });
    expect(firstDifference(fused, tile)).toBeUndefined();
    expect([result.clipped, result.warnings]).toEqual([0, []]);
  });

  it("is only flipped by a mirror, and only transposed by a quarter turn", async () => {
    const tile = noise([11, 7, 5], "uint32", new Random(2));
    const transform = chain(shift(3.3, 4.5, 5), turn(2, 90), scale(0.7, 0.9, -2));
    const { fused } = await fuseDataset(folder(), { views: [{ ...tile, transform }] });
    const wanted = volume([7, 11, 5], "uint32", (x, y, z) => voxelAt(tile, y, 6 - x, 4 - z));
    expect(firstDifference(fused, wanted)).toBeUndefined();
  });

  it("may be a single voxel", async () => {
    const tile = volume([1, 1, 1], "uint16", () => 777);
    const { fused } = await fuseDataset(folder(), { views: [{ ...tile, transform: shift(0.5, -3, 2) }] });
    expect(firstDifference(fused, tile)).toBeUndefined();
  });
});

describe("tiles", () => {
  const CORNERS = Array.from({ length: 8 }, (_, i): Triple => [13 * (i & 1), 9 * ((i >> 1) & 1), 4 * (i >> 2)]);

  it("that only abut give back the image that they were cut from", async () => {
    const whole = noise([26, 18, 8], "uint16", new Random(3), [1, 65535]);
    const views = CORNERS.map((min) => ({ ...crop(whole, min, [13, 9, 4]), transform: shift(...min) }));
    expect(firstDifference((await fuseDataset(folder(), { views })).fused, whole)).toBeUndefined();
  });

  it.each([0.3, 0.5])("that abut at a fraction of %f leave no dark line", async (fraction) => {
    const tile = volume([13, 9, 4], "uint16", () => 1000);
    const views = CORNERS.map((min) => ({
      ...tile,
      transform: chain(shift(fraction, fraction, fraction), shift(...min)),
    }));
    // The view at the origin keeps the grid off the tiles' own lattice.
    const { fused } = await fuseDataset(folder(), { views: [...views, volume([1, 1, 1], "uint16", () => 1000)] });
    expect(new Set(crop(fused, [0, 0, 0], [26, 18, 8]).data)).toEqual(new Set([1000]));
  });

  it("all appear when there are 300, the 256th included", async () => {
    const views = Array.from({ length: 300 }, (_, i) => ({
      ...volume([4, 4, 2], "uint16", () => i + 1),
      transform: shift(3 * (i % 20), 3 * Math.floor(i / 20), 0),
    }));
    const { fused } = await fuseDataset(folder(), { views });
    const centres = views.map((_, i) => voxelAt(fused, 3 * (i % 20) + 1, 3 * Math.floor(i / 20) + 1, 0));
    expect(centres).toEqual(views.map((_, i) => i + 1));
  });

  it("all count when 300 cover one voxel", async () => {
    const views = Array.from({ length: 300 }, (_, i) => volume([5, 3, 2], "uint16", () => (i === 255 ? 60_300 : 300)));
    const { fused } = await fuseDataset(folder(), { views }, { fusion: "average" });
    expect(new Set(fused.data)).toEqual(new Set([500]));
  });

  it("go to the first on a tie of closest", async () => {
    const views = [1, 2, 3, 4].map((value, i) => ({
      ...volume([30, 30, 15], "uint8", () => value),
      transform: shift(12 * (i & 1), 12 * (i >> 1), 0),
    }));
    const { fused } = await fuseDataset(folder(), { views: views.slice(1, 3) }, { fusion: "closest" });
    const wanted = judge(views.slice(1, 3), enclosingGrid(views), { fusion: "closest" });
    expect(firstDifference(fused, { size: fused.size, data: Uint8Array.from(wanted.values) })).toBeUndefined();
  });
});

describe("values", () => {
  it.each([
    { type: "uint16", value: 65535, kind: "rotated" },
    { type: "uint16", value: 65535, kind: "tiles" },
    { type: "uint8", value: 255, kind: "sheared" },
    { type: "int16", value: -32768, kind: "scaled" },
    { type: "float32", value: Math.fround(0.1), kind: "rotated" },
  ] as const)("a constant $value stays so through every overlap of $kind views", async ({ type, value, kind }) => {
    const views = randomViews(kind, type, new Random(4), { count: 6, range: [value, value] });
    const { fused, result } = await fuseDataset(folder(), { views }, { preserveAnisotropy: false });
    const { coverage } = judge(views, enclosingGrid(views));
    const wanted = volume(fused.size, type, () => 0);
    for (const [index, count] of coverage.entries()) if (count > 0) wanted.data[index] = value;
    expect(firstDifference(fused, wanted)).toBeUndefined();
    expect(result.clipped).toBe(0);
  });

  it("the largest uint32 does not wrap", async () => {
    const tile = volume([8, 8, 4], "uint32", () => 2 ** 32 - 1);
    const views = [tile, { ...tile, transform: shift(2.5, 0, 0) }];
    const { fused, result } = await fuseDataset(folder(), { views }, { levels: 2 });
    expect(Math.min(...crop(fused, [0, 0, 0], [10, 8, 4]).data)).toBeGreaterThan(2 ** 32 * (1 - 1e-6));
    expect(result.warnings).toEqual([]);
  });

  it("max keeps negative int16 values where the first view is absent", async () => {
    const views = [-5, -300].map((value, i) => ({
      ...volume([4, 1, 1], "int16", () => value),
      transform: shift(2 * i, 0, 0),
    }));
    const { fused } = await fuseDataset(folder(), { views }, { fusion: "max" });
    expect([...fused.data]).toEqual([-5, -5, -5, -5, -300, -300]);
  });

  it("round half up and clamp, and NaN becomes 0", async () => {
    const data = Float32Array.of(-2.5, -1.5, -0.5, 0.4999, 0.5, 1.5, 2.5, 32767.4, 32767.5, -32768.5, -4e9, Number.NaN);
    const { fused, result } = await fuseDataset(folder(), { views: [{ size: [12, 1, 1], data }] }, { dtype: "int16" });
    expect([...fused.data]).toEqual([-2, -1, 0, 0, 1, 2, 3, 32767, 32767, -32768, -32768, 0]);
    expect(result.clipped).toBe(2);
  });

  it.each(["blend", "max", "first", "last", "closest"] as const)(
    "%s keeps uint32 labels exact at whole shifts",
    async (fusion) => {
      const random = new Random(5);
      const views = [shift(0, 0, 0), shift(9, -4, 2), shift(-6, 5, 1)].map((transform) => ({
        ...noise([19, 14, 7], "uint32", random, [2 ** 31 - 40, 2 ** 31 + 40]),
        transform,
      }));
      const { fused } = await fuseDataset(folder(), { views }, { fusion });
      const { values, coverage, ties } = judge(views, enclosingGrid(views), { fusion });
      const isBlended = (index: number): boolean => fusion === "blend" && coverage[index] > 1;
      const wrong = values.filter(
        (value, i) => !isBlended(i) && ![value, ...(ties.get(i) ?? [])].includes(fused.data[i]),
      );
      expect(wrong).toHaveLength(0);
    },
  );

  it.each([
    { name: "a shift along x", transform: shift(0.25, 0, 0) },
    { name: "a shift along y and z", transform: shift(0, 0.5, 0.75) },
    { name: "a scale of 2", transform: scale(2, 2, 2) },
    { name: "a scale of 3 and 1.5", transform: chain(shift(1, 0, 0), scale(3, 1.5, 1)) },
    { name: "a shear", transform: [1, 0.5, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0] },
  ])("NaN covers nothing, and is left out of the samples beside it, under $name", async ({ transform }) => {
    const random = new Random(6);
    const holed = volume([21, 9, 6], "float32", () => (random.next() < 0.05 ? Number.NaN : random.real(0, 100)));
    const views = [
      { ...holed, transform },
      { ...volume([1, 1, 1], "float32", () => 1), transform: shift(-3, -3, -3) },
    ];
    const { fused } = await fuseDataset(folder(), { views }, { preserveAnisotropy: false });
    const withZeros = views.map((view) => ({ ...view, data: view.data.map((value) => value || 0) }));
    const { ratio, where } = worstError(fused, judge(withZeros, enclosingGrid(views), { ignoreZeros: true }), 100);
    expect(ratio, where).toBeLessThanOrEqual(1);
  });

  it("an infinite voxel spoils only the samples that it has a share in", async () => {
    const bright = volume([6, 1, 1], "float32", (x) => (x === 2 || x === 3 ? Infinity : 1));
    const views = [bright, { ...bright, transform: shift(0.5, 0, 0) }];
    const { fused } = await fuseDataset(folder(), { views }, { fusion: "average" });
    expect([...fused.data].map((value) => Number.isFinite(value) && value)).toEqual([1, 1, false, false, false, 1, 0]);
  });
});

describe("volumes", () => {
  it.each(FORMATS)("two time points of two channels land in their own, as %s", async (format) => {
    const random = new Random(7);
    const views = [4, 9].flatMap((timepoint) =>
      [5, 2].map((channel, setup) => ({ ...noise([12, 9, 5], "uint16", random), timepoint, channel, setup })),
    );
    const { output } = await fuseDataset(folder(), { views }, { format, block: 8, levels: 2 });
    for (const view of views) {
      const place = { channel: [2, 5].indexOf(view.channel), timepoint: [4, 9].indexOf(view.timepoint) };
      expect(firstDifference((await readLevels(output, place))[0], view)).toBeUndefined();
    }
  });

  it("a missing view leaves its place empty, and only there", async () => {
    const tile = (setup: number, timepoint: number) => ({
      ...volume([2, 1, 1], "uint8", () => 10 * timepoint + setup + 1),
      transform: shift(2 * setup, 0, 0),
      setup,
      timepoint,
    });
    const { output } = await fuseDataset(folder(), { views: [tile(0, 0), tile(1, 0), tile(1, 1)] });
    expect([...(await readLevel(output)).data]).toEqual([1, 1, 2, 2]);
    expect([...(await readLevel(output, { timepoint: 1 })).data]).toEqual([0, 0, 12, 12]);
  });

  it("a stated voxel of 0.748 × 0.748 × 1, no calibration and a turn of 0.4° keep every plane", async () => {
    const planes = volume([30, 30, 40], "uint16", (_x, _y, z) => 1000 + 50 * z + 5000 * (z % 2));
    const views = [planes, { ...planes, transform: chain(shift(20.3, 0.2, 0), turn(2, 0.4)) }];
    const { fused, result } = await fuseDataset(folder(), { views, voxelSize: [0.748, 0.748, 1] });
    expect(result.voxelSize).toEqual([0.748, 0.748, 1]);
    expect(fused.size[2]).toBe(40);
    for (const x of [5, 25, 45])
      expect(crop(fused, [x, 15, 0], [1, 1, 40]).data).toEqual(crop(planes, [0, 0, 0], [1, 1, 40]).data);
  });
});
