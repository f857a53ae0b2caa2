// Writes files so that each appears whole or not at all: under a temporary name, then renamed.

import {
  closeSync,
  existsSync,
  fchmodSync,
  fsyncSync,
  ftruncateSync,
  linkSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  renameSync,
  rmSync,
  statfsSync,
  unlinkSync,
  writeSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { codeOf, FuseError, messageOf } from "../../base/errors.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { nextTurn } from "../../runtime/turns.js";
import { crc32With, crc32WithPatch, crc32WithZeros } from "../bytes/checksum.js";
import type { FileSummary, OutputFile } from "../store/store.js";
import { FILE_IN_USE, retrying, STALE_HANDLE } from "./retries.js";

const WRITE_ADVICE: Readonly<Record<string, string>> = {
  ENOSPC: "The disk is full, or out of inodes: free some space.",
  EDQUOT: "Your disk quota is used up: free some space.",
  EFBIG: "The file is larger than the system allows: lift `ulimit -f`, or choose a smaller --shard.",
  EMFILE: "Too many files are open: raise `ulimit -n`, or use fewer --workers.",
};

/** What `statfs` calls Lustre. */
const LUSTRE = 0x0bd00bd0;
const lustreFolders = lruCache<string, boolean>(16);

/**
 * Runs file operations, and explains a failure in terms of `path`. They are repeated after a failure that is among
 * `passing`.
 */
export function writing<T>(path: string, action: () => T, passing: readonly string[] = STALE_HANDLE): T {
  try {
    return retrying(action, passing);
  } catch (error) {
    const code = codeOf(error);
    if (error instanceof FuseError || code === undefined) throw error;
    const advice = WRITE_ADVICE[code] ?? "Check that you may write there.";
    throw new FuseError("WRITE_FAILED", `${path}: cannot be written (${messageOf(error)}). ${advice}`, error);
  }
}

export function writeFully(descriptor: number, bytes: Uint8Array, position: number): void {
  for (let done = 0; done < bytes.length; ) {
    done += writeSync(descriptor, bytes, done, Math.min(bytes.length - done, 2 ** 30), position + done);
  }
}

export function removeLocalFile(path: string): void {
  writing(
    path,
    () => {
      try {
        unlinkSync(path);
      } catch (error) {
        if (codeOf(error) !== "ENOENT") throw error;
      }
    },
    FILE_IN_USE,
  );
}

function isOnLustre(folder: string): boolean {
  try {
    return lustreFolders.get(folder) ?? remember(lustreFolders, folder, statfsSync(folder).type === LUSTRE);
  } catch {
    return false;
  }
}

/**
 * Older Lustre takes one lock for the whole file system to rename a file into another folder, so that all parts of all
 * jobs would take turns. A link is as atomic, and takes no such lock.
 */
function moveFile(from: string, to: string): void {
  const isLinked = dirname(from) !== dirname(to) && isOnLustre(dirname(from)) && !existsSync(to);
  try {
    if (isLinked) linkSync(from, to);
    else renameSync(from, to);
  } catch (error) {
    // Another run has just done the same task.
    if (!isLinked || codeOf(error) !== "EEXIST") throw error;
  }
  if (isLinked) unlinkSync(from);
}

/** Removes a folder of any size, and lets the event loop turn meanwhile. Links are removed, never followed. */
export async function removeLocalTree(path: string, signal?: AbortSignal): Promise<void> {
  const isFolder = writing(path, () => lstatSync(path, { throwIfNoEntry: false })?.isDirectory());
  for (const entry of isFolder ? writing(path, () => readdirSync(path, { withFileTypes: true })) : []) {
    if (entry.isDirectory()) await removeLocalTree(join(path, entry.name), signal);
    else removeLocalFile(join(path, entry.name));
  }
  writing(path, () => rmSync(path, { recursive: true, force: true }), FILE_IN_USE);
  await nextTurn();
  signal?.throwIfAborted();
}

/** A file on its way to `path`. `temporary` must be on the same file system. */
export class PendingFile implements OutputFile {
  position = 0;
  readonly #path: string;
  readonly #temporary: string;
  #descriptor: number | undefined;
  #created = false;
  #endsInHole = false;
  #checksum = 0;

  readonly #mode: number | undefined;

  /** With a `mode`, the file has those permissions from its first byte on. */
  constructor(path: string, temporary: string, mode?: number) {
    this.#mode = mode;
    this.#path = path;
    this.#temporary = temporary;
  }

  write(bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    this.#use((descriptor) => writeFully(descriptor, bytes, this.position));
    this.#checksum = crc32With(this.#checksum, bytes);
    this.position += bytes.length;
    this.#endsInHole = false;
  }

  skip(length: number): void {
    this.#checksum = crc32WithZeros(this.#checksum, length);
    this.position += length;
    this.#endsInHole ||= length > 0;
  }

  patch(position: number, bytes: Uint8Array): void {
    this.#use((descriptor) => writeFully(descriptor, bytes, position));
    this.#checksum = crc32WithPatch(this.#checksum, bytes, this.position - position - bytes.length);
  }

  /** Gives back the descriptor; the next write takes a new one. NFS reports a full disk only here. */
  close(): void {
    const descriptor = this.#descriptor;
    this.#descriptor = undefined;
    if (descriptor !== undefined) writing(this.#path, () => closeSync(descriptor), []);
  }

  async drain(): Promise<void> {}

  /** The temporary file stays, and goes with its run's folder. */
  async abandon(): Promise<void> {
    try {
      this.close();
    } catch {
      // The failure that led here is the one to report.
    }
  }

  async commit(durable = false): Promise<FileSummary> {
    const mode = this.#mode;
    if (mode !== undefined) this.#use((descriptor) => fchmodSync(descriptor, mode));
    if (durable) this.#use(fsyncSync);
    if (this.#endsInHole || !this.#created) this.#use((descriptor) => ftruncateSync(descriptor, this.position));
    this.close();
    writing(
      this.#path,
      () => {
        try {
          moveFile(this.#temporary, this.#path);
        } catch (error) {
          if (codeOf(error) !== "ENOENT") throw error;
          mkdirSync(dirname(this.#path), { recursive: true });
          moveFile(this.#temporary, this.#path);
        }
      },
      FILE_IN_USE,
    );
    return { bytes: this.position, checksum: this.#checksum };
  }

  #use(action: (descriptor: number) => void): void {
    writing(this.#path, () => {
      this.#descriptor ??= openSync(this.#temporary, this.#created ? "r+" : "w", this.#mode);
      if (!this.#created && this.#mode !== undefined) fchmodSync(this.#descriptor, this.#mode | 0o200);
      this.#created = true;
      action(this.#descriptor);
    });
  }
}

/** Waits until a file has reached the disk. */
export function flushFile(path: string): void {
  writing(path, () => {
    const descriptor = openSync(path, "r+");
    try {
      fsyncSync(descriptor);
    } finally {
      closeSync(descriptor);
    }
  });
}
