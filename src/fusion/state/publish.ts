import { FuseError } from "../../base/errors.js";
import { nameOf, within } from "../../storage/location.js";
import { sizeOf } from "../../storage/store.js";
import { abortUploads } from "../../storage/writes.js";
import { type Job, volumeAt } from "../job.js";
import { displayRange } from "../output/display.js";
import { MissingChunkTally } from "../sample/missing-chunks.js";
import { stagesOf, taskAt } from "../tasks.js";
import { faultyDocuments, publicationOf, writeDocuments } from "./documents.js";
import { FILES, type Totals } from "./folder.js";
import { ensureSkeleton } from "./resume.js";
import type { Run } from "./runs.js";
import type { Site } from "./site.js";
import { compactLogs, readRecords } from "./task-log.js";

/** Somebody may have tidied the output while the job was running. */
async function checkFilesAreThere(site: Site): Promise<void> {
  await readRecords([site], {
    async check({ files = [] }) {
      for (const [key, bytes] of files) {
        const location = within(site.output, key);
        if ((await sizeOf(location)) === bytes) continue;
        throw new FuseError("WRITE_FAILED", `${location}: it was removed or changed while the job was running.`);
      }
      return true;
    },
  });
}

/** Ends a job whose tasks are all recorded: joins the logs, and writes the metadata that makes it an image. */
export async function publish(job: Job, input: string, run: Run): Promise<Totals> {
  const { output, state } = run.site;
  const stages = stagesOf(job);
  const samples = job.channels.map((): number[] => []);
  const sums = { files: 0, bytes: 0, clipped: 0 };
  const missing = new MissingChunkTally();
  await checkFilesAreThere(run.site);
  await ensureSkeleton(job, run);
  const done = await compactLogs(run, (record) => {
    const channel = samples[volumeAt(job, taskAt(stages, record.task).volume).channel];
    for (const value of record.samples ?? []) channel.push(value);
    for (const [, bytes] of record.files ?? []) sums.bytes += bytes;
    sums.files += record.files?.length ?? 0;
    sums.clipped += record.clipped ?? 0;
    missing.add(record.missing);
    return true;
  });
  if (done.runs(0, stages[stages.length - 1].end, false).length > 0) {
    throw new FuseError("BAD_STATE", `${state}: records of finished tasks went missing during the run.`);
  }
  const totals = {
    ...sums,
    missing: missing.summary(),
    ranges: samples.map((values) => displayRange(values, job.dataType)),
  };
  const documents = publicationOf(output, job, totals.ranges, nameOf(input));
  await writeDocuments(output, await faultyDocuments(output, documents), () => run.temporary());
  // Killed runs leave unfinished uploads in a bucket, which cost money. Given arrays may have other writers.
  if (!job.arrays) await abortUploads(output);
  await run.writeState(FILES.finished, totals);
  return totals;
}
