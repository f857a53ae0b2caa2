import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { FuseError } from "../../src/index.js";
import { describeDataset } from "../../src/loader/info.js";
import { readCatalog } from "../../src/loader/read-catalog.js";
import { runCli } from "../support/cli.js";
import { writeDataset } from "../support/datasets.js";
import { ramp, saveTiff } from "../support/inputs.js";
import { Random } from "../support/random.js";
import { save, scratchFolders } from "../support/scratch.js";
import { shift } from "../support/transforms.js";

const folder = scratchFolders();

function write(edit: (xml: string) => string | Buffer = (xml) => xml): string {
  const views = [ramp(0), { ...ramp(1), channel: 1, transform: shift(-2.5, 0, 10) }];
  const path = writeDataset(folder(), { views, voxelSize: [0.5, 0.5, 2], channelNames: { 1: "GFP" } });
  return save(path, edit(readFileSync(path, "utf8")));
}

describe("fuse info", () => {
  it("describes a dataset that lacks a view, as text and as JSON", () => {
    const cwd = join(write(), "..");
    rmSync(join(cwd, "dataset.n5/setup1"), { recursive: true });
    const { status, stdout } = runCli(["info"], { cwd });
    expect(status).toBe(0);
    expect(stdout.split("\n").map((line) => line.trim().replace(/ +/g, " "))).toEqual(
      expect.arrayContaining([
        "loader bdv.n5",
        "channels 0, 1 (GFP)",
        "size 6 × 5 × 3",
        "voxel size 0.5 × 0.5 × 2 micrometer",
        "extent (-2.5, 0, 0) to (5, 4, 12) in world units",
        "voxels present (1 view), missing (1 view)",
        "missing dataset.n5/setup1/timepoint0/s0",
      ]),
    );
    expect(JSON.parse(runCli(["info", "--json"], { cwd }).stdout).views).toMatchObject([
      { setup: 0, timepoint: 0, size: [6, 5, 3], voxels: "present" },
      { setup: 1, channel: 1, transform: shift(-2.5, 0, 10), voxels: "missing" },
    ]);
  });

  it("names a missing container once, and an array of another size", async () => {
    const path = write((xml) => xml.replace("6 5 3", "6 5 4"));
    expect((await describeDataset(path)).problems).toEqual([
      expect.stringMatching(/6 × 5 × 3 voxels, but .* 6 × 5 × 4/),
    ]);
    rmSync(join(path, "../dataset.n5"), { recursive: true });
    expect(await describeDataset(path)).toMatchObject({ missing: [join(path, "../dataset.n5")], problems: [] });
  });

  it("describes the tiles that are there, and names the others", async () => {
    const home = folder();
    saveTiff(join(home, "b.tif"), [ramp(0)]);
    expect(await describeDataset(save(join(home, "t.txt"), "dim = 2\na.tif; ; (0, 0)\nb.tif; ; (4, 0)"))).toMatchObject(
      {
        views: [{ size: undefined }, { size: [6, 5, 3] }],
        missing: [join(home, "a.tif")],
        extent: undefined,
      },
    );
  });
});

describe("an XML as people save it", () => {
  const factsOf = async (path: string): Promise<unknown> => ({ ...(await describeDataset(path)), path: "" });

  it.each<[string, (xml: string) => string | Buffer]>([
    [
      "tags and keywords in other case",
      (xml) => xml.replace(/<\/?\w+|type="\w+"|bdv\.n5/g, (text) => text.toUpperCase()),
    ],
    ["exponents, signs and tabs", (xml) => xml.replace("-2.5 ", "-25E-1\t").replace("0.5 0.5", "+.5\u00a05e-1")],
    ["a typographic minus", (xml) => xml.replace("-2.5", "\u22122.5")],
    ["UTF-16 with the high byte first and no mark", (xml) => Buffer.from(xml, "utf16le").swap16()],
    ["CR alone, and Ctrl-Z", (xml) => `${xml.replaceAll("\n", "\r")}\x1a`],
    ["a stray quote at its end", (xml) => `${xml}"`],
  ])("with %s says the same", async (_, edit) => {
    expect(await factsOf(write(edit))).toEqual(await factsOf(write()));
  });

  it.each<[string, (xml: string) => string, RegExp]>([
    ["a decimal comma", (xml) => xml.replace("-2.5", "-2,5"), /line 27: .*not commas/],
    ["a thousands separator", (xml) => xml.replace("6 5 3", "6 5 3,000"), /line 7: .*not commas/],
    ["a point as that separator", (xml) => xml.replace("6 5 3", "6 5 3.072"), /line 7: .*whole numbers/],
    ["a second document", (xml) => xml + xml.slice(xml.indexOf("<SpimData")), /line 33: .*not well-formed/],
  ])("with %s is refused by line", async (_, edit, message) => {
    await expect(readCatalog(write(edit))).rejects.toThrow(message);
  });

  it("gives finite transforms or a message that names it, however it is damaged", async () => {
    const path = write();
    const [words, random] = [readFileSync(path, "utf8").split(/\b/), new Random(12)];
    const pieces = ["", "-", "1e999", "999999999999999", "0", "<", "range", "split.imgloader", ...words];
    for (let i = 0; i < 300; i++) {
      const damaged = words.with(random.integer(0, words.length - 1), random.pick(pieces));
      const result = await readCatalog(save(path, damaged.join(""))).catch((error: unknown) => error as FuseError);
      if (result instanceof FuseError) expect(result.message).toContain(path);
      else expect(result.views.flatMap((view) => view.voxelToWorld).every(Number.isFinite)).toBe(true);
    }
  });
});
