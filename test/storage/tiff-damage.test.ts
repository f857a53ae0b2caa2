import { readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { deflateSync } from "node:zlib";
import { describe, expect, it } from "vitest";
import { FuseError } from "../../src/base/errors.js";
import type { ChunkedArray } from "../../src/storage/array/chunked-array.js";
import { openTiffArray } from "../../src/storage/tiff/array.js";
import {
  buildTiff,
  digestOf,
  EXPECTED,
  FIXTURES,
  type PageSpec,
  readVoxels,
  seededRandom,
  type Tags,
  temporaryFiles,
} from "../support/tiff.js";

const { save, folder } = temporaryFiles();
const open = (path: string): Promise<ChunkedArray> => openTiffArray({ format: "tiff", path });
const page = (tags: Tags = {}, segment: Uint8Array = new Uint8Array(32)): PageSpec => ({
  width: 4,
  height: 4,
  segments: [segment],
  tags,
});
const ome = (sizes: string): string => `<OME><Image><Pixels DimensionOrder="XYZCT" ${sizes}/></Image></OME>`;

async function expectFailure(attempt: Promise<unknown>, path: string, code: string, words: string): Promise<void> {
  await expect(attempt).rejects.toMatchObject({ code, message: expect.stringContaining(words) });
  await expect(attempt).rejects.toThrow(path);
}

describe("opening", () => {
  it.each([
    ["jpeg2000", "JPEG 2000"],
    ["cmyk", "CMYK"],
    ["complex64", "complex"],
    ["no-axes", "which axis"],
  ])("refuses %s by name", async (name, words) => {
    const path = join(FIXTURES, `refused-${name}.tif`);
    await expectFailure(open(path), path, "UNSUPPORTED", words);
  });

  it.each<[string, Buffer, string]>([
    ["a directory loop", buildTiff([page(), page()], 8), "loop"],
    ["a directory past the end", buildTiff([page()], 9999), "a directory"],
    ["no pixels", buildTiff([page({ 256: [0] })]), "0 × 4 pixels"],
    ["an absurd size", buildTiff([page({ 256: [2 ** 32 - 1], 257: [2 ** 32 - 1] })]), "has 32 bytes"],
    ["an absurd compressed size", buildTiff([page({ 256: [20_000], 257: [20_000], 259: [8] })]), "has 32 bytes"],
    ["too few strips", buildTiff([page({ 278: [1] })]), "StripOffsets has 1 values"],

    ["missing last bytes", buildTiff([page(), page()]).subarray(0, -1), "its pixels"],
    [
      "an ImageJ stack that is cut short",
      buildTiff([page({ 270: "ImageJ=1\nimages=9\n" }, new Uint8Array(100))]),
      "9 planes",
    ],
    [
      "an ImageJ stack that does not add up",
      buildTiff([page({ 270: "ImageJ=1\nimages=3\nchannels=2\n" })]),
      "3 images",
    ],
    ["a short OME stack", buildTiff([page({ 270: ome('SizeZ="99999999999" SizeC="1" SizeT="1"') })]), "planes"],
    ["broken OME-XML", buildTiff([page({ 270: "<OME><Image>" })]), "well-formed"],
  ])("detects %s", async (_, bytes, words) => {
    const path = save(bytes);
    await expectFailure(open(path), path, "CORRUPT_DATA", words);
  });

  it.each<[string, PageSpec[], string]>([
    ["pages of two sizes", [page(), page({ 256: [3] })], "no stack"],
    ["a MetaMorph stack", [page({ 33629: [1, 2, 3] })], "MetaMorph"],
    ["an LSM stack", [page({ 34412: [1] }), page()], "Zeiss LSM"],
    ["a ScanImage stack", [page({ 305: "SI.VERSION" }), page()], "ScanImage"],
  ])("refuses %s", async (_, pages, words) => {
    const path = save(buildTiff(pages));
    await expectFailure(open(path), path, "UNSUPPORTED", words);
  });

  it("refuses a chain of 32-bit offsets in a file of more than 4 GiB", async () => {
    const path = save(buildTiff([page(), page()]));
    truncateSync(path, 2 ** 32 + 100);
    await expectFailure(open(path), path, "UNSUPPORTED", "BigTIFF");
  });

  it("reports a missing file", async () => {
    const path = join(folder, "absent.tif");
    await expectFailure(open(path), path, "MISSING_INPUT", "does not exist");
  });
});

describe("reading", () => {
  it.each<[string, number, Uint8Array]>([
    ["deflate that gives too much", 8, deflateSync(new Uint8Array(100_000))],
    ["deflate that gives too little", 8, deflateSync(new Uint8Array(31))],
    ["PackBits that gives too much", 32773, Uint8Array.of(257 - 33, 1)],
    ["PackBits that gives too little", 32773, Uint8Array.of(257 - 31, 1)],
    ["PackBits that ends in a literal", 32773, Uint8Array.of(31, 1, 2)],
    ["LZW with an undefined code", 5, Uint8Array.of(0x80, 0x7f, 0xff, 0xff)],
    ["LZW that gives too little", 5, Uint8Array.of(0x80, 0x00, 0x20, 0x20)],
    ["what is not zstd", 50000, new Uint8Array(20)],
  ])("fails on %s", async (_, compression, segment) => {
    const path = save(buildTiff([page({ 259: [compression] }, segment)]));
    await expectFailure(readVoxels(await open(path)), path, "CORRUPT_DATA", "strip 0 of plane 0");
  });

  it("fails on a file that was cut after it was opened", async () => {
    const path = save(buildTiff([page()]));
    const array = await open(path);
    truncateSync(path, 100);
    await expectFailure(readVoxels(array), path, "CORRUPT_DATA", "100 bytes");
  });
});

describe.each(Object.keys(EXPECTED).filter((name) => name.endsWith(".tif")))("%s", (name) => {
  const original = readFileSync(join(FIXTURES, name));

  /** The digest of the first view, or undefined if the file is refused as it should be. */
  async function outcomeOf(bytes: Uint8Array): Promise<string | undefined> {
    const path = save(bytes);
    try {
      const array = await open(path);
      expect(array.layout.loadBytes).toBeLessThan(2 ** 27);
      return digestOf(await readVoxels(array));
    } catch (error) {
      if (error instanceof FuseError && error.message.startsWith(path)) return undefined;
      throw error;
    }
  }

  it("gives the right voxels or a message when cut short, and voxels or a message when mutated", async () => {
    const random = seededRandom(original.length);
    for (let i = 0; i < 15; i++) {
      const outcome = await outcomeOf(original.subarray(0, random(original.length)));
      expect([undefined, EXPECTED[name].digests[0][0]]).toContain(outcome);
    }
    for (let i = 0; i < 80; i++) {
      const bytes = Uint8Array.from(original);
      const reach = i % 2 ? bytes.length : Math.min(300, bytes.length);
      for (let n = random(3); n >= 0; n--) bytes[random(reach)] = [0, 1, 255, random(256)][random(4)];
      await outcomeOf(bytes);
    }
  });
});
