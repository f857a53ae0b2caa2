// Arrays that zarr-python and tensorstore wrote: see fixtures/arrays/generate.py.
import { readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, it } from "vitest";
import { fuse } from "../../src/index.js";
import { readArray, readAsView, wrapArray } from "../support/arrays.js";
import { writeN5Array } from "../support/datasets.js";
import { readLevel } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { readJson, save, scratchFolders } from "../support/scratch.js";
import { bytesOf, firstDifference, noise, TYPE_NAMES, TYPES, type TypeName, volume } from "../support/volumes.js";

const ARRAYS = resolve("fixtures/arrays");
const NAMES = readdirSync(ARRAYS).filter((name) => /^(v2|v3|n5)-/.test(name));
const folder = scratchFolders();

function typeOfFixture(name: string): TypeName {
  if (name.startsWith("n5")) return readJson(ARRAYS, name, "attributes.json").dataType;
  if (name.startsWith("v3")) return readJson(ARRAYS, name, "zarr.json").data_type;
  return TYPE_NAMES.find((type) => readJson(ARRAYS, name, ".zarray").dtype.endsWith(TYPES[type].numpy)) as TypeName;
}

function wanted(name: string, channel = 0, timepoint = 0) {
  const type = typeOfFixture(name);
  return volume([21, 13, 5], type, (x, y, z) => {
    if (name.includes("hole") && x >= 16) return type === "float32" ? Number.NaN : 258;
    const n = Math.floor(x / 2) + 11 * y + 150 * z + 1000 * channel + 3000 * timepoint;
    return { uint8: n % 251, uint16: n + 250, int16: -n, uint32: n * 500009, float32: n / 4 - 9 }[type];
  });
}

describe("arrays of other writers", () => {
  it.each(NAMES)("%s", async (name) => {
    const found = await readAsView(folder(), join(ARRAYS, name), { indices: "0 0" });
    expect(firstDifference(found, wanted(name))).toBeUndefined();
  });

  it.each(["v2-volumes", "v3-sharded"])("indicies names the channel first, in %s", async (name) => {
    for (const [channel, timepoint] of [
      [2, 0],
      [0, 1],
      [1, 1],
      [2, 1],
    ]) {
      const found = await readAsView(folder(), join(ARRAYS, name), { indices: `${channel} ${timepoint}` });
      expect(firstDifference(found, wanted(name, channel, timepoint))).toBeUndefined();
    }
  });

  it.each([
    ["[]", /axis has size 2.*does not say which/],
    ["0 2", /time point axis has size 2.*index 2/],
    ["3 0", /channel axis has size 3.*index 3/],
    ["a b", /indicies/],
  ])("indicies=%s is refused where it names no volume", async (indices, message) => {
    await expect(readAsView(folder(), join(ARRAYS, "v2-volumes"), { indices })).rejects.toThrow(message);
  });

  // Fusion has its own way from chunks to voxels, which must know of byte order and fill values too.
  it.each(["v2-hole-big", "v3-hole-nan", "v2-raw-big", "v3-gzip-big", "v2-zlib-big"])("%s is fused", async (name) => {
    const scratch = folder();
    const { output } = await fuse({ input: wrapArray(scratch, join(ARRAYS, name)), output: join(scratch, "fused") });
    expect(firstDifference(await readLevel(output), wanted(name))).toBeUndefined();
  });
});

describe("N5 blocks", () => {
  it.each([false, true])("at the edge are read, padded: %s", async (padded) => {
    const source = noise([19, 11, 7], "uint16", new Random(41));
    const array = folder();
    writeN5Array(array, source, { chunk: [8, 4, 3], compression: "gzip", padded });
    expect(firstDifference(await readAsView(folder(), array), source)).toBeUndefined();
  });

  it("that are smaller than their place, or absent, are filled with zeros", async () => {
    const array = folder();
    const attributes = { dimensions: [6, 2, 1], blockSize: [3, 2, 1], dataType: "uint16", compressionType: "raw" };
    save(join(array, "attributes.json"), JSON.stringify(attributes));
    save(join(array, "0/0/0"), Buffer.from("0000000300000002000000010000000100010100", "hex"));
    expect([...(await readAsView(folder(), array)).data]).toEqual([1, 256, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
  });

  it("of five dimensions give each channel and time point, also where they are cut", async () => {
    const path = folder();
    const attributes = {
      dimensions: [2, 1, 1, 3, 2],
      blockSize: [2, 1, 1, 2, 2],
      dataType: "int8",
      compression: "raw",
    };
    save(join(path, "attributes.json"), JSON.stringify(attributes));
    const block = (channels: number, voxels: number[]): Buffer =>
      Buffer.concat([bytesOf(Uint32Array.of(5, 2, 1, 1, channels, 2), true), bytesOf(Int8Array.from(voxels))]);
    save(join(path, "0/0/0/0/0"), block(2, [0, 1, 10, 11, -100, -99, -90, -89]));
    save(join(path, "0/0/0/1/0"), block(1, [20, 21, -80, -79]));
    for (const timepoint of [0, 1]) {
      for (const channel of [0, 1, 2]) {
        const { data } = await readArray({ format: "n5", path, channel, timepoint });
        expect(data).toEqual(Int8Array.of(0, 1).map((x) => x + 10 * channel - 100 * timepoint));
      }
    }
  });

  it("of mode 1 carry a count before their voxels", async () => {
    const array = folder();
    writeN5Array(
      array,
      volume([2, 1, 1], "uint8", () => 0),
    );
    save(join(array, "0/0/0"), Buffer.concat([bytesOf(Uint32Array.of(0x10003, 2, 1, 1, 2), true), Buffer.of(7, 9)]));
    expect([...(await readAsView(folder(), array)).data]).toEqual([7, 9]);
  });
});
