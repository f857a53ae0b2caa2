// What the main thread sends to the workers that fuse.

import type { WorkerSetup } from "../../jobs/workers/protocol.js";
import type { Workers } from "../../jobs/workers/run-tasks.js";
import type { ArrayRef } from "../../loader/chunks/chunk.js";
import type { Job } from "../../output/volume/job.js";
import type { Task, VolumeRecord } from "../../output/volume/tasks.js";
import type { MemoryStrategy } from "../plan/budget.js";
import type { Placement } from "../views/placement.js";

/** What a worker needs to know of the whole job. */
export interface WorkerInit {
  readonly job: Job;
  readonly output: string;
  readonly temporaryFolder: string;
  readonly strategy: MemoryStrategy;
  /** Whether an earlier run may have left files where a task now has none. */
  readonly isResumed: boolean;
}

export interface TaskRequest {
  readonly task: Task;
  /** A task reads either views or the level before its own. A worker is sent only the views of its task. */
  readonly from: { readonly views: readonly Placement[] } | { readonly stored: ArrayRef };
}

export type FusionWorkers = Workers<TaskRequest, VolumeRecord>;

export function fusionProgram(init: WorkerInit, workers: number): WorkerSetup {
  return { program: "fusion/run/worker.js", init, workers, tasksPerWorker: init.strategy.tasksPerWorker };
}
