// Tiles of a specimen that is given by a formula, misplaced by known amounts.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { type RegisterOptions, register } from "../../src/index.js";
import { type TestView, writeDataset } from "../support/datasets.js";
import { Random } from "../support/random.js";
import { scratchFolders } from "../support/scratch.js";
import {
  type Camera,
  type MosaicRecipe,
  mosaicOf,
  positionsIn,
  record,
  rmsError,
  saveTiles,
  spotsIn,
  transformsIn,
} from "../support/specimen.js";
import { apply, chain, scale, shift, turn } from "../support/transforms.js";
import { type Triple, triple, volume } from "../support/volumes.js";

const folder = scratchFolders();

async function registered(input: string, options: RegisterOptions = {}) {
  const result = await register({ input, output: join(folder(), "registered.xml"), workers: 1, ...options });
  return { ...result, positions: await positionsIn(result.output) };
}

/** Vignetting to half in the corners, and a fixed pattern of pixels, columns, rows and hot pixels. */
function badCamera([width, height]: Triple, gain: number): Camera {
  const random = new Random(9);
  const offsets = (count: number, most: number) => Array.from({ length: count }, () => random.real(-most, most));
  const [columns, rows] = [offsets(width, 8), offsets(height, 8)];
  const pixels = offsets(width * height, 7).map((offset) => (random.next() < 0.001 ? 900 : offset));
  return (light, x, y) => {
    const shading = 1 - (((2 * x) / width - 1) ** 2 + ((2 * y) / height - 1) ** 2) / 4;
    return 100 + columns[x] + rows[y] + pixels[x + width * y] + gain * shading * (light + 100);
  };
}

const [FLAT, DEEP]: Triple[] = [
  [128, 112, 1],
  [96, 88, 32],
];

describe("the true positions are found", { timeout: 60_000 }, () => {
  it.each<[string, MosaicRecipe, number]>([
    ["planes", {}, 0.02],
    ["planes, with another seed", { seed: 2, counts: [3, 3] }, 0.02],
    ["stacks", { size: DEEP }, 0.02],
    ["dim stacks from a bad camera", { size: DEEP, camera: badCamera(DEEP, 0.2) }, 0.06],
    ["planes from a bad camera", { counts: [3, 3], camera: badCamera(FLAT, 0.5) }, 0.06],
    ["planes with a border of zeros", { camera: (light, x, y) => (x < 4 || y < 6 ? 0 : 100 + light) }, 0.03],
    ["planes whose stage is far off", { size: [200, 200, 1], error: 19 }, 0.02],
  ])("%s", async (_name, recipe, tolerance) => {
    const { tiles, stage, truth } = mosaicOf(recipe);
    const { positions, unplaced, rmsResidual } = await registered(saveTiles(folder(), tiles, stage));
    expect(rmsError(stage, truth)).toBeGreaterThan(2);
    expect(unplaced).toEqual([]);
    expect(rmsError(positions, truth)).toBeLessThan(tolerance);
    expect(rmsResidual).toBeLessThan(3 * tolerance);
  });

  it("through a pyramid, in a world of micrometres, by the one channel that has structure", async () => {
    const { tiles, stage, truth, size } = mosaicOf({ size: [256, 240, 40], counts: [2, 1], spacing: 3000 });
    const [toWorld, random] = [scale(0.5, 0.5, 2), new Random(3)];
    const views = tiles.flatMap((tile, i): TestView[] =>
      [record([], size, shift(0, 0, 0), random), tile].map((voxels, channel) => ({
        ...voxels,
        tile: i,
        channel,
        transform: chain(toWorld, shift(...stage[i])),
      })),
    );
    const input = writeDataset(folder(), { views, pyramid: [[2, 2, 1]], voxelSize: [0.5, 0.5, 2] });
    const { positions } = await registered(input);
    expect([positions[0], positions[2]]).toEqual([positions[1], positions[3]]);
    expect(
      rmsError(
        [positions[0], positions[2]],
        truth.map((at) => apply(toWorld, at)),
      ),
    ).toBeLessThan(0.02);
    await expect(registered(input, { registerChannel: 0 })).rejects.toThrow(/--register-channel/);
  });

  it("exactly, where tiles were cut at whole pixels", async () => {
    const { spots, size, stage } = mosaicOf();
    const truth = stage.map(([x, y], i): Triple => [x + ((5 * i) % 7), y - ((3 * i) % 5), 0]);
    const tiles = truth.map((at, i) => record(spots, size, shift(...at), new Random(i)));
    const { positions } = await registered(saveTiles(folder(), tiles, stage));
    expect(positions.flat().every(Number.isInteger)).toBe(true);
    expect(rmsError(positions, truth)).toBeLessThan(1e-9);
  });

  it("in a lattice, by the few spots that do not repeat", async () => {
    const { spots, size, stage, truth } = mosaicOf({ spacing: 700, error: 7 });
    const tiles = truth.map((at, i) => {
      const lattice = (x: number, y: number) => 400 * Math.sin((x + at[0]) / 2) * Math.sin((y + at[1]) / 2);
      return record(spots, size, shift(...at), new Random(i), (light, x, y) => 600 + light + lattice(x, y));
    });
    expect(rmsError((await registered(saveTiles(folder(), tiles, stage))).positions, truth)).toBeLessThan(0.03);
  });
});

