// The steps of a run on an output, the same for every format: find an earlier job, lock, prepare, finish.

import { FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import type { RunContext } from "../../jobs/context.js";
import { RangeSet } from "../../jobs/ranges.js";
import { describeKilledRun, findLiveRun } from "../../jobs/state/heartbeat.js";
import { JobLock, outputBusy, type RunLimits } from "../../jobs/state/lock.js";
import { type JobPaths, listPartPaths, statePath } from "../../jobs/state/paths.js";
import { checkRecords } from "../../jobs/state/resume.js";
import { FILES } from "../../jobs/state/state-files.js";
import { removeFile } from "../../storage/io/write.js";
import { outputFormat } from "../formats/table.js";
import type { Job } from "../volume/job.js";
import type { MissingChunks } from "../volume/missing-chunks.js";
import { taskCount } from "../volume/tasks.js";
import { guardNewJob } from "./guard.js";
import type { FinishContext } from "./pack.js";
import { publish } from "./publish.js";
import { beginJob, isComplete, readMissingChunks, resumeJob, writeArrayMetadata } from "./resume.js";
import { readStoredJob, readTotals, type StoredJob, type Totals, textOfJob } from "./stored-job.js";

/** Where an output goes, and what the user has allowed there. */
export interface Destination {
  readonly output: string;
  readonly paths: JobPaths;
  readonly options: { readonly overwrite?: boolean };
  readonly context: RunContext;
  /** Set if the arrays are given. They belong to their container, so any earlier job on them gives way. */
  readonly target?: object;
}

/** A job, and how it relates to what its output holds. */
export interface OutputPlan {
  readonly settings: Destination;
  /** The location of the dataset, which the metadata names. */
  readonly source: string;
  readonly stored: StoredJob;
  /** Whether the output holds this job already, begun or finished. */
  readonly continues: boolean;
  /** Whether it takes the place of an earlier job without --overwrite. */
  readonly replaces?: boolean;
}

export interface EarlierJob {
  readonly stored: StoredJob;
  /** False if only the result is left, and no task that could be continued. */
  readonly hasTasks: boolean;
  readMissing(): Promise<MissingChunks | undefined>;
  isComplete(): Promise<boolean>;
}

/** Finds the job that an output holds. It refuses an output in which foreign files are in the way of `job`. */
export async function findEarlierJob(
  { output, paths, options, target }: Destination,
  job: Job,
): Promise<EarlierJob | undefined> {
  const stored = options.overwrite
    ? undefined
    : await readStoredJob(paths).catch((error: unknown) => {
        if (target && error instanceof FuseError && error.code === "BAD_STATE") return undefined;
        throw error;
      });
  if (!stored && !target) await guardNewJob(paths, job);
  const { packer } = outputFormat(job);
  const packedOutput = packer && (await import("./packed-output.js"));
  if (stored || options.overwrite) await packedOutput?.guardPack(output, job, true);
  if (stored) {
    const readMissing = (): Promise<MissingChunks | undefined> => readMissingChunks(paths);
    return { stored, hasTasks: true, readMissing, isComplete: async () => !packer && isComplete(paths, stored.job) };
  }
  const packed = options.overwrite ? undefined : await packedOutput?.readPackedJob(output, job);
  if (!packed) return undefined;
  return {
    stored: packed.stored,
    hasTasks: false,
    readMissing: async () => packed.totals.missing,
    isComplete: async () => packed.isComplete,
  };
}

/** Returns the totals of a job that has nothing left to do, and undefined for any other. */
export async function findFinished({ settings, stored, continues, replaces }: OutputPlan): Promise<Totals | undefined> {
  const { output, paths, options } = settings;
  if (!outputFormat(stored.job).packer)
    return continues && (await isComplete(paths, stored.job)) ? readTotals(paths) : undefined;
  const found =
    continues || replaces || options.overwrite
      ? undefined
      : await (await import("./pack.js")).findPacked(output, paths);
  return found && { ...found.totals, ...found.packed };
}

/** Refuses a run that has the lock, but finds a part at work, or another job than the one that it planned for. */
export async function checkLockedOutput(
  { settings, continues, replaces, stored }: OutputPlan,
  lock: JobLock,
): Promise<void> {
  const { paths } = lock;
  const part = await findLiveRun(await listPartPaths(paths));
  if (part) throw outputBusy(paths.output, part);
  const replacesAny = settings.options.overwrite || replaces || (settings.target && !continues);
  if (!replacesAny && textOfJob(await readStoredJob(paths)) !== textOfJob(continues ? stored : undefined)) {
    const problem = "another run wrote to it while this one was starting";
    throw new FuseError("OUTPUT_BUSY", `${paths.output}: ${problem}. Run the command again.`);
  }
  if (lock.dead.length > 0) settings.context.notice(describeKilledRun(lock.dead[0]));
}

/** Locks the output for a run. If it throws, nothing in the output has changed. */
export async function lockOutput(plan: OutputPlan, limits: RunLimits): Promise<JobLock> {
  const lock = new JobLock(plan.settings.paths, limits);
  try {
    await lock.acquire(plan.settings.context.signal);
    await checkLockedOutput(plan, lock);
    return lock;
  } catch (error) {
    await lock.release();
    throw error;
  }
}

async function resume(stored: StoredJob, lock: JobLock, { signal, notice }: RunContext): Promise<RangeSet> {
  const earlier = await readStoredJob(lock.paths);
  if (stored.fingerprint?.length !== earlier?.fingerprint?.length) await lock.writeState(FILES.job, stored);
  if (outputFormat(stored.job).packer) {
    // Damage that is packed would get a new checksum, and `verify` could no longer find it.
    notice(`Checking what ${lock.paths.output} holds.`);
    await (await import("./verify.js")).verify(lock.paths, signal);
  }
  const records = await checkRecords(lock.paths);
  if (records.faulty > 0)
    notice(`Mending ${formatCount(records.faulty, "task")} with files that are missing, cut short or damaged.`);
  const done = await resumeJob(stored.job, records, lock);
  const total = taskCount(stored.job);
  notice(`Resuming: ${done.count(0, total)} of ${formatCount(total, "task")} are done already.`);
  return done;
}

/** Begins or resumes the job, so that any task can run. Returns the tasks that are done. */
export async function prepareOutput(
  { settings: { context }, continues, stored }: OutputPlan,
  lock: JobLock,
): Promise<RangeSet> {
  await removeFile(statePath(lock.paths, FILES.failure));
  if (!continues) await beginJob(stored, lock, context.signal);
  const done = continues ? await resume(stored, lock, context) : new RangeSet();
  await writeArrayMetadata(stored.job, lock);
  return done;
}

/** Turns the blocks of all tasks into the finished output. */
export async function finishOutput(
  { settings: { output }, stored, source }: OutputPlan,
  lock: JobLock,
  finish: FinishContext,
): Promise<Totals> {
  const totals = await publish(stored.job, source, lock, finish.settings);
  const { packer } = outputFormat(stored.job);
  if (!packer) return totals;
  const { pack } = await import("./pack.js");
  return { ...totals, ...(await pack(packer, { output, stored, source }, totals, lock, finish)) };
}

/** Removes what a finished output no longer needs. Call it when nothing renews the heartbeat any more. */
export async function cleanUpOutput({ stored }: OutputPlan, lock: JobLock): Promise<void> {
  if (outputFormat(stored.job).packer) await (await import("./partial.js")).discardPartial(lock);
}
