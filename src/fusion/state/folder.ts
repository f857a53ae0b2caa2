// The small files of a job's state, as docs/resume.md describes them. They hold no path, so an output can be moved.

import { FuseError } from "../../base/errors.js";
import { MIB, quote } from "../../base/format.js";
import { overlapped } from "../../base/overlap.js";
import { field, isObject, type JsonObject } from "../../storage/json.js";
import { readAll, sizeOf } from "../../storage/store.js";
import type { Job } from "../job.js";
import type { DisplayRange } from "../output/display.js";
import type { VoxelCheck } from "../sample/fingerprint.js";
import type { MissingChunks } from "../sample/missing-chunks.js";
import type { Identity } from "./identity.js";
import { type Site, STATE_FOLDER, statePath } from "./site.js";

const MAX_TEXT_BYTES = 500 * MIB;
/** Raise it with any change to these files or to the numbering of tasks, and keep reading the older ones. */
export const STATE_VERSION = 2;

export const FILES = {
  /** The names in the output that we wrote, and may therefore remove. */
  owned: "owned.json",
  job: "job.json",
  /** The records of runs that have ended. */
  tasks: "tasks.log",
  /** There once the metadata is published. */
  finished: "finished.json",
  /** Tasks in which `verify` found a fault. */
  damaged: "damaged.json",
  /** Why the last run stopped, if it failed. */
  failure: "failure.json",
  /** How the job is cut, for as long as its parts may run. */
  parts: "parts.json",
  /** In a TIFF series, the job that its planes are from. */
  series: "series.json",
  /** In the partial, the packed files in which `verify` found a fault. */
  repack: "repack.json",
  /** In the partial, there once the output is packed and the job may go before its records. */
  packed: "packed.json",
} as const;

export interface StoredJob {
  readonly version: number;
  readonly identity: Identity;
  readonly job: Job;
  /** Checksums of a sample of the input. A job of version 1 gets them when it is continued. */
  readonly fingerprint?: readonly VoxelCheck[];
}

/** A stored job as text for comparing, without the fingerprint, which may be completed later. */
export function textOfJob(stored: StoredJob | undefined): string {
  return stored ? JSON.stringify({ ...stored, fingerprint: undefined }) : "";
}

export interface Totals {
  readonly files: number;
  readonly bytes: number;
  readonly clipped: number;
  readonly ranges: readonly DisplayRange[];
  readonly missing?: MissingChunks;
}

/** A file's text, or undefined if it does not exist. */
export async function readIfThere(location: string): Promise<string | undefined> {
  const bytes = await readAll(location, MAX_TEXT_BYTES);
  return bytes && Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString();
}

/** Undefined for text that a crash cut short. */
export function parseObject(text: string | undefined): JsonObject | undefined {
  try {
    const value: unknown = JSON.parse(text ?? "");
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

export async function readState(site: Site, ...names: string[]): Promise<JsonObject | undefined> {
  return parseObject(await readIfThere(statePath(site, ...names)));
}

export async function readStoredJob(site: Site): Promise<StoredJob | undefined> {
  const path = statePath(site, FILES.job);
  const text = await readIfThere(path);
  // A job is written before its first record and removed after its last, so records alone mean that it was lost.
  const has = async (name: string): Promise<boolean> => (await sizeOf(statePath(site, name))) !== undefined;
  if (text === undefined && (!(await has(FILES.tasks)) || (await has(FILES.packed)))) return undefined;
  return checkStoredJob(path, parseObject(text));
}

export function checkStoredJob(path: string, found: unknown): StoredJob {
  const stored = isObject(found) ? found : undefined;
  if (typeof stored?.version === "number" && stored.version > STATE_VERSION) {
    const problem = `it has version ${quote(stored.version)}, and this volfuse reads up to ${STATE_VERSION}`;
    throw new FuseError("BAD_STATE", `${path}: ${problem}. Upgrade volfuse, or start again with --overwrite.`);
  }
  const lists = ["levels", "stages", "channels", "timepoints"].map((name) => field(stored?.job, name));
  if (
    (stored?.version !== 1 && stored?.version !== STATE_VERSION) ||
    !isObject(stored.identity) ||
    !lists.every(Array.isArray)
  ) {
    throw new FuseError(
      "BAD_STATE",
      `${path}: it is missing or damaged, so the job cannot be continued. Start again with --overwrite.`,
    );
  }
  return stored as unknown as StoredJob;
}

/** For commands that only make sense on an output of ours. */
export async function requireStoredJob(site: Site): Promise<StoredJob> {
  const stored = await readStoredJob(site);
  if (stored) return stored;
  throw new FuseError(
    "MISSING_INPUT",
    `${site.output}: it holds no job (there is no ${STATE_FOLDER}/${FILES.job}). Give the folder that fuse wrote.`,
  );
}

/** Plain names only, so that a damaged list can never point outside the output. */
export async function readOwnedNames(site: Site): Promise<string[]> {
  const names = (await readState(site, FILES.owned))?.names;
  const isPlain = (name: unknown): name is string => typeof name === "string" && /^\.?\w[\w.-]*$/.test(name);
  return Array.isArray(names) ? names.filter(isPlain) : [];
}

export async function readDamagedTasks(sites: readonly Site[]): Promise<Set<number>> {
  const lists = await overlapped(sites, async (site) => (await readState(site, FILES.damaged))?.tasks);
  return new Set(lists.filter(Array.isArray).flat());
}

export async function readTotals(site: Site): Promise<Totals | undefined> {
  const totals = await readState(site, FILES.finished);
  return Array.isArray(totals?.ranges) ? (totals as unknown as Totals) : undefined;
}
