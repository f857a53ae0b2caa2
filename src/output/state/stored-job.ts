// The small files of a job's state, as docs/resume.md describes them. They hold no path, so an output can be moved.

import { FuseError } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import type { Box } from "../../geometry/box.js";
import { type JobPaths, STATE_FOLDER, statePath } from "../../jobs/state/paths.js";
import { FILES, readIfThere, readState } from "../../jobs/state/state-files.js";
import { field, isObject, parseObject } from "../../storage/io/json.js";
import { sizeOf } from "../../storage/io/read.js";
import type { DisplayRange } from "../volume/display.js";
import type { Job } from "../volume/job.js";
import type { MissingChunks } from "../volume/missing-chunks.js";

/** Raise it with any change to these files or to the numbering of tasks, and keep reading the older ones. */
export const STATE_VERSION = 2;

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

export async function readStoredJob(paths: JobPaths): Promise<StoredJob | undefined> {
  const path = statePath(paths, FILES.job);
  const text = await readIfThere(path);
  // A job is written before its first record and removed after its last, so records alone mean that it was lost.
  const has = async (name: string): Promise<boolean> => (await sizeOf(statePath(paths, name))) !== undefined;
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

/** Reads the job, and refuses an output that is not ours. */
export async function requireStoredJob(paths: JobPaths): Promise<StoredJob> {
  const stored = await readStoredJob(paths);
  if (stored) return stored;
  throw new FuseError(
    "MISSING_INPUT",
    `${paths.output}: it holds no job (there is no ${STATE_FOLDER}/${FILES.job}). Give the folder that fuse wrote.`,
  );
}

/** Only plain names are returned, so that a damaged list can never point outside the output. */
export async function readOwnedNames(paths: JobPaths): Promise<string[]> {
  const names = (await readState(paths, FILES.owned))?.names;
  const isPlain = (name: unknown): name is string => typeof name === "string" && /^\.?\w[\w.-]*$/.test(name);
  return Array.isArray(names) ? names.filter(isPlain) : [];
}

export async function readTotals(paths: JobPaths): Promise<Totals | undefined> {
  const totals = await readState(paths, FILES.finished);
  return Array.isArray(totals?.ranges) ? (totals as unknown as Totals) : undefined;
}

/** The checksum of a box of the stored array behind a view. The view is named by "time point,setup". */
export interface VoxelCheck {
  readonly view: string;
  readonly box: Box;
  readonly checksum: number;
}

interface VolumeViews {
  readonly setups: readonly number[];
  /** One hash for each setup, joined. */
  readonly hashes: string;
}

export interface Identity {
  readonly numerics: number;
  /** The options that were given. */
  readonly asked: Readonly<Record<string, unknown>>;
  /** The key is "time point,channel". */
  readonly views: Readonly<Record<string, VolumeViews>>;
  /** For a copy, a digest of the sizes and times of the files that it is made from. */
  readonly files?: string;
}
