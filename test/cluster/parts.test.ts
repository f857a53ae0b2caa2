import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { checkParts, finishJob } from "../../src/cluster/parts/finish.js";
import { initJob } from "../../src/cluster/parts/init.js";
import { measure } from "../../src/cluster/parts/measure.js";
import { workPart } from "../../src/cluster/parts/work.js";
import { readJobStatus } from "../../src/cluster/status.js";
import { planFusion } from "../../src/fusion/plan/plan-fusion.js";
import { resolveSettings } from "../../src/fusion/plan/settings.js";
import { type FuseResult, fuse } from "../../src/index.js";
import { createContext } from "../../src/jobs/context.js";
import { jobPathsOf } from "../../src/jobs/state/paths.js";
import { findJobPaths } from "../../src/output/state/locate.js";
import { verify } from "../../src/output/state/verify.js";
import { COMMAND, runCli } from "../support/cli.js";
import { dataFiles, rewrittenSince, SMALL_TASKS, stampsOf, voxelsOf, withFault, writeMosaic } from "../support/jobs.js";
import { Random } from "../support/random.js";
import { save, scratchFolders } from "../support/scratch.js";

const newFolder = scratchFolders();
const xml = writeMosaic(newFolder());
const JOB = { input: xml, block: 64, levels: 4 };
const single = join(newFolder(), "fused.zarr");
let [expected, whole] = [[] as string[], {} as FuseResult];
beforeAll(async () => {
  whole = await fuse({ ...JOB, output: single });
  expected = await voxelsOf(single);
});

const ALONE = { workers: 1 };
const plan = (output: string, options = {}) => planFusion(resolveSettings({ ...JOB, output, ...options }));
async function cut(parts: number, options = {}, output = join(newFolder(), "fused.zarr")) {
  const table = await initJob(await plan(output, options), { parts });
  return { output, table, paths: await findJobPaths(output) };
}
async function finish(paths) {
  await checkParts([paths]);
  return finishJob(paths, ALONE, createContext());
}

test.each([1, 7, 64])("%i parts in shuffled order equal a single run, file for file", async (parts) => {
  const [{ output, paths }, random] = [await cut(parts), new Random(parts)];
  const order = Array.from({ length: parts }, (_, part) => [random.integer(0, 1e6), part]).sort(([a], [b]) => a - b);
  for (const [, part] of order) await workPart(paths, part, ALONE, createContext());
  expect(existsSync(join(output, "zarr.json"))).toBe(false);
  expect(await finish(paths)).toMatchObject({ files: whole.files, bytes: whole.bytes });
  expect(dataFiles(output)).toEqual(dataFiles(single));
  for (const name of [...dataFiles(single), "zarr.json"])
    expect(readFileSync(join(output, name)).equals(readFileSync(join(single, name))), name).toBe(true);
  expect((await verify(paths)).ok).toBe(true);
  expect((await readJobStatus(paths)).parts?.map(({ state }) => state)).toEqual(Array(parts).fill("done"));
  expect((await workPart(paths, 0, ALONE, createContext())).workers).toBe(0);
  expect(await finish(paths)).toMatchObject({ alreadyFinished: true });
});

test("parts need no XML, take their index from a scheduler, and may be killed or run twice at once", async () => {
  const own = writeMosaic(newFolder());
  const output = join(newFolder(), "fused.zarr");
  expect(
    runCli(["init", "dataset.xml", "-o", output, "--parts", 3, ...SMALL_TASKS], { cwd: dirname(own) }).status,
  ).toBe(0);
  rmSync(own);
  const killed = runCli(["work", output, "--part", 0, "--workers", 1], {
    env: withFault("SIGKILL:renameSync:3:worker"),
  });
  expect(killed.status).toBeNull();
  expect(runCli(["work", output], { env: { LSB_JOBINDEX: "2" } }).stderr).toContain("Part 1 is done");
  const text = runCli(["status", output]).stdout;
  expect(text).toMatch(/^ {2}0 +failed .* it was killed/m);
  expect(text).toMatch(/^ {2}1 +done +100% .*Mvoxel\/s +\d+ MiB/m);
  expect(text).toMatch(/^ {2}2 +waiting/m);
  expect(runCli(["finish", output])).toMatchObject({ status: 1, stderr: expect.stringMatching(/--array=0,2\n$/) });
  expect(runCli(["work", output, "--part", 3])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("from 0 to 2"),
  });
  const twins = [0, 0, 2].map((part) =>
    spawn(process.execPath, [COMMAND, "work", output, `--part=${part}`], { stdio: "ignore" }),
  );
  expect((await Promise.all(twins.map((twin) => once(twin, "exit")))).map(([status]) => status)).toEqual([0, 0, 0]);
  expect(runCli(["finish", output]).status).toBe(0);
  expect(await voxelsOf(output)).toEqual(expected);
});

