// Local files that hold intermediate voxels for the threads of one run.

import { createHash } from "node:crypto";
import { closeSync, constants, mkdtempSync, openSync, readdirSync, readSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { folderOf, isRemote } from "../store/location.js";
import { writeFully, writing } from "./files.js";

/** Several threads may have it open. It stays usable for them even if it is removed meanwhile. */
export class TemporaryFile {
  readonly #path: string;
  readonly #descriptor: number;

  constructor(folder: string, name: string) {
    this.#path = join(folder, name);
    this.#descriptor = writing(this.#path, () => openSync(this.#path, constants.O_RDWR | constants.O_CREAT, 0o600));
  }

  write(position: number, bytes: Uint8Array): void {
    writing(this.#path, () => writeFully(this.#descriptor, bytes, position));
  }

  /** What lies past the end of the file is left as it is in `into`. */
  read(position: number, into: Uint8Array): Uint8Array {
    for (let done = 0, count = 1; done < into.length && count > 0; done += count) {
      count = writing(this.#path, () => readSync(this.#descriptor, into, done, into.length - done, position + done));
    }
    return into;
  }

  close(): void {
    writing(this.#path, () => closeSync(this.#descriptor), []);
  }
}

/** A failure is ignored. On Windows a file that is still open stays, and then goes with its folder. */
export function discard(path: string): void {
  try {
    rmSync(path, { recursive: true, force: true });
  } catch {
    // The caller has no use for it either way.
  }
}

/** The local place for the temporary files of a run that keeps its own in `location`. */
export function temporaryPlaceFor(location: string): string {
  return isRemote(location) ? tmpdir() : location;
}

/**
 * Makes a private folder in `temporaryPlaceFor(runFolder)`. It removes those that killed runs of the same job left
 * there, which it knows by the folder that holds their `runFolder`.
 */
export function makeTemporaryFolder(runFolder: string): string {
  const place = temporaryPlaceFor(runFolder);
  const prefix = `volfuse-${createHash("sha256").update(folderOf(runFolder)).digest("hex").slice(0, 16)}-`;
  return writing(place, () => {
    for (const name of readdirSync(place)) if (name.startsWith(prefix)) discard(join(place, name));
    return mkdtempSync(join(place, prefix));
  });
}
