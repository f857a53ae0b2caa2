// Runs tasks on workers and returns their small results. It needs no folder and no lock.

import type { WorkerSetup } from "./protocol.js";
import { SharedProgress } from "./shared-progress.js";
import { withoutThreads } from "./without-threads.js";
import { startWorkers } from "./worker-pool.js";

export interface Workers<Task, Result> {
  /** How many tasks must be under way to keep all workers busy. */
  readonly concurrency: number;
  readonly sharedProgress: SharedProgress;
  run(task: Task): Promise<Result>;
  /** Calls `perform` on the items, enough at a time to keep the workers busy. It rejects at the first failure. */
  forEach<Item>(items: Iterator<Item>, perform: (item: Item) => Promise<void>): Promise<void>;
}

export interface RunTasksOptions extends WorkerSetup {
  readonly signal?: AbortSignal;
  readonly sharedProgress?: SharedProgress;
}

/** Starts the workers, passes them to `steps`, and ends them when that is done. With 0 workers no thread is started. */
export async function runTasks<Task, Result, T>(
  { signal, sharedProgress = new SharedProgress(), ...setup }: RunTasksOptions,
  steps: (workers: Workers<Task, Result>) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const halt = new AbortController();
  const halted = new Promise((resolve) => halt.signal.addEventListener("abort", resolve));
  const fail = (error: unknown): void => halt.abort(error);
  const onAbort = (): void => fail(signal?.reason);
  const pool = (setup.workers > 0 ? startWorkers : withoutThreads)(setup, sharedProgress, fail);
  // One more task than the workers hold is ready for whichever finishes first.
  const concurrency = setup.workers * (setup.tasksPerWorker ?? 1) + 1;
  signal?.addEventListener("abort", onAbort);
  try {
    return await steps({
      concurrency,
      sharedProgress,
      async run(task) {
        halt.signal.throwIfAborted();
        return (await pool.run(task)) as Result;
      },
      async forEach(items, perform) {
        const lane = async (): Promise<void> => {
          while (!halt.signal.aborted) {
            const next = items.next();
            if (next.done) return;
            await perform(next.value);
          }
        };
        await Promise.race([Promise.all(Array.from({ length: concurrency }, () => lane().catch(fail))), halted]);
        halt.signal.throwIfAborted();
      },
    });
  } finally {
    signal?.removeEventListener("abort", onAbort);
    // Tasks that end during the close still return their results.
    await pool.close();
  }
}
