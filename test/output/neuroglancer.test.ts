// Our outputs in the real Neuroglancer. `npm ci --prefix test/neuroglancer --ignore-scripts` installs it.
import { existsSync, readFileSync } from "node:fs";
import { extname, join, resolve } from "node:path";
import type { Browser } from "playwright-core";
import { build } from "vite";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { fuse } from "../../src/index.js";
import { isBrowserRequired, launchBrowser, skipsBrowser } from "../support/browser.js";
import { runCli } from "../support/cli.js";
import { writeDataset } from "../support/datasets.js";
import { omeAttributes } from "../support/outputs.js";
import { scratchFolders } from "../support/scratch.js";
import { volume } from "../support/volumes.js";
import { serveFolder } from "../support/web.js";

const ROOT = resolve("test/neuroglancer");
const isInstalled = existsSync(join(ROOT, "node_modules"));
const newFolder = scratchFolders();

describe.skipIf(skipsBrowser || (!isInstalled && !isBrowserRequired))("Neuroglancer", () => {
  let [browser, site, input] = [] as unknown as [Browser, string, string];

  beforeAll(async () => {
    site = newFolder();
    // Three of its icons are in no release of their package on npm.
    const withoutIcons = {
      name: "without-icons",
      enforce: "pre" as const,
      resolveId: (id: string) => (id.startsWith("ikonate/") ? "\0icon" : undefined),
      load: (id: string) => (id === "\0icon" ? 'export default "<svg></svg>"' : undefined),
    };
    await build({
      ...{ root: ROOT, configFile: false, logLevel: "error", plugins: [withoutIcons], worker: { format: "es" } },
      build: { outDir: site, minify: false, assetsInlineLimit: 0 },
    });
    const views = [0, 1, 2, 3].map((setup) => ({
      ...volume([40, 30, 10], "uint16", (x, y) => 100 * (setup >> 1) + x + y),
      ...{ transform: [1, 0, 0, 30 * (setup % 2), 0, 1, 0, 0, 0, 0, 4, 0], tile: setup % 2, channel: setup >> 1 },
    }));
    input = writeDataset(newFolder(), { views, voxelSize: [0.5, 0.5, 2], channelNames: { 0: "DAPI", 1: "GFP" } });
    browser = await launchBrowser("--use-angle=swiftshader", "--enable-unsafe-swiftshader");
  }, 180_000);
  afterAll(() => browser?.close());

  /** What Neuroglancer makes of a source. Axes are by name, with the size and the voxel size in micrometers. */
  async function open(scheme: string, path: string) {
    const { url } = await serveFolder(site);
    const page = await browser.newPage();
    await page.route(/\/(assets\/|index\.html)/, (route) => {
      const file = join(site, new URL(route.request().url()).pathname);
      const contentType = { ".html": "text/html", ".css": "text/css", ".js": "text/javascript" }[extname(file)];
      return route.fulfill({ contentType, body: readFileSync(file) });
    });
    const state = { layers: [{ type: "image", name: "fused", source: `${scheme}://${url}/${path}` }] };
    await page.goto(`${url}/index.html#!${encodeURIComponent(JSON.stringify(state))}`);
    const loaded = "window.viewer?.layerManager.managedLayers[0]?.layer?.dataSources[0].loadState";
    await page.waitForFunction(loaded);
    const facts = await page.evaluate(`(({ error, dataSource }) => {
      if (error) throw error;
      const { names, units, scales, bounds } = dataSource.modelTransform.outputSpace;
      const axes = names.map((name, i) => [name, [bounds.upperBounds[i] - bounds.lowerBounds[i], scales[i], units[i]]]);
      const channels = dataSource.channelMetadata?.channels.map((each) => ({ ...each, color: [...each.color] }));
      return { axes: Object.fromEntries(axes), channels };
    })(${loaded})`);
    await page.close();
    return facts as { axes: Record<string, [number, number, string]>; channels?: unknown[] };
  }

  const length = (size: number, micrometers: number) => [
    expect.closeTo(size),
    expect.closeTo(micrometers / 1e6, 12),
    "m",
  ];
  const SPACE = { x: length(70, 0.5), y: length(30, 0.5), z: length(10, 2) };

  it.each(["ome-zarr", "ome-zarr-0.4"] as const)("opens %s with its channels", async (format) => {
    const { output } = await fuse({ input, output: join(site, format), format, levels: 2 });
    const { axes, channels } = await open("zarr", format);
    expect(axes).toMatchObject({ ...SPACE, "c'": [2, 1, ""] });
    const windows = omeAttributes(output).omero.channels.map(({ window }) => [window.start, window.end]);
    expect(channels).toMatchObject([
      { label: "DAPI", color: [0, 1, 0], range: windows[0] },
      { label: "GFP", color: [1, 0, 1], range: windows[1] },
    ]);
  });

  it.each([
    ["n5", ["ch0tp0", "ch1tp0"]],
    ["bdv-n5", ["setup0/timepoint0", "setup1/timepoint0"]],
  ] as const)("opens each channel of %s", async (format, groups) => {
    await fuse({ input, output: join(site, `${format}.n5`), format, levels: 2 });
    for (const group of groups) expect((await open("n5", `${format}.n5/${group}`)).axes).toEqual(SPACE);
  });

  it.each([
    ["ch1tp0", []],
    ["setup1/timepoint0", ["--bdv", "-xo", "container.xml"]],
  ])("opens %s of a container in N5", async (group, more) => {
    const name = `container-${more.length}.n5`;
    const args = ["-x", input, "-o", name, "-s", "N5", "--preserveAnisotropy", "-ds", "1,1,1", "-ds", "2,2,1", ...more];
    expect(runCli(["create-fusion-container", ...args], { cwd: site }).status).toBe(0);
    const { x, y, z } = (await open("n5", `${name}/${group}`)).axes;
    expect([x, y, z.slice(1)]).toEqual([SPACE.x, SPACE.y, SPACE.z.slice(1)]);
  });
});
