import { rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import * as zarr from "zarrita";
import {
  configureFetchers,
  type FusedSourceOptions,
  fuse,
  fusedSource,
  openDataset,
  zarrStore,
} from "../../src/index.js";
import { writeDataset } from "../support/datasets.js";
import { omePlacement, readLevel } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { readJson, save, scratchFolders } from "../support/scratch.js";
import { chain, shift, turn } from "../support/transforms.js";
import { crop, firstDifference, noise, shrink, volume } from "../support/volumes.js";

const newFolder = scratchFolders();
const random = new Random(1);
const transforms = [shift(0, 0, 0), shift(30.25, 3.5, -1), chain(shift(12, 20, 9), turn(1, 40), turn(2, 10))];
const views = [0, 1].flatMap((timepoint) =>
  [0, 1].flatMap((channel) =>
    transforms.map((transform, tile) => ({
      ...noise([44, 36, 20], "uint16", random),
      transform,
      tile,
      channel,
      timepoint,
      setup: 3 * channel + tile,
    })),
  ),
);
const input = writeDataset(newFolder(), { views, pyramid: [[2, 2, 2]] });

const CASES: [threads: number, cacheBytes: number, options: FusedSourceOptions][] = [
  [0, 2 ** 26, {}],
  [2, 2 ** 26, { channel: 1, timepoint: 1, dtype: "float32", blendRange: 6, block: [40, 40, 1] }],
  [
    2,
    0,
    { fusion: "max", dtype: "uint8", minIntensity: 100, maxIntensity: 50_000, boundingBox: [-3, 5, 0, 50, 40, 12] },
  ],
  [0, 100_000, { fusion: "closest", downsample: 2, tile: [0, 2], block: 16 }],
];

test.each(CASES)("level 0 is what fuse writes: %i threads, %i bytes, %j", async (threads, cacheBytes, options) => {
  const output = join(newFolder(), "fused.ome.zarr");
  configureFetchers({ threads: 0, cacheBytes: 2 ** 26 });
  await fuse({ channel: 0, timepoint: 0, ...options, block: undefined, input, output, workers: 1 });
  configureFetchers({ threads, cacheBytes });
  const live = await fusedSource(await openDataset(input), options);
  const wanted = await readLevel(output);
  const [whole, slice] = await Promise.all([
    live.read({ min: [0, 0, 0], size: live.size }),
    live.read({ min: [9, 0, 0], size: [1, live.size[1], live.size[2]] }),
  ]);
  expect(firstDifference(whole, wanted)).toBeUndefined();
  expect(firstDifference(slice, crop(wanted, [9, 0, 0], slice.size))).toBeUndefined();
  expect(live).toMatchObject(omePlacement(output));
});

test("a coarse level is fused from coarse input alone, and stands in for the fine one", async () => {
  configureFetchers({ threads: 0, cacheBytes: 2 ** 26 });
  const image = noise([40, 32, 16], "uint16", random);
  const xml = writeDataset(newFolder(), { views: [image], pyramid: [[2, 2, 2]] });
  const live = await fusedSource(await openDataset(xml), { levels: 2 });
  rmSync(join(dirname(xml), "dataset.n5/setup0/timepoint0/s0"), { recursive: true });
  const coarse = await live.read({ min: [0, 0, 0], size: live.levels[1].size, level: 1 });
  expect(firstDifference(coarse, shrink(image, [2, 2, 2]))).toBeUndefined();
  const corner = { min: [0, 0, 0], size: [2, 2, 2] } as const;
  expect(live.peek(corner)).toEqual({ ...volume(corner.size, "uint16", () => coarse.data[0]), complete: false });
  await expect(live.read(corner)).rejects.toMatchObject({ code: "MISSING_INPUT" });
});

test("without an input pyramid, a coarse level still lies where the metadata says", async () => {
  const ramp = volume([40, 32, 16], "float32", (x, y, z) => x + 64 * y + 4096 * z);
  const live = await fusedSource(await openDataset(writeDataset(newFolder(), { views: [ramp] })), { levels: 3 });
  const coarse = await live.read({ min: [0, 0, 0], size: live.levels[2].size, level: 2 });
  expect(firstDifference(coarse, shrink(ramp, [4, 4, 4]), 0.01)).toBeUndefined();
});

test("a missing chunk has its fill value, even NaN", async () => {
  const xml = writeDataset(newFolder(), { views: [volume([4, 4, 4], "float32", () => 1)], container: "zarr-3.0" });
  const array = join(dirname(xml), "dataset.zarr/s0-t0.zarr/0");
  save(join(array, ".zarray"), JSON.stringify({ ...readJson(array, ".zarray"), fill_value: "NaN" }));
  rmSync(join(array, "0"), { recursive: true });
  const live = await fusedSource(await openDataset(xml));
  expect((await live.read({ min: [1, 1, 1], size: [1, 1, 1] })).data[0]).toBeNaN();
});

test.each([
  [{ channel: [0, 5] }, /no view has the channel 5/],
  [{ timepoint: 7 }, /no view has the timepoint 7/],
  [{ output: "x" }, /no option "output"/],
  [{ boundingBox: [900, 0, 0, 910, 5, 5] }, /no selected view reaches/],
])("%j is refused", async (options, message) => {
  await expect(fusedSource(await openDataset(input), options as FusedSourceOptions)).rejects.toThrow(message);
});

test("with all channels and time points, requests name ids, and the store has five axes", async () => {
  const ids = [3, 8].flatMap((timepoint) => [2, 5, 6].map((channel) => ({ timepoint, channel })));
  const flat = ids.slice(0, -1).map(({ timepoint, channel }) => ({
    ...volume([9, 7, 3], "uint16", (x) => 100 * timepoint + 10 * channel + x),
    ...{ timepoint, channel, setup: channel, tile: 0 },
  }));
  const dataset = await openDataset(writeDataset(newFolder(), { views: flat, channelNames: { 5: "GFP" } }));
  const live = await fusedSource(dataset, { channel: "all", timepoint: "all" });
  expect(live).toMatchObject({ channels: [2, 5, 6], timepoints: [3, 8], channel: 2, timepoint: 3 });
  expect(live.channelNames[1]).toBe("GFP");
  const voxel = { min: [4, 0, 0], size: [1, 1, 1] };
  expect((await live.read(voxel)).data[0]).toBe(324);
  expect((await live.read({ ...voxel, channel: 5, timepoint: 8 })).data[0]).toBe(854);
  expect(live.peek({ ...voxel, channel: 5, timepoint: 8 }).data[0]).toBe(854);
  await expect(live.read({ ...voxel, channel: 1 })).rejects.toThrow("one of the source's ids, 2, 5, 6, found 1");

  const array = await zarr.open(zarr.root(zarrStore(live)).resolve("0"), { kind: "array" });
  expect(array.shape).toEqual([2, 3, 3, 7, 9]);
  // The last view is missing.
  expect([...((await zarr.get(array, [null, null, 1, 1, 2])).data as Uint16Array)]).toEqual([
    322, 352, 362, 822, 852, 0,
  ]);
  expect(await fusedSource(dataset, { channel: "all" })).toMatchObject({ channels: [2, 5, 6], timepoints: [3] });
  expect(await fusedSource(dataset, { timepoint: "all" })).toMatchObject({ channels: [2], timepoints: [3, 8] });
});