describe("what cannot be linked", { timeout: 60_000 }, () => {
  it("follows the stage as the other tiles have corrected it", async () => {
    const keeps = ({ centre: [x, y] }: { centre: Triple }) => x < 265 || y < 145;
    const stageToWorld = chain(turn(2, 1.5), scale(1.03, 1.03, 1));
    const { tiles, stage, truth } = mosaicOf({
      counts: [4, 3],
      error: 0.2,
      keeps,
      stageToWorld,
      camera: badCamera(FLAT, 1),
    });
    const { positions, unplaced, warnings } = await registered(saveTiles(folder(), tiles, stage));
    expect(unplaced).toMatchObject([{ name: "tile_11.tif", tile: 11, timepoint: 0, setups: [11] }]);
    expect(warnings.join()).toContain("tile_11.tif");
    const missOf = (found: readonly Triple[]) =>
      Math.hypot(...triple((axis) => found[11][axis] - found[0][axis] - truth[11][axis] + truth[0][axis]));
    expect(missOf(stage)).toBeGreaterThan(10);
    expect(missOf(positions)).toBeLessThan(0.7);
  });

  it("is dropped if the other links contradict it", async () => {
    const { tiles, stage, truth, spots, size } = mosaicOf({ counts: [3, 3], error: 2 });
    // The left edge of the middle tile shows the specimen 7 pixels lower.
    const wrong = record(spots, size, shift(truth[4][0], truth[4][1] + 7, 0), new Random(1));
    const spoilt = volume(size, "uint16", (x, y) => Number((x < 36 ? wrong : tiles[4]).data[x + size[0] * y]));
    const { positions, warnings } = await registered(saveTiles(folder(), tiles.with(4, spoilt), stage));
    expect(warnings.join()).toMatch(/contradicted the others/);
    expect(rmsError(positions, truth)).toBeLessThan(0.05);
  });

  it.each<[string, (seed: number) => MosaicRecipe]>([
    ["unrelated tiles", (seed) => ({ seed })],
    ["empty planes from a bad camera", (seed) => ({ seed, keeps: () => false, camera: badCamera(FLAT, 1) })],
    [
      "empty stacks from a bad camera",
      (seed) => ({ seed, size: DEEP, keeps: () => false, camera: badCamera(DEEP, 1) }),
    ],
  ])("is an error that writes nothing, if it is everything: %s", async (_name, recipe) => {
    const { stage } = mosaicOf(recipe(0));
    const tiles = stage.map((_, i) => mosaicOf({ ...recipe(i), counts: [1, 1] }).tiles[0]);
    const output = join(folder(), "registered.xml");
    const failure = {
      code: "REGISTRATION_FAILED",
      message: expect.stringMatching(/none of the 7 overlaps.*--max-shift/),
    };
    await expect(register({ input: saveTiles(folder(), tiles, stage), output, workers: 1 })).rejects.toMatchObject(
      failure,
    );
    expect(readdirSync(join(output, ".."))).toEqual([]);
  });

  it("includes tiles beyond --max-shift", async () => {
    const { tiles, truth } = mosaicOf({ counts: [2, 1] });
    const input = saveTiles(folder(), tiles, [truth[0], triple((axis) => truth[1][axis] + (axis === 1 ? 12 : 0))]);
    await expect(registered(input, { maxShift: 2 })).rejects.toThrow("raise --max-shift");
    expect(rmsError((await registered(input, { maxShift: 7 })).positions, truth)).toBeLessThan(0.02);
  });
});

describe("the stage's conventions are found", { timeout: 60_000 }, () => {
  const { tiles, stage, truth } = mosaicOf({ counts: [3, 3], error: 3 });

  it.each<[string, (at: Triple) => Triple]>([
    ["--flip-stage x.", ([x, y]) => [-x, y, 0]],
    ["--flip-stage x,y.", ([x, y]) => [500 - x, -y, 0]],
    ["--swap-stage-xy", ([x, y]) => [y, x, 0]],
    ["--flip-stage x --swap-stage-xy", ([x, y]) => [-y, x, 0]],
  ])("%s", async (flags, misstate) => {
    const { positions, findings } = await registered(saveTiles(folder(), tiles, stage.map(misstate)));
    expect(findings.join()).toContain(flags);
    expect(rmsError(positions, truth)).toBeLessThan(0.02);
  });

  it.each([
    ["--grid-order snake-rows", [0, 1, 2, 5, 4, 3, 6, 7, 8]],
    ["--grid-order columns", [0, 3, 6, 1, 4, 7, 2, 5, 8]],
    ["--flip-stage y", [6, 7, 8, 3, 4, 5, 0, 1, 2]],
  ])("for files without positions: %s", async (flags, order) => {
    const input = saveTiles(
      folder(),
      order.map((i) => tiles[i]),
    );
    const { positions, findings } = await registered(input, { grid: "3x3" });
    expect(findings.join()).toContain(flags);
    expect(findings.join()).toMatch(/--overlap 2\d/);
    expect(
      rmsError(
        positions,
        order.map((i) => truth[i]),
      ),
    ).toBeLessThan(0.02);
  });
});

