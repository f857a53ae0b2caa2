import { markNothingWritten, withResumeHint } from "../jobs/failures.js";
import { limitsOf } from "../jobs/machine.js";
import type { JobLock } from "../jobs/state/lock.js";
import { markForRedoing, recordFailure } from "../jobs/state/resume.js";
import { voxelsToFinish } from "../output/formats/arrays.js";
import { cleanUpOutput, findFinished, finishOutput, lockOutput, prepareOutput } from "../output/state/lifecycle.js";
import type { Totals } from "../output/state/stored-job.js";
import { taskCount } from "../output/volume/tasks.js";
import { collectEverything } from "../runtime/garbage.js";
import { peakMemoryBytes } from "../runtime/peak-memory.js";
import { absolute } from "../storage/store/location.js";
import type { Plan } from "./plan/plan.js";
import { planFusion } from "./plan/plan-fusion.js";
import { announcePlan, closingWarnings, type FusionResult, volumeFacts } from "./plan/report.js";
import { reserveResources } from "./plan/reservations.js";
import type { Resources } from "./plan/resources.js";
import type { Settings } from "./plan/settings.js";
import { previewFinished } from "./preview-finished.js";
import { InputChanged } from "./run/input-watch.js";
import { type RunStats, runFusion } from "./run/run-fusion.js";

/** A job whose output is locked, and whose resources are reserved until `release` is called. */
interface Started {
  readonly resources: Resources;
  readonly lock: JobLock;
  release(): void;
}

/** Returns the totals instead if the job is finished. */
async function start(plan: Plan): Promise<Started | Totals> {
  const finished = await findFinished(plan);
  if (finished && !plan.settings.options.preview) return finished;
  const { resources, release } = await reserveResources(plan);
  try {
    if (finished) {
      release();
      return finished;
    }
    announcePlan(plan, resources);
    return { resources, release, lock: await lockOutput(plan, limitsOf(resources)) };
  } catch (error) {
    release();
    throw error;
  }
}

async function saveEstimates({ settings: { output, context }, stored }: Plan, lock: JobLock): Promise<void> {
  const shadings = stored.job.brightness?.shadings;
  if (!shadings) return;
  const { saveShadings } = await import("./brightness/save-shadings.js");
  for (const warning of await saveShadings(output, shadings, () => lock.temporary())) context.warn(warning);
}

/** Does all that is left of a job, and releases its lock. */
async function complete(plan: Plan, { resources, lock }: Started): Promise<RunStats & { readonly outcome: Totals }> {
  try {
    const result = await runFusion(plan, resources, lock, {
      tasks: [[0, taskCount(plan.stored.job)]],
      copies: voxelsToFinish(plan.stored.job),
      prepare: () => prepareOutput(plan, lock),
      async conclude(finish) {
        await saveEstimates(plan, lock);
        return finishOutput(plan, lock, finish);
      },
    });
    await cleanUpOutput(plan, lock);
    return result;
  } catch (error) {
    if (error instanceof InputChanged) await markForRedoing(error.tasks, lock);
    if (!plan.settings.context.signal?.aborted) await recordFailure(error, lock);
    throw error;
  } finally {
    await lock.release();
  }
}

export async function fuseWith(settings: Settings): Promise<FusionResult> {
  return (await previewFinished(settings)) ?? runJob(() => planFusion(settings), settings.context.signal);
}

/** Does all that is left of a job, however it was planned. */
export async function runJob(planned: () => Promise<Plan>, signal: AbortSignal | undefined): Promise<FusionResult> {
  const began = performance.now();
  const plan = await markNothingWritten(signal, async () => planned());
  const started = await markNothingWritten(signal, () => start(plan));
  const { output, options } = plan.settings;
  const { job } = plan.stored;
  const preview = options.preview && absolute(options.preview);
  try {
    const done =
      "lock" in started
        ? await complete(plan, started)
        : { outcome: started, resumedTasks: taskCount(job), voxels: 0, decodedBytes: 0 };
    const seconds = (performance.now() - began) / 1000;
    if (preview) {
      await collectEverything();
      await (await import("./preview/picture.js")).writePreview(preview, output, job, signal);
    }
    const { files, bytes, clipped } = done.outcome;
    const { workers = 0, threads = 0 } = "resources" in started ? started.resources : {};
    return {
      ...volumeFacts(plan),
      alreadyFinished: !("lock" in started),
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
      warnings: closingWarnings(plan, done.outcome),
    };
  } catch (error) {
    throw withResumeHint(error, signal, options.overwrite);
  } finally {
    if ("release" in started) started.release();
  }
}
