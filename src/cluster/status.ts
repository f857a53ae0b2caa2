// The status of a job and of its parts, with advice on what to do next.

import { formatLimit, formatRanges, MIB } from "../base/format.js";
import type { JobPaths } from "../jobs/state/paths.js";
import { readProgress } from "../jobs/state/resume.js";
import { keepsState } from "../output/state/locate.js";
import type { Status } from "../output/state/results.js";
import { readStatus } from "../output/state/status.js";
import { readTotals } from "../output/state/stored-job.js";
import { type FinishJob, readFinishJob } from "./finish-job.js";
import { readTable, type Table } from "./parts/table.js";
import { type PartStatus, readParts, readPastParts } from "./parts-status.js";
import { formatTimeLimit } from "./slurm/commands.js";
import { readSubmissions } from "./slurm/submissions.js";

/** The margins over the time of the slowest part, and over the memory that a part had when it was killed. */
const [TIME_MARGIN, MEMORY_MARGIN] = [1.5, 1.5];
const START_SECONDS = 60;
/** Without --max-memory, a part takes this share of its allocation. */
const USED_OF_GRANT = 0.75;

export interface Needs {
  readonly memoryBytes?: number;
  readonly seconds?: number;
  /** The same needs, written as sbatch options. */
  readonly sbatch: string;
}

export interface JobStatus extends Omit<Status, "state"> {
  readonly state: Status["state"] | "waiting";
  readonly parts?: readonly PartStatus[];
  /** The parts that neither are done nor will be, as `sbatch --array` takes them. */
  readonly rerun?: string;
  /** The estimate assumes that the parts go on at their present number and pace. */
  readonly secondsLeft?: number;
  /** What a part should ask for, by what the parts have taken so far. */
  readonly askFor?: Needs;
  readonly finishJob?: FinishJob;
}

function largest(values: readonly (number | undefined)[]): number | undefined {
  return values.reduce((most: number, value = 0) => Math.max(most, value), 0) || undefined;
}

/**
 * A part that has not reported its budget gives no estimate, because what it held so far says little of what it needs.
 */
function memoryNeedOf({ cause, peakMemoryBytes = 0, memoryGrantedBytes = 0, memoryPlannedBytes }: PartStatus): number {
  if (cause === "memory") return MEMORY_MARGIN * Math.max(peakMemoryBytes, memoryGrantedBytes);
  return memoryPlannedBytes ? Math.max(peakMemoryBytes, memoryPlannedBytes) / USED_OF_GRANT : 0;
}

export function needsOf(parts: readonly PartStatus[]): Needs | undefined {
  const memory = largest(parts.map(memoryNeedOf));
  // A part that ran out of time before it had a rate shows only that it needs more.
  const slowest = largest(
    parts.map(({ cause, seconds = 0, secondsInAll }) =>
      Math.max(secondsInAll ?? 0, cause === "time-out" ? 2 * seconds : 0),
    ),
  );
  const seconds = slowest && Math.ceil(START_SECONDS + TIME_MARGIN * slowest);
  const memoryBytes = memory && MIB * Math.ceil(memory / MIB);
  const options = [memoryBytes && `--mem=${formatLimit(memoryBytes)}`, seconds && `--time=${formatTimeLimit(seconds)}`];
  return memoryBytes || seconds ? { memoryBytes, seconds, sbatch: options.filter(Boolean).join(" ") } : undefined;
}

export function secondsLeftOf(parts: readonly PartStatus[], { shares }: Pick<Table, "shares">): number | undefined {
  const paced = parts.filter(({ secondsInAll }) => secondsInAll);
  const sum = (some: readonly PartStatus[], of: (part: PartStatus) => number): number =>
    some.reduce((total, part) => total + of(part), 0);
  const perWork = sum(paced, ({ secondsInAll = 0 }) => secondsInAll) / sum(paced, ({ part }) => shares[part].work);
  const leftOf = ({ part, fraction, secondsLeft }: PartStatus): number =>
    secondsLeft ?? (1 - fraction) * shares[part].work * perWork;
  const running = parts.filter(({ state }) => state === "running");
  const open = parts.filter(({ state }) => state === "running" || state === "waiting");
  if (running.length === 0 || paced.length === 0) return undefined;
  return Math.max(largest(open.map(leftOf)) ?? 0, sum(open, leftOf) / running.length);
}

/**
 * Reads the status and changes nothing. Slurm is asked only if it is installed, and only about jobs that have work
 * left.
 */
export async function readJobStatus(paths: JobPaths): Promise<JobStatus> {
  if (!(await keepsState(paths))) return readStatus(paths);
  const submissions = await readSubmissions(paths);
  // In this order, a job that ends meanwhile is never taken for one that ended with work undone.
  const finishJob = (await readTotals(paths)) ? undefined : await readFinishJob(submissions);
  const table = await readTable(paths);
  const progress = await readProgress(paths);
  const status = await readStatus(paths, progress);
  const parts = table ? await readParts(paths, table, progress.done, submissions) : await readPastParts(paths);
  if (parts.length === 0) return status;
  const has = (...states: PartStatus["state"][]): boolean => parts.some(({ state }) => states.includes(state));
  const isStuck = ({ state, job }: PartStatus): boolean =>
    state === "failed" || state === "silent" || (state === "waiting" && !job);
  const ofParts = has("running") ? "running" : has("failed", "silent") ? "failed" : "waiting";
  return {
    ...status,
    state: table && status.state === "stopped" ? ofParts : status.state,
    parts,
    rerun: formatRanges(parts.filter(isStuck).map(({ part }) => part)) || undefined,
    secondsLeft: table && secondsLeftOf(parts, table),
    askFor: needsOf(parts),
    finishJob: status.state === "finished" ? undefined : finishJob,
  };
}
