// Projections, voxel sizes, orientations, deskewing, crops, percentiles and the background.
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { type FuseOptions, fuse, fusedSource, openDataset } from "../../src/index.js";
import { readWhole } from "../support/arrays.js";
import { runCli } from "../support/cli.js";
import { writeDataset } from "../support/datasets.js";
import { plain, ramp, saveOmeZarr } from "../support/inputs.js";
import { omePlacement, readLevel } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { scratchFolders } from "../support/scratch.js";
import { shift } from "../support/transforms.js";
import { forEachVoxel, noise, type Triple, triple, type Volume, volume, voxelAt } from "../support/volumes.js";

const folder = scratchFolders();
const image = (stack: Volume, voxelSize: Triple, origin?: Triple) =>
  saveOmeZarr(join(folder(), "in.zarr"), { volumes: [[stack]], voxelSize, origin });

async function fused(options: FuseOptions) {
  const output = join(folder(), "out.ome.zarr");
  await fuse({ output, ...options });
  return { ...(await readLevel(output)), ...omePlacement(output), output };
}

const mosaic = writeDataset(folder(), {
  views: [shift(0, 0, 0), shift(130.5, 9, 20)].map((transform, i) => ({
    ...noise([150, 30, 50], "uint16", new Random(i), [100, 900]),
    transform,
  })),
});

describe("--project", () => {
  const REDUCTIONS: Record<string, (line: number[]) => number> = {
    max: (line) => Math.max(...line),
    min: (line) => Math.min(...line),
    mean: (line) => Math.round(line.reduce((a, b) => a + b) / line.length),
  };

  it.each(["max", "mean:z", "min:y", "max:x"])("%s is that of the fused volume", async (project) => {
    const [whole, [kind, axis = "z"]] = [await fused({ input: mosaic, background: 7 }), project.split(":")];
    const along = "xyz".indexOf(axis);
    const [width, height] = whole.size.toSpliced(along, 1);
    const lineAt = (u: number, v: number) =>
      Array.from({ length: whole.size[along] }, (_, i) =>
        voxelAt(whole, ...([u, v].toSpliced(along, 0, i) as [number, number, number])),
      );
    const expected = volume([width, height, 1], "uint16", (u, v) => REDUCTIONS[kind](lineAt(u, v)));
    // Along x and y the views are read in another order, which may round a blend the other way.
    const found = await fused({ input: mosaic, project, background: 7, block: "64,64,1" });
    expect(found.size).toEqual(expected.size);
    expect(Math.max(...Array.from(found.data, (value, i) => Math.abs(value - expected.data[i])))).toBeLessThanOrEqual(
      along === 2 ? 0 : 1,
    );
  });

  it("has every channel and time point, also in parts", async () => {
    const [input, output] = [
      saveOmeZarr(join(folder(), "in.zarr"), {
        volumes: [
          [ramp(0), ramp(1)],
          [ramp(2), ramp(0)],
        ],
      }),
      join(folder(), "out.zarr"),
    ];
    for (const args of [
      ["plan", input, "--project", "max"],
      ["init", input, "-o", output, "--parts", "1", "--project", "max"],
      ["work", output, "--part", "0"],
      ["finish", output],
    ])
      expect(await runCli(args)).toMatchObject({ status: 0 });
    expect(plain(await readLevel(output, { timepoint: 1 }))).toEqual(
      plain(volume([6, 5, 1], "uint16", (x, y) => x + 7 * y + 40080)),
    );
    await expect(fuse({ input, output, project: "min" })).rejects.toThrow("--project was max:z");
  });
});

it("--background fills what no view covers, on every level and on demand", async () => {
  const options = { background: 65535, boundingBox: "-200,0,0,300,40,70" };
  const [black, white] = [
    await fused({ input: mosaic, boundingBox: options.boundingBox }),
    await fused({ input: mosaic, ...options, block: 32 }),
  ];
  expect(white.data).toEqual(black.data.map((value) => value || 65535));
  expect((await readLevel(white.output, { level: 1 })).data[0]).toBe(65535);
  expect((await readWhole(await fusedSource(await openDataset(mosaic), options))).data).toEqual(white.data);
});