describe("other models", { timeout: 120_000 }, () => {
  it.each([
    ["rigid", [200, 180, 1], 1, 0.04],
    ["affine", [200, 180, 1], 1.008, 0.06],
    ["rigid", [128, 120, 32], 1, 0.06],
  ] as const)("%s, in tiles of %s", async (model, size, stretch, tolerance) => {
    const { spots, stage, truth } = mosaicOf({ size, counts: [2, 2], spacing: size[2] > 1 ? 500 : 60 });
    const centre = triple((axis) => (size[axis] - 1) / 2);
    // The turns and stretches have the mean 0, which no overlap could tell.
    const truths = [0.8, -0.8, -0.5, 0.5].map((degrees, i) =>
      chain(
        shift(...truth[i]),
        shift(...centre),
        turn(2, degrees),
        scale(stretch ** Math.sign(degrees), 1, 1),
        shift(...triple((axis) => -centre[axis])),
      ),
    );
    const input = saveTiles(
      folder(),
      truths.map((m, i) => record(spots, size, m, new Random(i))),
      stage,
    );
    const corners = [[0, 0, 0], [size[0], 0, 0], [0, size[1], size[2] - 1], size] as Triple[];
    const errorWith = async (options: RegisterOptions) => {
      const found = await transformsIn((await registered(input, options)).output);
      const [points, wanted] = [found, truths].map((all) =>
        all.flatMap((m) => corners.map((corner) => apply(m, corner))),
      );
      return { error: rmsError(points, wanted), found };
    };
    const { error, found } = await errorWith({ model });
    expect(error).toBeLessThan(tolerance);
    expect((await errorWith({})).error).toBeGreaterThan(1);
    if (model === "rigid") expect(Math.hypot(found[0][0], found[0][4], found[0][8])).toBeCloseTo(1, 12);
  });
});

describe("channels and time", { timeout: 120_000 }, () => {
  it.each<[string, Camera]>([
    ["the same stain", (light) => 100 + light / 2],
    ["a stain of the opposite contrast", (light) => 3000 - light],
  ])("--align-channels corrects a chromatic shift, for %s", async (_name, camera) => {
    const { tiles, spots, size, stage, truth } = mosaicOf({ size: DEEP, counts: [2, 1] });
    const chromatic: Triple = [1.3, -2.4, 0.7];
    const views = tiles.flatMap((tile, i): TestView[] =>
      [tile, record(spots, size, chain(shift(...chromatic), shift(...truth[i])), new Random(i), camera)].map(
        (voxels, channel) => ({ ...voxels, tile: i, channel, transform: shift(...stage[i]) }),
      ),
    );
    const { positions } = await registered(writeDataset(folder(), { views }), { alignChannels: true });
    expect(
      rmsError(
        positions,
        truth.flatMap((at) => [at, apply(shift(...chromatic), at)]),
      ),
    ).toBeLessThan(0.03);
  });

  it.each([
    ["planes", FLAT, 20],
    ["stacks", DEEP, 6],
  ])("--align-timepoints corrects the drift of %s, whatever the camera's pattern", async (_name, size, count) => {
    const random = new Random(4);
    const [spots, camera] = [spotsIn(size, size[2] > 1 ? 1200 : 150, random), badCamera(size, 0.3)];
    const truth = Array.from({ length: count }, (_, t) =>
      triple((axis) => (size[axis] > 1 ? t * [0.6, -0.3, 0.2][axis] + (t && random.real(-0.5, 0.5)) : 0)),
    );
    const views = truth.map((at, timepoint) => ({
      ...record(spots, size, shift(...at), random, camera),
      setup: 0,
      timepoint,
    }));
    const input = writeDataset(folder(), { views });
    const { positions, output } = await registered(input, { alignTimepoints: true });
    expect(positions[0]).toEqual([0, 0, 0]);
    expect(rmsError(positions, truth)).toBeLessThan(0.06);
    expect(Math.hypot(...triple((axis) => positions[count - 1][axis] - truth[count - 1][axis]))).toBeLessThan(0.1);
    expect(existsSync(output)).toBe(true);
    await expect(registered(input)).rejects.toThrow("--align-timepoints");
  });
});
