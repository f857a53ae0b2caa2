// The built package in the bundlers that users have. `npm ci --prefix examples/viv --ignore-scripts` installs the example.
import { cpSync, existsSync, mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import * as esbuild from "esbuild";
import type { Browser } from "playwright-core";
import { PNG } from "pngjs";
import * as vite from "vite";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import * as library from "../../src/index.js";
import { isBrowserRequired, launchBrowser, skipsBrowser } from "../support/browser.js";
import { writeDataset } from "../support/datasets.js";
import { ALLOWS_ALL, fusionDigest, inPage, serveSite } from "../support/pages.js";
import { save, scratchFolders } from "../support/scratch.js";
import { shift } from "../support/transforms.js";
import { volume } from "../support/volumes.js";
import { serveFolder } from "../support/web.js";

const EXAMPLE = resolve("examples/viv");
const newFolder = scratchFolders();

/** Two tiles that overlap from x = 300 to 500. The first channel is bright on the left, and the second on the right. */
function writeTiles(folder: string): string {
  const views = [0, 1, 2, 3].map((setup) => {
    const [tile, channel] = [setup % 2, setup >> 1];
    const value = (z: number) => (z % 5 === 0 ? 1 : tile === channel ? 1000 : 200);
    return {
      ...volume([500, 600, 6], "uint16", (_x, _y, z) => value(z)),
      transform: shift(300 * tile, 0, 0),
      tile,
      channel,
    };
  });
  return writeDataset(folder, { views, chunk: [128, 128, 6], compression: "gzip" });
}

/** A project that has the package, and nothing else. */
function newProject(): string {
  const root = newFolder();
  mkdirSync(join(root, "node_modules/volfuse"), { recursive: true });
  for (const name of ["package.json", "dist/browser"])
    cpSync(name, join(root, "node_modules/volfuse", name), { recursive: true });
  save(join(root, "package.json"), "{}");
  save(join(root, "index.html"), '<script type="module" src="./main.js"></script>');
  save(join(root, "main.js"), 'import * as volfuse from "volfuse"; window.volfuse = volfuse;');
  return root;
}

describe.skipIf(skipsBrowser)("the package", () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchBrowser("--use-angle=swiftshader", "--enable-unsafe-swiftshader");
  });
  afterAll(() => browser?.close());

  /** Each makes a site of a project, with what lies in its folder `public`. */
  const SITES: Record<string, (root: string) => Promise<string>> = {
    async esbuild(root) {
      await esbuild.build({ entryPoints: [join(root, "main.js")], bundle: true, outdir: join(root, "public") });
      cpSync(join(root, "index.html"), join(root, "public/index.html"));
      return serveSite(join(root, "public"));
    },
    async "vite build"(root) {
      await vite.build({ root, configFile: false, logLevel: "error" });
      return serveSite(join(root, "dist"));
    },
    async "vite dev"(root) {
      const server = await vite.createServer({
        root,
        configFile: false,
        logLevel: "error",
        server: { host: "127.0.0.1" },
      });
      onTestFinished(() => server.close());
      return (await server.listen()).resolvedUrls?.local[0] ?? "";
    },
  };

  it.each(Object.keys(SITES))("works through %s without settings, on a dataset beside the page", async (name) => {
    const root = newProject();
    const wanted = await fusionDigest(library, writeTiles(join(root, "public/data")));
    const page = await browser.newPage();
    await page.goto(await SITES[name](root));
    await page.waitForFunction("window.volfuse");
    for (const threads of [0, 2]) {
      await page.evaluate(`volfuse.configureFetchers({ threads: ${threads} })`);
      expect(await inPage(page, fusionDigest, "data/dataset.xml")).toEqual(wanted);
    }
    expect(await inPage(page, fusionDigest, "data/other.xml")).toMatchObject({ code: "MISSING_INPUT" });
    await page.close();
  });

  it.skipIf(!existsSync(join(EXAMPLE, "node_modules")) && !isBrowserRequired)(
    "shows a fusion through Viv",
    async () => {
      const [site, data] = [newFolder(), newFolder()];
      await vite.build({ root: EXAMPLE, configFile: false, logLevel: "error", build: { outDir: site, minify: false } });
      const source = await library.fusedSource(await library.openDataset(writeTiles(data)), { channel: "all" });
      const colours = source.channelColors.map((hex) => [...Buffer.from(hex, "hex")]);
      const page = await browser.newPage({ viewport: { width: 800, height: 600 } });
      const { url } = await serveFolder(data, { headers: ALLOWS_ALL });
      await page.goto(`${await serveSite(site)}/?dataset=${url}/dataset.xml`);
      // In the middle of the overlap both tiles weigh the same.
      const shares = [
        [100, 1, 0.2],
        [400, 0.6, 0.6],
        [700, 0.2, 1],
      ];
      const wanted = shares.flatMap(([, a, b]) =>
        colours[0].map((_, i) => Math.min(255, a * colours[0][i] + b * colours[1][i])),
      );
      const worstError = async (): Promise<number> => {
        const { data: pixels } = PNG.sync.read(await page.screenshot());
        const found = shares.flatMap(([x]) => [...pixels.subarray(4 * (300 * 800 + x)).subarray(0, 3)]);
        return Math.max(...found.map((value, i) => Math.abs(value - wanted[i])));
      };
      await expect.poll(worstError, { timeout: 60_000 }).toBeLessThanOrEqual(1);
    },
  );
});
