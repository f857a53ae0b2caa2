import { setTimeout as sleep } from "node:timers/promises";
import { MessageChannel, type Worker } from "node:worker_threads";
import type { Piscina } from "piscina";
import { FuseError, messageOf, unpackError } from "../../base/errors.js";
import { reportAbsentChunks } from "../../loader/fetch/absent.js";
import { pool as fetchers, sharedCache } from "../../loader/fetch/fetchers.js";
import { serveQueue } from "../../loader/fetch/remote.js";
import { builtFile } from "../../runtime/built-files.js";
import { requirePackage } from "../../runtime/packages.js";
import { threadOptions } from "../../runtime/threads.js";
import type { ResultMessage, StartWorkers, TaskMessage, TaskRunner, WorkerData, WorkerSetup } from "./protocol.js";
import type { SharedProgress } from "./shared-progress.js";

/** How long workers get to reach a checkpoint before they are ended wherever they are. */
const GRACE_MS = 2000;

function workerDied(cause: unknown): FuseError {
  const advice = "If memory ran out, lower --max-memory or --workers.";
  return new FuseError("THREAD_DIED", `a worker thread died (${messageOf(cause)}). ${advice}`, cause);
}

/** The worker threads of one run. They share the process's cache and block queue. */
class WorkerPool implements TaskRunner {
  /** How many tasks the workers hold at a time. */
  readonly #capacity: number;
  readonly #threads: Piscina<TaskMessage, ResultMessage>;

  readonly #sharedProgress: SharedProgress;
  readonly #running = new Set<Promise<unknown>>();
  readonly #watched = new WeakSet<Worker>();

  constructor(setup: WorkerSetup, sharedProgress: SharedProgress, onFailure: (error: FuseError) => void) {
    const { program, init, workers, tasksPerWorker = 1 } = setup;
    this.#capacity = workers * tasksPerWorker;
    this.#sharedProgress = sharedProgress;
    this.#threads = new (requirePackage<{ Piscina: typeof Piscina }>("piscina").Piscina)({
      ...threadOptions(),
      filename: builtFile("jobs/workers/worker-thread.js").href,
      workerData: { program, init, progress: sharedProgress.memory } satisfies WorkerData,
      minThreads: workers,
      maxThreads: workers,
      concurrentTasksPerWorker: tasksPerWorker,
      // A worker that waits in Atomics.wait would never free the buffers of native codecs.
      atomics: "disabled",
      recordTiming: false,
    });
    this.#threads.on("error", (error: unknown) => onFailure(workerDied(error)));
  }

  async run(task: unknown): Promise<unknown> {
    this.#reclaimCacheOnExit();

    const cache = sharedCache();
    const channel = fetchers.threads > 0 ? new MessageChannel() : undefined;
    if (channel) serveQueue(fetchers.queue, channel.port1);
    const [queue, aheadBytes] = [channel?.port2, cache.capacityBytes / (2 * this.#capacity)];
    const message = { task, cache: cache.memory, aheadBytes, queue };
    const running = this.#threads.run(message, { transferList: (queue ? [queue] : []) as never });
    this.#running.add(running);
    try {
      const reply = await running.catch((error: unknown) => Promise.reject(workerDied(error)));
      if ("error" in reply) throw unpackError(reply.error);

      reportAbsentChunks(reply.absent);
      return reply.result;
    } finally {
      this.#running.delete(running);
      channel?.port1.close();
    }
  }

  /** Ends the workers. They are asked to stop first, because one that is ended inside the cache's lock may corrupt it. */
  async close(): Promise<void> {
    this.#sharedProgress.stop();
    if (this.#running.size > 0) {
      const timer = new AbortController();
      await Promise.race([Promise.allSettled(this.#running), sleep(GRACE_MS, undefined, timer).catch(() => {})]);
      timer.abort();
    }
    await this.#threads.destroy();
  }

  /** A thread that dies may hold a part of the cache, for which the others would wait for ever. */
  #reclaimCacheOnExit(): void {
    for (const worker of this.#threads.threads) {
      if (this.#watched.has(worker)) continue;
      this.#watched.add(worker);
      const { threadId } = worker;
      worker.once("exit", () => sharedCache().reclaim(threadId));
    }
  }
}

export const startWorkers: StartWorkers = (...args) => new WorkerPool(...args);
