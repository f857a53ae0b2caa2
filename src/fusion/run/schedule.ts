// Hands out the tasks that are not done, stage by stage.

import { FuseError } from "../../base/errors.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { product } from "../../geometry/vector.js";
import type { Ranges } from "../../jobs/ranges.js";
import type { TaskLog } from "../../jobs/state/task-log.js";
import { type ArrayRef, reserveArrayIds } from "../../loader/chunks/chunk.js";
import { arrayOf } from "../../output/formats/arrays.js";
import { addressOfArray } from "../../output/formats/format.js";
import { withinVolume } from "../../output/volume/given-arrays.js";
import type { Job } from "../../output/volume/job.js";
import { type StageTasks, stagesOf, type Task, type VolumeRecord } from "../../output/volume/tasks.js";
import { nextTurn } from "../../runtime/turns.js";
import { openArray } from "../../storage/formats/array-formats.js";
import { RESTORE_ADVICE } from "../../storage/store/read-errors.js";
import type { MemoryStrategy } from "../plan/budget.js";
import type { ViewIndex } from "../views/view-index.js";
import type { InputWatch } from "./input-watch.js";
import type { FusionWorkers, TaskRequest } from "./protocol.js";
import type { RechunkFolder } from "./rechunk-folder.js";

export interface Schedule {
  readonly job: Job;
  readonly output: string;
  readonly viewIndex: ViewIndex;
  readonly strategy: MemoryStrategy;
  readonly workers: FusionWorkers;
  readonly log: TaskLog;
  readonly input: InputWatch;
  readonly toDo: Ranges;
  readonly rechunking?: RechunkFolder;

  readonly onStage: (stage: number) => void;
}

/**
 * Yields the tasks for the workers, and now and then undefined, so that the event loop can turn. Tasks that no view
 * touches are recorded as whole ranges and never reach a worker, unless the arrays are given and may hold old blocks
 * there.
 */
function* tasksToDo(
  { job, viewIndex, workers: { sharedProgress }, log, toDo }: Schedule,
  stage: StageTasks,
): Generator<Task | undefined> {
  const isIdle = (task: Task): boolean =>
    job.arrays ? !withinVolume(job, task) : !viewIndex.touches(task.volume, stage.footprint(task.box));
  for (const run of toDo) {
    const [from, to] = [Math.max(run[0], stage.start), Math.min(run[1], stage.end)];
    if (from >= to) continue;
    let idleFrom = from;
    const recordIdle = (index: number): void => {
      if (index === idleFrom) return;
      log.append({ task: idleFrom, untouched: index - idleFrom });
      sharedProgress.addWork(stage.voxelsBefore(index) - stage.voxelsBefore(idleFrom));
    };
    for (let index = from, steps = 1; index < to; steps++) {
      const task = stage.at(index);
      const idle = stage.runsFrom(index).find(({ box }) => isIdle({ ...task, box }));
      if (idle) {
        index = Math.min(to, index + idle.count);
        if (steps % 1024 === 0) yield undefined;
      } else {
        recordIdle(index);
        idleFrom = ++index;
        const own = withinVolume(job, task) ?? task;
        sharedProgress.addWork(product(task.box.size) - product(own.box.size));
        yield own;
      }
    }
    recordIdle(to);
  }
}

async function runStage(schedule: Schedule, stage: StageTasks, number: number): Promise<void> {
  const { job, output, viewIndex, strategy, workers, log } = schedule;
  const finerArrays = lruCache<number, Promise<ArrayRef>>(2 * workers.concurrency);
  const openFiner = async (volume: number): Promise<ArrayRef> => {
    const address = addressOfArray(output, arrayOf(job, job.stages[number].firstLevel - 1, volume));
    return { id: reserveArrayIds(1), address, layout: (await openArray(address)).layout };
  };
  const sourceOf = async ({ volume, box }: Task): Promise<TaskRequest["from"]> => {
    const footprint = stage.footprint(box);
    if (number === 0 || strategy.fusesAgain || !viewIndex.touches(volume, footprint))
      return { views: viewIndex.viewsIn(volume, footprint) };
    return { stored: await (finerArrays.get(volume) ?? remember(finerArrays, volume, openFiner(volume))) };
  };
  const perform = async (task: Task): Promise<VolumeRecord> => {
    const from = await sourceOf(task);
    const views = "views" in from ? from.views : [];
    const record = await workers.run({ task, from }).catch((error: unknown) => {
      // A file that is being saved anew looks damaged.
      schedule.input.afterTask(task, views);
      if (!("stored" in from) || !(error instanceof FuseError) || error.code !== "CORRUPT_DATA") throw error;
      const advice =
        "It was damaged after it was written, and the next run mends it; `fuse verify` finds all such files at once.";
      throw new FuseError(error.code, error.message.replace(RESTORE_ADVICE, advice), error.cause);
    });
    return { ...record, missing: schedule.input.afterTask(task, views) };
  };
  // If later stages fuse the views again, their temporary files are kept to the end.
  const rechunking = number === 0 && !strategy.fusesAgain ? schedule.rechunking : undefined;
  await workers.forEach(tasksToDo(schedule, stage), async (task) =>
    task ? log.append(await (rechunking?.during(task, () => perform(task)) ?? perform(task))) : nextTurn(),
  );
}

/** Runs the tasks that are left, stage by stage. */
export async function runSchedule(schedule: Schedule): Promise<void> {
  for (const [number, stage] of stagesOf(schedule.job).entries()) {
    if (!schedule.toDo.some(([from, to]) => from < stage.end && to > stage.start)) continue;
    schedule.onStage(number);
    await runStage(schedule, stage, number);
  }
}
