// Submits a job to Slurm: arrays for the parts that are neither done nor under way, and after them one job to finish.

import { badOption } from "../base/errors.js";
import { formatBytes, formatDuration, formatLimit, formatRanges, MIB } from "../base/format.js";
import type { Plan } from "../fusion/plan/plan.js";
import { countOf, RangeSet } from "../jobs/ranges.js";
import { readProgress } from "../jobs/state/resume.js";
import { dependsOnRemote } from "../loader/fetch/ahead.js";
import { findFinished } from "../output/state/lifecycle.js";
import { taskCount } from "../output/volume/tasks.js";
import { hasLatency } from "../storage/io/stores.js";
import { makeFolder } from "../storage/io/write.js";
import { absolute } from "../storage/store/location.js";
import { secretsEnvironment } from "../storage/store/secrets.js";
import { type FinishJob, leastAfter, readFinishJob } from "./finish-job.js";
import { cutIntoShares, type Share } from "./parts/cut.js";
import { findTable, initJob } from "./parts/init.js";
import { type Estimate, measure } from "./parts/measure.js";
import { finishSeconds, memoryFor, partSeconds, partsWithin, USABLE_MEMORY, USUAL_CORES } from "./parts/sizing.js";
import type { Table } from "./parts/table.js";
import { type PartStatus, readParts } from "./parts-status.js";
import { type Bounds, hasSlurm, noSlurm, readBounds, sbatch, scancel } from "./slurm/commands.js";
import {
  arrayBatch,
  type Batch,
  exportArguments,
  finishBatch,
  type LaunchCommand,
  type PartArray,
  parseSbatchOptions,
  type Request,
  type SbatchOptions,
  splitIntoArrays,
} from "./slurm/scripts.js";
import { addSubmission, logFolderOf, readSubmissions } from "./slurm/submissions.js";
import { needsOf } from "./status.js";

const USUAL_PART_SECONDS = 3600;

export interface SubmitOptions {
  readonly parts?: number;
  readonly partSeconds?: number;
  readonly maxRunning?: number;
  readonly sbatchArgs: readonly string[];
}

/** Everything that is decided before anything is written. */
export interface SubmitPlan {
  readonly plan: Plan;
  readonly submitOptions: SubmitOptions;
  readonly sbatchOptions: SbatchOptions;
  readonly bounds: Bounds;
  readonly parts: number;
  readonly estimate?: Estimate;
  readonly work: LaunchCommand;
  readonly finish: LaunchCommand;
  /** The parts to submit. */
  readonly toRun: readonly number[];
  /** Slurm's ids of the jobs in which other parts are still queued or running. */
  readonly underWay: readonly string[];
  readonly earlierFinish?: FinishJob;
}

export interface Step extends Batch {
  readonly array?: PartArray;
  /** Undefined in a dry run. */
  readonly job?: string;
}

export interface Submitted {
  readonly output: string;
  readonly parts: number;
  /** The parts, as `sbatch --array` takes them. */
  readonly submittedParts: string;
  readonly estimate?: Estimate;
  readonly request: Request;
  readonly logs: string;
  /** The arrays, then the job that finishes. */
  readonly steps: readonly Step[];
}

/** The shares as they are or will be, and how those of an earlier submission are doing. */
async function sharesOf(
  plan: Plan,
  table: Table | undefined,
  parts: number,
): Promise<{ shares: readonly Share[]; past: PartStatus[] }> {
  const { settings, stored, viewIndex, continues } = plan;
  const done = continues ? (await readProgress(settings.paths)).done : new RangeSet();
  if (table?.parts !== parts)
    return {
      shares: cutIntoShares(stored.job, viewIndex, done.ranges(0, taskCount(stored.job), false), parts),
      past: [],
    };
  return {
    shares: table.shares,
    past: await readParts(settings.paths, table, done, await readSubmissions(settings.paths)),
  };
}

function flagsOf({ settings: { options } }: Plan, maxMemory: number | undefined): string[] {
  const flags = {
    "max-memory": maxMemory && formatLimit(maxMemory),
    workers: options.workers,
    threads: options.threads,
  };
  return Object.entries(flags).flatMap(([name, value]) => (value === undefined ? [] : [`--${name}`, String(value)]));
}

