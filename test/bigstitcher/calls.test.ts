// Command lines: their spellings, their refusals, and dry runs.
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { readCall } from "../../src/bigstitcher/call.js";
import { PURPOSES, type SparkCommand, sparkCommandOf } from "../../src/bigstitcher/names.js";
import { proposeFactors } from "../../src/bigstitcher/steps/grid.js";
import { expandArgumentFiles, parseFlags } from "../../src/bigstitcher/syntax/parse.js";
import { CREATE_FLAGS, FUSION_FLAGS } from "../../src/bigstitcher/syntax/tables.js";
import { runCli } from "../support/cli.js";
import { writeDataset } from "../support/datasets.js";
import { rootAttributes } from "../support/outputs.js";
import { readJson, save, scratchFolders, snapshot } from "../support/scratch.js";
import { spark } from "../support/spark.js";
import { volume } from "../support/volumes.js";

const folder = scratchFolders();
const create = (line: string) => parseFlags("create", CREATE_FLAGS, line.split(" ")).values;

describe("flags", () => {
  it("read alike in every spelling", () => {
    const short = create(
      "-x /a.xml -o /b -s N5 -c Gzip -cl 4 -ch 2 -tp 3 -d UINT8 -b box -xo /c.xml -ds 1,1,1 -ds 2,2,1 --bdv",
    );
    expect(short).toMatchObject({
      compressionLevel: 4,
      numChannels: 2,
      dataType: "UINT8",
      xmlOut: "/c.xml",
      bdv: true,
    });
    expect(short.downsampling).toEqual([
      [1, 1, 1],
      [2, 2, 1],
    ]);
    const long =
      "--xml file:/a.xml --outputPath=file:///b --storage n5 --compression GZIP --compressionLevel=4 --numChannels 2 " +
      "--numTimepoints 3 --dataType uint8 --boundingBox box --xmlout /c.xml --downsampling 1,1,1;2,2,1; --bdv=true";
    expect(create(long)).toEqual(short);
    expect(
      create("-x/a.xml -o=/b -sN5 -c Gzip -cl=4 -ch 2 -tp 3 -d UINT8 -b box -xo=/c.xml -ds=1,1,1;2,2,1 --bdv true"),
    ).toEqual(short);
  });

  it("take negative numbers, escapes in URIs, and false", () => {
    const values = create("-x file:/my%20data/a#1.xml -o /b --minIntensity -5 --useSharding=false");
    expect(values).toMatchObject({ xml: "/my data/a#1.xml", minIntensity: -5, useSharding: false });
    const args = ["-o", "/b", "--maskOffset", "-1.5, 0, 2", "-vi", "0,1", "-vi", " 2, 3", "--tileId", ""];
    expect(parseFlags("fusion", FUSION_FLAGS, args).values).toMatchObject({
      maskOffset: [-1.5, 0, 2],
      viewIds: [
        [0, 1],
        [2, 3],
      ],
      tileId: undefined,
    });
  });

  it("may come from a file", async () => {
    const file = save(join(folder(), "args"), "\ufeff# the pyramid\r\n-ds '1,1,1; 2,2,1'\r\n-b \"my box\" # cut\r\n");
    expect(await expandArgumentFiles(["--bdv", `@${file}`])).toEqual(["--bdv", "-ds", "1,1,1; 2,2,1", "-b", "my box"]);
  });

  it.each(Object.keys(PURPOSES) as SparkCommand[])("of %s are in its help", async (command) => {
    expect(await readCall(command, ["--help"])).toMatch(
      new RegExp(`^fuse ${command} .*(-x, --xml|-i, --n5PathIn).*--max-memory`, "s"),
    );
  });
});

it("the automatic pyramid is BigDataViewer's", () => {
  expect(proposeFactors([1000, 1000, 200], [1, 1, 4]).join(" ")).toBe("1,1,1 2,2,1 4,4,2");
  expect(proposeFactors([256, 256, 256], [1, 1, 1]).join(" ")).toBe("1,1,1");
  // Once x and y are more than twice as long as the lone plane, it doubles every factor.
  expect(proposeFactors([2048, 2048, 1], [1, 1, 1]).join(" ")).toBe("1,1,1 2,2,1 4,4,1 8,8,2");
});

