// Links, free space and empty folders, which only a file system has. Each function here takes any location.

import { existsSync, lstatSync, opendirSync, readdirSync, rmdirSync, type Stats, statfsSync } from "node:fs";
import { dirname, join } from "node:path";
import { realPath, statOf } from "../local/status.js";
import { storeOf } from "./stores.js";

/** The status of a local file. It is undefined for other stores, and if there is no such file. */
export function localStats(location: string): Stats | undefined {
  return storeOf(location).isFileSystem ? statOf(location) : undefined;
}

export function isLink(location: string): boolean {
  return storeOf(location).isFileSystem && lstatSync(location, { throwIfNoEntry: false })?.isSymbolicLink() === true;
}

/** The longest start of a local path that exists. It is undefined for other stores. */
export function existingPart(location: string): string | undefined {
  if (!storeOf(location).isFileSystem) return undefined;
  return existsSync(location) || dirname(location) === location ? location : existingPart(dirname(location));
}

/** A location with its links followed, whether or not it exists yet. */
export function canonical(location: string): string {
  const existing = existingPart(location);
  return existing === undefined ? location : join(realPath(existing), location.slice(existing.length));
}

/** Yields where the links in a folder, and in all folders below it, lead. */
export async function* linkTargetsIn(folder: string, seen: Set<string>): AsyncGenerator<string> {
  if (seen.has(folder) || !localStats(folder)?.isDirectory()) return;
  seen.add(folder);
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    if (entry.isFile()) continue;
    const path = entry.isSymbolicLink() ? canonical(join(folder, entry.name)) : join(folder, entry.name);
    if (entry.isSymbolicLink()) yield path;
    yield* linkTargetsIn(path, seen);
  }
}

/** The free bytes of the disk that would hold a location, or Infinity if that is unknown. */
export function freeBytesAt(location: string): number {
  try {
    const { bavail, bsize } = statfsSync(existingPart(location) ?? "");
    return bavail * bsize;
  } catch {
    return Infinity;
  }
}

/** Whether a local folder holds nothing but dot files and JSON. It reads only the first few entries. */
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

/** Removes a folder within `root`, and the folders above it up to `root` itself, as far as they are empty. */
export function removeEmptyFolders(root: string, key = ""): void {
  if (!storeOf(root).isFileSystem) return;
  for (let folder = join(root, key); folder.length >= root.length; folder = dirname(folder)) {
    try {
      rmdirSync(folder);
    } catch {
      // The folder is gone already, or it still holds something.
    }
    if (folder === dirname(folder)) return;
  }
}
