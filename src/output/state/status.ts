import { describeKilledRun, findLiveRun, readHeartbeats } from "../../jobs/state/heartbeat.js";
import type { JobPaths } from "../../jobs/state/paths.js";
import { type Recorded, readProgress } from "../../jobs/state/resume.js";
import { FILES, readState } from "../../jobs/state/state-files.js";
import { outputFormat } from "../formats/table.js";
import { stagesOf, voxelsOf } from "../volume/tasks.js";
import { outputOf } from "./locate.js";
import type { Status } from "./results.js";
import { readTotals, requireStoredJob } from "./stored-job.js";
import { packedStatus } from "./verify-packed.js";

/** Reads only the output's state, and changes nothing, so it works from any machine and during a run. */
export async function readStatus(paths: JobPaths, known?: Recorded): Promise<Status> {
  const packed = await packedStatus(paths.output);
  if (packed) return packed;
  const { job } = await requireStoredJob(paths);
  const output = outputOf(paths, job);
  const heartbeats = await readHeartbeats(paths);
  const { done, files, bytes, damaged } = known ?? (await readProgress(paths));
  const stages = stagesOf(job);
  const total = stages[stages.length - 1].end;
  const fraction = voxelsOf(stages, done.ranges(0, total)) / voxelsOf(stages, [[0, total]]);
  const facts = {
    output,
    format: job.format,
    size: job.grid.size,
    fraction,
    tasks: { done: done.count(0, total), total },
    files,
    bytes,
  };

  const alive = await findLiveRun([paths], [heartbeats]);
  if (alive) {
    const { host, pid, rssBytes, progress } = alive;
    const run = { host, pid, rssBytes, voxelsPerSecond: progress?.voxelsPerSecond, secondsLeft: progress?.secondsLeft };
    return { state: "running", ...facts, fraction: Math.max(fraction, progress?.fraction ?? 0), run };
  }
  if (damaged.size > 0) return { state: "damaged", ...facts };
  if (!outputFormat(job).packer && (await readTotals(paths))) return { state: "finished", ...facts };
  if (heartbeats.length > 0) return { state: "killed", ...facts, reason: describeKilledRun(heartbeats[0]) };
  const failure = await readState(paths, FILES.failure);
  return failure ? { state: "failed", ...facts, reason: String(failure.message) } : { state: "stopped", ...facts };
}
