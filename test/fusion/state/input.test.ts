// A job knows its input and its output, and replaces nothing of the user's unasked.
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it } from "vitest";
import { type FuseOptions, fuse } from "../../../src/index.js";
import { runCli } from "../../support/cli.js";
import { writeDataset, writeN5Array } from "../../support/datasets.js";
import { saveTiff } from "../../support/inputs.js";
import { dataFiles, withFault } from "../../support/jobs.js";
import { readLevel } from "../../support/outputs.js";
import { Random } from "../../support/random.js";
import { save, scratchFolders, snapshot } from "../../support/scratch.js";
import { readDataset, spark } from "../../support/spark.js";
import { shift } from "../../support/transforms.js";
import { crop, firstDifference, noise, type Volume } from "../../support/volumes.js";
import { serveFolder } from "../../support/web.js";

const newFolder = scratchFolders();
const specimen = (seed: number): Volume => noise([600, 140, 4], "uint16", new Random(seed), [100, 4000]);
const tilesOf = (whole: Volume, more = {}) =>
  [0, 280].map((x, tile) => ({
    ...crop(whole, [x, 0, 0], [320, 140, 4]),
    transform: shift(x, 0, 0),
    tile,
    setup: tile,
    ...more,
  }));
const write = (seed: number, folder = newFolder()): string =>
  writeDataset(folder, { views: tilesOf(specimen(seed)), chunk: [64, 64, 4], compression: "gzip" });
const chunkOf = (input: string, key: string): string => join(dirname(input), "dataset.n5", key);
const job = (input: string, output: string, more: FuseOptions = {}) =>
  fuse({ input, output, block: 32, workers: 1, ...more });
const OTHER_VOXELS = {
  code: "JOB_CHANGED",
  refused: true,
  message: expect.stringMatching(/other voxels.*--overwrite/),
};

/** An output whose run was killed after a few tasks. */
function halfDone(input: string): string {
  const output = join(newFolder(), "out.zarr");
  runCli([input, "-o", output, "--block", 32, "--workers", 1], { env: withFault("SIGKILL:renameSync:12:worker") });
  expect(existsSync(join(output, "zarr.json"))).toBe(false);
  return output;
}

/** Runs a job, and disturbs it once when it has begun. */
function disturbed(input: string, output: string, disturb: () => void) {
  let isDue = true;
  const onProgress = (): void => {
    if (isDue) disturb();
    isDue = false;
  };
  return job(input, output, { onProgress });
}

describe("another specimen of the same geometry", () => {
  it.each(["out.zarr", "out.ome.tif"])("is refused by a finished %s", async (name) => {
    const output = join(newFolder(), name);
    await job(write(1), output);
    await expect(job(write(2), output)).rejects.toMatchObject(OTHER_VOXELS);
  });

  it("is refused by a half-done job, which the first continues from a copy with a repaired chunk", async () => {
    const input = write(1);
    const chunk = chunkOf(input, "setup1/timepoint0/s0/4/2/0");
    const sound = readFileSync(chunk);
    save(chunk, "damaged");
    const output = halfDone(input);
    await expect(job(write(2), output)).rejects.toMatchObject(OTHER_VOXELS);
    save(chunk, sound);
    const copy = newFolder();
    cpSync(dirname(input), copy, { recursive: true });
    expect((await job(join(copy, "dataset.xml"), output)).tasks.resumed).toBeGreaterThan(0);
    expect(firstDifference(await readLevel(output), specimen(1))).toBeUndefined();
  });

  it("is refused by the parts of a job", () => {
    const [input, output] = [write(1), join(newFolder(), "out.zarr")];
    runCli(["init", input, "-o", output, "--parts", 1]);
    write(2, dirname(input));
    expect(runCli(["work", output, "--part", 0])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("other voxels"),
    });
  });

  it("is resaved again under the same XML", async () => {
    const [input, container] = [write(1), join(newFolder(), "copy.n5")];
    const resave = () => spark("resave --N5 -x", [input, "-o", container]);
    await resave();
    write(2, dirname(input));
    await resave();
    expect(
      firstDifference(await readDataset(container, "setup1/timepoint0/s0"), tilesOf(specimen(2))[1]),
    ).toBeUndefined();
  });
});

