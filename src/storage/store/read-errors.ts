// The errors that reading from any store can end in.
import { codeOf, FuseError, messageOf } from "../../base/errors.js";
import { formatBytes } from "../../base/format.js";

export function readFailure(location: string, error: unknown): FuseError {
  const advice = codeOf(error) === "EMFILE" ? "Raise `ulimit -n`." : "Check that it is a file that you may read.";
  return new FuseError("READ_FAILED", `${location}: cannot be read (${messageOf(error)}). ${advice}`, error);
}

export const RESTORE_ADVICE = "The file is damaged or incomplete: restore it, or export it again.";

export function corrupt(location: string, problem: string, cause?: unknown): FuseError {
  const message = `${location}: ${problem}. ${RESTORE_ADVICE}`;
  return new FuseError("CORRUPT_DATA", message, cause);
}

export function endsEarly(location: string, size: number, needed: number): FuseError {
  return corrupt(location, `it has ${size} bytes, but needs ${needed}`);
}

export function tooLong(location: string, size: number, maxBytes: number): FuseError {
  return corrupt(location, `it has ${formatBytes(size)}, where at most ${formatBytes(maxBytes)} can be right`);
}
