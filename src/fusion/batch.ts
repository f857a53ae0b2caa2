// Jobs that each fill one given volume, run by one crew. Each keeps its own state, and could as well run alone; but a
// series of small volumes would then start its workers again for each, and have too few tasks at a time to occupy them.

import { isDeepStrictEqual } from "node:util";
import { overlapped } from "../base/overlap.js";
import { announce, closingWarnings, continuable, findFinished, refusing } from "./fuse.js";
import type { Job } from "./job.js";
import { allot, type Resources, type Workload } from "./plan/plan.js";
import { noteFailure, prepareOutput, takeOutput } from "./run/execute.js";
import { InputChanged } from "./run/input-watch.js";
import { toil } from "./run/toil.js";
import { Scene } from "./scene.js";
import type { Given } from "./settings.js";
import type { Totals } from "./state/folder.js";
import { publish } from "./state/publish.js";
import type { Runs } from "./state/range-set.js";
import { RangeSet } from "./state/range-set.js";
import { markForRedoing } from "./state/resume.js";
import type { Run } from "./state/runs.js";
import type { TaskRecord } from "./state/task-log.js";
import { openLog, type TaskLog } from "./state/task-log.js";
import { type StageTasks, stagesOf, taskAt, taskCount } from "./tasks.js";

/** Each job holds a log open and has a heartbeat. With this many tasks, more jobs gain nothing. */
const MAX_JOBS = 32;
const ENOUGH_TASKS = 512;

export interface JobOutcome extends Pick<Totals, "files" | "bytes"> {
  readonly alreadyFinished: boolean;
  readonly warnings: readonly string[];
}

/** All of a job but where its volume is stored. */
function kindOf({ arrays, ...rest }: Job): unknown {
  return JSON.parse(JSON.stringify([rest, arrays?.levels.map(({ form }) => form)]));
}

export function mayJoin(batch: readonly Workload[], { stored: { job } }: Workload): boolean {
  const first = batch[0].stored.job;
  const [volume, ...others] = job.arrays?.volumes ?? [];
  const hasRoom = batch.length < MAX_JOBS && batch.length * stagesOf(first)[0].end < ENOUGH_TASKS;
  return hasRoom && volume && !volume.size && others.length === 0 && isDeepStrictEqual(kindOf(first), kindOf(job));
}

/** One job with a volume for each. */
function merge(members: readonly Workload[]): Workload {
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
    scene: new Scene(new Map(groups), job),
    warnings: members.flatMap(({ warnings = [] }) => warnings),
  };
}

/** Passes each record to the log of its own job, under the number that it has there. */
function splitLog(runs: readonly Run[], merged: readonly StageTasks[], own: readonly StageTasks[]): TaskLog {
  const logs = runs.map(openLog);
  return {
    append(record: TaskRecord): void {
      const { stage, volume } = taskAt(merged, record.task);
      const { start, perVolume } = merged[stage];
      logs[volume].append({ ...record, task: own[stage].start + ((record.task - start) % perVolume) });
    },
    close: async () => void (await overlapped(logs, (log) => log.close())),
  };
}

async function executeAll(
  members: readonly Workload[],
  whole: Workload,
  resources: Resources,
  runs: readonly Run[],
): Promise<Totals[]> {
  const [merged, own] = [stagesOf(whole.stored.job), stagesOf(members[0].stored.job)];
  const { outcome } = await toil(whole, resources, runs[0], {
    tasks: [[0, taskCount(whole.stored.job)]],
    log: splitLog(runs, merged, own),
    async prepare() {
      const all = new RangeSet();
      for (const [volume, member] of members.entries()) {
        const done = await prepareOutput(member, runs[volume]);
        for (const [stage, { start, end, perVolume }] of own.entries()) {
          const shift = merged[stage].start + volume * perVolume - start;
          for (const [from, to] of done.runs(start, end)) all.add(from + shift, to + shift);
        }
      }
      return all;
    },
    conclude: () => overlapped(members.entries(), ([i, { stored, source }]) => publish(stored.job, source, runs[i])),
  });
  return outcome;
}

async function runAll(members: readonly Workload[], onNotice: Given["onNotice"]): Promise<Totals[]> {
  const whole = merge(members);
  const { given } = whole.settings;
  const runs: Run[] = [];
  try {
    const resources = await refusing(given.signal, async () => {
      const allotted = allot(whole);
      announce({ ...whole, settings: { ...whole.settings, given: { ...given, onNotice } } }, allotted);
      for (const member of members) runs.push(await takeOutput(member, allotted));
      return allotted;
    });
    return await executeAll(members, whole, resources, runs).catch(async (error: unknown) => {
      // The tasks of the merged job have other numbers, so each job does all of its own again.
      const all: Runs = [[0, taskCount(members[0].stored.job)]];
      if (error instanceof InputChanged) for (const run of runs) await markForRedoing(all, run);
      for (const run of given.signal?.aborted ? [] : runs) await noteFailure(error, run);
      throw continuable(error, given);
    });
  } finally {
    for (const run of runs) await run.release();
  }
}

/**
 * Does all that is left of jobs that `mayJoin` each other. They must share their resources and progress.
 * `onNotice` takes what is said of them all.
 */
export async function runBatch(batch: readonly Workload[], onNotice: Given["onNotice"]): Promise<JobOutcome[]> {
  const finished = await refusing(batch[0].settings.given.signal, () => overlapped(batch, findFinished));
  const open = batch.filter((_, i) => !finished[i]);
  const made = open.length > 0 ? await runAll(open, onNotice) : [];
  return batch.map((workload, i) => {
    const totals = finished[i]?.totals ?? made[open.indexOf(workload)];
    const { files, bytes } = totals;
    return {
      files,
      bytes,
      alreadyFinished: finished[i] !== undefined,
      warnings: closingWarnings(workload, { totals }),
    };
  });
}
