// Reading bytes. The calls are asynchronous so that a location need not be a file; files are read synchronously,
// because the caller is a thread with nothing else to do and a trip through libuv's pool only adds latency.

import {
  closeSync,
  existsSync,
  fstatSync,
  lstatSync,
  opendirSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  type Stats,
  statSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { codeOf, FuseError } from "../base/errors.js";
import { isRemote } from "./location.js";
import type { Reader, StoredFile } from "./reading.js";
import { endsEarly, readFailure, tooLong } from "./reading.js";
import type { Scratch } from "./scratch.js";

export { corrupt, RESTORE_ADVICE, type Reader, readFailure, type StoredFile } from "./reading.js";

const MAX_READ_BYTES = 2 ** 30;

let remoteReads: Promise<typeof import("./remote/reads.js")> | undefined;

function remote(): Promise<typeof import("./remote/reads.js")> {
  remoteReads ??= import("./remote/reads.js");
  return remoteReads;
}

function fileReader(location: string, descriptor: number): Reader {
  const { size } = fstatSync(descriptor);
  return {
    size,
    async read(position: number, into: Uint8Array): Promise<Uint8Array> {
      if (!(position + into.length <= size)) throw endsEarly(location, size, position + into.length);
      for (let done = 0, count = 0; done < into.length; done += count) {
        try {
          count = readSync(descriptor, into, done, Math.min(into.length - done, MAX_READ_BYTES), position + done);
        } catch (error) {
          throw readFailure(location, error);
        }
        if (count === 0) throw endsEarly(location, size, position + into.length);
      }
      return into;
    },
  };
}

/** A link whose target is gone looks like a file that was never written, but it stands for data that is lost. */
function refuseDanglingLink(location: string): void {
  let path = location;
  while (!lstatSync(path, { throwIfNoEntry: false }) && dirname(path) !== path) path = dirname(path);
  if (existsSync(path)) return;
  const problem = `it is a link to ${readlinkSync(path)}, which does not exist`;
  throw new FuseError("MISSING_INPUT", `${path}: ${problem}. Restore that, or mount the drive that holds it.`);
}

/**
 * Runs `use` on an object. Undefined means that it does not exist; any other failure to open it is an error.
 * `firstBytes` saves a request: it says how much of the start, or if negative of the end, will be read first.
 */
export async function withReader<T>(
  location: string,
  use: (reader: Reader) => Promise<T>,
  firstBytes?: number,
): Promise<T | undefined> {
  if (isRemote(location)) return (await remote()).withReader(location, use, firstBytes);
  let descriptor: number;
  try {
    descriptor = openSync(location, "r");
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw readFailure(location, error);
    refuseDanglingLink(location);
    return undefined;
  }
  try {
    return await use(fileReader(location, descriptor));
  } finally {
    closeSync(descriptor);
  }
}

/** A whole object, or undefined if it does not exist. One of more than `maxBytes` is refused unread. */
export function readAll(location: string, maxBytes: number, scratch?: Scratch): Promise<Uint8Array | undefined> {
  if (isRemote(location)) return remote().then((reads) => reads.readAll(location, maxBytes, scratch));
  return withReader(location, (reader) => {
    if (reader.size > maxBytes) throw tooLong(location, reader.size, maxBytes);
    return reader.read(0, scratch?.take(reader.size) ?? new Uint8Array(reader.size));
  });
}

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch (error) {
    if (codeOf(error) === "ENOTDIR") return undefined;
    throw readFailure(path, error);
  }
}

/** A web server shows a folder only if it redirects to one, so look for a file that it would hold. */
export async function kindAt(location: string): Promise<"file" | "folder" | undefined> {
  if (isRemote(location)) return (await remote()).kindAt(location);
  const stats = statOf(location);
  return stats && (stats.isDirectory() ? "folder" : "file");
}

/** The bytes of an object, or undefined if it does not exist. */
export async function sizeOf(location: string): Promise<number | undefined> {
  return isRemote(location) ? (await remote()).sizeOf(location) : statOf(location)?.size;
}

/** The size and the time of the last change of a local file. Undefined for a URL, or if there is no such file. */
export function localFileState(location: string): Omit<StoredFile, "name"> | undefined {
  const stats = isRemote(location) ? undefined : statOf(location);
  return stats && { bytes: stats.size, modifiedMs: stats.mtimeMs };
}

/** The names of the files and folders in a folder; none if it does not exist. A web server has no such list. */
export async function namesIn(folder: string): Promise<string[]> {
  if (isRemote(folder)) return (await remote()).namesIn(folder);
  try {
    return readdirSync(folder);
  } catch (error) {
    if (codeOf(error) === "ENOENT") return [];
    throw readFailure(folder, error);
  }
}

/** The files in a folder and in all below it, in no stated order. A bucket lists a thousand in one request. */
export async function* filesUnder(folder: string): AsyncGenerator<StoredFile> {
  if (isRemote(folder)) return yield* (await remote()).filesUnder(folder);
  const pending = [""];
  for (let prefix = pending.pop(); prefix !== undefined; prefix = pending.pop()) {
    for (const name of await namesIn(join(folder, prefix))) {
      const stats = statOf(join(folder, prefix, name));
      if (stats?.isDirectory()) pending.push(`${prefix}${name}/`);
      else if (stats) yield { name: prefix + name, bytes: stats.size, modifiedMs: stats.mtimeMs };
    }
  }
}

/** Whether a local folder can be listed and holds nothing but dot files and JSON. It reads only its first few entries. */
export function holdsOnlyMetadata(folder: string): boolean {
  try {
    const entries = opendirSync(folder, { bufferSize: 8 });
    let entry = entries.readSync();
    while (entry && /^\.|\.json$/.test(entry.name)) entry = entries.readSync();
    entries.closeSync();
    return entry === null;
  } catch {
    return false;
  }
}

export function isLink(location: string): boolean {
  return !isRemote(location) && lstatSync(location, { throwIfNoEntry: false })?.isSymbolicLink() === true;
}
