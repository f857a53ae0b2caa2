import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Dataset, Group } from "h5wasm/node";
import { SaxesParser } from "saxes";
import sharp from "sharp";
import { beforeAll, describe, expect, test } from "vitest";
import { type FuseOptions, fuse, openDataset } from "../../src/index.js";
import { writeDataset } from "../support/datasets.js";
import { readLevel } from "../support/outputs.js";
import { firstTags, readDataset, readPages, withHdf5 } from "../support/packed.js";
import { reportPlan } from "../support/plan.js";
import { Random } from "../support/random.js";
import { scratchFolders } from "../support/scratch.js";
import { chain, scale, shift } from "../support/transforms.js";
import { firstDifference, noise, shrink, type Volume, volume } from "../support/volumes.js";

const newFolder = scratchFolders();
const NAME = `<GFP> & "µ" 🔬`;
const PLACES = [0, 1].flatMap((timepoint) => [0, 1].map((channel) => ({ timepoint, channel })));
let [input, n5] = ["", ""];
let volumes: Volume[];

/** Two tiles at opposite corners, so that many blocks are empty, and many planes of others. */
beforeAll(async () => {
  const random = new Random(3);
  const views = PLACES.flatMap((place) =>
    [shift(10, -20, 2), shift(310.5, 250.25, 4)].map((transform, tile) => ({
      ...noise([45, 31, 3], "uint16", random, [1, 65535]),
      ...{ ...place, tile, setup: 2 * place.channel + tile, transform: chain(scale(1, 1, 5), transform) },
    })),
  );
  input = writeDataset(newFolder(), { views, voxelSize: [0.4, 0.4, 2], unit: "µm", channelNames: { 0: NAME } });
  n5 = (await fuse({ input, output: join(newFolder(), "out.n5"), levels: 3, workers: 1 })).output;
  volumes = await Promise.all(PLACES.map((place) => readLevel(n5, place)));
});

async function packed(name: string, options: FuseOptions = {}) {
  const folder = newFolder();
  return { folder, ...(await fuse({ input, output: join(folder, name), workers: 1, ...options })) };
}

function elementsOf(xml: string): { name: string; attributes: Record<string, string> }[] {
  const [parser, elements] = [new SaxesParser(), [] as ReturnType<typeof elementsOf>];
  parser.on("opentag", (tag) => elements.push(tag));
  parser.write(xml).close();
  return elements;
}

describe("an OME-TIFF", () => {
  test.each<FuseOptions>([{}, { compression: "raw", block: [48, 32, 2] }, { block: 512 }])(
    "has the voxels of the N5 on every level, with %j",
    async (options) => {
      const { folder, output: path, size, files } = await packed("out.ome.tif", { levels: 3, ...options });
      expect([readdirSync(folder), files]).toEqual([["out.ome.tif"], 1]);
      for (const [index, full] of volumes.entries()) {
        const half = await readLevel(n5, { ...PLACES[index], level: 1 });
        for (const [level, wanted] of [full, half, await readLevel(n5, { ...PLACES[index], level: 2 })].entries()) {
          const pages = Array.from({ length: size[2] }, (_, z) => ({ path, level, page: index * size[2] + z }));
          expect(firstDifference(await readPages(pages), wanted), `level ${level}`).toBeUndefined();
        }
      }
    },
  );

  test("keeps every plane on each level, also where voxels are cubes", async () => {
    const cube = volume([36, 20, 4], "uint16", (x, y, z) => 4 * (1 + x + 40 * y + 1000 * z));
    const { output: path } = await packed("out.tif", {
      input: writeDataset(newFolder(), { views: [cube] }),
      levels: 2,
    });
    const half = await readPages([0, 1, 2, 3].map((page) => ({ path, page, level: 1 })));
    expect(firstDifference(half, shrink(cube, [2, 2, 1]))).toBeUndefined();
  });

  test("states its axes, calibration and channels, whatever characters they have", async () => {
    const file = readFileSync((await packed("a & b.ome.tiff")).output);
    const tags = firstTags(file);
    expect(file.toString("latin1", 0, 4)).toBe("II+\0");
    expect(tags).toMatchObject({ 282: 25000, 296: 3, 322: 256, 323: 256 });
    // Bio-Formats cannot parse those.
    expect(tags[270]).not.toContain("&#");
    const first = (wanted: string) => elementsOf(String(tags[270])).find(({ name }) => name === wanted)?.attributes;
    expect(first("Image")).toMatchObject({ Name: "a & b" });
    expect(first("Pixels")).toMatchObject({
      ...{ DimensionOrder: "XYZCT", Type: "uint16", SizeZ: "5", SizeC: "2", SizeT: "2" },
      ...{ PhysicalSizeX: "0.4", PhysicalSizeZ: "2", PhysicalSizeZUnit: "µm" },
    });
    expect(first("Channel")).toMatchObject({ Name: NAME, Color: String(0x00ff00ff) });
    expect(first("Plane")).toMatchObject({ PositionX: "4", PositionY: "-8", PositionZ: "4" });
  });
});

