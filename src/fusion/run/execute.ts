// One run on a whole job: take its site, find what is left, do that, publish.

import { FuseError, messageOf } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { overlapped } from "../../base/overlap.js";
import { removeFile } from "../../storage/writes.js";
import { isPacked, voxelsToPack } from "../output/packed.js";
import type { PackedFiles } from "../pack/packed-output.js";
import type { Resources, Workload } from "../plan/plan.js";
import { FILES, readStoredJob, type Totals, textOfJob } from "../state/folder.js";
import { describeDeath, readRunNotes, seemsAlive } from "../state/notes.js";
import { publish } from "../state/publish.js";
import { RangeSet } from "../state/range-set.js";
import { beginJob, checkRecords, ensureSkeleton, markForRedoing, noteDamageFrom, resumeJob } from "../state/resume.js";
import { busy, Run, type RunTerms } from "../state/runs.js";
import { partSitesOf, statePath } from "../state/site.js";
import { taskCount } from "../tasks.js";
import { InputChanged } from "./input-watch.js";
import { type Effort, toil } from "./toil.js";

export interface Accomplished extends Effort {
  readonly totals: Totals;
  /** What the output has instead of the files in `totals`, if its format is packed. */
  readonly packed?: PackedFiles;
}

export function termsOf({ limit, machine }: Pick<Resources, "limit" | "machine">): RunTerms {
  return { maxMemoryBytes: limit.bytes, hardLimitBytes: machine.hardLimit?.bytes };
}

/** Refuses a run that has its site, but finds a part at work or another job than the one that it planned for. */
export async function checkTaken(
  { settings: { given, target }, continues, replaces, stored }: Workload,
  run: Run,
): Promise<void> {
  const { site } = run;
  const part = (await overlapped(await partSitesOf(site), readRunNotes)).flat().find(seemsAlive);
  if (part) throw busy(site.output, part);
  const expected = continues ? stored : undefined;
  const replacesAny = given.overwrite || replaces || (target && !continues);
  if (!replacesAny && textOfJob(await readStoredJob(site)) !== textOfJob(expected)) {
    const problem = "another run wrote to it while this one was starting";
    throw new FuseError("OUTPUT_BUSY", `${site.output}: ${problem}. Run the command again.`);
  }
  if (run.dead.length > 0) given.onNotice?.(describeDeath(run.dead[0]));
}

/** Takes the output for a run. It throws before anything in the output has changed. */
export async function takeOutput(workload: Workload, resources: Resources): Promise<Run> {
  const run = new Run(workload.settings.site, termsOf(resources));
  try {
    await run.acquire(workload.settings.given.signal);
    await checkTaken(workload, run);
    return run;
  } catch (error) {
    await run.release();
    throw error;
  }
}

async function findDone({ settings: { given }, continues, stored }: Workload, run: Run): Promise<RangeSet> {
  if (!continues) {
    await beginJob(stored, run, given.signal);
    return new RangeSet();
  }
  const earlier = await readStoredJob(run.site);
  if (stored.fingerprint?.length !== earlier?.fingerprint?.length) await run.writeState(FILES.job, stored);
  if (isPacked(stored.job.format)) {
    // Damage that is packed would get a new checksum, and no `verify` could find it any more.
    given.onNotice?.(`Checking what ${run.site.output} holds.`);
    await (await import("../state/verify.js")).verify(run.site, given.signal);
  }
  const records = await checkRecords(run.site);
  if (records.faulty > 0)
    given.onNotice?.(
      `Mending ${formatCount(records.faulty, "task")} with files that are missing, cut short or damaged.`,
    );
  const done = await resumeJob(stored.job, records, run);
  const total = taskCount(stored.job);
  given.onNotice?.(`Resuming: ${done.count(0, total)} of ${formatCount(total, "task")} are done already.`);
  return done;
}

/** Begins the job or takes it up again, so that any task can run. Returns the tasks that are done. */
export async function prepareOutput(workload: Workload, run: Run): Promise<RangeSet> {
  await removeFile(statePath(run.site, FILES.failure));
  const done = await findDone(workload, run);
  await ensureSkeleton(workload.stored.job, run);
  return done;
}

export async function noteFailure(error: unknown, run: Run): Promise<void> {
  try {
    await run.writeState(FILES.failure, { message: messageOf(error) });
    await noteDamageFrom(error, run);
  } catch {
    // The disk may be full, and the failure at hand is the one to report.
  }
}

/** Does all that is left of a job, and releases the run. */
export async function execute(workload: Workload, resources: Resources, run: Run): Promise<Accomplished> {
  const { settings, stored, source } = workload;
  try {
    const packer = isPacked(stored.job.format) ? await import("../pack/pack.js") : undefined;
    const { outcome, ...effort } = await toil(workload, resources, run, {
      tasks: [[0, taskCount(stored.job)]],
      prepare: () => prepareOutput(workload, run),
      packs: voxelsToPack(stored.job),
      async conclude(closing) {
        const totals = await publish(stored.job, source, run);
        return { totals, packed: await packer?.pack(workload, totals, run, closing) };
      },
    });
    await packer?.discardPartial(run);
    return { ...outcome, ...effort };
  } catch (error) {
    if (error instanceof InputChanged) await markForRedoing(error.tasks, run);
    if (!settings.given.signal?.aborted) await noteFailure(error, run);
    throw error;
  } finally {
    await run.release();
  }
}
