// A bucket that allows GetObject but not ListBucket answers 403 for a missing file, as it does for a forbidden one.

import { FuseError, messageOf } from "../../base/errors.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { environmentVariable } from "../../runtime/process.js";
import { accessAt, withAccessSettings } from "../store/access.js";
import { folderOf, joinLocation } from "../store/location.js";
import { send } from "./endpoints.js";
import { RequestFailure } from "./request.js";

const EMPTY_CHUNKS_ADVICE =
  "This server answers so for every missing file, so the chunk may be empty or forbidden. If you may read the whole dataset, set VOLFUSE_403_IS_EMPTY=1, or in a browser pass a store that takes 403 for a missing key.";

/** Whether a server hides its missing files, by bucket or by the first folder of a web server. */
const hiding = lruCache<string, Promise<boolean>>(256);

function isDenial(error: unknown): error is FuseError {
  return error instanceof FuseError && error.cause instanceof RequestFailure && error.cause.isDenial;
}

/** Asks for a name that cannot exist. */
function hidesMissingFiles(location: string): Promise<boolean> {
  const key = withAccessSettings(folderOf(location)).split("/", 4).join("/");
  const ask = (): Promise<boolean> =>
    send(
      { method: "GET", location: joinLocation(folderOf(location), `absent-${Math.random().toString(36).slice(2)}`) },
      async () => {},
    ).then(() => false, isDenial);
  return hiding.get(key) ?? remember(hiding, key, ask());
}

/** Returns undefined if a failure to read a location stands for a missing file, and throws it otherwise. */
export async function missingIfHidden(location: string, error: unknown): Promise<undefined> {
  const { search, arrayId } = accessAt(location);
  const isInput = search !== undefined || arrayId !== undefined;
  if (!isInput || !isDenial(error) || !(await hidesMissingFiles(location))) throw error;
  if (search) search.denial ??= error;
  else if (environmentVariable("VOLFUSE_403_IS_EMPTY") !== "1") {
    const problem = `cannot be read (${messageOf(error.cause)})`;
    throw new FuseError("READ_FAILED", `${location}: ${problem}. ${EMPTY_CHUNKS_ADVICE}`, error.cause);
  }
  return undefined;
}