describe("a TIFF series", () => {
  test.each<FuseOptions>([{}, { compression: "gzip", block: [50, 33, 2], workers: 2 }])(
    "has a calibrated file for each plane of the N5, with %j",
    async (options) => {
      const { folder, output, files } = await packed("planes", { format: "tiff-series", ...options });
      expect([readdirSync(folder), files]).toEqual([["planes"], 20]);
      for (const [index, { channel, timepoint }] of PLACES.entries()) {
        const stack = join(output, `ch${channel}tp${timepoint}`);
        const pages = readdirSync(stack)
          .sort()
          .map((name) => ({ path: join(stack, name) }));
        expect(firstDifference(await readPages(pages), volumes[index])).toBeUndefined();
      }
      const tags = firstTags(readFileSync(join(output, "ch0tp0/z0004.tif")));
      expect(tags).toMatchObject({ 282: 2.5, 283: 2.5, 296: 1 });
      expect(tags[270]).toMatch(/^ImageJ=.*\nunit=micron\nspacing=2\nxorigin=-10\nyorigin=20\nzorigin=-2\n/s);
    },
  );

  test("puts planes of several strips together from tiles that the strips cut", async () => {
    const wide = noise([1700, 700, 1], "uint16", new Random(4), [1, 65535]);
    const dataset = writeDataset(newFolder(), { views: [wide], chunk: [512, 512, 1] });
    const { output } = await packed("planes", { input: dataset, format: "tiff-series" });
    expect(readdirSync(output).sort()).toEqual([".volfuse", "z0000.tif"]);
    expect(firstTags(readFileSync(join(output, "z0000.tif")))[278]).toBeLessThan(350);
    expect(firstDifference(await readPages([{ path: join(output, "z0000.tif") }]), wide)).toBeUndefined();
  });
});

describe("BigDataViewer's HDF5", () => {
  test.each<FuseOptions>([{}, { compression: "raw", block: [20, 17, 2] }])(
    "has the voxels of the N5 on every level, with %j",
    async (options) => {
      const { folder, output } = await packed("out.h5", { levels: 3, ...options });
      expect(readdirSync(folder).sort()).toEqual(["out.h5", "out.xml"]);
      for (const place of PLACES) {
        for (const level of [0, 1, 2]) {
          const found = await readDataset(output, `t0000${place.timepoint}/s0${place.channel}/${level}/cells`);
          expect(firstDifference(found, await readLevel(n5, { ...place, level }))).toBeUndefined();
        }
      }
      await withHdf5(output, (file) => {
        expect((file.get("s01") as Group).attrs.dataType.value).toBe("uint16");
        expect((file.get("s01/resolutions") as Dataset).to_array()).toEqual([
          [1, 1, 1],
          [2, 2, 1],
          [4, 4, 1],
        ]);
        expect(((file.get("s01/subdivisions") as Dataset).to_array() as unknown[])[0]).toEqual(
          options.block ?? [64, 64, 5],
        );
      });
    },
  );

  test("opens from its XML, where the views were", async () => {
    const { folder } = await packed("a b#&.xml", { format: "bdv-hdf5" });
    const { views } = await openDataset(join(folder, "a b#&.xml"));
    expect([...views[3].transform]).toEqual([1, 0, 0, 10, 0, 1, 0, -20, 0, 0, 5, 10]);
    expect(firstDifference(await views[3].read({ min: [0, 0, 0], size: views[3].size }), volumes[3])).toBeUndefined();
  });
});

test("the preview of each packed format is that of the N5", async () => {
  const picture = async (name: string, format?: FuseOptions["format"]): Promise<Buffer> => {
    const { preview } = await packed(name, { format, preview: join(newFolder(), "p.png") });
    return sharp(preview).raw().toBuffer();
  };
  const wanted = await picture("out.n5");
  for (const found of [await picture("out.h5"), await picture("out.tif"), await picture("out", "tiff-series")])
    expect(found.equals(wanted)).toBe(true);
});

test("the plan counts the files of the output, and the partial beside it", async () => {
  const output = join(newFolder(), "planes");
  const bytes = 4 * volumes[0].data.byteLength;
  expect(await reportPlan({ input, output, format: "tiff-series" })).toMatchObject({
    ...{ files: 20, uncompressedBytes: bytes, shard: undefined },
    partial: { path: `${output}.partial`, uncompressedBytes: bytes },
  });
});

test.each<[string, FuseOptions, RegExp]>([
  ["out.tif", { compression: "blosc" }, /blosc is not offered for ome-tiff.* gzip or raw/],
  ["out.h5", { compression: "zstd" }, /zstd is not offered for bdv-hdf5/],
  ["out.tif", { block: 100 }, /multiples of 16/],
  ["out.tif", { shard: 512 }, /no shards/],
  ["out", { format: "tiff-series", levels: 2 }, /no pyramid/],
  ["out.h5", { format: "ome-tiff" }, /is for --format bdv-hdf5/],
  ["out.ims", { levels: 2 }, /Imaris has a rule of its own/],
  ["", { output: "s3://bucket/out.h5" }, /bdv-hdf5 cannot be written to a bucket/],
])("%s with %j is refused before any work", async (name, options, message) => {
  const folder = newFolder();
  const refusal = { refused: true, message: expect.stringMatching(message) };
  await expect(fuse({ input, output: join(folder, name), ...options })).rejects.toMatchObject(refusal);
  expect(readdirSync(folder)).toEqual([]);
});
