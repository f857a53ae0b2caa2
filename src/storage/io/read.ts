// Reading from any location, through its store.

import { asBuffer } from "../../base/data-type.js";
import type { Scratch } from "../bytes/scratch.js";
import type { Reader, StoredFile } from "../store/store.js";
import { storeOf } from "./stores.js";

/**
 * Runs `use` on a file. Undefined means that the file does not exist; any other failure to open it is an error.
 * `firstBytes` saves a request: it says how much of the start, or if negative of the end, will be read first.
 */
export function withReader<T>(
  location: string,
  use: (reader: Reader) => Promise<T>,
  firstBytes?: number,
): Promise<T | undefined> {
  return storeOf(location).withReader(location, use, firstBytes);
}

/** Reads a whole file, or returns undefined if it does not exist. A file of more than `maxBytes` is refused unread. */
export function readAll(location: string, maxBytes: number, scratch?: Scratch): Promise<Uint8Array | undefined> {
  return storeOf(location).readAll(location, maxBytes, scratch);
}

/** Reads the first bytes of a file, or returns undefined if it does not exist. */
export function readHead(location: string): Promise<Buffer | undefined> {
  return withReader(location, async (reader) =>
    asBuffer(await reader.read(0, new Uint8Array(Math.min(reader.size, 4096)))),
  );
}

/** A web server shows a folder only if it redirects to one, so look for a file that the folder would hold. */
export function kindAt(location: string): Promise<"file" | "folder" | undefined> {
  return storeOf(location).kindAt(location);
}

/** The size of a file in bytes, or undefined if it does not exist. */
export function sizeOf(location: string): Promise<number | undefined> {
  return storeOf(location).sizeOf(location);
}

/** A text that changes whenever the file does, for use as a cache key. It is undefined if the file does not exist. */
export function versionOf(location: string): Promise<string | undefined> {
  return storeOf(location).versionOf(location);
}

/** Lists the files and folders in a folder. A folder that does not exist is empty. */
export function namesIn(folder: string): Promise<string[]> {
  return storeOf(folder).namesIn(folder);
}

/** Lists the files in a folder and in all folders below it, in no stated order. */
export async function* filesUnder(folder: string): AsyncGenerator<StoredFile> {
  yield* storeOf(folder).filesUnder(folder);
}
