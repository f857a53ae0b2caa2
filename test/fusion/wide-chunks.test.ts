// Input whose chunks are far wider than a block, under a limit that cannot keep them.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { runCli } from "../support/cli.js";
import { type TestView, writeDataset } from "../support/datasets.js";
import { saveTiff } from "../support/inputs.js";
import { readLevel } from "../support/outputs.js";
import { scratchFolders } from "../support/scratch.js";
import { chain, shift, turn } from "../support/transforms.js";
import { firstDifference, type Triple, volume } from "../support/volumes.js";

const folder = scratchFolders();
const SIZE: Triple = [1100, 700, 70];
const stack = volume(SIZE, "uint16", (x, y, z) => 1 + ((x * 7 + y * 131 + z * 1009) % 4001));
const TILES: TestView[] = [shift(0, 0, 0), shift(1000.5, 20.25, 1.5)].map((transform) => ({ ...stack, transform }));
const TURNED: TestView[] = [0, 15].map((angle) => ({ ...stack, transform: chain(turn(0, angle / 5), turn(2, angle)) }));

function run(input: string, ...flags: string[]) {
  const output = join(folder(), "fused.zarr");
  const args = [input, "-o", output, "--json", "--levels", "1", "--compression", "raw", ...flags];
  const [plan, result] = [["plan", ...args], args].map((call) => JSON.parse(runCli(call).stdout));
  return { plan, result, output };
}

describe("chunks that are too wide for the cache", () => {
  it.each<[string, Triple, TestView[], string[]]>([
    ["whole planes", [1100, 700, 1], TILES, []],
    ["whole planes of turned views", [1100, 700, 1], TURNED, ["--threads", "1", "--workers", "1"]],
    ["oversized chunks that the small ones straddle", [555, 700, 50], TILES, ["--workers", "1"]],
  ])(
    "are decoded once: %s",
    async (_name, chunk, views, flags) => {
      const input = writeDataset(folder(), { views, chunk });
      const tight = run(input, "--max-memory", "290M", ...flags);
      expect(tight.plan.rechunkBytes).toBeGreaterThan(0);
      expect(tight.result.decodedBytes).toBe(2 * stack.data.byteLength);
      expect(tight.result.peakMemoryBytes).toBeLessThan(290 * 2 ** 20);
      expect(readdirSync(join(tight.output, ".volfuse")).filter((name) => name.endsWith(".tmp"))).toEqual([]);

      const small = run(writeDataset(folder(), { views, chunk: [128, 128, 64] }));
      const ample = run(input, "--max-memory", "2G");
      expect([small.plan.rechunkBytes, ample.plan.rechunkBytes]).toEqual([undefined, undefined]);
      const wanted = await readLevel(small.output);
      for (const { output } of [tight, ample]) expect(firstDifference(await readLevel(output), wanted)).toBeUndefined();
    },
    120_000,
  );

  it("are cut below a correction and a coarser grid too", async () => {
    const input = writeDataset(folder(), { views: TILES, chunk: [1100, 700, 1] });
    const dark = saveTiff(join(folder(), "dark.tif"), [volume([1100, 700, 1], "uint16", (x) => x % 2)]);
    const flags = ["--downsample", "2,1,1", "--dark-field", dark];
    const [tight, ample] = ["260M", "2G"].map((limit) => run(input, "--max-memory", limit, ...flags));
    expect([tight.plan.rechunkBytes > 0, ample.plan.rechunkBytes]).toEqual([true, undefined]);
    // The count includes the dark field.
    expect(tight.result.decodedBytes / (2 * stack.data.byteLength)).toBeLessThan(1.25);
    expect(firstDifference(await readLevel(tight.output), await readLevel(ample.output))).toBeUndefined();
  }, 120_000);
});
