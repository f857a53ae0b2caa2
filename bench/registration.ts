// Registration: its CPU time and error on nuclei, its time against the fusion's, and how it grows with the tiles.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { recordTile, type Spot, seededRandom } from "../dist/cli/demo/specimen.js";
import { shiftOf, translation } from "../dist/geometry/affine.js";
import { boxOfSize } from "../dist/geometry/box.js";
import { cellIndex, rasterOrder } from "../dist/geometry/cells.js";
import { diagonal } from "../dist/geometry/matrix.js";
import { addVectors, meanVector, ONE, perAxis, subtractVectors, type Vec3 } from "../dist/geometry/vector.js";
import { openDataset, type RegisterResult } from "../dist/index.js";
import { solveShifts } from "../dist/registration/tiles/links.js";
import { overlappingPairsOf } from "../dist/registration/tiles/neighbours.js";
import { CAMERA_LIMIT } from "./copy.js";
import { type Measured, measure, measureFusion } from "./process.js";
import { judged, mebibytes, table } from "./table.js";
import { WORKLOADS, type Workload, workload, writeWorkload } from "./workloads.js";

const TICKS_PER_SECOND = 100;

async function measureRegistration(
  input: string,
  folder: string,
  flags: readonly string[] = [],
): Promise<Measured<RegisterResult>> {
  const output = join(folder, "registered.xml");
  rmSync(output, { force: true });
  return measure<RegisterResult>(["register", input, "-o", output, ...flags]);
}

/** The RMS distance from the true positions, after removing the mean offset. */
async function errorOf({ output }: RegisterResult, truth: readonly Vec3[]): Promise<number> {
  const dataset = await openDataset(output);
  await dataset.close();
  const errors = dataset.views.map(({ transform }, i) => subtractVectors(shiftOf(transform), truth[i]));
  const mean = meanVector(errors);
  return Math.sqrt(
    errors.reduce((sum, error) => sum + Math.hypot(...subtractVectors(error, mean)) ** 2, 0) / errors.length,
  );
}

/** 3 × 3 tiles of 256 × 256 × 64 with an overlap of an eighth, each up to 8 voxels off. */
function nuclei(): Workload & { readonly truth: readonly Vec3[] } {
  const [random, size] = [seededRandom(1), [256, 256, 64] as const];
  const stage = Array.from(rasterOrder(boxOfSize([3, 3, 1])), (cell) => perAxis((axis) => 224 * cell[axis]));
  const truth = stage.map((at) => perAxis((axis) => at[axis] + 16 * random() - 8));
  const spots = Array.from(
    { length: 10_500 },
    (): Spot => ({
      centre: perAxis((axis) => (axis < 2 ? 752 : 112) * random() - 24),
      sigma: 2 + 1.5 * random(),
      brightness: 150 + 450 * random(),
    }),
  );
  const tiles = truth.map((origin) => recordTile(spots, origin, ONE, size, random));
  return {
    size,
    truth,
    codec: "zstd",
    transforms: stage.map((at) => translation(at)),
    valueAt: (setup, voxel) => tiles[setup][cellIndex(voxel, size)],
  };
}

/** The texture repeats from one tile to the next, so that one stored array serves all. */
function manyTiles(counts: Vec3): Workload & { readonly truth: readonly Vec3[] } {
  const [random, step] = [seededRandom(2), 100];
  const texture = Array.from({ length: step * step }, () => 100 + 400 * random());
  const truth = Array.from(rasterOrder(boxOfSize(counts)), (cell) => perAxis((axis) => step * cell[axis]));
  const transforms = truth.map((at) => translation(addVectors(at, [8 * random() - 4, 8 * random() - 4, 0])));
  return {
    size: [128, 128, 1],
    truth,
    transforms,
    codec: "raw",
    voxels: "linked",
    valueAt: (_, [x, y]) => texture[(x % step) + step * (y % step)],
  };
}

/** A registration solves twice: with the links along the sides, and with all. This times the second, twice. */
function solveSeconds(truth: readonly Vec3[]): number {
  const random = seededRandom(3);
  const links = overlappingPairsOf(truth.map((min) => ({ min, size: [128, 128, 1] }))).map((pair) => {
    const shift = perAxis((axis) => (axis < 2 ? 0.03 * random() : 0));
    const evidence = { ...pair, point: truth[pair.from], shift, weight: diagonal([3e3, 3e3, 0]), trust: 1 };
    return { ...pair, isUsed: false, measured: { ...evidence, correlation: 1, significance: 30 } };
  });
  const began = performance.now();
  for (const _ of [0, 1]) solveShifts(truth, links);
  return (performance.now() - began) / 1000;
}

export async function registrationBenchmark(folder: string): Promise<void> {
  const small = nuclei();
  const run = await measureRegistration(await writeWorkload(join(folder, "nuclei"), () => small), folder);
  const cpu = (run.samples.at(-1)?.ticks ?? 0) / TICKS_PER_SECOND;
  console.log(
    `\nnuclei: ${judged(cpu.toFixed(1), cpu <= 3)} s of CPU, error ${(await errorOf(run.result, small.truth)).toFixed(3)} voxels`,
  );

  const cameraRow = table("Against the fusion", [
    "workload     ",
    "seconds",
    "fusion",
    "peak MiB",
    "error",
    "ratio      ",
  ]);
  for (const name of ["camera", "camera-planes"] as const) {
    const xml = await workload(folder, name);
    const { result, seconds, peakBytes } = await measureRegistration(xml, folder, [
      ...CAMERA_LIMIT,
      "--grid",
      "2x2",
      "--overlap",
      "10%",
    ]);
    const fusion = await measureFusion(xml, join(folder, "out.zarr"), CAMERA_LIMIT);
    const error = await errorOf(result, WORKLOADS[name]().transforms.map(shiftOf));
    cameraRow(
      name,
      seconds.toFixed(1),
      fusion.seconds.toFixed(1),
      mebibytes(peakBytes),
      error.toFixed(3),
      judged((seconds / fusion.seconds).toFixed(2), seconds < fusion.seconds),
    );
  }

  const row = table("Many tiles", ["tiles", "seconds", "peak MiB", "error", "against a tenth", "share of the solve"]);
  let before = Number.NaN;
  for (const counts of [
    [10, 10, 1],
    [40, 25, 1],
    [100, 100, 1],
  ] as const) {
    const tiles = manyTiles(counts);
    const { result, seconds, peakBytes } = await measureRegistration(
      await writeWorkload(join(folder, `tiles-${counts[0]}`), () => tiles),
      folder,
    );
    const [growth, share] = [seconds / before, solveSeconds(tiles.truth) / seconds];
    const error = await errorOf(result, tiles.truth);
    row(
      tiles.truth.length,
      seconds.toFixed(1),
      mebibytes(peakBytes),
      error.toFixed(3),
      before ? judged(growth.toFixed(1), growth <= 11) : "",
      judged(share.toFixed(3), share < 0.1),
    );
    before = seconds;
  }
}
