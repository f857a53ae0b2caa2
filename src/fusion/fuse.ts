import { DATA_TYPES } from "../base/data-type.js";
import { FuseError, toFuseError } from "../base/errors.js";
import { formatBytes, formatCount, formatNumber, formatVector } from "../base/format.js";
import { collectEverything } from "../base/garbage.js";
import { peakMemoryBytes } from "../base/peak-memory.js";
import { withAccess } from "../storage/access.js";
import { absolute } from "../storage/location.js";
import type { FuseOptions } from "./options.js";
import { isPacked } from "./output/packed.js";
import { treatmentOf } from "./plan/decisions.js";
import { assign, describeInput, type Resources, type Workload } from "./plan/plan.js";
import { hollowViewWarnings, type VolumeFacts, volumeFacts, warningsOf } from "./plan/report.js";
import { reserveResources } from "./plan/reservations.js";
import { type Accomplished, execute, takeOutput } from "./run/execute.js";
import { missingChunksWarning } from "./sample/missing-chunks.js";
import { type Given, resolveSettings } from "./settings.js";
import { readTotals } from "./state/folder.js";
import { isWhole } from "./state/resume.js";
import type { Run } from "./state/runs.js";
import { taskCount } from "./tasks.js";

export interface FuseResult extends VolumeFacts {
  /** True if the output was finished before this call, which then changed nothing in it. */
  readonly alreadyFinished: boolean;
  /** `resumed` were done by earlier runs. */
  readonly tasks: { readonly total: number; readonly resumed: number };
  /** The stored blocks or shards of all levels. */
  readonly files: number;
  readonly bytes: number;
  /** Values that lay beyond the range of `dataType`. */
  readonly clipped: number;
  readonly seconds: number;
  readonly voxelsPerSecond: number;
  /** Of the chunks that this call decoded, repeats included. */
  readonly decodedBytes: number;
  readonly workers: number;
  readonly threads: number;
  /** Of the process, since it started. */
  readonly peakMemoryBytes: number;
  readonly preview: string | undefined;
  readonly warnings: readonly string[];
}

/** The totals of an output that is finished and whole. */
async function findWhole({
  settings: { site },
  stored: { job },
  continues,
}: Workload): Promise<Accomplished | undefined> {
  const totals = continues && (await isWhole(site, job)) ? await readTotals(site) : undefined;
  return totals && { totals, resumedTasks: taskCount(job), voxels: 0, decodedBytes: 0 };
}

/** The same for a packed format, whose partial is gone once it is finished. */
async function findPacked({ settings, stored, continues, replaces }: Workload): Promise<Accomplished | undefined> {
  if (continues || replaces || settings.given.overwrite) return undefined;
  const found = await (await import("./pack/pack.js")).findPacked(settings);
  return found && { ...found, resumedTasks: taskCount(stored.job), voxels: 0, decodedBytes: 0 };
}

/** What there is to say of a job that has nothing left to do; undefined for any other. */
export function findFinished(workload: Workload): Promise<Accomplished | undefined> {
  return (isPacked(workload.stored.job.format) ? findPacked : findWhole)(workload);
}

export function announce(assignment: Workload, resources: Resources): void {
  const { settings, stored } = assignment;
  const { workers, threads, limit } = resources;
  const means = `${formatCount(workers, "worker")}, ${formatCount(threads, "fetcher thread")} and at most ${formatBytes(limit.bytes)}`;
  settings.given.onNotice?.(
    `Fusing ${describeInput(assignment)} into ${formatVector(stored.job.grid.size)} voxels, with ${means}.`,
  );
  for (const treatment of treatmentOf(stored.job, settings.given)) settings.given.onNotice?.(`Voxels: ${treatment}.`);
  for (const warning of warningsOf(assignment, resources)) settings.given.onNotice?.(`Warning: ${warning}`);
}

