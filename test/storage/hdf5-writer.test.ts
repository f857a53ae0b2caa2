import { join } from "node:path";
import { deflateSync } from "node:zlib";
import type { Dataset, Group } from "h5wasm/node";
import { expect, test } from "vitest";
import { openArray } from "../../src/storage/formats/array-formats.js";
import { addArray } from "../../src/storage/hdf5/writer/copy.js";
import { Hdf5Writer } from "../../src/storage/hdf5/writer/file.js";
import { createFile } from "../../src/storage/io/write.js";
import type { OutputFile } from "../../src/storage/store/store.js";
import { writeN5Array } from "../support/datasets.js";
import { readDataset, withHdf5 } from "../support/packed.js";
import { Random } from "../support/random.js";
import { scratchFolders } from "../support/scratch.js";
import { firstDifference, forEachVoxel, noise, TYPE_NAMES, volume } from "../support/volumes.js";

const newFolder = scratchFolders();

async function written(fill: (hdf5: Hdf5Writer, file: OutputFile) => unknown): Promise<string> {
  const path = join(newFolder(), "a.h5");
  const file = createFile(path, `${path}.tmp`);
  const hdf5 = new Hdf5Writer(file);
  await fill(hdf5, file);
  hdf5.finish();
  await file.commit();
  return path;
}

// A node holds 64 chunks, so these make one full node, two nodes, two full levels and three levels.
test.each([0, 1, 64, 65, 4096, 4097, 6000])("the library finds each of %i chunks", async (stored) => {
  const contentOf = (index: number): number =>
    index % 4 !== 3 && index - Math.floor(index / 4) < stored ? 40000 + index : 0;
  const path = await written((hdf5, file) => {
    const cells = hdf5.beginVolume("a/b", {
      size: [39, 40, 20],
      chunkSize: [2, 2, 1],
      dataType: "uint16",
      deflateLevel: 1,
    });
    forEachVoxel([20, 20, 20], (x, y, z, index) => {
      if (contentOf(index) === 0) return;
      const start = file.position;
      file.write(deflateSync(new Uint16Array(4).fill(contentOf(index)), { chunkSize: 64, memLevel: 1, windowBits: 9 }));
      cells.add([x, y, z], start);
    });
    cells.end();
  });
  const wanted = volume([39, 40, 20], "uint16", (x, y, z) => contentOf((x >> 1) + 20 * (y >> 1) + 400 * z));
  expect(firstDifference(await readDataset(path, "a/b"), wanted)).toBeUndefined();
});

test.each(TYPE_NAMES)("an N5 array of %s is copied, with chunks that are larger than it", async (type) => {
  const [folder, wanted] = [newFolder(), noise([19, 7, 5], type, new Random(1))];
  writeN5Array(folder, wanted, { chunk: [8, 16, 4] });
  const array = await openArray({ format: "n5", path: folder });
  const path = await written((hdf5, file) => addArray({ hdf5, file }, "copy", array, { deflateLevel: 1 }));
  const found = await readDataset(path, "copy");
  expect(found.data.constructor).toBe(wanted.data.constructor);
  expect(firstDifference(found, wanted)).toBeUndefined();
});

test("groups hold any number of members, and attributes text of any length", async () => {
  const names = Array.from({ length: 600 }, (_, i) => `é${i}`);
  const long = "µ".repeat(50_000);
  const path = await written((hdf5) => {
    for (const [i, name] of names.entries()) hdf5.addTable(`many/${name}`, { values: Int32Array.of(-i), shape: [1] });
    hdf5.addGroup("empty", { short: "µm", long, numbers: { values: Float64Array.of(0.1, 2), shape: [2] } });
  });
  await withHdf5(path, (file) => {
    expect(names.map((name) => ((file.get(`many/${name}`) as Dataset).value as Int32Array)[0])).toEqual(
      names.map((_, i) => 0 - i),
    );
    const empty = file.get("empty") as Group;
    expect(empty.keys()).toEqual([]);
    expect(["short", "long", "numbers"].map((name) => empty.attrs[name].value)).toEqual([
      "µm",
      long,
      Float64Array.of(0.1, 2),
    ]);
  });
});
