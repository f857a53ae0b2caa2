// `fuse status` and `fuse verify` for an output that is packed, and whose partial is gone.

import { FuseError, messageOf } from "../../base/errors.js";
import { formatCount, MIB } from "../../base/format.js";
import { statePath } from "../../jobs/state/paths.js";
import { FILES } from "../../jobs/state/state-files.js";
import { crc32 } from "../../runtime/bytes.js";
import { nextTurn } from "../../runtime/turns.js";
import { removeEmptyFolders } from "../../storage/io/file-system.js";
import { kindAt, sizeOf, withReader } from "../../storage/io/read.js";
import { makeFolder, removeFile, writeWhole } from "../../storage/io/write.js";
import { joinLocation } from "../../storage/store/location.js";
import { inspect } from "../formats/seal.js";
import { outputFormat } from "../formats/table.js";
import { taskCount } from "../volume/tasks.js";
import { xmlPathOf } from "../xml/fused-project.js";
import { partialPathsOf } from "./locate.js";
import {
  countIntactFiles,
  keysOf,
  type PackedJob,
  readDamagedKeys,
  readPackedJobRecord,
  sealTextOf,
  stateOfXml,
} from "./packed-output.js";
import type { Fault, Status, Verification } from "./results.js";

const UNSEALED = "was cut short or changed after fuse wrote it";

/** Returns undefined for a folder that holds no series. */
async function requirePackedJob(output: string): Promise<PackedJob | "unsealed" | undefined> {
  const record = await readPackedJobRecord(output);
  if (record || (await kindAt(output)) !== "file") return record;
  if ((await inspect(output))?.isOurs) return "unsealed";
  throw new FuseError("MISSING_INPUT", `${output}: it holds no job. Give a file or folder that fuse wrote.`);
}

export async function packedStatus(output: string): Promise<Status | undefined> {
  const record = await requirePackedJob(output);
  if (!record) return undefined;
  if (record === "unsealed") throw new FuseError("BAD_STATE", `${output}: it ${UNSEALED}. --overwrite fuses it again.`);
  const { job } = record.stored;
  const { files, bytes, lacking } = await countIntactFiles(output, record);
  const tasks = { done: taskCount(job), total: taskCount(job) };
  const facts = { output, format: job.format, size: job.grid.size, fraction: 1, tasks, files, bytes };
  if (lacking === 0) return { state: "finished", ...facts };
  return { state: "damaged", ...facts, reason: `${formatCount(lacking, "file")} missing or damaged` };
}

async function problemOf(
  location: string,
  note: string,
  buffer: Uint8Array,
  signal?: AbortSignal,
): Promise<{ bytes: number; problem?: string }> {
  const found = await inspect(location);
  if (!found) return { bytes: 0, problem: "is missing" };
  const { bytes, seal } = found;
  if (seal?.note !== note) return { bytes, problem: seal ? "is from another fusion" : UNSEALED };
  const checksum = await withReader(location, async (reader) => {
    let sum = 0;
    for (let at = 0; at < seal.summedBytes; at += buffer.length) {
      sum = crc32(await reader.read(at, buffer.subarray(0, seal.summedBytes - at)), sum);
      await nextTurn();
      signal?.throwIfAborted();
    }
    return sum;
  });
  return { bytes, problem: checksum === seal.checksum ? undefined : "is damaged: its checksum has changed" };
}

/** Tells the next run which files to write again, or that none is left. Returns why that failed, if it did. */
async function recordDamage(output: string, keys: readonly string[]): Promise<string | undefined> {
  const paths = partialPathsOf(output);
  try {
    if (keys.length === 0) {
      if ((await readDamagedKeys(output)).size === 0) return undefined;
      await removeFile(statePath(paths, FILES.repack));
      for (const folder of [paths.state, paths.output]) removeEmptyFolders(folder);
      return undefined;
    }
    await makeFolder(paths.state);
    const temporary = statePath(paths, `run-verify-${process.pid}.tmp`);
    await writeWhole(statePath(paths, FILES.repack), temporary, JSON.stringify({ keys }), true);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

export async function verifyPacked(output: string, signal?: AbortSignal): Promise<Verification | undefined> {
  const record = await requirePackedJob(output);
  if (!record) return undefined;
  if (record === "unsealed") {
    const [faults, notRecorded] = [[{ path: output, problem: UNSEALED }], "the file no longer says which job made it"];
    return { output, ok: false, finished: true, files: 1, bytes: (await sizeOf(output)) ?? 0, faults, notRecorded };
  }
  const buffer = new Uint8Array(4 * MIB);
  const faults: Fault[] = [];
  const damaged: string[] = [];
  let [files, bytes] = [0, 0];
  for (const key of keysOf(record.stored.job)) {
    const path = joinLocation(output, key);
    const { bytes: length, problem } = await problemOf(path, sealTextOf(record), buffer, signal);
    files++;
    bytes += length;
    if (!problem) continue;
    faults.push({ path, problem });
    damaged.push(key);
  }
  if (outputFormat(record.stored.job).xml && (await stateOfXml(output)) === "faulty")
    faults.push({ path: xmlPathOf(output), problem: "is missing or damaged" });
  const notRecorded = await recordDamage(output, damaged);
  return { output, ok: faults.length === 0, finished: true, files, bytes, faults, notRecorded };
}
