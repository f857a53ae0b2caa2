// The library in Chromium: the size of its bundle, the wait for a first slice, and the longest task of the page.

import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { createReadStream, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { extname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

import type * as Library from "../dist/index.js";
import { judged, median, table } from "./table.js";
import { workload } from "./workloads.js";

const ROUNDS = 5;
const TYPES: Readonly<Record<string, string>> = { ".html": "text/html", ".js": "text/javascript" };
const ISOLATION = { "cross-origin-opener-policy": "same-origin", "cross-origin-embedder-policy": "require-corp" };

interface Trial {
  readonly input: string;
  readonly threads: number;
}

/** Bundles a page as a user would. Returns the gzipped bytes that it loads at once, and those of all that it can load. */
async function bundle(site: string): Promise<[atOnce: number, all: number]> {
  const contents = 'import * as volfuse from "volfuse"; globalThis.volfuse = volfuse;';
  const { metafile } = await build({
    stdin: { contents, resolveDir: fileURLToPath(new URL("..", import.meta.url)) },
    ...{ bundle: true, splitting: true, minify: true, metafile: true, format: "esm", outdir: site },
  });
  writeFileSync(
    join(site, "index.html"),
    `<script type="module">import "./stdin.js"; (${runTrial})(${showSlices});</script>`,
  );
  const atOnce = new Set(Object.keys(metafile.outputs).filter((path) => path.endsWith("stdin.js")));
  for (const path of atOnce)
    for (const used of metafile.outputs[path].imports) if (used.kind === "import-statement") atOnce.add(used.path);
  const gzipped = (paths: string[]): number =>
    paths.reduce((sum, path) => sum + gzipSync(readFileSync(path)).length, 0);
  return [gzipped([...atOnce]), gzipped(Object.keys(metafile.outputs))];
}

/** A plain static server. A page is isolated if its address asks for that. */
async function serve(folder: string, nextTrial: (result: string) => Promise<string>): Promise<Server> {
  const server = createServer((request, response) => {
    const { pathname, search } = new URL(request.url ?? "", "http://site");
    if (pathname === "/next")
      return void nextTrial(search.slice(1)).then((location) => response.writeHead(302, { location }).end());
    const file = join(folder, decodeURIComponent(pathname));
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) return void response.writeHead(404).end();
    const range = /^bytes=(\d+)-(\d+)$/.exec(request.headers.range ?? "");
    const [start, end] = [Number(range?.[1] ?? 0), Math.min(stats.size - 1, Number(range?.[2] ?? Infinity))];
    response.writeHead(range ? 206 : 200, {
      "content-type": TYPES[extname(file)] ?? "application/octet-stream",
      "content-length": end + 1 - start,
      ...(range && { "content-range": `bytes ${start}-${end}/${stats.size}` }),
      ...(search.endsWith("isolated") && ISOLATION),
    });
    createReadStream(file, { start, end }).pipe(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

/** It runs in the page. Times count from the start of its navigation, and the browser reports only tasks over 50 ms. */
async function showSlices({ input, threads }: Trial): Promise<number[]> {
  const { volfuse } = globalThis as unknown as { volfuse: typeof Library };
  const tasks = [0];
  new PerformanceObserver((list) => tasks.push(...list.getEntries().map(({ duration }) => duration))).observe({
    type: "longtask",
    buffered: true,
  });
  volfuse.configureFetchers({ threads });
  const source = await volfuse.fusedSource(await volfuse.openDataset(input), { block: [256, 256, 1] });
  const planned = performance.now();
  const [width, height, depth] = source.size;
  const sliceAt = (z: number): Promise<unknown> => source.read({ min: [0, 0, z], size: [width, height, 1] });
  const firstChunk = source.read({ min: [0, 0, depth >> 1], size: [256, 256, 1] }).then(() => performance.now());
  await sliceAt(depth >> 1);
  const first = performance.now();
  for (let z = 1; z <= 10; z++) await sliceAt((depth >> 1) + z);
  const next = (performance.now() - first) / 10;
  await new Promise((resolve) => setTimeout(resolve, 100));
  return [planned, await firstChunk, first, next, Math.max(...tasks)];
}

/** It runs in the page, which reports by going on to the next trial. A driver that watches requests would slow them. */
async function runTrial(show: typeof showSlices): Promise<void> {
  const figures = await show(JSON.parse(decodeURIComponent(location.hash.slice(1))));
  await new Promise((resolve) => setTimeout(resolve, 1000));
  location.replace(`/pause.html#/next?${figures}`);
}

export async function browserBenchmark(folder: string): Promise<void> {
  const input = `/${relative(folder, await workload(folder, "tiles"))}`;
  mkdirSync(join(folder, "site"), { recursive: true });
  const [atOnce, all] = (await bundle(join(folder, "site"))).map((bytes) => Math.round(bytes / 1000));
  console.log(`\nGzipped, a page loads ${judged(`${atOnce} kB`, atOnce <= 300)} at once, and at most ${all} kB.`);
  // Between two trials, the browser gets time to settle.
  writeFileSync(
    join(folder, "pause.html"),
    "<script>setTimeout(() => location.replace(location.hash.slice(1)), 1500)</script>",
  );

  const requests = new EventEmitter();
  const server = await serve(folder, (result) => new Promise((answer) => requests.emit("next", result, answer)));
  const start = `http://127.0.0.1:${(server.address() as AddressInfo).port}/pause.html#/next`;
  const flags = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--remote-debugging-port=0",
    "--disable-background-networking",
  ];
  const local = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    `--user-data-dir=${join(folder, "chromium")}`,
  ];
  const browser = spawn("chromium", [...flags, ...local, start], { stdio: "ignore" });
  const columns = [
    "threads",
    "isolated",
    "planned at",
    "first chunk at",
    "whole slice at",
    "next slices",
    "longest task",
  ];
  const row = table("The middle slice of tiles in Chromium, in ms", columns);
  try {
    let [, answer] = await once(requests, "next");
    for (const [threads, isIsolated] of [
      [0, false],
      [2, false],
      [2, true],
    ] as const) {
      const rounds: number[][] = [];
      for (let round = 0; round < ROUNDS; round++) {
        answer(
          `/site/index.html?${isIsolated ? "isolated" : ""}#${encodeURIComponent(JSON.stringify({ input, threads }))}`,
        );
        const [result, next] = await once(requests, "next");
        rounds.push(String(result).split(",").map(Number));
        answer = next;
      }
      const [planned, chunk, slice, later, longest] = rounds[0].map((_, i) =>
        Math.round(median(rounds.map((each) => each[i]))),
      );
      const task = judged(longest || "under 50", threads === 0 || longest === 0);
      row(threads, isIsolated ? "yes" : "no", planned, chunk, judged(slice, slice <= 1000), later, task);
    }
  } finally {
    browser.kill();
    server.close();
    server.closeAllConnections();
  }
}
