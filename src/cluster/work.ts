// One part of a job. It shares nothing with the others but the output.

import { setTimeout as sleep } from "node:timers/promises";
import { FuseError, messageOf, toFuseError } from "../base/errors.js";
import { formatBytes, formatCount } from "../base/format.js";
import { peakMemoryBytes } from "../base/peak-memory.js";
import { refusing } from "../fusion/fuse.js";
import { badOption } from "../fusion/option-values.js";
import { chooseLimit } from "../fusion/plan/budget.js";
import { probeMachine } from "../fusion/plan/machine.js";
import { allot } from "../fusion/plan/plan.js";
import { termsOf } from "../fusion/run/execute.js";
import { InputChanged } from "../fusion/run/input-watch.js";
import { toil } from "../fusion/run/toil.js";
import type { Given } from "../fusion/settings.js";
import { flushRecentFiles } from "../fusion/state/file-check.js";
import { FILES, requireStoredJob, type StoredJob } from "../fusion/state/folder.js";
import { describeDeath, type RunNote, readRunNotes, seemsAlive } from "../fusion/state/notes.js";
import { countOf } from "../fusion/state/range-set.js";
import { checkRecords, markForRedoing } from "../fusion/state/resume.js";
import { Run } from "../fusion/state/runs.js";
import { isPackedFile, partSite, type Site, statePath } from "../fusion/state/site.js";
import { readStatus } from "../fusion/state/status.js";
import { compactLogs, readRecords } from "../fusion/state/task-log.js";
import { stagesOf } from "../fusion/tasks.js";
import { removeFile } from "../storage/writes.js";
import { type PartChoice, schedulerTerms } from "./scheduler.js";
import { REPORT_FILE, type Report, readReport, readTable, type StoredShare, type Table, tasksDone } from "./table.js";
import { readSomeViews } from "./views.js";
import { checkStoredViews, workloadOf } from "./workload.js";

const POLL_MS = 500;

export interface PartResult {
  readonly output: string;
  readonly part: number;
  /** `resumed` were done before this call. */
  readonly tasks: { readonly total: number; readonly resumed: number };
  readonly seconds: number;
  readonly voxelsPerSecond: number;
  readonly decodedBytes: number;
  readonly workers: number;
  readonly peakMemoryBytes: number;
}

interface Turn {
  readonly stored: StoredJob;
  readonly table: Table;
  readonly share: StoredShare;
  readonly run: Run;
}

/** Without a table, a part has nothing to do only if no task of the fusion is left. */
async function checkNothingIsLeft(site: Site): Promise<void> {
  if ((await readStatus(site)).state === "finished") return;
  const { end } = stagesOf((await requireStoredJob(site)).job)[0];
  if ((await readRecords([site])).count(0, end) === end) return;
  const advice = "Run `fuse init` with the job's options and --parts N first; what is done is kept.";
  throw new FuseError("BAD_STATE", `${site.output}: its job is not cut into parts. ${advice}`);
}

/** Takes the part's site, once no other run has that or the whole job. Undefined if there is nothing to do. */
async function takeTurn(site: Site, { part, origin }: PartChoice, given: Given): Promise<Turn | undefined> {
  if (await isPackedFile(site)) return void (await checkNothingIsLeft(site));
  const machine = probeMachine();
  const terms = {
    ...termsOf({ limit: chooseLimit(given.maxMemory, machine), machine }),
    ...schedulerTerms(process.env),
  };
  const isJobTaken = async (): Promise<boolean> => (await readRunNotes(site)).some(seemsAlive);
  const onWait = ({ pid, host }: RunNote): void =>
    given.onNotice?.(`Part ${part} is being done by process ${pid} on ${host}. Waiting, to take over if that stops.`);
  for (; ; await sleep(POLL_MS * (0.5 + Math.random()))) {
    given.signal?.throwIfAborted();
    if (await isJobTaken()) continue;
    const table = await readTable(site);
    if (!table && (await isJobTaken())) continue;
    if (!table) return void (await checkNothingIsLeft(site));
    const stored = await requireStoredJob(site);
    if (part >= table.parts) {
      const range = `${site.output} has ${formatCount(table.parts, "part")}, from 0 to ${table.parts - 1}`;
      throw badOption(
        `${origin} asks for part ${part}, but ${range}. docs/cluster.md shows how each scheduler counts.`,
      );
    }
    const share = table.shares.at(part);
    if (!share) return undefined;
    const run = new Run(partSite(site, part), terms);
    const isStale = async (): Promise<boolean> => (await readTable(site))?.id !== table.id;
    try {
      // A run on the whole job looks for parts once it has its note, as this looks for it now: one of them gives way.
      const isTaken = await run.acquire(given.signal, { isNeedless: isStale, onWait });
      if (isTaken && !(await isJobTaken()) && !(await isStale())) return { stored, table, share, run };
    } catch (error) {
      await run.release();
      throw error;
    }
    await run.release();
  }
}

