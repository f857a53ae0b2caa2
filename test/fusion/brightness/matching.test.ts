import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { planFusion } from "../../../src/fusion/plan/plan-fusion.js";
import { resolveSettings } from "../../../src/fusion/plan/settings.js";
import { type FuseOptions, fuse, fusedSource, openDataset } from "../../../src/index.js";
import { type Edge, solveDifferences } from "../../../src/overlaps/solver.js";
import { runCli } from "../../support/cli.js";
import { type TestDataset, type TestView, writeDataset } from "../../support/datasets.js";
import { fuseDataset } from "../../support/fusing.js";
import { dataFiles } from "../../support/jobs.js";
import { gaussian, gridOf, type Image, tileOf, waves, worstShare, writeTiff } from "../../support/lighting.js";
import { readLevel } from "../../support/outputs.js";
import { reportPlan } from "../../support/plan.js";
import { Random } from "../../support/random.js";
import { save, scratchFolders } from "../../support/scratch.js";
import { apply, chain, shift, turn } from "../../support/transforms.js";
import { firstDifference, noise, type Triple, type Volume, volume, voxelAt } from "../../support/volumes.js";

const newFolder = scratchFolders();
const SIZE: Triple = [40, 40, 12];
const specimen = waves(2);
const GAINS = [0.7, 1.4, 1.1, 0.85];
const mosaic = (record: (value: number, tile: number, x: number) => number, image = specimen): TestView[] =>
  gridOf(2, 2, 28).map((at, tile) => tileOf(image, at, SIZE, (value, x) => record(value, tile, x)));

async function solve(dataset: TestDataset | string, options: FuseOptions = {}) {
  const input = typeof dataset === "string" ? dataset : writeDataset(newFolder(), dataset);
  const { stored, warnings } = await planFusion(
    resolveSettings({ input, output: `${input}.out`, matchIntensities: true, ...options }),
  );
  const solved = Object.values(stored.job.brightness?.gains ?? {});
  return { gains: solved.map(([gain]) => gain), offsets: solved.map(([, offset]) => offset), warnings };
}

/** How far the solved gains are from undoing the true ones, up to one overall gain. */
function mismatch(solved: readonly number[], truth: readonly number[]): number {
  const products = truth.map((gain, i) => gain * solved[i]);
  return Math.max(...products) / Math.min(...products) - 1;
}

