import { setImmediate as nextTurn } from "node:timers/promises";
import { messageOf } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { overlapped } from "../../base/overlap.js";
import { within } from "../../storage/location.js";
import { sizeOf } from "../../storage/store.js";
import { writeWhole } from "../../storage/writes.js";
import { CONTAINERS, filesOf } from "../output/formats.js";
import { isPacked } from "../output/packed.js";
import { stagesOf, taskAt } from "../tasks.js";
import { faultyDocuments, publicationOf } from "./documents.js";
import { problemOfFile } from "./file-check.js";
import { FILES, readDamagedTasks, readTotals, requireStoredJob } from "./folder.js";
import { outputOf, partSitesOf, type Site, statePath } from "./site.js";
import { readRecords, type TaskRecord } from "./task-log.js";

export interface Fault {
  readonly path: string;
  readonly problem: string;
}

export interface Verification {
  readonly output: string;
  /** Finished, and without a fault. */
  readonly ok: boolean;
  readonly finished: boolean;
  readonly files: number;
  readonly bytes: number;
  readonly faults: readonly Fault[];
  /** Why the next run cannot be told of the faults, if so. */
  readonly notRecorded?: string;
}

/** In the site whose log has the task, so that a part mends its own. */
async function recordDamage(site: Site, tasks: readonly number[]): Promise<string | undefined> {
  try {
    const content = JSON.stringify({ tasks: [...new Set([...(await readDamagedTasks([site])), ...tasks])] });
    await writeWhole(statePath(site, FILES.damaged), statePath(site, `run-verify-${process.pid}.tmp`), content, true);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

/** Reads every recorded file back, and notes the tasks with a fault so that the next run does them again. */
export async function verify(site: Site, signal?: AbortSignal): Promise<Verification> {
  const { output } = site;
  const packed = await (await import("../pack/reports.js")).verifyPacked(output, signal);
  if (packed) return packed;
  const { job } = await requireStoredJob(site);
  const stages = stagesOf(job);
  const buffer = new Uint8Array(4 * MIB);
  const faults: Fault[] = [];
  const damaged = new Map<Site, number[]>();
  let [files, bytes] = [0, 0];
  const isPublished = !isPacked(job.format) && (await readTotals(site)) !== undefined;
  const visit = async (record: TaskRecord, home: Site): Promise<boolean> => {
    const known = faults.length;
    for (const file of record.files ?? []) {
      const problem = await problemOfFile(within(output, file[0]), file, buffer);
      if (problem) faults.push({ path: within(output, file[0]), problem });
      bytes += file[1];
      if (++files % 64 === 0 || file[1] > buffer.length) await nextTurn();
      signal?.throwIfAborted();
    }
    const stored = new Set(record.files?.map(([key]) => key));
    await overlapped(record.untouched ? [] : filesOf(job, taskAt(stages, record.task)), async (key) => {
      if (!stored.has(key) && (await sizeOf(within(output, key))) !== undefined)
        faults.push({ path: within(output, key), problem: "should not exist: it is empty there" });
    });
    if (faults.length > known && !damaged.get(home)?.push(record.task)) damaged.set(home, [record.task]);
    return true;
  };
  const done = await readRecords([...(await partSitesOf(site)), site], { visit });
  const documents = [...CONTAINERS[job.format].skeleton(job), ...(isPublished ? publicationOf(output, job) : [])];
  for (const { key } of await faultyDocuments(output, documents))
    faults.push({ path: within(output, key), problem: "is missing or damaged" });
  const finished = isPublished && done.runs(0, stages[stages.length - 1].end, false).length === 0;
  const notRecorded = (await overlapped(damaged, ([home, tasks]) => recordDamage(home, tasks))).find(Boolean);
  return {
    output: outputOf(site, job),
    ok: finished && faults.length === 0,
    finished,
    files,
    bytes,
    faults,
    notRecorded,
  };
}
