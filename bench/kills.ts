import { spawn } from "node:child_process";
import { existsSync, readFileSync, rmSync, type Stats } from "node:fs";
import { join } from "node:path";
import { seededRandom } from "../dist/cli/demo/specimen.js";
import { jobPathsOf } from "../dist/jobs/state/paths.js";
import { readRecords } from "../dist/jobs/state/task-log.js";
import { FORMATS, type Format } from "../dist/output/formats/names.js";
import { outputFormat } from "../dist/output/formats/table.js";
import { filesIn, readerDigest, voxelDigest } from "./outputs.js";
import { COMMAND, measureFusion } from "./process.js";
import { type Cell, judged, table } from "./table.js";
import { workload } from "./workloads.js";

const KILLS = 50;
const WORKERS = 2;
const SUFFIXES: Partial<Record<Format, string>> = { "bdv-hdf5": ".h5", "ome-tiff": ".ome.tif" };

/** Whether the run was killed before it ended. */
function runKilledAfter(args: readonly string[], milliseconds?: number): Promise<boolean> {
  const child = spawn(process.execPath, [COMMAND, ...args, "--quiet"], { stdio: "inherit" });
  const timer = milliseconds === undefined ? undefined : setTimeout(() => child.kill("SIGKILL"), milliseconds);
  return new Promise((resolve, reject) =>
    child.on("close", (status, signal) => {
      clearTimeout(timer);
      if (status) reject(new Error(`fuse ${args.join(" ")} ended with ${status}`));
      else resolve(signal !== null);
    }),
  );
}

function opensAsImage(output: string): boolean {
  const documents = ["zarr.json", ".zattrs"].map((name) => join(output, name)).filter(existsSync);
  return documents.some((path) => readFileSync(path, "utf8").includes("multiscales"));
}

/** The most tasks whose files, though in place at one kill, were written again after it. */
async function mostRedone(output: string, snapshots: readonly Map<string, Stats>[]): Promise<number> {
  const taskOf = new Map<string, number>();
  await readRecords([jobPathsOf(output)], {
    visit: ({ task, files = [] }) => files.every(([key]) => taskOf.set(key, task)),
  });
  const states = [new Map<string, Stats>(), ...snapshots, filesIn(output)];
  const differs = (key: string, a: number, b: number): boolean =>
    states[a].get(key)?.mtimeMs !== states[b].get(key)?.mtimeMs;
  const redone = snapshots.map((files, i) => {
    const keys = [...files.keys()].filter(
      (key) => taskOf.has(key) && differs(key, i, i + 1) && differs(key, i + 1, states.length - 1),
    );
    return new Set(keys.map((key) => taskOf.get(key))).size;
  });
  return Math.max(0, ...redone);
}

async function killOneFormat(folder: string, format: Format): Promise<Cell[]> {
  const [input, site] = [await workload(folder, "small-mosaic"), join(folder, `killed-${format}`)];
  const output = join(site, `fused${SUFFIXES[format] ?? ""}`);
  const digest = (): Promise<string> =>
    outputFormat({ format }).packer !== undefined ? readerDigest(output) : voxelDigest(output);
  rmSync(site, { recursive: true, force: true });
  const flags = ["--format", format, "--block", "32", "--workers", String(WORKERS)];
  const { seconds } = await measureFusion(input, output, flags);
  const [expected, names] = [await digest(), [...filesIn(site).keys()].sort().join()];
  const random = seededRandom(FORMATS.indexOf(format) + 1);
  let [kills, jobs, equal, tidy, redone, openedEarly] = [0, 0, 0, 0, 0, 0];
  while (kills < KILLS) {
    rmSync(site, { recursive: true, force: true });
    const snapshots: Map<string, Stats>[] = [];
    while (
      await runKilledAfter([input, "-o", output, ...flags], kills < KILLS ? 1000 * seconds * random() : undefined)
    ) {
      kills++;
      if (!(outputFormat({ format }).packer !== undefined)) snapshots.push(filesIn(output));
      const isSingleFile = format in SUFFIXES;
      if ((isSingleFile ? existsSync(output) : opensAsImage(output)) && (await digest()) !== expected) openedEarly++;
    }
    jobs++;
    if ((await digest()) === expected) equal++;
    if ([...filesIn(site).keys()].sort().join() === names) tidy++;
    if (!(outputFormat({ format }).packer !== undefined))
      redone = Math.max(redone, await mostRedone(output, snapshots));
  }
  // A worker may have begun its next task while the main thread has yet to record its last. A packed
  // output keeps no records to count that by.
  const few = outputFormat({ format }).packer !== undefined ? "" : judged(redone, redone <= WORKERS + 1);
  return [
    format,
    kills,
    jobs,
    judged(equal, equal === jobs),
    judged(tidy, tidy === jobs),
    few,
    judged(openedEarly, openedEarly === 0),
  ];
}

export async function killBenchmark(folder: string): Promise<void> {
  const columns = [
    "format      ",
    "kills",
    "jobs",
    "equal voxels",
    "no stray file",
    "most tasks redone",
    "opened unfinished",
  ];
  const row = table(`SIGKILL at random moments, ${WORKERS} workers`, columns);
  for (const format of FORMATS) row(...(await killOneFormat(folder, format)));
}
