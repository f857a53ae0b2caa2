import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { configureFetchers } from "../../src/index.js";
import { ChunkedSource, onePyramid } from "../../src/loader/chunked-source.js";
import { Client } from "../../src/loader/client.js";
import { writeDataset } from "../support/datasets.js";
import { scratchFolders } from "../support/scratch.js";
import { runScript } from "../support/script.js";
import { volume } from "../support/volumes.js";

const newFolder = scratchFolders();
const ONE = [1, 1, 1] as const;
const VOXEL = { min: [0, 0, 0], size: ONE };

function unruly(faults: { deaths?: number; hangs?: number }): { source: ChunkedSource; calls: Int32Array } {
  const [client, calls] = [new Client("unruly"), new Int32Array(new SharedArrayBuffer(4))];
  const array = {
    id: client.nextArrayId(),
    address: { format: "zarr", path: "unruly" },
    layout: { size: ONE, chunkSize: ONE, dataType: "uint8", bigEndian: false, fillValue: 0, loadBytes: 1 },
    computed: { module: new URL("../support/faulty-chunk.mjs", import.meta.url).href, recipe: { calls, ...faults } },
  } as const;
  const placing = { voxelSize: ONE, origin: ONE, unit: undefined, transform: [] };
  return { source: new ChunkedSource(onePyramid([{ factors: ONE, array }], 0, 0), placing, client), calls };
}

test("a thread that dies is replaced, and its chunk is made by the next", async () => {
  configureFetchers({ threads: 1 });
  const { source, calls } = unruly({ deaths: 1 });
  expect([...(await source.read(VOXEL)).data, calls[0]]).toEqual([42, 2]);
});

test("a chunk that kills two threads fails, and the pool lives on", async () => {
  configureFetchers({ threads: 1 });
  const { source, calls } = unruly({ deaths: 99 });
  await expect(source.read(VOXEL)).rejects.toMatchObject({ code: "THREAD_DIED" });
  expect(calls[0]).toBe(2);
  expect((await unruly({}).source.read(VOXEL)).data[0]).toBe(42);
});

test.each([0, 1])(
  "at %i threads an abort stops a computation, and a later read still gets the chunk",
  async (threads) => {
    configureFetchers({ threads });
    const [{ source, calls }, stop] = [unruly({ hangs: 1 }), new AbortController()];
    const stale = source.read({ ...VOXEL, signal: stop.signal });
    await expect.poll(() => Atomics.load(calls, 0), { timeout: 30_000 }).toBe(1);
    stop.abort("stale");
    const fresh = source.read(VOXEL);
    await expect(stale).rejects.toBe("stale");
    expect((await fresh).data[0]).toBe(42);
  },
);

test.skipIf(!existsSync("/proc/self/task"))(
  "500 datasets add no thread, `threads: 4` adds 4, and the script exits",
  () => {
    const folder = newFolder();
    writeDataset(folder, { views: [{ ...volume([8, 8, 8], "uint8", () => 7) }] });
    const code = `
    import { readdirSync } from "node:fs";
    import { configureFetchers, fusedSource, openDataset } from "volfuse";
    const counts = [];
    async function use(datasets) {
      await Promise.all(Array.from({ length: datasets }, async (_, i) => {
        const dataset = await openDataset("dataset.xml");
        const source = i % 10 === 0 ? await fusedSource(dataset) : dataset.views[0];
        if ((await source.read({ min: [0, 0, 0], size: [8, 8, 8] })).data[9] !== 7) throw new Error("wrong voxel");
      }));
      counts.push(readdirSync("/proc/self/task").length);
    }
    await use(1);
    await use(500);
    configureFetchers({ threads: 4 });
    await use(500);
    console.log(counts.map((count) => count - counts[0]).join());`;
    expect(runScript(folder, code)).toBe("0,0,4\n");
  },
);
