// The table that says how a job is cut into parts, and the report of each part's last run.

import { FuseError, type PackedError } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import { countOf, type RangeSet, type Ranges } from "../../jobs/ranges.js";
import type { Heartbeat } from "../../jobs/state/heartbeat.js";
import { type JobPaths, statePath } from "../../jobs/state/paths.js";
import { FILES, readIfThere, readState } from "../../jobs/state/state-files.js";
import { parseObject } from "../../storage/io/json.js";
import type { Share } from "./cut.js";

/**
 * The version of the files that describe parts. Raise it with any change to them or to `InputView`, and keep reading
 * the older ones.
 */
export const PARTS_VERSION = 2;
export const REPORT_FILE = "report.json";

export interface StoredShare extends Share {
  /** The byte ranges of the share's views in views.jsonl. */
  readonly viewBytes: Ranges;
}

export interface Table {
  readonly version: number;
  /** A random id that changes whenever the job is cut again. */
  readonly id: string;
  /** A digest of the job and of its input's location. */
  readonly fingerprint: string;
  readonly parts: number;
  /** Whether runs before this cut may have left files. */
  readonly isResumed: boolean;
  /** The shares of the first parts. Any further parts have nothing to do. */
  readonly shares: readonly StoredShare[];
}

/** How a part's last run ended. A run that is killed writes no report. */
export interface Report {
  readonly note: Heartbeat;
  readonly workers?: number;
  /** The peak that its budget allowed for. A limit as low as the real peak may be refused. */
  readonly plannedBytes?: number;
  readonly error?: Pick<PackedError, "message"> & { readonly code: PackedError["code"] | "STOPPED" };
}

/** Undefined if the job is not cut into parts, or no longer. */
export async function readTable(paths: JobPaths): Promise<Table | undefined> {
  const path = statePath(paths, FILES.parts);
  const text = await readIfThere(path);
  if (text === undefined) return undefined;
  const table = parseObject(text);
  if ((table?.version === 1 || table?.version === PARTS_VERSION) && Array.isArray(table.shares))
    return table as unknown as Table;
  const problem =
    typeof table?.version === "number" && table.version > PARTS_VERSION
      ? `it has version ${quote(table.version)}, and this volfuse reads up to ${PARTS_VERSION}. Upgrade volfuse`
      : "it is damaged. Delete it, and run the job's `fuse init` or `fuse submit` again";
  throw new FuseError("BAD_STATE", `${path}: ${problem}.`);
}

export async function readReport(part: JobPaths): Promise<Report | undefined> {
  const report = await readState(part, REPORT_FILE);
  return report?.note ? (report as unknown as Report) : undefined;
}

export function tasksDone({ tasks }: Share, done: RangeSet): number {
  return tasks.reduce((sum, [from, to]) => sum + done.count(from, to), 0);
}

export function unfinishedParts(shares: readonly Share[], done: RangeSet): number[] {
  return shares.flatMap((share, part) => (tasksDone(share, done) < countOf(share.tasks) ? [part] : []));
}
