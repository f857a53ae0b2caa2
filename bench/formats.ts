// What it costs to fuse from the files that labs have, instead of resaving them as N5.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { deflateSync } from "node:zlib";
import { MIB } from "../dist/base/format.js";
import type { PlanReport } from "../dist/fusion/plan/report.js";
import { product, type Vec3 } from "../dist/geometry/vector.js";
import { inTurn, measure, measureFusion } from "./process.js";
import { asHdf5, asTiffStacks, resave, writeStack } from "./resave.js";
import { judged, mebibytes, table } from "./table.js";
import { workload } from "./workloads.js";

const LIMIT = ["--max-memory", "512M"];
/** That of the workloads' N5. */
const GZIP_LEVEL = 3;
/** BigStitcher's proposals hold 4,096 voxels, and so ask the most of a reader. */
const BDV_CHUNK: Vec3 = [16, 16, 16];
const RUNS = 3;

/** The least time and the highest peak of each input. They take turns, so that a busy spell slows all alike. */
async function bestInTurns(
  inputs: readonly string[],
  output: string,
): Promise<{ seconds: number; peakBytes: number }[]> {
  const runs = await inTurn(RUNS, ...inputs.map((input) => () => measureFusion(input, output, LIMIT)));
  return runs.map((own) => ({
    seconds: Math.min(...own.map(({ seconds }) => seconds)),
    peakBytes: Math.max(...own.map(({ peakBytes }) => peakBytes)),
  }));
}

async function againstN5(folder: string, output: string): Promise<void> {
  const row = table("The tiles from other files", [
    "input                         ",
    "seconds",
    "peak MiB",
    "time against N5",
  ]);
  const [raw, gzip] = [await workload(folder, "tiles-raw"), await workload(folder, "tiles-gzip")];
  const tiff = await resave(raw, join(folder, "tiles-tiff"), asTiffStacks);
  const hdf5 = await resave(raw, join(folder, "tiles-hdf5"), asHdf5(BDV_CHUNK, GZIP_LEVEL));
  for (const { names, inputs, most } of [
    { names: ["raw N5", "uncompressed TIFF"], inputs: [raw, tiff], most: 1.3 },
    { names: ["gzip N5", "gzip HDF5"], inputs: [gzip, hdf5], most: 2 },
  ]) {
    const figures = await bestInTurns(inputs, output);
    for (const [i, { seconds, peakBytes }] of figures.entries()) {
      const ratio = seconds / figures[0].seconds;
      const peak = judged(mebibytes(peakBytes), peakBytes <= 512 * MIB);
      row(`${names[i]}, 512M`, seconds.toFixed(1), peak, i > 0 ? judged(ratio.toFixed(2), ratio <= most) : "");
    }
  }
  const { seconds, peakBytes } = await measureFusion(hdf5, output, ["--block", "8", "--max-memory", "256M"]);
  row("gzip HDF5 at --block 8, 256M", seconds.toFixed(1), judged(mebibytes(peakBytes), peakBytes <= 256 * MIB), "");
}

export async function wholePlanes(folder: string, output: string): Promise<void> {
  const row = table("Two stacks of 2048² planes, each deflated whole", [
    "limit",
    "seconds",
    "peak MiB",
    "planned decodes",
    "decodes",
  ]);
  const size: Vec3 = [2048, 2048, 48];
  const plane = deflateSync(Uint16Array.from({ length: size[0] * size[1] }, (_, i) => 100 + (i % 1021)));
  const input = join(folder, "planes", "TileConfiguration.txt");
  mkdirSync(join(folder, "planes"), { recursive: true });
  for (const name of ["a.tif", "b.tif"]) writeStack(join(folder, "planes", name), size, true, () => plane);
  writeFileSync(input, "dim = 3\na.tif; ; (0, 0, 0)\nb.tif; ; (1840.5, 3.25, 0.5)\n");
  for (const limit of [512, 1024, 2048]) {
    const flags = ["--max-memory", `${limit}M`, "--levels", "1"];
    const planned = (await measure<PlanReport>(["plan", input, "-o", `${output}.planned`, ...flags])).result
      .decodesPerChunk;
    const { seconds, peakBytes, result } = await measureFusion(input, output, flags);
    const decodes = (result.decodedBytes / (2 * 2 * product(size))).toFixed(2);
    const peak = judged(mebibytes(peakBytes), peakBytes <= limit * MIB);
    row(`${limit}M`, seconds.toFixed(1), peak, planned.toFixed(2), judged(decodes, Number(decodes) <= 2));
  }
}

export async function formatBenchmark(folder: string): Promise<void> {
  for (const run of [againstN5, wholePlanes]) await run(folder, join(folder, "out.zarr"));
}
