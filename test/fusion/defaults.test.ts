import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { fuse, openDataset } from "../../src/index.js";
import { runCli } from "../support/cli.js";
import { writeDataset, writeN5Array } from "../support/datasets.js";
import { fuseDataset } from "../support/fusing.js";
import { saveOmeTiff, saveOmeZarr, saveTiff } from "../support/inputs.js";
import { writeTiff } from "../support/lighting.js";
import { fuseLive } from "../support/live.js";
import { omeAttributes, readLevel } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { readJson, save, scratchFolders } from "../support/scratch.js";
import { shift } from "../support/transforms.js";
import { crop, firstDifference, noise, shrink, type TypeName, volume, voxelAt } from "../support/volumes.js";

const folder = scratchFolders();
const random = new Random(12);
const convert = (input: string, name = "out.zarr", more = {}) =>
  fuse({ input, output: join(folder(), name), workers: 1, ...more });

describe("--downsample without a pyramid", () => {
  it.each([
    [8, [32, 32, 16]],
    [3, [50, 7, 1]],
  ] as const)("by %i takes the mean, with chunks of %j", async (downsample, chunk) => {
    const view = noise([100, 70, 33], "uint16", random, [100, 4000]);
    const { fused, input } = await fuseDataset(folder(), { views: [view], chunk }, { downsample });
    expect(firstDifference(fused, shrink(view, [downsample, downsample, downsample]))).toBeUndefined();
    expect(firstDifference(await fuseLive(input, { downsample }), fused)).toBeUndefined();
  });
});

describe("padding", () => {
  /** Two stacks as deskewing leaves them, whose padding overlaps the other's data. */
  const deskewed = (type: TypeName, padding: number, value: () => number = () => 1000) =>
    [0, 60].map((at) => ({
      ...volume([128, 40, 24], type, (x, _, z) => (x >= 2 * z && x < 2 * z + 80 ? value() : padding)),
      transform: shift(at + 0.25 * Math.sign(at), 0, 0),
    }));
  const valuesOf = ({ data }: { data: Iterable<number> }) => [...new Set(data)].sort((a, b) => a - b);

  it.each(["float32", "float64"] as const)("of NaN in %s covers nothing", async (type) => {
    for (const fusion of ["blend", "max", "last"] as const) {
      const input = writeDataset(folder(), { views: deskewed(type, Number.NaN) });
      expect(valuesOf(await fuseLive(input, { fusion })).map(Math.round)).toSatisfy((values: number[]) =>
        values.every((value) => value === 0 || value === 1000),
      );
      expect(voxelAt(await fuseLive(input, { fusion }), 100, 20, 2)).toBeCloseTo(1000, 3);
    }
  });

  it("of NaN stays in a view that is only converted", async () => {
    const { fused } = await fuseDataset(folder(), { views: deskewed("float32", Number.NaN).slice(0, 1) });
    expect(voxelAt(fused, 127, 0, 0)).toBeNaN();
  });

  it.each([[[128, 40, 24]], [[32, 32, 16]], [[8, 8, 4]], [[128, 40, 1]]] as const)(
    "of zeros is found in chunks of %j",
    async (chunk) => {
      const { fused, input, result } = await fuseDataset(folder(), { views: deskewed("uint16", 0), chunk });
      expect([valuesOf(fused), result.ignoreZeros]).toEqual([[0, 1000], true]);
      expect(voxelAt(await fuseLive(input, { ignoreZeros: false, fusion: "average" }), 100, 20, 2)).toBe(500);
    },
  );

  it("is named by the plan", () => {
    const input = writeDataset(folder(), { views: deskewed("uint16", 0) });
    expect(runCli(["plan", input]).stdout).toMatch(/zero padding was found.*--no-ignore-zeros/);
  });

  it.each<[string, (x: number, y: number) => number]>([
    ["photon counts", () => Math.floor(-Math.log(random.next()))],
    ["rare photons", () => Number(random.next() < 0.02)],
    ["scaled photon counts", () => 64 * Math.floor(-2 * Math.log(random.next()))],
    ["a spot without background", (x, y) => Math.round(3000 * Math.exp(-((x - 40) ** 2 + (y - 20) ** 2) / 90))],
  ])("is not seen in %s", async (_, value) => {
    const views = [0, 40].map((x) => ({ ...volume([80, 40, 12], "uint16", value), transform: shift(x, 0, 0) }));
    const input = writeDataset(folder(), { views });
    expect(firstDifference(await fuseLive(input), await fuseLive(input, { ignoreZeros: false }))).toBeUndefined();
  });

  it("is left out of one channel, while another keeps its zeros", async () => {
    const counts = deskewed("uint16", 0, () => Math.floor(-Math.log(random.next()))).map((view) => ({
      ...view,
      channel: 1,
    }));
    const { fused, output, input } = await fuseDataset(folder(), { views: [...deskewed("uint16", 0), ...counts] });
    expect(valuesOf(fused)).toEqual([0, 1000]);
    expect(
      firstDifference(
        await readLevel(output, { channel: 1 }),
        await fuseLive(input, { channel: 1, ignoreZeros: false }),
      ),
    ).toBeUndefined();
  });
});

