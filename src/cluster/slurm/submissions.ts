// The record of what was handed to Slurm, by which a later call finds the jobs and their logs.

import { resolve } from "node:path";
import type { Settings } from "../../fusion/plan/settings.js";
import { FOLDERS, type JobPaths, statePath } from "../../jobs/state/paths.js";
import { readState } from "../../jobs/state/state-files.js";
import { withReader } from "../../storage/io/read.js";
import { storeOf } from "../../storage/io/stores.js";
import { writeWhole } from "../../storage/io/write.js";
import { joinLocation, nameOf } from "../../storage/store/location.js";
import { PARTS_VERSION } from "../parts/table.js";
import { logName, type PartArray, type Request } from "./scripts.js";

const FILE = "submissions.json";
const TAIL_BYTES = 4096;

export interface Submission {
  /** Slurm's id for the job. */
  readonly job: string;
  /** The id of the table that its parts belong to. */
  readonly table: string;
  /** In milliseconds since 1970. */
  readonly at: number;
  /** The id of the user who submitted it. Earlier releases did not record it. */
  readonly user?: number;
  readonly logFolder: string;
  /** The log path that the user chose instead, with Slurm's `%` patterns. */
  readonly logPattern?: string;
  readonly request: Request;
  /** Absent for the job that finishes. */
  readonly array?: PartArray;
}

/** A job, or one task of an array. */
export interface Placed extends Submission {
  readonly task: string;
}

/** Slurm writes logs to files only, and the state of a packed output does not outlive its job. */
export function logFolderOf({ output, paths }: Settings): string {
  if (!storeOf(output).isFileSystem) return resolve(`${nameOf(output)}.logs`);
  return paths.output === output ? statePath(paths, FOLDERS.cluster, "logs") : `${output}.logs`;
}

/** Returns the submissions, oldest first. */
export async function readSubmissions(paths: JobPaths): Promise<Submission[]> {
  const submissions = (await readState(paths, FOLDERS.cluster, FILE))?.submissions;
  return Array.isArray(submissions) ? submissions : [];
}

export async function addSubmission(paths: JobPaths, submission: Submission): Promise<void> {
  const submissions = [...(await readSubmissions(paths)), submission];
  const temporary = statePath(paths, FOLDERS.cluster, `submissions-${process.pid}.tmp`);
  const content = JSON.stringify({ version: PARTS_VERSION, submissions });
  await writeWhole(statePath(paths, FOLDERS.cluster, FILE), temporary, content, true);
}

/** The users whose jobs Slurm is asked for. It is empty if any is unknown. */
export function ownersOf(submissions: readonly Submission[]): number[] {
  const users = submissions.length > 0 ? submissions.map(({ user }) => user) : [process.getuid?.()];
  return users.every((user) => user !== undefined) ? [...new Set(users)] : [];
}

/** The latest array task of each part of a cut. */
export function placedParts(submissions: readonly Submission[], table: string): Map<number, Placed> {
  const placed = new Map<number, Placed>();
  for (const submission of submissions) {
    const { offset = 0, indices = [] } = (submission.table === table && submission.array) || {};
    for (const index of indices) placed.set(offset + index, { ...submission, task: `${submission.job}_${index}` });
  }
  return placed;
}

export function placedFinish(submissions: readonly Submission[]): Placed | undefined {
  const last = submissions.findLast(({ array }) => !array);
  return last && { ...last, task: last.job };
}

/** Returns the path of a job's log, or undefined if its name has a pattern that only Slurm can fill in. */
export function logOf({ logFolder, logPattern, task }: Placed): string | undefined {
  if (logPattern === undefined) return joinLocation(logFolder, logName(task));
  const [job, index] = task.split("_");
  const values: Record<string, string | undefined> = { "%": "%", A: job, a: index, j: index ? undefined : job };
  const isKnown = [...logPattern.matchAll(/%(.)/g)].every(([, sign]) => values[sign] !== undefined);
  return isKnown ? logPattern.replace(/%(.)/g, (_, sign: string) => values[sign] ?? "") : undefined;
}

/** The last lines of a job's log; none if it cannot be read from here. */
export async function readLogTail(placed: Placed): Promise<string[]> {
  const log = logOf(placed);
  if (log === undefined) return [];
  const tail = await withReader(log, (reader) => {
    const length = Math.min(TAIL_BYTES, reader.size);
    return reader.read(reader.size - length, new Uint8Array(length));
  }).catch(() => undefined);
  return Buffer.from(tail ?? [])
    .toString()
    .split("\n")
    .filter((line) => line.trim() !== "");
}
