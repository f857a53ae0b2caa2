// Voxels depend on nothing but the views, the grid and the fusion type.
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { type FuseOptions, fuse } from "../../src/index.js";
import { writeDataset } from "../support/datasets.js";
import { readLevels } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { randomViews } from "../support/scenes.js";
import { scratchFolders } from "../support/scratch.js";
import { chain, scale, shift, turn } from "../support/transforms.js";
import { crop, firstDifference, noise, type Triple, triple } from "../support/volumes.js";

const folder = scratchFolders();

const WAYS: (FuseOptions & { chunk: Triple })[] = [
  { chunk: [16, 16, 16], block: 16, shard: 64, workers: 2, compression: "zstd" },
  { chunk: [9, 33, 25], block: [13, 7, 5], shard: [52, 70, 50], threads: 2, compression: "gzip" },
  { chunk: [64, 64, 4], block: [130, 19, 9], format: "ome-zarr-0.4", workers: 3, threads: 1, compression: "blosc" },
  { chunk: [21, 21, 21], block: [31, 22, 200], format: "bdv-n5", workers: 2, compression: "blosc" },
];

describe("blocks, shards, formats, codecs, workers and threads", () => {
  it.each([
    { kind: "rotated", type: "uint16", dtype: "float32", fusion: "blend" },
    { kind: "tilted", type: "float32", dtype: "float32", fusion: "blend" },
    { kind: "far", type: "float32", dtype: "float32", fusion: "closest" },
    { kind: "tiles", type: "uint32", dtype: "uint32", fusion: "blend" },
    { kind: "flat", type: "int16", dtype: "int16", fusion: "average" },
  ] as const)("change no bit on any level: $kind views of $type", async ({ kind, type, dtype, fusion }) => {
    // The second group lies across the border between two tasks.
    const random = new Random(11);
    const distance = kind === "flat" ? 1000 : 115;
    const group = randomViews(kind, type, random, { longest: 20 });
    const views = [0, distance, 2.1 * distance].flatMap((x) =>
      group.map((view) => ({ ...view, transform: chain(shift(x, 0, 0), view.transform) })),
    );
    const run = async ({ chunk, ...way }: (typeof WAYS)[number]) => {
      const scratch = folder();
      const input = writeDataset(scratch, { views, chunk, container: way.threads ? "zarr-3.0" : "n5" });
      const common = { dtype, fusion, blendRange: 9, levels: 4, workers: 1, threads: 0 };
      const { output, tasks } = await fuse({ input, output: join(scratch, "fused"), ...common, ...way });
      if (way.workers) expect(tasks.total).toBeGreaterThan(1);
      return readLevels(output);
    };
    const wanted = await run({ chunk: [256, 256, 64], block: 4096, shard: "none", compression: "raw" });
    expect(wanted[3].data.some((value) => value !== 0)).toBe(true);
    for (const way of WAYS) {
      const found = await run(way);
      expect(
        found.map((level, i) => firstDifference(level, wanted[i])),
        JSON.stringify(way),
      ).toEqual(Array(4).fill(undefined));
    }
  });

  // Blocks of fewer than 32 rows are fused by rows, and higher ones by columns.
  it.each(["blend", "closest", "max"] as const)(
    "change no bit in views that are turned about y: %s",
    async (fusion) => {
      const [scratch, random] = [folder(), new Random(13)];
      const views = [0, 45.3, 90, 137].map((angle, i) => ({
        ...noise([60, 150, 20], "uint16", random),
        transform: chain(
          shift(230, 0, 0),
          turn(2, [0, 0.9, 0, -2][i]),
          turn(1, angle),
          shift(-30, i / 2, -30),
          scale(1, 1, 3),
        ),
      }));
      const input = writeDataset(scratch, { views });
      const run = async (block: Triple) => {
        const options = {
          dtype: "float32",
          fusion,
          blendRange: 9,
          levels: 1,
          boundingBox: "-20,-5,-45,290,160,45",
        } as const;
        return (
          await readLevels((await fuse({ input, output: join(scratch, `${block}`), block, ...options })).output)
        )[0];
      };
      const rows = await run([128, 16, 128]);
      expect(rows.data.filter(Boolean).length).toBeGreaterThan(500_000);
      expect(firstDifference(await run([100, 127, 50]), rows)).toBeUndefined();
    },
  );

  it("a box cut from the grid has the voxels of the whole", async () => {
    const scratch = folder();
    const input = writeDataset(scratch, { views: randomViews("sheared", "uint16", new Random(12), { longest: 26 }) });
    const whole = await fuse({ input, output: join(scratch, "whole"), dtype: "float32" });
    const part = await fuse({ input, output: join(scratch, "part"), dtype: "float32", boundingBox: "-7,-3,1,12,9,6" });
    const [[all], [some]] = [await readLevels(whole.output), await readLevels(part.output)];
    const from = triple((axis) => part.origin[axis] - whole.origin[axis]);
    // Positions are anchored to each grid's own origin, so the last bits may differ.
    expect(firstDifference(some, crop(all, from, [20, 13, 6]), 1e-5 * 65535)).toBeUndefined();
  });
});
