// The heartbeats of the runs are the lock: a run writes its own, then looks for others, and gives way to any that is
// alive. That needs no locking from the store.

import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { FuseError } from "../../base/errors.js";
import { namesIn } from "../../storage/io/read.js";
import { makeFolder, overwrite, removeFile, removeTree, writeWhole } from "../../storage/io/write.js";
import { joinLocation } from "../../storage/store/location.js";
import {
  beatMsOf,
  FILE_BEAT_MS,
  type Heartbeat,
  isAliveHere,
  isFresh,
  LEAST_BEATS,
  readHeartbeats,
  SILENCE_MS,
  seemsAlive,
  thisProcess,
} from "./heartbeat.js";
import { type JobPaths, statePath } from "./paths.js";

const HEARTBEAT_LENGTH = 2048;
const LONGEST_PAUSE_MS = 5000;

export type RunLimits = Pick<Heartbeat, "maxMemoryBytes" | "hardLimitBytes" | "schedulerJob" | "deadline">;

/** How a run waits for the lock. Without these options, a run that finds the lock taken is refused. */
export interface WaitOptions {
  /** It is called before each new try. If it returns true, the wait ends without the lock. */
  isNeedless(): Promise<boolean>;
  /** It is called once, when the wait begins. */
  onWait?(holder: Heartbeat): void;
}

export function outputBusy(output: string, { pid, host }: Heartbeat): FuseError {
  const advice = "Wait for it or stop it; `fuse status` shows its progress.";
  return new FuseError("OUTPUT_BUSY", `${output}: another run (process ${pid} on ${host}) is writing it. ${advice}`);
}

export class JobLock {
  readonly id = randomBytes(6).toString("hex");
  readonly paths: JobPaths;
  readonly beatMs: number;
  /** The heartbeats of the runs that died before this one, latest first. */
  dead: readonly Heartbeat[] = [];
  #heartbeat: Heartbeat;
  #hasHeartbeat = false;
  #beating: Promise<void> | undefined;
  #pulse: NodeJS.Timeout | undefined;
  #serial = 0;

