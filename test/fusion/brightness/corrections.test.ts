import { readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { type FusedSourceOptions, fuse, fusedSource, openDataset } from "../../../src/index.js";
import { runCli } from "../../support/cli.js";
import { type TestView, writeDataset, writeN5Array, writeZarrArray } from "../../support/datasets.js";
import { fuseDataset } from "../../support/fusing.js";
import {
  gridOf,
  type Image,
  tileOf,
  waves,
  worstDifference,
  writeCoefficients,
  writeTiff,
} from "../../support/lighting.js";
import { readLevel } from "../../support/outputs.js";
import { reportPlan } from "../../support/plan.js";
import { save, scratchFolders } from "../../support/scratch.js";
import { firstDifference, type Triple, typeOf, type Volume, volume, voxelAt } from "../../support/volumes.js";

const newFolder = scratchFolders();
const SIZE: Triple = [45, 38, 6];
const PLANE: Triple = [45, 38, 1];
const specimen = waves(1);
const vignette: Image = (x, y) => 1 - ((x - 20) ** 2 + (y - 15) ** 2) / 2600;
const darkLevel: Image = (x, y) => 90 + ((7 * x + 3 * y) % 20);
const flatImage = volume(PLANE, "uint16", (x, y) => Math.round(30000 * vignette(x, y, 0)) + darkLevel(x, y, 0));
const darkImage = volume(PLANE, "uint16", darkLevel);
const MEAN_LIGHT = (volume(PLANE, "float32", vignette).data as Float32Array).reduce((a, b) => a + b) / (45 * 38);
const shaded = (at: Triple): TestView =>
  tileOf(specimen, at, SIZE, (v, x, y) => v * vignette(x, y, 0) + darkLevel(x, y, 0));
const even: Image = (x, y, z) => MEAN_LIGHT * specimen(x, y, z);
/** Half a count of the input, enlarged where the light is weakest. */
const ROUNDING = (0.5 * MEAN_LIGHT) / vignette(44, 37, 0) + 0.05;
const constant = (value: number, size: Triple = SIZE): Volume => volume(size, "uint16", () => value);

async function live(input: string, options: FusedSourceOptions, level = 0): Promise<Volume> {
  const dataset = await openDataset(input);
  try {
    const source = await fusedSource(dataset, options);
    return (await source.read({ min: [0, 0, 0], size: source.levels[level].size, level })) as Volume;
  } finally {
    await dataset.close();
  }
}

function shadedMosaic(folder: string, pyramid: Triple[] = []) {
  return {
    input: writeDataset(folder, { views: gridOf(2, 2, 30).map(shaded), chunk: [19, 16, 4], pyramid }),
    flatField: writeTiff(join(folder, "flat.tif"), flatImage),
    darkField: writeTiff(join(folder, "dark.tif"), darkImage),
  };
}

const edit = (path: string, change: (text: string) => string): string => save(path, change(readFileSync(path, "utf8")));

describe("flat and dark fields", () => {
  it("bring vignetted tiles back within rounding, in the input's type, on every path", async () => {
    const folder = newFolder();
    const { input, ...fields } = shadedMosaic(folder);
    const fused = await readLevel((await fuse({ input, ...fields, output: join(folder, "a"), workers: 1 })).output);
    expect(typeOf(fused.data)).toBe("uint16");
    expect(worstDifference(fused, even)).toBeLessThan(ROUNDING + 0.5);
    expect(firstDifference(await live(input, { ...fields, block: 17 }), fused)).toBeUndefined();
    const flags = [
      "--flat-field",
      "flat.tif",
      "--dark-field",
      "dark.tif",
      "--block",
      16,
      "--threads",
      1,
      "--workers",
      1,
    ];
    expect(runCli(["-o", "b", ...flags], { cwd: folder }).status).toBe(0);
    expect(firstDifference(await readLevel(join(folder, "b")), fused)).toBeUndefined();
  });

  it("reach a coarse input level as the means of the pixels under each voxel", async () => {
    const { input, ...fields } = shadedMosaic(newFolder(), [[2, 2, 1]]);
    const found = await live(input, { ...fields, tile: 0, dtype: "float32", levels: 2 }, 1);
    const step = SIZE[2] / found.size[2];
    const mean =
      (image: Image): Image =>
      (x, y, z) => {
        const corners = [0, 1, 2, 3].flatMap((i) =>
          [0, step - 1].map((k) => image(2 * x + (i & 1), 2 * y + (i >> 1), step * z + k)),
        );
        return corners.reduce((a, b) => a + b) / 8;
      };
    const lit = mean((x, y, z) => even(x, y, z) * vignette(x, y, z));
    expect(found.size.slice(0, 2)).toEqual([22, 19]);
    expect(worstDifference(found, (x, y, z) => lit(x, y, z) / mean(vignette)(x, y, z))).toBeLessThan(2 * ROUNDING);
  });

  it("take a flat field that is scaled to 1 as free of the dark level", async () => {
    const folder = newFolder();
    const { input, darkField } = shadedMosaic(folder);
    const flatField = writeTiff(
      join(folder, "scaled.tif"),
      volume(PLANE, "float32", (x, y) => vignette(x, y, 0) / MEAN_LIGHT),
    );
    expect(worstDifference(await live(input, { flatField, darkField, dtype: "float32" }), even)).toBeLessThan(ROUNDING);
  });

  it("may have a plane for each plane of the views", async () => {
    const folder = newFolder();
    const input = writeDataset(folder, { views: [constant(500)], chunk: [16, 16, 4] });
    const darkField = writeTiff(
      join(folder, "deep.tif"),
      volume(SIZE, "uint16", (x, y, z) => x + 2 * y + 30 * z),
    );
    expect(worstDifference(await live(input, { darkField }), (x, y, z) => 500 - x - 2 * y - 30 * z)).toBe(0);
  });

  it("correct chunks that are too large to be corrected in one", async () => {
    const folder = newFolder();
    const size: Triple = [8200, 130, 2];
    const input = writeDataset(folder, {
      views: [volume(size, "uint8", (x, y, z) => 100 + ((x + y + z) % 97))],
      chunk: size,
    });
    const darkField = writeTiff(
      join(folder, "dark.tif"),
      volume([8200, 130, 1], "uint16", (x, y) => (x + 2 * y) % 83),
    );
    const found = await live(input, { darkField, block: [4100, 130, 2] });
    expect(worstDifference(found, (x, y, z) => 100 + ((x + y + z) % 97) - ((x + 2 * y) % 83))).toBe(0);
  });

  it("come from the XML's loader, unless it is switched off", async () => {
    const { input } = shadedMosaic(newFolder());
    const entries = [0, 1, 2, 3].map(
      (setup) =>
        `<FlatField Timepoint="0" ViewSetup="${setup}"><BrightImg type="relative">flat.tif</BrightImg><DarkImg type="relative">dark.tif</DarkImg></FlatField>`,
    );
    const plain = await live(input, {});
    const open =
      '<ImageLoader format="spimreconstruction.wrapped.flatfield.multiresolution" Active="true" Cached="true">';
    edit(input, (text) =>
      text.replace(
        /<ImageLoader.*<\/ImageLoader>/,
        `${open}<WrappedImgLoader>$&</WrappedImgLoader><FlatFields>${entries.join("")}</FlatFields></ImageLoader>`,
      ),
    );
    expect(worstDifference(await live(input, { dtype: "float32" }), even)).toBeLessThan(ROUNDING);
    edit(input, (text) => text.replace('Active="true"', 'Active="false"'));
    expect(firstDifference(await live(input, {}), plain)).toBeUndefined();
  });

  it("come from arrays within a container, as the XML's viewer loader names them", async () => {
    const folder = newFolder();
    const view = volume([9, 7, 2], "uint16", (x, y) => 50 + y + 100 * (1 + x));
    const input = writeDataset(folder, { views: [view] });
    writeN5Array(
      join(folder, "fields.n5/c0/flat"),
      volume([9, 7, 1], "uint16", (x, y) => 50 + y + 20 * (1 + x)),
    );
    writeN5Array(
      join(folder, "fields.n5/dark"),
      volume([9, 7, 1], "uint16", (_, y) => 50 + y),
    );
    const image = (tag: string, dataset: string): string =>
      `<${tag} type="relative" format="n5" dataset="${dataset}">fields.n5</${tag}>`;
    const fields = `<FlatField Timepoint="0" ViewSetup="0">${image("BrightImg", "/c0/flat")}${image("DarkImg", "dark")}</FlatField>`;
    const open = '<ImageLoader format="spimreconstruction.wrapped.flatfield.viewer" Active="true" Cached="false">';
    edit(input, (text) =>
      text.replace(
        /<ImageLoader.*<\/ImageLoader>/,
        `${open}<WrappedImgLoader>$&</WrappedImgLoader><FlatFields>${fields}</FlatFields></ImageLoader>`,
      ),
    );
    expect(worstDifference(await live(input, {}), () => 500)).toBe(0);
    expect((await reportPlan({ input, output: join(folder, "out") })).corrections).toEqual([
      "dark field",
      "flat field",
    ]);
  });

  it("may be the channels of one Zarr array", async () => {
    const folder = newFolder();
    const input = writeDataset(folder, { views: [0, 1].map((channel) => ({ ...constant(90, [9, 7, 2]), channel })) });
    const darkField = join(folder, "dark.zarr");
    writeZarrArray(darkField, [[constant(10, [9, 7, 1]), constant(30, [9, 7, 1])]]);
    expect(worstDifference(await live(input, { darkField, channel: 1 }), () => 60)).toBe(0);
  });

  it("go to each channel and illumination by ids, by a pattern, or in order", async () => {
    const folder = newFolder();
    const lights = [0, 1, 2, 3].map((i) => ({ channel: 5 + (i >> 1), illumination: i & 1 }));
    const input = writeDataset(folder, {
      views: lights.map((light) => ({ ...constant(100, [4, 4, 2]), ...light, tile: 0 })),
    });
    const files = lights.map((light, i) =>
      writeTiff(join(folder, `c${light.channel}i${light.illumination}.tif`), constant(i + 1, [4, 4, 1])),
    );
    const stack = writeTiff(
      join(folder, "stack.tif"),
      volume([4, 4, 4], "uint16", (_x, _y, z) => z + 1),
    );
    const subtracted = async (darkField: string | string[]): Promise<number[]> =>
      Promise.all(lights.map(async (light) => 100 - (await live(input, { ...light, darkField })).data[0]));
    expect(await subtracted(files)).toEqual([1, 2, 3, 4]);
    expect(await subtracted(files.join())).toEqual([1, 2, 3, 4]);
    expect(await subtracted(stack)).toEqual([1, 2, 3, 4]);
    expect(await subtracted(join(folder, "c{channel}i{illumination}.tif"))).toEqual([1, 2, 3, 4]);
    expect(await subtracted([files[0], files[3]])).toEqual([1, 1, 4, 4]);
    expect(await subtracted(`6=${files[0]},5=${files[2]}`)).toEqual([3, 3, 1, 1]);
    expect(await subtracted([`6:1=${files[0]}`, `*:1=${files[1]}`, files[3]])).toEqual([4, 2, 4, 1]);
    await expect(subtracted(`5=${files[0]}`)).rejects.toThrow("has no file for channel:illumination 6:");
    await expect(subtracted(`7=${files[0]}`)).rejects.toThrow("to ids that no view has");
    await expect(subtracted(files.slice(1))).rejects.toThrow("has 3 files, and it is not clear");
    // Two files are one for each channel, or one for each illumination of the selected channel.
    await expect(live(input, { channel: 5, darkField: files.slice(2) })).rejects.toThrow("not clear");
  });

  it("are refused with the file and the cause, before anything is written", async () => {
    const folder = newFolder();
    const { input, flatField, darkField } = shadedMosaic(folder);
    const tiff = (name: string, image: Volume): string => writeTiff(join(folder, name), image);
    writeZarrArray(join(folder, "movie"), [[constant(9, [45, 38, 1])], [constant(8, [45, 38, 1])]]);
    const cases = [
      [{ flatField: join(folder, "none.tif") }, /none.tif: there is no flat field/],
      [{ flatField: save(join(folder, "text.tif"), "no") }, /text.tif: this flat field is no TIFF/],
      [
        { flatField: tiff("small.tif", constant(9, [38, 45, 1])) },
        /small.tif: the flat field has 38 × 45 pixels, but view 0,0.*45 × 38/,
      ],
      [{ darkField: tiff("frames.tif", constant(9, [45, 38, 3])) }, /frames.tif: it holds 3 images/],
      [
        {
          flatField: tiff(
            "nan.tif",
            volume(PLANE, "float32", (x) => x / x),
          ),
        },
        /nan.tif: .*not a number/,
      ],
      [{ flatField: folder }, /this container is not itself a flat field. Name the array/],
      [{ darkField: join(folder, "movie") }, /movie: this dark field has 2 time points/],
      [{ flatField: darkField, darkField: flatField }, /dark.tif: the flat field is no brighter.*swapped/],
      [{ intensityAdjustments: true }, /dataset.xml: it holds no <IntensityAdjustments>/],
      [
        { intensityCoefficients: join(folder, "c.n5") },
        /c.n5: it has no coefficients for view 0,0.*setup0\/timepoint0\/intensity/,
      ],
      [{ intensityGroup: "g" }, /within --intensity-coefficients/],
    ] as const;
    for (const [options, message] of cases) {
      await expect(fuse({ input, output: join(folder, "out"), ...options })).rejects.toMatchObject({
        refused: true,
        message: expect.stringMatching(message),
      });
    }
  });

  it("belong to a job by their values, and not by their paths", async () => {
    const folder = newFolder();
    const job = { ...shadedMosaic(folder), output: join(folder, "out"), workers: 1 };
    await fuse(job);
    const moved = { ...job, flatField: join(folder, "moved.tif") };
    renameSync(job.flatField, moved.flatField);
    expect((await fuse(moved)).alreadyFinished).toBe(true);
    await expect(fuse({ ...moved, darkField: undefined })).rejects.toThrow("it also had the dark field");
    writeTiff(
      moved.flatField,
      volume(PLANE, "uint16", (x, y) => voxelAt(flatImage, 44 - x, y, 0)),
    );
    await expect(fuse(moved)).rejects.toThrow("the values of the flat field have changed");
  });

  it("leave zeros as no data, and make no new ones", async () => {
    const folder = newFolder();
    // Where x < 10 the first view is padding; where 10 ≤ x < 20 it is exactly as dark as the dark field.
    const views = [volume(SIZE, "uint16", (x) => (x < 10 ? 0 : x < 20 ? 100 : 500)), constant(300)];
    const darkField = writeTiff(join(folder, "dark.tif"), constant(100, PLANE));
    const { fused } = await fuseDataset(folder, { views }, { darkField, ignoreZeros: true, fusion: "average" });
    expect(worstDifference(fused, (x) => (x < 10 ? 200 : x < 20 ? 100 : 300))).toBe(0);
  });
});

describe("gains and offsets", () => {
  const NODES: Triple = [4, 5, 3];
  // Both are linear along each axis, so interpolation between the nodes is exact.
  const gain: Image = (i, j, k) => 0.8 + 0.05 * i + 0.02 * j * k + 0.01 * i * j;
  const offset: Image = (i, j, k) => 40 - 7 * i + 3 * j + 11 * k;
  const corrected = (value: number, p: readonly number[]): number => {
    const [i, j, k] = p.map((at, axis) =>
      Math.max(0, Math.min(NODES[axis] - 1, (at * NODES[axis]) / SIZE[axis] - 0.5)),
    );
    return gain(i, j, k) * value + offset(i, j, k);
  };

  it.each(["n5", "zarr"] as const)("come from a grid in %s, on every level", async (format) => {
    const folder = newFolder();
    const input = writeDataset(folder, {
      views: [{ ...constant(1000), setup: 3, timepoint: 2 }],
      chunk: [19, 16, 4],
      pyramid: [[2, 2, 2]],
    });
    writeCoefficients(join(folder, "grids/run/1/setup3/timepoint2/solved"), NODES, gain, offset, format);
    const options = {
      intensityCoefficients: join(folder, "grids"),
      intensityGroup: "/run/1/",
      intensityDataset: "solved",
      dtype: "float32",
      levels: 2,
    } as const;
    expect(worstDifference(await live(input, options), (...p) => corrected(1000, p))).toBeLessThan(1e-3);
    expect(
      worstDifference(await live(input, options, 1), (...p) =>
        corrected(
          1000,
          p.map((at) => 2 * at + 0.5),
        ),
      ),
    ).toBeLessThan(1e-3);
  });

  it("come from the XML only when asked for, after the dark field and the grid", async () => {
    const folder = newFolder();
    const input = writeDataset(folder, { views: [constant(1000)] });
    const entry = '<IntensityAdjustments timepoint="0" setup="0"><model>1.5 -20.0</model></IntensityAdjustments>';
    edit(input, (text) => text.replace("</SpimData>", `<IntensityAdjustments>${entry}</IntensityAdjustments>$&`));
    expect(worstDifference(await live(input, {}), () => 1000)).toBe(0);
    expect(worstDifference(await live(input, { intensityAdjustments: true }), () => 1480)).toBe(0);
    writeCoefficients(join(folder, "c.n5/setup0/timepoint0/intensity"), NODES, gain, offset);
    const darkField = writeTiff(join(folder, "dark.tif"), constant(100, PLANE));
    const all = await live(input, {
      intensityAdjustments: true,
      intensityCoefficients: join(folder, "c.n5"),
      darkField,
      dtype: "float32",
    });
    expect(worstDifference(all, (...p) => 1.5 * corrected(900, p) - 20)).toBeLessThan(1e-3);
  });
});
