// The access settings that hold for all reading within one call, however deep in a format's code it happens.

import { AsyncLocalStorage } from "node:async_hooks";
import { FuseError } from "../../base/errors.js";
import { isRemote, isS3, s3Location, s3PlaceOf } from "./location.js";
import type { Access, Search } from "./store.js";

/** It slows every promise of a thread from its first use on, so a job on files must never enter it. */
const current = new AsyncLocalStorage<Access>();

function currentAccess(): Access {
  return current.getStore() ?? {};
}

/** The settings that hold for reading a location now. */
export function accessAt(_location: string): Access {
  return currentAccess();
}

/** Runs `action`, and all that it starts, with or without credentials. If `anonymous` is undefined, nothing changes. */
export function withAccess<T>({ anonymous, output }: Pick<Access, "anonymous" | "output">, action: () => T): T {
  const isAnonymous = anonymous ?? currentAccess().anonymous;
  return isAnonymous || current.getStore() ? current.run({ anonymous: isAnonymous, output }, action) : action();
}

/** Runs the load of a remote chunk. Loads are shared among callers, so only the array's address says how to sign. */
export function withinArray<T>(arrayId: number | undefined, _path: string, action: () => T): T {
  return current.run({ arrayId }, action);
}

/**
 * Runs `action` as a search at a location. A bucket that may be read but not listed answers 403 for a missing file.
 * Within a search that counts as missing. If the search then finds nothing, the 403 is reported.
 */
export function searching<T>(location: string, action: () => Promise<T>): Promise<T> {
  if (!isRemote(location) || currentAccess().search) return action();
  const search: Search = {};
  return current.run({ ...currentAccess(), search }, action).catch((error: unknown) => {
    throw (error instanceof FuseError && error.code === "MISSING_INPUT" && search.denial) || error;
  });
}

/** The location with the current access written into it, so that it means the same in any thread or process. */
export function withAccessSettings(location: string): string {
  const { anonymous, output = "" } = currentAccess();
  if (!anonymous || !isS3(location)) return location;
  const place = s3PlaceOf(location);
  const isOutput = isS3(output) && s3PlaceOf(output).bucket === place.bucket;
  return isOutput ? location : s3Location({ ...place, anonymous });
}

/** Sets the region of buckets that state none, for this process and for the threads and processes that it starts. */
export function setDefaultRegion(region: string): void {
  process.env.AWS_REGION = region;
}
