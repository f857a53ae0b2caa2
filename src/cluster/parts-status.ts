// Finds the state of each part from its heartbeats, its report, and what Slurm says of its job.

import { formatBytes, formatDuration } from "../base/format.js";
import { mapConcurrent } from "../base/map-concurrent.js";
import { countOf, type RangeSet } from "../jobs/ranges.js";
import {
  approachedLimit,
  correctClock,
  formatTime,
  type Heartbeat,
  isAliveHere,
  isFresh,
  readHeartbeats,
} from "../jobs/state/heartbeat.js";
import { FOLDERS, type JobPaths, listPartPaths, partPaths } from "../jobs/state/paths.js";
import { readState } from "../jobs/state/state-files.js";
import { HISTORY_FILE, type History } from "./parts/finish.js";
import { type Report, readReport, type Table, tasksDone } from "./parts/table.js";
import { hasEnded, type JobState, readJobStates } from "./slurm/commands.js";
import { logOf, ownersOf, type Placed, placedParts, readLogTail, type Submission } from "./slurm/submissions.js";

/** Slurm ends a job up to a minute before or after its time. */
const NEAR_DEADLINE_MS = 90_000;

export type Cause = "time-out" | "memory" | "cancelled" | "node failure" | "stopped" | "killed" | "error";

export interface PartStatus {
  readonly part: number;
  readonly state: "waiting" | "running" | "done" | "failed" | "silent";
  readonly fraction: number;
  /** These describe its last run. */
  readonly host?: string;
  readonly seconds?: number;
  readonly voxelsPerSecond?: number;
  readonly peakMemoryBytes?: number;
  readonly secondsLeft?: number;
  /** The seconds that the whole part would take at the pace of that run. */
  readonly secondsInAll?: number;
  readonly memoryGrantedBytes?: number;
  readonly memoryPlannedBytes?: number;
  readonly cause?: Cause;
  /** Why it failed or waits. */
  readonly reason?: string;
  /** The time of the last heartbeat, in ISO format. */
  readonly silentSince?: string;
  readonly job?: string;
  /** Slurm's word for the state of a job that has not ended. */
  readonly jobState?: string;
  readonly log?: string;
}

const BY_STATE: Readonly<Record<string, Cause>> = {
  TIMEOUT: "time-out",
  DEADLINE: "time-out",
  OUT_OF_MEMORY: "memory",
  CANCELLED: "cancelled",
  PREEMPTED: "cancelled",
  NODE_FAIL: "node failure",
  BOOT_FAIL: "node failure",
};

/** The messages that slurmstepd writes into a job's log. They are the only record on a cluster without accounting. */
const BY_LOG: readonly [RegExp, Cause][] = [
  [/DUE TO TIME LIMIT/, "time-out"],
  [/oom[-_ ]kill|exceeded (job )?memory limit/i, "memory"],
  [/DUE TO NODE FAILURE/, "node failure"],
  [/\*\*\* JOB .* CANCELLED AT/, "cancelled"],
];

/** All that is known of a part's last attempt. */
export interface PartRecords {
  /** The heartbeat of a run that has not removed it. */
  readonly note?: Heartbeat;
  readonly report?: Report;
  readonly job?: JobState;
  readonly log: readonly string[];
}

/** Why Slurm ended a job, if it did. */
export function causeBySlurm({ job, log }: Pick<PartRecords, "job" | "log">): Cause | undefined {
  const told = BY_LOG.find(([pattern]) => log.some((line) => pattern.test(line)))?.[1];
  // Slurm calls a job cancelled, or merely failed, also where it was ended for its memory.
  return told === "memory" ? told : (BY_STATE[job?.state ?? ""] ?? told);
}

function causeOf({ note, report, job, log }: PartRecords): Cause | undefined {
  // A part's own error comes first: the log of a job that was queued again also tells how its earlier runs ended.
  if (report?.error && report.error.code !== "STOPPED") return "error";
  const bySlurm = causeBySlurm({ job, log });
  if (bySlurm) return bySlurm;
  const last = note ?? report?.note;
  if (last?.deadline && Math.abs(last.deadline - last.updatedAt) < NEAR_DEADLINE_MS && (report || !isFresh(last)))
    return "time-out";
  if (report?.error) return "stopped";
  const isOver = job ? hasEnded(job) : note && isAliveHere(note) === false;
  if (!isOver) return undefined;
  return note ? (approachedLimit(note) ? "memory" : "killed") : "error";
}

function reasonOf(cause: Cause, { note, report, job, log }: PartRecords): string {
  const last = note ?? report?.note;
  const after = last ? ` after ${formatDuration((last.updatedAt - last.startedAt) / 1000)}` : "";
  const held = last ? `, last seen at a peak of ${formatBytes(last.peakBytes)}` : "";
  const granted = last?.hardLimitBytes ? `, which was limited to ${formatBytes(last.hardLimitBytes)}` : "";
  return {
    "time-out": `it ran out of time${after}`,
    memory: `it was killed for its memory${granted}${held}`,
    cancelled: `it was cancelled${after}`,
    "node failure": `its node failed${after}`,
    stopped: `it was stopped by a signal${after}`,
    killed: `it was killed${after}${held}, well under its memory limit`,
    error: report?.error?.message ?? log.at(-1) ?? `its job ended as ${job?.state}, and left no word`,
  }[cause];
}

