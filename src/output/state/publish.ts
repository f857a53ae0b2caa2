import { FuseError } from "../../base/errors.js";
import type { JobLock } from "../../jobs/state/lock.js";
import type { JobPaths } from "../../jobs/state/paths.js";
import { FILES } from "../../jobs/state/state-files.js";
import { compactLogs, readRecords } from "../../jobs/state/task-log.js";
import type { JsonObject } from "../../storage/io/json.js";
import { sizeOf } from "../../storage/io/read.js";
import { abortUploads } from "../../storage/io/write.js";
import { joinLocation, nameOf } from "../../storage/store/location.js";
import { displayRange } from "../volume/display.js";
import { type Job, volumeAt } from "../volume/job.js";
import { MissingChunkTally } from "../volume/missing-chunks.js";
import { stagesOf, taskAt, type VolumeRecord } from "../volume/tasks.js";
import { faultyDocuments, imageMetadataOf, writeDocuments } from "./metadata.js";
import { writeArrayMetadata } from "./resume.js";
import type { Totals } from "./stored-job.js";

/** Somebody may have tidied the output while the job was running. */
async function checkFilesAreThere(paths: JobPaths): Promise<void> {
  await readRecords([paths], {
    async check({ files = [] }) {
      for (const [key, bytes] of files) {
        const location = joinLocation(paths.output, key);
        if ((await sizeOf(location)) === bytes) continue;
        throw new FuseError("WRITE_FAILED", `${location}: it was removed or changed while the job was running.`);
      }
      return true;
    },
  });
}

/** Ends a job whose tasks are all recorded: joins the logs, and writes the metadata that makes it an image. */
export async function publish(job: Job, input: string, lock: JobLock, settings?: JsonObject): Promise<Totals> {
  const { output, state } = lock.paths;
  const stages = stagesOf(job);
  const samples = job.channels.map((): number[] => []);
  const sums = { files: 0, bytes: 0, clipped: 0 };
  const missing = new MissingChunkTally();
  await checkFilesAreThere(lock.paths);
  await writeArrayMetadata(job, lock);
  const done = await compactLogs(lock, (record: VolumeRecord) => {
    const channel = samples[volumeAt(job, taskAt(stages, record.task).volume).channel];
    for (const value of record.samples ?? []) channel.push(value);
    for (const [, bytes] of record.files ?? []) sums.bytes += bytes;
    sums.files += record.files?.length ?? 0;
    sums.clipped += record.clipped ?? 0;
    missing.add(record.missing);
    return true;
  });
  if (done.ranges(0, stages[stages.length - 1].end, false).length > 0) {
    throw new FuseError("BAD_STATE", `${state}: records of finished tasks went missing during the run.`);
  }
  const totals = {
    ...sums,
    missing: missing.summary(),
    ranges: samples.map((values) => displayRange(values, job.dataType)),
  };
  const documents = imageMetadataOf(output, job, {
    ranges: totals.ranges,
    source: nameOf(input),
    settings,
  });
  await writeDocuments(output, await faultyDocuments(output, documents), () => lock.temporary());
  // Killed runs leave unfinished uploads in a bucket, which cost money. Given arrays may have other writers.
  if (!job.arrays) await abortUploads(output);
  await lock.writeState(FILES.finished, totals);
  return totals;
}
