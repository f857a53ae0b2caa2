// Failures of a file system that pass by themselves.

import { codeOf } from "../../base/errors.js";

/** NFS reports a stale handle until it has looked the name up again. */
export const STALE_HANDLE = ["ESTALE"];
/** On Windows, a virus scanner or an indexer holds each new file open for a moment, also on a shared drive. */
export const FILE_IN_USE = [...STALE_HANDLE, "EPERM", "EACCES", "EBUSY"];

/** The pauses double, and add up to 2.5 s. */
const [FIRST_PAUSE_MS, MAX_ATTEMPTS] = [5, 10];

/** Repeats a file operation while it fails with one of `codes`. `reset` is called before each new attempt. */
export function retrying<T>(action: () => T, codes: readonly string[] = STALE_HANDLE, reset?: () => void): T {
  for (let attempt = 1; ; attempt++) {
    try {
      if (attempt > 1) reset?.();
      return action();
    } catch (error) {
      if (attempt === MAX_ATTEMPTS || !codes.includes(codeOf(error) ?? "")) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, FIRST_PAUSE_MS * 2 ** (attempt - 1));
    }
  }
}
