// The preview and the memory log lie outside the output. Each begins in a way by which a later run knows it as ours.

import { resolve } from "node:path";
import { crc32 } from "node:zlib";
import { readHead } from "../../loader/formats/image-file.js";
import { absolute } from "../../storage/location.js";
import { sizeOf } from "../../storage/store.js";
import type { Given } from "../settings.js";
import { STATE_VERSION } from "./folder.js";
import { guardReplacing, taken } from "./guard.js";

export const MEMORY_LOG_COLUMNS = "seconds,fraction,rss,limit,cache,main,workers,fetchers,runtime";
const PREVIEW_MARK = "tEXtSoftware\0volfuse";
/** The signature and the header chunk. */
const PNG_HEADER_BYTES = 33;

/** Adds a text chunk that names volfuse to a PNG. */
export function withPreviewMark(png: Buffer): Buffer {
  const chunk = Buffer.alloc(8 + PREVIEW_MARK.length);
  chunk.writeUInt32BE(PREVIEW_MARK.length - 4);
  chunk.write(PREVIEW_MARK, 4);
  chunk.writeUInt32BE(crc32(PREVIEW_MARK), chunk.length - 4);
  return Buffer.concat([png.subarray(0, PNG_HEADER_BYTES), chunk, png.subarray(PNG_HEADER_BYTES)]);
}

/** The start of a file that has content. A device or a pipe, such as /dev/stderr, has none to lose. */
async function headOf(location: string): Promise<string | undefined> {
  if (!(await sizeOf(location))) return undefined;
  return (await readHead(location))?.toString("latin1");
}

/** Refuses a log or a preview that would replace anything but an earlier one. `stateVersion` is that of the job. */
export async function guardSideFiles(
  { memoryLog, preview, overwrite }: Given,
  stateVersion = STATE_VERSION,
): Promise<void> {
  const log = memoryLog && (await headOf(resolve(memoryLog)));
  if (log && !log.startsWith(MEMORY_LOG_COLUMNS)) {
    throw taken(resolve(memoryLog), "it is not a memory log", "Give --memory-log another name");
  }
  const picture = preview && (await headOf(absolute(preview)));
  // Previews of jobs of version 1 have no mark.
  if (picture && !picture.includes(PREVIEW_MARK) && stateVersion > 1) {
    const advice = "Give --preview another name, or delete the file";
    guardReplacing(absolute(preview), "it is not a preview that fuse wrote", { overwrite, advice });
  }
}
