// Bringing an output to a state from which tasks can run: begun anew, or with a true list of what is done.

import { FuseError } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { overlapped } from "../../base/overlap.js";
import { boxOfSize, intersect } from "../../geometry/box.js";
import { cellsUnder, rasterOrder } from "../../geometry/cells.js";
import { isRemote, within } from "../../storage/location.js";
import { isLink, kindAt, localFileState, namesIn, sizeOf } from "../../storage/store.js";
import { removeFile, removeTree } from "../../storage/writes.js";
import type { Job } from "../job.js";
import { xmlPathOf } from "../output/bdv-xml.js";
import { CONTAINERS } from "../output/formats.js";
import type { MissingChunks } from "../sample/missing-chunks.js";
import { MissingChunkTally } from "../sample/missing-chunks.js";
import { stagesOf, stepsBetween, taskCount } from "../tasks.js";
import { faultyDocuments, isOurXml, namesWrittenBy, publicationOf, withdraw, writeDocuments } from "./documents.js";
import { mayBeUnflushed, problemOfFile } from "./file-check.js";
import { FILES, readDamagedTasks, readOwnedNames, readTotals, type StoredJob } from "./folder.js";
import { isLitter } from "./guard.js";
import type { Runs } from "./range-set.js";
import { RangeSet } from "./range-set.js";
import type { Run } from "./runs.js";
import { FOLDERS, partSitesOf, type Site, statePath } from "./site.js";
import type { FileRecord } from "./task-log.js";
import { compactLogs, readRecords, runLogsOf, type TaskRecord } from "./task-log.js";

/** The table goes first: without it no part starts. */
async function removeParts(site: Site): Promise<void> {
  await removeFile(statePath(site, FILES.parts));
  await removeTree(statePath(site, FOLDERS.parts));
}

/** The names that jobs give to metadata, and to the folders and files of levels and blocks. */
const METADATA_NAME = /^(attributes\.json|zarr\.json|\.z(array|attrs|group))$/;
const LAYOUT_NAME = /^(c|s?\d+|timepoint\d+)$/;

/** Removes a folder that a job wrote, but for what somebody has added to it, such as a group with a segmentation. */
async function removeWritten(location: string, signal: AbortSignal | undefined): Promise<void> {
  const names = isLink(location) || (await kindAt(location)) !== "folder" ? undefined : await namesIn(location);
  if (!names) return removeTree(location, signal);
  for (const name of names) {
    // A bucket has no folders to look into cheaply, and nobody puts a group among the blocks of an array there.
    const isBlocks = isRemote(location) && /^(c|\d+)$/.test(name);
    if (isBlocks || METADATA_NAME.test(name) || isLitter(name)) await removeTree(within(location, name), signal);
    else if (LAYOUT_NAME.test(name)) await removeWritten(within(location, name), signal);
  }
  if ((await namesIn(location)).length === 0) await removeTree(location, signal);
}

/** Removes a job and what it wrote. A kill at any point leaves a folder that is still ours. */
export async function clearJob(site: Site, signal?: AbortSignal): Promise<void> {
  const { output } = site;
  const owned = await readOwnedNames(site);
  const xml = xmlPathOf(output);
  if (owned.some((name) => name.startsWith("setup")) && (await isOurXml(xml))) await removeFile(xml);
  // Metadata first, so that the old image never opens with blocks missing; and the job before its blocks.
  const isMetadata = (name: string): boolean => name.includes(".");
  for (const name of owned.filter(isMetadata)) await removeTree(within(output, name));
  await removeParts(site);
  await removeTree(statePath(site, FOLDERS.cluster));
  for (const name of [FILES.finished, FILES.damaged, FILES.tasks, ...(await runLogsOf(site)), FILES.job, FILES.packed])
    await removeFile(statePath(site, name));
  for (const name of owned) await removeWritten(within(output, name), signal);
}

/** Records a new job in the place of any earlier one. */
export async function beginJob(stored: StoredJob, run: Run, signal?: AbortSignal): Promise<void> {
  await clearJob(run.site, signal);
  await run.writeState(FILES.owned, { names: namesWrittenBy(run.site.output, stored.job) });
  await run.writeState(FILES.job, stored);
}

/** Writes the array metadata that is not there yet. */
export async function ensureSkeleton(job: Job, run: Run): Promise<void> {
  const { output } = run.site;
  const lacking = await faultyDocuments(output, CONTAINERS[job.format].skeleton(job));
  await writeDocuments(output, lacking, () => run.temporary());
}

/** What the logs of a site and of its parts say, checked against the files. */
export interface Records {
  /** The recorded tasks whose files are all there at their recorded size. */
  readonly done: RangeSet;
  /** How many other tasks are recorded. */
  readonly faulty: number;
  /** Whether a record is one of those that hold. A task that was done twice may have one that does and one that does not. */
  holds(record: TaskRecord): boolean;
  readonly parts: readonly Site[];
}

