import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import * as zarr from "zarrita";
import { configureFetchers, fetcherStats, openDataset, type ReadRequest, zarrStore } from "../../src/index.js";
import { writeDataset } from "../support/datasets.js";
import { Random } from "../support/random.js";
import { save, scratchFolders } from "../support/scratch.js";
import { crop, firstDifference, noise, type Samples, shrink, triple, volume, voxelAt } from "../support/volumes.js";

const newFolder = scratchFolders();
const MIB = 2 ** 20;
const image = noise([70, 50, 22], "uint16", new Random(1));
const [half, quarter] = [shrink(image, [2, 2, 1]), shrink(image, [4, 4, 2])];
const write = (): string =>
  writeDataset(newFolder(), {
    views: [image],
    voxelSize: [0.5, 0.5, 2],
    pyramid: [
      [2, 2, 1],
      [4, 4, 2],
    ],
  });
const xml = write();
const WHOLE = { min: [0, 0, 0], size: image.size };
const CHUNK = { min: [0, 0, 0], size: [32, 32, 16] };
const until = (holds: () => boolean): Promise<void> => expect.poll(holds, { timeout: 60_000, interval: 5 }).toBe(true);

describe.each([0, 2])("with %i threads", (threads) => {
  beforeEach(() => configureFetchers({ threads, cacheBytes: 64 * MIB }));

  test.each([64 * MIB, 70_000, 0])(
    "regions are right with a cache of %i bytes, which is never passed",
    async (cacheBytes) => {
      configureFetchers({ cacheBytes });
      const [[view], random] = [(await openDataset(xml)).views, new Random(2)];
      const check = async (): Promise<void> => {
        const level = random.integer(0, 2);
        const source = [image, half, quarter][level];
        const min = triple((axis) => random.integer(0, source.size[axis] - 1));
        const size = triple((axis) => random.pick([1, random.integer(1, source.size[axis] - min[axis])]));
        expect(firstDifference(await view.read({ min, size, level }), crop(source, min, size))).toBeUndefined();
        expect(fetcherStats().cacheBytes).toBeLessThanOrEqual(cacheBytes);
      };
      await Promise.all(Array.from({ length: 60 }, check));
    },
  );

  test("100 simultaneous reads of a chunk load it once", async () => {
    const [view] = (await openDataset(xml)).views;
    const [before, { signal }] = [fetcherStats(), new AbortController()];
    await Promise.all(Array.from({ length: 100 }, () => view.read({ ...CHUNK, signal })));
    expect(fetcherStats()).toMatchObject({ threads, queueLength: 0, loads: before.loads + 1, capacityBytes: 64 * MIB });
    expect(fetcherStats().hits).toBeGreaterThanOrEqual(before.hits + 100);
  });

  test("peek has nothing, then coarser levels, then the voxels", async () => {
    const [view] = (await openDataset(xml)).views;
    const look = { ...WHOLE, signal: AbortSignal.abort() };
    expect(view.peek(look)).toEqual({ ...volume(image.size, "uint16", () => 0), complete: false });
    await view.read({ min: [0, 0, 0], size: quarter.size, level: 2 });
    await view.read({ ...CHUNK, size: [1, 1, 1], level: 1 });
    await view.read(CHUNK);
    const mixed = volume(image.size, "uint16", (x, y, z) => {
      if (x < 32 && y < 32 && z < 16) return voxelAt(image, x, y, z);
      if (x < 64 && z < 16) return voxelAt(half, x >> 1, y >> 1, z);
      return voxelAt(quarter, Math.min(x >> 2, 16), Math.min(y >> 2, 11), z >> 1);
    });
    const part = { min: [21, 7, 13], size: [49, 40, 6] } as const;
    expect(firstDifference(view.peek({ ...look, ...part }), crop(mixed, part.min, part.size))).toBeUndefined();
    expect(firstDifference(view.peek(WHOLE), mixed)).toBeUndefined();
    await until(() => view.peek(look).complete);
    expect(firstDifference(view.peek(WHOLE), image)).toBeUndefined();
  });

  test("a damaged chunk fails its readers, shows in peek, and is not retried in every frame", async () => {
    const damaged = write();
    const file = join(dirname(damaged), "dataset.n5/setup0/timepoint0/s0/0/0/0");
    const good = readFileSync(file);
    save(file, good.subarray(0, 100));
    const [view] = (await openDataset(damaged)).views;
    await expect(view.read(WHOLE)).rejects.toMatchObject({
      code: "CORRUPT_DATA",
      message: expect.stringContaining(file),
    });
    await until(() => view.peek(CHUNK).error !== undefined);
    expect(fetcherStats().queueLength).toBe(0);
    save(file, good);
    expect(firstDifference(await view.read(WHOLE), image)).toBeUndefined();
  });

  test("close rejects reads, and frees the dataset's own chunks only", async () => {
    configureFetchers({ cacheBytes: 32 * MIB });
    const [kept, closed] = await Promise.all([openDataset(xml), openDataset(xml)]);
    await kept.views[0].read(WHOLE);
    const { cacheBytes } = fetcherStats();
    await closed.views[0].read(CHUNK);
    const reading = expect(closed.views[0].read(WHOLE)).rejects.toMatchObject({ code: "CLOSED" });
    await closed.close();
    await reading;
    expect(fetcherStats()).toMatchObject({ cacheBytes, queueLength: 0 });
    expect(() => closed.views[0].peek(CHUNK)).toThrow(/was closed/);
    expect(kept.views[0].peek(WHOLE).complete).toBe(true);
  });
});

