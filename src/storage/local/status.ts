import { realpathSync, type Stats, statSync } from "node:fs";
import { codeOf } from "../../base/errors.js";
import { readFailure } from "../store/read-errors.js";
import { retrying } from "./retries.js";

export function statOf(path: string): Stats | undefined {
  try {
    return retrying(() => statSync(path, { throwIfNoEntry: false }));
  } catch (error) {
    if (codeOf(error) === "ENOTDIR") return undefined;
    throw readFailure(path, error);
  }
}

/** The system's own call also corrects the case of names, but fails on some drives of Windows, such as RAM disks. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return realpathSync(path);
  }
}