describe("on a dataset", () => {
  let root: string;
  const words = (line: string): string[] => line.split(" ").map((word) => word.replace("~", root));
  const run = (line: string) => spark(line.split(" ")[0], words(line).slice(1));
  const CREATE = "create-fusion-container -x ~/dataset.xml -o ~/new";
  const WARP = "nonrigid-fusion -x ~/dataset.xml -o ~/new -ip beads";
  const DOWN = "downsample -i ~/dataset.n5 -di setup0/timepoint0/s0";

  beforeAll(async () => {
    root = folder();
    writeDataset(root, { views: [volume([9, 8, 7], "uint16", (x) => 1 + x)] });
    save(join(root, "notes/a.txt"), "mine");
    await run("create-fusion-container -x ~/dataset.xml -o ~/made.zarr");
  });

  it("the defaults are BigStitcher-Spark's", () => {
    expect(rootAttributes(join(root, "made.zarr"))["Bigstitcher-Spark"]).toMatchObject({
      FusionFormat: "OME-ZARR",
      DataType: "float32",
      BlockSize: [128, 128, 128],
      PreserveAnisotropy: false,
      UseSharding: true,
      ShardSize: [1024, 1024, 256],
      ShardSizeFactor: [8, 8, 2],
      MultiResolutionInfos: [[{ dataset: "/0", dimensions: [9, 8, 7, 1, 1], shardSize: [1024, 1024, 256, 1, 1] }]],
    });
    const { chunk_grid: grid, codecs } = readJson(root, "made.zarr/0/zarr.json");
    expect(grid.configuration.chunk_shape).toEqual([1, 1, 256, 1024, 1024]);
    expect(codecs[0].configuration.codecs[1]).toMatchObject({ name: "zstd", configuration: { level: 3 } });
  });

  it.each([
    `${CREATE} -s N5 --bdv -xo ~/new.xml`,
    `${CREATE} -s HDF5`,
    "fusion -o ~/made.zarr",
    "fusion -o ~/made.zarr --parts 2 --part 1",
    "resave -x ~/dataset.xml",
    `${DOWN} -do a -ds 2,2,2`,
  ])("%s --dryRun writes nothing", async (line) => {
    const before = snapshot(root);
    expect(await run(`${line} --dryRun`)).toMatchObject({ dryRun: true, volumes: 1 });
    expect(snapshot(root)).toEqual(before);
  });

  it("flags for Spark get one notice", async () => {
    const { notices } = await run(
      "fusion -o ~/made.zarr --dryRun --prefetch --blockScale 2,2,1 --localSparkBindAddress -oe 3",
    );
    expect(notices).toEqual([expect.stringMatching(/^--prefetch, --blockScale, --localSparkBindAddress, -oe: /)]);
  });

  it.each([
    ["--minIntensity 5", "--minIntensity"],
    ["-c Raw -cl 3", "-cl"],
    ["-s N5 --shardSizeFactor 2,2,2", "--shardSizeFactor"],
    ["--anisotropyFactor 2", "--anisotropyFactor"],
  ])("%s, which does nothing in BigStitcher-Spark either, is warned of", async (flags, name) => {
    expect((await run(`${CREATE} --dryRun ${flags}`)).warnings).toEqual([expect.stringContaining(name)]);
  });

  it("a name that suggests another storage is warned of", async () => {
    expect((await run(`${CREATE}.n5 --dryRun`)).warnings).toEqual([expect.stringContaining("it will be ZARR")]);
    expect((await run(`${CREATE}.ome.zarr -s ZARR2 --dryRun`)).warnings).toEqual([]);
  });

  it("a command may be named by the path of its launcher, unless that is a folder", () => {
    save(join(root, "resave/a.tif"), "");
    const named = ["fusion", "./affine-fusion", join(root, "fusion"), join(root, "resave"), "s3://a/fusion", "info"];
    expect(named.map(sparkCommandOf)).toEqual(["fusion", "affine-fusion", "fusion", undefined, undefined, undefined]);
    expect(() => sparkCommandOf("./filter-views")).toThrow(/^filter-views is not among.*BigStitcher-Spark/);
  });

  it.each([
    ["create-fusion-container -o ~/new", "-x/--xml"],
    [`${CREATE} --multires`, "did you mean --multiRes"],
    [`${CREATE} -d UINT8 -d UINT16`, "-d is given twice"],
    [`${CREATE} -b --multiRes`, "-b needs a value"],
    [`${CREATE} -d INT16`, "-d must be one of"],
    [`${CREATE} --blockSize 64`, "--blockSize must be three"],
    [`${CREATE} --blockSize 2048,2048,2048`, "--blockSize"],
    [`${CREATE} -b nowhere`, "no bounding box"],
    [`${CREATE} --bdv`, "--bdv needs -xo"],
    [`${CREATE} -xo ~/new.xml`, "-xo cannot be honoured"],
    [`${CREATE} --bdv -xo ~/dataset.xml`, "never replaced"],
    [`${CREATE} -s ZARR2 --useSharding`, "--useSharding cannot be honoured"],
    [`${CREATE} -cl 30`, "-cl 30 cannot be honoured"],
    [`${CREATE} --multiRes -ds 1,1,1`, "--multiRes and -ds"],
    [`${CREATE} -ds 2,2,1`, "must begin with"],
    [`${CREATE} -ds 1,1,1;2,2,2;3,3,3`, "no multiple"],
    [`${CREATE} -d UINT8 --minIntensity 300`, "must be below"],
    [`${CREATE} --max-memory lots`, "--max-memory"],
    ["create-fusion-container -x ~/dataset.xml -s N5 -o ~/dataset.n5", "never replaced"],
    ["create-fusion-container -x ~/dataset.xml -o ~/notes", "holds a.txt"],
    ["create-fusion-container -x ~/dataset.xml -s HDF5 -o ~/notes/a.txt", "a.txt"],
    ["create-fusion-container -x ~/dataset.xml -s N5 -o ~/made.zarr", "it is a ZARR container"],
    ["fusion -o ~/new", "create-fusion-container"],
    ["fusion -o ~/dataset.n5", "lacks the attribute"],
    ["fusion -o ~/made.zarr -s N5", "-s says N5"],
    ["fusion -o ~/made.zarr -fm THIN_PLATE_SPLINE", "--fusionMethod THIN_PLATE_SPLINE cannot be honoured"],
    ["fusion -o ~/made.zarr --dfieldSpacing 8,8,8", "--dfieldSpacing cannot be honoured"],
    ["fusion -o ~/made.zarr --tpsAnchorOverlapCorners", "--tpsAnchorOverlapCorners cannot be honoured"],
    ["affine-fusion -x ~/dataset.xml -o ~/new --UINT8", "--UINT8 cannot be honoured"],
    ["fusion -o ~/made.zarr -f AVG --firstTileWins", "Give only one"],
    ["fusion -o ~/made.zarr --group a", "group /a: it lacks"],
    ["fusion -o ~/made.zarr -t 0", "Give both"],
    ["fusion -o ~/made.zarr -t 0 -c 1", "no -t 0 -c 1"],
    ["fusion -o ~/made.zarr --tileId 0", "--tileId selects"],
    ["fusion -o ~/made.zarr -t 0 -c 0 --tileId 4", "no view is selected"],
    ["fusion -o ~/made.zarr -t 0 -c 0 --tileId 0 -vi 0,0", "two ways"],
    ["fusion -o ~/made.zarr --parts 2 --part 2", "from 0 to 1"],
    ["fusion -o ~/made.zarr --max-memory 10M", "too little"],
    [WARP, "either -d"],
    [`${WARP} -d ../s0`, "-d must be"],
    [`${WARP} -d s0 -p UINT8`, "needs --minIntensity"],
    [`${WARP} -d s0 -s ZARR --shardSize 100,100,100`, "not a multiple"],
    [`${WARP} -d s0`, "beads"],
    ["resave -x ~/dataset.xml --N5", "never replaced"],
    ["resave -x ~/dataset.xml -o ~/new -xo ~/notes/a.txt/b.xml", "no folder that can be written to"],
    [`${DOWN} -do setup0/timepoint0/s0/0 -ds 2,2,2`, "among its blocks"],
    [`${DOWN} -do a -ds 2,2,2,2,1`, "-ds must be three"],
    ["resave -x ~/dataset.xml --N5 -s ZARR", "contradicts"],
    [`${DOWN} -do a;b -ds 2,2,2`, "one step for each"],
    [`${DOWN} -do setup0/timepoint0/s0 -ds 2,2,2`, "is the input"],
    [`${DOWN}9 -do a -ds 2,2,2`, "holds no dataset"],
  ])("%s is refused", async (line, message) => {
    const before = snapshot(root);
    await expect(run(line)).rejects.toMatchObject({ refused: true, message: expect.stringContaining(message) });
    expect(snapshot(root)).toEqual(before);
  });

  it("the command prints JSON, and exits with 2 when it refuses", () => {
    const done = runCli(words("fusion -o ~/made.zarr --json -q --workers 1"));
    expect(done).toMatchObject({ status: 0, stderr: "" });
    expect(JSON.parse(done.stdout)).toMatchObject({ command: "fusion", storage: "ZARR", files: 1 });
    expect(runCli(["resave", "-y"])).toMatchObject({ status: 2, stderr: expect.stringContaining("unknown flag -y") });
  });
});