export function closingWarnings(assignment: Workload, { totals }: Pick<Accomplished, "totals">): string[] {
  const { min, max } = DATA_TYPES[assignment.stored.job.dataType];
  const wider = "Widen --min-intensity and --max-intensity, or choose a wider --dtype.";
  const check = "Check that the input holds voxels, and check --bounding-box, --dtype and the intensity range.";
  return [
    ...hollowViewWarnings(assignment),
    ...(totals.missing && !assignment.settings.target?.firstLevel
      ? [
          missingChunksWarning(
            totals.missing,
            assignment.views.some(({ timepoint }) => timepoint > 0),
          ),
        ]
      : []),
    ...(assignment.warnings ?? []),
    ...(totals.clipped > 0
      ? [`${formatNumber(totals.clipped)} values lay outside ${min} to ${max} and were clipped. ${wider}`]
      : []),
    ...(totals.files === 0 ? [`The result is all zero. ${check}`] : []),
  ];
}

type Start = { assignment: Workload } & (
  | { finished: Accomplished }
  | { resources: Resources; run: Run; release(): void }
);

async function start(planned: () => Promise<Workload>): Promise<Start> {
  const assignment = await planned();
  const { settings } = assignment;
  const finished = await findFinished(assignment);
  if (finished && !settings.given.preview) return { assignment, finished };
  const { resources, release } = await reserveResources(assignment);
  try {
    if (finished) {
      release();
      return { assignment, finished };
    }
    announce(assignment, resources);
    return { assignment, resources, release, run: await takeOutput(assignment, resources) };
  } catch (error) {
    release();
    throw error;
  }
}

/** An abort passes as it is; anything else becomes a FuseError. */
function explain(error: unknown, signal: AbortSignal | undefined, amend: (error: FuseError) => FuseError): unknown {
  return signal?.aborted && error === signal.reason ? error : amend(toFuseError(error));
}

/**
 * Fuses a dataset into a multiscale volume, or continues the job that the output holds.
 * It rejects with a FuseError, whose `refused` is true if nothing was written.
 */
export function fuse(options: FuseOptions = {}): Promise<FuseResult> {
  const planned = (): Promise<Workload> => assign(resolveSettings(options));
  const run = (): Promise<FuseResult> => runJob(planned, options?.signal);
  return withAccess({ anonymous: options?.anonymous, output: options?.output }, run);
}

/** Marks the failure of a step that has written nothing. */
export function refusing<T>(signal: AbortSignal | undefined, step: () => Promise<T>): Promise<T> {
  return step().catch((error: unknown) => {
    throw explain(error, signal, (refusal) => Object.assign(refusal, { refused: true }));
  });
}

/** The failure of a job that has begun. */
export function continuable(error: unknown, { signal, overwrite }: Given): unknown {
  const advice = `What is done is kept: run the same command again${overwrite ? ", without --overwrite," : ""} to continue.`;
  return explain(error, signal, ({ code, message, cause }) => new FuseError(code, `${message} ${advice}`, cause));
}

/** Does all that is left of a job, however it was planned. */
export async function runJob(planned: () => Promise<Workload>, signal: AbortSignal | undefined): Promise<FuseResult> {
  const began = performance.now();
  const started = await refusing(signal, () => start(planned));
  const { assignment } = started;
  const { output, given } = assignment.settings;
  const { job } = assignment.stored;
  const preview = given.preview && absolute(given.preview);
  try {
    const done = "finished" in started ? started.finished : await execute(assignment, started.resources, started.run);
    const seconds = (performance.now() - began) / 1000;
    if (preview) {
      await collectEverything();
      await (await import("./preview/picture.js")).writePreview(preview, output, job, given.signal);
    }
    const { files, bytes, clipped } = { ...done.totals, ...done.packed };
    const { workers = 0, threads = 0 } = "resources" in started ? started.resources : {};
    return {
      ...volumeFacts(assignment),
      alreadyFinished: "finished" in started,
      tasks: { total: taskCount(job), resumed: done.resumedTasks },
      files,
      bytes,
      clipped,
      seconds,
      voxelsPerSecond: done.voxels / seconds,
      decodedBytes: done.decodedBytes,
      workers,
      threads,
      peakMemoryBytes: peakMemoryBytes(),
      preview,
      warnings: closingWarnings(assignment, done),
    };
  } catch (error) {
    throw continuable(error, { ...given, signal });
  } finally {
    if ("release" in started) started.release();
  }
}
