// What the main thread and a worker say to each other.

import type { MessagePort } from "node:worker_threads";
import type { PackedError } from "../../base/errors.js";
import type { CacheMemory } from "../../loader/cache/memory.js";
import type { ArrayRef } from "../../loader/chunk.js";
import type { AbsentChunk } from "../../loader/fetch/absent.js";
import type { Job } from "../job.js";
import type { Placement } from "../placement.js";
import type { Strategy } from "../plan/budget.js";
import type { TaskRecord } from "../state/task-log.js";
import type { Task } from "../tasks.js";

/** A worker keeps the first that it gets. */
export interface Briefing {
  readonly job: Job;
  readonly output: string;
  readonly temporaryFolder: string;
  readonly strategy: Strategy;
  readonly board: SharedArrayBuffer;
  /** Whether an earlier run may have left files where a task now has none. */
  readonly isResumed: boolean;
}

export interface Order {
  /** Left out once every worker has had it. */
  readonly briefing?: Briefing;
  readonly task: Task;
  /** A task reads either views or the level before its own. A worker is sent only the views of its task. */
  readonly from: { readonly views: readonly Placement[] } | { readonly stored: ArrayRef };
  readonly cache: CacheMemory;
  /** How much may be asked for ahead of need. */
  readonly aheadBytes: number;
  /** The way to the block queue, if there are fetcher threads. */
  readonly queue?: MessagePort;
}

/** The task's record, the chunks that its thread has found missing and the id of that thread; or why it failed. */
export type Outcome =
  | { readonly record: TaskRecord; readonly absent: readonly AbsentChunk[]; readonly worker: number }
  | { readonly error: PackedError };
