import { messageOf } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { problemOfFile } from "../../jobs/state/file-check.js";
import { type JobPaths, listPartPaths, statePath } from "../../jobs/state/paths.js";
import { FILES, readDamagedTasks } from "../../jobs/state/state-files.js";
import { readRecords, type TaskRecord } from "../../jobs/state/task-log.js";
import { nextTurn } from "../../runtime/turns.js";
import { sizeOf } from "../../storage/io/read.js";
import { writeWhole } from "../../storage/io/write.js";
import { joinLocation } from "../../storage/store/location.js";
import { filesOf } from "../formats/arrays.js";
import { outputFormat } from "../formats/table.js";
import { stagesOf, taskAt } from "../volume/tasks.js";
import { outputOf } from "./locate.js";
import { faultyDocuments, imageMetadataOf } from "./metadata.js";
import type { Fault, Verification } from "./results.js";
import { readTotals, requireStoredJob } from "./stored-job.js";
import { verifyPacked } from "./verify-packed.js";

/** Damage is recorded beside the log that has the task, so that each part repairs its own. */
async function recordDamage(paths: JobPaths, tasks: readonly number[]): Promise<string | undefined> {
  try {
    const content = JSON.stringify({ tasks: [...new Set([...(await readDamagedTasks([paths])), ...tasks])] });
    await writeWhole(statePath(paths, FILES.damaged), statePath(paths, `run-verify-${process.pid}.tmp`), content, true);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

/** Reads every recorded file back, and notes the tasks with a fault so that the next run does them again. */
export async function verify(paths: JobPaths, signal?: AbortSignal): Promise<Verification> {
  const { output } = paths;
  const packed = await verifyPacked(output, signal);
  if (packed) return packed;
  const { job } = await requireStoredJob(paths);
  const stages = stagesOf(job);
  const buffer = new Uint8Array(4 * MIB);
  const faults: Fault[] = [];
  const damaged = new Map<JobPaths, number[]>();
  let [files, bytes] = [0, 0];
  const isPublished = !outputFormat(job).packer && (await readTotals(paths)) !== undefined;
  const visit = async (record: TaskRecord, home: JobPaths): Promise<boolean> => {
    const known = faults.length;
    for (const file of record.files ?? []) {
      const problem = await problemOfFile(joinLocation(output, file[0]), file, buffer);
      if (problem) faults.push({ path: joinLocation(output, file[0]), problem });
      bytes += file[1];
      if (++files % 64 === 0 || file[1] > buffer.length) await nextTurn();
      signal?.throwIfAborted();
    }
    const stored = new Set(record.files?.map(([key]) => key));
    await mapConcurrent(record.untouched ? [] : filesOf(job, taskAt(stages, record.task)), async (key) => {
      if (!stored.has(key) && (await sizeOf(joinLocation(output, key))) !== undefined)
        faults.push({ path: joinLocation(output, key), problem: "should not exist: it is empty there" });
    });
    if (faults.length > known && !damaged.get(home)?.push(record.task)) damaged.set(home, [record.task]);
    return true;
  };
  const done = await readRecords([...(await listPartPaths(paths)), paths], { visit });
  const documents = [...outputFormat(job).arrayMetadata(job), ...(isPublished ? imageMetadataOf(output, job) : [])];
  for (const { key } of await faultyDocuments(output, documents))
    faults.push({ path: joinLocation(output, key), problem: "is missing or damaged" });
  const finished = isPublished && done.ranges(0, stages[stages.length - 1].end, false).length === 0;
  const notRecorded = (await mapConcurrent(damaged, ([home, tasks]) => recordDamage(home, tasks))).find(Boolean);
  return {
    output: outputOf(paths, job),
    ok: finished && faults.length === 0,
    finished,
    files,
    bytes,
    faults,
    notRecorded,
  };
}
