// What the other outputs and corrections cost on the camera workload, against the plain fusion.

import { join } from "node:path";
import { CAMERA_LIMIT } from "./copy.js";
import { measureFusion } from "./process.js";
import { judged, mebibytes, table } from "./table.js";
import { workload } from "./workloads.js";

/** Each case has its flags, its output, the flags of the OME-Zarr that it is held against, and the ratio not to pass. */
const CASES: readonly (readonly [string, string, string, number])[] = [
  ["--format imaris", "out.ims", "--compression gzip", 1.5],
  ["--flat-field auto", "out.zarr", "", 1.25],
  ["--project max", "out.zarr", "", 1],
  ["--voxel-size 25um", "out.nii.gz", "", 1],
];

export async function deliverableBenchmark(folder: string): Promise<void> {
  const camera = await workload(folder, "camera");
  const run = (flags: string, name: string): ReturnType<typeof measureFusion> =>
    measureFusion(camera, join(folder, name), [...CAMERA_LIMIT, ...flags.split(" ").filter(Boolean)]);
  const row = table("Against OME-Zarr", ["flags            ", "seconds", "OME-Zarr", "peak MiB", "ratio      "]);
  for (const [flags, name, otherFlags, target] of CASES) {
    const [own, other] = [await run(flags, name), await run(otherFlags, "out.zarr")];
    const ratio = own.seconds / other.seconds;
    row(
      flags,
      own.seconds.toFixed(1),
      other.seconds.toFixed(1),
      mebibytes(own.peakBytes),
      judged(ratio.toFixed(2), ratio <= target),
    );
  }
}
