import { namesIn } from "../../storage/io/read.js";
import { joinLocation, nameOf } from "../../storage/store/location.js";

export const STATE_FOLDER = ".volfuse";

/** Folders within a job's state. */
export const FOLDERS = {
  /** The states of jobs that fill one container side by side, by name. */
  jobs: "jobs",
  /** The notes and records of each part, until they are gathered. */
  parts: "parts",
  /** What else a job keeps that was cut into parts. */
  cluster: "cluster",
} as const;

/** Where blocks go, and where the runs that make them keep their state. One run at a time works on a site. */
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

/** The sites of the parts that have been started. */
export async function listPartPaths(paths: JobPaths): Promise<JobPaths[]> {
  const names = await namesIn(statePath(paths, FOLDERS.parts));
  return names.filter((name) => /^\d+$/.test(name)).map((name) => partPaths(paths, Number(name)));
}

/** The name of a site's job, if it has one. */
export function jobNameOf({ output, state }: JobPaths): string | undefined {
  return state === jobPathsOf(output, nameOf(state)).state ? nameOf(state) : undefined;
}
