import { formatList } from "../../base/format.js";
import type { RunContext } from "../../jobs/context.js";
import { isSystemFile, outputExists } from "../../output/state/guard.js";
import { namesIn } from "../../storage/io/read.js";
import { FolderHierarchy } from "./folder.js";
import type { Hierarchy } from "./hierarchy.js";
import { checkWritable, detectStorage, fitsName, type Storage } from "./storage.js";

export async function openHierarchy(location: string, storage: Storage, signal?: AbortSignal): Promise<Hierarchy> {
  checkWritable(location, storage);
  if (storage !== "HDF5") return new FolderHierarchy(location, storage, signal);
  return new (await import("./hdf5.js")).Hdf5Hierarchy(location, signal);
}

/** Opens a container that is to be created or added to. */
export async function openHierarchyForWriting(
  location: string,
  storage: Storage,
  { signal, warn }: RunContext,
): Promise<Hierarchy> {
  const hierarchy = await openHierarchy(location, storage, signal);
  const found = await detectStorage(location);
  if (found && found !== storage) {
    const problem = `it is ${found === "HDF5" ? "a file" : `a ${found} container`}, and -s says ${storage}`;
    throw outputExists(location, problem, "Change -s, remove it, or choose another output with -o");
  }
  // A kill during the first write can leave a temporary file behind.
  const isForeign = (name: string): boolean => !isSystemFile(name) && !/^\..*\.tmp$/.test(name);
  const foreign = found ? [] : (await namesIn(location)).filter(isForeign);
  if (foreign.length > 0) throw outputExists(location, `it is no container, and holds ${formatList(foreign, 4)}`);
  if (!found && !fitsName(location, storage))
    warn(
      `${location}: it will be ${storage}, whatever its name says, as in BigStitcher-Spark. -s chooses the storage.`,
    );
  return hierarchy;
}
