// The yardstick: a fusion against a plain copy by tensorstore, with the same codec. baseline.py makes the copy. It needs
// a Python with numpy and tensorstore, which VOLFUSE_PYTHON names.
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { inTurn, measureFusion } from "./process.js";
import { asTiffStacks, resave } from "./resave.js";
import { plainFlags } from "./speed.js";
import { judged, mebibytes, median, table } from "./table.js";
import { type WorkloadName, workload } from "./workloads.js";

const BASELINE = fileURLToPath(new URL("../bench/baseline.py", import.meta.url));
export const CAMERA_LIMIT = ["--max-memory", "1G"];

/** Each case has a workload, the copy's codec, and the ratio that it should not pass on the newest Node. */
const CASES: readonly (readonly [WorkloadName | "camera-tiff", "blosc" | "zstd" | "raw", number])[] = [
  ["tiles", "blosc", 0.85],
  ["tiles", "zstd", 1],
  ["tiles-raw", "raw", 0.6],
  ["multiview", "blosc", 2],
  ["multiview", "zstd", 1.6],
  ["multiview-raw", "raw", 2.2],
  ["camera", "blosc", 0.75],
  ["camera-tiff", "blosc", 0.9],
  ["camera-planes", "blosc", 1.3],
];

export async function cameraTiff(folder: string): Promise<string> {
  return resave(await workload(folder, "camera"), join(folder, "camera-tiff"), asTiffStacks);
}

function copySeconds(xml: string, fused: string, codec: string): number {
  const scratch = `${fused}.copy`;
  const printed = execFileSync(process.env.VOLFUSE_PYTHON ?? "python3", ["-B", BASELINE, xml, fused, scratch, codec]);
  rmSync(scratch, { recursive: true });
  return Number(/wall (\S+)/.exec(String(printed))?.[1]);
}

export async function copyBenchmark(folder: string): Promise<void> {
  const row = table("Against a plain copy", ["workload     ", "codec", "seconds", "copy ", "peak MiB", "ratio      "]);
  const output = join(folder, "out.zarr");
  for (const [name, codec, target] of CASES) {
    const xml = await (name === "camera-tiff" ? cameraTiff(folder) : workload(folder, name));
    const isLarge = name.startsWith("camera");
    const flags = isLarge ? CAMERA_LIMIT : codec === "blosc" ? [] : plainFlags(name);
    const [rounds] = await inTurn(3, async () => ({
      ...(await measureFusion(xml, output, flags)),
      copy: copySeconds(xml, output, codec),
    }));
    const [seconds, copy] = [median(rounds.map(({ seconds }) => seconds)), median(rounds.map(({ copy }) => copy))];
    const ratio = judged((seconds / copy).toFixed(2), seconds / copy <= target);
    row(name, codec, seconds.toFixed(1), copy.toFixed(1), mebibytes(rounds[0].peakBytes), ratio);
  }
  const camera = await workload(folder, "camera");
  const [one, two] = await inTurn(
    1,
    ...["1", "2"].map((count) => () => measureFusion(camera, output, [...CAMERA_LIMIT, "--workers", count])),
  );
  const gain = one[0].seconds / two[0].seconds;
  console.log(`\nTwo workers against one on camera: ${judged(gain.toFixed(2), gain >= 1.8)}`);
}
