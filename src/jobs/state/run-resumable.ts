// Adds to `runTasks` what a resumable job needs: a task log, a heartbeat, progress reports and its share of the cache.

import { resolve } from "node:path";
import { type FetcherOptions, leaseFetchers } from "../../loader/fetch/fetchers.js";
import type { RunContext } from "../context.js";
import type { WorkerSetup } from "../workers/protocol.js";
import { runTasks, type Workers } from "../workers/run-tasks.js";
import { SharedProgress } from "../workers/shared-progress.js";
import type { JobLock } from "./lock.js";
import { Monitor } from "./monitor.js";
import type { TaskLog } from "./task-log.js";

/** A job whose lock is held. */
export interface ResumableJob<Task, Result, T> extends WorkerSetup {
  readonly lock: JobLock;
  readonly log: TaskLog;
  readonly fetchers: Required<FetcherOptions>;
  readonly limitBytes: number;
  readonly memoryLog?: string;
  /** Finds the tasks that are left, and runs them. It may do steps of its own on the main thread between them. */
  work(workers: Workers<Task, Result>, monitor: Monitor): Promise<void>;
  /** Runs once the workers have ended and all records are stored. */
  conclude(monitor: Monitor, signal: AbortSignal): Promise<T>;
}

export async function runResumable<Task, Result, T>(
  job: ResumableJob<Task, Result, T>,
  context: RunContext,
): Promise<T> {
  const { lock, log, limitBytes } = job;
  const [sharedProgress, halt] = [new SharedProgress(), new AbortController()];
  const onFailure = (error: unknown): void => halt.abort(error);
  const onAbort = (): void => halt.abort(context.signal?.reason);
  // After a failure, a second one from closing the log would only hide the first.
  const cleanUp: (() => unknown)[] = [() => log.close().catch(() => {})];
  try {
    context.signal?.throwIfAborted();
    context.signal?.addEventListener("abort", onAbort);
    cleanUp.push(() => context.signal?.removeEventListener("abort", onAbort), leaseFetchers(job.fetchers));
    const memoryLog = job.memoryLog && resolve(job.memoryLog);
    const monitor = new Monitor({
      lock,
      sharedProgress,
      limitBytes,
      memoryLog,
      onProgress: context.progress,
      onFailure,
    });
    cleanUp.push(() => monitor.stop());

    await runTasks({ ...job, signal: halt.signal, sharedProgress }, (workers: Workers<Task, Result>) =>
      job.work(workers, monitor),
    );
    halt.signal.throwIfAborted();
    await log.close();
    const outcome = await job.conclude(monitor, halt.signal);
    monitor.round(true);
    return outcome;
  } finally {
    for (const step of cleanUp.reverse()) await step();
  }
}
