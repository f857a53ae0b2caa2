import { namesIn } from "../../storage/io/read.js";
import { joinLocation, nameOf } from "../../storage/store/location.js";

export const STATE_FOLDER = ".volfuse";

/** Folders within a job's state. */
export const FOLDERS = {
  /** The states of jobs that fill one container side by side, by name. */
  jobs: "jobs",
  /** The heartbeats and records of each part, until they are merged. */
  parts: "parts",
  /** The other files of a job that was cut into parts. */
  cluster: "cluster",
} as const;

/** Where a job's blocks go, and where its runs keep their state. One run at a time works on these paths. */
export interface JobPaths {
  readonly output: string;
  readonly state: string;
}

/** With a `name`, the output can hold other jobs too. */
export function jobPathsOf(output: string, name?: string): JobPaths {
  return { output, state: joinLocation(output, STATE_FOLDER, ...(name === undefined ? [] : [FOLDERS.jobs, name])) };
}

export function statePath({ state }: JobPaths, ...names: string[]): string {
  return joinLocation(state, ...names);
}

export function partPaths(paths: JobPaths, part: number): JobPaths {
  return { output: paths.output, state: statePath(paths, FOLDERS.parts, String(part)) };
}

/** Returns the paths of the parts that have been started. */
export async function listPartPaths(paths: JobPaths): Promise<JobPaths[]> {
  const names = await namesIn(statePath(paths, FOLDERS.parts));
  return names.filter((name) => /^\d+$/.test(name)).map((name) => partPaths(paths, Number(name)));
}

/** Returns the name of a job, if it has one. */
export function jobNameOf({ output, state }: JobPaths): string | undefined {
  return state === jobPathsOf(output, nameOf(state)).state ? nameOf(state) : undefined;
}