  constructor(paths: JobPaths, terms: RunLimits) {
    const now = Date.now();
    this.paths = paths;
    this.beatMs = beatMsOf(paths);
    this.#heartbeat = {
      id: this.id,
      ...thisProcess(),
      ...terms,
      startedAt: now,
      updatedAt: now,
      rssBytes: 0,
      peakBytes: 0,
    };
  }

  get heartbeat(): Heartbeat {
    return this.#heartbeat;
  }

  /** Holds every file of this run that is not yet whole. */
  get temporaryFolder(): string {
    return statePath(this.paths, `run-${this.id}.tmp`);
  }

  temporary(): string {
    return joinLocation(this.temporaryFolder, `main-${this.#serial++}`);
  }

  writeState(name: string, content: object): Promise<void> {
    return writeWhole(statePath(this.paths, name), this.temporary(), JSON.stringify(content), true);
  }

  /** Takes the lock, and removes the leftovers of dead runs. It returns false if `wait.isNeedless` ended the wait. */
  async acquire(signal?: AbortSignal, wait?: WaitOptions): Promise<boolean> {
    for (let round = 0, isTold = false; ; round++) {
      const waitsFor =
        wait && (await readHeartbeats(this.paths)).find((heartbeat) => seemsAlive(heartbeat) && isFresh(heartbeat));
      const holder = waitsFor ?? (await this.#try(signal, wait !== undefined));
      if (!holder) return true;
      const isEstablished = round >= 4 || this.#heartbeat.startedAt - holder.startedAt > FILE_BEAT_MS;
      if (isEstablished && !wait) throw outputBusy(this.paths.output, holder);
      if (isEstablished && !isTold) wait?.onWait?.(holder);
      isTold ||= isEstablished;
      await sleep(20 + Math.min(LONGEST_PAUSE_MS, 100 * (wait ? 1.5 ** round : 1)) * Math.random());
      signal?.throwIfAborted();
      if (await wait?.isNeedless()) return false;
    }
  }

  /** Renews the heartbeat. If the last write is still under way, the new figures go out with the next one. */
  beat(progress?: Heartbeat["progress"]): Promise<void> {
    const rssBytes = process.memoryUsage.rss();
    const peakBytes = Math.max(rssBytes, this.#heartbeat.peakBytes);
    const news = { updatedAt: Date.now(), rssBytes, peakBytes, progress: progress ?? this.#heartbeat.progress };
    this.#heartbeat = { ...this.#heartbeat, ...news };
    this.#beating ??= this.#writeHeartbeat().finally(() => {
      this.#beating = undefined;
    });
    return this.#beating;
  }

  async release(): Promise<void> {
    clearInterval(this.#pulse);
    await this.#beating?.catch(() => {});
    this.#hasHeartbeat = false;
    await removeTree(this.temporaryFolder);
    await removeFile(statePath(this.paths, `run-${this.id}.json`));
  }

  /** Returns the heartbeat of the run that is in the way, if any. */
  async #try(signal: AbortSignal | undefined, passesStalled: boolean): Promise<Heartbeat | undefined> {
    await makeFolder(this.temporaryFolder);
    // The heartbeat is written before the others are read. So of two runs that start together, at least one sees the
    // other.
    await this.beat().catch(() => {});
    const others = (await readHeartbeats(this.paths)).filter(({ id }) => id !== this.id);
    // Tasks can be done twice without harm, so a run that can wait does not wait for one that is suspended or hangs.
    const stalled = others.filter((heartbeat) => passesStalled && isAliveHere(heartbeat) && !isFresh(heartbeat));
    const rest = others.filter((heartbeat) => !stalled.includes(heartbeat));
    const alive = await this.#findAlive(rest, signal);
    if (alive) {
      await this.release();
      return alive;
    }
    await this.#sweep([this.id, ...stalled.map(({ id }) => id)]);
    if (!this.#hasHeartbeat) {
      // On a full disk the heartbeat fits only once the leftovers are gone.
      await this.beat();
      return this.#try(signal, passesStalled).finally(() => {
        this.dead = rest;
      });
    }
    this.dead = rest;
    // A beat that fails is no reason to stop: whatever is wrong with the store shows in the work itself.
    const isDue = (): boolean => Date.now() - this.#heartbeat.updatedAt >= this.beatMs;
    this.#pulse = setInterval(() => isDue() && this.beat().catch(() => {}), this.beatMs / 2).unref();
    return undefined;
  }

  async #writeHeartbeat(): Promise<void> {
    const path = statePath(this.paths, `run-${this.id}.json`);
    const text = JSON.stringify(this.#heartbeat).padEnd(HEARTBEAT_LENGTH);
    if (this.#hasHeartbeat) await overwrite(path, this.temporary(), text);
    else await writeWhole(path, this.temporary(), text);
    this.#hasHeartbeat = true;
  }

  async #findAlive(others: readonly Heartbeat[], signal?: AbortSignal): Promise<Heartbeat | undefined> {
    const [near, far] = [others.find(isAliveHere), others.filter((heartbeat) => isAliveHere(heartbeat) === undefined)];
    if (near || far.length === 0) return near;
    const silentIn = Math.min(SILENCE_MS, far[0].updatedAt + SILENCE_MS - Date.now());
    const until = Date.now() + Math.max(LEAST_BEATS * this.beatMs, silentIn);
    while (Date.now() < until) {
      await sleep(this.beatMs / 4);
      signal?.throwIfAborted();
      await this.beat().catch(() => {});
      const heartbeats = (await readHeartbeats(this.paths)).filter(({ id }) => id !== this.id);
      const moved = heartbeats.find((now) => far.some((old) => old.id === now.id && old.updatedAt !== now.updatedAt));
      if (moved || heartbeats.length === 0) return moved;
    }
    return undefined;
  }

  /**
   * Removes the heartbeats and temporary files of other runs. One that is only just starting finds this run, and gives
   * way.
   */
  async #sweep(spared: readonly string[]): Promise<void> {
    for (const name of await namesIn(this.paths.state)) {
      if (/^run-.*\.(json|tmp)$/.test(name) && !spared.some((id) => name.includes(id)))
        await removeTree(statePath(this.paths, name));
    }
  }
}
