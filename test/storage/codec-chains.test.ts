// Seeded random codec chains that zarr-python and tensorstore wrote: see fixtures/codec-chains/generate.py.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, it } from "vitest";
import { fuse } from "../../src/index.js";
import { voxelsOf } from "../support/inputs.js";
import { readLevel } from "../support/outputs.js";
import { save, scratchFolders } from "../support/scratch.js";

const newFolder = scratchFolders();
const ARRAYS = JSON.parse(gunzipSync(readFileSync("fixtures/codec-chains/arrays.json.gz")).toString());

function unpack({ files }): string {
  const folder = join(newFolder(), "a.zarr");
  for (const [name, text] of Object.entries<string>(files)) save(join(folder, name), Buffer.from(text, "base64"));
  return folder;
}

function wanted({ shape, type }) {
  const data = Array.from({ length: shape[0] * shape[1] * shape[2] }, (_, i) => {
    const count = (i * i * 37 + i * 11) % (/int8/.test(type) ? 120 : 2000);
    return (count - (type.startsWith("u") ? 0 : 60)) / (type.startsWith("f") ? 4 : 1);
  });
  return { size: shape.toReversed(), data };
}

const metadataOf = ({ files }): string => atob(files["zarr.json"] ?? files[".zarray"]).replace(/\s+/g, "");

it("every chain is read as its writer reads it", async () => {
  expect(ARRAYS.length).toBeGreaterThanOrEqual(300);
  for (const array of ARRAYS)
    expect.soft(await voxelsOf(unpack(array)).catch(String), metadataOf(array)).toEqual([wanted(array)]);
});

it("a fusion copies the same voxels", async () => {
  for (const array of ARRAYS.filter((_, i) => i % 23 === 0)) {
    const { output } = await fuse({ input: unpack(array), output: join(newFolder(), "fused.zarr"), workers: 1 });
    expect([...(await readLevel(output)).data], metadataOf(array)).toEqual(wanted(array).data);
  }
});

function withMetadata(change: object): string {
  const metadata = {
    ...{ zarr_format: 3, node_type: "array", shape: [1, 1, 2], data_type: "float16", fill_value: 0 },
    chunk_grid: { name: "regular", configuration: { chunk_shape: [1, 1, 2] } },
    chunk_key_encoding: { name: "default" },
    codecs: [{ name: "bytes", configuration: { endian: "little" } }],
  };
  return unpack({ files: { "zarr.json": btoa(JSON.stringify({ ...metadata, ...change })) } });
}

it.each([
  [{ future: { must_understand: true } }, /future/],
  [{ future: { name: "x" } }, /future/],
  [{ chunk_grid: { name: "rectilinear", configuration: {} } }, /"rectilinear" chunk grid is not supported/],
  [{ data_type: "bfloat16" }, /bfloat16/],
])("%j is refused by name", async (change, message) => {
  await expect(voxelsOf(withMetadata(change))).rejects.toThrow(message);
});

it.each([
  [{ future: { must_understand: false } }, 0],
  [{ fill_value: "0x7e00" }, Number.NaN],
  [{ fill_value: "0x3e00" }, 1.5],
])("%j is read", async (change, fill) => {
  expect(await voxelsOf(withMetadata(change))).toEqual([{ size: [2, 1, 1], data: [fill, fill] }]);
});
