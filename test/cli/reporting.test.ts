import { existsSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { afterEach, describe, expect, it, vi } from "vitest";
import { ProgressDisplay } from "../../src/cli/progress.js";
import { runCli } from "../support/cli.js";
import { writeDataset } from "../support/datasets.js";
import { readLevel } from "../support/outputs.js";
import { save, scratchFolders } from "../support/scratch.js";
import { volume } from "../support/volumes.js";

const folder = scratchFolders();

function run(value: (x: number, y: number) => number, args: string, cwd = folder()) {
  writeDataset(cwd, { views: [volume([20, 10, 1], "uint16", value)] });
  return { cwd, ...runCli(args.split(" "), { cwd }) };
}

describe("the command", () => {
  it("warns of clipped values, and prints one object with --json", () => {
    const { status, stdout, stderr } = run((x) => (x === 0 ? 256 : 255), "--dtype uint8 --json");
    expect([status, JSON.parse(stdout)]).toMatchObject([0, { size: [20, 10, 1], clipped: 10 }]);
    expect(stderr).toMatch(/Wrote fused\.ome\.zarr.*Warning: 10 values .* clipped/s);
  });

  it("warns of an all-zero result, even with --quiet", () => {
    expect(run(() => 0, "--quiet")).toMatchObject({
      status: 0,
      stdout: "",
      stderr: expect.stringMatching(/^Warning: .*all zero.*\n$/),
    });
  });

  it("replaces its own output with --overwrite, and keeps what was put into it", async () => {
    const { cwd } = run(() => 1, "-o out --levels 2");
    const notes = save(join(cwd, "out/notes.txt"), "mine");
    expect(run(() => 2, "-o out --overwrite", cwd).status).toBe(0);
    expect(new Set((await readLevel(join(cwd, "out"))).data)).toEqual(new Set([2]));
    expect([existsSync(notes), existsSync(join(cwd, "out/1"))]).toEqual([true, false]);
  });

  it("previews the result upright and in proportion", async () => {
    const { cwd } = run((x, y) => (x < 10 && y < 5 ? 900 : 100), "--preview p.png");
    const { data, info } = await sharp(join(cwd, "p.png")).greyscale().raw().toBuffer({ resolveWithObject: true });
    expect(info.width).toBe(2 * info.height);
    const corners = [0, info.width - 1, data.length - info.width, data.length - 1];
    expect(corners.map((at) => data[at] > 128)).toEqual([true, false, false, false]);
  });

  it("runs the demo without any data", async () => {
    const cwd = folder();
    const { status, stdout } = runCli(["demo", "--json"], { cwd });
    expect(status).toBe(0);
    const { output, preview, views } = JSON.parse(stdout);
    expect(views).toBeGreaterThan(1);
    expect((await readLevel(output, { level: 1 })).data.some((value) => value > 0)).toBe(true);
    expect((await sharp(preview).stats()).channels[1].stdev).toBeGreaterThan(10);
  });
});

describe("progress", () => {
  afterEach(() => vi.unstubAllEnvs());

  /** What an hour of updates, one a second, writes. */
  function written(isTTY: boolean): string[] {
    vi.stubEnv("TERM", "xterm");
    const texts: string[] = [];
    let now = 0;
    const display = new ProgressDisplay({ isTTY, write: (text) => texts.push(text) }, () => now);
    for (; now < 3_600_000; now += 1000)
      display.update({ done: 1, total: 2, fraction: 0.5, stage: "fusion", voxelsPerSecond: 25e6, secondsLeft: 30 });
    display.say("done");
    return texts;
  }

  it("is a bar on a terminal, cleared before a message", () => {
    const texts = written(true);
    expect(texts[0]).toMatch(/^\rfusion █{12}░{12} 50%, 25 Mvoxel\/s, 30.* left/);
    expect(texts.slice(-2)).toEqual(["\r\x1b[K", "done\n"]);
  });

  it("is about a plain line a minute in a log", () => {
    const lines = written(false).slice(0, -1);
    expect(lines.length).toBeGreaterThan(30);
    expect(lines.length).toBeLessThan(90);
    for (const line of lines) expect(line).toMatch(/^fusion: 50%, 25 Mvoxel\/s, 30.* left\n$/);
  });
});
