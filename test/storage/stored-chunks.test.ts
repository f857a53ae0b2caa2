import { rmSync } from "node:fs";
import { join } from "node:path";
import { inflateSync } from "node:zlib";
import { expect, test } from "vitest";
import { zlibEncoder } from "../../src/storage/codecs/zlib.js";
import { ArrayWriter, type WrittenArray } from "../../src/storage/formats/array-writer.js";
import { rational } from "../../src/storage/tiff/writer.js";
import { StoredChunks } from "../../src/storage/zarr/stored-chunks.js";
import { Random } from "../support/random.js";
import { scratchFolders } from "../support/scratch.js";

const newFolder = scratchFolders();
const CELLS = { min: [0, 0, 0], size: [1, 1, 6] } as const;

/** One block of six planes, given in slabs of a size that has nothing to do with them. */
async function writePlanes(side: number, slabBytes: number) {
  const array: WrittenArray = {
    ...{ format: "zarr3", key: "0", dataType: "uint8", bigEndian: false, channel: 0, timepoint: 0 },
    ...{ size: [side, side, 6], blockSize: [side, side, 1], shardBlocks: [1, 1, 6], planesPerBlock: 6 },
    compression: { name: "gzip", level: 1, useZlib: true },
  };
  const plane = side * side;
  const random = new Random(side);
  // The second and third planes are empty, the fourth starts with zeros, and the block ends early.
  const voxels = Buffer.alloc(6 * plane).map(() => 256 * random.next());
  voxels.fill(0, plane, 3.5 * plane).fill(0, 4.5 * plane);
  const [root, keys] = [newFolder(), new Set<string>()];
  const destination = { root, temporary: () => join(root, "tmp"), onFile: (key: string) => keys.add(key) };
  const writer = new ArrayWriter(array, zlibEncoder(1), destination);
  const block = writer.begin([0, 0, 0]);
  for (let at = 0; at < 4.5 * plane; at += slabBytes) {
    const slab = voxels.subarray(at, at + slabBytes);
    if (slab.some(Boolean)) await block.write(slab);
    else block.skip(slab.length);
  }
  await block.end();
  await writer.finish();
  return { root, array, keys, planeAt: (z: number) => Buffer.from(voxels.subarray(z * plane, (z + 1) * plane)) };
}

test.each([
  [32, 6144],
  [32, 1500],
  [32, 77],
  [1500, 1_000_000],
])("planes of %i² that come in slabs of %i bytes are zlib streams of their own", async (side, slabBytes) => {
  const { root, array, keys, planeAt } = await writePlanes(side, slabBytes);
  const streams = new Map<number, Buffer[]>();
  for await (const { cell, bytes } of new StoredChunks(root, array, keys).copy(CELLS))
    streams.set(cell[2], [...(streams.get(cell[2]) ?? []), Buffer.from(bytes)]);
  expect([...streams.keys()]).toEqual([0, 3, 4]);
  for (const [z, pieces] of streams) expect(inflateSync(Buffer.concat(pieces)).equals(planeAt(z))).toBe(true);
});

test("a shard that has gone is not taken for an empty one", async () => {
  const { root, array, keys } = await writePlanes(32, 6144);
  rmSync(join(root, "0"), { recursive: true });
  await expect(new StoredChunks(root, array, keys).locate(CELLS).next()).rejects.toMatchObject({
    code: "CORRUPT_DATA",
  });
});

test.each([1, 2.5, 1 / 0.748, 1e4 / 0.1625, Math.PI, 1 / 7e3, 1e9])("a TIFF's fraction holds %f", (value) => {
  const terms = Buffer.from(rational(value).content as Uint8Array);
  expect(Math.abs(terms.readInt32LE(0) / terms.readInt32LE(4) / value - 1)).toBeLessThan(1e-12);
});