/** Undefined if the job is finished. */
export async function planSubmission(
  plan: Plan,
  submitOptions: SubmitOptions,
  isDryRun: boolean,
): Promise<SubmitPlan | undefined> {
  const { output, options, context } = plan.settings;
  const sbatchOptions = parseSbatchOptions(submitOptions.sbatchArgs, process.env);
  if (!isDryRun && !(await hasSlurm())) throw noSlurm();
  if (await findFinished(plan)) return undefined;
  const [bounds, table] = [await readBounds(sbatchOptions.partition), await findTable(plan)];
  if (bounds.arraySize < 1)
    throw badOption("this Slurm takes no job arrays (MaxArraySize is 0). Submit `fuse work --part K` as single jobs.");
  const mostCores = sbatchOptions.cores ?? options.workers ?? Math.min(USUAL_CORES, bounds.cores);
  // A job keeps its cut: another measurement would give another number of parts.
  const knownParts = submitOptions.parts ?? table?.parts;
  const isTimed = sbatchOptions.setsTime && knownParts !== undefined;
  const estimate = isTimed ? undefined : await measure(plan);
  const allowed = submitOptions.partSeconds ?? sbatchOptions.seconds ?? Math.min(USUAL_PART_SECONDS, bounds.seconds);
  const parts = knownParts ?? (estimate ? partsWithin(allowed, estimate, mostCores) : 1);
  const { shares, past } = await sharesOf(plan, table, parts);
  const heaviest = shares.length > 0 ? shares.reduce((a, b) => (b.work > a.work ? b : a)) : undefined;
  const mostTasks = shares.reduce((most, { tasks }) => Math.max(most, countOf(tasks)), 1);
  const cores = sbatchOptions.cores ?? options.workers ?? Math.min(mostCores, mostTasks);

  const limitBytes = memoryFor(plan, heaviest, cores, bounds.memoryBytes, bounds.bytesPerCore);
  const lessons = needsOf(past.filter(({ cause }) => cause === "time-out" || cause === "memory"));
  const wasKilled = past.some(({ cause }) => cause === "memory");
  const memoryBytes = Math.max(limitBytes / USABLE_MEMORY, wasKilled ? (lessons?.memoryBytes ?? 0) : 0);
  const fraction = (heaviest?.work ?? 0) / (shares.reduce((sum, { work }) => sum + work, 0) || 1);
  const needed =
    estimate && Math.max(submitOptions.partSeconds ?? partSeconds(estimate, fraction, cores), lessons?.seconds ?? 0);
  if (needed && !sbatchOptions.setsTime && needed > bounds.seconds) {
    const problem = `A part may need ${formatDuration(needed)}, and the partition allows ${formatDuration(bounds.seconds)}`;
    context.warn(`${problem}. Choose more --parts, or submit again when they have run out of time.`);
  }
  if (!sbatchOptions.setsMemory && (options.maxMemory ?? 0) > bounds.memoryBytes) {
    const problem = `The partition's largest node has ${formatBytes(bounds.memoryBytes)}, less than --max-memory`;
    context.warn(`${problem}. Each part asks for all of that; choose another --partition for more.`);
  }
  // Where memory comes with cores, a job that needs more memory asks for more cores.
  const coresFor = (bytes: number): number =>
    sbatchOptions.setsMemory
      ? cores
      : Math.max(cores, Math.ceil(Math.min(bytes, bounds.memoryBytes) / bounds.bytesPerCore));
  const launch = (seconds: number | undefined, bytes: number, more: readonly string[]): LaunchCommand => ({
    output,
    logFolder: logFolderOf(plan.settings),
    request: {
      cores: coresFor(bytes),
      memoryBytes: sbatchOptions.setsMemory ? undefined : MIB * Math.ceil(Math.min(bytes, bounds.memoryBytes) / MIB),
      seconds: sbatchOptions.setsTime || !seconds ? undefined : Math.min(seconds, bounds.seconds),
    },
    flags: [...flagsOf(plan, sbatchOptions.setsMemory ? options.maxMemory : limitBytes), ...more],
  });
  // A part that Slurm still runs is not repeated, even if it seems silent.
  const isUnderWay = ({ state, job, jobState }: PartStatus): boolean =>
    job !== undefined && (state === "waiting" || state === "running" || (state === "silent" && jobState !== undefined));
  const earlierFinish = await readFinishJob(await readSubmissions(plan.settings.paths));
  const least = leastAfter(earlierFinish);
  return {
    ...{ plan, submitOptions, sbatchOptions, bounds, parts, estimate, earlierFinish },
    work: launch(needed, memoryBytes, []),
    finish: launch(
      estimate && Math.max(finishSeconds(plan, estimate, cores), least.seconds),
      Math.max(memoryBytes, least.memoryBytes),
      options.preview ? ["--preview", absolute(options.preview)] : [],
    ),
    toRun: [...shares.keys()].filter((part) => !past[part] || (past[part].state !== "done" && !isUnderWay(past[part]))),
    underWay: [...new Set(past.filter(isUnderWay).map(({ job = "" }) => job.split("_")[0]))],
  };
}

