import {
  cpSync,
  existsSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { fuse } from "../../../src/index.js";
import { jobPathsOf } from "../../../src/jobs/state/paths.js";
import { readStatus } from "../../../src/output/state/status.js";
import { runCli } from "../../support/cli.js";
import {
  dataFiles,
  FINISHED_STATE,
  rewrittenSince,
  SMALL_TASKS,
  stampsOf,
  stateFiles,
  voxelsOf,
  writeMosaic,
} from "../../support/jobs.js";
import { readJson, save, scratchFolders, snapshot } from "../../support/scratch.js";

const newFolder = scratchFolders();
const OPTIONS = { block: 64, levels: 4, compression: "raw" } as const;
let template: string;
let expected: string[];

beforeAll(async () => {
  template = newFolder();
  await fuse({ input: writeMosaic(template), output: join(template, "out.zarr"), ...OPTIONS });
  expected = await voxelsOf(join(template, "out.zarr"));
});

/** A finished job, with its input, in another folder than the one it was made in. */
function finishedJob() {
  const folder = newFolder();
  cpSync(template, folder, { recursive: true });
  const [input, output] = [join(folder, "dataset.xml"), join(folder, "out.zarr")];
  return { folder, input, output, again: (options = {}) => fuse({ input, output, ...OPTIONS, ...options }) };
}

function flipByte(path: string) {
  const bytes = readFileSync(path);
  bytes[101] ^= 0x40;
  writeFileSync(path, bytes);
}

describe("a finished output", () => {
  test("says so, and stays as it is", () => {
    const { folder, input, output } = finishedJob();
    const [before, stamps] = [snapshot(folder), stampsOf(output)];
    const { status, stderr } = runCli([
      input,
      "-o",
      output,
      ...SMALL_TASKS,
      "--compression",
      "raw",
      "--workers",
      1,
      "--max-memory",
      "1G",
    ]);
    expect(status).toBe(0);
    expect(stderr).toContain("already finished");
    expect(snapshot(folder)).toEqual(before);
    expect(rewrittenSince(stamps, output)).toEqual([]);
    expect(runCli(["verify", output]).status).toBe(0);
    expect(runCli(["status", output]).stdout).toMatch(/finished\n.*100%/);
  });

  test("is the same job with defaults spelled out, a reformatted XML and edited colours", async () => {
    const { input, output, again } = finishedJob();
    writeFileSync(
      input,
      `\ufeff${readFileSync(input, "utf8").replaceAll("\n", "\r\n  ").replaceAll("180.5", "1.805e2")}`,
    );
    save(join(output, "zarr.json"), readFileSync(join(output, "zarr.json"), "utf8").replace("FFFFFF", "00FF00"));
    const result = await again({ fusion: "blend", dtype: "uint16", blendRange: 40, channel: 0, tile: "0,1,2,3" });
    expect(result.alreadyFinished).toBe(true);
    expect(readJson(output, "zarr.json").attributes.ome.omero.channels[0].color).toBe("00FF00");
  });
});

describe("another job", () => {
  test.each([
    [{ fusion: "max" }, "--fusion was the default (blend) and is now max"],
    [{ block: 32 }, "--block was 64,64,64 and is now 32,32,32"],
    [{ block: undefined }, "--block was 64,64,64 and is now the default"],
    [{ dtype: "float32" }, "--dtype"],
    [{ maxIntensity: 4000 }, "--max-intensity"],
    [{ blendRange: 10 }, "--blend-range"],
    [{ levels: 2 }, "--levels was 4 and is now 2"],
    [{ shard: "none" }, "--shard"],
    [{ compression: "gzip" }, "--compression was raw and is now gzip"],
    [{ format: "n5" }, "--format"],
    [{ downsample: 2 }, "--downsample"],
    [{ boundingBox: "0,0,0,99,99,3" }, "--bounding-box"],
    [{ excludeView: "0,1" }, "a dataset that also had view (time point, setup) (0,1)"],
  ])("with %o is refused by name", async (options, difference) => {
    const { folder, again } = finishedJob();
    const before = snapshot(folder);
    const error = await again(options).catch((reason) => reason);
    expect(error).toMatchObject({ code: "JOB_CHANGED", refused: true });
    expect(error.message).toContain(difference);
    expect(error.message).toContain("--overwrite");
    expect(snapshot(folder)).toEqual(before);
  });

  test("with a view registered anew is refused with exit 2, and --overwrite replaces only what was ours", () => {
    const { input, output } = finishedJob();
    writeFileSync(input, readFileSync(input, "utf8").replace("180.5", "180.75"));
    save(join(output, "labels/notes.txt"), "mine");
    const flags = [input, "-o", output, ...SMALL_TASKS, "--compression", "raw"];
    const refused = runCli(flags);
    expect(refused.status).toBe(2);
    expect(refused.stderr).toMatch(/transform.*changed.*\(0,1\)/);
    expect(runCli([...flags, "--overwrite", "--levels", 2]).status).toBe(0);
    expect(existsSync(join(output, "3"))).toBe(false);
    expect(readFileSync(join(output, "labels/notes.txt"), "utf8")).toBe("mine");
  });

  test.each([
    ["of a later version", (text: string) => text.replace('"version":2', '"version":3'), "Upgrade volfuse"],
    ["that is cut short", (text: string) => text.slice(0, 100), "damaged"],
  ])("state %s is refused, until --overwrite", async (_, change, advice) => {
    const { output, again } = finishedJob();
    const path = join(output, ".volfuse/job.json");
    writeFileSync(path, change(readFileSync(path, "utf8")));
    await expect(again()).rejects.toMatchObject({
      code: "BAD_STATE",
      refused: true,
      message: expect.stringContaining(advice),
    });
    await again({ overwrite: true });
    expect(await voxelsOf(output)).toEqual(expected);
  });
});

describe("after a power cut", () => {
  test("a file that is short or gone is made again, with the levels above it and nothing else", async () => {
    const { output, again } = finishedJob();
    const stamps = stampsOf(output);
    truncateSync(join(output, "0/c/0/0/0/0/0"), 1000);
    rmSync(join(output, "1/c/0/0/0/0/1"));
    await again();
    expect(await voxelsOf(output)).toEqual(expected);
    const rewritten = rewrittenSince(stamps, output);
    expect(rewritten.filter((path) => path.startsWith("0/"))).toEqual(["0/c/0/0/0/0/0", "0/c/0/0/0/0/1"]);
    expect(rewritten).toContain("3/c/0/0/0/0/0");
  });

  test("a log that ends in half a line and zeros loses only those tasks", async () => {
    const { output, again } = finishedJob();
    const log = join(output, ".volfuse/tasks.log");
    const { size } = statSync(log);
    truncateSync(log, Math.floor(size / 2));
    truncateSync(log, size);
    const { tasks } = await again();
    expect(tasks.resumed).toBeGreaterThan(0);
    expect(tasks.resumed).toBeLessThan(tasks.total);
    expect(await voxelsOf(output)).toEqual(expected);
    expect(stateFiles(output)).toEqual(FINISHED_STATE);
  });

  test("metadata that is empty is written again, and no task is", async () => {
    const { output, again } = finishedJob();
    for (const name of ["zarr.json", "1/zarr.json"]) truncateSync(join(output, name));
    expect(runCli(["verify", output]).stdout).toContain(join("1", "zarr.json"));
    const { tasks } = await again();
    expect(tasks.resumed).toBe(tasks.total);
    expect(readFileSync(join(output, "zarr.json"))).toEqual(readFileSync(join(template, "out.zarr/zarr.json")));
    expect(await voxelsOf(output)).toEqual(expected);
  });
});

test("a block that the pyramid finds damaged is mended by the next run", async () => {
  const { output, again } = finishedJob();
  const shard = join(output, "1/c/0/0/0/0/0");
  writeFileSync(shard, Buffer.alloc(statSync(shard).size));
  // A file this old has long reached the disk, so the run does not read it back first.
  utimesSync(shard, 1e9, 1e9);
  rmSync(join(output, "2/c"), { recursive: true });
  await expect(again()).rejects.toMatchObject({
    code: "CORRUPT_DATA",
    message: expect.stringContaining("the next run mends it"),
  });
  await again();
  expect(await voxelsOf(output)).toEqual(expected);
});

test("an output that has lost its job is not taken for an empty one", async () => {
  const { folder, output, again } = finishedJob();
  rmSync(join(output, ".volfuse/job.json"));
  const before = snapshot(folder);
  await expect(again({ fusion: "max" })).rejects.toMatchObject({ code: "BAD_STATE", refused: true });
  expect(snapshot(folder)).toEqual(before);
});

describe("verify", () => {
  test("finds metadata that no longer lists the levels", async () => {
    const { output, again } = finishedJob();
    save(join(output, "zarr.json"), "{}");
    expect(runCli(["verify", output])).toMatchObject({
      status: 1,
      stdout: expect.stringContaining("zarr.json is missing or damaged"),
    });
    await again();
    expect(readJson(output, "zarr.json").attributes.ome.multiscales[0].datasets).toHaveLength(4);
  });

  test("names each damaged, missing or stray file, and the next run mends them", async () => {
    const { folder, input } = finishedJob();
    const output = join(folder, "out.n5");
    const again = () => fuse({ input, output, ...OPTIONS, block: 32 });
    await again();
    const files = dataFiles(output);
    flipByte(join(output, "ch0tp0/s0/0/0/0"));
    rmSync(join(output, "ch0tp0/s0/7/2/0"));
    // This block lies just beside the L.
    save(join(output, "ch0tp0/s0/7/9/0"), readFileSync(join(output, "ch0tp0/s0/1/1/0")));
    const { status, stdout } = runCli(["verify", output, "--json"]);
    expect(status).toBe(1);
    const faults = JSON.parse(stdout).faults.map(({ path, problem }) => `${path.slice(output.length + 1)} ${problem}`);
    expect(faults.sort()).toEqual([
      "ch0tp0/s0/0/0/0 is damaged: its checksum has changed",
      "ch0tp0/s0/7/2/0 is missing",
      "ch0tp0/s0/7/9/0 should not exist: it is empty there",
    ]);
    expect((await readStatus(jobPathsOf(output))).state).toBe("damaged");
    await again();
    expect(dataFiles(output)).toEqual(files);
    expect(await voxelsOf(output)).toEqual(expected);
    expect(runCli(["verify", output]).status).toBe(0);
  });

  test("refuses a folder that holds no job, as status does", () => {
    for (const command of ["verify", "status"]) {
      expect(runCli([command, newFolder()])).toMatchObject({
        status: 2,
        stderr: expect.stringContaining("holds no job"),
      });
    }
  });
});

describe("two runs", () => {
  test("on one output: one works and the other is refused, while status shows progress", async () => {
    const { folder, input } = finishedJob();
    const output = join(folder, "both.zarr");
    const states = new Set<Promise<string>>();
    const onProgress = () => states.add(readStatus(jobPathsOf(output)).then(({ state }) => state));
    const outcomes = await Promise.allSettled([0, 1].map(() => fuse({ input, output, ...OPTIONS, onProgress })));
    expect(outcomes.map(({ status }) => status)).toContain("fulfilled");
    const losers = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason] : []));
    expect(losers).toMatchObject([{ code: "OUTPUT_BUSY", refused: true }]);
    expect(await Promise.all(states)).toContain("running");
    expect(await voxelsOf(output)).toEqual(expected);
    expect(stateFiles(output)).toEqual(FINISHED_STATE);
  });

  test("a run on another machine blocks while its heart beats, and not after", async () => {
    const { output, again } = finishedJob();
    const note = {
      id: "far",
      host: "node17",
      pid: process.pid,
      pidSpace: "elsewhere",
      startedAt: 0,
      rssBytes: 1,
      peakBytes: 1,
      maxMemoryBytes: 100,
    };
    const beat = (updatedAt: number) =>
      save(join(output, ".volfuse/run-far.json"), JSON.stringify({ ...note, updatedAt }));
    beat(Date.now());
    const heart = setInterval(() => beat(Date.now()), 100);
    expect(await readStatus(jobPathsOf(output))).toMatchObject({ state: "running", run: { host: "node17" } });
    await expect(again({ overwrite: true })).rejects.toMatchObject({
      code: "OUTPUT_BUSY",
      message: expect.stringContaining("node17"),
    });
    clearInterval(heart);
    beat(Date.now() - 60_000);
    await again();
    expect(stateFiles(output)).toEqual(FINISHED_STATE);
  });
});

test("an aborted job goes on after input and output have moved and been renamed", async () => {
  const [first, second] = [newFolder(), join(newFolder(), "moved")];
  const stop = new AbortController();
  const options = { ...OPTIONS, block: 4, format: "bdv-n5", boundingBox: "0,0,0,255,127,3", workers: 1 } as const;
  const onProgress = ({ fraction }) => fraction > 0 && stop.abort("enough");
  const input = writeMosaic(first);
  await fuse({ input, output: join(first, "calm.n5"), ...options, block: 64 });
  await expect(fuse({ input, output: join(first, "a.n5"), ...options, signal: stop.signal, onProgress })).rejects.toBe(
    "enough",
  );
  renameSync(first, second);
  renameSync(join(second, "a.n5"), join(second, "b.n5"));
  await fuse({ input: join(second, "dataset.xml"), output: join(second, "b.n5"), ...options });
  expect(await voxelsOf(join(second, "b.n5"))).toEqual(await voxelsOf(join(second, "calm.n5")));
  expect(readFileSync(join(second, "b.xml"), "utf8")).toContain(">b.n5<");
});
