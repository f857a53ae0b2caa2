// A browser cannot carry settings along a chain of promises, so here they are found by the location that is read.

import { FuseError } from "../../base/errors.js";
import { isWithin, originOf } from "./location.js";
import type { Access, Search } from "./store.js";

const loads = new Set<{ readonly arrayId: number | undefined; readonly path: string }>();
/** The searches that overlap on one server count as one. */
const searches = new Map<string | undefined, { readonly search: Search; count: number }>();

export function accessAt(location: string): Access {
  // The name of a chunk's own file ends in a digit, and that of metadata does not.
  const holdsChunk = (path: string): boolean => location === path || (isWithin(location, path) && /\d$/.test(location));
  const load = [...loads].find(({ arrayId, path }) => arrayId !== undefined && holdsChunk(path));
  return load ? { arrayId: load.arrayId } : { search: searches.get(originOf(location))?.search };
}

/** A page has no credentials, so all its reading is anonymous. */
export function withAccess<T>(_access: Pick<Access, "anonymous" | "output">, action: () => T): T {
  return action();
}

export function withAccessSettings(location: string): string {
  return location;
}

export function withinArray<T>(arrayId: number | undefined, path: string, action: () => Promise<T>): Promise<T> {
  const load = { arrayId, path };
  loads.add(load);
  return action().finally(() => loads.delete(load));
}

export async function searching<T>(location: string, action: () => Promise<T>): Promise<T> {
  const server = originOf(location);
  const running = searches.get(server) ?? { search: {}, count: 0 };
  searches.set(server, running);
  running.count++;
  try {
    return await action();
  } catch (error) {
    const isMissing = error instanceof FuseError && error.code === "MISSING_INPUT";
    throw (isMissing && running.count === 1 && running.search.denial) || error;
  } finally {
    if (--running.count === 0) searches.delete(server);
  }
}
