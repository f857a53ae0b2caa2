// The one guard for everything that a command replaces or removes. Nothing here changes anything. There are three
// cases: what the same job wrote is replaced freely; an earlier result needs --overwrite (`guardReplacing`); and the
// input, or anything that is not the kind of thing that the command writes, is never replaced (`outputExists`).

import { FuseError } from "../../base/errors.js";
import { formatList } from "../../base/format.js";
import { MEMORY_LOG_COLUMNS } from "../../jobs/state/monitor.js";
import { type JobPaths, STATE_FOLDER, statePath } from "../../jobs/state/paths.js";
import { FILES, readIfThere } from "../../jobs/state/state-files.js";
import type { Catalog } from "../../loader/catalog/catalog.js";
import { canonical, existingPart, linkTargetsIn, localStats } from "../../storage/io/file-system.js";
import { namesIn, readHead, sizeOf } from "../../storage/io/read.js";
import { absolute, isWithin, nameOf } from "../../storage/store/location.js";
import { outputFormat } from "../formats/table.js";
import type { Job } from "../volume/job.js";
import { namesContainer, xmlPathOf } from "../xml/fused-project.js";
import { isOurXml, namesWrittenBy } from "./metadata.js";
import { readOwnedNames } from "./stored-job.js";

/** Whether a name is our state folder, or one that systems put into folders by themselves. */
export function isSystemFile(name: string): boolean {
  return name === STATE_FOLDER || /^(\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|lost\+found)$/.test(name);
}

const OTHER_OUTPUT = "Choose another output with -o";

/** The error for something that is never replaced. */
export function outputExists(location: string, problem: string, advice = OTHER_OUTPUT): FuseError {
  return new FuseError("OUTPUT_EXISTS", `${location}: ${problem}. ${advice}.`);
}

/** Refuses to replace an earlier result, unless the user has asked for that. */
export function guardReplacing(
  location: string,
  problem: string,
  { overwrite, advice = OTHER_OUTPUT }: { readonly overwrite: boolean | undefined; readonly advice?: string },
): void {
  if (!overwrite) throw outputExists(location, problem, `${advice}, or replace it with --overwrite`);
}

/** Refuses a folder that cannot be created, because a file is in its way. */
export function guardFolder(location: string): void {
  const existing = existingPart(location);
  if (existing !== undefined && !localStats(existing)?.isDirectory())
    throw outputExists(existing, "it is a file, where the output needs a folder");
}

export function inputsOf({ path, images }: Catalog): string[] {
  return [path, ...images.paths];
}

/** Refuses locations that are or hold a part of the input. With `followsLinks`, also what links within it lead to. */
export async function guardInputs(
  locations: readonly string[],
  inputs: readonly string[],
  followsLinks = false,
): Promise<void> {
  const targets = locations.filter((target) => (existingPart(target) ?? target) === target).map(canonical);
  const check = (real: string, input: string): void => {
    const hit = targets.find((target) => isWithin(real, target));
    if (hit)
      throw outputExists(hit, `it is or holds the input (${input}), which is never replaced`, "Choose another name");
  };
  const seen = new Set<string>();
  for (const input of targets.length > 0 ? inputs : []) {
    check(canonical(input), input);
    if (followsLinks)
      for await (const real of linkTargetsIn(canonical(input), seen)) check(real, `through a link in ${input}`);
  }
}

/** Refuses to begin a job in a folder with anything in the way that we did not write. */
export async function guardNewJob(paths: JobPaths, job: Job): Promise<void> {
  const { output } = paths;
  const owned = new Set(await readOwnedNames(paths));
  const foreign = (await namesIn(output)).filter((name) => !owned.has(name) && !isSystemFile(name));
  const wanted = new Set(namesWrittenBy(output, job));
  // Files that people put into an output of ours stay where they are.
  const isOurs = (await sizeOf(statePath(paths, FILES.owned))) !== undefined;
  const inTheWay = isOurs ? foreign.filter((name) => wanted.has(name)) : foreign;
  if (inTheWay.length > 0) {
    throw outputExists(
      output,
      `it already holds ${formatList(inTheWay, 4)}, which fuse did not write and not even --overwrite replaces`,
    );
  }
  const xml = xmlPathOf(output);
  if (outputFormat(job).xml?.storage !== "N5" || (await sizeOf(xml)) === undefined) return;
  const belongsHere =
    (await isOurXml(xml)) && (owned.size > 0 || namesContainer((await readIfThere(xml)) ?? "", nameOf(output), "N5"));
  if (!belongsHere)
    throw outputExists(xml, "the output's XML would replace this file, which is not from an earlier run into it");
}

/** The start of a file that has content. A device or a pipe, such as /dev/stderr, has none to lose. */
export async function headOf(location: string): Promise<string | undefined> {
  if (!(await sizeOf(location))) return undefined;
  return (await readHead(location))?.toString("latin1");
}

/** Refuses a memory log that would replace anything but an earlier one. */
export async function guardMemoryLog(memoryLog: string | undefined): Promise<void> {
  const head = memoryLog && (await headOf(absolute(memoryLog)));
  if (head && !head.startsWith(MEMORY_LOG_COLUMNS))
    throw outputExists(absolute(memoryLog), "it is not a memory log", "Give --memory-log another name");
}
