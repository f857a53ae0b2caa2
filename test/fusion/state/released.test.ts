// What release 534257a stored. These fixtures stand for users' data: never write them anew.
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli } from "../../support/cli.js";
import { rewrittenSince, stampsOf } from "../../support/jobs.js";
import { readLevel } from "../../support/outputs.js";
import {
  copyFixture,
  SPECIMEN,
  writePlainDataset,
  writeSharedPlanes,
  writeSplitDataset,
} from "../../support/released.js";
import { scratchFolders, snapshot } from "../../support/scratch.js";
import { firstDifference, shrink, volume, voxelAt } from "../../support/volumes.js";

const newFolder = scratchFolders();
const LAYOUT = "--downsample 2,2,1 --block 64,64,1 --shard 256,256,1";
const HALVED = shrink(SPECIMEN, [2, 2, 1]);

function stored(name: string, writeInput: (folder: string) => string) {
  const cwd = newFolder();
  writeInput(join(cwd, "input-data"));
  return { output: copyFixture(name, cwd), run: (line: string) => runCli(line.split(" "), { cwd }) };
}

test.each([
  ["by its parts", ["work split-parts.zarr --part 1", "finish split-parts.zarr"]],
  ["as a whole", [`input-data/dataset.xml -o split-parts.zarr ${LAYOUT}`]],
])("a job in parts with a flat field and split views continues %s", async (_, lines) => {
  const { output, run } = stored("split-parts.zarr", writeSplitDataset);
  const stamps = stampsOf(output);
  for (const line of [...lines, "verify split-parts.zarr"]) expect(run(line)).toMatchObject({ status: 0 });
  expect([stamps.size > 0, rewrittenSince(stamps, output)]).toEqual([true, []]);
  const even = volume(HALVED.size, "uint16", (...p) => 0.75 * voxelAt(HALVED, ...p));
  expect(firstDifference(await readLevel(output), even, 0.5)).toBeUndefined();
});

test("a half-done job whose rule has been corrected is done again, and never mixed", async () => {
  const { output, run } = stored("sampled-parts.zarr", writePlainDataset);
  expect(run("work sampled-parts.zarr --part 1")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("the mean"),
  });
  const stamps = stampsOf(output);
  const { status, stderr } = run(`input-data/dataset.xml -o sampled-parts.zarr ${LAYOUT} --quiet`);
  expect([status, stderr]).toEqual([0, expect.stringContaining("All tasks are done again")]);
  expect(rewrittenSince(stamps, output)).toHaveLength(stamps.size);
  expect(firstDifference(await readLevel(output), HALVED)).toBeUndefined();
});

test("a half-done job on a grid that mixed the planes is done again on the new grid", async () => {
  const { output, run } = stored("mixed-planes.zarr", writeSharedPlanes);
  const { status, stderr } = run("input-data/dataset.xml -o mixed-planes.zarr --block 64 --shard 256 --quiet");
  expect([status, stderr]).toEqual([0, expect.stringMatching(/All tasks are done again.*each axis alone/)]);
  const fused = await readLevel(output);
  expect([fused.size[2], ...[0, 1, 2].map((z) => voxelAt(fused, 5, 5, z))]).toEqual([3, 100, 200, 300]);
});

test.each([
  ["packed.ome.tif", "--levels 1", /^$/],
  ["sampled.zarr", "--downsample 4,4,1 --levels 1", /the mean.*--overwrite/],
])("the finished %s stays as it is", (name, flags, warning) => {
  const { output, run } = stored(name, writePlainDataset);
  const before = snapshot(join(output, ".."));
  const { stdout, stderr } = run(`input-data/dataset.xml -o ${name} ${flags} --json --quiet`);
  expect([JSON.parse(stdout).alreadyFinished, stderr]).toEqual([true, expect.stringMatching(warning)]);
  expect(run(`verify ${name}`).status).toBe(0);
  expect(snapshot(join(output, ".."))).toEqual(before);
});
