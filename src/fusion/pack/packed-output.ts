// What a packed output says of itself, and what may be replaced there. Nothing here changes anything.

import { formatList } from "../../base/format.js";
import { overlapped } from "../../base/overlap.js";
import { nameOf, within } from "../../storage/location.js";
import { kindAt, namesIn } from "../../storage/store.js";
import { type Job, volumeAt, volumeCount } from "../job.js";
import { containerElement, XML_MARK, xmlPathOf } from "../output/bdv-xml.js";
import { planeKey } from "../output/packed.js";
import {
  checkStoredJob,
  FILES,
  parseObject,
  readIfThere,
  readState,
  type StoredJob,
  type Totals,
} from "../state/folder.js";
import { guardReplacing, isLitter, taken } from "../state/guard.js";
import { partialSiteOf, siteOf, statePath } from "../state/site.js";
import { inspect } from "./seal.js";

/** A single file has it in its seal. A series keeps it in its state folder, and each plane's seal has the `fusion`. */
export interface PackNote {
  readonly stored: StoredJob;
  readonly totals: Totals;
  /** A digest of the job and of its voxels. */
  readonly fusion: string;
}

export interface PackedFiles {
  readonly files: number;
  readonly bytes: number;
}

export function sealNote({ stored, totals, fusion }: PackNote): string {
  return stored.job.format === "tiff-series" ? fusion : JSON.stringify({ stored, totals, fusion });
}

export async function readNote(output: string): Promise<PackNote | undefined> {
  const isFile = (await kindAt(output)) === "file";
  const path = isFile ? output : statePath(siteOf(output), FILES.series);
  const note = parseObject(isFile ? (await inspect(output))?.seal?.note : await readIfThere(path));
  return note && ({ ...note, stored: checkStoredJob(path, note.stored) } as PackNote);
}

/** The sealed files of a job, relative to the output. */
export function* keysOf(job: Job): Generator<string> {
  if (job.format !== "tiff-series") return yield "";
  for (let volume = 0; volume < volumeCount(job); volume++) {
    for (let z = 0; z < job.grid.size[2]; z++) yield planeKey(job, volumeAt(job, volume), z);
  }
}

/** The files in which `verify` found a fault. */
export async function readDamagedKeys(output: string): Promise<Set<string>> {
  const keys = (await readState(partialSiteOf(output), FILES.repack))?.keys;
  return new Set(Array.isArray(keys) ? keys : []);
}

/** Counts the files that are sealed as this fusion's, and not known to be damaged. */
export async function countSound(output: string, note: PackNote): Promise<PackedFiles & { readonly lacking: number }> {
  const [damaged, expected] = [await readDamagedKeys(output), sealNote(note)];
  const sums = { files: 0, bytes: 0, lacking: 0 };
  await overlapped(keysOf(note.stored.job), async (key) => {
    const found = damaged.has(key) ? undefined : await inspect(within(output, key));
    const isSound = found?.seal?.note === expected;
    sums[isSound ? "files" : "lacking"]++;
    if (isSound) sums.bytes += found.bytes;
  });
  return sums;
}

/** "faulty" is ours to write: it is missing, cut short, or names the file as it was called before. */
export async function stateOfXml(output: string): Promise<"ours" | "faulty" | "foreign"> {
  const text = await readIfThere(xmlPathOf(output));
  if (!text) return "faulty";
  const name = nameOf(output);
  const stem = nameOf(xmlPathOf(output)).replace(/xml$/, "");
  const siblings = ["h5", "hdf5", "hdf"].map((suffix) => stem + suffix).filter((other) => other !== name);
  const isSiblings =
    text.includes("<n5 ") || siblings.some((other) => text.includes(containerElement(other, "bdv-hdf5")));
  if (!text.includes(XML_MARK) || isSiblings) return "foreign";
  const isWhole = text.includes(containerElement(name, "bdv-hdf5")) && text.trimEnd().endsWith("</SpimData>");
  return isWhole ? "ours" : "faulty";
}

const NOT_OURS = "fuse did not write and not even --overwrite replaces";

async function guardFile(output: string, mayReplace: boolean): Promise<void> {
  if ((await kindAt(output)) === "folder") throw taken(output, "it is a folder, where the output needs a file");
  const found = await inspect(output);
  if (found && !found.isOurs) throw taken(output, `it is a file that ${NOT_OURS}`);
  if (found && !found.seal)
    guardReplacing(output, "it was cut short or changed after fuse wrote it", { overwrite: mayReplace });
}

async function guardSeries(output: string, job: Job): Promise<void> {
  if ((await kindAt(output)) === "file") throw taken(output, "it is a file, where the output needs a folder");
  const state = await namesIn(siteOf(output).state);
  if (state.includes(FILES.owned)) throw taken(output, "it holds an output of another format");
  const foreign = state.includes(FILES.series) ? [] : (await namesIn(output)).filter((name) => !isLitter(name));
  await overlapped(state.includes(FILES.series) ? keysOf(job) : [], async (key) => {
    const found = await inspect(within(output, key));
    if (found && !found.isOurs && !found.isStub) foreign.push(key);
  });
  if (foreign.length > 0) throw taken(output, `it already holds ${formatList(foreign.sort(), 4)}, which ${NOT_OURS}`);
}

/** Refuses to pack over what we did not write. `mayReplace` allows a file of ours that somebody has changed. */
export async function guardPack(output: string, job: Job, mayReplace: boolean): Promise<void> {
  await (job.format === "tiff-series" ? guardSeries(output, job) : guardFile(output, mayReplace));
  if (job.format === "bdv-hdf5" && (await stateOfXml(output)) === "foreign") {
    throw taken(
      xmlPathOf(output),
      "the output's XML would replace this file, which is not from an earlier run into it",
    );
  }
}

/** The job that the output was packed from, if any. Unless that is whole, the way must be free to pack `job`. */
export async function readPackedJob(output: string, job: Job): Promise<(PackNote & { isWhole: boolean }) | undefined> {
  const note = await readNote(output);
  const isWhole = note !== undefined && (await countSound(output, note)).lacking === 0;
  if (!isWhole) await guardPack(output, job, false);
  return note && { ...note, isWhole };
}
