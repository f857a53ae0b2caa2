// Datasets in the stores of zarrita.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import FileSystemStore from "@zarrita/storage/fs";
import { afterEach, beforeAll, expect, it } from "vitest";
import { FetchStore } from "zarrita";
import * as library from "../../src/index.js";
import { writeDataset } from "../support/datasets.js";
import { saveTiff } from "../support/inputs.js";
import { fusionDigest } from "../support/pages.js";
import { Random } from "../support/random.js";
import { scratchFolders } from "../support/scratch.js";
import { shift } from "../support/transforms.js";
import { noise, volume } from "../support/volumes.js";
import { serveFolder } from "../support/web.js";

const newFolder = scratchFolders();
const INPUTS = ["dataset.xml", "shards.ome.zarr", "packed.xml", "stack.tif", "dark.tif", "small.tif"];
let folder: string;

beforeAll(async () => {
  const random = new Random(5);
  folder = newFolder();
  const views = [0, 70].map((x) => ({ ...noise([100, 90, 30], "uint16", random), transform: shift(x, 0, 0) }));
  const input = writeDataset(folder, { views });
  await library.fuse({ input, output: join(folder, "shards.ome.zarr"), block: 32, shard: 64, workers: 1 });
  await library.fuse({ input, output: join(folder, "packed.h5"), workers: 1 });
  saveTiff(join(folder, "stack.tif"), [noise([300, 300, 15], "uint16", random)]);
  saveTiff(join(folder, "dark.tif"), [volume([300, 300, 3], "uint16", (x, y, z) => Number(x + y + z === 600))]);
  saveTiff(join(folder, "small.tif"), [noise([9, 8, 2], "uint8", random)]);
});
afterEach(() => library.configureFetchers({ threads: 0 }));

function inMemory(): Map<string, Uint8Array> {
  const names = readdirSync(folder, { recursive: true, encoding: "utf8" });
  const files = names.filter((name) => statSync(join(folder, name)).isFile());
  return new Map(files.map((name) => [`/${name}`, readFileSync(join(folder, name))]));
}

const STORES = {
  map: async () => inMemory(),
  files: async () => new FileSystemStore(folder),
  fetch: async () => new FetchStore((await serveFolder(folder)).url),
};

it.each(
  Object.keys(STORES).flatMap((kind) => [0, 2].map((threads) => [kind as keyof typeof STORES, threads] as const)),
)("a store of the kind %s gives the voxels of the files, with %i threads", async (kind, threads) => {
  library.configureFetchers({ threads });
  const store = await STORES[kind]();
  for (const input of INPUTS) {
    const wanted = await fusionDigest(library, join(folder, input));
    expect(wanted.hashes).toBeDefined();
    expect({ input, ...(await fusionDigest(library, input, {}, { store })) }).toEqual({ input, ...wanted });
  }
  const matched = { matchIntensities: true };
  expect(await fusionDigest(library, "/dataset.xml", matched, { store })).toEqual(
    await fusionDigest(library, join(folder, "dataset.xml"), matched),
  );
});

it("the input may be a URL object", async () => {
  const path = join(folder, "dataset.xml");
  expect((await library.openDataset(pathToFileURL(path))).path).toBe(path);
});

it("an image may be the root of its store", async () => {
  const root = join(folder, "shards.ome.zarr");
  const found = await fusionDigest(library, "/", {}, { store: new FileSystemStore(root) });
  expect(found).toEqual(await fusionDigest(library, root));
});

it("a large file is read in ranges, and a shard without a search for its size", async () => {
  const { url, asked } = await serveFolder(folder);
  await fusionDigest(library, "stack.tif", {}, { store: new FetchStore(url) });
  expect(asked.filter((request) => request === "/stack.tif whole")).toEqual([]);
  await fusionDigest(library, "shards.ome.zarr", {}, { store: new FetchStore(url) });
  expect(asked.filter((request) => /\/c\/.* bytes=(\d+)-\1$/.test(request))).toEqual([]);
});

it.each([0, 1])("a store that fails is named with its cause, with %i threads", async (threads) => {
  library.configureFetchers({ threads });
  const files = inMemory();
  const get = (key: string) => (key.endsWith("/1/1/1") ? Promise.reject(new Error("token expired")) : files.get(key));
  const { code, message } = await fusionDigest(library, "dataset.xml", {}, { store: { get } });
  expect(code).toBe("READ_FAILED");
  expect(message).toMatch(/s0\/1\/1\/1: the store fails to give it \(token expired\)/);
});

it("what is no store, no path or not in the store is refused", async () => {
  await expect(library.openDataset("a.xml", { store: {} as never })).rejects.toThrow("with a method get");
  await expect(library.openDataset("https://a/b.xml", { store: new Map() })).rejects.toThrow("a path within it");
  await expect(library.openDataset("a.xml", { store: new Map() })).rejects.toMatchObject({ code: "MISSING_INPUT" });
});
