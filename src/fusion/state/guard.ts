// The one guard for everything that a command replaces or removes. Nothing here changes anything. There are three cases:
// what the same job wrote is replaced freely; an earlier result needs --overwrite (`guardReplacing`); and the input, or
// anything that is not the kind of thing that the command writes, is never replaced (`taken`).
import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve, sep } from "node:path";
import { FuseError } from "../../base/errors.js";
import { formatList } from "../../base/format.js";
import type { Catalog } from "../../loader/catalog.js";
import { isRemote, nameOf } from "../../storage/location.js";
import { namesIn, sizeOf } from "../../storage/store.js";
import type { Job } from "../job.js";
import { badOption } from "../option-values.js";
import { containerElement, hasXml, xmlPathOf } from "../output/bdv-xml.js";
import type { Settings } from "../settings.js";
import { isOurXml, namesWrittenBy } from "./documents.js";
import { FILES, readIfThere, readOwnedNames } from "./folder.js";
import { type Site, STATE_FOLDER, statePath } from "./site.js";

/** Whether a name is our state folder, or one that systems put into folders by themselves. */
export function isLitter(name: string): boolean {
  return name === STATE_FOLDER || /^(\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|lost\+found)$/.test(name);
}

/** The part of a path that exists. */
export function existingPart(path: string): string {
  return existsSync(path) || dirname(path) === path ? path : existingPart(dirname(path));
}

/** A path with its links followed, whether or not it exists yet. */
function canonical(path: string): string {
  if (isRemote(path)) return path;
  const existing = existingPart(path);
  return join(realpathSync.native(existing), path.slice(existing.length));
}

const OTHER_OUTPUT = "Choose another output with -o";

/** The refusal of something that is never replaced. */
export function taken(location: string, problem: string, advice = OTHER_OUTPUT): FuseError {
  return new FuseError("OUTPUT_EXISTS", `${location}: ${problem}. ${advice}.`);
}

/** Refuses to replace an earlier result, unless the user has asked for that. */
export function guardReplacing(
  location: string,
  problem: string,
  { overwrite, advice = OTHER_OUTPUT }: { readonly overwrite: boolean | undefined; readonly advice?: string },
): void {
  if (!overwrite) throw taken(location, problem, `${advice}, or replace it with --overwrite`);
}

function checkFolderOf(path: string): void {
  const existing = existingPart(path);
  if (!statSync(existing).isDirectory()) throw taken(existing, "it is a file, where the output needs a folder");
}

/** Refuses an output, preview or log that would replace a part of the input. */
export async function guardJob(
  { output, site, format, given, target }: Settings,
  inputs: readonly string[],
): Promise<void> {
  if (!isRemote(output)) checkFolderOf(site.output);
  const sideFiles = [given.preview, given.memoryLog].flatMap((path) => (path ? [resolve(path)] : []));
  for (const path of sideFiles) {
    const isFolder = existsSync(path) && statSync(path).isDirectory();
    if (isFolder || path === output || path === site.output || !statSync(existingPart(dirname(path))).isDirectory()) {
      throw badOption(`${path}: no file can be written there. Choose another name.`);
    }
  }
  // A pyramid goes into the container of its first level.
  const outputs = target?.firstLevel ? [] : [output, site.output, ...(hasXml(format) ? [xmlPathOf(output)] : [])];
  // Following every link of a large input takes time, so it is done only where something is about to be removed.
  await guardInputs([...outputs, ...sideFiles], inputs, given.overwrite === true);
}

/** Where the links in a local folder, and in all folders below it, lead. */
async function* linkTargetsIn(folder: string, seen: Set<string>): AsyncGenerator<string> {
  if (seen.has(folder) || isRemote(folder) || !statSync(folder, { throwIfNoEntry: false })?.isDirectory()) return;
  seen.add(folder);
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    if (entry.isFile()) continue;
    const path = entry.isSymbolicLink() ? canonical(join(folder, entry.name)) : join(folder, entry.name);
    if (entry.isSymbolicLink()) yield path;
    yield* linkTargetsIn(path, seen);
  }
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
  const targets = locations.filter((target) => isRemote(target) || existsSync(target)).map(canonical);
  const check = (real: string, input: string): void => {
    const hit = targets.find((target) => real === target || real.startsWith(target + (isRemote(target) ? "/" : sep)));
    if (hit) throw taken(hit, `it is or holds the input (${input}), which is never replaced`, "Choose another name");
  };
  const seen = new Set<string>();
  for (const input of targets.length > 0 ? inputs : []) {
    check(canonical(input), input);
    if (followsLinks)
      for await (const real of linkTargetsIn(canonical(input), seen)) check(real, `through a link in ${input}`);
  }
}

/** Refuses to begin a job in a folder with anything in the way that we did not write. */
export async function guardNewJob(site: Site, job: Job): Promise<void> {
  const { output } = site;
  const owned = new Set(await readOwnedNames(site));
  const foreign = (await namesIn(output)).filter((name) => !owned.has(name) && !isLitter(name));
  const wanted = new Set(namesWrittenBy(output, job));
  // Files that people put into an output of ours stay where they are.
  const isOurs = (await sizeOf(statePath(site, FILES.owned))) !== undefined;
  const inTheWay = isOurs ? foreign.filter((name) => wanted.has(name)) : foreign;
  if (inTheWay.length > 0) {
    throw taken(
      output,
      `it already holds ${formatList(inTheWay, 4)}, which fuse did not write and not even --overwrite replaces`,
    );
  }
  const xml = xmlPathOf(output);
  if (job.format !== "bdv-n5" || (await sizeOf(xml)) === undefined) return;
  const belongsHere =
    (await isOurXml(xml)) && (owned.size > 0 || (await readIfThere(xml))?.includes(containerElement(nameOf(output))));
  if (!belongsHere)
    throw taken(xml, "the output's XML would replace this file, which is not from an earlier run into it");
}
