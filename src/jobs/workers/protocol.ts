// The messages between the main thread and a worker, and what a worker's program must export.

import type { MessagePort } from "node:worker_threads";
import type { PackedError } from "../../base/errors.js";
import type { CacheMemory } from "../../loader/cache/memory.js";
import type { AbsentChunk } from "../../loader/fetch/absent.js";
import type { SharedProgress } from "./shared-progress.js";

/** What a task needs to read chunks and to report its progress. */
export interface TaskTools {
  readonly cache: CacheMemory;
  /** How many bytes of chunks the task may request before it needs them. */
  readonly aheadBytes: number;
  /** The connection to the block queue, if there are fetcher threads. */
  readonly queue?: MessagePort;
  readonly sharedProgress: SharedProgress;
}

export type TaskFunction<Task, Result> = (task: Task, tools: TaskTools) => Promise<Result>;

/** A module that workers run. Each worker calls `start` once, and passes all its tasks to the result. */
export interface WorkerProgram {
  start(init: unknown): Promise<TaskFunction<unknown, unknown>>;
}

export interface TaskMessage extends Omit<TaskTools, "sharedProgress"> {
  /** It is left out once every worker has received it. */
  readonly setup?: { readonly program: string; readonly init: unknown; readonly progress: SharedArrayBuffer };
  readonly task: unknown;
}

/** A task's result, with the id of its thread and the chunks that the thread found missing, or the task's failure. */
export type ResultMessage =
  | { readonly result: unknown; readonly absent: readonly AbsentChunk[]; readonly worker: number }
  | { readonly error: PackedError };
