// The messages between the main thread and a worker, and what a worker's program must export.

import type { MessagePort } from "node:worker_threads";
import type { FuseError, PackedError } from "../../base/errors.js";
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

export interface WorkerSetup {
  /** The path in the build of a module that is a `WorkerProgram`. */
  readonly program: string;
  /** Plain data for the program's `start`. */
  readonly init?: unknown;
  readonly workers: number;
  /** More than one lets a worker begin a task while the files of the last one are being uploaded. */
  readonly tasksPerWorker?: number;
}

export interface TaskRunner {
  run(task: unknown): Promise<unknown>;
  close(): Promise<void>;
}

/** `onFailure` is called if a worker dies between tasks. */
export type StartWorkers = (
  setup: WorkerSetup,
  sharedProgress: SharedProgress,
  onFailure: (error: FuseError) => void,
) => TaskRunner;

/** What a worker gets when it starts. */
export interface WorkerData {
  readonly program: string;
  readonly init: unknown;
  readonly progress: ArrayBufferLike;
}

export interface TaskMessage extends Omit<TaskTools, "sharedProgress"> {
  readonly task: unknown;
}

/** A task's result, with the chunks that its thread found missing, or the task's failure. */
export type ResultMessage =
  { readonly result: unknown; readonly absent: readonly AbsentChunk[] } | { readonly error: PackedError };
