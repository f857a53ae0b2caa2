// Whole jobs and library reads on remote data. The same job on files is the measure.
import { readFileSync, rmSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { dirname, join } from "node:path";
import { afterEach, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { mapConcurrent } from "../../src/base/map-concurrent.js";
import { configureFetchers, type FuseOptions, fuse, fusedSource, openDataset } from "../../src/index.js";
import { filesUnder, readAll } from "../../src/storage/io/read.js";
import { writeWhole } from "../../src/storage/io/write.js";
import { joinLocation } from "../../src/storage/store/location.js";
import { writeDataset } from "../support/datasets.js";
import { readLevel } from "../support/outputs.js";
import { oneInTen, startProxy } from "../support/proxy.js";
import { Random } from "../support/random.js";
import { awsEnvironment, describeWithS3, KEYS, s3Server, setAws } from "../support/s3.js";
import { save, scratchFolders, snapshot } from "../support/scratch.js";
import { buildTiff, pageOf } from "../support/tiff.js";
import { shift } from "../support/transforms.js";
import { firstDifference, type Triple } from "../support/volumes.js";
import { barrier, serveFolder } from "../support/web.js";

const newFolder = scratchFolders();
const SIZE: Triple = [90, 48, 24];
const VIEWS = [0, 70.5, 141, 210].map((x, i) => ({
  size: SIZE,
  data: new Uint16Array(new Random(i).bytes(2 * SIZE[0] * SIZE[1] * SIZE[2]).buffer),
  transform: shift(x, i, 0),
}));
const JOB = { workers: 1, block: 32, levels: 4 } as const;
const isChunk = ({ url }: IncomingMessage): boolean => /\/s0\/\d+\/\d+\/\d+/.test(url ?? "");

let input: string;
beforeAll(() => {
  input = writeDataset(newFolder(), { views: VIEWS, chunk: [32, 32, 16], compression: "gzip" });
  rmSync(join(dirname(input), "dataset.n5/setup1/timepoint0/s0/1"), { recursive: true });
});
afterEach(() => configureFetchers({ threads: 0 }));

async function copy(from: string, to: string): Promise<string> {
  const names: string[] = [];
  for await (const { name } of filesUnder(from)) names.push(name);
  const put = async (name: string, bytes = new Uint8Array()): Promise<unknown> =>
    to.startsWith("s3:") ? writeWhole(joinLocation(to, name), "", bytes) : save(join(to, name), bytes);
  await mapConcurrent(names, async (name) =>
    put(name, new Uint8Array((await readAll(joinLocation(from, name), 2 ** 30)) ?? [])),
  );
  return to;
}

/** The digests of the files that hold voxels. */
function blocksIn(folder: string): Record<string, string> {
  const entries = Object.entries(snapshot(folder)).filter(
    ([name, digest]) => /\/\d+$/.test(name) && digest !== "folder",
  );
  expect(entries.length).toBeGreaterThan(0);
  return Object.fromEntries(entries);
}

async function fusedBlocks(options: FuseOptions): Promise<Record<string, string>> {
  const { output } = await fuse({ ...JOB, input, output: join(newFolder(), "fused"), ...options });
  return blocksIn(output.startsWith("s3:") ? await copy(output, newFolder()) : output);
}

function expectNoTrace(secrets: readonly string[], folder: string, ...texts: unknown[]): void {
  const files = Object.entries(snapshot(folder)).filter(([, digest]) => digest !== "folder");
  const all = JSON.stringify(texts) + files.map(([name]) => readFileSync(join(folder, name), "latin1")).join("");
  expect(secrets.filter((secret) => all.includes(secret))).toEqual([]);
}

describe("from a web server", () => {
  it.each([0, 1])(
    "a job at --threads %i overlaps its requests, asks for no chunk twice, and keeps its secrets",
    async (threads) => {
      const [chunks, views] = [barrier(8, isChunk), barrier(3, ({ url }) => /setup[123].*s0\/attr/.test(url ?? ""))];
      const isAllowed = ({ url, headers }: IncomingMessage): boolean =>
        headers.authorization === `Basic ${btoa("me:hunter2")}` && Boolean(url?.endsWith("?token=sesame"));
      const before = (request: IncomingMessage) =>
        isAllowed(request) ? (chunks.hold(request) ?? views.hold(request)) : 401;
      const { url, asked } = await serveFolder(dirname(input), { before });
      const [output, notices] = [join(newFolder(), "fused"), [] as string[]];
      const secret = `${url.replace("//", "//me:hunter2@")}/dataset.xml?token=sesame`;
      const result = await fuse({ ...JOB, input: secret, output, threads, onNotice: (text) => notices.push(text) });
      expect(blocksIn(output)).toEqual(await fusedBlocks({}));
      expect([chunks.wasPassed(), views.wasPassed()]).toEqual([true, true]);
      const loads = asked.filter((line) => /\/s0\/\d/.test(line) && !line.includes("setup1/timepoint0/s0/1/"));
      // The last two requests check that the input is still the same.
      expect([loads.length, new Set(loads.slice(0, -2)).size]).toEqual([46, 44]);
      expectNoTrace(["hunter2", "sesame"], output, result, notices);
    },
  );

  it.each([0, 1])("the library overlaps its requests with %i threads, for a view and for a fusion", async (threads) => {
    configureFetchers({ threads });
    let gate = barrier(8, isChunk);
    const { url } = await serveFolder(dirname(input), { before: (request) => gate.hold(request) });
    const [remote, local] = [await openDataset(`${url}/dataset.xml`), await openDataset(input)];
    expect((await remote.views[0].read({ min: [0, 0, 0], size: SIZE })).data).toEqual(VIEWS[0].data);
    gate = barrier(8, isChunk);
    const box = { min: [200, 0, 0], size: [50, 50, 24] } as const;
    const [fused, expected] = [await (await fusedSource(remote)).read(box), await (await fusedSource(local)).read(box)];
    expect([firstDifference(fused, expected), gate.wasPassed()]).toEqual([undefined, true]);
  });

  it("a chunk that is refused, or whose array has gone, is an error and not zeros", async () => {
    let refusal: [RegExp, number] = [/s0\/2\/1\/1/, 403];
    const before = ({ url }: IncomingMessage) => (refusal[0].test(url ?? "") ? refusal[1] : undefined);
    const { url } = await serveFolder(dirname(input), { before });
    await expect(fusedBlocks({ input: url })).rejects.toThrow(/s0\/2\/1\/1: cannot be read \(HTTP 403/);
    const [view] = (await openDataset(url)).views;
    await view.read({ min: [0, 0, 0], size: [1, 1, 1] });
    refusal = [/setup0/, 404];
    await expect(view.read({ min: [40, 0, 0], size: [1, 1, 1] })).rejects.toMatchObject({ code: "MISSING_INPUT" });
  });

  it.each(["ranges", "no ranges"] as const)("TIFF tiles fuse as they do from disk: %s", async (habit) => {
    const folder = newFolder();
    const lines = VIEWS.map((view, i) => {
      const area = SIZE[0] * SIZE[1];
      const planes = Array.from({ length: SIZE[2] }, (_, z) => view.data.slice(z * area, (z + 1) * area));
      save(join(folder, `tile ${i}.tif`), buildTiff(planes.map((plane) => pageOf(plane, SIZE[0], 8, i % 2 === 0))));
      return `tile ${i}.tif; ; (${70 * i}, ${i}, 0)`;
    });
    const tiles = save(join(folder, "TileConfiguration.txt"), ["dim = 3", ...lines].join("\n"));
    const { url } = await serveFolder(folder, { habit });
    expect(await fusedBlocks({ input: `${url}/TileConfiguration.txt` })).toEqual(await fusedBlocks({ input: tiles }));
  });

  it("a sharded volume costs one request for each index and one for each chunk", async () => {
    const { output } = await fuse({ ...JOB, input, output: join(newFolder(), "fused.ome.zarr"), shard: 128 });
    const { url, asked } = await serveFolder(dirname(output));
    const [view] = (await openDataset(`${url}/fused.ome.zarr`)).views;
    const read = await view.read({ min: [0, 0, 0], size: view.size });
    expect(firstDifference(read, await readLevel(output))).toBeUndefined();
    expect(asked.filter((line) => line.includes("/0/c/"))).toHaveLength(3 + 10 * 2);
  });
});

describeWithS3("with a bucket", () => {
  const s3 = s3Server();
  beforeEach(() => setAws(awsEnvironment(s3.endpoint)));

  it.each([
    { workers: 2, shard: 64 },
    { format: "n5", threads: 1 },
  ] as const)("a job from S3 to S3 survives a proxy that spoils one request in ten: %j", async (options) => {
    const [source, output] = [await copy(dirname(input), s3.folder()), s3.folder()];
    const proxy = await startProxy(s3.endpoint, oneInTen(4));
    setAws(awsEnvironment(proxy.endpoint));
    const result = await fuse({ ...JOB, ...options, input: `${source}/dataset.xml`, output });
    setAws(awsEnvironment(s3.endpoint));
    const stored = await copy(output, newFolder());
    expect(blocksIn(stored)).toEqual(await fusedBlocks(options));
    expect(proxy.passages.filter(({ fault }) => fault).length).toBeGreaterThan(4);
    expectNoTrace(Object.values(KEYS), stored, result);
  });

  it("uploads overlap, and a task is not done while one of them has failed", async () => {
    const isBlock = ({ method, url }: IncomingMessage): boolean => method === "PUT" && /\/s0\/\d/.test(url ?? "");
    const gate = barrier(8, isBlock);
    const proxy = await startProxy(s3.endpoint, async (request) => {
      await gate.hold(request);
      return isBlock(request) && request.url?.endsWith("/s0/1/0/0") ? "500" : undefined;
    });
    setAws({ ...awsEnvironment(proxy.endpoint), AWS_MAX_ATTEMPTS: "2" });
    const options = { format: "n5", output: s3.folder() } as const;
    await expect(fusedBlocks(options)).rejects.toThrow(/s0\/1\/0\/0: cannot be written \(HTTP 500 InternalError/);
    setAws(awsEnvironment(s3.endpoint));
    expect(await fusedBlocks(options)).toEqual(await fusedBlocks({ format: "n5" }));
  });

  it("--anonymous reaches workers and fetchers, and spares the output", async () => {
    const source = `${await copy(dirname(input), s3.folder("public"))}/dataset.xml`;
    const proxy = await startProxy(s3.endpoint, () => undefined);
    setAws(awsEnvironment(proxy.endpoint));
    const [output, preview] = [s3.folder(), joinLocation(s3.folder(), "preview.png")];
    expect(await fusedBlocks({ input: source, anonymous: true, output, preview })).toEqual(await fusedBlocks({}));
    expect(Buffer.from((await readAll(preview, 2 ** 24)) ?? []).toString("latin1", 1, 4)).toBe("PNG");
    configureFetchers({ threads: 1 });
    const [view] = (await openDataset(source, { anonymous: true })).views;
    expect((await view.read({ min: [0, 0, 0], size: SIZE })).data).toEqual(VIEWS[0].data);
    const kinds = proxy.passages.map(({ url, headers }) => `${url.split(/[/?]/)[1]} ${"authorization" in headers}`);
    expect(new Set(kinds)).toEqual(new Set(["public false", "private true"]));
  });
});
