import { closeSync, openSync, readSync, unlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { FuseError, messageOf } from "../../base/errors.js";
import { writeFully } from "../local/files.js";

function spooling<T>(action: () => T): T {
  try {
    return action();
  } catch (error) {
    const problem = `the part of a transfer that does not fit in memory cannot be kept there (${messageOf(error)})`;
    throw new FuseError("WRITE_FAILED", `${tmpdir()}: ${problem}. Set TMPDIR to a folder with free space.`, error);
  }
}

/** A temporary file without a name, so that it goes with the process however that ends. */
export class Spool {
  readonly #descriptor = spooling(() => {
    const path = join(tmpdir(), `volfuse-${crypto.randomUUID()}`);
    const descriptor = openSync(path, "wx+", 0o600);
    unlinkSync(path);
    return descriptor;
  });

  write(position: number, bytes: Uint8Array): void {
    spooling(() => writeFully(this.#descriptor, bytes, position));
  }

  /** The range must have been written. */
  read(position: number, into: Uint8Array): Uint8Array {
    return spooling(() => {
      for (let done = 0, count = 0; done < into.length; done += count) {
        count = readSync(this.#descriptor, into, done, Math.min(into.length - done, 2 ** 30), position + done);
        if (count === 0) throw new Error("the file ends early");
      }
      return into;
    });
  }

  close(): void {
    closeSync(this.#descriptor);
  }
}
