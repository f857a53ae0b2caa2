// A packed output from its first run on: stopped, killed, found finished, damaged and replaced.
import {
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { type FuseOptions, fuse, type Progress } from "../../src/index.js";
import { findJobPaths } from "../../src/output/state/locate.js";
import { readStatus } from "../../src/output/state/status.js";
import { verify } from "../../src/output/state/verify.js";
import { readAll } from "../../src/storage/io/read.js";
import { runCli } from "../support/cli.js";
import { writeDataset } from "../support/datasets.js";
import { withFault } from "../support/jobs.js";
import { readPages } from "../support/packed.js";
import { Random } from "../support/random.js";
import { describeWithS3, s3Server } from "../support/s3.js";
import { save, scratchFolders, snapshot } from "../support/scratch.js";
import { firstDifference, noise } from "../support/volumes.js";

const newFolder = scratchFolders();
const view = noise([300, 40, 6], "uint16", new Random(1), [1, 65535]);
let input = "";
beforeAll(() => {
  input = writeDataset(newFolder(), { views: [view], chunk: [128, 64, 8] });
});

const statusOf = async (output: string) => readStatus(await findJobPaths(output));
const verdictOn = async (output: string) => verify(await findJobPaths(output));

function flipByte(path: string): void {
  const bytes = readFileSync(path);
  bytes[bytes.length >> 1] ^= 1;
  writeFileSync(path, bytes);
}

/** Runs a job until it begins to pack. */
async function stopAtPacking(options: FuseOptions): Promise<void> {
  const stop = new AbortController();
  const onProgress = ({ stage }: Progress) => stage === "packing" && stop.abort(new Error("stopped"));
  await expect(fuse({ ...options, signal: stop.signal, onProgress })).rejects.toThrow("stopped");
}

describe.each([
  { format: "ome-tiff", name: "out.ome.tif", file: "" },
  { format: "bdv-hdf5", name: "out.h5", file: "" },
  { format: "tiff-series", name: "out", file: "z0003.tif" },
] as const)("$format", ({ format, name, file }) => {
  const fresh = (): FuseOptions & { output: string } => ({
    input,
    format,
    workers: 1,
    output: join(newFolder(), name),
  });
  const around = ({ output }: { output: string }) => snapshot(dirname(output));
  let calm: Record<string, string>;
  beforeAll(async () => {
    const job = fresh();
    await fuse(job);
    calm = around(job);
  });

  test("is finished, keeps to its job, and is mended after verify has found a fault", async () => {
    const [job, reports] = [fresh(), [] as Progress[]];
    const { bytes } = await fuse({ ...job, onProgress: (progress) => reports.push(progress) });
    const fractions = reports.map(({ fraction }) => fraction);
    expect(fractions).toEqual(fractions.toSorted((a, b) => a - b));
    expect(reports.find(({ stage }) => stage === "packing")?.fraction).toBeLessThan(1);
    expect(reports.at(-1)).toMatchObject({ stage: "packing", fraction: 1 });

    expect(await fuse(job)).toMatchObject({ alreadyFinished: true, bytes });
    expect(await statusOf(job.output)).toMatchObject({ state: "finished", format, size: view.size, bytes });
    expect(await verdictOn(job.output)).toMatchObject({ ok: true, bytes });
    await expect(fuse({ ...job, dtype: "float32" })).rejects.toMatchObject({ code: "JOB_CHANGED", refused: true });
    expect(around(job)).toEqual(calm);

    flipByte(join(job.output, file));
    expect(await verdictOn(job.output)).toMatchObject({ ok: false, faults: [{ path: join(job.output, file) }] });
    expect(await statusOf(job.output)).toMatchObject({ state: "damaged" });
    expect(await fuse(job)).toMatchObject({ alreadyFinished: false });
    expect(around(job)).toEqual(calm);
  });

  test("is not there until it is whole, and no damage to its partial gets into it", async () => {
    const job = fresh();
    await stopAtPacking(job);
    expect(existsSync(join(job.output, file))).toBe(false);
    expect(await statusOf(job.output)).toMatchObject({ output: job.output, state: "stopped" });
    expect(await verdictOn(job.output)).toMatchObject({ ok: false, finished: false, faults: [] });
    flipByte(`${job.output}.partial/0/c/0/0/0/0/0`);
    await fuse(job);
    expect(around(job)).toEqual(calm);
  });

  test("replaces its own with --overwrite, also when that run is stopped and continued without", async () => {
    const job = fresh();
    await fuse({ ...job, boundingBox: [0, 0, 0, 99, 39, 8] });
    await stopAtPacking({ ...job, overwrite: true });
    const { tasks } = await fuse(job);
    expect(tasks.resumed).toBe(tasks.total);
    expect(around(job)).toEqual(calm);
  });

  test("never replaces a stranger's file", async () => {
    for (const suffix of [file && `/${file}`, ".partial/notes.txt", ".partial"]) {
      const job = fresh();
      save(job.output + suffix, "II*\0 and then many years of somebody's work");
      const before = around(job);
      await expect(fuse({ ...job, overwrite: true })).rejects.toMatchObject({ code: "OUTPUT_EXISTS", refused: true });
      expect(around(job)).toEqual(before);
    }
  });
});

test("a file that was cut short is ours, but is replaced only when asked", async () => {
  const job = { input, workers: 1, output: join(newFolder(), "out.tif") };
  const { bytes } = await fuse(job);
  truncateSync(job.output, 1000);
  expect(await verdictOn(job.output)).toMatchObject({ ok: false });
  await expect(fuse(job)).rejects.toThrow(/cut short or changed.*--overwrite/);
  await fuse({ ...job, overwrite: true });
  expect(statSync(job.output).size).toBe(bytes);
});

test("a file that is restored after verify found a fault in it is finished again", async () => {
  const job = { input, workers: 1, output: join(newFolder(), "out.tif") };
  await fuse(job);
  for (const ok of [false, true]) {
    flipByte(job.output);
    expect(await verdictOn(job.output)).toMatchObject({ ok });
  }
  expect(readdirSync(dirname(job.output))).toEqual(["out.tif"]);
});

test("an HDF5's XML follows a new name, and one that somebody else saved stays", async () => {
  const folder = newFolder();
  await fuse({ input, workers: 1, output: join(folder, "a.h5") });
  for (const suffix of ["h5", "xml"]) renameSync(join(folder, `a.${suffix}`), join(folder, `b.${suffix}`));
  const job = { input, output: join(folder, "b.h5") };
  expect(await fuse(job)).toMatchObject({ alreadyFinished: true });
  expect(readFileSync(join(folder, "b.xml"), "utf8")).toContain(">b.h5</hdf5>");
  await expect(fuse({ input, output: join(folder, "b.hdf5") })).rejects.toThrow(/b\.xml: the output's XML/);
  save(join(folder, "b.xml"), "<SpimData></SpimData>");
  expect(await fuse(job)).toMatchObject({ alreadyFinished: true });
  await expect(fuse({ ...job, overwrite: true })).rejects.toThrow(/b\.xml: the output's XML would replace/);
  expect(readFileSync(join(folder, "b.xml"), "utf8")).toBe("<SpimData></SpimData>");
});

test("a series writes only the planes that it lacks, and all of them once the voxels have changed", async () => {
  const folder = newFolder();
  const job = { input: writeDataset(folder, { views: [view] }), workers: 1, output: join(folder, "out") };
  const series = { ...job, format: "tiff-series" } as const;
  const pages = [0, 1, 2, 3, 4, 5].map((z) => ({ path: join(job.output, `z000${z}.tif`) }));
  const stamps = () => pages.map(({ path }) => statSync(path, { bigint: true }).ctimeNs);
  await fuse(series);
  const before = stamps();
  save(join(job.output, "notes.txt"), "mine");
  rmSync(pages[1].path);
  truncateSync(pages[4].path, 0);
  await fuse(series);
  expect(stamps().flatMap((stamp, z) => (stamp === before[z] ? [] : [z]))).toEqual([1, 4]);

  const repaired = noise(view.size, "uint16", new Random(2), [1, 65535]);
  writeDataset(folder, { views: [repaired] });
  await fuse({ ...series, overwrite: true });
  expect(firstDifference(await readPages(pages), repaired)).toBeUndefined();
  expect(readFileSync(join(job.output, "notes.txt"), "utf8")).toBe("mine");
});

test.each([
  ["ome-tiff", "renameSync:8"],
  ["tiff-series", "renameSync:10"],
] as const)("a kill while %s is packed loses no fusion", async (format, fault) => {
  const [calm, output] = [join(newFolder(), "out"), join(newFolder(), "out")];
  await fuse({ input, format, workers: 1, output: calm });
  const killed = runCli([input, "-o", output, "--format", format], { env: withFault(`SIGKILL:${fault}:main`) });
  expect(killed.status, killed.stderr).toBeNull();
  expect(await statusOf(output)).toMatchObject({ state: "killed", fraction: 1 });
  const { tasks, alreadyFinished } = await fuse({ input, format, workers: 1, output });
  expect([tasks.resumed, alreadyFinished]).toEqual([tasks.total, false]);
  expect(snapshot(dirname(output))).toEqual(snapshot(dirname(calm)));
});

test("what a kill left of a partial that was being removed goes with the next run", async () => {
  const job = { input, workers: 1, output: join(newFolder(), "out.tif") };
  await fuse(job);
  save(`${job.output}.partial/.volfuse/owned.json`, '{"names":["0"]}');
  for (const name of ["0/zarr.json", ".volfuse/tasks.log", ".volfuse/packed.json"])
    save(`${job.output}.partial/${name}`, "{}");
  expect(await fuse(job)).toMatchObject({ alreadyFinished: true });
  expect(readdirSync(dirname(job.output))).toEqual(["out.tif"]);
});

test("a job in parts is packed by `fuse finish`, which can be repeated", async () => {
  const [calm, output] = [join(newFolder(), "out.tif"), join(newFolder(), "out.tif")];
  await fuse({ input, workers: 1, output: calm });
  const steps = [
    ["init", input, "-o", output, "--parts", 1],
    ["work", output, "--part", 0],
    ["finish", output],
    ["finish", output],
  ];
  for (const step of steps) expect(runCli(step), step.join(" ")).toMatchObject({ status: 0 });
  expect(snapshot(dirname(output))).toEqual(snapshot(dirname(calm)));
});

describeWithS3("in a bucket", () => {
  const s3 = s3Server();
  test.each([
    ["ome-tiff", ""],
    ["tiff-series", "/z0000.tif"],
  ] as const)("%s has the bytes that it has on a disk, in several parts", async (format, file) => {
    const wide = noise([2000, 1500, 1], "uint16", new Random(4), [1, 65535]);
    const job = { input: writeDataset(newFolder(), { views: [wide], chunk: [512, 512, 1] }), format, workers: 1 };
    const [local, output] = [join(newFolder(), "out"), `${s3.folder()}/out`];
    await fuse({ ...job, output: local });
    await fuse({ ...job, output });
    expect(readFileSync(local + file).equals((await readAll(output + file, 2 ** 24)) ?? Buffer.alloc(0))).toBe(true);
    expect(await fuse({ ...job, output })).toMatchObject({ alreadyFinished: true });
    expect(await verdictOn(output)).toMatchObject({ ok: true });
  });
});
