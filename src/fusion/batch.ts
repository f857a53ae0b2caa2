// Runs several jobs that each fill one given volume on one worker pool. Each keeps its own state and could run alone,
// but a series of small volumes would then restart the workers for each, and have too few tasks at a time to occupy
// them.

import { isDeepStrictEqual } from "node:util";
import { mapConcurrent } from "../base/map-concurrent.js";
import type { RunContext } from "../jobs/context.js";
import { markNothingWritten, withResumeHint } from "../jobs/failures.js";
import { limitsOf } from "../jobs/machine.js";
import { RangeSet, type Ranges } from "../jobs/ranges.js";
import type { JobLock } from "../jobs/state/lock.js";
import { markForRedoing, recordFailure } from "../jobs/state/resume.js";
import { openLog, type TaskLog, type TaskRecord } from "../jobs/state/task-log.js";
import { findFinished, lockOutput, prepareOutput } from "../output/state/lifecycle.js";
import { publish } from "../output/state/publish.js";
import type { Totals } from "../output/state/stored-job.js";
import type { Job } from "../output/volume/job.js";
import { type StageTasks, stagesOf, taskAt, taskCount } from "../output/volume/tasks.js";
import type { Plan } from "./plan/plan.js";
import { announcePlan, closingWarnings } from "./plan/report.js";
import { planResources, type Resources } from "./plan/resources.js";
import { InputChanged } from "./run/input-watch.js";
import { runFusion } from "./run/run-fusion.js";
import { ViewIndex } from "./views/view-index.js";

/** Each job holds a log open and has a heartbeat. With this many tasks, more jobs gain nothing. */
const MAX_JOBS = 32;
const ENOUGH_TASKS = 512;

export interface JobOutcome extends Pick<Totals, "files" | "bytes"> {
  readonly alreadyFinished: boolean;
  readonly warnings: readonly string[];
}

/** Returns all of a job except where its volume is stored. */
function kindOf({ arrays, ...rest }: Job): unknown {
  return JSON.parse(JSON.stringify([rest, arrays?.levels.map(({ form }) => form)]));
}

export function mayJoin(batch: readonly Plan[], { stored: { job } }: Plan): boolean {
  const first = batch[0].stored.job;
  const [volume, ...others] = job.arrays?.volumes ?? [];
  const hasRoom = batch.length < MAX_JOBS && batch.length * stagesOf(first)[0].end < ENOUGH_TASKS;
  return hasRoom && volume && !volume.size && others.length === 0 && isDeepStrictEqual(kindOf(first), kindOf(job));
}

/** Merges the jobs into one that has a volume for each. */
function merge(members: readonly Plan[]): Plan {
  const [first] = members;
  const volumes = members.flatMap(
    ({
      stored: {
        job: { arrays },
      },
    }) => (arrays?.volumes ?? []).map((volume) => ({ ...volume, keys: arrays?.levels.map(({ key }) => key) })),
  );
  const arrays = { levels: first.stored.job.arrays?.levels ?? [], volumes };
  const job = { ...first.stored.job, arrays, timepoints: [...volumes.keys()] };
  const groups = members.flatMap(({ views }, volume) => (views.length > 0 ? [[volume, views] as const] : []));
  return {
    ...first,
    stored: { ...first.stored, job, fingerprint: members.flatMap(({ stored }) => stored.fingerprint?.[0] ?? []) },
    views: members.flatMap(({ views }) => views),
    viewIndex: new ViewIndex(new Map(groups), job),
    warnings: members.flatMap(({ warnings = [] }) => warnings),
  };
}

/** Passes each record to the log of its own job, under the number that it has there. */
function splitLog(locks: readonly JobLock[], merged: readonly StageTasks[], own: readonly StageTasks[]): TaskLog {
  const logs = locks.map(openLog);
  return {
    append(record: TaskRecord): void {
      const { stage, volume } = taskAt(merged, record.task);
      const { start, perVolume } = merged[stage];
      logs[volume].append({ ...record, task: own[stage].start + ((record.task - start) % perVolume) });
    },
    close: async () => void (await mapConcurrent(logs, (log) => log.close())),
  };
}

async function executeAll(
  members: readonly Plan[],
  whole: Plan,
  resources: Resources,
  locks: readonly JobLock[],
): Promise<Totals[]> {
  const [merged, own] = [stagesOf(whole.stored.job), stagesOf(members[0].stored.job)];
  const { outcome } = await runFusion(whole, resources, locks[0], {
    tasks: [[0, taskCount(whole.stored.job)]],
    log: splitLog(locks, merged, own),
    async prepare() {
      const all = new RangeSet();
      for (const [volume, member] of members.entries()) {
        const done = await prepareOutput(member, locks[volume]);
        for (const [stage, { start, end, perVolume }] of own.entries()) {
          const shift = merged[stage].start + volume * perVolume - start;
          for (const [from, to] of done.ranges(start, end)) all.add(from + shift, to + shift);
        }
      }
      return all;
    },
    conclude: () =>
      mapConcurrent(members.entries(), ([i, { stored, source }]) => publish(stored.job, source, locks[i])),
  });
  return outcome;
}

async function runAll(members: readonly Plan[], context: RunContext): Promise<Totals[]> {
  const merged = merge(members);
  const whole = { ...merged, settings: { ...merged.settings, context } };
  const locks: JobLock[] = [];
  try {
    const resources = await markNothingWritten(context.signal, async () => {
      const planned = planResources(whole);
      announcePlan(whole, planned);
      for (const member of members) locks.push(await lockOutput(member, limitsOf(planned)));
      return planned;
    });
    return await executeAll(members, whole, resources, locks).catch(async (error: unknown) => {
      // The tasks of the merged job have other numbers, so each job does all of its own again.
      const all: Ranges = [[0, taskCount(members[0].stored.job)]];
      if (error instanceof InputChanged) for (const lock of locks) await markForRedoing(all, lock);
      for (const lock of context.signal?.aborted ? [] : locks) await recordFailure(error, lock);
      throw withResumeHint(error, context.signal, whole.settings.options.overwrite);
    });
  } finally {
    for (const lock of locks) await lock.release();
  }
}

/**
 * Does all that is left of jobs that `mayJoin` each other. They share their resources, and `context` takes
 * their progress and what is said of them all.
 */
export async function runBatch(batch: readonly Plan[], context: RunContext): Promise<JobOutcome[]> {
  const finished = await markNothingWritten(context.signal, () => mapConcurrent(batch, findFinished));
  const open = batch.filter((_, i) => !finished[i]);
  const made = open.length > 0 ? await runAll(open, context) : [];
  return batch.map((plan, i) => {
    const totals = finished[i] ?? made[open.indexOf(plan)];
    const { files, bytes } = totals;
    return {
      files,
      bytes,
      alreadyFinished: finished[i] !== undefined,
      warnings: closingWarnings(plan, totals),
    };
  });
}