type Outcome = Pick<PartResult, "tasks" | "decodedBytes" | "workers"> & { readonly voxels: number };

async function doShare(site: Site, part: number, given: Given, turn: Turn, facts: Facts): Promise<Outcome> {
  const { stored, table, share, run } = turn;
  const records = await checkRecords(run.site, true);
  const tasks = { total: countOf(share.tasks), resumed: tasksDone(share, records.done) };
  const before = await readReport(run.site);
  if (tasks.resumed === tasks.total && records.faulty === 0) return { tasks, voxels: 0, decodedBytes: 0, workers: 0 };
  await removeFile(statePath(run.site, REPORT_FILE));
  if (run.dead.length > 0) given.onNotice?.(describeDeath(run.dead[0]));
  const views = await readSomeViews(site, share.viewBytes);
  const continues = table.isResumed || before !== undefined || run.dead.length > 0 || records.faulty > 0;
  const workload = { ...workloadOf(site, given, stored, "", views), continues };
  const resources = await refusing(given.signal, async () => allot(workload, { tasks: tasks.total - tasks.resumed }));
  await refusing(given.signal, () => checkStoredViews(workload));
  const { workers, limit } = resources;
  Object.assign(facts, { workers, plannedBytes: resources.peakBytes });
  const what = `${formatCount(tasks.total - tasks.resumed, "task")} on ${formatCount(views.length, "view")}`;
  const means = `${formatCount(workers, "worker")} and at most ${formatBytes(limit.bytes)}`;
  given.onNotice?.(`Part ${part} of ${table.parts}: ${what}, with ${means}.`);
  const { voxels, decodedBytes } = await toil(workload, resources, run, {
    tasks: share.tasks,
    async prepare() {
      const done = await compactLogs(run, records.holds);
      await removeFile(statePath(run.site, FILES.damaged));
      return done;
    },
    async conclude() {
      await flushRecentFiles(run.site);
      await compactLogs(run, () => true);
    },
  });
  return { tasks, voxels, decodedBytes, workers };
}

type Facts = Pick<Report, "workers" | "plannedBytes">;

async function report(run: Run, facts: Omit<Report, "note">): Promise<void> {
  await run.beat();
  await run.writeState(REPORT_FILE, { ...facts, note: { ...run.note, peakBytes: peakMemoryBytes() } } satisfies Report);
}

/** Does what is left of one part. A second run on the same part waits for the first, and then has nothing to do. */
export async function workPart(site: Site, choice: number | PartChoice, given: Given): Promise<PartResult> {
  const began = performance.now();
  const { part, origin } = typeof choice === "number" ? { part: choice, origin: `--part ${choice}` } : choice;
  const turn = await refusing(given.signal, () => takeTurn(site, { part, origin }, given));
  const facts: Facts = {};
  let outcome: Outcome = { tasks: { total: 0, resumed: 0 }, voxels: 0, decodedBytes: 0, workers: 0 };
  try {
    if (turn) outcome = await doShare(site, part, given, turn, facts);
    if (turn && outcome.workers > 0) await report(turn.run, facts);
  } catch (error) {
    if (turn && error instanceof InputChanged) await markForRedoing(error.tasks, turn.run);
    const isStopped = given.signal?.aborted && error === given.signal.reason;
    const { code, message } = isStopped ? { code: "STOPPED" as const, message: messageOf(error) } : toFuseError(error);
    // The disk may be full, and the failure at hand is the one to report.
    if (turn) await report(turn.run, { ...facts, error: { code, message } }).catch(() => {});
    throw isStopped ? error : toFuseError(error);
  } finally {
    await turn?.run.release();
  }
  const { voxels, ...rest } = outcome;
  const seconds = (performance.now() - began) / 1000;
  return {
    output: site.output,
    part,
    ...rest,
    seconds,
    voxelsPerSecond: voxels / seconds,
    peakMemoryBytes: peakMemoryBytes(),
  };
}
