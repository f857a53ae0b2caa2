// The main thread's rounds during a run: progress, the run's note, and the memory log.

import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { MIB } from "../../base/format.js";
import { heldBytes, trimHeap } from "../../base/garbage.js";
import { makeResident } from "../../loader/cache/pages.js";
import { pool as fetchers, sharedCache } from "../../loader/fetch/fetchers.js";
import { writing } from "../../storage/files.js";
import type { Progress } from "../options.js";
import { PACKED_PER_FUSED } from "../output/packed.js";
import type { Run } from "../state/runs.js";
import { MEMORY_LOG_COLUMNS } from "../state/side-files.js";
import type { Board } from "./board.js";

const ROUND_MS = 200;
/** The rate is that of the last minute. */
const RATE_ROUNDS = 60_000 / ROUND_MS;
/** A job that is still young after this long takes its cache, by so much a round, before it has filled it. */
const SETTLE_MS = 1000;
const SETTLE_BYTES = 32 * MIB;

export interface Watch {
  readonly run: Run;
  readonly board: Board;
  readonly limitBytes: number;
  readonly memoryLog?: string;
  readonly onProgress?: (progress: Progress) => void;
  /** Hears of a failure in a round, the callback's included. */
  readonly onFailure: (error: unknown) => void;
}

export class Monitor {
  stage: Progress["stage"] = "fusion";
  readonly #watch: Watch;
  readonly #timer: NodeJS.Timeout;
  readonly #started = performance.now();
  readonly #history: { time: number; voxels: number }[] = [];
  #work: { readonly doneBefore: number; readonly total: number } | undefined;
  #residentCacheBytes = 0;
  #workingSince: number | undefined;
  #lastBeat = { time: 0, rssBytes: 0 };

  constructor(watch: Watch) {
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
    this.#work = { doneBefore, total };
    this.round();
  }

  /** The rate starts anew, as the work is of another kind. */
  beginPacking(): void {
    this.stage = "packing";
    this.#history.length = 0;
    this.round();
  }

  /** The last round leaves its figures in the note. */
  round(isLast = false): void {
    try {
      const [time, rssBytes] = [performance.now(), process.memoryUsage.rss()];
      const progress = this.#progressAt(time);
      // A jump in memory is noted at once: it may be the last thing that this run can tell.
      if (isLast || time - this.#lastBeat.time >= this.#watch.run.beatMs || rssBytes > 1.05 * this.#lastBeat.rssBytes) {
        this.#watch.run.beat(progress && { ...progress, made: this.#watch.board.voxels }).catch(this.#watch.onFailure);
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
    if (!this.#work) return undefined;
    const { voxels } = this.#watch.board;
    const { doneBefore, total } = this.#work;
    if (this.#history.push({ time, voxels }) > RATE_ROUNDS) this.#history.shift();
    const [since] = this.#history;
    const voxelsPerSecond = time > since.time ? (1000 * (voxels - since.voxels)) / (time - since.time) : 0;
    const done = Math.min(total, doneBefore + voxels);
    const secondsLeft = voxelsPerSecond > 0 ? (total - done) / voxelsPerSecond : undefined;
    const scale = this.stage === "packing" ? PACKED_PER_FUSED : 1;
    return {
      done,
      total,
      fraction: done / total,
      stage: this.stage,
      voxelsPerSecond: scale * voxelsPerSecond,
      secondsLeft,
    };
  }

  /** If the memory is not really there, a long job should die in its first seconds and not in its last hour. */
  #settleCache(time: number): void {
    const cache = sharedCache();
    const from = Math.max(this.#residentCacheBytes, cache.stats().residentBytes);
    const { voxels } = this.#watch.board;
    if (voxels > 0) this.#workingSince ??= time;
    const isYoung = voxels < (this.#work?.total ?? 0) / 10 && time - (this.#workingSince ?? time) > SETTLE_MS;
    this.#residentCacheBytes = Math.min(cache.capacityBytes, from + (isYoung ? SETTLE_BYTES : 0));
    makeResident(cache.memory, from, this.#residentCacheBytes);
  }

  #logMemory(time: number, rssBytes: number, fraction: number): void {
    const { memoryLog, limitBytes, board } = this.#watch;
    if (!memoryLog) return;
    const owners = [this.#residentCacheBytes, heldBytes(), board.workerBytes, fetchers.heldBytes];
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
