// What every kind of run does once it has its site: start the workers, watch them, and clean up after them.

import { resolve } from "node:path";
import { cacheStats, leaseFetchers, sharedCache } from "../../loader/fetch/fetchers.js";
import { PACKED_PER_FUSED } from "../output/packed.js";
import type { Resources, Workload } from "../plan/plan.js";
import { seedCache } from "../sample/sample.js";
import { countOf, type RangeSet, type Runs } from "../state/range-set.js";
import type { Run } from "../state/runs.js";
import { openLog, type TaskLog } from "../state/task-log.js";
import { stagesOf, voxelsOf } from "../tasks.js";
import { Board } from "./board.js";
import { Crew } from "./crew.js";
import { InputWatch } from "./input-watch.js";
import { Monitor } from "./monitor.js";
import { runShift } from "./schedule.js";

/** What a run lends to its last step. */
export interface Closing {
  readonly signal: AbortSignal;
  readonly workers: number;
  /** Counts voxels as packed. */
  advance(voxels: number): void;
}

export interface Duty<T> {
  /** The voxels that `conclude` will pack. */
  readonly packs?: number;
  /** The tasks that this run answers for. */
  readonly tasks: Runs;
  /** Takes their records, instead of the run's own log. */
  readonly log?: TaskLog;
  /** Returns those of them that are done. The workers start meanwhile. */
  prepare(): Promise<RangeSet>;
  /** Runs once all of them are recorded. */
  conclude(closing: Closing): Promise<T>;
}

export interface Effort {
  /** Tasks that earlier runs had done. */
  readonly resumedTasks: number;
  /** Voxels of all stages that this run made. */
  readonly voxels: number;
  readonly decodedBytes: number;
}

export async function toil<T>(
  workload: Workload,
  { workers, threads, cacheBytes, strategy, limit }: Resources,
  run: Run,
  { tasks, packs = 0, log = openLog(run), prepare, conclude }: Duty<T>,
): Promise<Effort & { readonly outcome: T }> {
  const {
    settings: { given },
    stored: { job },
    scene,
    continues,
  } = workload;
  const { output } = run.site;
  const [board, halt] = [new Board(), new AbortController()];
  const onFailure = (error: unknown): void => halt.abort(error);
  const onAbort = (): void => halt.abort(given.signal?.reason);
  // Past the `close` below, a failure of the log would only hide the one that came first.
  const cleanUp: (() => unknown)[] = [() => log.close().catch(() => {})];
  try {
    given.signal?.throwIfAborted();
    given.signal?.addEventListener("abort", onAbort);
    cleanUp.push(() => given.signal?.removeEventListener("abort", onAbort), leaseFetchers({ threads, cacheBytes }));
    const memoryLog = given.memoryLog && resolve(given.memoryLog);
    const { onProgress } = given;
    const monitor = new Monitor({ run, board, limitBytes: limit.bytes, memoryLog, onProgress, onFailure });
    cleanUp.push(() => monitor.stop());
    const { temporaryFolder } = run;
    const isResumed = continues || job.arrays !== undefined;
    const briefing = { job, output, temporaryFolder, strategy, board: board.memory, isResumed };
    const crew = new Crew(workers, briefing, board, onFailure);
    cleanUp.push(() => crew.dismiss());

    const input = new InputWatch(workload);
    cleanUp.push(input.stop);
    await seedCache(sharedCache(), workload.samples ?? []);
    const done = await prepare();
    const stages = stagesOf(job);
    const [past, toDo] = [true, false].map((isDone) => tasks.flatMap(([from, to]) => done.runs(from, to, isDone)));
    const decodedBefore = cacheStats().loadedBytes;
    monitor.begin(voxelsOf(stages, past), voxelsOf(stages, tasks) + Math.ceil(packs / PACKED_PER_FUSED));
    const onStage = (stage: number): void => {
      monitor.stage = stage === 0 ? "fusion" : "pyramid";
    };
    await runShift({ job, output, scene, strategy, workers, crew, board, log, input, toDo, halt, onStage });
    await log.close();
    if (toDo.some(([from]) => from < stages[0].end)) await input.afterRun(toDo, halt.signal);
    const { voxels } = board;
    let packed = 0;
    const advance = (count: number): void => {
      packed += count;
      board.addVoxels(voxels + Math.ceil(packed / PACKED_PER_FUSED) - board.voxels);
    };
    if (packs > 0) monitor.beginPacking();
    const outcome = await conclude({ signal: halt.signal, workers, advance });
    monitor.round(true);
    const decodedBytes = cacheStats().loadedBytes - decodedBefore;
    return { outcome, resumedTasks: countOf(past), voxels, decodedBytes };
  } finally {
    for (const step of cleanUp.reverse()) await step();
  }
}