function usesServers({ settings, views }: Plan): boolean {
  const locations = Object.values(settings.options)
    .flat()
    .filter((value) => typeof value === "string");
  return [settings.output, ...locations].some(hasLatency) || views.some(({ level }) => dependsOnRemote(level.array));
}

/** Goes through the Slurm jobs of a submission in order. `submitJob` submits one and returns its id. */
async function layOutSteps(
  submitPlan: SubmitPlan,
  submitJob: (step: Step, request: Request) => Promise<string | undefined>,
): Promise<Submitted> {
  const { plan, submitOptions, sbatchOptions, bounds, parts, estimate, work, finish, toRun, underWay } = submitPlan;
  const steps: Step[] = [];
  const jobs = [...underWay];
  const exports = usesServers(plan) ? exportArguments(sbatchOptions, { ...process.env, ...secretsEnvironment() }) : [];
  const add = async (batch: Batch, request: Request, after: readonly string[], array?: PartArray): Promise<void> => {
    // The finish runs after any end of the parts, so that a failed part leaves nothing pending. It then names what is
    // missing.
    const dependency = after.length > 0 ? [`--dependency=afterany:${after.join(":")}`] : [];
    const step = {
      script: batch.script,
      args: [...batch.args, ...sbatchOptions.args, ...exports, ...dependency],
      array,
    };
    const job = await submitJob(step, request);
    steps.push({ ...step, job });
    jobs.push(job ?? `ARRAY${steps.length}`);
  };
  for (const array of splitIntoArrays(toRun, bounds.arraySize)) {
    // Slurm throttles each array by itself, so throttled arrays take turns.
    await add(
      arrayBatch(work, array, submitOptions.maxRunning),
      work.request,
      submitOptions.maxRunning ? jobs : [],
      array,
    );
  }
  await add(finishBatch(finish), finish.request, jobs);
  const logs = sbatchOptions.logPattern ?? work.logFolder;
  const submittedParts = formatRanges(toRun);
  return { output: plan.settings.output, parts, submittedParts, estimate, request: work.request, logs, steps };
}

export function dryRun(submitPlan: SubmitPlan): Promise<Submitted> {
  return layOutSteps(submitPlan, async () => undefined);
}

export async function submit(submitPlan: SubmitPlan): Promise<Submitted> {
  const { plan, sbatchOptions, parts, work, toRun, underWay, earlierFinish } = submitPlan;
  const { paths, options } = plan.settings;
  // A running finish holds the output, and does all that a new one would.
  const isFinishing = earlierFinish?.state === "running" && toRun.length + underWay.length === 0 && !options.overwrite;
  if (isFinishing) return layOutSteps(submitPlan, async () => earlierFinish.job);
  const table = await initJob(plan, { parts });
  await makeFolder(work.logFolder);
  const facts = { table: table?.id ?? "", logFolder: work.logFolder, logPattern: sbatchOptions.logPattern };
  const submitted = await layOutSteps(submitPlan, async ({ args, script, array }, request) => {
    const at = Date.now();
    const job = await sbatch(args, script, secretsEnvironment());
    await addSubmission(paths, { ...facts, job, at, user: process.getuid?.(), request, array });
    return job;
  });
  if (earlierFinish?.state === "queued") await scancel(earlierFinish.job);
  return submitted;
}