describe("--voxel-size", () => {
  it("takes means where it shrinks", async () => {
    const input = image(
      volume([40, 20, 10], "uint16", (x, y, z) => 100 * ((x + y) % 2) + 10 * Math.floor(z / 5)),
      [2.5, 2.5, 5],
    );
    const found = await fused({ input, voxelSize: "0.025mm" });
    expect([found.size, found.voxelSize, [...found.data]]).toEqual([
      [4, 2, 2],
      [25, 25, 25],
      [...Array(8).fill(50), ...Array(8).fill(60)],
    ]);
  });

  it("keeps a ramp in its place at any size", async () => {
    const found = await fused({
      input: image(
        volume([60, 8, 8], "float32", (x) => 10 + 2 * x),
        [2, 2, 2],
        [10, 0, 0],
      ),
      voxelSize: "7.3,1.5,2um",
    });
    expect([found.size, found.voxelSize]).toEqual([
      [16, 11, 8],
      [7.3, 1.5, 2],
    ]);
    for (let x = 1; x < 15; x++) expect(voxelAt(found, x, 4, 4)).toBeCloseTo(found.origin[0] + 7.3 * x, 3);
  });
});

it("--orientation reorders and reverses the axes", async () => {
  const found = await fused({ input: image(ramp(0), [1, 2, 3]), inputOrientation: "sal", orientation: "psr" });
  // The new z is the old y reversed, the new y is the old z, and x is reversed.
  expect(plain(found)).toEqual(plain(volume([6, 3, 5], "uint16", (x, y, z) => voxelAt(ramp(0), 5 - x, 4 - z, y))));
  expect(found.voxelSize).toEqual([1, 3, 2]);
  await expect(fused({ input: mosaic, orientation: "asr" })).rejects.toThrow("--input-orientation");
});

it.each([
  [{ deskew: 30 }],
  [{ deskew: 30, coverslip: true }],
  [{ deskew: -30, deskewAxis: "x", coverslip: true }],
  [{ deskew: -58, deskewAxis: "x" }],
] as const)("a bead that was scanned obliquely is round with %o", async (options) => {
  const [pixel, step, sigma, radians] = [0.1, 0.25, 0.5, (options.deskew * Math.PI) / 180];
  const stack = volume([70, 70, 50], "uint16", (x, y, z) => {
    const at = [(x - 35) * pixel, (y - 35) * pixel, (z - 25) * step * Math.abs(Math.sin(radians))];
    at["deskewAxis" in options ? 0 : 1] += Math.sign(radians) * (z - 25) * step * Math.cos(radians);
    return Math.round(30000 * Math.exp(-(Math.hypot(...at) ** 2) / (2 * sigma ** 2)));
  });
  const found = await fused({ input: image(stack, [pixel, pixel, step]), ...options });
  const [sums, products] = [[0, 0, 0, 0], Array(9).fill(0)];
  forEachVoxel(found.size, (...voxel) => {
    const [at, value] = [triple((axis) => voxel[axis] * found.voxelSize[axis]), found.data[voxel[3]]];
    for (let i = 0; i < 4; i++) sums[i] += value * (at[i] ?? 1);
    for (let i = 0; i < 9; i++) products[i] += value * at[i % 3] * at[Math.floor(i / 3)];
  });
  for (let i = 0; i < 9; i++) {
    const covariance = products[i] / sums[3] - (sums[i % 3] * sums[Math.floor(i / 3)]) / sums[3] ** 2;
    expect(Math.abs(covariance / sigma ** 2 - Number(i % 4 === 0))).toBeLessThan(0.05);
  }
  // On the coverslip, the volume is as deep as one plane reaches.
  if ("coverslip" in options) expect(found.size[2] * found.voxelSize[2]).toBeCloseTo(70 * pixel * 0.5, 0);
});

it("a box with a unit is the same place on an input and on its fused output", async () => {
  const views = [{ ...ramp(0, [40, 30, 10]), transform: [1, 0, 0, 20, 0, 1, 0, -8, 0, 0, 4, 12] }];
  const options = { input: writeDataset(folder(), { views }), inputVoxelSize: "0.5,0.5,2um" };
  const boundingBox = "12,0,8,20,5,14um";
  const [direct, again] = [
    await fused({ ...options, boundingBox }),
    await fused({ input: (await fused(options)).output, boundingBox }),
  ];
  expect([direct.origin, direct.size, direct.data[0]]).toEqual([[12, 0, 8], [17, 11, 4], 4 + 7 * 8 + 40]);
  expect([again.origin, plain(again)]).toEqual([direct.origin, plain(direct)]);
});

it("percentiles are those of each channel", async () => {
  const counting = (scale: number) => volume([101, 1, 1], "uint16", (x) => 1000 + scale * x);
  const [input, output] = [
    saveOmeZarr(join(folder(), "in.zarr"), { volumes: [[counting(1), counting(30)]] }),
    join(folder(), "out.zarr"),
  ];
  await fuse({ input, output, dtype: "uint8", minIntensity: "10%", maxIntensity: "61 %" });
  const expected = Array.from({ length: 101 }, (_, x) => Math.max(0, Math.min(255, 5 * (x - 10))));
  for (const channel of [0, 1]) expect([...(await readLevel(output, { channel })).data]).toEqual(expected);
});
