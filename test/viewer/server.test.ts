import { existsSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import * as zarr from "zarrita";
import { fuse } from "../../src/index.js";
import { Buffers } from "../../src/viewer/http/buffers.js";
import { namesOf } from "../../src/viewer/http/guard.js";
import { startViewer } from "../../src/viewer/viewer.js";
import { runCli } from "../support/cli.js";
import { writeDataset } from "../support/datasets.js";
import { FORMATS, omeAttributes, readLevel } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { type Json, save, scratchFolders } from "../support/scratch.js";
import { chain, shift, turn } from "../support/transforms.js";
import { ask, type Served, viewers } from "../support/viewer.js";
import { bytesOf, crop, firstDifference, noise, type Samples, triple, type Volume } from "../support/volumes.js";

const [newFolder, serve, random] = [scratchFolders(), viewers(), new Random(1)];
const FRIEND = "https://viewer.example";
const views = [0, 3].flatMap((timepoint) =>
  [0, 1].flatMap((channel) =>
    [shift(0, 0, 0), chain(shift(40.5, 3, 1), turn(2, 8))].map((transform, tile) => ({
      ...{ ...noise([50, 40, 12], "uint16", random), transform },
      ...{ tile, channel, timepoint, setup: 2 * channel + tile },
    })),
  ),
);
const input = writeDataset(newFolder(), { views, voxelSize: [0.5, 0.5, 0.5], channelNames: { 0: "gfp", 1: "dapi" } });
const output = join(newFolder(), "fused.ome.zarr");
let live: Served;

async function readServed(url: string, level: number, channel: number, timepoint: number): Promise<Volume> {
  const root = zarr.root(new zarr.FetchStore(url));
  const array = await zarr.open(root.resolve(String(level)), { kind: "array" });
  const { data } = await zarr.get(array, [timepoint, channel, null, null, null]);
  return { size: triple((axis) => array.shape[4 - axis]), data: data as Samples };
}

beforeAll(async () => {
  await fuse({ input, output, levels: 2, blendRange: 8, workers: 1 });
  live = await serve(input, "--levels", "2", "--blend-range", "8", "--cors", FRIEND);
}, 60_000);

test.each(["fused.ome.zarr", "fused-0.4.ome.zarr"])("%s has the voxels that fuse writes", async (name) => {
  for (const channel of [0, 1]) {
    for (const timepoint of [0, 1]) {
      const served = await readServed(live.url + name, 0, channel, timepoint);
      expect(firstDifference(served, await readLevel(output, { channel, timepoint }))).toBeUndefined();
    }
  }
});

test("its metadata is that of the written volume", async () => {
  const { ome }: Json = JSON.parse(String((await ask(live.url, "/fused.ome.zarr/zarr.json")).body)).attributes;
  const [{ axes, datasets }] = omeAttributes(output).multiscales;
  expect(ome.multiscales).toMatchObject([{ axes, datasets }]);
  expect(ome.omero.channels).toMatchObject([
    { label: "gfp", color: "00FF00" },
    { label: "dapi", color: "FF00FF" },
  ]);
  expect(ome.omero.channels[0].window.end).toBeGreaterThan(50_000);
});

test("tiles are slices of the same volume", async () => {
  const whole = await readLevel(output, { channel: 1, timepoint: 1 });
  for (const [depth, plane] of ["yz", "xz", "xy"].entries()) {
    const [min, size] = [
      triple((axis) => (axis === depth ? 7 : 0)),
      triple((axis) => (axis === depth ? 1 : whole.size[axis])),
    ];
    const { body } = await ask(
      live.url,
      `/api/tile?plane=${plane}&c=1&t=1&level=0&x=${min[0]}&y=${min[1]}&z=${min[2]}`,
    );
    expect(body.equals(bytesOf(crop(whole, min, size).data))).toBe(true);
  }
});

test.each(FORMATS)("a finished %s is served as it is stored", async (format) => {
  const stored = join(newFolder(), format.endsWith("n5") ? "fused.n5" : "fused.zarr");
  await fuse({ input, output: stored, format, levels: 2, block: 32, workers: 1 });
  const { url, stop } = await serve(stored, "--threads", "0");
  for (const level of [0, 1]) {
    const wanted = await readLevel(stored, { level, channel: 1, timepoint: 1 });
    expect(firstDifference(await readServed(`${url}fused.ome.zarr`, level, 1, 1), wanted)).toBeUndefined();
  }
  expect((await stop()).status).toBe(130);
});

test("it listens on loopback, and answers only to its own names", async () => {
  expect(live.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/[\da-f]{32}\/$/);
  const statusAs = async (host: string) => (await ask(live.url, "/api/info", { host })).status;
  for (const host of ["localhost:9000", "[::1]:1", "LOCALHOST"]) expect(await statusAs(host)).toBe(200);
  for (const host of ["other.example", "localhost.other.example", "127.0.0.1@other.example"])
    expect(await statusAs(host)).toBe(403);
  expect(namesOf("Scope.example")).toContain("scope.example");
});

test("nothing is served without the token, which --token fixes", async () => {
  const { origin, pathname } = new URL(live.url);
  for (const prefix of ["", pathname.slice(0, -2), `${pathname.slice(0, -1)}0`]) {
    for (const path of ["/", "/api/info", "/page/main.js", "/fused.ome.zarr/zarr.json"])
      expect((await ask(origin, prefix + path)).status, prefix + path).toBe(404);
  }
  expect(await ask(origin, pathname.slice(0, -1))).toMatchObject({ status: 308, headers: { location: pathname } });
  const fixed = await startViewer({ input: "fixtures/loaders/padded.ims", port: 0, threads: 0, token: "lab-7" });
  await fixed.close();
  expect(new URL(fixed.zarrUrl).pathname).toBe("/lab-7/fused.ome.zarr/");
});

test("only the origins of --cors may read", async () => {
  const from = (origin: string, method?: string) => ask(live.url, "/fused.ome.zarr/0/zarr.json", { origin }, method);
  for (const method of ["GET", "OPTIONS"]) {
    expect(await from(FRIEND, method)).toMatchObject({
      status: 200,
      headers: { "access-control-allow-origin": FRIEND },
    });
  }
  for (const origin of ["https://other.example", `${FRIEND}.other.example`, "null"]) {
    const { status, headers } = await from(origin);
    expect([status, headers["access-control-allow-origin"]]).toEqual([403, undefined]);
  }
});

test("it serves nothing but the dataset and the page, and only reads", async () => {
  const paths = ["/dataset.xml", "/page/../viewer.js", "/page/%2e%2e/viewer.js", "/page/main.d.ts", "//", "/%"];
  const keys = ["../dataset.xml", "2/zarr.json", "0/c/2/0/0/0/0", "0/c/0/0/0/0/9", "0/c/0/0/0/0/-1"];
  for (const path of [...paths, ...keys.map((key) => `/fused.ome.zarr/${key}`)])
    expect((await ask(live.url, path)).status, path).toBe(404);
  expect((await ask(live.url, "/api/tile?plane=xy&c=0&t=0&level=0&x=5&y=0&z=0")).status).toBe(400);
  expect((await ask(live.url, "/fused.ome.zarr/zarr.json", {}, "PUT")).status).toBe(405);
  expect(await ask(live.url, "/", {}, "HEAD")).toMatchObject({ status: 200, body: Buffer.alloc(0) });
});

test("a damaged chunk fails its requests with the cause, and the server lives on", async () => {
  const damaged = writeDataset(newFolder(), { views: [views[0]] });
  const file = save(join(dirname(damaged), "dataset.n5/setup0/timepoint0/s0/0/0/0"), "broken");
  const { url, stop } = await serve(damaged, "--threads", "1");
  const { status, body } = await ask(url, "/fused.ome.zarr/0/c/0/0/0/0/0");
  expect([status, String(body)]).toEqual([500, expect.stringContaining(file)]);
  expect((await ask(url, "/fused.ome.zarr/zarr.json")).status).toBe(200);
  expect((await stop()).stderr).toContain(`Warning: ${file}`);
});

test("bad calls are refused with a way out", async () => {
  const unfinished = join(newFolder(), "fused.ome.zarr");
  await fuse({ input, output: unfinished, channel: 0, workers: 1 });
  rmSync(join(unfinished, ".volfuse/finished.json"));
  const calls: [string[], RegExp][] = [
    [[input, "--port", new URL(live.url).port], /Choose another --port/],
    [[input, "--cors", "*"], /--cors must be an origin/],
    [[output, "--fusion", "max"], /fused already/],
    [[unfinished], /not finished/],
  ];
  for (const [args, message] of calls)
    expect(runCli(["view", ...args])).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
});

test("requests wait for a buffer in order, leave when aborted, and are refused past the limit", async () => {
  const [buffers, stop, { signal }, order] = [
    new Buffers(1, 8, 2),
    new AbortController(),
    new AbortController(),
    [] as number[],
  ];
  const lend = (id: number, own = signal): Promise<void> => buffers.lend(own, async () => void order.push(id));
  const requests = [lend(0), lend(1, stop.signal), lend(2), lend(3)];
  stop.abort("gone");
  expect(await Promise.allSettled([...requests, lend(4)])).toMatchObject([
    {},
    { reason: "gone" },
    {},
    { reason: { status: 503 } },
    {},
  ]);
  expect(order).toEqual([0, 2, 4]);
});

test.skipIf(!existsSync("/proc/self/status"))(
  "the smallest limit that it names holds under a flood of requests",
  async () => {
    const tile = noise([128, 128, 64], "uint16", random);
    const many = Array.from({ length: 9 }, (_, i) => ({
      ...tile,
      transform: shift(110.5 * (i % 3), 110.5 * Math.floor(i / 3), 0),
    }));
    const xml = writeDataset(newFolder(), { views: many, chunk: [64, 64, 64] });
    const refusal = runCli(["view", xml, "--threads", "2", "--max-memory", "50M"]);
    const mebibytes = Number(/works is --max-memory (\d+)M/.exec(refusal.stderr)?.[1]);
    const { url, pid } = await serve(xml, "--threads", "2", "--max-memory", `${mebibytes}M`);
    const client = async (): Promise<void> => {
      const chunk = `/fused.ome.zarr/0/c/0/0/0/${random.integer(0, 5)}/${random.integer(0, 5)}`;
      const slice = `/api/tile?plane=xy&c=0&t=0&level=0&x=1&y=1&z=${random.integer(0, 63)}`;
      for (const path of [chunk, slice]) expect((await ask(url, path)).status).toBe(200);
    };
    await Promise.all(Array.from({ length: 250 }, client));
    const peakKib = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]);
    expect(peakKib / 1024).toBeLessThan(mebibytes);
  },
);
