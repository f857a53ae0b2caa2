// Runs one part of a job. It shares nothing with the other parts but the output.

import { setTimeout as sleep } from "node:timers/promises";
import { badOption, FuseError, messageOf, toFuseError } from "../../base/errors.js";
import { formatBytes, formatCount } from "../../base/format.js";
import { planResources } from "../../fusion/plan/resources.js";
import { InputChanged } from "../../fusion/run/input-watch.js";
import { runFusion } from "../../fusion/run/run-fusion.js";
import type { RunContext } from "../../jobs/context.js";
import { markNothingWritten } from "../../jobs/failures.js";
import { limitsOf, probeMachine } from "../../jobs/machine.js";
import { chooseLimit } from "../../jobs/memory-limit.js";
import { countOf } from "../../jobs/ranges.js";
import { flushRecentFiles } from "../../jobs/state/file-check.js";
import { describeKilledRun, type Heartbeat, readHeartbeats, seemsAlive } from "../../jobs/state/heartbeat.js";
import { JobLock } from "../../jobs/state/lock.js";
import { type JobPaths, partPaths, statePath } from "../../jobs/state/paths.js";
import { checkRecords, markForRedoing } from "../../jobs/state/resume.js";
import { FILES } from "../../jobs/state/state-files.js";
import { compactLogs, readRecords } from "../../jobs/state/task-log.js";
import type { Options } from "../../options/options.js";
import { keepsState } from "../../output/state/locate.js";
import { readStatus } from "../../output/state/status.js";
import { requireStoredJob, type StoredJob } from "../../output/state/stored-job.js";
import { stagesOf } from "../../output/volume/tasks.js";
import { peakMemoryBytes } from "../../runtime/peak-memory.js";
import { removeFile } from "../../storage/io/write.js";
import { type PartChoice, schedulerLimits } from "./scheduler.js";
import { checkStoredViews, planFromState } from "./stored-plan.js";
import { REPORT_FILE, type Report, readReport, readTable, type StoredShare, type Table, tasksDone } from "./table.js";
import { readSomeViews } from "./views.js";

const POLL_MS = 500;

export interface PartResult {
  readonly output: string;
  readonly part: number;
  /** `resumed` counts the tasks that were done before this call. */
  readonly tasks: { readonly total: number; readonly resumed: number };
  readonly seconds: number;
  readonly voxelsPerSecond: number;
  readonly decodedBytes: number;
  readonly workers: number;
  readonly peakMemoryBytes: number;
}

interface LockedPart {
  readonly stored: StoredJob;
  readonly table: Table;
  readonly share: StoredShare;
  readonly lock: JobLock;
}

/** Without a table, a part has nothing to do only if no task of the fusion is left. */
async function checkNothingIsLeft(paths: JobPaths): Promise<void> {
  if ((await readStatus(paths)).state === "finished") return;
  const { end } = stagesOf((await requireStoredJob(paths)).job)[0];
  if ((await readRecords([paths])).count(0, end) === end) return;
  const advice = "Run `fuse init` with the job's options and --parts N first; what is done is kept.";
  throw new FuseError("BAD_STATE", `${paths.output}: its job is not cut into parts. ${advice}`);
}

/** Locks the part, once no other run holds it or the whole job. It returns undefined if there is nothing to do. */
async function lockPart(
  paths: JobPaths,
  { part, origin }: PartChoice,
  options: Options,
  context: RunContext,
): Promise<LockedPart | undefined> {
  if (!(await keepsState(paths))) return void (await checkNothingIsLeft(paths));
  const machine = probeMachine();
  const terms = {
    ...limitsOf({ limit: chooseLimit(options.maxMemory, machine), machine }),
    ...schedulerLimits(process.env),
  };
  const isJobTaken = async (): Promise<boolean> => (await readHeartbeats(paths)).some(seemsAlive);
  const onWait = ({ pid, host }: Heartbeat): void =>
    context.notice(`Part ${part} is being done by process ${pid} on ${host}. Waiting, to take over if that stops.`);
  for (; ; await sleep(POLL_MS * (0.5 + Math.random()))) {
    context.signal?.throwIfAborted();
    if (await isJobTaken()) continue;
    const table = await readTable(paths);
    if (!table && (await isJobTaken())) continue;
    if (!table) return void (await checkNothingIsLeft(paths));
    const stored = await requireStoredJob(paths);
    if (part >= table.parts) {
      const range = `${paths.output} has ${formatCount(table.parts, "part")}, from 0 to ${table.parts - 1}`;
      throw badOption(
        `${origin} asks for part ${part}, but ${range}. docs/cluster.md shows how each scheduler counts.`,
      );
    }
    const share = table.shares.at(part);
    if (!share) return undefined;
    const lock = new JobLock(partPaths(paths, part), terms);
    const isStale = async (): Promise<boolean> => (await readTable(paths))?.id !== table.id;
    try {
      // A run on the whole job looks for parts after it writes its heartbeat, just as this looks for such a run now. So
      // one of the two gives way.
      const isTaken = await lock.acquire(context.signal, { isNeedless: isStale, onWait });
      if (isTaken && !(await isJobTaken()) && !(await isStale())) return { stored, table, share, lock };
    } catch (error) {
      await lock.release();
      throw error;
    }
    await lock.release();
  }
}

