import { createHash, randomBytes } from "node:crypto";
import type { Plan } from "../../fusion/plan/plan.js";
import type { Ranges } from "../../jobs/ranges.js";
import { JobLock } from "../../jobs/state/lock.js";
import { FILES } from "../../jobs/state/state-files.js";
import { arraysBehind } from "../../loader/chunks/chunk.js";
import { checkLockedOutput, findFinished, prepareOutput } from "../../output/state/lifecycle.js";
import { textOfJob } from "../../output/state/stored-job.js";
import { taskCount } from "../../output/volume/tasks.js";
import { cutIntoShares, touchedTasks } from "./cut.js";
import { PARTS_VERSION, readTable, type StoredShare, type Table } from "./table.js";
import { bytesOfViews, storeViews } from "./views.js";

function digestOf({ stored, views }: Plan): string {
  const hash = createHash("sha256").update(textOfJob(stored));
  for (const { level } of views) {
    for (const { address, layout } of arraysBehind(level.array)) hash.update(JSON.stringify([address, layout]));
  }
  return hash.digest("hex").slice(0, 16);
}

/** Returns the stored table, if it is for this job and the input is still in the same place. */
export async function findTable(plan: Plan): Promise<Table | undefined> {
  const table = plan.settings.options.overwrite ? undefined : await readTable(plan.settings.paths);
  return table?.fingerprint === digestOf(plan) ? table : undefined;
}

/** Finds the positions in `views`, ascending, of those that touch some tasks. */
export function viewFinder({ stored: { job }, views, viewIndex }: Plan): (tasks: Ranges) => number[] {
  const byArray = new Map<number, number[]>();
  for (const [i, { level }] of views.entries())
    byArray.set(level.array.id, [...(byArray.get(level.array.id) ?? []), i]);
  return (tasks) => {
    const arrays = new Set<number>();
    for (const touched of touchedTasks(job, viewIndex, tasks))
      for (const { array } of touched.views) arrays.add(array.id);
    return [...arrays].flatMap((id) => byArray.get(id) ?? []).sort((a, b) => a - b);
  };
}

export interface Cut {
  readonly parts: number;
  /** Jobs with fewer shares than there are parts take turns at the parts, so that the first ones do not get them all. */
  readonly turn?: number;
}

function inTurn(shares: readonly StoredShare[], { parts, turn = 0 }: Cut): StoredShare[] {
  const first = (turn * shares.length) % parts;
  const idle = { tasks: [], work: 0, viewBytes: [] };
  const length = Math.min(parts, first + shares.length);
  return Array.from({ length }, (_, part) => shares[(part + parts - first) % parts] ?? idle);
}

async function cut(plan: Plan, { parts, turn }: Cut, lock: JobLock): Promise<Table> {
  const { stored, viewIndex, source, views, continues } = plan;
  const toDo = (await prepareOutput(plan, lock)).ranges(0, taskCount(stored.job), false);
  const starts = await storeViews(lock, source, views);
  const viewsOf = viewFinder(plan);
  const shares = cutIntoShares(stored.job, viewIndex, toDo, parts).map(
    (share): StoredShare => ({ ...share, viewBytes: bytesOfViews(starts, viewsOf(share.tasks)) }),
  );
  const [id, fingerprint] = [randomBytes(6).toString("hex"), digestOf(plan)];
  const table = {
    version: PARTS_VERSION,
    id,
    fingerprint,
    parts,
    isResumed: continues,
    shares: inTurn(shares, { parts, turn }),
  };
  await lock.writeState(FILES.parts, table);
  return table;
}

/**
 * Records a job in its output, and cuts what is left of it into parts; undefined if it is finished. A job that is
 * already cut like this stays as it is, so any number of processes may call this, also while parts are running.
 */
export async function initJob(plan: Plan, { parts, turn }: Cut): Promise<Table | undefined> {
  const { paths, options, context } = plan.settings;
  let table: Table | undefined;
  const isNeedless = async (): Promise<boolean> => {
    table = await findTable(plan);
    if (table?.parts === parts) return true;
    table = undefined;
    return (await findFinished(plan)) !== undefined;
  };
  if (await isNeedless()) return table;
  const lock = new JobLock(paths, { maxMemoryBytes: options.maxMemory ?? 0 });
  try {
    const onWait = (): void => context.notice(`Waiting for another run on ${paths.output} to end.`);
    if (!(await lock.acquire(context.signal, { isNeedless, onWait })) || (await isNeedless())) return table;
    await checkLockedOutput(plan, lock).catch((error: Error) =>
      Promise.reject(Object.assign(error, { refused: true })),
    );
    return await cut(plan, { parts, turn }, lock);
  } finally {
    await lock.release();
  }
}