describe("labels", () => {
  const stripes = (type: TypeName, low: number) => volume([300, 8, 2], type, (x) => (x % 3 === 0 ? low : low + 100));

  it("of 32 bits stay exact, unless they are interpolated by request", async () => {
    const views = [0, 100.5].map((x) => ({ ...stripes("uint32", 2 ** 24 + 1), transform: shift(x, 0, 0) }));
    const input = writeDataset(folder(), { views });
    const allowed = new Set([0, 2 ** 24 + 1, 2 ** 24 + 101]);
    expect((await fuseLive(input)).data.every((value) => allowed.has(value))).toBe(true);
    expect((await fuseLive(input, { interpolation: "linear" })).data.every((value) => allowed.has(value))).toBe(false);
  });

  it("are known by image-label, and an image's own are named as left out", async () => {
    const image = saveOmeZarr(join(folder(), "image.zarr"), { volumes: [[stripes("uint16", 1)]] });
    const cells = saveOmeZarr(join(image, "labels/cells"), { volumes: [[stripes("uint16", 7)]] });
    save(join(image, "labels/.zattrs"), '{"labels":["cells"]}');
    save(join(cells, ".zattrs"), JSON.stringify({ ...readJson(cells, ".zattrs"), "image-label": {} }));
    expect(new Set((await readLevel((await convert(cells)).output, { level: 1 })).data)).toEqual(new Set([7, 107]));
    expect((await convert(image)).warnings).toEqual([expect.stringContaining("its labels cells are left out")]);
  });
});

describe("the output type", () => {
  it.each([
    ["uint16", [1000, 3990], "uint8", "--min-intensity 0 --max-intensity 4000"],
    ["float32", [0, 0.799], "uint16", "--min-intensity 0 --max-intensity 0.8"],
    ["int16", [-499, 90], "uint8", "--min-intensity -500 --max-intensity 90"],
  ] as const)("is refused for %s from %j as %s", async (type, range, dtype, advice) => {
    const input = writeDataset(folder(), { views: [noise([40, 30, 8], type, random, range)] });
    await expect(convert(input, "out", { dtype })).rejects.toMatchObject({
      refused: true,
      message: expect.stringContaining(advice),
    });
  });

  it("is wider for 8 bits with a flat field, and noise below the dark field is no saturation", async () => {
    const home = folder();
    const flatField = writeTiff(
      join(home, "flat.tif"),
      volume([20, 10, 1], "uint16", (x) => (x < 10 ? 110 : 310)),
    );
    const darkField = writeTiff(
      join(home, "dark.tif"),
      volume([20, 10, 1], "uint16", () => 10),
    );
    const views = [volume([20, 10, 1], "uint8", (_, y) => (y === 0 ? 8 : 210))];
    const { fused, result } = await fuseDataset(home, { views }, { flatField, darkField });
    expect([result.dataType, result.clipped, voxelAt(fused, 0, 0, 0), voxelAt(fused, 0, 5, 0)]).toEqual([
      "uint16",
      0,
      0,
      400,
    ]);
  });

  it.each(["a.nrrd", "a.png"])("%s is refused with the formats that there are", async (name) => {
    await expect(convert("dataset.xml", name)).rejects.toThrow(/cannot be written.*ome-zarr/);
  });
});

describe("what an input states", () => {
  it("a last tile that is a pixel narrower is kept", async () => {
    const whole = noise([49, 10, 2], "uint16", random);
    const images = [
      [0, 30],
      [20, 29],
    ].map(([x, width]) => ({
      volumes: [[crop(whole, [x, 0, 0], [width, 10, 2])]],
      voxelSize: [1, 1, 1] as const,
      origin: [x, 0, 0] as const,
    }));
    const { output } = await convert(saveOmeTiff(join(folder(), "tiles.ome.tif"), images));
    expect(firstDifference(await readLevel(output), whole)).toBeUndefined();
  });

  it.each(["a.zarr", "a.n5", "a.ome.tif", "series"])("the time step and wavelengths pass through %s", async (name) => {
    const frames = [0, 1, 2].map(() => noise([20, 10, 1], "uint16", random));
    const description = `<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image ID="Image:0"><Pixels ID="Pixels:0"
      DimensionOrder="XYZCT" Type="uint16" SizeX="20" SizeY="10" SizeZ="1" SizeC="1" SizeT="3" TimeIncrement="0.5" TimeIncrementUnit="min">
      <Channel ID="Channel:0:0" EmissionWavelength="525"/><TiffData/></Pixels></Image></OME>`;
    const first = await convert(
      saveTiff(join(folder(), "in.ome.tif"), frames, description),
      name,
      name === "series" ? { format: "tiff-series" } : {},
    );
    const { multiscales, omero } = omeAttributes(
      (await convert(first.output, "out.zarr", { timepoint: [0, 2] })).output,
    );
    expect([multiscales[0].axes[0].unit, multiscales[0].datasets[0].coordinateTransformations[0].scale[0]]).toEqual([
      "second",
      60,
    ]);
    expect(omero.channels[0].emissionWavelength).toBe(525);
  });

  it("a resolution in quotes is read", async () => {
    const array = folder();
    writeN5Array(array, noise([8, 8, 2], "uint8", random));
    save(
      join(array, "attributes.json"),
      JSON.stringify({ ...readJson(array, "attributes.json"), resolution: ["0.5", "0.5", "2"] }),
    );
    expect((await openDataset(array)).views[0].voxelSize).toEqual([0.5, 0.5, 2]);
  });

  it("namesakes stand in for missing tiles with a warning, and only after one change of folder", () => {
    const cwd = folder();
    for (const name of ["a.tif", "b.tif"]) saveTiff(join(cwd, name), [noise([20, 10, 1], "uint16", random)]);
    const run = (a: string, b: string) => {
      save(join(cwd, "tiles.txt"), `dim = 2\n${a}; ; (0, 0)\n${b}; ; (10, 0)\n`);
      return runCli(["tiles.txt", "--quiet", "--overwrite"], { cwd });
    };
    expect(run("/old/a.tif", "/old/b.tif")).toMatchObject({
      status: 0,
      stderr: expect.stringMatching(/Warning.*read instead/),
    });
    expect(run("/old/a.tif", "/other/b.tif").status).toBe(2);
  });
});
