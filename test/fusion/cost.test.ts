// The work of a job grows no faster than the job. These tests count, and do not time.
import { join } from "node:path";
import { describe, expect, it, vi } from "vitest";
import { fuse, openDataset } from "../../src/index.js";
import * as series from "../../src/storage/tiff/series.js";
import { runCli } from "../support/cli.js";
import { writeDataset } from "../support/datasets.js";
import { ramp, saveOmeTiff, saveOmeZarr } from "../support/inputs.js";
import { readLevel } from "../support/outputs.js";
import { readJson, save, scratchFolders } from "../support/scratch.js";
import { volume } from "../support/volumes.js";

vi.mock("../../src/storage/tiff/series.js", { spy: true });
const folder = scratchFolders();

describe("the cost of a job", () => {
  it("has a file described once, however many lines of a tile configuration name its series", async () => {
    const root = folder();
    const images = Array.from({ length: 40 }, (_, i) => ({ volumes: [[ramp(i)]] }));
    saveOmeTiff(join(root, "all.ome.tif"), images);
    const lines = images.map((_, i) => `all.ome.tif; ${i}; (${5 * i}, 0, 0)\n`);
    const dataset = await openDataset(save(join(root, "tiles.txt"), `dim = 3\nmultiseries = true\n${lines.join("")}`));
    expect(dataset.views).toHaveLength(40);
    expect(series.describeSeries).toHaveBeenCalledTimes(1);
  });

  it("has each of 300 views in one place decoded once", async () => {
    const root = folder();
    const views = Array.from({ length: 300 }, (_, i) => volume([48, 48, 16], "uint16", () => 1 + 2 * i));
    const input = writeDataset(root, { views, chunk: [48, 48, 16] });
    const { output, decodedBytes } = await fuse({ input, output: join(root, "fused"), fusion: "average", levels: 1 });
    expect(decodedBytes).toBe(300 * views[0].data.byteLength);
    expect(new Set((await readLevel(output)).data)).toEqual(new Set([300]));
  });

  it("refuses a million time points before it has passed the limit", () => {
    const input = saveOmeZarr(join(folder(), "long.zarr"), { volumes: [[ramp(0)]] });
    const metadata = readJson(input, "0/.zarray");
    save(join(input, "0/.zarray"), JSON.stringify({ ...metadata, shape: metadata.shape.with(0, 1e6) }));
    const report = "process.on('exit',()=>console.log(fs.readFileSync('/proc/self/status','utf8')))";
    const hook = save(join(folder(), "peak.cjs"), `const fs = require("fs"); ${report}`);
    const { status, stderr, stdout } = runCli(["plan", input, "--max-memory", "256M"], {
      env: { NODE_OPTIONS: `-r ${hook}` },
    });
    expect([status, stderr]).toEqual([2, expect.stringContaining("too little to plan its 1,000,000 views")]);
    expect(Number(/VmHWM:\s*(\d+)/.exec(stdout)?.[1])).toBeLessThan(256 * 1024);
  });
});
