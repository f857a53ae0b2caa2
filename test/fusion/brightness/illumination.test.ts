import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { type FuseOptions, fuse, fusedSource, openDataset } from "../../../src/index.js";
import { runCli } from "../../support/cli.js";
import { type TestView, writeDataset } from "../../support/datasets.js";
import { fuseDataset } from "../../support/fusing.js";
import { gaussian, type Image, tileOf, waves, worstDifference } from "../../support/lighting.js";
import { readLevel } from "../../support/outputs.js";
import { reportPlan } from "../../support/plan.js";
import { Random } from "../../support/random.js";
import { scratchFolders } from "../../support/scratch.js";
import { firstDifference, noise, type Triple, type Volume, voxelAt } from "../../support/volumes.js";

const newFolder = scratchFolders();
const SIZE: Triple = [48, 40, 16];
const [sharp, blurred] = [waves(3, 5), waves(3, 5, 1.5)];
const side = (image: Image, tile: number, illumination: number, more: Partial<TestView> = {}): TestView => ({
  ...tileOf(image, [36 * tile, 0, 0], SIZE),
  ...{ tile, illumination, ...more },
});
/** The left tile is sharp under illumination 0, and the right one under 1. */
const twoSided = (): TestView[] => [side(sharp, 0, 0), side(blurred, 0, 1), side(blurred, 1, 0), side(sharp, 1, 1)];

function planOf(views: TestView[], options: FuseOptions) {
  const folder = newFolder();
  return reportPlan({ input: writeDataset(folder, { views }), output: join(folder, "out"), ...options });
}

const choicesOf = async (views: TestView[], options: FuseOptions = {}) =>
  (await planOf(views, { illumination: "best", ...options })).illuminations?.map(({ illumination }) => illumination);

describe("--illumination best", () => {
  it("fuses the sharper side of each tile, says which, and keeps that choice", async () => {
    const folder = newFolder();
    const input = writeDataset(folder, { views: twoSided() });
    const { status, stderr } = runCli(["-o", "out", "--illumination", "best", "--workers", 1], { cwd: folder });
    expect([status, stderr]).toEqual([
      0,
      expect.stringContaining("illumination 0 for tile 0; illumination 1 for tile 1"),
    ]);
    const output = join(folder, "out");
    const fused = await readLevel(output);
    expect(worstDifference(fused, sharp)).toBeLessThanOrEqual(0.5);
    const dataset = await openDataset(input);
    const source = await fusedSource(dataset, { illumination: "best" });
    expect(firstDifference((await source.read({ min: [0, 0, 0], size: fused.size })) as Volume, fused)).toBeUndefined();
    await dataset.close();

    const again = await fuse({ input, output, illumination: "best" });
    expect(again).toMatchObject({
      alreadyFinished: true,
      views: 2,
      illuminations: [{ illumination: 0 }, { illumination: 1 }],
    });
    await expect(fuse({ input, output })).rejects.toThrow("--illumination was best");
  });

  const random = new Random(9);
  const speckle = noise([56, 48, 24], "uint16", random, [0, 2000]);
  const white: Image = (x, y, z) => voxelAt(speckle, x + 4, y + 4, z + 4);
  const boxed: Image = (x, y, z) =>
    [-1, 0, 1].reduce((sum, i) => sum + white(x + i, y - 1, z) + white(x + i, y, z) + white(x + i, y + 1, z), 0) / 9;
  const beads =
    (width: number): Image =>
    (x, y, z) =>
      (4000 / width ** 3) * Math.exp(-(((x % 16) - 7) ** 2 + ((y % 20) - 9) ** 2 + (z - 8) ** 2) / (2 * width ** 2));
  const noisy =
    (image: Image, sigma: number): Image =>
    (x, y, z) =>
      image(x, y, z) + sigma * gaussian(random);
  it.each<[string, Image, Image]>([
    ["brighter", sharp, (...p) => 5 * blurred(...p)],
    ["hazier", sharp, (...p) => 3000 + blurred(...p)],
    ["noisier", noisy(sharp, 10), noisy(blurred, 200)],
    ["only noise", noisy(blurred, 20), noisy(() => 100, 20)],
    ["dark", blurred, () => 0],
    ["a little blurred", noisy(sharp, 20), noisy(waves(3, 5, 0.5), 20)],
    ["a mean of speckle", white, boxed],
    ["of wider beads", beads(0.6), beads(1.2)],
  ])("is not fooled by a worse side that is %s", async (_, better, worse) => {
    expect(await choicesOf([side(worse, 0, 0), side(better, 0, 1)])).toEqual([1]);
    expect(await choicesOf([side(better, 0, 0), side(worse, 0, 1)])).toEqual([0]);
  });

  it("takes one side for all channels, whichever are fused", async () => {
    const views = [
      ...[side(sharp, 0, 0), side(waves(3, 5, 0.4), 0, 1)],
      ...[side(blurred, 0, 0, { channel: 1 }), side(sharp, 0, 1, { channel: 1 })],
    ];
    expect(await choicesOf(views.slice(0, 2))).toEqual([0]);
    expect(await choicesOf(views)).toEqual([1]);
    expect(await choicesOf(views, { channel: 0 })).toEqual([1]);
  });

  it("drops no view that nothing replaces", async () => {
    const views = [
      ...[side(blurred, 0, 0, { setup: 0 }), side(sharp, 0, 1, { setup: 1 })],
      // The same tile id in another place, and a time point that lacks the better side.
      ...[side(sharp, 1, 2, { setup: 2, tile: 0 }), side(blurred, 0, 0, { setup: 0, timepoint: 1 })],
    ];
    const { fused, output } = await fuseDataset(newFolder(), { views }, { illumination: "best" });
    expect(worstDifference(fused, sharp)).toBeLessThanOrEqual(0.5);
    const later = await readLevel(output, { timepoint: 1 });
    expect(worstDifference(later, (x, y, z) => (x < SIZE[0] ? blurred(x, y, z) : 0))).toBeLessThanOrEqual(0.5);
  });
});

it("a plan warns only where coinciding illuminations would be averaged", async () => {
  const warned = async (views: TestView[], options: FuseOptions = {}): Promise<string> =>
    (await planOf(views, options)).warnings.join();
  const views = twoSided();
  expect(await warned(views)).toMatch(/illuminations 0, 1 coincide in 2 tiles .*averaged.*--illumination best/);
  for (const options of [{ illumination: 1 }, { illumination: "best" }, { fusion: "max" }] as const) {
    expect(await warned(views, options)).toBe("");
  }
  expect(await warned([views[0], views[3]])).toBe("");
  expect(await warned([views[0], { ...views[1], angle: 1 }])).toBe("");
  expect(await warned([views[0], { ...views[1], channel: 1 }])).toBe("");
});
