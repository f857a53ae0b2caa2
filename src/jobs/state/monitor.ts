// A timer on the main thread that reports progress, renews the heartbeat and writes the memory log.

import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { MIB } from "../../base/format.js";
import { makeResident } from "../../loader/cache/pages.js";
import { pool as fetchers, sharedCache } from "../../loader/fetch/fetchers.js";
import { heldBytes, trimHeap } from "../../runtime/garbage.js";
import { writing } from "../../storage/local/files.js";
import type { Progress } from "../context.js";
import type { SharedProgress } from "../workers/shared-progress.js";
import type { JobLock } from "./lock.js";

const ROUND_MS = 200;
/** The rate is that of the last minute. */
const RATE_ROUNDS = 60_000 / ROUND_MS;
/** If a job has only just begun after this long, its cache is made resident step by step, before the job fills it. */
const SETTLE_MS = 1000;
const SETTLE_BYTES = 32 * MIB;

export interface MonitorOptions {
  readonly lock: JobLock;
  readonly sharedProgress: SharedProgress;
  readonly limitBytes: number;
  readonly memoryLog?: string;
  readonly onProgress?: (progress: Progress) => void;
  /** It is called if a round fails, also if `onProgress` throws. */
  readonly onFailure: (error: unknown) => void;
}

export class Monitor {
  stage: Progress["stage"] = "fusion";
  readonly #watch: MonitorOptions;
  readonly #timer: NodeJS.Timeout;
  readonly #started = performance.now();
  readonly #history: { time: number; work: number }[] = [];
  #amounts: { readonly doneBefore: number; readonly total: number } | undefined;
  #scale = 1;
  #residentCacheBytes = 0;
  #workingSince: number | undefined;
  #lastBeat = { time: 0, rssBytes: 0 };

  constructor(watch: MonitorOptions) {
    const { memoryLog } = watch;
    this.#watch = watch;
    if (memoryLog) {
      writing(memoryLog, () => {
        mkdirSync(dirname(memoryLog), { recursive: true });
        writeFileSync(memoryLog, `${MEMORY_LOG_COLUMNS}\n`);
      });
    }
    this.#timer = setInterval(() => this.round(), ROUND_MS);
  }

  /** Progress is reported from here on. */
  begin(doneBefore: number, total: number): void {
    this.#amounts = { doneBefore, total };
    this.round();
  }

  /** The work that this run has done so far. */
  get work(): number {
    return this.#watch.sharedProgress.work;
  }

  /** Counts work that the main thread has done. */
  addWork(amount: number): void {
    this.#watch.sharedProgress.addWork(amount);
  }

  /** Begins a stage of another kind, in which `scale` items count as one unit of work. The rate starts anew. */
  beginStage(stage: Progress["stage"], scale: number): void {
    this.stage = stage;
    this.#scale = scale;
    this.#history.length = 0;
    this.round();
  }

  /** The last round leaves its figures in the heartbeat. */
  round(isLast = false): void {
    try {
      const [time, rssBytes] = [performance.now(), process.memoryUsage.rss()];
      const progress = this.#progressAt(time);
      // A jump in memory is noted at once: it may be the last thing that this run can tell.
      if (
        isLast ||
        time - this.#lastBeat.time >= this.#watch.lock.beatMs ||
        rssBytes > 1.05 * this.#lastBeat.rssBytes
      ) {
        this.#watch.lock
          .beat(progress && { ...progress, made: this.#watch.sharedProgress.work })
          .catch(this.#watch.onFailure);
        this.#lastBeat = { time, rssBytes };
      }
      this.#settleCache(time);
      this.#logMemory(time, rssBytes, progress?.fraction ?? 0);
      if (progress) this.#watch.onProgress?.(progress);
      trimHeap();
    } catch (error) {
      this.#watch.onFailure(error);
    }
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  #progressAt(time: number): Progress | undefined {
    if (!this.#amounts) return undefined;
    const { work } = this.#watch.sharedProgress;
    const { doneBefore, total } = this.#amounts;
    if (this.#history.push({ time, work }) > RATE_ROUNDS) this.#history.shift();
    const [since] = this.#history;
    const voxelsPerSecond = time > since.time ? (1000 * (work - since.work)) / (time - since.time) : 0;
    const done = Math.min(total, doneBefore + work);
    const secondsLeft = voxelsPerSecond > 0 ? (total - done) / voxelsPerSecond : undefined;

    return {
      done,
      total,
      fraction: done / total,
      stage: this.stage,
      voxelsPerSecond: this.#scale * voxelsPerSecond,
      secondsLeft,
    };
  }

  /** If the memory is not really there, a long job should die in its first seconds and not in its last hour. */
  #settleCache(time: number): void {
    const cache = sharedCache();
    const from = Math.max(this.#residentCacheBytes, cache.stats().residentBytes);
    const { work } = this.#watch.sharedProgress;
    if (work > 0) this.#workingSince ??= time;
    const isYoung = work < (this.#amounts?.total ?? 0) / 10 && time - (this.#workingSince ?? time) > SETTLE_MS;
    this.#residentCacheBytes = Math.min(cache.capacityBytes, from + (isYoung ? SETTLE_BYTES : 0));
    makeResident(cache.memory, from, this.#residentCacheBytes);
  }

  #logMemory(time: number, rssBytes: number, fraction: number): void {
    const { memoryLog, limitBytes, sharedProgress } = this.#watch;
    if (!memoryLog) return;
    const owners = [this.#residentCacheBytes, heldBytes(), sharedProgress.workerBytes, fetchers.heldBytes];
    const runtime = Math.max(0, rssBytes - owners.reduce((a, b) => a + b));
    const row = [
      ((time - this.#started) / 1000).toFixed(2),
      fraction.toFixed(4),
      rssBytes,
      limitBytes,
      ...owners,
      runtime,
    ];
    writing(memoryLog, () => appendFileSync(memoryLog, `${row.join(",")}\n`));
  }
}

export const MEMORY_LOG_COLUMNS = "seconds,fraction,rss,limit,cache,main,workers,fetchers,runtime";