type Outcome = Pick<PartResult, "tasks" | "decodedBytes" | "workers"> & { readonly voxels: number };

async function runShare(
  paths: JobPaths,
  part: number,
  options: Options,
  context: RunContext,
  lockedPart: LockedPart,
  facts: Facts,
): Promise<Outcome> {
  const { stored, table, share, lock } = lockedPart;
  const records = await checkRecords(lock.paths, true);
  const tasks = { total: countOf(share.tasks), resumed: tasksDone(share, records.done) };
  const before = await readReport(lock.paths);
  if (tasks.resumed === tasks.total && records.faulty === 0) return { tasks, voxels: 0, decodedBytes: 0, workers: 0 };
  await removeFile(statePath(lock.paths, REPORT_FILE));
  if (lock.dead.length > 0) context.notice(describeKilledRun(lock.dead[0]));
  const views = await readSomeViews(paths, share.viewBytes);
  const continues = table.isResumed || before !== undefined || lock.dead.length > 0 || records.faulty > 0;
  const plan = { ...planFromState(paths, options, context, stored, "", views), continues };
  const resources = await markNothingWritten(context.signal, async () =>
    planResources(plan, { tasks: tasks.total - tasks.resumed }),
  );
  await markNothingWritten(context.signal, () => checkStoredViews(plan));
  const { workers, limit } = resources;
  Object.assign(facts, { workers, plannedBytes: resources.peakBytes });
  const what = `${formatCount(tasks.total - tasks.resumed, "task")} on ${formatCount(views.length, "view")}`;
  const means = `${formatCount(workers, "worker")} and at most ${formatBytes(limit.bytes)}`;
  context.notice(`Part ${part} of ${table.parts}: ${what}, with ${means}.`);
  const { voxels, decodedBytes } = await runFusion(plan, resources, lock, {
    tasks: share.tasks,
    async prepare() {
      const done = await compactLogs(lock, records.holds);
      await removeFile(statePath(lock.paths, FILES.damaged));
      return done;
    },
    async conclude() {
      await flushRecentFiles(lock.paths);
      await compactLogs(lock, () => true);
    },
  });
  return { tasks, voxels, decodedBytes, workers };
}

type Facts = Pick<Report, "workers" | "plannedBytes">;

async function report(lock: JobLock, facts: Omit<Report, "note">): Promise<void> {
  await lock.beat();
  await lock.writeState(REPORT_FILE, {
    ...facts,
    note: { ...lock.heartbeat, peakBytes: peakMemoryBytes() },
  } satisfies Report);
}

/** Does what is left of one part. A second run on the same part waits for the first, and then has nothing to do. */
export async function workPart(
  paths: JobPaths,
  choice: number | PartChoice,
  options: Options,
  context: RunContext,
): Promise<PartResult> {
  const began = performance.now();
  const { part, origin } = typeof choice === "number" ? { part: choice, origin: `--part ${choice}` } : choice;
  const lockedPart = await markNothingWritten(context.signal, () =>
    lockPart(paths, { part, origin }, options, context),
  );
  const facts: Facts = {};
  let outcome: Outcome = { tasks: { total: 0, resumed: 0 }, voxels: 0, decodedBytes: 0, workers: 0 };
  try {
    if (lockedPart) outcome = await runShare(paths, part, options, context, lockedPart, facts);
    if (lockedPart && outcome.workers > 0) await report(lockedPart.lock, facts);
  } catch (error) {
    if (lockedPart && error instanceof InputChanged) await markForRedoing(error.tasks, lockedPart.lock);
    const isStopped = context.signal?.aborted && error === context.signal.reason;
    const { code, message } = isStopped ? { code: "STOPPED" as const, message: messageOf(error) } : toFuseError(error);
    // The disk may be full, and the failure at hand is the one to report.
    if (lockedPart) await report(lockedPart.lock, { ...facts, error: { code, message } }).catch(() => {});
    throw isStopped ? error : toFuseError(error);
  } finally {
    await lockedPart?.lock.release();
  }
  const { voxels, ...rest } = outcome;
  const seconds = (performance.now() - began) / 1000;
  return {
    output: paths.output,
    part,
    ...rest,
    seconds,
    voxelsPerSecond: voxels / seconds,
    peakMemoryBytes: peakMemoryBytes(),
  };
}
