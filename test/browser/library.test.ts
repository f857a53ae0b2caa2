// The pool, the servers and the stores of the library in Chromium.
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Browser } from "playwright-core";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import * as library from "../../src/index.js";
import { launchBrowser, skipsBrowser } from "../support/browser.js";
import { writeDataset } from "../support/datasets.js";
import { saveTiff } from "../support/inputs.js";
import { ALLOWS_ALL, fusionDigest, inPage, libraryPage } from "../support/pages.js";
import { freePorts } from "../support/ports.js";
import { Random } from "../support/random.js";
import { save, scratchFolders, snapshot } from "../support/scratch.js";
import { shift } from "../support/transforms.js";
import { noise } from "../support/volumes.js";
import { serveFolder } from "../support/web.js";

const newFolder = scratchFolders();

/** Two tiles in N5, of 8 chunks each, and a TIFF that is longer than a first request. */
function writeInputs(): string {
  const [folder, random] = [newFolder(), new Random(3)];
  const views = [0, 40].map((x) => ({ ...noise([64, 64, 32], "uint16", random), transform: shift(x, 0, 0) }));
  writeDataset(folder, { views });
  saveTiff(join(folder, "stack.tif"), [noise([200, 200, 8], "uint16", random)]);
  return folder;
}

describe.skipIf(skipsBrowser)("in a browser", () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser?.close());

  it.each([false, true])("workers share one cache, and load each chunk once (isolated: %s)", async (isIsolated) => {
    const { url, asked } = await serveFolder(writeInputs(), { headers: ALLOWS_ALL });
    const facts = await inPage(
      await libraryPage(browser, isIsolated),
      async ({ configureFetchers, openDataset, fusedSource, fetcherStats }, input) => {
        configureFetchers({ threads: 3 });
        const dataset = await openDataset(input);
        const live = await fusedSource(dataset, { block: 16, ignoreZeros: false });
        const whole = { min: [0, 0, 0], size: live.size };
        const stop = new AbortController();
        const aborted = live.read({ ...whole, signal: stop.signal }).catch((reason) => reason);
        stop.abort("stopped");
        while (!live.peek(whole).complete) await new Promise((resolve) => setTimeout(resolve, 10));
        // The workers have loaded these chunks, and the page has them.
        const isCached = dataset.views.every((view) => view.peek({ min: [0, 0, 0], size: view.size }).complete);
        const { loads } = fetcherStats();
        await dataset.close();
        return { aborted: await aborted, isCached, loads, left: fetcherStats().cacheBytes };
      },
      `${url}/dataset.xml`,
    );
    expect(facts).toEqual({ aborted: "stopped", isCached: true, loads: 16 + 7 * 4 * 2, left: 0 });
    const chunks = asked.filter((request) => /s0\/\d/.test(request));
    expect(new Set(chunks).size).toBe(16);
    expect(chunks.length).toBe(16);
  });

  it("a blocked cross-origin request is named", async () => {
    const { url } = await serveFolder(writeInputs());
    const { code, message } = await inPage(await libraryPage(browser), fusionDigest, `${url}/dataset.xml`);
    expect(code).toBe("READ_FAILED");
    expect(message).toMatch(/dataset\.xml: .*blocks this cross-origin request.*Access-Control-Allow-Origin/);
  });

  it("a server that is down is not taken for a blocked request", async () => {
    const [port] = await freePorts(1);
    const { message } = await inPage(await libraryPage(browser), fusionDigest, `http://127.0.0.1:${port}/dataset.xml`);
    expect(message).toMatch(/cannot be reached.*that the server is running/);
  });

  it.each(["no ranges", "no length"] as const)("a server with %s serves N5, and is named for a TIFF", async (habit) => {
    const folder = writeInputs();
    const { url } = await serveFolder(folder, { habit, headers: ALLOWS_ALL });
    const page = await libraryPage(browser);
    const wanted = await fusionDigest(library, join(folder, "dataset.xml"));
    expect(await inPage(page, fusionDigest, `${url}/dataset.xml`)).toEqual(wanted);
    const { message } = await inPage(page, fusionDigest, `${url}/stack.tif`);
    expect(message).toMatch(/stack\.tif: .*the server ignores range requests/);
  });

  it("a server that refuses missing files serves a whole dataset, and a refused chunk never reads as zeros", async () => {
    const folder = writeInputs();
    const exists = (path = "") => Object.keys(snapshot(folder)).some((name) => `/${name}` === path);
    const { url } = await serveFolder(folder, {
      headers: ALLOWS_ALL,
      before: ({ url }) => (exists(url) ? undefined : 403),
    });
    const page = await libraryPage(browser);
    const wanted = await fusionDigest(library, join(folder, "dataset.xml"));
    expect(await inPage(page, fusionDigest, `${url}/dataset.xml`)).toEqual(wanted);
    rmSync(join(folder, "dataset.n5/setup1/timepoint0/s0/1/1/1"));
    expect((await inPage(page, fusionDigest, `${url}/dataset.xml`)).message).toMatch(/s0\/1\/1\/1: .*HTTP 403/);
  });

  it("a bucket is read without credentials", async () => {
    const folder = writeInputs();
    const root = newFolder();
    save(join(root, "public/stack.tif"), readFileSync(join(folder, "stack.tif")));
    const { url } = await serveFolder(root, { headers: ALLOWS_ALL });
    const input = `s3://public;endpoint=${encodeURIComponent(url)}/stack.tif`;
    const wanted = await fusionDigest(library, join(folder, "stack.tif"));
    expect(await inPage(await libraryPage(browser), fusionDigest, input)).toEqual(wanted);
  });

  it.each([0, 2])("the files that a user has picked are read through a store, with %i threads", async (threads) => {
    const folder = writeInputs();
    const page = await libraryPage(browser);
    await page.evaluate("document.body.innerHTML = '<input type=file webkitdirectory>'");
    await page.setInputFiles("input", folder);
    const [example] = /^const picked = .*?^};$/ms.exec(readFileSync("docs/library.md", "utf8")) ?? [];
    const store = `(() => { ${example} return store; })()`;
    await page.evaluate(`volfuse.configureFetchers({ threads: ${threads} })`);
    for (const name of ["dataset.xml", "stack.tif"]) {
      const found = await page.evaluate(`(${fusionDigest})(volfuse, "${name}", {}, { store: ${store} })`);
      expect(found).toEqual(await fusionDigest(library, join(folder, name)));
    }
  });

  it("a page that forbids workers gets the cause", async () => {
    const { url } = await serveFolder(writeInputs(), { headers: ALLOWS_ALL });
    const page = await libraryPage(browser, false, { "content-security-policy": "worker-src 'none'" });
    await page.evaluate("volfuse.configureFetchers({ threads: 1 })");
    expect((await inPage(page, fusionDigest, `${url}/dataset.xml`)).message).toMatch(/worker-src blob:/);
  });
});
