import { createHash, randomBytes } from "node:crypto";
import { findFinished } from "../fusion/fuse.js";
import type { Workload } from "../fusion/plan/plan.js";
import { checkTaken, prepareOutput } from "../fusion/run/execute.js";
import { FILES, textOfJob } from "../fusion/state/folder.js";
import type { Runs } from "../fusion/state/range-set.js";
import { Run } from "../fusion/state/runs.js";
import { taskCount } from "../fusion/tasks.js";
import { arraysBehind } from "../loader/chunk.js";
import { cutIntoShares, touchedTasks } from "./cut.js";
import { PARTS_VERSION, readTable, type StoredShare, type Table } from "./table.js";
import { bytesOfViews, storeViews } from "./views.js";

function digestOf({ stored, views }: Workload): string {
  const hash = createHash("sha256").update(textOfJob(stored));
  for (const { level } of views) {
    for (const { address, layout } of arraysBehind(level.array)) hash.update(JSON.stringify([address, layout]));
  }
  return hash.digest("hex").slice(0, 16);
}

/** The table that is there, if it is for this job with its input in this place. */
export async function findTable(workload: Workload): Promise<Table | undefined> {
  const table = workload.settings.given.overwrite ? undefined : await readTable(workload.settings.site);
  return table?.fingerprint === digestOf(workload) ? table : undefined;
}

/** Finds the positions in `views`, ascending, of those that touch some tasks. */
export function viewFinder({ stored: { job }, views, scene }: Workload): (tasks: Runs) => number[] {
  const byArray = new Map<number, number[]>();
  for (const [i, { level }] of views.entries())
    byArray.set(level.array.id, [...(byArray.get(level.array.id) ?? []), i]);
  return (tasks) => {
    const arrays = new Set<number>();
    for (const touched of touchedTasks(job, scene, tasks)) for (const { array } of touched.views) arrays.add(array.id);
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

async function cut(workload: Workload, { parts, turn }: Cut, run: Run): Promise<Table> {
  const { stored, scene, source, views, continues } = workload;
  const toDo = (await prepareOutput(workload, run)).runs(0, taskCount(stored.job), false);
  const starts = await storeViews(run, source, views);
  const viewsOf = viewFinder(workload);
  const shares = cutIntoShares(stored.job, scene, toDo, parts).map(
    (share): StoredShare => ({ ...share, viewBytes: bytesOfViews(starts, viewsOf(share.tasks)) }),
  );
  const [id, fingerprint] = [randomBytes(6).toString("hex"), digestOf(workload)];
  const table = {
    version: PARTS_VERSION,
    id,
    fingerprint,
    parts,
    isResumed: continues,
    shares: inTurn(shares, { parts, turn }),
  };
  await run.writeState(FILES.parts, table);
  return table;
}

/**
 * Records a job in its output, and cuts what is left of it into parts; undefined if it is finished. A job that is
 * already cut like this stays as it is, so any number of processes may call this, also while parts are running.
 */
export async function initJob(workload: Workload, { parts, turn }: Cut): Promise<Table | undefined> {
  const { site, given } = workload.settings;
  let table: Table | undefined;
  const isNeedless = async (): Promise<boolean> => {
    table = await findTable(workload);
    if (table?.parts === parts) return true;
    table = undefined;
    return (await findFinished(workload)) !== undefined;
  };
  if (await isNeedless()) return table;
  const run = new Run(site, { maxMemoryBytes: given.maxMemory ?? 0 });
  try {
    const onWait = (): void => given.onNotice?.(`Waiting for another run on ${site.output} to end.`);
    if (!(await run.acquire(given.signal, { isNeedless, onWait })) || (await isNeedless())) return table;
    await checkTaken(workload, run).catch((error: Error) => Promise.reject(Object.assign(error, { refused: true })));
    return await cut(workload, { parts, turn }, run);
  } finally {
    await run.release();
  }
}
