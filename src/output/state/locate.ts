import { mapConcurrent } from "../../base/map-concurrent.js";
import { FOLDERS, type JobPaths, jobPathsOf, statePath } from "../../jobs/state/paths.js";
import { kindAt, namesIn, sizeOf } from "../../storage/io/read.js";
import { absolute } from "../../storage/store/location.js";
import type { Format } from "../formats/names.js";
import { outputFormat } from "../formats/table.js";
import type { Job } from "../volume/job.js";

const PARTIAL_SUFFIX = ".partial";

/** Where an output in a packed format is fused. */
export function partialPathsOf(output: string): JobPaths {
  return jobPathsOf(output + PARTIAL_SUFFIX);
}

/** Returns the output that the job at these paths is for. */
export function outputOf({ output }: JobPaths, { format }: Pick<Job, "format">): string {
  return outputFormat({ format }).packer && output.endsWith(PARTIAL_SUFFIX)
    ? output.slice(0, -PARTIAL_SUFFIX.length)
    : output;
}

/**
 * Finds the paths of the job for an output of any format. They lie in OUTPUT.partial for as long as that holds a job.
 */
export async function findJobPaths(output: string): Promise<JobPaths> {
  const partial = partialPathsOf(output);
  if ((await sizeOf(statePath(partial, "job.json"))) !== undefined) return partial;
  // Nothing can be looked for within a file, so it is given the state folder that it once had.
  return (await kindAt(output)) === "file" ? { output, state: partial.state } : jobPathsOf(output);
}

/** As in `-o`, the name of an XML stands for the container beside it. */
export async function resolveOutputName(name: string): Promise<string> {
  const output = absolute(name);
  if (!/\.xml$/i.test(output)) return output;
  const [n5, hdf5] = [".n5", ".h5"].map((suffix) => output.replace(/\.xml$/i, suffix));
  const isHdf5 = !(await kindAt(n5)) && ((await kindAt(hdf5)) ?? (await kindAt(hdf5 + PARTIAL_SUFFIX)));
  return isHdf5 ? hdf5 : n5;
}

/** False for an output that is a single file, which has no folder for the records of tasks and parts. */
export async function keepsState({ output }: JobPaths): Promise<boolean> {
  return (await kindAt(output)) !== "file";
}

/**
 * Lists the paths of the named jobs in an output, or else of its only job. Those of a single file lie in
 * OUTPUT.partial.
 */
export async function listJobPaths(output: string): Promise<JobPaths[]> {
  const home = (await kindAt(output)) === "file" ? partialPathsOf(output) : jobPathsOf(output);
  const names = await namesIn(statePath(home, FOLDERS.jobs));
  const named = names.sort().map((name) => jobPathsOf(home.output, name));
  // A run that was refused or killed at its start leaves a folder without a job.
  const sizes = await mapConcurrent(named, (paths) => sizeOf(statePath(paths, "job.json")));
  const allPaths = named.filter((_, i) => sizes[i] !== undefined);
  return allPaths.length > 0 ? allPaths : [await findJobPaths(output)];
}

/** Where the blocks and the state of a job go. */
export function pathsForJob(output: string, format: Format): JobPaths {
  return outputFormat({ format }).packer ? partialPathsOf(output) : jobPathsOf(output);
}