describe("--match-intensities", () => {
  it("brings tiles with random gains back within 1% of their image", async () => {
    const random = new Random(7);
    const views = gridOf(4, 3, 32).map((at) => {
      const gain = random.real(0.7, 1.4);
      return tileOf(specimen, at, SIZE, (value) => gain * value);
    });
    const { fused, result, input } = await fuseDataset(newFolder(), { views }, { matchIntensities: true });
    expect(worstShare(fused, specimen)).toBeLessThan(0.01);
    expect(result.intensities?.reduce((all, { gain }) => all * gain, 1)).toBeCloseTo(1, 5);
    const dataset = await openDataset(input);
    const read = async (matchIntensities: boolean): Promise<Volume> =>
      (await (await fusedSource(dataset, { matchIntensities })).read({ min: [0, 0, 0], size: fused.size })) as Volume;
    expect(firstDifference(await read(true), fused)).toBeUndefined();
    expect(worstShare(await read(false), specimen)).toBeGreaterThan(0.2);
    await dataset.close();
  });

  it("finds offsets too", async () => {
    const truth = [300, 0, 120, 40];
    const { gains, offsets } = await solve({ views: mosaic((value, tile) => GAINS[tile] * value + truth[tile]) });
    expect(mismatch(gains, GAINS)).toBeLessThan(1e-3);
    const blacks = truth.map((offset, i) => gains[i] * offset + offsets[i]);
    expect(Math.max(...blacks) - Math.min(...blacks)).toBeLessThan(1);
  });

  it("does not take noise for contrast", async () => {
    const random = new Random(3);
    // The noise in the second view is as strong as the structure, and the first has none.
    const views = [0, 1].map((i) =>
      tileOf(waves(2, 16), [8 * i, 0, 0], [72, 64, 24], (v) => 3000 + v + i * 300 * gaussian(random)),
    );
    expect(mismatch((await solve({ views })).gains, [1, 1])).toBeLessThan(0.01);
  });

  it("does not take the smoothing of interpolation for a lower gain", async () => {
    const fine = waves(4, 3);
    const views = [tileOf(fine, [0, 0, 0], SIZE), tileOf(fine, [20.5, 0.5, 0.4], SIZE, (value) => 1.3 * value)];
    expect(mismatch((await solve({ views })).gains, [1, 1.3])).toBeLessThan(0.005);
  });

  it("does not trust an overlap whose only structure is a step of one count", async () => {
    const step: Image = (x, y) => (y < 10 && x > 28 ? 0.6 : 0);
    const views = [1, 1.4].map((gain, i) => tileOf(step, [28 * i, 0, 0], SIZE, (value) => gain * (200 + value)));
    expect(mismatch((await solve({ views })).gains, [1, 1.4])).toBeLessThan(0.005);
  });

  it.each([10, 37, 83])("does not prefer such steps to the few beads that tell the slope: seed %i", async (seed) => {
    const random = new Random(seed);
    const beads = Array.from({ length: 2 }, () => [random.real(-4, 18), random.real(0, 62), random.real(-4, 15)]);
    const image: Image = (x, y, z) =>
      beads.reduce((sum, [a, b, c]) => sum + 2000 * Math.exp(-((x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2) / 5), 100);
    const views = [0.78, 1.3].map((gain, i) => tileOf(image, [2 * i, 0, 0], [14, 62, 11], (value) => gain * value));
    expect(mismatch((await solve({ views })).gains, [0.78, 1.3])).toBeLessThan(0.01);
  });

  it("finds the camera's offset, and with it the gain of a tile that shows only background", async () => {
    const random = new Random(11);
    const truth = [0.7, 1.4, 1, 0.75, 1.3, 0.8];
    const image: Image = (x, y, z) => (x < 136 ? specimen(x, y, z) : 400);
    const views = gridOf(6, 1, 28).map((at, i) =>
      tileOf(image, at, SIZE, (value) => 100 + truth[i] * value + 5 * gaussian(random)),
    );
    expect(mismatch((await solve({ views })).gains, truth)).toBeLessThan(0.01);
  });

  it("lets the other overlaps outvote one that is wrong", async () => {
    const truth = [0.7, 1.4, 1, 0.75, 1.3, 0.8, 1.1, 0.9, 1.2];
    // A shadow lies on the middle tile, where only its left neighbour sees the same place.
    const views = gridOf(3, 3, 28).map((at, i) =>
      tileOf(specimen, at, SIZE, (value, x, y) => truth[i] * value * (i === 4 && x < 12 && y > 2 && y < 37 ? 0.6 : 1)),
    );
    expect(mismatch((await solve({ views })).gains, truth)).toBeLessThan(0.01);
  });

  it("hardly takes blur for a lower gain", async () => {
    const random = new Random(8);
    const dots = volume([98, 98, 32], "uint16", () => (random.next() < 0.01 ? 9000 : 200));
    const sharp: Image = (x, y, z) => voxelAt(dots, x + 1, y + 1, z);
    const blurred: Image = (x, y, z) =>
      (sharp(x - 1, y, z) + sharp(x + 1, y, z) + sharp(x, y - 1, z) + sharp(x, y + 1, z) + sharp(x, y, z)) / 5;
    const views = [sharp, blurred].map((image) => tileOf(image, [0, 0, 0], [96, 96, 32]));
    expect(mismatch((await solve({ views })).gains, [1, 1])).toBeLessThan(0.06);
  });

  it("matches views at an angle, and single planes", async () => {
    const transform = chain(shift(12, 3, 14), turn(1, 50));
    const turned = tileOf((...p) => 0.75 * specimen(...apply(transform, p)), [0, 0, 0], [30, 30, 24]);
    const angles = await solve({ views: [tileOf(specimen, [0, 0, 0], [40, 40, 24]), { ...turned, transform }] });
    expect(mismatch(angles.gains, [1, 0.75])).toBeLessThan(0.01);
    const planes = GAINS.map((gain, i) =>
      tileOf(specimen, [50.3 * i, 0.6 * i, 0], [64, 64, 1], (value) => gain * value),
    );
    expect(mismatch((await solve({ views: planes })).gains, GAINS)).toBeLessThan(0.01);
  });

  it("leaves out zero padding and saturated voxels, also of a 12-bit camera", async () => {
    const padded = mosaic((value, tile, x) => (tile === 0 && x > 33 ? 0 : GAINS[tile] * value));
    expect(mismatch((await solve({ views: padded })).gains, GAINS)).toBeLessThan(1e-3);
    for (const top of [4095, 65535]) {
      const clipped = mosaic((value, tile) => Math.min(top, (GAINS[tile] * value * top) / 1400));
      expect(mismatch((await solve({ views: clipped })).gains, GAINS)).toBeLessThan(1e-3);
    }
  });

  it("is not led astray by something bright in one view alone", async () => {
    const dust: Image = (x, y, z) => (x < 8 && y > 8 && y < 16 && z < 8 ? 20000 : 0);
    const views = [
      tileOf(specimen, [0, 0, 0], SIZE),
      tileOf(specimen, [24, 0, 0], SIZE, (v, ...p) => 1.3 * v + dust(...p)),
    ];
    expect(mismatch((await solve({ views })).gains, [1, 1.3])).toBeLessThan(0.005);
  });

  it("keeps gains near 1 where overlaps hold only noise, and says so", async () => {
    const random = new Random(5);
    const { gains, warnings } = await solve({
      views: mosaic(
        () => 100 + 5 * gaussian(random),
        () => 0,
      ),
    });
    expect(mismatch(gains, [1, 1, 1, 1])).toBeLessThan(0.01);
    expect(warnings?.join()).toContain("the setups 0, 1, 2, 3 show no structure");
    expect(
      mismatch(
        (
          await solve({
            views: mosaic(
              (_, tile) => 1000 * GAINS[tile],
              () => 0,
            ),
          })
        ).gains,
        GAINS,
      ),
    ).toBeLessThan(1e-3);
  });

  it("solves each channel and each connected group for itself", async () => {
    const tile = (x: number, gain: number, channel: number): TestView => ({
      ...tileOf(specimen, [x, 0, 0], SIZE, (v) => gain * v),
      channel,
    });
    const views = [
      tile(0, 1, 0),
      tile(30, 4, 0),
      tile(200, 9, 0),
      tile(230, 1, 0),
      tile(400, 5, 0),
      tile(0, 2, 1),
      tile(30, 2, 1),
    ];
    const { gains, warnings } = await solve({ views });
    for (const [i, wanted] of [2, 1 / 2, 1 / 3, 3, 1, 1, 1].entries()) expect(gains[i]).toBeCloseTo(wanted, 2);
    expect(warnings?.[0]).toMatch(/channel 0 fall into 3 groups.*stay as they are: 4\./);
  });

  it("gives all time points the same gains, whichever are fused, and misses none that is not", async () => {
    const views = [0, 1, 2, 3].flatMap((timepoint) =>
      mosaic((value, tile) => GAINS[tile] * value * (1 - 0.1 * timepoint)).map((view, setup) => ({
        ...view,
        setup,
        timepoint,
      })),
    );
    const folder = newFolder();
    const input = writeDataset(folder, { views });
    const all = await solve(input);
    expect(mismatch(all.gains, GAINS)).toBeLessThan(1e-3);
    expect(await solve(input, { timepoint: 1, threads: 2 })).toEqual(all);
    for (const setup of [0, 1, 2, 3]) rmSync(join(folder, `dataset.n5/setup${setup}/timepoint0`), { recursive: true });
    expect(mismatch((await solve(input, { timepoint: 1 })).gains, GAINS)).toBeLessThan(1e-3);
  });

  it("matches what the flat field has left", async () => {
    const light = (x: number): number => 1 - x / 100;
    const flatField = writeTiff(join(newFolder(), "flat.tif"), volume([40, 40, 1], "float32", light));
    const { gains } = await solve({ views: mosaic((value, tile, x) => GAINS[tile] * value * light(x)) }, { flatField });
    expect(mismatch(gains, GAINS)).toBeLessThan(1e-3);
  });

  it("reads a large overlap on a coarse level, and in patches where there is none or it leaves doubt", async () => {
    const whole = noise([137, 128, 40], "uint16", new Random(1), [100, 2000]);
    const at = (x: number): TestView[] =>
      [0, 1].map((i) =>
        tileOf(
          (...p) => voxelAt(whole, ...p),
          [x * i, 0, 0],
          [128, 128, 40],
          (value) => GAINS[i] * value,
        ),
      );
    const errorOf = async (dataset: TestDataset | string): Promise<number> =>
      mismatch((await solve(dataset)).gains, GAINS.slice(0, 2));
    const [folder, chunk, pyramid] = [newFolder(), [64, 64, 20] as const, [[2, 2, 1] as const]];
    const input = writeDataset(folder, { views: at(8), chunk, pyramid });
    save(join(folder, "dataset.n5/setup0/timepoint0/s0/1/1/1"), "damaged");
    expect(await errorOf(input)).toBeLessThan(1e-3);
    // The coarse voxels of the two views are now half a voxel apart.
    const views = at(9);
    expect(await errorOf({ views, chunk, pyramid })).toBeLessThan(1e-3);
    expect(await errorOf({ views, chunk })).toBeLessThan(1e-3);
  });

  it("solves once: not for a plan, a resumed job or a part", async () => {
    const [folder, views] = [newFolder(), mosaic((value, tile) => GAINS[tile] * value)];
    const darkField = writeTiff(
      join(folder, "dark.tif"),
      volume([40, 40, 1], "uint16", (x, y) => (x + y) % 9),
    );
    const options = { matchIntensities: true, darkField };
    const { input, output, fused, result } = await fuseDataset(folder, { views }, options);
    expect(
      runCli(["init", "-o", "parts", "--parts", 1, "--match-intensities", "--dark-field", "dark.tif"], { cwd: folder })
        .status,
    ).toBe(0);
    expect(runCli(["work", "parts", "--part", 0], { cwd: folder }).status).toBe(0);
    expect(runCli(["finish", "parts"], { cwd: folder }).status).toBe(0);
    expect(firstDifference(await readLevel(join(folder, "parts")), fused)).toBeUndefined();

    for (const file of dataFiles(output)) rmSync(join(output, file));
    const notices: string[] = [];
    const resumed = await fuse({ input, output, ...options, workers: 1, onNotice: (text) => notices.push(text) });
    expect(notices.join()).not.toContain("Matching");
    expect([resumed.alreadyFinished, resumed.intensities]).toEqual([false, result.intensities]);
    await expect(fuse({ input, output })).rejects.toThrow("--match-intensities was true");
    save(join(folder, "dataset.n5/setup1/timepoint0/s0/0/0/0"), "damaged");
    expect((await reportPlan({ input, output: join(folder, "new"), matchIntensities: true })).views).toBe(4);
    await expect(fuse({ input, output: join(folder, "new"), matchIntensities: true })).rejects.toMatchObject({
      code: "CORRUPT_DATA",
      refused: true,
    });
  });
});

describe("the solver", () => {
  it("spreads the error of a loop by the weights", () => {
    const edges = [
      [0, 1, 1],
      [1, 2, 1],
      [2, 0, 2],
    ].map(([from, to, weight]) => ({ from, to, weight, difference: 1 }));
    const { values } = solveDifferences(3, edges);
    expect(values[1] - values[0]).toBeCloseTo(1 - 3 * 0.4, 9);
    expect(values[0] - values[2]).toBeCloseTo(1 - 3 * 0.2, 9);
  });

  it.each([
    [12, 12],
    [131, 130],
    [17_000, 1],
  ])("takes few steps for %i × %i tiles, with weights from 1 to a million", (columns, rows) => {
    const random = new Random(columns);
    const truth = Array.from({ length: columns * rows }, () => random.real(-0.4, 0.4));
    const edges: Edge[] = truth.flatMap((_, from) =>
      [...(from % columns > 0 ? [from - 1] : []), ...(from >= columns ? [from - columns] : [])].map((to) => ({
        ...{ from, to, difference: truth[to] - truth[from] },
        weight: 10 ** random.real(0, 6),
      })),
    );
    const { values, steps } = solveDifferences(truth.length, edges);
    expect(steps).toBeLessThan(60);
    expect(
      truth.reduce((worst, value, i) => Math.max(worst, Math.abs(value - truth[0] - values[i] + values[0])), 0),
    ).toBeLessThan(1e-5);
  });
});
