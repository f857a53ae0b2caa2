// Ids by name and range, lists as PowerShell passes them, linked XMLs, previews alone, and the recorded settings.
import { readdirSync, readFileSync, renameSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import sharp from "sharp";
import { describe, expect, it } from "vitest";
import { fuse } from "../../src/index.js";
import { readCatalog } from "../../src/loader/read-catalog.js";
import { parseOptions } from "../../src/options/options.js";
import { selectViews } from "../../src/options/selection.js";
import { runCli } from "../support/cli.js";
import { writeDataset } from "../support/datasets.js";
import { plain, ramp, saveTiff, voxelsOf } from "../support/inputs.js";
import { rootAttributes } from "../support/outputs.js";
import { save, scratchFolders, snapshot } from "../support/scratch.js";
import { shift } from "../support/transforms.js";
import { volume } from "../support/volumes.js";

const newFolder = scratchFolders();
const NAMES = ["DAPI", "488", "AF647 nm", "GFP 1", "gfp 1", "0"];
const views = [0, 1, 2, 5].flatMap((tile) =>
  NAMES.map((_, channel) => ({ ...ramp(0), tile, channel, transform: shift(4 * tile, 0, 0) })),
);
const xml = writeDataset(newFolder(), { views, channelNames: { ...NAMES } });
const select = async (options: object) => selectViews(await readCatalog(xml), parseOptions(options));

describe("a list of ids", () => {
  it.each([
    ["dapi", [0]],
    [488, [1]],
    ["647", [2]],
    ["AF647 nm,DAPI", [0, 2]],
    ["gfp 1", [4]],
    ["1-3", [1, 2, 3]],
    ["0 2-3", [0, 2, 3]],
    ["488 DAPI", [0, 1]],
    [
      ["4", 1, "0-1"],
      [0, 1, 4],
    ],
  ])("takes the channels %j", async (channel, expected) => {
    expect((await select({ channel })).channels).toEqual(expected);
  });

  it("takes a range with a gap, and says when a number is both an id and another's name", async () => {
    const { chosen, notices } = await select({ tile: "1-5", channel: 0 });
    expect(chosen).toEqual({ tile: [1, 2, 5], channel: [0] });
    expect(notices).toEqual([expect.stringMatching(/--channel 0 is taken for an id.*has the id 5/)]);
  });

  it.each([
    ["561", /no view has the channel 561.*0 \(DAPI\), 1 \(488\)/],
    ["Gfp 1", /more than one channel is named.*3 \(GFP 1\), 4 \(gfp 1\)/],
    ["0-99999999999", /no view has the channel "0-99999999999"/],
    ["3-1", /no view has the channel "3-1"/],
  ])("refuses %s", async (channel, message) => {
    await expect(select({ channel })).rejects.toThrow(message);
  });
});

it("lists may have spaces for commas, as PowerShell passes them", () => {
  const typed = { block: "64,64,4", boundingBox: "-1,0,0,5,5,5", fusion: "0=max,1=blend", excludeView: "0,1" } as const;
  const spaced = Object.entries(typed).map(([name, text]) => [name, text.replaceAll(",", " ")]);
  expect(parseOptions(Object.fromEntries(spaced))).toEqual(parseOptions(typed));
});

describe("an XML that is a link", () => {
  function stage(): { link: string; target: string } {
    const [target, link] = [writeDataset(newFolder(), { views: [ramp(1)] }), join(newFolder(), "staged.xml")];
    symlinkSync(target, link);
    return { link, target };
  }

  it("finds its data beside its target, also after it is resaved in place", async () => {
    const { link, target } = stage();
    const before = snapshot(dirname(target));
    expect(await voxelsOf(link)).toEqual([plain(ramp(1))]);
    const { status, stderr } = runCli(["resave", "-x", link]);
    expect([status, stderr]).toEqual([0, expect.stringMatching(/BigStitcher 2.*-s ZARR2 or --N5/)]);
    expect([await voxelsOf(link), snapshot(dirname(target))]).toEqual([[plain(ramp(1))], before]);
  });

  it("finds its data beside itself, as git-annex keeps it", async () => {
    const { link, target } = stage();
    renameSync(join(dirname(target), "dataset.n5"), join(dirname(link), "dataset.n5"));
    expect(await voxelsOf(link)).toEqual([plain(ramp(1))]);
  });

  it("may be a tile configuration", async () => {
    const [folder, link] = [newFolder(), join(newFolder(), "TileConfiguration.txt")];
    saveTiff(join(folder, "a.tif"), [ramp(2)]);
    symlinkSync(save(join(folder, "tiles.txt"), "dim = 3\na.tif; ; (0, 0, 0)\n"), link);
    expect(await voxelsOf(link)).toEqual([plain(ramp(2))]);
  });
});

describe("--preview of a finished output without -o", () => {
  const halves = [0, 1].map((channel) => ({
    ...volume([32, 16, 1], "uint16", (x) => (x >> 4 === channel ? 900 : 10)),
    channel,
  }));
  const input = writeDataset(newFolder(), { views: halves, channelNames: { 0: "left", 1: "right" } });

  it.each(["a.ome.zarr", "a.xml", "a.ome.tif"])("writes only the picture of %s", async (name) => {
    const [home, cwd] = [newFolder(), newFolder()];
    await fuse({ input, output: join(home, name), preview: join(home, "first.png") });
    const before = snapshot(home);
    expect(runCli([join(home, name), "--preview", "p.png"], { cwd }).status).toBe(0);
    expect([readdirSync(cwd), snapshot(home)]).toEqual([["p.png"], before]);
    expect(readFileSync(join(cwd, "p.png"))).toEqual(readFileSync(join(home, "first.png")));
  });

  it("shows the chosen channel, and replaces no other file", async () => {
    const [{ output }, preview] = [
      await fuse({ input, output: join(newFolder(), "a.zarr") }),
      join(newFolder(), "p.png"),
    ];
    await fuse({ input: output, preview, channel: "right" });
    const { data, info } = await sharp(preview).raw().toBuffer({ resolveWithObject: true });
    expect([data[1], ...data.subarray(3 * (info.width - 1), 3 * info.width)]).toEqual([0, 255, 0, 255]);
    await expect(fuse({ input: output, preview: save(preview, "mine") })).rejects.toMatchObject({ refused: true });
  });
});

it("the metadata records the selection and the corrections, with no folder", async () => {
  const folder = newFolder();
  const flat = saveTiff(join(folder, "flat.tif"), [volume([6, 5, 1], "uint16", (x) => 100 + x)]);
  const options = { channel: "DAPI", tile: "0-2", illumination: 0, excludeView: "0,12", matchIntensities: true };
  const { output } = await fuse({ input: xml, output: join(folder, "a.zarr"), flatField: `0=${flat}`, ...options });
  const { settings } = rootAttributes(output).volfuse;
  expect(settings).toMatchObject({
    ...{ channel: [0], tile: [0, 1, 2], angle: "all", illumination: [0], excludeView: [[0, 12]], setups: "0,6" },
    flatField: { files: ["0=flat.tif"], digest: expect.stringMatching(/^\w{8,}$/) },
    matchIntensities: true,
    gainsAndOffsets: { 0: [expect.any(Number), expect.any(Number)] },
  });
  expect(JSON.stringify(settings)).not.toContain(folder);
});

it.each(["create-dataset", "duplicate-transformation"])("%s is refused by name", (command) => {
  expect(runCli([command, "-x", xml]).stderr).toContain(`${command} is not among the commands`);
});

it.each([
  ["nm", 0.25],
  ["Å", 0.025],
])("an OME-TIFF states a size in %s in micrometers", async (unit, expected) => {
  const input = writeDataset(newFolder(), { views: [ramp(0)], voxelSize: [250, 250, 250], unit });
  const { output } = await fuse({ input, output: join(newFolder(), "a.ome.tif") });
  expect(readFileSync(output, "utf8")).toMatch(
    new RegExp(`PhysicalSizeX="${expected}" PhysicalSizeXUnit="(µ|&#\\w+;)m"`),
  );
});
