import { setTimeout as sleep } from "node:timers/promises";
import { FuseError } from "../base/errors.js";
import { formatCount } from "../base/format.js";
import { overlapped } from "../base/overlap.js";
import { type FuseResult, findFinished, refusing, runJob } from "../fusion/fuse.js";
import type { Workload } from "../fusion/plan/plan.js";
import type { Given } from "../fusion/settings.js";
import { readTotals, requireStoredJob } from "../fusion/state/folder.js";
import { readRunNotes, seemsAlive } from "../fusion/state/notes.js";
import { guardSideFiles } from "../fusion/state/side-files.js";
import {
  FOLDERS,
  isPackedFile,
  jobNameOf,
  outputOf,
  partSite,
  partSitesOf,
  type Site,
  statePath,
} from "../fusion/state/site.js";
import { readProgress, readStatus } from "../fusion/state/status.js";
import { writeWhole } from "../storage/writes.js";
import { formatIndices, type Report, readReport, readTable, type Table, unfinishedParts } from "./table.js";
import { readAllViews } from "./views.js";
import { checkStoredViews, workloadOf } from "./workload.js";

/** A part that has recorded its last task is gone within moments. One that stays longer makes `finish` refuse. */
const LEAVING_MS = 30_000;
const POLL_MS = 250;
export const HISTORY_FILE = "history.json";

/** What is kept of the parts once their records are gathered. */
export interface History {
  readonly parts: number;
  readonly reports: readonly (Report | null | undefined)[];
}

/** Throws unless every part has done its share, of all the jobs in an output. */
export async function checkParts(sites: readonly Site[]): Promise<void> {
  const missing = new Set<number>();
  let all = 0;
  for (const site of sites) {
    const table = (await isPackedFile(site)) ? undefined : await readTable(site);
    const parts = table ? unfinishedParts(table.shares, (await readProgress(site)).done) : [];
    // Another `finish` may have been gathering the records meanwhile.
    for (const part of parts.length > 0 && (await readTable(site)) ? parts : []) missing.add(part);
    all = Math.max(all, table?.parts ?? 0);
  }
  if (missing.size === 0) return;
  const problem = `${missing.size} of ${formatCount(all, "part")} ${missing.size === 1 ? "is" : "are"} not done`;
  const advice = jobNameOf(sites[0])
    ? "`fuse status` says why. Run `fuse fusion` for them again and then `fuse finish`"
    : "`fuse status` says why. Submit again, or run `fuse work` for them and then `fuse finish`";
  const { job } = await requireStoredJob(sites[0]);
  const list = formatIndices([...missing].sort((a, b) => a - b));
  throw new FuseError(
    "PARTS_MISSING",
    `${outputOf(sites[0], job)}: ${problem}. ${advice}. For sbatch they are --array=${list}`,
  );
}

async function keepHistory(site: Site, { parts, shares }: Table, signal?: AbortSignal): Promise<void> {
  const isAtWork = async (part: Site): Promise<boolean> => (await readRunNotes(part)).some(seemsAlive);
  const until = Date.now() + LEAVING_MS;
  while ((await overlapped(await partSitesOf(site), isAtWork)).includes(true) && Date.now() < until) {
    signal?.throwIfAborted();
    await sleep(POLL_MS);
  }
  const reports = await overlapped(shares.keys(), (part) => readReport(partSite(site, part)));
  const temporary = statePath(site, FOLDERS.cluster, `history-${process.pid}.tmp`);
  const history: History = { parts, reports };
  await writeWhole(statePath(site, FOLDERS.cluster, HISTORY_FILE), temporary, JSON.stringify(history));
}

/** Undefined for a job that is finished and has no views to mend it from. */
async function storedWorkload(site: Site, given: Given): Promise<Workload | undefined> {
  const found = (await isPackedFile(site)) ? undefined : await readAllViews(site);
  if (found) return workloadOf(site, given, await requireStoredJob(site), found.source, found.views);
  if ((await readStatus(site)).state === "finished") return undefined;
  const advice = "The command that began it completes it.";
  throw new FuseError("BAD_STATE", `${site.output}: its job was never cut into parts. ${advice}`);
}

/**
 * After `checkParts`, builds the levels above the parts' tasks and publishes the image. It is an ordinary run that finds
 * the fusion done, so it too can be killed and repeated, and it mends what has been damaged since.
 */
export async function finishJob(site: Site, given: Given): Promise<FuseResult | undefined> {
  const workload = await refusing(given.signal, () => storedWorkload(site, given));
  if (!workload) return undefined;
  const isFinished = (await readTotals(site)) && (await findFinished(workload));
  await refusing(given.signal, () =>
    isFinished ? guardSideFiles(given, workload.stored.version) : checkStoredViews(workload),
  );
  const table = await readTable(site);
  if (table) await keepHistory(site, table, given.signal);
  return runJob(async () => workload, given.signal);
}
