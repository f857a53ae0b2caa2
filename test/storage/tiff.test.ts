import {
  closeSync,
  existsSync,
  ftruncateSync,
  openSync,
  readdirSync,
  readFileSync,
  statSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { describe, expect, it, vi } from "vitest";
import type { Voxels } from "../../src/base/data-type.js";
import type { ChunkedArray } from "../../src/storage/array/chunked-array.js";
import { Scratch } from "../../src/storage/bytes/scratch.js";
import { openTiffArray } from "../../src/storage/tiff/array.js";
import { openTiff } from "../../src/storage/tiff/file.js";
import { describeSeries } from "../../src/storage/tiff/series.js";
import {
  buildTiff,
  CORPUS,
  digestOf,
  EXPECTED,
  FIXTURES,
  pageOf,
  readVoxels,
  seededRandom,
  sumOf,
  temporaryFiles,
} from "../support/tiff.js";

vi.mock("sharp", () => {
  throw new Error("a TIFF must not load sharp");
});

const { save } = temporaryFiles();
const open = (path: string, channel = 0, timepoint = 0): Promise<ChunkedArray> =>
  openTiffArray({ format: "tiff", path, channel, timepoint });
const read = async (path: string, channel = 0): Promise<Voxels> => readVoxels(await open(path, channel));

describe("files written by tifffile", () => {
  it.each(Object.keys(EXPECTED).filter((name) => name.endsWith(".tif")))(
    "%s gives the voxels that were saved",
    async (name) => {
      const { size, dataType, digests } = EXPECTED[name];
      const path = join(FIXTURES, name);
      for (const [timepoint, channels] of digests.entries()) {
        for (const [channel, digest] of channels.entries()) {
          const array = await open(path, channel, timepoint);
          expect(array.layout).toMatchObject({ size, dataType, bigEndian: false });
          expect(digestOf(await readVoxels(array))).toBe(digest);
        }
      }
      await expect(open(path, digests[0].length)).rejects.toThrow("has no channel");
      await expect(open(path, 0, digests.length)).rejects.toThrow("has no channel");
    },
  );

  it.each([
    ["imagej-hyperstack.tif", { voxelSize: [0.25, 0.5, 1.5], unit: "µm" }],
    ["ctz.ome.tif", { voxelSize: [0.5, 0.5, 2], unit: "µm" }],
    ["raw-u8.tif", undefined],
    ["imagej-lut.tif", undefined],
    ["rgb.ome.tif", undefined],
  ])("%s has the calibration %o", async (name, calibration) => {
    expect((await describeSeries(join(FIXTURES, name)))[0]?.calibration).toEqual(
      calibration && { ...calibration, assumedAxes: [] },
    );
  });

  it("parses a hyperstack once for all its views, and again when it is replaced", async () => {
    const path = save(readFileSync(join(FIXTURES, "ctz.ome.tif")), "replaced.tif");
    expect(await openTiff(path)).toBe(await openTiff(path));
    save(readFileSync(join(FIXTURES, "raw-u8.tif")), "replaced.tif");
    expect((await open(path)).layout.dataType).toBe("uint8");
  });

  it.runIf(existsSync("/proc/self/fd"))("keeps no file open", async () => {
    const before = readdirSync("/proc/self/fd").length;
    for (let i = 0; i < 50; i++) await read(join(FIXTURES, "packbits.tif"));
    expect(readdirSync("/proc/self/fd").length).toBeLessThan(before + 10);
  });
});

describe("chunks", () => {
  it.each([
    { name: "one raw strip", size: [1001, 700, 2], rows: 700, chunkSize: [1001, 131, 2] },
    { name: "wide raw rows", size: [9001, 70, 1], rows: 3, chunkSize: [4096, 32, 1] },
    { name: "raw strips out of order", size: [9001, 70, 2], rows: 9, scattered: true, chunkSize: [4096, 32, 2] },
    { name: "small raw tiles", size: [1001, 700, 1], rows: 64, tile: 64, chunkSize: [384, 384, 1] },
    { name: "large raw tiles", size: [1100, 1100, 1], rows: 1024, tile: 1024, chunkSize: [1100, 120, 1] },
    { name: "small deflated strips", size: [1001, 700, 2], rows: 4, deflate: true, chunkSize: [1001, 132, 1] },
    { name: "deflated tiles", size: [1001, 700, 1], rows: 48, tile: 80, deflate: true, chunkSize: [400, 336, 1] },
    { name: "small planes", size: [100, 90, 40], rows: 90, deflate: true, chunkSize: [100, 90, 15] },
  ])("cover a stack of $name", async ({ size: [width, height, depth], rows, tile, deflate, scattered, chunkSize }) => {
    const random = seededRandom(width);
    const voxels = new Uint16Array(width * height * depth).map(() => random(65536));
    const pages = Array.from({ length: depth }, (_, z) => {
      const page = pageOf(voxels.subarray(z * width * height, (z + 1) * width * height), width, rows, deflate, tile);
      return scattered
        ? { ...page, segments: page.segments.map((each) => Buffer.concat([each, Buffer.alloc(3)])) }
        : page;
    });
    const array = await open(save(buildTiff(pages)));
    expect(array.layout.chunkSize).toEqual(chunkSize);
    expect(array.layout.loadBytes).toBeLessThan(2 * 2 ** 20);
    expect(digestOf(await readVoxels(array))).toBe(digestOf(voxels));
  });

  it("reach the last voxel of a 9 GB ImageJ stack with one directory", async () => {
    const [width, height, depth] = [40_000, 40_000, 3];
    const tags = { 270: `ImageJ=1.54f\nimages=${depth}\nslices=${depth}\n`, 279: [2 * width * height] };
    const path = save(buildTiff([{ width, height, segments: [new Uint8Array(0)], tags }]));
    const end = statSync(path).size + 2 * width * height * depth;
    const descriptor = openSync(path, "r+");
    ftruncateSync(descriptor, end);
    writeSync(descriptor, Uint8Array.of(7, 9), 0, 2, end - 2);
    closeSync(descriptor);
    const { layout, readChunk } = await open(path);
    expect(layout.size).toEqual([width, height, depth]);
    expect(layout.loadBytes).toBeLessThan(2 ** 20);
    const [x, y, z] = [width, height, depth].map((extent, axis) => Math.ceil(extent / layout.chunkSize[axis]) - 1);
    expect([...((await readChunk([x, y, z], new Scratch()))?.subarray(-3) ?? [])]).toEqual([0, 7, 9]);
  });
});

describe("page order", () => {
  const pages = (count: number, description: string): string =>
    save(
      buildTiff(
        Array.from({ length: count }, (_, i) => ({ ...pageOf(Uint16Array.of(i), 1, 1), tags: { 270: description } })),
      ),
    );

  it("follows the directories where an ImageJ description is borrowed for scattered pages", async () => {
    expect([...(await read(pages(6, "ImageJ=\nimages=6\nchannels=2\nslices=3\n"), 1))]).toEqual([1, 3, 5]);
  });

  it("follows the TiffData of OME", async () => {
    const data =
      '<TiffData IFD="2" PlaneCount="2"/><TiffData IFD="1" FirstC="1"/><TiffData IFD="0" FirstC="1" FirstZ="1"/>';
    const path = pages(
      4,
      `<OME><Image><Pixels DimensionOrder="XYZCT" SizeZ="2" SizeC="2" SizeT="1">${data}</Pixels></Image></OME>`,
    );
    expect([...(await read(path, 0)), ...(await read(path, 1))]).toEqual([2, 3, 1, 0]);
  });
});

describe.skipIf(!existsSync(join(CORPUS, "tiff")))("the public corpus", () => {
  const file = (name: string): string => join(CORPUS, "tiff", name);

  it.each([
    ["bigtiff/bigtiff/BigTIFF.tif", 3, 819918],
    ["bigtiff/bigtiff/BigTIFFLong.tif", 3, 819918],
    ["bigtiff/bigtiff/BigTIFFMotorola.tif", 3, 819918],
    ["bigtiff/seq/seq-1c-8b-bigtiff-20f3db0c.tiff", 1, 32640],
    ["bigtiff/seq/seq-1c-8b-tiled-bigtiff-20f3db0c.tiff", 1, 32640],
    ["bigtiff/seq/seq-1c-8b-bigendian-20f3db0c.tiff", 1, 32640],
    ["imagej-lightsheet/volume--C00--T00000.tif", 1, 65258185],
    ["ome-z-series/z-series.ome.tif", 1, 17435618],
    ["ome-z-series/multi-channel-z-series.ome.tif", 3, 51894749],
    ["mist-5x5/ImageName_t01_p01.tif", 1, 13001514],
    ["mist-5x5/ImageName_t01_p04.tif", 1, 12883846],
  ])("%s has its known sum", async (name, channels, sum) => {
    let total = 0;
    for (let channel = 0; channel < channels; channel++) total += sumOf(await read(file(name), channel));
    expect(total).toBe(sum);
  });

  it.each(["deflate", "lzw", "zstd", "lzw_tiled", "lzw_planar"])(
    "shapes_%s equals the uncompressed picture",
    async (name) => {
      for (const channel of [0, 1, 2]) {
        const plain = await read(file("codec-variants/shapes_uncompressed.tif"), channel);
        expect(await read(file(`codec-variants/shapes_${name}.tif`), channel)).toEqual(plain);
      }
    },
  );
});
