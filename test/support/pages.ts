// Pages that use the library in a real browser.
import { existsSync, readFileSync, statSync } from "node:fs";
import { extname, join, resolve } from "node:path";
import type { Browser, Page } from "playwright-core";
import type * as Library from "../../src/index.js";
import { serve } from "./proxy.js";
import type { Json } from "./scratch.js";

export const ALLOWS_ALL = { "access-control-allow-origin": "*" };
const ISOLATION = { "cross-origin-opener-policy": "same-origin", "cross-origin-embedder-policy": "require-corp" };
const TYPES: Record<string, string> = { ".html": "text/html", ".js": "text/javascript" };
const LIBRARY_PAGE = `<script type="module">import * as volfuse from "./index.js"; window.volfuse = volfuse;</script>`;

/** Serves a site until the test ends. A folder without an index.html gets one that imports its index.js. */
export function serveSite(folder: string, headers: Record<string, string> = {}): Promise<string> {
  return serve((request, response) => {
    const path = new URL(request.url ?? "", "http://site").pathname.replace(/\/$/, "/index.html");
    const file = join(folder, path);
    const body =
      existsSync(file) && statSync(file).isFile() ? readFileSync(file) : path === "/index.html" && LIBRARY_PAGE;
    if (body) response.writeHead(200, { ...headers, "content-type": TYPES[extname(path)] ?? "text/plain" }).end(body);
    else response.writeHead(404).end();
  });
}

export async function libraryPage(browser: Browser, isIsolated = false, headers = {}): Promise<Page> {
  const page = await browser.newPage();
  await page.goto(await serveSite(resolve(".test-build/browser"), { ...(isIsolated && ISOLATION), ...headers }));
  return page;
}

/** Runs a function in the page, as it can be run here. It may use nothing but its arguments. */
export function inPage<A extends unknown[], T>(
  page: Page,
  action: (library: typeof Library, ...args: A) => Promise<T>,
  ...args: A
): Promise<T> {
  return page.evaluate(`(${action})(window.volfuse, ...${JSON.stringify(args)})`);
}

/** The digest of a dataset's fusion, on every level and of all channels and time points, or why there is none. */
export async function fusionDigest(library: typeof Library, input: string, options: Json = {}, opening: Json = {}) {
  const hashes: string[] = [];
  let dataset: Library.Dataset | undefined;
  try {
    dataset = await library.openDataset(input, opening);
    const source = await library.fusedSource(dataset, { channel: "all", timepoint: "all", ...options });
    for (const timepoint of source.timepoints.slice(0, 3)) {
      for (const channel of source.channels) {
        for (const [level, { size: whole }] of source.levels.entries()) {
          const size = whole.map((length, axis) => Math.min(length, axis < 2 ? 300 : 70));
          const { data } = await source.read({ min: [0, 0, 0], size, level, channel, timepoint });
          const hash = await crypto.subtle.digest("SHA-1", data as Uint8Array<ArrayBuffer>);
          hashes.push(new BigUint64Array(hash, 0, 1)[0].toString(36));
        }
      }
    }
    return { size: [...source.size], hashes };
  } catch (error) {
    return { code: (error as Json).code, message: (error as Json).message };
  } finally {
    await dataset?.close();
  }
}
