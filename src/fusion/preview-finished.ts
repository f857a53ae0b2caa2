// `fuse FINISHED --preview FILE` without -o draws an output that is finished, and copies nothing.

import { FuseError } from "../base/errors.js";
import { markNothingWritten } from "../jobs/failures.js";
import { jobPathsOf } from "../jobs/state/paths.js";
import { NO_ANNOTATIONS } from "../loader/catalog/catalog.js";
import { KnownIds } from "../options/id-choices.js";
import { type Options, optionsIn } from "../options/options.js";
import { outputFormat } from "../output/formats/table.js";
import { resolveOutputName } from "../output/state/locate.js";
import { readPackedJobRecord } from "../output/state/packed-output.js";
import { readStoredJob, readTotals, type StoredJob, type Totals } from "../output/state/stored-job.js";
import type { Job } from "../output/volume/job.js";
import { taskCount } from "../output/volume/tasks.js";
import { peakMemoryBytes } from "../runtime/peak-memory.js";
import { absolute } from "../storage/store/location.js";
import { type FusionResult, factsOfJob } from "./plan/report.js";
import type { Settings } from "./plan/settings.js";
import { guardSideFiles } from "./plan/side-files.js";

/** With any other option the call asks for a new volume. */
const PICTURE_OPTIONS: readonly string[] = [
  ...["input", "anonymous", "preview", "overwrite", "channel", "timepoint"],
  ...optionsIn("Resources"),
];

interface Finished {
  readonly output: string;
  readonly stored: StoredJob;
  readonly totals: Totals;
}

async function readFinished(input: string): Promise<Finished | undefined> {
  const output = await resolveOutputName(input);
  const paths = jobPathsOf(output);
  const { stored, totals } = (await readPackedJobRecord(output)) ?? {
    stored: await readStoredJob(paths),
    totals: await readTotals(paths),
  };
  if (!stored || !totals) return undefined;
  // An XML stands for the output of its name only if it was written with it.
  const isNamed = output === absolute(input) || outputFormat(stored.job).xml !== undefined;
  return isNamed ? { output, stored, totals } : undefined;
}

/** As in any other input, the channels and time points of an output are numbered from 0. */
function chooseVolumes(path: string, job: Job, { channel, timepoint }: Options): number[] {
  const names = { ...NO_ANNOTATIONS, path, channels: new Map(job.channels.entries()) };
  const all = [...job.channels.keys()];
  const channels = new KnownIds(names, "channel", all).resolve(channel ?? all);
  const times = new KnownIds(names, "timepoint", [...job.timepoints.keys()]).resolve(timepoint ?? [0]);
  return channels.map((index) => Math.min(...times) * all.length + index);
}

/** Writes the picture if that is all the call asks for. Otherwise it returns undefined. */
export async function previewFinished({ options, input, context }: Settings): Promise<FusionResult | undefined> {
  const began = performance.now();
  if (!options.preview || Object.keys(options).some((name) => !PICTURE_OPTIONS.includes(name))) return undefined;
  // Whatever is wrong with an input is reported when it is opened as one.
  const finished = await readFinished(input).catch((error: unknown) =>
    error instanceof FuseError ? undefined : Promise.reject(error),
  );
  if (!finished) return undefined;

  const { output, stored, totals } = finished;
  const { job } = stored;
  const preview = absolute(options.preview);
  const volumes = await markNothingWritten(context.signal, async () => {
    await guardSideFiles(options, stored.version);
    return chooseVolumes(output, job, options);
  });
  await (await import("./preview/picture.js")).writePreview(preview, output, job, context.signal, volumes);
  const viewCount = Object.values(stored.identity.views).reduce((sum, { setups }) => sum + setups.length, 0);
  return {
    ...factsOfJob(output, job, viewCount, options),
    alreadyFinished: true,
    tasks: { total: taskCount(job), resumed: taskCount(job) },
    files: totals.files,
    bytes: totals.bytes,
    clipped: totals.clipped,
    seconds: (performance.now() - began) / 1000,
    ...{ voxelsPerSecond: 0, decodedBytes: 0, workers: 0, threads: 0 },
    peakMemoryBytes: peakMemoryBytes(),
    preview,
    warnings: [],
  };
}