test("the name of an XML stands for its container, and the memory that status advises is enough", () => {
  const output = join(newFolder(), "fused.xml");
  const work = (part: number, env = {}) => runCli(["work", output, "--part", part, "--workers", 1], { env }).status;
  const advice = () => JSON.parse(runCli(["status", output, "--json"]).stdout).askFor?.memoryBytes;
  expect(runCli(["init", xml, "-o", output, "--parts", 2]).status).toBe(0);
  expect(work(1, { SLURM_MEM_PER_NODE: "64" })).toBe(2);
  expect(advice()).toBeUndefined();
  expect(work(0)).toBe(0);
  expect(work(1, { SLURM_MEM_PER_NODE: String(advice() / 2 ** 20) })).toBe(0);
  expect([runCli(["finish", output]).status, runCli(["verify", output]).status]).toEqual([0, 0]);
});

test("another cut, a moved input and a plain run all keep what is done", async () => {
  const own = writeMosaic(join(newFolder(), "here"));
  const { output, paths, table } = await cut(3, { input: own });
  await workPart(paths, 1, ALONE, createContext());
  expect((await cut(3, { input: own }, output)).table).toEqual(table);
  const stamps = stampsOf(output);
  const there = join(dirname(dirname(own)), "there");
  renameSync(dirname(own), there);
  await expect(workPart(paths, 0, ALONE, createContext())).rejects.toMatchObject({ code: "MISSING_INPUT" });
  expect((await readJobStatus(paths)).parts?.[0]).toMatchObject({ state: "failed", cause: "error" });
  await cut(3, { input: join(there, "dataset.xml") }, output);
  await workPart(paths, 0, ALONE, createContext());
  await fuse({ ...JOB, output });
  expect(stamps.size).toBeGreaterThan(0);
  expect(rewrittenSince(stamps, output)).toEqual([]);
  expect(await voxelsOf(output)).toEqual(expected);
});

test("damage is mended by the part before the finish, and by the finish after it", async () => {
  const { output, paths } = await cut(2);
  for (const part of [0, 1]) await workPart(paths, part, ALONE, createContext());
  const file = join(output, dataFiles(output)[0]);
  const spoil = async () => {
    save(file, readFileSync(file).reverse());
    expect((await verify(paths)).faults).toHaveLength(1);
  };
  await spoil();
  await expect(finish(paths)).rejects.toMatchObject({ code: "PARTS_MISSING", message: expect.stringMatching(/=0$/) });
  expect((await workPart(paths, 0, ALONE, createContext())).workers).toBe(1);
  await finish(paths);
  await spoil();
  await finish(paths);
  expect(await voxelsOf(output)).toEqual(expected);
});

test("a run on the whole job gives way to a part at work", async () => {
  const { output, paths } = await cut(2);
  // The part is held in its first notice, after it has taken its lock.
  const args = [xml, "-o", output, "--overwrite"];
  const rivals: unknown[] = [];
  await workPart(paths, 0, ALONE, createContext({ onNotice: () => rivals.push(runCli(args)) }));
  expect(rivals).toMatchObject([{ status: 2, stderr: expect.stringContaining("another run") }]);
});

test("a single file is packed by the finish", async () => {
  const [output, direct] = [newFolder(), newFolder()].map((folder) => join(folder, "fused.ome.tif"));
  const { paths } = await cut(2, {}, output);
  for (const part of [1, 0]) await workPart(paths, part, ALONE, createContext());
  await finish(paths);
  await fuse({ ...JOB, output: direct });
  expect(readFileSync(output).equals(readFileSync(direct))).toBe(true);
  expect((await workPart(jobPathsOf(output), 1, ALONE, createContext())).workers).toBe(0);
  expect(await finishJob(jobPathsOf(output), ALONE, createContext())).toBeUndefined();
  expect(runCli(["finish", output]).status).toBe(0);
});

test.each([
  { nonRigid: "beads", dtype: "float32" },
  { fusion: "blend-content", matchIntensities: true },
])("parts have all that they need for %o", async (options) => {
  const job = { ...options, input: "fixtures/golden/nonrigid-tiles/dataset.xml", block: 32, levels: 2 };
  const [{ output, paths, table }, direct] = [await cut(2, job), join(newFolder(), "fused.zarr")];
  expect(table?.shares).toHaveLength(2);
  for (const part of [1, 0]) await workPart(paths, part, ALONE, createContext());
  await finish(paths);
  await fuse({ ...job, output: direct });
  expect(await voxelsOf(output)).toEqual(await voxelsOf(direct));
});

test("a measurement foretells the stored bytes, and leaves no output", async () => {
  const output = join(newFolder(), "fused.zarr");
  const { storedBytes, coreSeconds } = await measure(await plan(output));
  expect(Math.abs(Math.log(storedBytes / whole.bytes))).toBeLessThan(Math.log(1.25));
  expect(coreSeconds).toBeGreaterThan(0);
  expect(existsSync(output)).toBe(false);
});
