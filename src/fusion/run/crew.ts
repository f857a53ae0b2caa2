import { setTimeout as sleep } from "node:timers/promises";
import { MessageChannel, type Worker } from "node:worker_threads";
import { FuseError, messageOf, unpackError } from "../../base/errors.js";
import { reportAbsentChunks } from "../../loader/fetch/absent.js";
import { pool as fetchers, sharedCache } from "../../loader/fetch/fetchers.js";
import { serveQueue } from "../../loader/fetch/remote.js";
import type { TaskRecord } from "../state/task-log.js";
import type { Board } from "./board.js";
import type { Briefing, Order } from "./protocol.js";
import { startWorkers, type WorkerPool } from "./workers.js";

/** How long workers get to reach a checkpoint before they are ended wherever they are. */
const GRACE_MS = 2000;

/** The workers of one run. */
export class Crew {
  /** How many tasks they hold at a time. */
  readonly capacity: number;
  readonly #size: number;
  readonly #pool: WorkerPool;
  readonly #briefing: Briefing;
  /** The workers that are known to have it. */
  readonly #briefed = new Set<number>();
  readonly #board: Board;
  readonly #running = new Set<Promise<unknown>>();
  readonly #watched = new WeakSet<Worker>();
  #dismissal: Promise<void> | undefined;

  /** `onFailure` hears of a worker that dies between tasks. */
  constructor(size: number, briefing: Briefing, board: Board, onFailure: (error: FuseError) => void) {
    const { tasksPerWorker = 1 } = briefing.strategy;
    this.capacity = size * tasksPerWorker;
    this.#board = board;
    this.#size = size;
    this.#briefing = briefing;
    this.#pool = startWorkers(size, tasksPerWorker);
    this.#pool.on("error", (error: unknown) => onFailure(this.#died(error)));
  }

  /** Runs a task, and returns its record. */
  async run(order: Pick<Order, "task" | "from">): Promise<TaskRecord> {
    this.#watch();
    const cache = sharedCache();
    const channel = fetchers.threads > 0 ? new MessageChannel() : undefined;
    if (channel) serveQueue(fetchers.queue, channel.port1);
    const [queue, aheadBytes] = [channel?.port2, cache.capacityBytes / (2 * this.capacity)];
    const briefing = this.#briefed.size < this.#size ? this.#briefing : undefined;
    const running = this.#pool.run(
      { ...order, briefing, cache: cache.memory, aheadBytes, queue },
      { transferList: (queue ? [queue] : []) as never },
    );
    this.#running.add(running);
    try {
      const outcome = await running.catch((error: unknown) => Promise.reject(this.#died(error)));
      if ("error" in outcome) throw unpackError(outcome.error);
      this.#briefed.add(outcome.worker);
      reportAbsentChunks(outcome.absent);
      return outcome.record;
    } finally {
      this.#running.delete(running);
      channel?.port1.close();
    }
  }

  /** Ends the workers. They are asked first, because one that is ended inside the cache's lock may leave it in disorder. */
  dismiss(): Promise<void> {
    this.#dismissal ??= this.#stopAndEnd();
    return this.#dismissal;
  }

  async #stopAndEnd(): Promise<void> {
    this.#board.stop();
    if (this.#running.size > 0) {
      const patience = new AbortController();
      await Promise.race([Promise.allSettled(this.#running), sleep(GRACE_MS, undefined, patience).catch(() => {})]);
      patience.abort();
    }
    await this.#pool.destroy();
  }

  /** A thread that dies may hold a part of the cache, for which others would wait for ever. */
  #watch(): void {
    for (const worker of this.#pool.threads) {
      if (this.#watched.has(worker)) continue;
      this.#watched.add(worker);
      const { threadId } = worker;
      worker.once("exit", () => sharedCache().reclaim(threadId));
    }
  }

  #died(cause: unknown): FuseError {
    const advice = "If memory ran out, lower --max-memory or --workers.";
    return new FuseError("THREAD_DIED", `a worker thread died (${messageOf(cause)}). ${advice}`, cause);
  }
}
