// create-fusion-container and fusion, as labs use them: again and again on one container.
import { existsSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { describe, expect, it } from "vitest";
import { openDataset } from "../../src/index.js";
import { runCli } from "../support/cli.js";
import { type TestView, writeDataset } from "../support/datasets.js";
import { dataFiles, rewrittenSince, stampsOf, withFault } from "../support/jobs.js";
import { readLevel, readLevels } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { describeWithS3, s3Server } from "../support/s3.js";
import { readJson, save, scratchFolders } from "../support/scratch.js";
import { readDataset, spark } from "../support/spark.js";
import { shift } from "../support/transforms.js";
import { firstDifference, noise, shrink, type Triple, type Volume, volume, voxelAt } from "../support/volumes.js";

const folder = scratchFolders();
const random = new Random(8);
const SIZE: Triple = [37, 26, 13];
/** Channels 3 and 7 at the time points 2 and 5. A lone view comes back voxel for voxel. */
const SERIES: TestView[] = [0, 1, 2, 3].map((i) => ({
  ...noise(SIZE, "uint16", random, [1, 4000]),
  setup: i % 2,
  channel: [3, 7][i % 2],
  timepoint: [2, 5][i >> 1],
}));
const placeOf = (i: number) => ({ channel: i % 2, timepoint: i >> 1 });
const zeros = volume(SIZE, "uint16", () => 0);

async function created(views: readonly TestView[], flags: string, name = "fused") {
  const root = folder();
  const [xml, output] = [writeDataset(root, { views }), join(root, name)];
  const create = (more: string) => spark(`create-fusion-container -d UINT16 ${more}`, ["-x", xml, "-o", output]);
  await create(flags.replace("XML", join(root, "fused.xml")));
  return { root, xml, output, create, fusion: (more = "") => spark(`fusion ${more}`.trim(), ["-o", output]) };
}

function expectPyramid(levels: readonly Volume[], finest: Volume, steps: readonly Triple[]): void {
  expect(levels).toHaveLength(steps.length + 1);
  for (const [i, level] of levels.entries())
    expect(
      firstDifference(level, i === 0 ? finest : shrink(levels[i - 1], steps[i - 1])),
      `level ${i}`,
    ).toBeUndefined();
}

describe("every storage", () => {
  const PYRAMID = "--blockSize 8,6,4 -ds 1,1,1;2,2,1;8,6,2";
  const STEPS: Triple[] = [
    [2, 2, 1],
    [4, 3, 2],
  ];

  it.each([
    ["N5 -c Blosc --bdv -xo XML", "setup1/timepoint0/s"],
    ["ZARR --shardSizeFactor 2,2,2 --bdv -xo XML", ""],
    ["ZARR --useSharding=false -c Lz4", ""],
    ["ZARR2 -c Blosc --bdv -xo XML", ""],
    ["HDF5 -c Raw", "ch1tp0/s"],
    ["HDF5 --bdv -xo XML", "t00000/s01/"],
  ])("-s %s holds the views' voxels and their means", async (flags, stem) => {
    const { root, output, fusion } = await created(SERIES.slice(0, 2), `${PYRAMID} -s ${flags}`, "my fused & co");
    await fusion();
    const keys = [0, 1, 2].map((level) => `${stem}${level}${stem.startsWith("t0") ? "/cells" : ""}`);
    expectPyramid(await Promise.all(keys.map((key) => readDataset(output, key, { channel: 1 }))), SERIES[1], STEPS);
    expect(existsSync(`${output}.partial`)).toBe(false);
    if (!flags.includes("--bdv")) return;
    const { views } = await openDataset(join(root, "fused.xml"));
    expect(views[1].levels).toHaveLength(3);
    expect((await views[1].read({ min: [0, 0, 0], size: SIZE })).data).toEqual(SERIES[1].data);
  });

  it.each([
    ["N5 -c Lz4", { type: "lz4" }],
    ["N5 -c Xz -cl 2", { type: "xz", preset: 2 }],
    ["N5 -c Bzip2", { type: "bzip2", blockSize: 9 }],
    ["ZARR2 -c Bzip2", { id: "bz2" }],
    ["ZARR2 -c Xz", { id: "lzma" }],
  ])("-s %s is stated and used", async (flags, stated) => {
    const { root, output, fusion } = await created(SERIES.slice(0, 1), `--blockSize 32,32,8 --bdv -xo XML -s ${flags}`);
    await fusion();
    const isN5 = flags.startsWith("N5");
    const metadata = readJson(output, isN5 ? "setup0/timepoint0/s0/attributes.json" : "0/.zarray");
    expect(metadata.compression ?? metadata.compressor).toMatchObject(stated);
    const payload = readFileSync(join(output, dataFiles(output)[0])).toString("latin1", isN5 ? 16 : 0);
    expect(payload.startsWith(flags.includes("Lz4") ? "LZ4Block" : flags.includes("Xz") ? "\xfd7zXZ" : "BZh9")).toBe(
      true,
    );
    const [view] = (await openDataset(join(root, "fused.xml"))).views;
    expect((await view.read({ min: [0, 0, 0], size: SIZE })).data).toEqual(SERIES[0].data);
  });

  it("follows the byte order, keys and shard index of a Zarr 3 that another program made", async () => {
    const { output, fusion } = await created(SERIES.slice(0, 1), "-c Gzip --blockSize 16,16,8 --shardSizeFactor 2,1,2");
    const metadata = readJson(output, "0/zarr.json");
    metadata.chunk_key_encoding.configuration.separator = ".";
    metadata.codecs[0].configuration.index_codecs.pop();
    metadata.codecs[0].configuration.codecs[0].configuration.endian = "big";
    save(join(output, "0/zarr.json"), JSON.stringify(metadata));
    await fusion();
    expect(readJson(output, "0/zarr.json")).toEqual(metadata);
    const shard = readFileSync(join(output, "0/c.0.0.0.0.0"));
    const [offset, length] = [0, 8].map((at) => Number(shard.readBigUInt64LE(shard.length - 4 * 16 + at)));
    expect(gunzipSync(shard.subarray(offset, offset + length)).readUInt16BE(2)).toBe(voxelAt(SERIES[0], 1, 0, 0));
  });
});

describe("one container", () => {
  it("is filled by runs for single volumes at once, and then found finished", async () => {
    const { root, output, fusion } = await created(SERIES, "-s N5 --bdv -xo XML --blockSize 16,16,8");
    // BigStitcher-Spark files this format's volumes under the wrong numbers, and leaves gaps.
    const attributes = readJson(output, "attributes.json");
    const infos = attributes["Bigstitcher-Spark"].MultiResolutionInfos;
    attributes["Bigstitcher-Spark"].MultiResolutionInfos = [infos[2], infos[1], infos[3], null];
    save(join(output, "attributes.json"), JSON.stringify(attributes));
    await Promise.all([fusion("-t 0 -c 1 -vi 2,1"), fusion("-t 1 -c 0 --timepointId 5 --channelId 3")]);
    expect(firstDifference(await readLevel(output, placeOf(3)), zeros)).toBeUndefined();
    const stamps = stampsOf(output);
    expect(await fusion()).toMatchObject({ alreadyFinished: false, volumes: 4 });
    expect(rewrittenSince(stamps, output)).toEqual([]);
    for (const [i, view] of SERIES.entries())
      expect(firstDifference(await readLevel(output, placeOf(i)), view)).toBeUndefined();
    expect(await fusion()).toMatchObject({ alreadyFinished: true });
    expect((await openDataset(join(root, "fused.xml"))).views).toHaveLength(4);
  });

  it("of HDF5 keeps the volumes of other runs", async () => {
    const { output, fusion } = await created(SERIES, "-s HDF5 --blockSize 16,16,8");
    await Promise.all([fusion("-t 0 -c 1 -vi 2,1"), fusion("-t 1 -c 0 -vi 5,0")]);
    await fusion("-t 1 -c 1 -vi 5,1");
    for (const [i, view] of [zeros, ...SERIES.slice(1)].entries())
      expect(firstDifference(await readDataset(output, `ch${i % 2}tp${i >> 1}/s0`), view)).toBeUndefined();
    expect(existsSync(`${output}.partial`)).toBe(false);
  });

  it("of HDF5 takes each new volume without being rewritten, and is rewritten to replace one", async () => {
    const { output, fusion } = await created(SERIES, "-s HDF5 --blockSize 16,16,8 -ds 1,1,1;2,2,1");
    const { ino } = statSync(output);
    for (const i of SERIES.keys()) await fusion(`-t ${i >> 1} -c ${i % 2}`);
    const { size } = statSync(output);
    expect(statSync(output).ino).toBe(ino);
    for (const [i, view] of SERIES.entries()) {
      const key = `ch${i % 2}tp${i >> 1}`;
      expect(firstDifference(await readDataset(output, `${key}/s0`), view)).toBeUndefined();
      expect(firstDifference(await readDataset(output, `${key}/s1`), shrink(view, [2, 2, 1]))).toBeUndefined();
    }
    await fusion("-t 0 -c 0 -vi 5,1");
    expect(firstDifference(await readDataset(output, "ch0tp0/s0"), SERIES[3])).toBeUndefined();
    expect(statSync(output).size).toBeLessThan(1.05 * size);
  });

  it("counts a time point whose views are all missing, and empties its volume", async () => {
    const { xml, output, create, fusion } = await created([SERIES[0], SERIES[2]], "-s ZARR2 --blockSize 16,16,8");
    await fusion();
    const missing = '<MissingViews><MissingView timepoint="2" setup="0" /></MissingViews></SequenceDescription>';
    save(xml, readFileSync(xml, "utf8").replace(/(<MissingViews.*)?<\/SequenceDescription>/s, missing));
    await create("-s ZARR2 --blockSize 16,16,8");
    await fusion();
    expect(dataFiles(output).filter((key) => key.startsWith("0/0/"))).toEqual([]);
    expect(firstDifference(await readLevel(output, { timepoint: 1 }), SERIES[2])).toBeUndefined();
  });

  it("is fused again whenever that is due, and loses the blocks that are now empty", async () => {
    const tile = (value: number, x: number): TestView => ({
      ...volume([20, 10, 4], "uint16", () => value),
      transform: shift(x, 0, 0),
    });
    const flags = "-s N5 -c Raw --blockSize 16,16,4 -ds 1,1,1;3,3,2";
    const { root, output, create, fusion } = await created([tile(100, 0), tile(300, 600)], flags);
    const row = async (): Promise<number[]> => {
      const level = await readLevel(output);
      return [5, 15, 25, 610].map((x) => voxelAt(level, x, 5, 2));
    };
    await fusion();
    expect(await row()).toEqual([100, 100, 0, 300]);

    writeDataset(root, { views: [tile(100, 0), tile(300, 10)] });
    await fusion("-f AVG");
    expect(await row()).toEqual([100, 200, 300, 0]);
    expect(dataFiles(output)).toEqual(["ch0tp0/s0/0/0/0", "ch0tp0/s0/1/0/0", "ch0tp0/s1/0/0/0"]);
    await fusion("-f MAX_INTENSITY");
    expect(await row()).toEqual([100, 300, 300, 0]);
    await fusion("--masks --maskOffset -5,0,0");
    expect(await row()).toEqual([65535, 65535, 0, 0]);
    await fusion("--masks");
    expect(await row()).toEqual([65535, 65535, 65535, 0]);

    for (const file of dataFiles(output)) rmSync(join(output, file));
    expect(await fusion("--masks")).toMatchObject({ alreadyFinished: false });
    expect(await row()).toEqual([65535, 65535, 65535, 0]);

    // Other voxels under the same XML.
    await create(`${flags} --overwrite`);
    await fusion();
    writeDataset(root, { views: [tile(7, 0), tile(9, 10)] });
    await create(flags);
    await fusion();
    expect((await row())[0]).toBe(7);
    await create("-s N5 --blockSize 8,8,8 --overwrite");
    expect(dataFiles(output)).toEqual([]);
    expect(existsSync(join(output, "ch0tp0/s1"))).toBe(false);
  });

  it("applies intensity coefficients, and again when they change", async () => {
    const { root, output, fusion } = await created(SERIES.slice(0, 1), "-s N5");
    const folder = join(root, "coefficients.n5/g/setup0/timepoint2/k");
    const attributes = {
      dimensions: [1, 1, 1, 2],
      blockSize: [1, 1, 1, 1],
      dataType: "float64",
      compression: { type: "raw" },
    };
    save(join(folder, "attributes.json"), JSON.stringify(attributes));
    for (const [gain, offset] of [
      [2, 10],
      [3, 0],
    ]) {
      for (const [i, value] of [gain, offset].entries()) {
        const block = Buffer.from(`00000004${"00000001".repeat(4)}${"00".repeat(8)}`, "hex");
        save(join(folder, `0/0/0/${i}`), block.subarray(0, block.writeDoubleBE(value, 20)));
      }
      await fusion(`--intensityN5Path ${join(root, "coefficients.n5")} --intensityN5Group g --intensityN5Dataset k`);
      const expected = volume(SIZE, "uint16", (x, y, z) => gain * voxelAt(SERIES[0], x, y, z) + offset);
      expect(firstDifference(await readLevel(output), expected)).toBeUndefined();
    }
  });

  it("holds a fusion in each --group", async () => {
    const { xml, output, fusion } = await created(SERIES.slice(0, 1), "--group /round1");
    const other = writeDataset(folder(), { views: SERIES.slice(1, 2) });
    await fusion("--group round1");
    await spark("create-fusion-container -d UINT16 --group a/b", ["-x", other, "-o", output]);
    await fusion("--group a/b/");
    expect(firstDifference(await readDataset(output, "round1/0"), SERIES[0])).toBeUndefined();
    expect(firstDifference(await readDataset(output, "a/b/0"), SERIES[1])).toBeUndefined();
    expect(readJson(output, "a/b/zarr.json").attributes.ome.multiscales[0].datasets[0].path).toBe("0");
    expect(await fusion(`--group round1 -x ${xml}`)).toMatchObject({ alreadyFinished: true });
  });

  it.each(["N5", "HDF5"])("of %s is not shared with a project whose setups it would redefine", async (storage) => {
    const { root, xml, output } = await created(SERIES.slice(0, 1), `-s ${storage} --bdv -xo XML`);
    const [views, bytes] = [
      join(root, "views"),
      writeDataset(folder(), { views: [{ ...noise(SIZE, "uint8", random), timepoint: 9 }] }),
    ];
    await expect(spark(`resave -s ${storage}`, ["-x", bytes, "-o", output])).rejects.toThrow("another XML may use");
    await spark(`resave -s ${storage}`, ["-x", xml, "-o", views, "-xo", join(root, "views.xml")]);
    const args = ["-x", xml, "-o", views, "-xo", join(root, "other.xml")];
    await expect(spark(`create-fusion-container -s ${storage} --bdv`, args)).rejects.toThrow(/it holds \/s(etup|0)0,/);
  });

  it("takes voxels that have moved from --data", async () => {
    const { root, output, fusion } = await created(SERIES.slice(0, 1), "-s N5");
    const there = join(folder(), "raw.n5");
    renameSync(join(root, "dataset.n5"), there);
    await expect(fusion()).rejects.toThrow("--data");
    await fusion(`--data ${there}`);
    expect(firstDifference(await readLevel(output), SERIES[0])).toBeUndefined();
  });

  it("names the XML that has moved, and takes its new place", async () => {
    const { root, xml, output, fusion } = await created(SERIES.slice(0, 1), "-s N5");
    renameSync(xml, join(root, "moved.xml"));
    await expect(fusion()).rejects.toThrow(/dataset\.xml, which does not exist.*-x/);
    await spark("fusion", ["-o", output, "-x", join(root, "moved.xml")]);
    expect(firstDifference(await readLevel(output), SERIES[0])).toBeUndefined();
  });
});

describe("a longer fusion", () => {
  const wide = [noise([600, 140, 4], "uint16", random, [1, 4000])];
  const FLAGS = "--blockSize 64,64,4 -ds 1,1,1;2,2,1;4,4,2;12,12,2";
  const STEPS: Triple[] = [
    [2, 2, 1],
    [2, 2, 2],
    [3, 3, 1],
  ];

  it("resumes after a kill, volume by volume, even if the whole script is run again", async () => {
    const views = [0, 1, 2].map((channel) => ({ ...noise(wide[0].size, "uint16", random, [1, 4000]), channel }));
    const { output, create, fusion } = await created(views, `-s N5 ${FLAGS}`);
    const env = withFault("SIGKILL:renameSync:130:worker");
    expect(runCli(["fusion", "-o", output, "--workers", 1], { env }).status).toBeNull();
    await create(`-s N5 ${FLAGS}`);
    // The three were fused by one worker pool, and each has the state that it would have had alone.
    expect((await fusion("-t 0 -c 1 --channelId 1")).notices.join("\n")).toMatch(/Resuming: [1-9]/);
    const { notices } = await fusion();
    expect(notices.filter((notice) => notice.includes("Fusing"))).toEqual([
      expect.stringMatching(/^Fusing .*\(2 volumes\)/),
    ]);
    expect(notices.join("\n")).toMatch(/channel 0: Resuming: [1-9]/);
    for (const view of views) expectPyramid(await readLevels(output, view), view, STEPS);
    expect(runCli(["verify", output])).toMatchObject({ status: 0, stdout: expect.stringMatching(/^t0-c2 in /m) });
  });

  it("is not continued once the container is created from another XML of the same geometry", async () => {
    const { output, fusion } = await created(wide, `-s N5 ${FLAGS}`);
    await fusion("--parts 2 --part 0");
    const other = noise(wide[0].size, "uint16", random, [1, 4000]);
    await spark(`create-fusion-container -d UINT16 -s N5 ${FLAGS}`, [
      "-x",
      writeDataset(folder(), { views: [other] }),
      "-o",
      output,
    ]);
    await fusion();
    expectPyramid(await readLevels(output), other, STEPS);
  });

  it("in HDF5 is not called finished before any part has run", async () => {
    const { output, fusion } = await created(SERIES.slice(0, 1), "-s HDF5 --group a");
    expect(runCli(["finish", output])).toMatchObject({ stderr: expect.stringContaining("it holds no voxel") });
    await fusion("--group a");
    expect(runCli(["finish", output])).toMatchObject({ status: 0 });
  });

  it("gives volumes of one task to different parts", async () => {
    const { output, fusion } = await created(SERIES, "-s N5");
    await fusion("--parts 4 --part 2");
    expect(dataFiles(output)).toEqual(["ch0tp1/s0/0/0/0"]);
  });

  it.each(["ZARR --shardSizeFactor 2,1,1", "HDF5"])("in -s %s is done in parts, then finished", async (storage) => {
    const { output, fusion } = await created([wide[0], { ...wide[0], channel: 1 }], `-s ${storage} ${FLAGS}`);
    await fusion("--parts 2 --part 1");
    expect(runCli(["finish", output]).stderr).toMatch(/1 of 2 parts is not done.*=0$/m);
    await fusion("--parts 2 --part 0");
    expect(runCli(["finish", output, "--workers", 1])).toMatchObject({
      status: 0,
      stderr: expect.stringMatching(/^Finished .*\n +volumes +2 of/m),
    });
    for (const channel of [0, 1]) {
      const keys = [0, 1, 2, 3].map((level) => (storage === "HDF5" ? `ch${channel}tp0/s${level}` : String(level)));
      expectPyramid(await Promise.all(keys.map((key) => readDataset(output, key, { channel }))), wide[0], STEPS);
    }
    expect(existsSync(`${output}.partial`)).toBe(false);
  });
});

describeWithS3("in a bucket", () => {
  const s3 = s3Server();

  it("a dataset is resaved, fused and downsampled", async () => {
    const [xml, bucket] = [writeDataset(folder(), { views: SERIES.slice(0, 2) }), s3.folder()];
    await spark(`resave --N5 -xo ${bucket}/dataset.xml -x`, [xml]);
    const output = `${bucket}/fused.zarr`;
    await spark(
      `create-fusion-container -x ${bucket}/dataset.xml -o ${output} -d UINT16 --blockSize 16,16,8 --bdv -xo ${bucket}/fused.xml`,
    );
    await spark(`fusion -o ${output} --s3Region us-east-1`);
    expect(await spark(`fusion -o ${output}`)).toMatchObject({ alreadyFinished: true });
    expect(await spark(`downsample -i ${output} -di 0 -do 1 -ds 2,2,2`)).toMatchObject({ files: 2 });
    const { views } = await openDataset(`${bucket}/fused.xml`);
    expect((await views[1].read({ min: [0, 0, 0], size: SIZE })).data).toEqual(SERIES[1].data);
  });
});
