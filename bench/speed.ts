import { join } from "node:path";
import { product } from "../dist/geometry/vector.js";
import { measureFusion } from "./process.js";
import { mebibytes, table } from "./table.js";
import { workload } from "./workloads.js";

/** Zarr 2 with one level, as BigStitcher-Spark writes it. */
export function plainFlags(name: string): string[] {
  return [
    "--format",
    "ome-zarr-0.4",
    "--levels",
    "1",
    "--block",
    "128",
    "--compression",
    name.endsWith("raw") ? "raw" : "zstd",
  ];
}

export const MAIN_WORKLOADS = ["tiles", "tiles-raw", "multiview", "multiview-raw"] as const;

export async function speedBenchmark(folder: string): Promise<void> {
  const row = table("Speed of the whole process", ["workload     ", "settings ", "seconds", "Mvoxel/s", "peak MiB"]);
  const cases = [
    ...MAIN_WORKLOADS.map((name) => [name, plainFlags(name)] as const),
    ["tiles", []],
    ["multiview", []],
  ] as const;
  for (const [name, flags] of cases) {
    const { seconds, result, peakBytes } = await measureFusion(
      await workload(folder, name),
      join(folder, "out.zarr"),
      flags,
    );
    const rate = product(result.size) / seconds / 1e6;
    row(name, flags.length > 0 ? "one level" : "defaults", seconds.toFixed(1), rate.toFixed(0), mebibytes(peakBytes));
  }
}
