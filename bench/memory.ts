import { dirname, join } from "node:path";
import { byteSize } from "../dist/options/parsers.js";
import { filesIn, voxelDigest } from "./outputs.js";
import { measureFusion } from "./process.js";
import { MAIN_WORKLOADS, plainFlags } from "./speed.js";
import { judged, mebibytes, table } from "./table.js";
import { workload } from "./workloads.js";

const SETTINGS = [
  ["2G", "0"],
  ["512M", "0"],
  ["256M", "0"],
  ["2G", "4"],
  ["512M", "4"],
];

/** The four workloads with our default output, under each limit. */
export async function memoryBenchmark(folder: string): Promise<void> {
  const output = join(folder, "out.zarr");
  const row = table("Memory limits", [
    "workload     ",
    "limit",
    "threads",
    "workers",
    "peak MiB",
    "time / that at 2G",
    "voxels",
  ]);
  for (const name of MAIN_WORKLOADS) {
    const input = await workload(folder, name);
    // Reading the input once first keeps a cold disk from flattering the ratios.
    await measureFusion(input, output, ["--downsample", "2", "--levels", "1", "--compression", "raw"]);
    let first: { seconds: number; digest: string } | undefined;
    for (const [limit, threads] of SETTINGS) {
      const { seconds, peakBytes, result } = await measureFusion(input, output, [
        "--max-memory",
        limit,
        "--threads",
        threads,
      ]);
      const digest = await voxelDigest(output);
      first ??= { seconds, digest };
      const [peak, ratio] = [
        judged(mebibytes(peakBytes), peakBytes <= byteSize(limit, "limit")),
        seconds / first.seconds,
      ];
      row(
        name,
        limit,
        threads,
        result.workers,
        peak,
        judged(ratio.toFixed(2), ratio <= 2),
        judged(digest.slice(0, 6), digest === first.digest),
      );
    }
  }

  const input = await workload(folder, "tiles");
  const storedBytes = [...filesIn(join(dirname(input), "dataset.n5")).values()].reduce(
    (sum, { size }) => sum + size,
    0,
  );
  const { readBytes } = await measureFusion(input, output, [...plainFlags("tiles"), "--max-memory", "512M"]);
  const ratio = readBytes / storedBytes;
  console.log(`\ntiles at 512M, one level: bytes read / stored input = ${judged(ratio.toFixed(2), !(ratio > 1.2))}`);
}
