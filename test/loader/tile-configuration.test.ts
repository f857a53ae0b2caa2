import { cpSync, existsSync, mkdirSync, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import type { Voxels } from "../../src/base/data-type.js";
import { FuseError } from "../../src/base/errors.js";
import { shiftOf, translation } from "../../src/geometry/affine.js";
import type { Catalog, ViewEntry } from "../../src/loader/catalog/catalog.js";
import { readTileConfiguration } from "../../src/loader/formats/tile-configuration.js";
import { openImageArray } from "../../src/storage/picture/array.js";
import { openTiffArray } from "../../src/storage/tiff/array.js";
import {
  CORPUS,
  digestOf,
  EXPECTED,
  FIXTURES,
  readVoxels,
  seededRandom,
  sumOf,
  temporaryFiles,
} from "../support/tiff.js";

const { save, folder } = temporaryFiles();
cpSync(FIXTURES, folder, { recursive: true });
mkdirSync(join(folder, "Sub dir"));
for (const name of ["a.tif", "dim µ #2 (b).tif", "Sub dir/c.tif", "#1.tif", "no-suffix"])
  save(readFileSync(join(FIXTURES, "raw-u8.tif")), name);

/** Also asks for each view's levels, which is when the fault of a tile shows. */
async function read(text: string | Uint8Array): Promise<Catalog> {
  const catalog = await readTileConfiguration(save(text));
  for (const view of catalog.views) await catalog.images.levelsOf(view);
  return catalog;
}

async function voxelsOf({ images }: Catalog, view: ViewEntry): Promise<Voxels> {
  const [{ address }] = await images.levelsOf(view);
  return readVoxels(await (address.format === "tiff" ? openTiffArray : openImageArray)(address));
}

describe("the catalog", () => {
  it("has a view for each time point, tile and channel, in that order", async () => {
    const names = ["imagej-hyperstack.tif", "ctz.ome.tif"];
    const catalog = await read(`dim = 3\n${names[0]}; ; (0, 0, 0)\n${names[1]}; ; (10.5, -3, 2)`);
    const ids = catalog.views.map(({ timepoint, setup }) => `${timepoint}:${setup.id}=${setup.tile},${setup.channel}`);
    expect(ids).toEqual(["0:0=0,0", "0:1=0,1", "0:2=1,0", "0:3=1,1", "1:0=0,0", "1:1=0,1", "1:2=1,0", "1:3=1,1"]);
    expect(catalog.views[7].voxelToWorld).toEqual(translation([10.5, -3, 2]));
    expect(catalog.views[7].setup).toMatchObject({ size: [5, 4, 3], voxelSize: [0.5, 0.5, 2], unit: "µm" });
    expect(catalog.images.paths).toEqual(names.map((name) => join(folder, name)));
    for (const view of catalog.views) {
      const { digests } = EXPECTED[names[view.setup.tile]];
      expect(digestOf(await voxelsOf(catalog, view))).toBe(digests[view.timepoint][view.setup.channel]);
    }
  });

  it("names and colours channels", async () => {
    const rgb = await read("dim = 2\nrgb16.png; ; (0, 0)\nrgb.jpg; ; (1, 0)\nraw-rgb.tif; ; (2, 0)");
    expect([...rgb.channels.values()].map(({ name, color }) => `${name} ${color}`)).toEqual([
      "red FF0000",
      "green 00FF00",
      "blue 0000FF",
    ]);
    expect(digestOf(await voxelsOf(rgb, rgb.views[2]))).toBe(EXPECTED["rgb16.png"].digests[0][2]);
    expect([...(await read("dim = 2\nctz.ome.tif; ; (0, 0)")).channels.values()]).toEqual([
      { name: "DAPI", color: "0000FF" },
      { name: "GFP & co", color: "FF0000" },
    ]);
  });

  it("keeps stacks whole under dim = 2, and places planes in z under dim = 3", async () => {
    const [stack] = (await read("dim = 2\npackbits.tif; ; (1, 2)")).views;
    expect([stack.setup.size, shiftOf(stack.voxelToWorld)].join(" ")).toBe("19,18,2 1,2,0");
    const [plane] = (await read("dim = 3\nno-suffix; ; (1, 2, 3)")).views;
    expect([plane.setup.size, shiftOf(plane.voxelToWorld)].join(" ")).toBe("19,18,1 1,2,3");
  });

  it("takes the series of an OME-TIFF that a line names", async () => {
    const catalog = await read("dim = 2\nmultiseries = true\nseries.ome.tif; 1; (0, 0)\nseries.ome.tif; 0; (4, 0)");
    const digests = await Promise.all(catalog.views.map(async (view) => digestOf(await voxelsOf(catalog, view))));
    expect(digests).toEqual(["series.ome.tif#1", "series.ome.tif"].flatMap((name) => EXPECTED[name].digests[0]));
  });
});

const PLAIN = "# Tiles\ndim = 2\n\na.tif; ; (0.0, 0.0)\ndim µ #2 (b).tif; ; (1200.5, -3.0)\nSub dir/c.tif; ; (7, 8)\n";

describe("spellings", () => {
  it.each<[string, string | Uint8Array]>([
    ["Fiji's own", PLAIN],
    ["a byte order mark", `\ufeff${PLAIN}`],
    ["UTF-16", Buffer.from(`\ufeff${PLAIN}`, "utf16le")],
    ["Latin-1", Buffer.from(PLAIN, "latin1")],
    ["CRLF and Ctrl-Z", `${PLAIN.replaceAll("\n", "\r\n")}\x1a`],
    ["CR", PLAIN.replaceAll("\n", "\r")],
    ["tabs", PLAIN.replace(/(?<=[;,=]) /g, "\t")],
    ["no spaces", PLAIN.replace(/(?<=[;,=]) /g, "")],
    ["no middle field", PLAIN.replaceAll("; ;", ";")],
    ["exponents and signs", PLAIN.replace("1200.5", "+1.2005E3").replace("-3", "\u22123").replace("(0.0", "(-0.0")],
    ["capitals", PLAIN.replace(/[a-z]/g, (letter) => letter.toUpperCase())],
    ["backslashes", PLAIN.replace("Sub dir/", ".\\Sub dir\\")],
    ["an absolute path", `absolutepath = true\n${PLAIN.replace("a.tif", join(folder, "a.tif"))}`],
    ["a spreadsheet's padding and quotes", PLAIN.replace("2\n\na.tif", '2;;\n;;;;\n"a.tif"')],
    ["comments", `${PLAIN.replace("8)", "8) # was; (1, 2)")}#a.tif; ; (5, 5)\n`],
    ["multiseries", `MultiSeries = TRUE\n${PLAIN.replaceAll("; ;", "; 0;")}`],
  ])("%s", async (_, text) => {
    const { views, images } = await read(text);
    expect(views.flatMap((view) => shiftOf(view.voxelToWorld))).toEqual([0, 0, 0, 1200.5, -3, 0, 7, 8, 0]);
    expect(images.paths).toEqual(["a.tif", "dim µ #2 (b).tif", "Sub dir/c.tif"].map((name) => join(folder, name)));
  });

  it("takes a line for a tile if a file's name starts with its #", async () => {
    expect((await read("dim = 2\n#1.tif; ; (0, 0)\n#2.tif; ; (9, 0)")).images.paths).toEqual([join(folder, "#1.tif")]);
  });
});

describe("refusals", () => {
  it.each([
    ["dim = 2\na.tif; ; (10,5, 3,0)", "BAD_INPUT", /line 2: .*decimal point/],
    ["dim = 2\r\n\r\na.tif; ; (1 200.5, 3)", "BAD_INPUT", /line 3: .*"1 200.5" is not a number/],
    ["dim = 3\na.tif; ; (1, 2)", "BAD_INPUT", /line 2: .*3 coordinates/],
    ["dim = 2\na.tif; ; (NaN, 2)", "BAD_INPUT", /line 2: .*NaN/],
    ["dim = 2\na.tif; ; (1e30, 2)", "BAD_INPUT", /line 2: .*1e30/],
    ["dim = 2\na.tif; ; (1, 2", "BAD_INPUT", /line 2: .*not a tile/],
    ["dim = 4", "BAD_INPUT", /line 1: .*2 or 3/],
    ["a.tif; ; (1, 2)", "BAD_INPUT", /line 1: .*dim = 2/],
    ["dim = 2\na.tif; ; (1, 2)\ndim = 3", "BAD_INPUT", /line 3: dim was 2/],
    ["dim = 2\n", "BAD_INPUT", /no tiles/],
    ["dim = 2\na.tif; ; (0, 0)\ngone.tif; ; (1, 2)", "MISSING_INPUT", /line 3: .*gone\.tif/],
    ["dim = 2\nSub dir; ; (1, 2)", "MISSING_INPUT", /line 2: /],
    ["dim = 2\nexpected.json; ; (1, 2)", "UNSUPPORTED", /line 2: .*not a TIFF, PNG or JPEG/],
    ["dim = 2\na.tif; ; (0, 0)\nrgb8.png; ; (1, 2)", "BAD_INPUT", /line 3: .*3 channels/],
    ["dim = 2\nseries.ome.tif; 1; (0, 0)", "BAD_INPUT", /line 2: .*multiseries = true/],
    ["dim = 2\nmultiseries = true\na.tif; 1; (0, 0)", "BAD_INPUT", /line 3: .*series 1/],
  ])("%j", async (text, code, message) => {
    await expect(read(text)).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
  });

  it("a file past the size limit", async () => {
    const path = save(PLAIN);
    truncateSync(path, 17 * 2 ** 20);
    await expect(readTileConfiguration(path)).rejects.toThrow("limit of 16 MiB");
  });

  it("mutated or cut bytes of UTF-16 give a result, or a message that names the file", async () => {
    const random = seededRandom(2);
    for (let i = 0; i < 200; i++) {
      const bytes = Buffer.from(`\ufeff${PLAIN}`, "utf16le");
      bytes[random(bytes.length)] = random(256);
      const path = save(bytes.subarray(0, bytes.length - (i % 2) * random(bytes.length)), "mutated.txt");
      const result = await readTileConfiguration(path).catch((error: FuseError) => error);
      if (result instanceof FuseError) expect(result.message).toContain(path);
      else expect(result.views.flatMap((view) => view.voxelToWorld).every(Number.isFinite)).toBe(true);
    }
  });

  it("mutated text gives finite offsets, or a message that names the file", async () => {
    const random = seededRandom(1);
    const pieces = [...'#;(),.-e=0 \t\r\n\0\\"', "", "dim"];
    for (let i = 0; i < 1000; i++) {
      const text = [...PLAIN];
      for (let n = random(3); n >= 0; n--) text[random(text.length)] = pieces[random(pieces.length)];
      const path = save(text.join(""), "mutated.txt");
      const result = await readTileConfiguration(path).catch((error: FuseError) => error);
      if (result instanceof FuseError) expect(result.message).toContain(path);
      else expect(result.views.flatMap((view) => view.voxelToWorld).every(Number.isFinite)).toBe(true);
    }
  });
});

describe.skipIf(!existsSync(join(CORPUS, "tileconfig")))("the public corpus", () => {
  it("confocal-3x4 has its known offsets and sums", async () => {
    const catalog = await readTileConfiguration(
      join(CORPUS, "tileconfig/confocal-3x4/TileConfiguration.registered.txt"),
    );
    expect(catalog.views).toHaveLength(12);
    expect(shiftOf(catalog.views[1].voxelToWorld)).toEqual([923.1413702449446, 0.24707774043496947, 0]);
    expect(sumOf(await voxelsOf(catalog, catalog.views[0]))).toBe(108009857);
    expect(sumOf(await voxelsOf(catalog, catalog.views[3]))).toBe(110026899);
  });
});
