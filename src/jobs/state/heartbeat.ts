// Each run keeps a heartbeat file in its job's state, which says which process it is and how it is doing.

import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf } from "../../base/errors.js";
import { formatBytes } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { namesIn } from "../../storage/io/read.js";
import { hasLatency } from "../../storage/io/stores.js";
import type { Progress } from "../context.js";
import type { JobPaths } from "./paths.js";
import { readState } from "./state-files.js";

export interface Heartbeat {
  readonly id: string;
  readonly host: string;
  readonly pid: number;
  /** It is equal for processes that can see each other by pid. */
  readonly pidSpace: string;
  /** When the process began, by the kernel's count, which tells it from a later one with its pid. */
  readonly birth?: string;
  /** In milliseconds since 1970. */
  readonly startedAt: number;
  readonly updatedAt: number;
  readonly rssBytes: number;
  readonly peakBytes: number;
  readonly maxMemoryBytes: number;
  /** What the cgroup or the scheduler allows. */
  readonly hardLimitBytes?: number;
  /** The progress, with the work that this run has done itself. */
  readonly progress?: Progress & { readonly made?: number };
  /** The scheduler's name for the job that it runs in, and when that will be ended. */
  readonly schedulerJob?: string;
  readonly deadline?: number;
}

/** A run on another machine counts as dead once its heartbeat has not changed for this long. */
export const SILENCE_MS = 20_000;
const NEAR_LIMIT = 0.8;
export const FILE_BEAT_MS = 1000;
/** In a bucket each beat is a paid request. */
const BUCKET_BEAT_MS = 5000;
/** The clocks of two machines may differ, so even an old heartbeat is watched for a few beats. */
export const LEAST_BEATS = 3;

export function beatMsOf(paths: JobPaths): number {
  return hasLatency(paths.state) ? BUCKET_BEAT_MS : FILE_BEAT_MS;
}

function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function pidSpace(): string {
  const boot = attempt(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim());
  return [hostname(), boot, attempt(() => readlinkSync("/proc/self/ns/pid"))].join(" ");
}

function processState(pid: number): { state: string; birth: string } | undefined {
  const fields = attempt(() =>
    readFileSync(`/proc/${pid}/stat`, "utf8")
      .replace(/^.*\) /s, "")
      .split(" "),
  );
  return fields && { state: fields[0], birth: fields[19] };
}

/** Returns undefined where only the run's heartbeat can tell, as for a run on another machine. */
export function isAliveHere(heartbeat: Heartbeat): boolean | undefined {
  if (heartbeat.pidSpace !== pidSpace()) return undefined;
  const found = processState(heartbeat.pid);
  if (found) return found.birth === heartbeat.birth && !"ZX".includes(found.state);
  try {
    process.kill(heartbeat.pid, 0);
  } catch (error) {
    if (codeOf(error) !== "EPERM") return false;
  }
  // Without /proc, a process with that id may be a later one.
  return isFresh(heartbeat) || undefined;
}

/** Judges without waiting for a beat, and so trusts the clocks of both machines. */
export function seemsAlive(heartbeat: Heartbeat): boolean {
  return isAliveHere(heartbeat) ?? isFresh(heartbeat);
}

export function isFresh({ updatedAt }: Heartbeat): boolean {
  return Date.now() - updatedAt < SILENCE_MS;
}

export function thisProcess(): Pick<Heartbeat, "host" | "pid" | "pidSpace" | "birth"> {
  return { host: hostname(), pid: process.pid, pidSpace: pidSpace(), birth: processState(process.pid)?.birth };
}

/** Returns the heartbeats, latest first. One that is caught while it is being rewritten is read again. */
export async function readHeartbeats(paths: JobPaths): Promise<Heartbeat[]> {
  const names = (await namesIn(paths.state)).filter((name) => /^run-.*\.json$/.test(name));
  const read = await mapConcurrent(names, async (name) => (await readState(paths, name)) ?? readState(paths, name));
  const heartbeats = read.filter((heartbeat) => typeof heartbeat?.pid === "number") as unknown as Heartbeat[];
  return heartbeats.sort((a, b) => b.updatedAt - a.updatedAt);
}

/**
 * Watches a heartbeat that looks old. If it changes, the run is alive and its clock is behind. It is then returned
 * with its times by this machine's clock.
 */
export async function correctClock(paths: JobPaths, heartbeat: Heartbeat): Promise<Heartbeat> {
  if (isFresh(heartbeat) || isAliveHere(heartbeat) !== undefined) return heartbeat;
  for (let beat = 0; beat < LEAST_BEATS; beat++) {
    await sleep(beatMsOf(paths));
    const now = (await readHeartbeats(paths)).find(({ id }) => id === heartbeat.id);
    if (!now || now.updatedAt === heartbeat.updatedAt) continue;
    const lag = Date.now() - now.updatedAt;
    return {
      ...now,
      startedAt: now.startedAt + lag,
      updatedAt: now.updatedAt + lag,
      deadline: now.deadline && now.deadline + lag,
    };
  }
  return heartbeat;
}

/** Finds a run that is alive, whatever its clock says. `known` has the heartbeats of each job, if they were read. */
export async function findLiveRun(
  allPaths: readonly JobPaths[],
  known?: readonly Heartbeat[][],
): Promise<Heartbeat | undefined> {
  const found = known ?? (await mapConcurrent(allPaths, readHeartbeats));
  const watch = (): Promise<Heartbeat[]> =>
    Promise.all(found.flatMap((heartbeats, i) => heartbeats.map((heartbeat) => correctClock(allPaths[i], heartbeat))));
  return found.flat().find(seemsAlive) ?? (await watch()).find(seemsAlive);
}

/** The limit that a run had come near, if any. */
export function approachedLimit({ peakBytes, maxMemoryBytes, hardLimitBytes }: Heartbeat): number | undefined {
  return [hardLimitBytes, maxMemoryBytes].find((limit) => limit !== undefined && peakBytes >= NEAR_LIMIT * limit);
}

/** Describes a run that ended without removing its heartbeat. */
export function describeKilledRun(heartbeat: Heartbeat): string {
  const { pid, host, updatedAt, rssBytes, peakBytes, maxMemoryBytes, hardLimitBytes } = heartbeat;
  const facts = `The last run (process ${pid} on ${host}) was killed after ${formatTime(updatedAt)}, when it held ${formatBytes(rssBytes)} of memory (peak ${formatBytes(peakBytes)})`;
  const limit = approachedLimit(heartbeat);
  if (limit === undefined) return `${facts}, well under its limit of ${formatBytes(maxMemoryBytes)}.`;
  const whose = limit === hardLimitBytes ? "the system's" : "its";
  return `${facts}. That is near ${whose} limit of ${formatBytes(limit)}, which is the likely cause: give the job more memory, or a lower --max-memory.`;
}

export function formatTime(milliseconds: number): string {
  return new Date(milliseconds).toISOString().replace(/\.\d+/, "");
}