export async function checkRecords(site: Site, isPart = false): Promise<Records> {
  const parts = await partSitesOf(site);
  const sites = [...parts, site];
  const damaged = await readDamagedTasks(sites);
  const bytesOf = ({ files = [] }: TaskRecord): number => files.reduce((sum, [, bytes]) => sum + bytes, 0);
  /** By task, the stored bytes that each of its faulty records claims. */
  const faults = new Map<number, number[]>();
  const lanes = isRemote(site.output) ? 4 : 1;
  const buffer = new Uint8Array(MIB);
  let reading: Promise<unknown> = Promise.resolve();
  const isIntact = (location: string, file: FileRecord): Promise<boolean> => {
    // The reads share one buffer.
    const problem = reading.then(() => problemOfFile(location, file, buffer));
    reading = problem;
    return problem.then((found) => found === undefined);
  };
  const done = await readRecords(sites, {
    async check(record, home, log) {
      const { task, files = [] } = record;
      // A part flushes its files before it moves their records to its common log.
      const isFlushed = log === FILES.tasks && (isPart || home !== site);
      const logTime = isFlushed || files.length === 0 ? undefined : localFileState(statePath(home, log))?.modifiedMs;
      const fits = await overlapped(
        files,
        async (file) => {
          const location = within(site.output, file[0]);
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

/** The tasks that were made from ones which must be done again, and may have taken in their damage. */
function dependentsOfUndone(job: Job, done: RangeSet): RangeSet {
  const stale = new RangeSet();
  const stages = stagesOf(job);
  for (const [i, upper] of stages.entries()) {
    const lower = stages[i - 1];
    if (!lower || done.count(upper.start, stages[stages.length - 1].end) === 0) continue;
    const steps = stepsBetween(job, job.stages[i - 1].firstLevel, job.stages[i].firstLevel);
    for (const [from, to] of [...done.runs(lower.start, lower.end, false), ...stale.runs(lower.start, lower.end)]) {
      for (let index = from; index < to; index++) {
        const { volume, box } = lower.at(index);
        const above = intersect(cellsUnder(box, steps), boxOfSize(upper.size));
        for (const cell of above ? rasterOrder(cellsUnder(above, upper.taskSize)) : [])
          stale.add(upper.indexOf(volume, cell));
      }
    }
  }
  return stale;
}

/** Gathers the records that still hold into one log, forgets the others, and returns the tasks that are done. */
export async function resumeJob(job: Job, { done: sound, holds, parts }: Records, run: Run): Promise<RangeSet> {
  const { site } = run;
  const stale = dependentsOfUndone(job, sound);
  if (sound.runs(0, taskCount(job), false).length > 0) {
    await removeFile(statePath(site, FILES.finished));
    await withdraw(site.output, job);
  }
  const isValid = (record: TaskRecord): boolean =>
    holds(record) && (record.untouched !== undefined || !stale.has(record.task));
  const done = await compactLogs(run, isValid, parts);
  await removeParts(site);
  await removeFile(statePath(site, FILES.damaged));
  return done;
}

/** Has the next run do these tasks again, if they are recorded. */
export async function markForRedoing(tasks: Runs, run: Run): Promise<void> {
  const [marked, done] = [await readDamagedTasks([run.site]), await readRecords([run.site])];
  for (const [first, end] of tasks) {
    for (const [from, to] of done.runs(first, end)) for (let task = from; task < to; task++) marked.add(task);
  }
  if (marked.size > 0) await run.writeState(FILES.damaged, { tasks: [...marked] });
}

/** Whether an output is finished, whole and tidy. It only reads, so a read-only output passes too. */
export async function isWhole(site: Site, job: Job): Promise<boolean> {
  const isUntidy = (name: string): boolean => name === FILES.damaged || name.startsWith("run-");
  if (!(await readTotals(site)) || (await namesIn(site.state)).some(isUntidy)) return false;
  const documents = [...CONTAINERS[job.format].skeleton(job), ...publicationOf(site.output, job)];
  if ((await faultyDocuments(site.output, documents)).length > 0) return false;
  return (await checkRecords(site)).done.count(0, taskCount(job)) === taskCount(job);
}

/** The chunks that the tasks which are done have read as zeros. */
export async function readMissingChunks(site: Site): Promise<MissingChunks | undefined> {
  const totals = await readTotals(site);
  if (totals) return totals.missing;
  const tally = new MissingChunkTally();
  await readRecords([...(await partSitesOf(site)), site], {
    visit({ missing }) {
      tally.add(missing);
      return true;
    },
  });
  return tally.summary();
}

/** If an error is about a file that a task of this job stored, has the next run do that task again. */
export async function noteDamageFrom(error: unknown, run: Run): Promise<void> {
  const { site } = run;
  const { output } = site;
  if (!(error instanceof FuseError) || error.code !== "CORRUPT_DATA" || !error.message.startsWith(output)) return;
  const tasks = await readDamagedTasks([site]);
  await readRecords([site], {
    visit({ task, files = [] }) {
      if (files.some(([key]) => error.message.startsWith(`${within(output, key)}:`))) tasks.add(task);
      return true;
    },
  });
  if (tasks.size > 0) await run.writeState(FILES.damaged, { tasks: [...tasks] });
}
