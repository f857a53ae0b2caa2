// Reads the job record of a packed output, and checks what may be replaced there. Nothing here changes anything.

import { formatList } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { jobPathsOf, statePath } from "../../jobs/state/paths.js";
import { FILES, readIfThere, readState } from "../../jobs/state/state-files.js";
import { parseObject } from "../../storage/io/json.js";
import { kindAt, namesIn } from "../../storage/io/read.js";
import { joinLocation, nameOf } from "../../storage/store/location.js";
import { inspect } from "../formats/seal.js";
import { outputFormat } from "../formats/table.js";
import { type Job, volumeAt, volumeCount } from "../volume/job.js";
import { namesContainer, XML_MARK, xmlPathOf } from "../xml/fused-project.js";
import { guardReplacing, isSystemFile, outputExists } from "./guard.js";
import { partialPathsOf } from "./locate.js";
import { checkStoredJob, type StoredJob, type Totals } from "./stored-job.js";

/**
 * The record of the job that was packed. A single file has it in its seal. A series keeps it in its state folder, and
 * each plane's seal has the `fusion`.
 */
export interface PackedJob {
  readonly stored: StoredJob;
  readonly totals: Totals;
  /** A digest of the job and of its voxels. */
  readonly fusion: string;
}

export interface PackedFiles {
  readonly files: number;
  readonly bytes: number;
}

export function sealTextOf({ stored, totals, fusion }: PackedJob): string {
  return outputFormat(stored.job).packer?.kind === "planes" ? fusion : JSON.stringify({ stored, totals, fusion });
}

export async function readPackedJobRecord(output: string): Promise<PackedJob | undefined> {
  const isFile = (await kindAt(output)) === "file";
  const path = isFile ? output : statePath(jobPathsOf(output), FILES.series);
  const note = parseObject(isFile ? (await inspect(output))?.seal?.note : await readIfThere(path));
  return note && ({ ...note, stored: checkStoredJob(path, note.stored) } as PackedJob);
}

/** The sealed files of a job, relative to the output. */
export function* keysOf(job: Job): Generator<string> {
  const { packer } = outputFormat(job);
  if (packer?.kind !== "planes") return yield "";
  for (let volume = 0; volume < volumeCount(job); volume++) {
    for (let z = 0; z < job.grid.size[2]; z++) yield packer.keyOf(job, volumeAt(job, volume), z);
  }
}

/** The files in which `verify` found a fault. */
export async function readDamagedKeys(output: string): Promise<Set<string>> {
  const keys = (await readState(partialPathsOf(output), FILES.repack))?.keys;
  return new Set(Array.isArray(keys) ? keys : []);
}

/** Counts the files that are sealed as this fusion's, and not known to be damaged. */
export async function countIntactFiles(
  output: string,
  record: PackedJob,
): Promise<PackedFiles & { readonly lacking: number }> {
  const [damaged, expected] = [await readDamagedKeys(output), sealTextOf(record)];
  const sums = { files: 0, bytes: 0, lacking: 0 };
  await mapConcurrent(keysOf(record.stored.job), async (key) => {
    const found = damaged.has(key) ? undefined : await inspect(joinLocation(output, key));
    const isSound = found?.seal?.note === expected;
    sums[isSound ? "files" : "lacking"]++;
    if (isSound) sums.bytes += found.bytes;
  });
  return sums;
}

/** A "faulty" XML may be written again. It is missing, cut short, or names the file as it was called before. */
export async function stateOfXml(output: string): Promise<"ours" | "faulty" | "foreign"> {
  const text = await readIfThere(xmlPathOf(output));
  if (!text) return "faulty";
  const name = nameOf(output);
  const stem = nameOf(xmlPathOf(output)).replace(/xml$/, "");
  const siblings = ["h5", "hdf5", "hdf"].map((suffix) => stem + suffix).filter((other) => other !== name);
  const isSiblings = text.includes("<n5 ") || siblings.some((other) => namesContainer(text, other, "HDF5"));
  if (!text.includes(XML_MARK) || isSiblings) return "foreign";
  const isComplete = namesContainer(text, name, "HDF5") && text.trimEnd().endsWith("</SpimData>");
  return isComplete ? "ours" : "faulty";
}

const NOT_OURS = "fuse did not write and not even --overwrite replaces";

async function guardFile(output: string, mayReplace: boolean): Promise<void> {
  if ((await kindAt(output)) === "folder") throw outputExists(output, "it is a folder, where the output needs a file");
  const found = await inspect(output);
  if (found && !found.isOurs) throw outputExists(output, `it is a file that ${NOT_OURS}`);
  if (found && !found.seal)
    guardReplacing(output, "it was cut short or changed after fuse wrote it", { overwrite: mayReplace });
}

async function guardSeries(output: string, job: Job): Promise<void> {
  if ((await kindAt(output)) === "file") throw outputExists(output, "it is a file, where the output needs a folder");
  const state = await namesIn(jobPathsOf(output).state);
  if (state.includes(FILES.owned)) throw outputExists(output, "it holds an output of another format");
  const foreign = state.includes(FILES.series) ? [] : (await namesIn(output)).filter((name) => !isSystemFile(name));
  await mapConcurrent(state.includes(FILES.series) ? keysOf(job) : [], async (key) => {
    const found = await inspect(joinLocation(output, key));
    if (found && !found.isOurs && !found.isStub) foreign.push(key);
  });
  if (foreign.length > 0)
    throw outputExists(output, `it already holds ${formatList(foreign.sort(), 4)}, which ${NOT_OURS}`);
}

/** Refuses to pack over what we did not write. `mayReplace` allows a file of ours that somebody has changed. */
export async function guardPack(output: string, job: Job, mayReplace: boolean): Promise<void> {
  const { packer, xml } = outputFormat(job);
  await (packer?.kind === "planes" ? guardSeries(output, job) : guardFile(output, mayReplace));
  if (xml && (await stateOfXml(output)) === "foreign") {
    throw outputExists(
      xmlPathOf(output),
      "the output's XML would replace this file, which is not from an earlier run into it",
    );
  }
}

/** The job that the output was packed from, if any. Unless that is whole, the way must be free to pack `job`. */
export async function readPackedJob(
  output: string,
  job: Job,
): Promise<(PackedJob & { isComplete: boolean }) | undefined> {
  const record = await readPackedJobRecord(output);
  const isComplete = record !== undefined && (await countIntactFiles(output, record)).lacking === 0;
  if (!isComplete) await guardPack(output, job, false);
  return record && { ...record, isComplete };
}
