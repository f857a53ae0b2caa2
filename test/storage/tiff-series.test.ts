// Several images in one file, and one image in several files.
import { existsSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import type { Voxels } from "../../src/base/data-type.js";
import type { ArrayAddress } from "../../src/storage/array/chunked-array.js";
import { openArray } from "../../src/storage/formats/array-formats.js";
import { filesOfPattern } from "../../src/storage/tiff/pattern.js";
import { describeSeries } from "../../src/storage/tiff/series.js";
import { save, scratchFolders } from "../support/scratch.js";
import { buildTiff, CORPUS, digestOf, EXPECTED, FIXTURES, pageOf, readVoxels, sumOf } from "../support/tiff.js";
import { type Triple, volume } from "../support/volumes.js";

const folder = scratchFolders();
const read = async (address: Omit<ArrayAddress, "format">): Promise<Voxels> =>
  readVoxels(await openArray({ ...address, format: "tiff" }));

/** What fixtures/tiff/generate.py wrote, taking every `step`th pixel. */
const counting = (size: Triple, series: number, channel = 0, step = 1): Voxels =>
  volume(size, "uint16", (x, y, z) => step * (x + 40 * y) + 2000 * z + 10_000 * channel + 20_000 * series).data;

/** A file whose pages of 2 × 1 pixels hold the given values, twice each. */
function pagesFile(values: readonly number[], description?: string, deflate = false): Buffer {
  const pages = values.map((value) => pageOf(Uint16Array.of(value, value), 2, 1, deflate));
  return buildTiff(
    pages.map((page, i) => (i > 0 || !description ? page : { ...page, tags: { ...page.tags, 270: description } })),
  );
}
const planesOf = async (address: Omit<ArrayAddress, "format">): Promise<number[]> =>
  [...(await read(address))].filter((_, i) => i % 2 === 0);

describe("one file", () => {
  it("has the series, stage positions and levels that tifffile wrote", async () => {
    const found = await describeSeries(join(FIXTURES, "pyramids.ome.tiff"));
    const common = { size: [37, 21, 3], dataType: "uint16", calibration: { voxelSize: [0.5, 0.5, 2], unit: "µm" } };
    expect(found).toMatchObject([
      {
        ...common,
        series: 0,
        stack: { name: "tile 0", positions: new Map([[0, { at: [-1500, 250, 7], unit: "µm" }]]) },
      },
      {
        ...common,
        series: 1,
        stack: { name: "tile 1", positions: new Map([[0, { at: [125, 2000, 7], unit: "µm" }]]) },
      },
    ]);
    for (const { series, levels } of found) {
      expect(levels.map(({ factors }) => factors)).toEqual([1, 2, 4].map((f) => [f, f, 1]));
      for (const { factors, address } of levels) {
        const size: Triple = [Math.ceil(37 / factors[0]), Math.ceil(21 / factors[0]), 3];
        expect(await read({ ...address, channel: 1 })).toEqual(counting(size, series, 1, factors[0]));
      }
    }
    await expect(read({ ...found[0].levels[0].address, series: 2 })).rejects.toThrow("no level 0 of series 2");
  });

  it("has each array that tifffile appended", async () => {
    const found = await describeSeries(join(FIXTURES, "two-arrays.tiff"));
    expect(found.map(({ size }) => size)).toEqual([
      [9, 8, 3],
      [5, 4, 2],
    ]);
    for (const { series, size, levels } of found) expect(await read(levels[0].address)).toEqual(counting(size, series));
  });

  it("is one stack where pieces of the same shape were appended", async () => {
    const described = { ...pageOf(Uint16Array.of(1, 1), 2, 1), tags: { 270: '{"shape": [2, 1, 2]}' } };
    const path = save(join(folder(), "batches.tif"), buildTiff(Array(4).fill(described)));
    expect(await describeSeries(path)).toMatchObject([{ size: [2, 1, 4] }]);
  });

  it("gives int64 labels as int32", async () => {
    const labels = await read({ path: join(FIXTURES, "labels-i64.tiff") });
    expect([labels.constructor, digestOf(labels)]).toEqual([Int32Array, EXPECTED["labels-i64.tiff"].digests[0][0]]);
  });

  it("lays frames along z where that is asked for", async () => {
    const path = save(join(folder(), "frames.tif"), pagesFile([5, 6, 7], "ImageJ=1\nimages=3\nframes=3\n"));
    expect(await planesOf({ path, timepoint: 1 })).toEqual([6]);
    expect(await planesOf({ path, flat: true })).toEqual([5, 6, 7]);
  });
});

describe("a multi-file OME-TIFF", () => {
  const data = (name: string, place: string): string =>
    `<TiffData ${place}><UUID FileName="${name}">urn:uuid:${name}</UUID></TiffData>`;
  const image = (content: string, label = ""): string =>
    `<Image>${label}<Pixels DimensionOrder="XYZCT" Type="uint16" SizeX="2" SizeY="1" SizeZ="3" SizeC="2" SizeT="1">${content}</Pixels></Image>`;
  const IMAGES =
    image(
      data("a.tif", 'IFD="0" PlaneCount="2"') +
        data("b #1.tif", 'FirstZ="2"') +
        data("a.tif", 'IFD="2" FirstC="1" FirstZ="2"'),
    ) + image(data("c.tif", ""), '<StageLabel Name="" X="3" XUnit="mm" Y="-4" YUnit="µm"/>');

  /** The first image goes from a to b and back, and the second lies in c. */
  function writeSet(form: "master" | "companion" | "copies"): string {
    const root = folder();
    const master = form === "companion" ? "set.companion.ome" : "a.tif";
    const describe = (name: string): string =>
      `<OME UUID="urn:uuid:${name}">${form === "copies" || name === master ? IMAGES : `<BinaryOnly MetadataFile="${master}"/>`}</OME>`;
    for (const [name, values] of Object.entries({
      "a.tif": [0, 1, 5],
      "b #1.tif": [2, 3, 4],
      "c.tif": [10, 11, 12, 13, 14, 15],
    })) {
      save(join(root, name), pagesFile(values, describe(name), true));
    }
    if (form === "companion") save(join(root, master), Buffer.from(`\ufeff${describe(master)}`, "utf16le"));
    return root;
  }

  it.each(["master", "companion", "copies"] as const)("is the same from each of its files, as %s", async (form) => {
    const root = writeSet(form);
    for (const name of ["a.tif", "b #1.tif", "c.tif", ...(form === "companion" ? ["set.companion.ome"] : [])]) {
      const path = join(root, name);
      expect(await describeSeries(path)).toMatchObject([
        { size: [2, 1, 3], files: [join(root, "a.tif"), join(root, "b #1.tif")], stack: { positions: undefined } },
        { files: [join(root, "c.tif")], stack: { positions: new Map([[0, { at: [3, -0.004, 0], unit: "mm" }]]) } },
      ]);
      expect(await planesOf({ path, series: 0 })).toEqual([0, 1, 2]);
      expect(await planesOf({ path, series: 0, channel: 1 })).toEqual([3, 4, 5]);
      expect(await planesOf({ path, series: 1, channel: 1 })).toEqual([13, 14, 15]);
    }
    expect(await planesOf({ path: join(root, "c.tif") })).toEqual([10, 11, 12]);
  });

  it("knows a renamed file by its UUID", async () => {
    const root = writeSet("copies");
    renameSync(join(root, "a.tif"), join(root, "renamed.tif"));
    expect(await planesOf({ path: join(root, "renamed.tif"), channel: 1 })).toEqual([3, 4, 5]);
  });

  it("names a missing file when its image is opened, and still describes that and reads the other", async () => {
    const root = writeSet("companion");
    const path = join(root, "set.companion.ome");
    for (const name of ["b #1.tif", "a.tif"]) {
      rmSync(join(root, name));
      const missing = { code: "MISSING_INPUT", message: expect.stringContaining(join(root, name)) };
      await expect(openArray({ format: "tiff", path })).rejects.toMatchObject(missing);
      expect((await describeSeries(path))[0]).toMatchObject({ size: [2, 1, 3], dataType: "uint16" });
    }
    expect(await planesOf({ path, series: 1 })).toEqual([10, 11, 12]);
    rmSync(path);
    await expect(describeSeries(join(root, "c.tif"))).rejects.toThrow(`${path}: this file, which describes`);
  });

  it.each([
    ["a gap", data("a.tif", 'PlaneCount="2"') + data("a.tif", 'FirstC="1"'), [1, 2, 0]],
    ["too few pages", data("a.tif", 'IFD="1" PlaneCount="6"'), [2, 3, 0]],
  ])("with %s has empty planes", async (_, content, planes) => {
    const path = save(join(folder(), "a.tif"), pagesFile([1, 2, 3], `<OME>${image(content)}</OME>`));
    expect(await planesOf({ path })).toEqual(planes);
  });

  it("refuses a plane that has two pages", async () => {
    const content = data("a.tif", 'PlaneCount="4"') + data("a.tif", 'FirstC="1"');
    const path = save(join(folder(), "a.tif"), pagesFile([1, 2, 3], `<OME>${image(content)}</OME>`));
    await expect(read({ path })).rejects.toMatchObject({
      code: "CORRUPT_DATA",
      message: expect.stringContaining("several pages"),
    });
  });

  it
    .skipIf(!existsSync(join(CORPUS, "tiff")))
    .each([
      "master/multifile-Z1.ome.tiff",
      "master/multifile-Z4.ome.tiff",
      "companion/multifile-Z2.ome.tiff",
      "companion/multifile.companion.ome",
    ])("of Bio-Formats has the five planes of its files, from %s", async (name) => {
    const voxels = await read({ path: join(CORPUS, "tiff/ome-multifile", name) });
    // As tifffile sums each file.
    expect([0, 1, 2, 3, 4].map((z) => sumOf(voxels.subarray(432 * z, 432 * (z + 1))))).toEqual([
      94605, 16575, 93330, 17136, 92820,
    ]);
  });
});

describe("planes in files of their own", () => {
  it.each([
    ["z<08-10>.tif", ["z08.tif", "z09.tif", "z10.tif"]],
    ["<8-12:2>", ["8", "10", "12"]],
    ["<a,b>/<1,05>", ["a/1", "a/05", "b/1", "b/05"]],
  ])("%s names its files", (pattern, files) => {
    expect(filesOfPattern(pattern)).toEqual(files);
  });

  it.each(["<3-1>", "<1-3:0>", "<0-99999999999>", "<0-9999><0-9999>"])("%s is refused", (pattern) => {
    expect(() => filesOfPattern(pattern)).toThrow(pattern);
  });

  it("are stacked in the pattern's order, each with its channels", async () => {
    const root = folder();
    for (const z of [9, 10, 11])
      save(join(root, `z${z}.tif`), pagesFile([z, 100 + z], "ImageJ=1\nimages=2\nchannels=2\n"));
    const [{ size, channels, levels }] = await describeSeries(join(root, "z<11,9,10>.tif"), true);
    expect([size, channels.length]).toEqual([[2, 1, 3], 2]);
    expect(await planesOf({ ...levels[0].address, channel: 1 })).toEqual([111, 109, 110]);
  });

  it("count only for themselves where each belongs to an OME-TIFF", async () => {
    const root = folder();
    for (const z of [0, 1])
      save(join(root, `${z}.tif`), pagesFile([z + 7], '<OME><BinaryOnly MetadataFile="gone.ome"/></OME>'));
    expect(await planesOf({ path: join(root, "<0-1>.tif"), grouped: true })).toEqual([7, 8]);
  });

  it.each<[string, Buffer | undefined, string]>([
    ["missing", undefined, "does not exist"],
    ["of another size", readFileSync(join(FIXTURES, "raw-u8.tif")), "Save all planes alike"],
    ["deeper", pagesFile([1, 2]), "Save all planes alike"],
    ["compressed otherwise", pagesFile([1], undefined, true), "in their encoding"],
  ])("name one that is %s", async (_, content, words) => {
    const root = folder();
    save(join(root, "0.tif"), pagesFile([1]));
    if (content) save(join(root, "1.tif"), content);
    const attempt = read({ path: join(root, "<0-1>.tif"), grouped: true });
    await expect(attempt).rejects.toThrow(`${join(root, "1.tif")}: `);
    await expect(attempt).rejects.toThrow(words);
  });
});
