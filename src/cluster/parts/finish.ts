import { setTimeout as sleep } from "node:timers/promises";
import { FuseError } from "../../base/errors.js";
import { formatCount, formatRanges } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { runJob } from "../../fusion/fuse.js";
import type { Plan } from "../../fusion/plan/plan.js";
import type { FusionResult } from "../../fusion/plan/report.js";
import { guardSideFiles } from "../../fusion/plan/side-files.js";
import type { RunContext } from "../../jobs/context.js";
import { markNothingWritten } from "../../jobs/failures.js";
import { readHeartbeats, seemsAlive } from "../../jobs/state/heartbeat.js";
import { FOLDERS, type JobPaths, jobNameOf, listPartPaths, partPaths, statePath } from "../../jobs/state/paths.js";
import { readProgress } from "../../jobs/state/resume.js";
import type { Options } from "../../options/options.js";
import { findFinished } from "../../output/state/lifecycle.js";
import { keepsState, outputOf } from "../../output/state/locate.js";
import { readStatus } from "../../output/state/status.js";
import { readTotals, requireStoredJob } from "../../output/state/stored-job.js";
import { writeWhole } from "../../storage/io/write.js";
import { checkStoredViews, planFromState } from "./stored-plan.js";
import { type Report, readReport, readTable, type Table, unfinishedParts } from "./table.js";
import { readAllViews } from "./views.js";

/** A part that has recorded its last task is gone within moments. One that stays longer makes `finish` refuse. */
const LEAVING_MS = 30_000;
const POLL_MS = 250;
export const HISTORY_FILE = "history.json";

/** What is kept of the parts once their records are gathered. */
export interface History {
  readonly parts: number;
  readonly reports: readonly (Report | null | undefined)[];
}

/** Throws unless every part of every job in an output has done its share. */
export async function checkParts(allPaths: readonly JobPaths[]): Promise<void> {
  const missing = new Set<number>();
  let all = 0;
  for (const paths of allPaths) {
    const table = (await keepsState(paths)) ? await readTable(paths) : undefined;
    const parts = table ? unfinishedParts(table.shares, (await readProgress(paths)).done) : [];
    // Another `finish` may have been gathering the records meanwhile.
    for (const part of parts.length > 0 && (await readTable(paths)) ? parts : []) missing.add(part);
    all = Math.max(all, table?.parts ?? 0);
  }
  if (missing.size === 0) return;
  const problem = `${missing.size} of ${formatCount(all, "part")} ${missing.size === 1 ? "is" : "are"} not done`;
  const advice = jobNameOf(allPaths[0])
    ? "`fuse status` says why. Run `fuse fusion` for them again and then `fuse finish`"
    : "`fuse status` says why. Submit again, or run `fuse work` for them and then `fuse finish`";
  const { job } = await requireStoredJob(allPaths[0]);
  const list = formatRanges([...missing].sort((a, b) => a - b));
  throw new FuseError(
    "PARTS_MISSING",
    `${outputOf(allPaths[0], job)}: ${problem}. ${advice}. For sbatch they are --array=${list}`,
  );
}

async function keepHistory(paths: JobPaths, { parts, shares }: Table, signal?: AbortSignal): Promise<void> {
  const isAtWork = async (part: JobPaths): Promise<boolean> => (await readHeartbeats(part)).some(seemsAlive);
  const until = Date.now() + LEAVING_MS;
  while ((await mapConcurrent(await listPartPaths(paths), isAtWork)).includes(true) && Date.now() < until) {
    signal?.throwIfAborted();
    await sleep(POLL_MS);
  }
  const reports = await mapConcurrent(shares.keys(), (part) => readReport(partPaths(paths, part)));
  const temporary = statePath(paths, FOLDERS.cluster, `history-${process.pid}.tmp`);
  const history: History = { parts, reports };
  await writeWhole(statePath(paths, FOLDERS.cluster, HISTORY_FILE), temporary, JSON.stringify(history));
}

/** Returns undefined for a job that is finished and has no stored views to repair it from. */
async function readStoredPlan(paths: JobPaths, options: Options, context: RunContext): Promise<Plan | undefined> {
  const found = (await keepsState(paths)) ? await readAllViews(paths) : undefined;
  if (found) return planFromState(paths, options, context, await requireStoredJob(paths), found.source, found.views);
  if ((await readStatus(paths)).state === "finished") return undefined;
  const advice = "The command that began it completes it.";
  throw new FuseError("BAD_STATE", `${paths.output}: its job was never cut into parts. ${advice}`);
}

/**
 * After `checkParts`, builds the levels above the parts' tasks and publishes the image. It is an ordinary run that finds
 * the fusion done, so it too can be killed and repeated, and it mends what has been damaged since.
 */
export async function finishJob(
  paths: JobPaths,
  options: Options,
  context: RunContext,
): Promise<FusionResult | undefined> {
  const plan = await markNothingWritten(context.signal, () => readStoredPlan(paths, options, context));
  if (!plan) return undefined;
  const isFinished = (await readTotals(paths)) && (await findFinished(plan));
  await markNothingWritten(context.signal, () =>
    isFinished ? guardSideFiles(options, plan.stored.version) : checkStoredViews(plan),
  );
  const table = await readTable(paths);
  if (table) await keepHistory(paths, table, context.signal);
  return runJob(async () => plan, context.signal);
}
