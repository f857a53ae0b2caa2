// Brings an output to a state from which tasks can run: begun anew, or with a true list of what is done.

import { boxOfSize, intersect } from "../../geometry/box.js";
import { cellsUnder, rasterOrder } from "../../geometry/cells.js";
import { RangeSet } from "../../jobs/ranges.js";
import type { JobLock } from "../../jobs/state/lock.js";
import { FOLDERS, type JobPaths, listPartPaths, statePath } from "../../jobs/state/paths.js";
import { checkRecords, type Records } from "../../jobs/state/resume.js";
import { FILES } from "../../jobs/state/state-files.js";
import { compactLogs, readRecords, runLogsOf, type TaskRecord } from "../../jobs/state/task-log.js";
import { isLink } from "../../storage/io/file-system.js";
import { kindAt, namesIn } from "../../storage/io/read.js";
import { hasLatency } from "../../storage/io/stores.js";
import { removeFile, removeTree } from "../../storage/io/write.js";
import { joinLocation } from "../../storage/store/location.js";
import { outputFormat } from "../formats/table.js";
import type { Job } from "../volume/job.js";
import { type MissingChunks, MissingChunkTally } from "../volume/missing-chunks.js";
import { stagesOf, stepsBetween, taskCount, type VolumeRecord } from "../volume/tasks.js";
import { xmlPathOf } from "../xml/fused-project.js";
import { isSystemFile } from "./guard.js";
import {
  faultyDocuments,
  imageMetadataOf,
  isOurXml,
  namesWrittenBy,
  removePublishedMetadata,
  writeDocuments,
} from "./metadata.js";
import { readOwnedNames, readTotals, type StoredJob } from "./stored-job.js";

/** The table goes first: without it no part starts. */
async function removeParts(paths: JobPaths): Promise<void> {
  await removeFile(statePath(paths, FILES.parts));
  await removeTree(statePath(paths, FOLDERS.parts));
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
    const isBlocks = hasLatency(location) && /^(c|\d+)$/.test(name);
    if (isBlocks || METADATA_NAME.test(name) || isSystemFile(name))
      await removeTree(joinLocation(location, name), signal);
    else if (LAYOUT_NAME.test(name)) await removeWritten(joinLocation(location, name), signal);
  }
  if ((await namesIn(location)).length === 0) await removeTree(location, signal);
}

/** Removes a job and what it wrote. A kill at any point leaves a folder that is still ours. */
export async function clearJob(paths: JobPaths, signal?: AbortSignal): Promise<void> {
  const { output } = paths;
  const owned = await readOwnedNames(paths);
  const xml = xmlPathOf(output);
  if (owned.some((name) => name.startsWith("setup")) && (await isOurXml(xml))) await removeFile(xml);
  // The metadata goes first, so that the old image never opens with blocks missing. The job also goes before its
  // blocks.
  const isMetadata = (name: string): boolean => name.includes(".");
  for (const name of owned.filter(isMetadata)) await removeTree(joinLocation(output, name));
  await removeParts(paths);
  await removeTree(statePath(paths, FOLDERS.cluster));
  for (const name of [FILES.finished, FILES.damaged, FILES.tasks, ...(await runLogsOf(paths)), FILES.job, FILES.packed])
    await removeFile(statePath(paths, name));
  for (const name of owned) await removeWritten(joinLocation(output, name), signal);
}

/** Records a new job in the place of any earlier one. */
export async function beginJob(stored: StoredJob, lock: JobLock, signal?: AbortSignal): Promise<void> {
  await clearJob(lock.paths, signal);
  await lock.writeState(FILES.owned, { names: namesWrittenBy(lock.paths.output, stored.job) });
  await lock.writeState(FILES.job, stored);
}

/** Writes the array metadata that is not there yet. */
export async function writeArrayMetadata(job: Job, lock: JobLock): Promise<void> {
  const { output } = lock.paths;
  const lacking = await faultyDocuments(output, outputFormat(job).arrayMetadata(job));
  await writeDocuments(output, lacking, () => lock.temporary());
}

/** The tasks that were made from ones which must be done again, and may have taken in their damage. */
function dependentsOfUndone(job: Job, done: RangeSet): RangeSet {
  const stale = new RangeSet();
  const stages = stagesOf(job);
  for (const [i, upper] of stages.entries()) {
    const lower = stages[i - 1];
    if (!lower || done.count(upper.start, stages[stages.length - 1].end) === 0) continue;
    const steps = stepsBetween(job, job.stages[i - 1].firstLevel, job.stages[i].firstLevel);
    for (const [from, to] of [...done.ranges(lower.start, lower.end, false), ...stale.ranges(lower.start, lower.end)]) {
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
export async function resumeJob(job: Job, { done: sound, holds, parts }: Records, lock: JobLock): Promise<RangeSet> {
  const { paths } = lock;
  const stale = dependentsOfUndone(job, sound);
  if (sound.ranges(0, taskCount(job), false).length > 0) {
    await removeFile(statePath(paths, FILES.finished));
    await removePublishedMetadata(paths.output, job);
  }
  const isValid = (record: TaskRecord): boolean =>
    holds(record) && (record.untouched !== undefined || !stale.has(record.task));
  const done = await compactLogs(lock, isValid, parts);
  await removeParts(paths);
  await removeFile(statePath(paths, FILES.damaged));
  return done;
}

/** Whether an output is finished, whole and tidy. It only reads, so a read-only output passes too. */
export async function isComplete(paths: JobPaths, job: Job): Promise<boolean> {
  const isUntidy = (name: string): boolean => name === FILES.damaged || name.startsWith("run-");
  if (!(await readTotals(paths)) || (await namesIn(paths.state)).some(isUntidy)) return false;
  const documents = [...outputFormat(job).arrayMetadata(job), ...imageMetadataOf(paths.output, job)];
  if ((await faultyDocuments(paths.output, documents)).length > 0) return false;
  return (await checkRecords(paths)).done.count(0, taskCount(job)) === taskCount(job);
}

/** The chunks that the tasks which are done have read as zeros. */
export async function readMissingChunks(paths: JobPaths): Promise<MissingChunks | undefined> {
  const totals = await readTotals(paths);
  if (totals) return totals.missing;
  const tally = new MissingChunkTally();
  await readRecords([...(await listPartPaths(paths)), paths], {
    visit({ missing }: VolumeRecord) {
      tally.add(missing);
      return true;
    },
  });
  return tally.summary();
}
