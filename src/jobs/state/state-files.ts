import { MIB } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { type JsonObject, parseObject } from "../../storage/io/json.js";
import { readAll } from "../../storage/io/read.js";
import { type JobPaths, statePath } from "./paths.js";

const MAX_TEXT_BYTES = 500 * MIB;

export const FILES = {
  /** The names in the output that we wrote, and may therefore remove. */
  owned: "owned.json",
  job: "job.json",
  /** The records of runs that have ended. */
  tasks: "tasks.log",
  /** It exists once the metadata is published. */
  finished: "finished.json",
  /** Tasks in which `verify` found a fault. */
  damaged: "damaged.json",
  /** Why the last run stopped, if it failed. */
  failure: "failure.json",
  /** How the job is cut, for as long as its parts may run. */
  parts: "parts.json",
  /** In a TIFF series, the job that its planes are from. */
  series: "series.json",
  /** In the partial, the packed files in which `verify` found a fault. */
  repack: "repack.json",
  /** In OUTPUT.partial, it exists once the output is packed, so that the job may be removed before its records. */
  packed: "packed.json",
} as const;

/** A file's text, or undefined if it does not exist. */
export async function readIfThere(location: string): Promise<string | undefined> {
  const bytes = await readAll(location, MAX_TEXT_BYTES);
  return bytes && Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString();
}

export async function readState(paths: JobPaths, ...names: string[]): Promise<JsonObject | undefined> {
  return parseObject(await readIfThere(statePath(paths, ...names)));
}

export async function readDamagedTasks(allPaths: readonly JobPaths[]): Promise<Set<number>> {
  const lists = await mapConcurrent(allPaths, async (paths) => (await readState(paths, FILES.damaged))?.tasks);
  return new Set(lists.filter(Array.isArray).flat());
}
