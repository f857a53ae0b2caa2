import { rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { configureFetchers, fuse } from "../../../src/index.js";
import { runCli } from "../../support/cli.js";
import { datasetXml, writeDataset } from "../../support/datasets.js";
import { dataFiles, writeMosaic } from "../../support/jobs.js";
import { reportPlan } from "../../support/plan.js";
import { Random } from "../../support/random.js";
import { save, scratchFolders, snapshot } from "../../support/scratch.js";
import { shift } from "../../support/transforms.js";
import { noise } from "../../support/volumes.js";

const newFolder = scratchFolders();

test("plan counts what a run then writes, reads no voxel and writes nothing", async () => {
  const views = [0, 250].map((x) => ({
    ...noise([300, 150, 40], "uint16", new Random(x), [1, 99]),
    transform: shift(x, 0, 0),
  }));
  const input = writeDataset(newFolder(), { views, chunk: [64, 64, 64], voxelSize: [0.5, 0.5, 0.5] });
  const output = join(newFolder(), "out.zarr");
  await fuse({ input, output, block: 32 });
  const files = dataFiles(output).length;
  for (const path of dataFiles(dirname(input))) rmSync(join(dirname(input), path));
  for (const setup of [0, 1]) save(join(dirname(input), `dataset.n5/setup${setup}/timepoint0/s0/0/0/0`), "not a block");

  const before = snapshot(dirname(input));
  const { stdout, status } = runCli(["plan", "--block", 32, "--json", "--workers", 2, "--max-memory", "1G"], {
    cwd: dirname(input),
  });
  expect(status).toBe(0);
  expect(snapshot(dirname(input))).toEqual(before);
  const report = JSON.parse(stdout);
  expect(report).toMatchObject({
    size: [550, 150, 40],
    voxelSize: [0.5, 0.5, 0.5],
    levels: [{ size: [550, 150, 40] }, { size: [275, 75, 20] }, { size: [137, 37, 10] }],
    blocks: 18 * 5 * 2 + 9 * 3 + 5 * 2,
    files,
    uncompressedBytes: 2 * (550 * 150 * 40 + 275 * 75 * 20 + 137 * 37 * 10),
    kernels: { translation: 2, affine: 0 },
    workers: 2,
    decodesPerChunk: 1,
    warnings: [],
  });
  expect(report.peakMemoryBytes).toBeLessThanOrEqual(2 ** 30);
  expect(report.tasks).toBeGreaterThanOrEqual(8);
});

test("plan foresees how often chunks are decoded in a small cache, and a large one decodes each once", async () => {
  const input = writeMosaic(newFolder());
  const options = { input, block: 32, levels: 1, workers: 1 };
  const decodes = async (cacheBytes: number) => {
    configureFetchers({ cacheBytes });
    const { decodedBytes } = await fuse({ ...options, output: join(newFolder(), "out.zarr") });
    return [decodedBytes / (4 * 200 * 200 * 6 * 2), (await reportPlan(options)).decodesPerChunk];
  };
  expect(await decodes(64 * 2 ** 20)).toEqual([1, 1]);
  const [actual, foreseen] = await decodes(200 * 2 ** 10);
  configureFetchers({ cacheBytes: 512 * 2 ** 20 });
  expect(actual).toBeGreaterThan(1.5);
  expect(Math.abs(foreseen / actual - 1)).toBeLessThan(0.1);
});

test("130 TB take a few hundred thousand shards, and the warnings say which flag helps", async () => {
  const views = Array.from({ length: 1000 }, (_, i) => ({
    size: [4096, 4096, 3900] as const,
    data: new Uint16Array(0),
    transform: shift((i % 10) * 4000.5, (Math.floor(i / 10) % 10) * 4000.5, Math.floor(i / 100) * 3800.5),
  }));
  const loader = '<ImageLoader format="bdv.n5"><n5 type="relative">absent.n5</n5></ImageLoader>';
  const input = save(join(newFolder(), "dataset.xml"), datasetXml({ views }, loader));
  const sharded = await reportPlan({ input, output: join(newFolder(), "out.zarr") });
  expect(sharded.uncompressedBytes).toBeGreaterThan(130e12);
  expect(sharded.files).toBeLessThan(300_000);
  expect(sharded.warnings.join("\n")).toMatch(
    /Voxels are missing.*absent\.n5.*larger --shard.*disk may be too small.*--downsample/s,
  );
  const plain = await reportPlan({ input, output: join(newFolder(), "out.n5") });
  expect(plain.files).toBe(plain.blocks);
  expect(plain.warnings.join("\n")).toMatch(/files will be written.*--format ome-zarr/);
});
