// What cutting a job into parts costs, and how evenly it cuts.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { readTable } from "../dist/cluster/parts/table.js";
import { enclose, intersect, overlaps } from "../dist/geometry/box.js";
import { perAxis, product } from "../dist/geometry/vector.js";
import { readHeartbeats } from "../dist/jobs/state/heartbeat.js";
import { jobPathsOf, partPaths } from "../dist/jobs/state/paths.js";
import { requireStoredJob } from "../dist/output/state/stored-job.js";
import { stagesOf } from "../dist/output/volume/tasks.js";
import { voxelDigest } from "./outputs.js";
import { COMMAND, measure } from "./process.js";
import { type Cell, judged, mebibytes, median, table } from "./table.js";
import { tileGrid, WORKLOADS, workload, writeWorkload } from "./workloads.js";

type Row = (...cells: Cell[]) => void;

const PARTS = 8;
const ROUNDS = 5;
const HUGE_PARTS = 2000;

/** The user and system time of the children that have ended, in seconds. Linux only. */
function childSeconds(): number {
  const fields = readFileSync("/proc/self/stat", "utf8")
    .replace(/^.*\) /s, "")
    .split(" ");
  return (Number(fields[13]) + Number(fields[14])) / 100;
}

interface Cost {
  readonly seconds: number;
  readonly decodedBytes: number;
}

async function costOf(calls: readonly string[][]): Promise<Cost> {
  const before = childSeconds();
  let decodedBytes = 0;
  for (const call of calls) decodedBytes += (await measure<Partial<Cost>>(call)).result.decodedBytes ?? 0;
  return { seconds: childSeconds() - before, decodedBytes };
}

/** Start-up is what the same calls take for as many tiles and tasks with 0.4% of the voxels, so that every worker starts. */
async function smallParts(folder: string, row: Row): Promise<void> {
  const [whole, cut] = [join(folder, "whole.zarr"), join(folder, "cut.zarr")];
  const thin = await writeWorkload(join(folder, "thin-tiles"), () => tileGrid([3, 3, 1], [256, 256, 2], "zstd"));
  const tiles = await workload(folder, "tiles");
  const trial = async (input: string): Promise<Cost[]> => {
    for (const output of [whole, cut]) rmSync(output, { recursive: true, force: true });
    const parts = Array.from({ length: PARTS }, (_, part) => ["work", cut, `--part=${part}`]);
    return [
      await costOf([[input, "-o", whole]]),
      await costOf([["init", input, "-o", cut, `--parts=${PARTS}`], ...parts, ["finish", cut]]),
    ];
  };
  const rounds: Cost[][] = [];
  while (rounds.length < ROUNDS) rounds.push([...(await trial(thin)), ...(await trial(tiles))]);
  const [oneStart, manyStarts, one, many] = rounds[0].map((_, i) => median(rounds.map((costs) => costs[i].seconds)));
  const ratio = (many - manyStarts) / (one - oneStart);
  const times = `${many.toFixed(1)} s less ${manyStarts.toFixed(1)} against ${one.toFixed(1)} less ${oneStart.toFixed(1)}`;
  row(`CPU time of ${PARTS} parts of tiles, against one run`, judged(ratio.toFixed(2), ratio <= 1.3), times);
  const [, , once, inParts] = rounds[0];
  row("the bytes that they decode", (inParts.decodedBytes / once.decodedBytes).toFixed(2), "");
  const isEqual = (await voxelDigest(whole)) === (await voxelDigest(cut));
  row("their voxels", judged(isEqual ? "equal" : "differ", isEqual), "");
}

/** The voxels of tiles in each part, counted here from the transforms, and not taken from the planner's own weights. */
async function voxelsByPart(output: string): Promise<number[]> {
  const { job } = await requireStoredJob(jobPathsOf(output));
  const [stage] = stagesOf(job);
  const { size, transforms } = WORKLOADS["130-terabytes"]();
  const tiles = transforms.map((m) => ({
    min: perAxis((axis) => Math.round(m[4 * axis + 3] - job.grid.origin[axis])),
    size,
  }));
  return ((await readTable(jobPathsOf(output)))?.shares ?? []).map(({ tasks }) => {
    const boxes = tasks.flatMap(([from, to]) => Array.from({ length: to - from }, (_, i) => stage.at(from + i).box));
    const hull = boxes.reduce(enclose);
    const near = tiles.filter((tile) => overlaps(tile, hull));
    return boxes.reduce(
      (sum, box) => near.reduce((voxels, tile) => voxels + product(intersect(box, tile)?.size ?? [0, 0, 0]), sum),
      0,
    );
  });
}

async function hugeParts(folder: string, row: Row): Promise<void> {
  const output = join(folder, "huge.zarr");
  rmSync(output, { recursive: true, force: true });
  const init = await measure(["init", await workload(folder, "130-terabytes"), "-o", output, `--parts=${HUGE_PARTS}`]);
  row("init of 16,000 views in 2,000 parts", `${init.seconds.toFixed(1)} s`, `${mebibytes(init.peakBytes)} MiB`);
  const voxels = await voxelsByPart(output);
  const heaviest = (Math.max(...voxels) * HUGE_PARTS) / voxels.reduce((a, b) => a + b);
  row("the heaviest part, against the mean", judged(heaviest.toFixed(2), heaviest <= 1.2), "");

  const [began, part] = [performance.now(), HUGE_PARTS / 2];
  const child = spawn(process.execPath, [COMMAND, "work", output, `--part=${part}`], { stdio: "ignore" });
  const hasBegun = async (): Promise<boolean> =>
    Boolean((await readHeartbeats(partPaths(jobPathsOf(output), part)))[0]?.progress?.made);
  while (child.exitCode === null && !(await hasBegun())) await sleep(50);
  const seconds = (performance.now() - began) / 1000;
  row(
    "a part has made its first block after",
    judged(`${seconds.toFixed(1)} s`, child.exitCode === null && seconds < 10),
    "",
  );
  if (child.kill()) await once(child, "exit");
  const { job } = await requireStoredJob(jobPathsOf(output));
  const read =
    job.stages.slice(1).reduce((sum, { firstLevel }) => sum + product(job.levels[firstLevel - 1].size), 0) /
    product(job.grid.size);
  row("voxels that the finish reads", judged(`${(100 * read).toFixed(2)}%`, read < 0.02), "");
  rmSync(output, { recursive: true });
}

export async function clusterBenchmark(folder: string): Promise<void> {
  const row = table("Jobs in parts", ["case                                         ", "result ", "details"]);
  await smallParts(folder, row);
  await hugeParts(folder, row);
}
