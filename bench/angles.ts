// Registration by points: its time against the fusion's, how matching grows with the points, and the solver's time.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { recordTile, seededRandom } from "../dist/cli/demo/specimen.js";
import { type Affine, compose, invert, transformPoint, translation } from "../dist/geometry/affine.js";
import { cellIndex } from "../dist/geometry/cells.js";
import { ONE, perAxis, ZERO } from "../dist/geometry/vector.js";
import type { RegisterResult } from "../dist/index.js";
import { transformPoints } from "../dist/registration/points/cloud.js";
import { pointLinkOf, simplestSolution, solveWithoutOutliers } from "../dist/registration/points/graph.js";
import { matchPoints } from "../dist/registration/points/match-points.js";
import { rotatedMatching } from "../dist/registration/views/connect.js";
import { measure, measureFusion } from "./process.js";
import { judged, mebibytes, table } from "./table.js";
import { turned, WORKLOADS, type Workload, writeWorkload } from "./workloads.js";

const LIMIT = ["--max-memory", "512M"];
const random = seededRandom(5);

/** The views of `multiview` with 3,000 beads, each some voxels and a degree off. */
function beadViews(): Workload {
  const stated = WORKLOADS.multiview();
  const beads = Array.from({ length: 3000 }, () => ({
    at: perAxis(() => 512 * random() - 256),
    brightness: 200 + 700 * random(),
  }));
  const views = stated.transforms.map((transform, k) => {
    const toVoxels = invert(compose(compose(translation([3 * k, -2 * k, k]), turned(k / 2, -k / 3)), transform));
    const spots = beads.map(({ at, brightness }) => ({ centre: transformPoint(toVoxels, at), sigma: 1.3, brightness }));
    return recordTile(spots, ZERO, ONE, stated.size, random);
  });
  return { ...stated, valueAt: (setup, voxel) => views[setup][cellIndex(voxel, stated.size)] };
}

function seenThrough(transform: Affine, points: Float64Array): Float64Array {
  return transformPoints(transform, points).map((value) => value + 0.5 * (random() - random()));
}

function secondsOf(work: () => void): number {
  const began = performance.now();
  work();
  return (performance.now() - began) / 1000;
}

/** The points fill a cube of 1,000 voxels, and each list lacks a tenth of them. */
function matchingSeconds(count: number): number {
  const all = Float64Array.from({ length: 3 * Math.round(count / 0.9) }, () => 1000 * random());
  const [first, second] = [all.slice(0, 3 * count), seenThrough(turned(70, 20), all.slice(-3 * count))];
  return secondsOf(() => {
    if (matchPoints(first, second, rotatedMatching(3, 1)).pairs.length < count)
      throw new Error("The points did not match.");
  });
}

/** Every pair of views is linked by 1,000 points. */
function solvingSeconds(count: number): number {
  const points = Float64Array.from({ length: 3000 }, () => 500 * random());
  const stretched = (k: number): Affine => turned(5 * k, k).map((value) => value * (1 + 0.01 * random()));
  const clouds = Array.from({ length: count }, (_, k) => seenThrough(stretched(k), points));
  const pairs = Int32Array.from({ length: 2000 }, (_, i) => i >> 1);
  return secondsOf(() => {
    const links = clouds.flatMap((second, to) =>
      clouds.slice(0, to).map((first, from) => pointLinkOf(from, to, first, second, pairs)),
    );
    if (Math.max(...simplestSolution(solveWithoutOutliers(count, links, { model: "affine" }, () => 2)).misfits) > 0.1)
      throw new Error("The views were not solved.");
  });
}

export async function angleBenchmark(folder: string): Promise<void> {
  const [input, xml] = [await writeWorkload(join(folder, "bead-views"), beadViews), join(folder, "angles.xml")];
  rmSync(xml, { force: true });
  const registration = await measure<RegisterResult>(["register", input, "-o", xml, ...LIMIT]);
  const ratio = registration.seconds / (await measureFusion(xml, join(folder, "out.zarr"), LIMIT)).seconds;
  const row = table("Registration by points", [
    "case                    ",
    "seconds",
    "peak MiB",
    "against                  ",
  ]);
  row(
    "4 views of `multiview`",
    registration.seconds.toFixed(1),
    mebibytes(registration.peakBytes),
    judged(`${ratio.toFixed(2)} of the fusion`, ratio <= 3),
  );
  matchingSeconds(1000);
  const [few, some, many] = [1000, 10_000, 100_000].map(matchingSeconds);
  for (const [name, seconds, before] of [
    ["10,000", some, few],
    ["100,000", many, some],
  ] as const)
    row(
      `matching ${name} points`,
      seconds.toFixed(2),
      "",
      judged(`${(seconds / before).toFixed(1)} times a tenth`, seconds <= 15 * before),
    );
  const solving = solvingSeconds(62);
  row("solving 62 views", solving.toFixed(1), "", judged("10 s", solving < 10));
}
