import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { fuse, openDataset } from "../../src/index.js";
import type { TestDataset } from "../support/datasets.js";
import { fuseDataset } from "../support/fusing.js";
import {
  arrayFolder,
  FORMATS,
  omeAttributes,
  omePlacement,
  readLevel,
  readLevels,
  rootAttributes,
} from "../support/outputs.js";
import { Random } from "../support/random.js";
import { readJson, scratchFolders, snapshot } from "../support/scratch.js";
import { chain, scale, shift } from "../support/transforms.js";
import { firstDifference, noise, volume } from "../support/volumes.js";

const folder = scratchFolders();
const { version } = readJson("package.json");
const NAMES = { 2: `GFP & <b>"488"</b> 'µ' ]]> 🔬`, 6: "&amp; DAPI" };
const random = new Random(31);
const DATASET: TestDataset = {
  views: [2, 6].map((channel, i) => ({
    ...noise([24, 20, 8], "uint16", random, [1000 * (i + 1), 1000 * (i + 2)]),
    channel,
    transform: chain(shift(-10, 6, 12), scale(1, 1, 4)),
  })),
  voxelSize: [0.5, 0.5, 2],
  channelNames: NAMES,
};
/** A level of factor f starts (f − 1) / 2 full-size voxels further on. */
const LEVELS = [
  { factors: [1, 1, 1], size: [24, 20, 8], voxelSize: [0.5, 0.5, 2], origin: [-5, 3, 6] },
  { factors: [2, 2, 1], size: [12, 10, 8], voxelSize: [1, 1, 2], origin: [-4.75, 3.25, 6] },
  { factors: [4, 4, 2], size: [6, 5, 4], voxelSize: [2, 2, 4], origin: [-4.25, 3.75, 7] },
];

describe("metadata", () => {
  it.each(FORMATS)("of %s states places, channels, version and settings", async (format) => {
    const { output } = await fuseDataset(folder(), DATASET, { format, levels: 3, block: 8, fusion: "max" });
    const levels = await readLevels(output, { channel: 1 });
    expect(levels.map(({ size }) => size)).toEqual(LEVELS.map(({ size }) => size));
    expect(rootAttributes(output).volfuse).toMatchObject({
      version,
      settings: { format, fusion: "max", dtype: "uint16", block: [8, 8, 8], channel: [2, 6] },
    });

    const { multiscales, omero } = omeAttributes(output);
    expect(omero.channels).toMatchObject(
      Object.values(NAMES).map((label, i) => ({
        label,
        color: expect.stringMatching(/^[\dA-F]{6}$/),
        window: {
          min: 0,
          max: 65535,
          start: expect.closeTo(1000 * (i + 1), -1.5),
          end: expect.closeTo(1000 * (i + 2), -1.5),
        },
      })),
    );
    expect(omero.channels[0].color).not.toBe(omero.channels[1].color);

    if (format.endsWith("n5")) {
      expect(rootAttributes(output).n5).toBe("4.0.0");
      expect(levels.map(({ metadata }) => metadata)).toMatchObject(
        LEVELS.map(({ factors, voxelSize, origin }) => ({
          compression: { type: "zstd", level: 3 },
          downsamplingFactors: factors,
          resolution: voxelSize,
          offset: origin,
          units: ["um", "um", "um"],
        })),
      );
      return;
    }
    expect(LEVELS.map((_, level) => omePlacement(output, level))).toEqual(
      LEVELS.map(({ voxelSize, origin }) => ({ voxelSize, origin })),
    );
    expect(multiscales[0].datasets.map(({ path }: { path: string }) => path)).toEqual(["0", "1", "2"]);
    expect(multiscales[0].axes).toEqual([
      { name: "t", type: "time" },
      { name: "c", type: "channel" },
      ...[..."zyx"].map((name) => ({ name, type: "space", unit: "micrometer" })),
    ]);
    expect(levels[0].metadata.shape).toEqual([1, 2, 8, 20, 24]);
    if (format === "ome-zarr") {
      expect(omeAttributes(output).version).toBe("0.5");
      expect(levels[0].metadata).toMatchObject({
        dimension_names: [..."tczyx"],
        codecs: [{ name: "sharding_indexed" }],
      });
    } else {
      expect(multiscales[0].version).toBe("0.4");
      expect(levels[0].metadata).toMatchObject({
        dimension_separator: "/",
        compressor: { id: "blosc", cname: "zstd" },
      });
    }
  });

  it("invents no unit", async () => {
    const { output } = await fuseDataset(folder(), { ...DATASET, voxelSize: null });
    expect(omeAttributes(output).multiscales[0].axes[4]).toEqual({ name: "x", type: "space" });
  });
});