test("coarse reads come first, then fine ones, then prefetches", async () => {
  configureFetchers({ threads: 0, cacheBytes: 64 * MIB });
  const [view] = (await openDataset(xml)).views;
  // Time passes with the loads alone, so the turns of the event loop fall the same however busy the machine is.
  const clock = vi.spyOn(performance, "now").mockImplementation(() => 10 * fetcherStats().loads);
  onTestFinished(() => clock.mockRestore());
  await nextTurn();
  const [{ loads }, order] = [fetcherStats(), [] as number[][]];
  view.prefetch(WHOLE);
  expect(fetcherStats().queueLength).toBe(12);
  const read = async (level: number): Promise<void> => {
    await view.read({ min: [0, 0, 0], size: [1, 1, 1], level });
    order.push([level, fetcherStats().loads - loads]);
  };
  await nextTurn();
  await Promise.all([0, 1, 2].map(read));
  expect(order.map(([level]) => level).filter((level) => level > 0)).toEqual([2, 1]);
  expect(Math.max(...order.map(([, loaded]) => loaded))).toBeLessThan(8);
  await until(() => fetcherStats().loads === loads + 14);
});

test("an abort empties the queue", async () => {
  configureFetchers({ threads: 0 });
  const [[view], stop] = [(await openDataset(xml)).views, new AbortController()];
  view.prefetch({ ...WHOLE, signal: stop.signal });
  const reading = view.read({ ...WHOLE, signal: stop.signal });
  stop.abort("enough");
  expect(fetcherStats().queueLength).toBe(0);
  await expect(reading).rejects.toBe("enough");
});

test("threads and cache change under way without losing a request", async () => {
  const [[view], random] = [(await openDataset(xml)).views, new Random(3)];
  const reads = [];
  for (let step = 0; step < 30; step++) {
    reads.push(view.read(WHOLE));
    configureFetchers({
      threads: step % 10 < 4 ? 0 : step % 10 < 8 ? 2 : 1,
      cacheBytes: random.pick([0, 100_000, MIB]),
    });
    await (step % 5 === 0 ? reads.at(-1) : nextTurn());
  }
  for (const result of await Promise.all(reads)) expect(firstDifference(result, image)).toBeUndefined();
});

test("zarrita opens a view as an OME-Zarr", async () => {
  const store = zarrStore((await openDataset(xml)).views[0]);
  const group = await zarr.open(store, { kind: "group" });
  const coordinateTransformations = [{ scale: [1, 1, 4, 2, 2] }, { translation: [0, 0, 1, 0.75, 0.75] }];
  expect(group.attrs).toMatchObject({
    ome: { version: "0.5", multiscales: [{ datasets: [{}, {}, { coordinateTransformations }] }] },
  });
  for (const [level, wanted] of [image, half, quarter].entries()) {
    const { data } = await zarr.get(await zarr.open(group.resolve(String(level)), { kind: "array" }));
    expect(firstDifference({ size: wanted.size, data: data as Samples }, wanted)).toBeUndefined();
  }
  for (const key of ["/3/zarr.json", "/0/c/0/0/0/0/3", "/0/c/0/1/0/0/0", "/../dataset.xml"])
    expect(await store.get(key)).toBeUndefined();
});

test.each([{ min: [-1, 0, 0] }, { size: [71, 1, 1] }, { size: [1, 1] }, { level: 3 }, { priority: -1 }, { signal: 1 }])(
  "%j is refused",
  async (fault) => {
    const [[view], request] = [(await openDataset(xml)).views, { ...CHUNK, ...fault } as ReadRequest];
    await expect(view.read(request)).rejects.toMatchObject({ code: "BAD_OPTION" });
    expect(() => view.peek(request)).toThrow(/cannot read/);
  },
);
