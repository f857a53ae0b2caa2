// The library in Chromium gives the voxels that it gives in Node, which other tests judge.
import { existsSync, readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Browser } from "playwright-core";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import * as library from "../../src/index.js";
import { launchBrowser, skipsBrowser } from "../support/browser.js";
import { writeDataset } from "../support/datasets.js";
import { gridOf, tileOf, waves, writeTiff } from "../support/lighting.js";
import { ALLOWS_ALL, fusionDigest, inPage, libraryPage } from "../support/pages.js";
import { scratchFolders } from "../support/scratch.js";
import { volume } from "../support/volumes.js";
import { serveFolder } from "../support/web.js";

const newFolder = scratchFolders();
const PUBLIC = resolve("../shared");
const INPUT = /(\.(xml|tiff?|ims|czi|nd2|lif|zarr|n5)|TileConfiguration[^/]*\.txt)$/;
const FOLDER_OF_ARRAYS = /\.(zarr|n5)\//;

function inputsIn(root: string, ...folders: string[]): string[] {
  const names = folders.flatMap((folder) =>
    readdirSync(join(root, folder), { recursive: true, encoding: "utf8" }).map((name) => `${folder}/${name}`),
  );
  return names.filter((name) => INPUT.test(name) && !FOLDER_OF_ARRAYS.test(name));
}

describe.skipIf(skipsBrowser)("in a browser", () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser?.close());

  /** Returns how many of the inputs were fused. The others must be refused alike, or need a package of Node's. */
  async function compare(root: string, inputs: string[], threads: number): Promise<number> {
    const { url } = await serveFolder(root, { headers: ALLOWS_ALL });
    const page = await libraryPage(browser);
    await inPage(page, async ({ configureFetchers }, count) => configureFetchers({ threads: count }), threads);
    let fused = 0;
    for (const name of inputs) {
      const input = `${url}/${name.split("/").map(encodeURIComponent).join("/")}`;
      const [found, wanted] = await Promise.all([inPage(page, fusionDigest, input), fusionDigest(library, input)]);
      if (/package (sharp|jpegxr) is needed/.test(found.message)) continue;
      expect.soft({ name, ...found, message: found.code && wanted.code ? "" : found.message }).toEqual({
        ...{ name, ...wanted },
        message: wanted.code && "",
      });
      if (found.hashes) fused++;
    }
    await page.close();
    return fused;
  }

  it("every format and codec of the fixtures gives Node's voxels", async () => {
    const arrays = readdirSync("fixtures/arrays").filter((name) => /^(n5|v\d)-/.test(name));
    const inputs = [...inputsIn("fixtures", "cases", "tiff", "loaders"), ...arrays.map((name) => `arrays/${name}`)];
    expect(await compare(resolve("fixtures"), inputs, 0)).toBeGreaterThan(100);
  });

  it.skipIf(!existsSync(PUBLIC))(
    "the public files give Node's voxels",
    async () => {
      const inputs = inputsIn(PUBLIC, "vendor", "corpus/spimdata", "corpus/tileconfig");
      // All of them take a few minutes.
      const isQuick = (name: string, i: number) =>
        i % 4 === 0 && !/\.tiff?$/.test(name) && statSync(join(PUBLIC, name)).size < 2 ** 21;
      const sample = process.env.VOLFUSE_ALL_FILES ? inputs : inputs.filter(isQuick);
      expect(await compare(PUBLIC, sample, 2)).toBeGreaterThan(5);
    },
    400_000,
  );

  const settings = [
    { threads: 0, isIsolated: false, cacheBytes: 2 ** 28 },
    { threads: 2, isIsolated: false, cacheBytes: 2 ** 28 },
    { threads: 2, isIsolated: true, cacheBytes: 2 ** 28 },
    { threads: 3, isIsolated: false, cacheBytes: 100_000 },
  ];
  it.each(settings)("every kind of fusion gives Node's voxels with %j", async ({ isIsolated, ...fetchers }) => {
    const [folder, image] = [newFolder(), waves(1)];
    const views = gridOf(2, 2, 50).map((at, i) => tileOf(image, at, [70, 70, 20], (value) => value * (1 + i / 10)));
    const xml = writeDataset(folder, { views, compression: "gzip", pyramid: [[2, 2, 1]] });
    writeTiff(
      join(folder, "flat.tif"),
      volume([70, 70, 1], "uint16", (x) => 1000 - 3 * x),
    );
    await library.fuse({ input: xml, output: join(folder, "shards.ome.zarr"), block: 32, shard: 64, workers: 1 });
    await library.fuse({ input: xml, output: join(folder, "packed.h5"), workers: 1 });
    const { url } = await serveFolder(folder, { headers: ALLOWS_ALL });
    const golden = (await serveFolder(resolve("fixtures/golden"), { headers: ALLOWS_ALL })).url;
    const cases: [string, object][] = [
      [`${url}/dataset.xml`, { block: 24 }],
      [`${url}/dataset.xml`, { fusion: "blend-content", dtype: "float32" }],
      [`${url}/dataset.xml`, { matchIntensities: true, flatField: `${url}/flat.tif` }],
      [`${url}/dataset.xml`, { downsample: 3 }],
      [`${url}/shards.ome.zarr`, {}],
      [`${url}/packed.xml`, {}],
      [`${golden}/multiview/dataset.xml`, { dtype: "float32" }],
      [`${golden}/nonrigid-multiview/dataset.xml`, { nonRigid: "beads", dtype: "float32" }],
    ];
    const page = await libraryPage(browser, isIsolated);
    await inPage(page, async ({ configureFetchers }, options) => configureFetchers(options), fetchers);
    for (const [input, options] of cases) {
      const wanted = await fusionDigest(library, input, options);
      expect(wanted.message).toBeUndefined();
      expect(await inPage(page, fusionDigest, input, options)).toEqual(wanted);
    }
    expect(page.workers().length).toBe(fetchers.threads);
    expect(await page.evaluate("[typeof SharedArrayBuffer, typeof Buffer, typeof process]")).toEqual([
      isIsolated ? "function" : "undefined",
      "undefined",
      "undefined",
    ]);
    await page.close();
  });
});
