// A task is finished once its record is in a log. Each line is a CRC-32 in hex, a space and JSON; a line that a crash
// cut short or left as zeros fails its checksum and counts as not written.

import { mapConcurrent } from "../../base/map-concurrent.js";
import { crc32 } from "../../runtime/bytes.js";
import { openAppendLog } from "../../storage/io/append-log.js";
import { linesOf } from "../../storage/io/lines.js";
import { namesIn } from "../../storage/io/read.js";
import { createFile, removeFile } from "../../storage/io/write.js";
import { RangeSet } from "../ranges.js";
import type { JobLock } from "./lock.js";
import { type JobPaths, statePath } from "./paths.js";
import { FILES } from "./state-files.js";

export type FileRecord = readonly [key: string, bytes: number, checksum: number];

/** A kind of job may add fields of its own, which the log keeps. */
export interface TaskRecord {
  readonly task: number;
  /** For tasks that no view touches: how many follow each other from `task` on. */
  readonly untouched?: number;
  /** The files that it stored. Every other file that it owns is empty. */
  readonly files?: readonly FileRecord[];
}

/** Thousands of parts have a small log each, and reading one is mostly waiting for the store. */
const JOBS_AT_ONCE = 16;

function encodeRecord(record: TaskRecord): Uint8Array {
  const json = JSON.stringify(record);
  return new TextEncoder().encode(`${crc32(json).toString(16).padStart(8, "0")} ${json}\n`);
}

function decodeRecord(line: Buffer): TaskRecord | undefined {
  const json = line.subarray(9, -1);
  const isComplete = json.length > 0 && Number.parseInt(line.toString("latin1", 0, 8), 16) === crc32(json);
  return isComplete ? (JSON.parse(json.toString()) as TaskRecord) : undefined;
}

export interface TaskLog {
  append(record: TaskRecord): void;
  /** Resolves once every line is stored. */
  close(): Promise<void>;
}

export function openLog(lock: JobLock): TaskLog {
  const log = openAppendLog(statePath(lock.paths, `run-${lock.id}`));
  return { append: (record) => log.append(encodeRecord(record)), close: log.close };
}

export async function runLogsOf(paths: JobPaths): Promise<string[]> {
  return (await namesIn(paths.state)).filter((name) => /^run-.*\.log$/.test(name));
}

export interface RecordReading {
  /** Whether a record is valid. It is called for many records at once, and a task may have several. */
  readonly check?: (record: TaskRecord, paths: JobPaths, log: string) => Promise<boolean>;
  /**
   * Gets the valid records in turn, and returns whether one counts. It gets no further record of a task that has
   * counted.
   */
  readonly visit?: (record: TaskRecord, paths: JobPaths, line: Uint8Array) => boolean | Promise<boolean>;
}

/**
 * Streams the records in all logs of a job and its parts, and returns the tasks whose records counted. A run that ends
 * meanwhile moves its records to its own common log, and a finish moves them to the job's, so those logs are read last.
 */
export async function readRecords(
  allPaths: readonly JobPaths[],
  { check, visit }: RecordReading = {},
): Promise<RangeSet> {
  const done = new RangeSet();
  let visiting = Promise.resolve();
  const readLog = (paths: JobPaths, name: string): Promise<boolean> =>
    linesOf(statePath(paths, name), async (lines) => {
      const records = lines.map(decodeRecord);
      const isSound = check && (await mapConcurrent(records, async (record) => record && check(record, paths, name)));
      visiting = visiting.then(async () => {
        for (const [n, record] of records.entries()) {
          if (!record || isSound?.[n] === false || done.has(record.task)) continue;
          if (await (visit?.(record, paths, lines[n]) ?? true))
            done.add(record.task, record.task + (record.untouched ?? 1));
        }
      });
      await visiting;
    });
  const readLogsOf = async (paths: JobPaths): Promise<void> => {
    for (const name of [...(await runLogsOf(paths)), FILES.tasks]) await readLog(paths, name);
  };
  for (const some of [allPaths.slice(0, -1), allPaths.slice(-1)]) await mapConcurrent(some, readLogsOf, JOBS_AT_ONCE);
  return done;
}

/**
 * Replaces the logs of a locked job by one log. It holds the records that `keep` accepts, including those of `others`.
 */
export async function compactLogs(
  lock: JobLock,
  keep: (record: TaskRecord) => boolean,
  others: readonly JobPaths[] = [],
): Promise<RangeSet> {
  const { paths } = lock;
  const file = createFile(statePath(paths, FILES.tasks), lock.temporary());
  try {
    const done = await readRecords([...others, paths], {
      async visit(record, _paths, line) {
        if (!keep(record)) return false;
        file.write(line);
        await file.drain();
        return true;
      },
    });
    await file.commit(true);
    await mapConcurrent(await runLogsOf(paths), (name) => removeFile(statePath(paths, name)));
    return done;
  } finally {
    await file.abandon();
  }
}
