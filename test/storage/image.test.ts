import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import type { ChunkedArray } from "../../src/storage/array/chunked-array.js";
import { openImageArray } from "../../src/storage/picture/array.js";
import { digestOf, EXPECTED, FIXTURES, readVoxels, temporaryFiles } from "../support/tiff.js";

const { save } = temporaryFiles();
const open = (path: string, channel = 0): Promise<ChunkedArray> => openImageArray({ format: "image", path, channel });

it.each(Object.keys(EXPECTED).filter((name) => !name.includes(".tif")))("%s gives its stored values", async (name) => {
  const { size, dataType, digests } = EXPECTED[name];
  for (const [channel, digest] of digests[0].entries()) {
    const array = await open(join(FIXTURES, name), channel);
    expect(array.layout).toMatchObject({ size, dataType });
    expect(digestOf(await readVoxels(array))).toBe(digest);
  }
  await expect(open(join(FIXTURES, name), digests[0].length)).rejects.toThrow("has no channel");
});

it.each(["grey16.png", "palette.png", "grey.jpg", "progressive.jpg"])("%s cut short is an error", async (name) => {
  const bytes = readFileSync(join(FIXTURES, name));
  for (let length = 0; length < bytes.length - 20; length += 13) {
    const path = save(bytes.subarray(0, length));
    await expect(open(path).then(readVoxels)).rejects.toMatchObject({
      code: "CORRUPT_DATA",
      message: expect.stringContaining(path),
    });
  }
});

it("detects a changed byte among the pixels of a PNG", async () => {
  const bytes = readFileSync(join(FIXTURES, "grey16.png"));
  bytes[bytes.length - 100] ^= 1;
  await expect(open(save(bytes)).then(readVoxels)).rejects.toMatchObject({ code: "CORRUPT_DATA" });
});

it("refuses a size that the file cannot hold before decoding", async () => {
  const bytes = readFileSync(join(FIXTURES, "grey8.png"));
  bytes.writeUInt32BE(30_000, 16);
  bytes.writeUInt32BE(30_000, 20);
  await expect(open(save(bytes))).rejects.toThrow("claims 30000 × 30000 pixels");
});

it("refuses CMYK by name", async () => {
  await expect(open(join(FIXTURES, "refused-cmyk.jpg"))).rejects.toMatchObject({
    code: "UNSUPPORTED",
    message: expect.stringContaining("CMYK"),
  });
});

it("leaves the settings of sharp, which are the host program's, as they are", async () => {
  const { default: sharp } = await import("sharp");
  sharp.concurrency(3);
  sharp.cache({ memory: 70 });
  await readVoxels(await open(join(FIXTURES, "grey8.png")));
  expect([sharp.concurrency(), sharp.cache().memory.max]).toEqual([3, 70]);
});

it.each<[string, (file: Buffer, scan: number) => Buffer]>([
  ["odd scan parameters", (file, scan) => file.fill(0, scan + 7, scan + 10)],
  ["JFIF revision 2", (file) => file.fill(2, 11, 12)],
  ["padding after a segment", (file) => Buffer.concat([file.subarray(0, 20), Buffer.alloc(5), file.subarray(20)])],
])("reads a JPEG with %s like a clean one, and still finds its damage", async (_, change) => {
  const clean = readFileSync(join(FIXTURES, "grey.jpg"));
  const odd = change(Buffer.from(clean), clean.indexOf(Buffer.of(0xff, 0xda)));
  const read = async (bytes: Buffer) => readVoxels(await open(save(bytes)));
  expect(await read(odd)).toEqual(await read(clean));
  await expect(read(odd.subarray(0, -200))).rejects.toMatchObject({ code: "CORRUPT_DATA" });
});
