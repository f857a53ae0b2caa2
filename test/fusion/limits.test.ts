import { existsSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { fuse, openDataset } from "../../src/index.js";
import { Scratch } from "../../src/storage/bytes/scratch.js";
import { decode as decodeZstd } from "../../src/storage/codecs/zstd.js";
import { runCli } from "../support/cli.js";
import { writeDataset } from "../support/datasets.js";
import { dataFiles, writeMosaic } from "../support/jobs.js";
import { Random } from "../support/random.js";
import { readJson, save, scratchFolders } from "../support/scratch.js";
import { scale, shift } from "../support/transforms.js";
import { noise } from "../support/volumes.js";

const newFolder = scratchFolders();
const tile = (seed: number, depth = 8) => noise([24, 20, depth], "uint16", new Random(seed), [1, 60000]);

async function expectRefusal(input: string, message: RegExp, options = {}) {
  const output = join(newFolder(), "out.zarr");
  await expect(fuse({ input, output, ...options })).rejects.toMatchObject({
    refused: true,
    message: expect.stringMatching(message),
  });
  expect(existsSync(output)).toBe(false);
}

describe("past a stated limit, a job is refused", () => {
  test("a block of 2 GiB", () =>
    expectRefusal(writeMosaic(newFolder()), /blocks of 2\.0 GiB/, {
      block: 1024,
      boundingBox: "0,0,0,1023,1023,1023",
    }));

  test.each([
    [{ blockSize: [2048, 2048, 2048] }, /attributes\.json: it claims chunks.*2 GiB/],
    [{ dimensions: [1e9, 1e9, 1e9] }, /attributes\.json: it claims .* past the limit/],
  ])("an array that claims %o", (claim, message) => {
    const input = writeMosaic(newFolder());
    const path = join(dirname(input), "dataset.n5/setup1/timepoint0/s0/attributes.json");
    save(path, JSON.stringify({ ...readJson(path), ...claim }));
    return expectRefusal(input, message);
  });

  test.each([
    ["nested too deep", `<SpimData>${"<a>".repeat(100_000)}`, /nested more than 64 deep/],
    [
      "with entities",
      '<!DOCTYPE a [<!ENTITY b "bb"><!ENTITY c "&b;&b;">]><SpimData>&c;</SpimData>',
      /declares entities/,
    ],
    ["with an endless comment", `<SpimData><!--${"x".repeat(9 * 2 ** 20)}`, /longer than/],
  ])("XML %s", (_, text, message) => expectRefusal(save(join(newFolder(), "dataset.xml"), text), message));

  test("XML of over 1 GiB", () => {
    const input = writeMosaic(newFolder());
    truncateSync(input, 2 ** 30 + 1);
    return expectRefusal(input, /past the limit of 1\.0 GiB/);
  });

  test("a range of time points that never ends", () => {
    const input = writeMosaic(newFolder());
    const endless = '<Timepoints type="range"><first>0</first><last>999999999999</last></Timepoints>';
    writeFileSync(input, readFileSync(input, "utf8").replace(/<Timepoints.*<\/Timepoints>/s, endless));
    return expectRefusal(input, /time point 1 of setup 0 has no <ViewRegistration>/);
  });

  test.each([
    ["far away", shift(3e9, 0.5, 0)],
    ["blown up", scale(500.5, 500, 500)],
  ])("a view that is %s is named", async (_, transform) => {
    const views = [shift(0, 0, 0), transform, shift(20.5, 0, 0)].map((m, i) => ({ ...tile(i), transform: m }));
    const input = writeDataset(newFolder(), { views });
    await expectRefusal(input, /over a million times.*view 0,1 .*--exclude-view 0,1/);
    expect((await fuse({ input, output: join(newFolder(), "out.zarr"), excludeView: "0,1" })).size).toEqual([
      45, 20, 8,
    ]);
  });
});

test("a zstd chunk that inflates to 8 GiB is stopped at its stated size", async () => {
  const run = (last: number) => Buffer.of(2 | last, 0, 0x10, 7);
  const bomb = Buffer.concat([Buffer.of(0x28, 0xb5, 0x2f, 0xfd, 0, 0x58), ...Array(65535).fill(run(0)), run(1)]);
  await expect(decodeZstd(bomb, 2 ** 20, new Scratch())).rejects.toThrow("inflates past its stated size");
});

describe("no arithmetic wraps at 32 bits", () => {
  test.each([
    ["a plane of 2^34 pixels", [131_000, 131_000, 0], 1, {}],
    ["a volume of 2^35 blocks", [26_000, 26_000, 26_000], 8, { block: 8 }],
    ["a row of 2^33 voxels", [2 ** 33, 0, 0], 8, { block: "4096,32,8" }],
  ] as const)("in %s", async (_, far, depth, options) => {
    const views = [{ ...tile(1, depth) }, { ...tile(2, depth), transform: shift(...far) }];
    const output = join(newFolder(), "out.n5");
    const boundingBox = [0, 0, 0, far[0] + 23, far[1] + 19, far[2] + depth - 1];
    await fuse({ input: writeDataset(newFolder(), { views }), output, format: "bdv-n5", boundingBox, ...options });
    const [fused] = (await openDataset(output.replace(/n5$/, "xml"))).views;
    expect((await fused.read({ min: [0, 0, 0], size: views[0].size })).data).toEqual(views[0].data);
    expect((await fused.read({ min: far, size: views[1].size })).data).toEqual(views[1].data);
    expect(dataFiles(output).length).toBeLessThan(100);
    expect(runCli(["verify", output]).status).toBe(0);
  });
});

test("intensities for channels that are typed out of order are refused, not given to the wrong ones", () => {
  const views = [0, 2].map((channel) => ({ ...tile(channel), channel }));
  const options = { channel: "2,0", dtype: "uint8", maxIntensity: "200,100" };
  return expectRefusal(writeDataset(newFolder(), { views }), /order of the ids: --channel 0,2/, options);
});
