// Fuses tasks of a job whose lock is held. A whole job, a part and a batch of jobs differ only in their hooks.

import { countOf, type RangeSet, type Ranges } from "../../jobs/ranges.js";
import type { JobLock } from "../../jobs/state/lock.js";
import type { Monitor } from "../../jobs/state/monitor.js";
import { runResumable } from "../../jobs/state/run-resumable.js";
import { openLog, type TaskLog } from "../../jobs/state/task-log.js";
import { cacheStats, sharedCache } from "../../loader/fetch/fetchers.js";
import type { FinishContext } from "../../output/state/pack.js";
import { stagesOf, voxelsOf } from "../../output/volume/tasks.js";
import type { Plan } from "../plan/plan.js";
import type { Resources } from "../plan/resources.js";
import { seedCache } from "../sample/sample.js";
import { InputWatch } from "./input-watch.js";
import { type FusionWorkers, fusionProgram } from "./protocol.js";
import { RechunkFolder } from "./rechunk-folder.js";
import { recordedSettings } from "./recorded-settings.js";
import { runSchedule } from "./schedule.js";

/** In the progress, this many voxels that are copied at the end count as one that is fused. */
const COPIED_PER_FUSED = 16;

export interface RunHooks<T> {
  /** The tasks that this run is responsible for. */
  readonly tasks: Ranges;
  /** Takes their records, instead of the run's own log. */
  readonly log?: TaskLog;
  /** The voxels that `conclude` will copy. */
  readonly copies?: number;
  /** Returns the tasks that are done already. The workers start meanwhile. */
  prepare(): Promise<RangeSet>;
  /** Runs once all tasks are recorded. */
  conclude(finish: FinishContext): Promise<T>;
}

export interface RunStats {
  /** The tasks that earlier runs had done. */
  readonly resumedTasks: number;
  /** The voxels of all stages that this run made. */
  readonly voxels: number;
  readonly decodedBytes: number;
}

export async function runFusion<T>(
  plan: Plan,
  { workers, threads, cacheBytes, strategy, limit, rechunkBytes }: Resources,
  lock: JobLock,
  { tasks, copies = 0, log = openLog(lock), prepare, conclude }: RunHooks<T>,
): Promise<RunStats & { readonly outcome: T }> {
  const { settings, stored, viewIndex, continues } = plan;
  const [{ job }, { output }, stages] = [stored, lock.paths, stagesOf(stored.job)];
  const isResumed = continues || job.arrays !== undefined;
  const input = new InputWatch(plan);
  let [past, toDo]: Ranges[] = [[], []];
  let decodedBefore = 0;
  let rechunking: RechunkFolder | undefined;

  async function work(pool: FusionWorkers, monitor: Monitor): Promise<void> {
    await seedCache(sharedCache(), plan.samples ?? []);
    const done = await prepare();
    [past, toDo] = [true, false].map((isDone) => tasks.flatMap(([from, to]) => done.ranges(from, to, isDone)));
    decodedBefore = cacheStats().loadedBytes;
    monitor.begin(voxelsOf(stages, past), voxelsOf(stages, tasks) + Math.ceil(copies / COPIED_PER_FUSED));
    const onStage = (stage: number): void => {
      monitor.stage = stage === 0 ? "fusion" : "pyramid";
    };
    if (rechunkBytes !== undefined) rechunking = new RechunkFolder(viewIndex, job, lock.temporaryFolder);
    const schedule = { job, output, strategy, workers: pool, log, input, toDo, onStage, rechunking };
    await runSchedule({ ...schedule, viewIndex: rechunking?.viewIndex ?? viewIndex });
  }

  async function finish(monitor: Monitor, signal: AbortSignal): Promise<RunStats & { readonly outcome: T }> {
    rechunking?.remove();
    if (toDo.some(([from]) => from < stages[0].end)) await input.afterRun(toDo, signal);
    const voxels = monitor.work;
    let copied = 0;
    const advance = (count: number): void => {
      copied += count;
      monitor.addWork(voxels + Math.ceil(copied / COPIED_PER_FUSED) - monitor.work);
    };
    if (copies > 0) monitor.beginStage("packing", COPIED_PER_FUSED);
    const outcome = await conclude({ signal, workers, advance, settings: recordedSettings(stored) });
    return { outcome, resumedTasks: countOf(past), voxels, decodedBytes: cacheStats().loadedBytes - decodedBefore };
  }

  const program = fusionProgram({ job, output, temporaryFolder: lock.temporaryFolder, strategy, isResumed }, workers);
  const limits = { fetchers: { threads, cacheBytes }, limitBytes: limit.bytes, memoryLog: settings.options.memoryLog };
  return runResumable({ ...program, ...limits, lock, log, work, conclude: finish }, settings.context).finally(() => {
    input.stop();
    rechunking?.remove();
  });
}
