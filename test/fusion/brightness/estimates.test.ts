// --flat-field auto and --illumination blend.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { type FuseOptions, fuse, fusedSource, openDataset } from "../../../src/index.js";
import { readWhole } from "../../support/arrays.js";
import { writeDataset } from "../../support/datasets.js";
import { readLevel } from "../../support/outputs.js";
import { Random } from "../../support/random.js";
import { scratchFolders } from "../../support/scratch.js";
import { shift } from "../../support/transforms.js";
import { type Volume, volume, voxelAt } from "../../support/volumes.js";

const folder = scratchFolders();

async function fused(options: FuseOptions) {
  const output = join(folder(), "out.zarr");
  const { warnings } = await fuse({ output, ...options });
  return { ...(await readLevel(output)), warnings, output };
}

/** The root mean square of the difference, over that of the second volume. */
function errorOf({ data }: Volume, { data: truth }: Volume): number {
  const squares = (term: (i: number) => number) => Array.from(truth, (_, i) => term(i) ** 2).reduce((a, b) => a + b);
  return Math.sqrt(squares((i) => data[i] - truth[i]) / squares((i) => truth[i]));
}

describe("--flat-field auto", () => {
  const [width, height] = [160, 128];
  const vignette = (x: number, y: number) => 1 - (0.4 * ((x - 100) ** 2 + (y - 50) ** 2)) / (100 ** 2 + 78 ** 2);
  const bell = (x: number, y: number) => Math.exp((-0.51 * ((x - 60) ** 2 + (y - 75) ** 2)) / (100 ** 2 + 75 ** 2));

  /** The specimen has structure at every scale, up to that of several tiles. */
  function tilesWith(
    shading: (x: number, y: number) => number,
    { columns = 5, rows = 4, offset = 0, seed = 1, zoom = 1 } = {},
  ) {
    const random = new Random(seed);
    const waves = [900, 400, 230, 130, 70, 31, 13, 7].map((length) => ({
      length,
      turn: random.real(0, 7),
      phase: random.real(0, 7),
    }));
    const specimen = (x: number, y: number) =>
      1500 *
      Math.exp(
        0.22 *
          waves.reduce(
            (sum, { length, turn, phase }) =>
              sum + Math.sin(phase + (2 * Math.PI * (x * Math.cos(turn) + y * Math.sin(turn))) / length),
            0,
          ),
      );
    const views = Array.from({ length: columns * rows }, (_, i) => {
      const [left, top] = [(i % columns) * 144, Math.floor(i / columns) * 115];
      const small = volume([width, height, 1], "uint16", (x, y) =>
        Math.round(offset + specimen(left + x, top + y) * shading(x, y) + random.real(-25, 25)),
      );
      const data = new Uint16Array(small.data.length * zoom ** 2);
      for (let y = 0, at = 0; y < height * zoom; y++)
        for (let x = 0; x < width * zoom; x++)
          data[at++] = small.data[Math.floor(x / zoom) + width * Math.floor(y / zoom)];
      return { size: [width * zoom, height * zoom, 1] as const, data, transform: shift(left * zoom, top * zoom, 0) };
    });
    return writeDataset(folder(), { views, chunk: [32 * zoom, 32 * zoom, 1] });
  }

  it("finds the field of a camera's whole frame, which is only sampled", { timeout: 120_000 }, async () => {
    const { output } = await fused({
      input: tilesWith(vignette, { zoom: 16 }),
      flatField: "auto",
      boundingBox: "0,0,0,9,9,0",
    });
    const field = await readWhole((await openDataset(join(output, "../out.flat-field-c0-i0.tif"))).views[0]);
    expect(
      errorOf(
        field,
        volume(field.size, "float32", (x, y) => vignette((x - 7.5) / 16, (y - 7.5) / 16)),
      ),
    ).toBeLessThan(0.02);
  });

  it.each([
    ["a parabola", vignette, { seed: 1 }],
    ["a bell", bell, { seed: 2 }],
    ["a parabola above the camera's offset", vignette, { seed: 3, offset: 400 }],
  ])("undoes %s", async (_, shading, recipe) => {
    const [truth, input] = [await fused({ input: tilesWith(() => 1, recipe) }), tilesWith(shading, recipe)];
    const found = await fused({ input, flatField: "auto" });
    expect(errorOf(await fused({ input }), truth)).toBeGreaterThan(0.08);
    expect(errorOf(found, truth)).toBeLessThan(0.02);
    const field = await readWhole((await openDataset(join(found.output, "../out.flat-field-c0-i0.tif"))).views[0]);
    expect(errorOf(field, volume(field.size, "float32", shading))).toBeLessThan(0.02);
    expect((await readWhole(await fusedSource(await openDataset(input), { flatField: "auto" }))).data).toEqual(
      found.data,
    );
  });

  it.each([1, 2, 3])("leaves even tiles alone, with seed %i", async (seed) => {
    const input = tilesWith(() => 1, { seed });
    expect(errorOf(await fused({ input, flatField: "auto" }), await fused({ input }))).toBeLessThan(0.01);
  });

  it.each([
    [1, "no tiles that overlap"],
    [2, "cannot tell shading from specimen"],
  ])("declines with a row of %i", async (columns, reason) => {
    const input = tilesWith(vignette, { columns, rows: 1 });
    const found = await fused({ input, flatField: "auto" });
    expect(found.warnings).toEqual([expect.stringContaining(reason)]);
    expect([found.data, existsSync(join(found.output, "../out.flat-field-c0-i0.tif"))]).toEqual([
      (await fused({ input })).data,
      false,
    ]);
  });
});

it.each([
  [0, 1],
  [1, 0],
])("--illumination blend takes each side along axis %i where it is sharp", async (axis, sharpAtStart) => {
  const random = new Random(4);
  const dots = volume([120, 120, 6], "uint16", () => random.integer(200, 2000));
  const mean = (reach: number, x: number, y: number, z: number) => {
    let sum = 0;
    for (let i = -reach; i <= reach; i++)
      for (let j = -reach; j <= reach; j++) sum += voxelAt(dots, (x + i + 120) % 120, (y + j + 120) % 120, z);
    return sum / (2 * reach + 1) ** 2;
  };
  const [truth, blurred] = [1, 4].map((reach) =>
    volume(dots.size, "uint16", (x, y, z) => Math.round(mean(reach, x, y, z))),
  );
  // Both sides are sharp from 24 to 56, and each is blurred beyond that.
  const views = [0, 1].map((illumination) => ({
    ...volume(dots.size, "uint16", (...at) =>
      voxelAt((illumination === sharpAtStart ? at[axis] <= 56 : at[axis] >= 24) ? truth : blurred, at[0], at[1], at[2]),
    ),
    ...{ illumination, tile: 0 },
  }));
  const input = writeDataset(folder(), { views });
  const found = await fused({ input, illumination: "blend" });
  expect(found.warnings).toEqual([]);
  expect(errorOf(found, truth)).toBeLessThan(0.1 * errorOf(await fused({ input, illumination: "best" }), truth));
  expect((await readWhole(await fusedSource(await openDataset(input), { illumination: "blend" }))).data).toEqual(
    found.data,
  );
});
