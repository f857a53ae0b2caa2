// Handing out the tasks that are not done, stage by stage.

import { setImmediate as nextTurn } from "node:timers/promises";
import { FuseError } from "../../base/errors.js";
import { RecentMap } from "../../base/recent-map.js";
import { product } from "../../geometry/vector.js";
import { type ArrayRef, reserveArrayIds } from "../../loader/chunk.js";
import { openArray } from "../../storage/open-array.js";
import { RESTORE_ADVICE } from "../../storage/store.js";
import type { Job } from "../job.js";
import { addressOfArray } from "../output/container.js";
import { arrayOf } from "../output/formats.js";
import type { Strategy } from "../plan/budget.js";
import type { Scene } from "../scene.js";
import type { Runs } from "../state/range-set.js";
import type { TaskLog, TaskRecord } from "../state/task-log.js";
import { withinVolume } from "../target.js";
import { type StageTasks, stagesOf, type Task } from "../tasks.js";
import type { Board } from "./board.js";
import type { Crew } from "./crew.js";
import type { InputWatch } from "./input-watch.js";
import type { Order } from "./protocol.js";

export interface Shift {
  readonly job: Job;
  readonly output: string;
  readonly scene: Scene;
  readonly strategy: Strategy;
  readonly workers: number;
  readonly crew: Crew;
  readonly board: Board;
  readonly log: TaskLog;
  readonly input: InputWatch;
  readonly toDo: Runs;
  /** Aborted at the first failure. */
  readonly halt: AbortController;
  readonly onStage: (stage: number) => void;
}

/**
 * Tasks that no view touches are recorded in whole runs and never reach a worker, unless the arrays are given and may
 * hold old blocks there. Yields nothing now and then.
 */
function* tasksToDo({ job, scene, board, log, toDo }: Shift, stage: StageTasks): Generator<Task | undefined> {
  const isIdle = (task: Task): boolean =>
    job.arrays ? !withinVolume(job, task) : !scene.touches(task.volume, stage.footprint(task.box));
  for (const run of toDo) {
    const [from, to] = [Math.max(run[0], stage.start), Math.min(run[1], stage.end)];
    if (from >= to) continue;
    let idleFrom = from;
    const recordIdle = (index: number): void => {
      if (index === idleFrom) return;
      log.append({ task: idleFrom, untouched: index - idleFrom });
      board.addVoxels(stage.voxelsBefore(index) - stage.voxelsBefore(idleFrom));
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
        board.addVoxels(product(task.box.size) - product(own.box.size));
        yield own;
      }
    }
    recordIdle(to);
  }
}

async function runStage(shift: Shift, stage: StageTasks, number: number): Promise<void> {
  const { job, output, scene, strategy, crew, log, halt } = shift;
  const finerArrays = new RecentMap<number, Promise<ArrayRef>>(2 * shift.workers);
  const openFiner = async (volume: number): Promise<ArrayRef> => {
    const address = addressOfArray(output, arrayOf(job, job.stages[number].firstLevel - 1, volume));
    return { id: reserveArrayIds(1), address, layout: (await openArray(address)).layout };
  };
  const sourceOf = async ({ volume, box }: Task): Promise<Order["from"]> => {
    const footprint = stage.footprint(box);
    if (number === 0 || strategy.fusesAgain || !scene.touches(volume, footprint))
      return { views: scene.viewsIn(volume, footprint) };
    return { stored: await (finerArrays.get(volume) ?? finerArrays.set(volume, openFiner(volume))) };
  };
  const perform = async (task: Task): Promise<TaskRecord> => {
    const from = await sourceOf(task);
    const views = "views" in from ? from.views : [];
    const record = await crew.run({ task, from }).catch((error: unknown) => {
      // A file that is being saved anew looks damaged.
      shift.input.afterTask(task, views);
      if (!("stored" in from) || !(error instanceof FuseError) || error.code !== "CORRUPT_DATA") throw error;
      const advice =
        "It was damaged after it was written, and the next run mends it; `fuse verify` finds all such files at once.";
      throw new FuseError(error.code, error.message.replace(RESTORE_ADVICE, advice), error.cause);
    });
    return { ...record, missing: shift.input.afterTask(task, views) };
  };
  const tasks = tasksToDo(shift, stage);
  const lane = async (): Promise<void> => {
    while (!halt.signal.aborted) {
      const { done, value: task } = tasks.next();
      if (done) return;
      if (task) log.append(await perform(task));
      else await nextTurn();
    }
  };
  // One more lane than the workers hold keeps a task ready for whichever finishes first.
  await Promise.all(
    Array.from({ length: crew.capacity + 1 }, () => lane().catch((error: unknown) => halt.abort(error))),
  );
}

/** Runs what is left of the job. At the first failure it stops the workers, and rejects with that failure. */
export async function runShift(shift: Shift): Promise<void> {
  const { signal } = shift.halt;
  const halted = new Promise<void>((resolve) => signal.addEventListener("abort", () => resolve(), { once: true }));
  try {
    for (const [number, stage] of stagesOf(shift.job).entries()) {
      signal.throwIfAborted();
      if (!shift.toDo.some(([from, to]) => from < stage.end && to > stage.start)) continue;
      shift.onStage(number);
      await Promise.race([runStage(shift, stage, number), halted]);
    }
    signal.throwIfAborted();
  } finally {
    // Tasks that end meanwhile still reach the log.
    await shift.crew.dismiss();
  }
}