describe("chunks that are not stored", () => {
  it("are named by their time point, and are noticed when they have arrived", async () => {
    const views = [0, 1, 2].flatMap((timepoint) => tilesOf(specimen(timepoint), { timepoint }));
    const [input, output] = [writeDataset(newFolder(), { views, chunk: [160, 140, 4] }), join(newFolder(), "out")];
    for (const key of ["0/timepoint2/s0/0", "0/timepoint2/s0/1", "1/timepoint2/s0/0", "1/timepoint2/s0/1"])
      rmSync(chunkOf(input, `setup${key}`), { recursive: true });
    expect((await job(input, output)).warnings.join()).toContain("4 chunks of 2 views at time point 2 are not stored");
    expect((await job(input, output)).alreadyFinished).toBe(true);
    writeDataset(dirname(input), { views, chunk: [160, 140, 4] });
    await expect(job(input, output)).rejects.toMatchObject(OTHER_VOXELS);
  });

  it.each([0, 1])("are counted once each, over HTTP with %i threads", async (threads) => {
    const input = write(1);
    rmSync(chunkOf(input, "setup1/timepoint0/s0/2"), { recursive: true });
    const { url } = await serveFolder(dirname(input));
    const { warnings } = await job(`${url}/dataset.xml`, join(newFolder(), "out"), { threads });
    expect(warnings).toEqual([expect.stringContaining("view 0,1 lacks 3 of 15")]);
  });

  it.each(["2/1/0", "2"])("are a failure where %s is a dangling link", async (key) => {
    const input = write(1);
    const link = chunkOf(input, `setup1/timepoint0/s0/${key}`);
    rmSync(link, { recursive: true });
    symlinkSync("/unmounted/chunk", link);
    await expect(job(input, join(newFolder(), "out"))).rejects.toThrow(`${link}: it is a link to /unmounted/chunk`);
  });
});

describe("while a job runs", () => {
  it("an input file that is saved anew ends it", async () => {
    const [input, output] = [saveTiff(join(newFolder(), "stack.tif"), [specimen(1)]), join(newFolder(), "out")];
    const saveAgain = () => saveTiff(input, [specimen(1)], "a description, which moves the planes");
    await expect(disturbed(input, output, saveAgain)).rejects.toThrow("changed while the job was running");
    await job(input, output);
    expect(firstDifference(await readLevel(output), specimen(1))).toBeUndefined();
  });

  it("chunks that are replaced end it, and none of its tasks is kept", async () => {
    const [input, other, output] = [write(1), write(2), join(newFolder(), "out")];
    const copyChunks = (from: string) => () =>
      cpSync(chunkOf(from, ""), chunkOf(input, ""), { recursive: true, filter: (path) => !path.endsWith(".json") });
    await expect(disturbed(input, output, copyChunks(other))).rejects.toThrow("changed while the job was running");
    copyChunks(write(1))();
    await job(input, output);
    expect(firstDifference(await readLevel(output), specimen(1))).toBeUndefined();
  });

  it("a file of the output that is removed ends it", async () => {
    const input = write(1);
    const output = halfDone(input);
    const remove = () => rmSync(join(output, dataFiles(output)[0]));
    await expect(disturbed(input, output, remove)).rejects.toThrow("removed or changed while the job was running");
    await job(input, output);
    expect(firstDifference(await readLevel(output), specimen(1))).toBeUndefined();
  });
});

it("zeros that a power cut left in a recorded file are done again", async () => {
  const input = write(1);
  const output = halfDone(input);
  const file = join(output, dataFiles(output)[0]);
  writeFileSync(file, Buffer.alloc(statSync(file).size));
  await job(input, output);
  expect(firstDifference(await readLevel(output), specimen(1))).toBeUndefined();
});