describe("the XML of bdv-n5", () => {
  it("is read back with the same voxels, places and names, whatever characters they have", async () => {
    const scratch = folder();
    const output = join(scratch, `a & <b> "c" 100%25 #1.n5`);
    await fuseDataset(scratch, DATASET, { output, format: "bdv-n5", levels: 3 });
    const xml = output.replace(/n5$/, "xml");
    expect(readFileSync(xml, "utf8")).not.toContain("<b>");
    const { views } = await openDataset(xml);
    expect(views.map(({ channel }) => channel)).toEqual([2, 6]);
    for (const [i, view] of views.entries()) {
      expect(view).toMatchObject({
        voxelSize: [0.5, 0.5, 2],
        unit: "micrometer",
        transform: DATASET.views[i].transform,
      });
      expect(view.levels).toMatchObject(LEVELS.map(({ factors, size }) => ({ factors, size })));
    }

    const again = await fuse({ input: xml, output: join(scratch, "again.zarr") });
    expect(omeAttributes(again.output).omero.channels.map(({ label }: { label: string }) => label)).toEqual(
      Object.values(NAMES),
    );
    expect(omePlacement(again.output)).toEqual({ voxelSize: LEVELS[0].voxelSize, origin: LEVELS[0].origin });
    expect(firstDifference(await readLevel(again.output, { channel: 1 }), DATASET.views[1])).toBeUndefined();
  });
});

describe("empty blocks", () => {
  // Of four blocks, the first has voxels, the second is covered by zeros, the third is not covered, the last has one.
  const views = [
    volume([16, 8, 8], "uint16", (x) => (x < 8 ? 9 : 0)),
    { ...volume([1, 1, 1], "uint16", () => 1), transform: shift(31, 7, 7) },
  ];

  it.each([
    { format: "n5", keys: ["0/0/0", "3/0/0"] },
    { format: "ome-zarr-0.4", keys: ["0/0/0/0/0", "0/0/0/0/3"] },
    { format: "ome-zarr", keys: ["c/0/0/0/0/0", "c/0/0/0/0/3"] },
  ] as const)("are not stored in $format", async ({ format, keys }) => {
    const { output, result } = await fuseDataset(folder(), { views }, { format, block: 8, shard: "none", levels: 2 });
    const files = Object.entries(snapshot(arrayFolder(output))).filter(
      ([key, kind]) => kind !== "folder" && /\d$/.test(key),
    );
    expect(files.map(([key]) => key).sort()).toEqual(keys);
    // On level 1 the lone voxel rounds to 0.
    expect(result.files).toBe(3);
  });

  it("are marked as absent in a shard, and a shard of them is no file", async () => {
    const options = { block: 4, shard: [12, 8, 8], compression: "raw" } as const;
    const { output } = await fuseDataset(folder(), { views }, options);
    // Eight blocks of 4³ uint16, and an index of twelve entries with its checksum.
    expect(readFileSync(join(output, "0/c/0/0/0/0/0"))).toHaveLength(8 * 128 + 12 * 16 + 4);
    expect(existsSync(join(output, "0/c/0/0/0/0/1"))).toBe(false);
  });
});
