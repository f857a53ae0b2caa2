// Inputs without an XML.
import { cpSync, existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { resolveSettings } from "../../src/fusion/plan/settings.js";
import { type FuseOptions, fuse, openDataset } from "../../src/index.js";
import { describeDataset } from "../../src/loader/info.js";
import { startViewer } from "../../src/viewer/viewer.js";
import { writeDataset, writeN5Array, writeZarrArray } from "../support/datasets.js";
import { plain, ramp, saveOmeTiff, saveOmeZarr, saveTiff, voxelsOf } from "../support/inputs.js";
import { omePlacement, readLevel } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { readJson, save, scratchFolders } from "../support/scratch.js";
import { scale } from "../support/transforms.js";
import { ask } from "../support/viewer.js";
import { crop, noise, shrink, type Triple } from "../support/volumes.js";

const folder = scratchFolders();
const run = (input: string, options: FuseOptions = {}) =>
  fuse({ input, output: join(folder(), "out"), workers: 1, ...options });
const placed = ([x, y, z]: Triple, [a, b, c]: Triple = [0, 0, 0]): number[] => [x, 0, 0, a, 0, y, 0, b, 0, 0, z, c];
const addAttributes = (array: string, more: object): string =>
  save(join(array, "attributes.json"), JSON.stringify({ ...readJson(array, "attributes.json"), ...more }));

describe("one view comes back voxel for voxel, with its voxel size", () => {
  const source = noise([9, 7, 4], "uint16", new Random(3));
  const voxelSize: Triple = [0.325, 0.3, 1.7];
  const xml = (unit: string, transform: readonly number[]) => (home: string) =>
    writeDataset(home, { views: [{ ...source, transform }], voxelSize, unit });

  it.each<[string, (home: string) => string, string]>([
    ["an XML in physical units", xml("mm", placed(voxelSize, [10.07, -3.3, 0.5])), "millimeter"],
    ["an XML in finest voxels", xml("nm", scale(0.325 / 0.3, 1, 1.7 / 0.3)), "nanometer"],
    ["an XML that leaves the size out of its transform", xml("\\xc2\\xb5m", scale(1, 1, 1)), "micrometer"],
    [
      "OME-TIFF",
      (home) => saveOmeTiff(join(home, "a.tif"), [{ volumes: [[source]], voxelSize, origin: [1.01, 2, 3] }]),
      "micrometer",
    ],
    ["OME-Zarr", (home) => saveOmeZarr(join(home, "a"), { volumes: [[source]], voxelSize, unit: "meter" }), "meter"],
  ])("from %s", async (_, write, unit) => {
    const result = await run(write(folder()));
    expect(plain(await readLevel(result.output))).toEqual(plain(source));
    expect([omePlacement(result.output).voxelSize, result.unit]).toEqual([voxelSize, unit]);
  });
});

describe("an image", () => {
  it("of OME-Zarr is placed by the transformations of its level and then by its own", async () => {
    const coordinateTransformations = [
      { type: "scale", scale: [1, 1, 10, 10, 10] },
      { type: "translation", translation: [0, 0, 0, 0, 5] },
    ];
    const image = { volumes: [[ramp(0), ramp(1)]], voxelSize: [1, 2, 3], origin: [4, 5, 6] } as const;
    const path = saveOmeZarr(join(folder(), "a.zarr"), image, { coordinateTransformations });
    for (const input of [path, join(path, ".zattrs"), join(path, "0"), join(path, "..")]) {
      expect(await voxelsOf(input)).toEqual([ramp(0), ramp(1)].map(plain));
      expect((await openDataset(input)).views[1].transform).toEqual(placed([10, 20, 30], [45, 50, 60]));
    }
  });

  it("of OME-Zarr 0.2 takes its factors from its arrays", async () => {
    const path = folder();
    save(
      join(path, ".zattrs"),
      JSON.stringify({ multiscales: [{ version: "0.2", datasets: [{ path: "0" }, { path: "1" }] }] }),
    );
    writeZarrArray(join(path, "0"), [[ramp(0)]]);
    writeZarrArray(join(path, "1"), [[shrink(ramp(0), [2, 2, 2])]]);
    expect((await openDataset(path)).views[0].levels[1].factors).toEqual([2, 2, 2]);
  });

  it.each<[string, object, Triple, Triple?]>([
    ["Neuroglancer", { resolution: [4, 5, 0.04], units: ["nm", "nm", "um"], offset: [8, 0, 0] }, [4, 5, 40], [8, 0, 0]],
    [
      "N5 Viewer",
      { pixelResolution: { dimensions: [2, 2.5, 40], unit: "nm" }, downsamplingFactors: [2, 2, 1] },
      [4, 5, 40],
    ],
    [
      "OpenOrganelle",
      { transform: { axes: [..."zyx"], scale: [40, 5, 4], translate: [1, 2, 3], units: ["nm", "nm", "nm"] } },
      [4, 5, 40],
      [3, 2, 1],
    ],
    ["ImageJ", { pixelWidth: 4, pixelHeight: 5, pixelDepth: 40, unit: "nm" }, [4, 5, 40]],
  ])("of N5 is calibrated as %s does it", async (_, attributes, voxelSize, origin) => {
    const path = folder();
    writeN5Array(path, ramp(1));
    addAttributes(path, attributes);
    expect((await openDataset(path)).views).toMatchObject([
      { unit: "nanometer", voxelSize, transform: placed(voxelSize, origin) },
    ]);
  });

  it("is found in a group that holds only it, and several arrays are named", async () => {
    const path = folder();
    save(join(path, "attributes.json"), '{"n5":"2.0.0"}');
    writeN5Array(join(path, "volumes/raw/s0"), ramp(1));
    writeN5Array(join(path, "volumes/raw/s1"), shrink(ramp(1), [2, 2, 1]));
    expect((await openDataset(path)).views[0].levels.map(({ factors }) => factors)).toEqual([
      [1, 1, 1],
      [2, 2, 1],
    ]);
    writeN5Array(join(path, "volumes/labels"), ramp(0));
    await expect(openDataset(path)).rejects.toThrow(/volumes: it holds labels, raw\. Give the path of one/);
  });

  it("of Imaris has its extent, names and colours", async () => {
    const path = "fixtures/loaders/padded.ims";
    expect(await voxelsOf(path)).toEqual([ramp(0), ramp(1)].map(plain));
    const { output } = await run(path);
    expect(omePlacement(output)).toEqual({ voxelSize: [0.5, 0.5, 2], origin: [10.25, -0.75, 1] });
    const { channels } = readJson(output, "zarr.json").attributes.ome.omero;
    expect(channels).toMatchObject([
      { label: "DAPI", color: "0000FF" },
      { label: "1", color: "FF8000" },
    ]);
  });

  it("in HDF5 may be named by its path in the file", async () => {
    expect(await voxelsOf("fixtures/loaders/types.h5/t00000/s04/0/cells")).toEqual([plain(ramp(2))]);
    await expect(openDataset("fixtures/loaders/types.h5")).rejects.toThrow(/BigDataViewer file.*Give its XML/);
  });

  it("refuses `data`, and a vendor's file is named", async () => {
    const home = folder();
    await expect(openDataset(saveTiff(join(home, "a.tif"), [ramp(0)]), { data: home })).rejects.toMatchObject({
      code: "BAD_OPTION",
    });
    await expect(openDataset(save(join(home, "a.oir"), "OLYMPUSRAWFORMAT"))).rejects.toThrow(
      /Olympus OIR.*Resave Dataset/,
    );
  });
});

describe("tiles", () => {
  const scene = noise([10, 5, 3], "uint16", new Random(8));
  const voxelSize: Triple = [0.3, 0.3, 2];
  const tileAt = (x: number, source = scene) => ({
    volumes: [[crop(source, [x, 0, 0], [6, 5, source.size[2]])]],
    voxelSize,
    origin: [100.1 + 0.3 * x, -7, 33.3] as Triple,
  });
  const inMillimetres = (image: ReturnType<typeof tileAt>) => ({
    ...image,
    unit: "mm",
    origin: image.origin.map((at) => at / 1000) as unknown as Triple,
  });

  it.each<[string, (home: string) => unknown]>([
    ["OME-Zarr", (home) => [0, 4].map((x) => saveOmeZarr(join(home, `tile${x}.zarr`), tileAt(x)))],
    [
      "OME-TIFF, with positions in millimetres",
      (home) => [0, 4].map((x) => saveOmeTiff(join(home, `t${x}.ome.tif`), [inMillimetres(tileAt(x))])),
    ],
    ["the series of one OME-TIFF", (home) => saveOmeTiff(join(home, "all.ome.tif"), [tileAt(0), tileAt(4)])],
  ])("of %s lie at their stage positions, and a result among them is no tile", async (_, write) => {
    const home = folder();
    write(home);
    const { output } = await run(home, { output: join(home, "mosaic.zarr") });
    expect(plain(await readLevel(output))).toEqual(plain(scene));
    expect(omePlacement(output)).toEqual({ voxelSize, origin: [100.1, -7, 33.3] });
    expect((await openDataset(home)).views).toHaveLength(2);
  });

  it("that are planes lie side by side whatever their focus, on a grid through the first", async () => {
    const home = folder();
    const plane = crop(scene, [0, 0, 0], [10, 5, 1]);
    saveOmeZarr(join(home, "a.zarr"), tileAt(0, plane));
    saveOmeZarr(join(home, "b.zarr"), { ...tileAt(4, plane), origin: [102.02, -7, 41] });
    const fused = await readLevel((await run(home)).output);
    expect(fused.size).toEqual([13, 5, 1]);
    expect(plain(crop(fused, [0, 0, 0], [6, 5, 1]))).toEqual(plain(crop(plane, [0, 0, 0], [6, 5, 1])));
  });

  it.each([
    ["their names", (x: number, c: string) => [`tile_${x}_ch_${c}.zarr`, undefined] as const],
    ["their labels", (x: number, c: string) => [`${x}-${c}.zarr`, [c]] as const],
  ])("with a file for each channel are told apart by %s", async (_, nameOf) => {
    const home = folder();
    for (const [x, c] of [0, 4].flatMap((x) => ["488", "561"].map((c) => [x, c] as const))) {
      const [name, labels] = nameOf(x, c);
      saveOmeZarr(join(home, name), { ...tileAt(x), labels });
    }
    const { views, channels } = await describeDataset(home);
    expect(views.map(({ channel, tile }) => `${channel}${tile}`)).toEqual(["00", "01", "10", "11"]);
    expect(channels.map(({ name }) => name)).toEqual(["488", "561"]);
  });

  it.each<[string, object[], RegExp]>([
    ["without positions", [{ origin: undefined }, { origin: undefined }], /1\.zarr.* has the same position as 0\.zarr/],
    ["with and without a unit", [tileAt(4), { unit: "" }], /only one of 0\.zarr.* and 1\.zarr.* states a unit/],
    ["with an overview", [tileAt(4), { voxelSize: [3, 3, 2] }], /0\.zarr.* lies within 1\.zarr/],
  ])("%s are refused", async (_, changes, message) => {
    const home = folder();
    for (const [i, change] of changes.entries()) saveOmeZarr(join(home, `${i}.zarr`), { ...tileAt(0), ...change });
    await expect(run(home)).rejects.toThrow(message);
  });
});

describe("a folder", () => {
  it("of tiles is refused if a TIFF in it has no position", async () => {
    const [home, image] = [folder(), { volumes: [[ramp(0)]], voxelSize: [1, 1, 1] } as const];
    saveOmeTiff(join(home, "a.tif"), [{ ...image, origin: [50, 0, 0] }]);
    saveOmeTiff(join(home, "flat.tif"), [image]);
    await expect(run(home)).rejects.toThrow(/flat\.tif.* states no stage position/);
  });

  const savePlanes = (home: string, nameOf: (z: number) => string, source = ramp(1)): unknown =>
    [0, 1, 2].map((z) => saveTiff(join(home, nameOf(z)), [crop(source, [0, 0, z], [6, 5, 1])]));

  it("of planes is a stack for each channel, unless one is missing", async () => {
    const home = folder();
    for (const c of [0, 1]) savePlanes(home, (z) => `scan_C0${c}_Z${5 * z + 5}.tif`, ramp(c));
    expect(await voxelsOf(home)).toEqual([ramp(0), ramp(1)].map(plain));
    rmSync(join(home, "scan_C01_Z10.tif"));
    await expect(openDataset(home)).rejects.toThrow(/5 files do not make 2 stacks/);
    const gapped = folder();
    savePlanes(gapped, (z) => `00${z * z}.tif`);
    await expect(openDataset(gapped)).rejects.toThrow(/"004\.tif" follows "001\.tif"/);
  });

  it("of stacks that are numbered along z is not one stack", async () => {
    const home = folder();
    for (const z of [0, 1]) saveTiff(join(home, `tile_z${z}.tif`), [ramp(z)]);
    await expect(run(home)).rejects.toThrow("states no stage position");
  });

  it("of numbered pictures is not guessed at, and the pattern in the message opens", async () => {
    const home = folder();
    savePlanes(home, (z) => `img_0${z}.tif`);
    const pattern = join(home, "img_<00-02>.tif");
    await expect(openDataset(home)).rejects.toThrow(pattern);
    expect(await voxelsOf(pattern)).toEqual([plain(ramp(1))]);
  });

  it("stands for its one XML, or for its registered tile configuration", async () => {
    const home = folder();
    await expect(openDataset(home)).rejects.toMatchObject({ code: "MISSING_INPUT" });
    saveTiff(join(home, "a.tif"), [ramp(0)]);
    save(join(home, "settings.xml"), "<Settings/>");
    for (const name of ["", ".registered"])
      save(join(home, `TileConfiguration${name}.txt`), "dim = 2\na.tif; ; (0, 0)");
    expect((await openDataset(home)).path).toBe(join(home, "TileConfiguration.registered.txt"));
    const xml = writeDataset(home, { views: [ramp(1)] });
    save(join(home, "scan.xml"), readFileSync(xml));
    rmSync(xml);
    expect((await openDataset(home)).path).toBe(join(home, "scan.xml"));
    cpSync(join(home, "scan.xml"), join(home, "scan-2.xml"));
    await expect(openDataset(home)).rejects.toThrow("several datasets: scan-2.xml, scan.xml");
  });
});

describe("our own output", () => {
  const volumes = [0, 2].map((t) => [ramp(t), ramp(t + 1)]);
  const image = { volumes, voxelSize: [0.325, 0.325, 2], origin: [6.5, -13, 4], labels: ["DAPI", "GFP"] } as const;

  it.each([
    ["ome-zarr", "a.zarr"],
    ["ome-zarr-0.4", "a.zarr"],
    ["n5", "a.n5"],
    ["bdv-n5", "a.n5"],
    ["bdv-hdf5", "a.h5"],
    ["ome-tiff", "a.ome.tif"],
    ["tiff-series", "planes"],
  ] as const)("in %s opens as an input", async (format, name) => {
    const { output } = await run(saveOmeZarr(join(folder(), "in"), image), { format, output: join(folder(), name) });
    expect(await voxelsOf(output)).toEqual(volumes.flat().map(plain));
    const { views, channels } = await describeDataset(output);
    expect(views[3]).toMatchObject({
      voxelSize: image.voxelSize,
      unit: "micrometer",
      transform: placed(image.voxelSize, image.origin),
    });
    expect(channels.map((channel) => channel.name)).toEqual(image.labels);
  });

  it("is refused while unfinished, and is never replaced by its own conversion", async () => {
    const { output } = await run(saveOmeZarr(join(folder(), "in"), image), { format: "n5" });
    await expect(run(output, { output, overwrite: true })).rejects.toThrow("holds the input");
    rmSync(join(output, ".volfuse/finished.json"));
    await expect(openDataset(join(output, "ch0tp0/s0"))).rejects.toThrow("its fusion is not finished");
    expect(existsSync(join(output, "ch0tp0/s0/0/0/0"))).toBe(true);
  });

  it.each([
    ["fused.ome.zarr", undefined, "fused-2.ome.zarr"],
    ["./fused.ome.zarr/0", undefined, "fused-2.ome.zarr"],
    ["fused.ome.zarr", "n5", "fused.n5"],
    ["fused.xml", "n5", "fused-2.n5"],
    ["fused.n5", "bdv-hdf5", "fused-2.h5"],
  ] as const)("%s as %s goes by default to %s", (input, format, name) => {
    expect(resolveSettings({ input, format }).output).toBe(join(process.cwd(), name));
  });
});

it("the viewer shows an image without an XML", async () => {
  const viewer = await startViewer({ input: "fixtures/loaders/padded.ims", port: 0, threads: 0 });
  const { status, body } = await ask(viewer.url, "/fused.ome.zarr/0/zarr.json").finally(() => viewer.close());
  expect([status, JSON.parse(String(body)).shape]).toEqual([200, [1, 2, 3, 5, 6]]);
});