describe("a Spark-style container", () => {
  const channels = () => [0, 1].map((channel) => ({ ...specimen(channel), channel }));
  async function created(storage: string) {
    const [input, container] = [writeDataset(newFolder(), { views: channels() }), join(newFolder(), "fused")];
    const create = (flags: string) =>
      spark(`create-fusion-container -s ${storage} ${flags} -x`, [input, "-o", container]);
    await create("-d UINT16");
    return { container, create };
  }

  it.each(["N5", "ZARR"])(
    "of %s is no input while it is half filled, and -t -c take their own views",
    async (storage) => {
      const { container } = await created(storage);
      const output = join(newFolder(), "copy");
      await spark("fusion -t 0 -c 1 -o", [container]);
      await expect(job(container, output)).rejects.toMatchObject({ code: "BAD_STATE", refused: true });
      await spark("fusion -t 0 -c 0 -o", [container]);
      await job(container, output);
      expect(firstDifference(await readLevel(output, { channel: 1 }), specimen(1))).toBeUndefined();
    },
  );

  it.each(["N5", "HDF5"])("of %s is erased only with --overwrite", async (storage) => {
    const { container, create } = await created(storage);
    await spark("fusion -o", [container]);
    await create("-d UINT16");
    await expect(create("-d UINT8")).rejects.toMatchObject({
      refused: true,
      message: expect.stringContaining("--overwrite"),
    });
    expect(firstDifference(await readDataset(container, "ch1tp0/s0"), specimen(1))).toBeUndefined();
    await create("-d UINT8 --overwrite");
  });

  it("keeps somebody's array from downsample", async () => {
    const container = chunkOf(write(1), "");
    writeN5Array(join(container, "seg"), noise([160, 70, 4], "uint16", new Random(3)));
    const before = snapshot(container);
    const downsample = (more: string[]) =>
      spark("downsample -di setup0/timepoint0/s0 -do seg -ds 2,2,1 -i", [container, ...more]);
    await expect(downsample([])).rejects.toThrow("--overwrite");
    expect(snapshot(container)).toEqual(before);
    await downsample(["--overwrite"]);
    expect(snapshot(container)).not.toEqual(before);
  });
});

describe("--overwrite", () => {
  it("keeps a group that the user has added", async () => {
    const [input, output] = [write(1), join(newFolder(), "out.n5")];
    await job(input, output);
    writeN5Array(join(output, "ch0tp0/segmentation"), specimen(5));
    await job(write(2), output, { overwrite: true });
    expect(firstDifference(await readDataset(output, "ch0tp0/segmentation"), specimen(5))).toBeUndefined();
    expect(firstDifference(await readLevel(output), specimen(2))).toBeUndefined();
  });

  it("is refused if the input is a folder of links into the output", async () => {
    const [output, links] = [join(newFolder(), "out.n5"), newFolder()];
    await job(write(1), output, { levels: 1 });
    const before = snapshot(output);
    for (const [path, kind] of Object.entries(snapshot(join(output, "ch0tp0/s0")))) {
      if (kind === "folder") mkdirSync(join(links, path));
      else symlinkSync(join(output, "ch0tp0/s0", path), join(links, path));
    }
    await expect(job(links, output, { overwrite: true })).rejects.toThrow("never replaced");
    expect(snapshot(output)).toEqual(before);
  });
});

it.each([
  ["memoryLog", "other.xml"],
  ["preview", "figure.png"],
])("a %s replaces only an earlier one", async (option, name) => {
  const [input, folder] = [write(1), newFolder()];
  const run = (output: string) => job(input, join(folder, output), { [option]: join(folder, name) });
  await run("first");
  await run("second");
  save(join(folder, name), "the user's");
  await expect(run("third")).rejects.toMatchObject({ code: "OUTPUT_EXISTS", refused: true });
  expect(readFileSync(join(folder, name), "utf8")).toBe("the user's");
});
