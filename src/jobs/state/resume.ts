import { FuseError, messageOf } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { localStats } from "../../storage/io/file-system.js";
import { sizeOf } from "../../storage/io/read.js";
import { hasLatency } from "../../storage/io/stores.js";
import { joinLocation } from "../../storage/store/location.js";
import type { RangeSet, Ranges } from "../ranges.js";
import { mayBeUnflushed, problemOfFile } from "./file-check.js";
import type { JobLock } from "./lock.js";
import { type JobPaths, listPartPaths, statePath } from "./paths.js";
import { FILES, readDamagedTasks } from "./state-files.js";
import { type FileRecord, readRecords, type TaskRecord } from "./task-log.js";

/** What the logs of a job and of its parts say, checked against the files. */
export interface Records {
  /** The recorded tasks whose files are all there at their recorded size. */
  readonly done: RangeSet;
  /** How many other tasks are recorded. */
  readonly faulty: number;
  /** Whether a record is valid. A task that was done twice may have one valid and one invalid record. */
  holds(record: TaskRecord): boolean;
  readonly parts: readonly JobPaths[];
}

export async function checkRecords(paths: JobPaths, isPart = false): Promise<Records> {
  const parts = await listPartPaths(paths);
  const allPaths = [...parts, paths];
  const damaged = await readDamagedTasks(allPaths);
  const bytesOf = ({ files = [] }: TaskRecord): number => files.reduce((sum, [, bytes]) => sum + bytes, 0);
  /** By task, the stored bytes that each of its faulty records claims. */
  const faults = new Map<number, number[]>();
  const lanes = hasLatency(paths.output) ? 4 : 1;
  const buffer = new Uint8Array(MIB);
  let reading: Promise<unknown> = Promise.resolve();
  const isIntact = (location: string, file: FileRecord): Promise<boolean> => {
    // The reads share one buffer.
    const problem = reading.then(() => problemOfFile(location, file, buffer));
    reading = problem;
    return problem.then((found) => found === undefined);
  };
  const done = await readRecords(allPaths, {
    async check(record, home, log) {
      const { task, files = [] } = record;
      // A part flushes its files before it moves their records to its common log.
      const isFlushed = log === FILES.tasks && (isPart || home !== paths);
      const logTime = isFlushed || files.length === 0 ? undefined : localStats(statePath(home, log))?.mtimeMs;
      const fits = await mapConcurrent(
        files,
        async (file) => {
          const location = joinLocation(paths.output, file[0]);
          if ((await sizeOf(location)) !== file[1]) return false;
          return !mayBeUnflushed(location, logTime) || isIntact(location, file);
        },
        lanes,
      );
      const isSound = !damaged.has(task) && !fits.includes(false);
      if (!isSound) faults.set(task, [...(faults.get(task) ?? []), bytesOf(record)]);
      return isSound;
    },
  });
  return {
    done,
    faulty: [...faults.keys()].filter((task) => !done.has(task)).length,
    holds: (record) => done.has(record.task) && !faults.get(record.task)?.includes(bytesOf(record)),
    parts,
  };
}

/** Marks these tasks, so that the next run does them again if they are recorded. */
export async function markForRedoing(tasks: Ranges, lock: JobLock): Promise<void> {
  const [marked, done] = [await readDamagedTasks([lock.paths]), await readRecords([lock.paths])];
  for (const [first, end] of tasks) {
    for (const [from, to] of done.ranges(first, end)) for (let task = from; task < to; task++) marked.add(task);
  }
  if (marked.size > 0) await lock.writeState(FILES.damaged, { tasks: [...marked] });
}

/** If an error is about a file that a task of this job stored, marks that task so that the next run does it again. */
async function recordDamageFrom(error: unknown, lock: JobLock): Promise<void> {
  const { paths } = lock;
  const { output } = paths;
  if (!(error instanceof FuseError) || error.code !== "CORRUPT_DATA" || !error.message.startsWith(output)) return;
  const tasks = await readDamagedTasks([paths]);
  await readRecords([paths], {
    visit({ task, files = [] }) {
      if (files.some(([key]) => error.message.startsWith(`${joinLocation(output, key)}:`))) tasks.add(task);
      return true;
    },
  });
  if (tasks.size > 0) await lock.writeState(FILES.damaged, { tasks: [...tasks] });
}

/** What the logs of a job and of its parts say. */
export interface Recorded {
  readonly done: RangeSet;
  readonly damaged: ReadonlySet<number>;
  readonly files: number;
  readonly bytes: number;
}

export async function readProgress(paths: JobPaths): Promise<Recorded> {
  const allPaths = [...(await listPartPaths(paths)), paths];
  const damaged = await readDamagedTasks(allPaths);
  let [files, bytes] = [0, 0];
  const done = await readRecords(allPaths, {
    visit(record) {
      for (const file of record.files ?? []) bytes += file[1];
      files += record.files?.length ?? 0;
      return !damaged.has(record.task);
    },
  });
  return { done, damaged, files, bytes };
}

export async function recordFailure(error: unknown, lock: JobLock): Promise<void> {
  try {
    await lock.writeState(FILES.failure, { message: messageOf(error) });
    await recordDamageFrom(error, lock);
  } catch {
    // The disk may be full, and the failure at hand is the one to report.
  }
}
