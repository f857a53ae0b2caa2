// Changing what is stored at a location. Every file appears whole or not at all.
import { mkdirSync, statSync } from "node:fs";
import { FuseError } from "../base/errors.js";
import type { Sink } from "./codecs/codec.js";
import * as files from "./files.js";
import { isRemote, isS3, s3PlaceOf, within } from "./location.js";
import { Refusal } from "./remote/request.js";
import { Upload } from "./remote/upload.js";

export interface ByteRange {
  readonly position: number;
  readonly length: number;
}

/** A file on its way to its location. Nothing is there until `commit`. */
export interface OutputFile extends Sink {
  /**
   * Lets go of what has been written so far, which outside `kept` can then no longer be patched. Call it often: it
   * bounds memory. During a `commit` it waits until the thread has room for another file.
   */
  drain(kept?: ByteRange): Promise<void>;
  /** With `durable`, the file also survives a power cut. */
  commit(durable?: boolean): Promise<files.FileSummary>;
  /** Gives back the descriptor; the next write takes a new one. */
  close(): void;
  /** Frees what an uncommitted file holds. It never fails. */
  abandon(): Promise<void>;
}

/** Whether a location lies in a bucket. Any other URL cannot be written to. */
function isInBucket(location: string): boolean {
  if (!isRemote(location) || isS3(location)) return isS3(location);
  throw new FuseError("UNSUPPORTED", `${location}: nothing can be written to this kind of URL. Give a path, or s3://.`);
}

function bucket(): Promise<typeof import("./remote/bucket.js")> {
  return import("./remote/bucket.js");
}

/**
 * `temporary` is an unused name beside the location, for stores that cannot create a file in one step. If `model` is a
 * local file, the new one gets its permissions, so that a copy of something private stays private.
 */
export function createFile(location: string, temporary: string, model?: string): OutputFile {
  if (isInBucket(location)) return new Upload(location);
  const mode = model === undefined || isRemote(model) ? undefined : statSync(model, { throwIfNoEntry: false })?.mode;
  return new files.PendingFile(location, temporary, mode && mode & 0o777);
}

export async function writeWhole(
  location: string,
  temporary: string,
  content: string | Uint8Array,
  durable = false,
  model?: string,
): Promise<void> {
  const file = createFile(location, temporary, model);
  try {
    file.write(typeof content === "string" ? Buffer.from(content) : content);
    await file.commit(durable);
  } finally {
    await file.abandon();
  }
}

/** Makes sure that files can be created in a folder. */
export async function makeFolder(location: string): Promise<void> {
  if (!isInBucket(location)) files.writing(location, () => mkdirSync(location, { recursive: true }));
}

/** Removes a file, if it is there. */
export async function removeFile(location: string): Promise<void> {
  return isInBucket(location) ? (await bucket()).removeFile(location) : files.removeFile(location);
}

/** Removes those of a folder's files that are there. A bucket removes a thousand in one request. */
export async function removeFiles(folder: string, names: readonly string[]): Promise<void> {
  const locations = names.map((name) => within(folder, name));
  if (!isInBucket(folder)) return locations.forEach(files.removeFile);
  await (await bucket()).removeKeys(
    folder,
    locations.map((location) => s3PlaceOf(location).key),
  );
}

/**
 * Frees the unfinished uploads below a folder, which a bucket keeps and bills although no listing shows them. It
 * aborts those of running jobs too, unless `startedBefore` spares them. Without the permission it does nothing.
 */
export async function abortUploads(folder: string, startedBefore?: Date): Promise<void> {
  if (isInBucket(folder)) await (await bucket()).abortUploads(folder, startedBefore).catch(unlessRefused);
}

/** The same for one file. */
export async function abortUploadsOf(location: string): Promise<void> {
  if (isInBucket(location)) await (await bucket()).abortUploadsOf(location).catch(unlessRefused);
}

function unlessRefused(error: unknown): void {
  if (!(error instanceof FuseError && error.cause instanceof Refusal && !error.cause.isTransient)) throw error;
}

/** Removes a file, or a folder of any size. */
export async function removeTree(location: string, signal?: AbortSignal): Promise<void> {
  if (!isInBucket(location)) return files.removeTree(location, signal);
  await abortUploads(location);
  await (await bucket()).removeTree(location, signal);
}
