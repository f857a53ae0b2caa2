// Writing to any location, through its store. Every file appears whole or not at all.

import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { writing } from "../local/files.js";
import { folderOf, joinLocation, nameOf } from "../store/location.js";
import type { OutputFile } from "../store/store.js";
import { localStats } from "./file-system.js";
import { storeOf, writerOf } from "./stores.js";

/**
 * `temporary` is an unused name beside the location, for stores that cannot create a file in one step. If `model` is a
 * local file, the new one gets its permissions, so that a copy of something private stays private.
 */
export function createFile(
  location: string,
  temporary: string,
  { model, mostBytes }: { readonly model?: string; readonly mostBytes?: number } = {},
): OutputFile {
  const mode = model === undefined ? undefined : localStats(model)?.mode;
  return writerOf(location).createFile(location, temporary, { mode: mode && mode & 0o777, mostBytes });
}

export async function writeWhole(
  location: string,
  temporary: string,
  content: string | Uint8Array,
  durable = false,
  model?: string,
): Promise<void> {
  const file = createFile(location, temporary, { model });
  try {
    file.write(typeof content === "string" ? Buffer.from(content) : content);
    await file.commit(durable);
  } finally {
    await file.abandon();
  }
}

/**
 * Replaces an existing file by a text of the same length. A local file is overwritten in place, because renaming over
 * a file makes ext4 flush, which stalls the caller behind all data that waits for the disk.
 */
export async function overwrite(location: string, temporary: string, text: string): Promise<void> {
  if (storeOf(location).isFileSystem) writing(location, () => writeFileSync(location, text, { flag: "r+" }));
  else await writeWhole(location, temporary, text);
}

/** Makes sure that files can be created in a folder. */
export async function makeFolder(location: string): Promise<void> {
  await writerOf(location).makeFolder(location);
}

/** Removes a file, if it exists. */
export async function removeFile(location: string): Promise<void> {
  await writerOf(location).removeFile(location);
}

/** Removes those of the named files that exist. A bucket removes a thousand in one request. */
export async function removeFiles(folder: string, names: readonly string[]): Promise<void> {
  await writerOf(folder).removeFiles(folder, names);
}

/** Removes a file, or a folder of any size. */
export async function removeTree(location: string, signal?: AbortSignal): Promise<void> {
  await writerOf(location).removeTree(location, signal);
}

/**
 * Frees the unfinished uploads below a folder, which a bucket keeps and bills although no listing shows them. It
 * aborts those of running jobs too, unless `startedBefore` spares them.
 */
export async function abortUploads(folder: string, startedBefore?: Date): Promise<void> {
  await writerOf(folder).abortUploads?.(folder, startedBefore);
}

/** Frees the unfinished uploads of one file. */
export async function abortUploadsOf(location: string): Promise<void> {
  await writerOf(location).abortUploadsOf?.(location);
}

/** Writes a small file whole, outside any run. It gets the permissions of `model`, by default the file that it replaces. */
export async function replaceFile(
  location: string,
  content: string | Uint8Array,
  durable = false,
  model = location,
): Promise<void> {
  const folder = folderOf(location);
  const temporary = joinLocation(folder, `.${nameOf(location)}.${randomBytes(6).toString("hex")}.tmp`);
  await makeFolder(folder);
  await writeWhole(location, temporary, content, durable, model).catch(async (error: unknown) => {
    await removeFile(temporary).catch(() => {});
    throw error;
  });
}
