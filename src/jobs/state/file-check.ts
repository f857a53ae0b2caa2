// Reads recorded files back. Data is not flushed file by file, so a power cut can leave zeros in the latest ones.

import { FuseError, messageOf } from "../../base/errors.js";
import { crc32 } from "../../runtime/bytes.js";
import { localStats } from "../../storage/io/file-system.js";
import { withReader } from "../../storage/io/read.js";
import { flushFile } from "../../storage/local/files.js";
import { joinLocation } from "../../storage/store/location.js";
import type { JobPaths } from "./paths.js";
import { type FileRecord, readRecords } from "./task-log.js";

/** Linux begins to write a file to the disk after 30 s. This leaves a slow disk time to finish. */
const UNFLUSHED_MS = 120_000;

/** Whether a local file was written so shortly before the last line of its log that a power cut may have caught it. */
export function mayBeUnflushed(location: string, logModifiedMs: number | undefined): boolean {
  const state = localStats(location);
  return state !== undefined && logModifiedMs !== undefined && Math.abs(logModifiedMs - state.mtimeMs) < UNFLUSHED_MS;
}

/** Brings a part's latest files to the disk, so that the finish need not read those of every part back. */
export async function flushRecentFiles(paths: JobPaths): Promise<void> {
  const now = localStats(paths.state) && Date.now();
  await readRecords([paths], {
    visit({ files = [] }) {
      for (const [key] of files)
        if (mayBeUnflushed(joinLocation(paths.output, key), now)) flushFile(joinLocation(paths.output, key));
      return true;
    },
  });
}

/** What is wrong with a recorded file, if anything. */
export async function problemOfFile(
  path: string,
  [, bytes, checksum]: FileRecord,
  buffer: Uint8Array,
): Promise<string | undefined> {
  const found = await withReader(path, async (reader) => {
    if (reader.size !== bytes) return { problem: `has ${reader.size} bytes, not ${bytes}` };
    let sum = 0;
    for (let at = 0; at < bytes; at += buffer.length)
      sum = crc32(await reader.read(at, buffer.subarray(0, bytes - at)), sum);
    return { problem: sum === checksum ? undefined : "is damaged: its checksum has changed" };
  }).catch((error: unknown) => ({
    problem: `cannot be read (${messageOf(error instanceof FuseError ? (error.cause ?? error) : error)})`,
  }));
  return found ? found.problem : "is missing";
}