/** The state of a part that has tasks left. */
export function classifyPart(records: PartRecords): Pick<PartStatus, "state" | "cause" | "reason" | "silentSince"> {
  const { note, job } = records;
  const isQueued = job !== undefined && !hasEnded(job);
  if (note && isFresh(note) && (isAliveHere(note) ?? (isQueued || !job))) return { state: "running" };
  if (job?.state === "PENDING") return { state: "waiting", reason: `queued (${job.reason})` };
  const cause = isQueued && !records.report ? undefined : causeOf(records);
  if (cause) return { state: "failed", cause, reason: reasonOf(cause, records) };
  if (note) return { state: "silent", silentSince: formatTime(note.updatedAt) };
  if (!isQueued && records.log.length > 0) return { state: "failed", cause: "error", reason: records.log.at(-1) };
  return { state: isQueued ? "running" : "waiting" };
}

function paceOf(report: Report | null | undefined, note = report?.note): Partial<PartStatus> {
  if (!note) return {};
  const { host, startedAt, updatedAt, peakBytes, hardLimitBytes, progress } = note;
  const seconds = (updatedAt - startedAt) / 1000;
  const voxelsPerSecond = progress?.made && seconds > 0 ? progress.made / seconds : undefined;
  const secondsInAll = progress && voxelsPerSecond && progress.total / voxelsPerSecond;
  return {
    host,
    seconds,
    voxelsPerSecond,
    secondsInAll,
    peakMemoryBytes: peakBytes,
    memoryGrantedBytes: hardLimitBytes,
    memoryPlannedBytes: report?.plannedBytes,
  };
}

/**
 * Collects the records that a part left, unless it was submitted again since. A run that was not submitted by us names
 * its own job.
 */
async function lastAttempt(
  paths: JobPaths | undefined,
  placed: Placed | undefined,
  submissions: readonly Submission[],
): Promise<Omit<PartRecords, "job" | "log"> & { task?: string }> {
  const [[note], report] = paths ? await Promise.all([readHeartbeats(paths), readReport(paths)]) : [[]];
  const latest = note && (!report || note.id !== report.note.id) ? { note } : { report };
  const last = latest.note ?? latest.report?.note;
  // Clocks decide only for a run that was not submitted by us.
  const isOurs = submissions.some(({ job }) => job === last?.schedulerJob?.split("_")[0]);
  const isCurrent = last && (!placed || (isOurs ? last.schedulerJob === placed.task : last.updatedAt > placed.at));
  return isCurrent ? { ...latest, task: last.schedulerJob } : { task: placed?.task };
}

export async function readParts(
  paths: JobPaths,
  table: Table,
  done: RangeSet,
  submissions: readonly Submission[],
): Promise<PartStatus[]> {
  const placed = placedParts(submissions, table.id);
  const started = new Set((await listPartPaths(paths)).map(({ state }) => state));
  const attempts = await mapConcurrent(table.shares.entries(), async ([part, share]) => {
    const own = partPaths(paths, part);
    const attempt = await lastAttempt(started.has(own.state) ? own : undefined, placed.get(part), submissions);
    return { ...attempt, part, fraction: tasksDone(share, done) / countOf(share.tasks) };
  });
  const tasks = attempts.flatMap(({ task, fraction }) => (task && fraction < 1 ? [task] : []));
  const jobs = await readJobStates(tasks, ownersOf(submissions));
  const notes = await Promise.all(
    attempts.map(({ part, task = "", note }) => {
      const job = jobs?.get(task);
      return note && !(job && hasEnded(job)) ? correctClock(partPaths(paths, part), note) : note;
    }),
  );
  const parts = await mapConcurrent(attempts, async ({ part, fraction, task, report }): Promise<PartStatus> => {
    const note = notes[part];
    const submitted = placed.get(part)?.task === task ? placed.get(part) : undefined;
    const pace = paceOf(report, note);
    const memoryGrantedBytes = pace.memoryGrantedBytes ?? submitted?.request.memoryBytes;
    const facts = { ...pace, memoryGrantedBytes, job: task, log: submitted && logOf(submitted) };
    if (fraction === 1) return { part, state: "done", fraction, ...facts };
    const job = jobs?.get(task ?? "");
    const isOver = job ? hasEnded(job) : !note || !isFresh(note);
    const log = submitted && isOver ? await readLogTail(submitted) : [];
    // A job that Slurm has forgotten has ended. Where Slurm cannot be asked, only its own words in the log tell that.
    const hasRun = log.length > 0 || note || report;
    const forgotten = jobs && submitted ? { state: hasRun ? "FAILED" : "CANCELLED" } : undefined;
    const verdict = classifyPart({ note, report, job: job ?? forgotten, log });
    const { fraction: reported = 0, secondsLeft } = (verdict.state === "running" && note?.progress) || {};
    const jobState = job && !hasEnded(job) ? job.state : undefined;
    return { part, ...verdict, fraction: Math.max(fraction, reported), ...facts, jobState, secondsLeft };
  });
  return withIdleParts(parts, table.parts);
}

function withIdleParts(parts: readonly PartStatus[], count: number): PartStatus[] {
  return Array.from({ length: count }, (_, part) => parts[part] ?? { part, state: "done", fraction: 1 });
}

/** Reads the parts of a job whose records have been merged. A job without parts has none. */
export async function readPastParts(paths: JobPaths): Promise<PartStatus[]> {
  const { parts = 0, reports = [] }: Partial<History> = (await readState(paths, FOLDERS.cluster, HISTORY_FILE)) ?? {};
  const past = reports.map((report, part): PartStatus => ({ part, state: "done", fraction: 1, ...paceOf(report) }));
  return withIdleParts(past, parts);
}
