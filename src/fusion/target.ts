// A job whose grid and arrays are given. The arrays exist already, so it neither writes nor withdraws metadata, and it
// owns nothing but their blocks: it replaces those that are there, and removes those that are now empty.
import { boxOfSize, intersect } from "../geometry/box.js";
import { ONE, perAxis, type Vec3 } from "../geometry/vector.js";
import type { Catalog } from "../loader/catalog.js";
import type { ArrayForm, TargetArray } from "../storage/target-array.js";
import type { Grid, Job } from "./job.js";
import { levelSize } from "./plan/levels.js";
import type { Task } from "./tasks.js";

export interface GivenLevel {
  /** What follows a volume's prefix in the key of the array. */
  readonly key: string;
  /** All levels have one data type and one compression. */
  readonly form: ArrayForm;
}

export interface GivenVolume {
  readonly prefix: string;
  /** Instead of the keys of the levels. */
  readonly keys?: readonly string[];
  /** Its place within a Zarr array. */
  readonly channel: number;
  readonly timepoint: number;
  /** Of its level 0, if that is smaller than the grid. */
  readonly size?: Vec3;
}

export interface GivenArrays {
  readonly levels: readonly GivenLevel[];
  /** One volume takes all the views; of several, each takes the view at its index. */
  readonly volumes: readonly GivenVolume[];
  /** Stands for whatever else the voxels depend on. The job is begun anew if it changes. */
  readonly inputStamp?: string;
}

export interface Target {
  /** Its views are the ones to fuse. There may be none. */
  readonly catalog: Catalog;
  readonly grid: Grid;
  /** Of each level, as `fitFactors` leaves them. */
  readonly factors: readonly Vec3[];
  /** 1 if level 0 is the input, and only the levels above it are written. */
  readonly firstLevel: 0 | 1;
  readonly arrays: GivenArrays;
  /** A digest of the sizes and times of the input's files. The job is begun anew if it changes. */
  readonly filesStamp?: string;
}

/** Cuts each step to the length of the level before, so that every voxel is the mean of ones that exist. */
export function fitFactors(size: Vec3, factors: readonly Vec3[]): Vec3[] {
  const fitted = [ONE];
  for (let level = 1; level < factors.length; level++) {
    const [finer, extent] = [fitted[level - 1], levelSize(size, fitted[level - 1])];
    fitted.push(perAxis((a) => finer[a] * Math.min(factors[level][a] / factors[level - 1][a], extent[a])));
  }
  return fitted;
}

export function givenArray(job: Job, { levels, volumes }: GivenArrays, level: number, volume: number): TargetArray {
  const [{ key, form }, { prefix, keys, channel, timepoint, size }] = [levels[level], volumes[volume]];
  return {
    ...form,
    key: prefix + (keys?.[level] ?? key),
    channel,
    timepoint,
    size: size ? levelSize(size, job.levels[level].factors) : form.size,
  };
}

/** The job with the sizes of one of its volumes. */
export function jobOfVolume(job: Job, volume: number): Job {
  const size = job.arrays?.volumes[volume].size;
  return size
    ? { ...job, levels: job.levels.map((level) => ({ ...level, size: levelSize(size, level.factors) })) }
    : job;
}

/** The part of a task that lies within its volume, if any does. */
export function withinVolume(job: Job, task: Task): Task | undefined {
  const { size } = jobOfVolume(job, task.volume).levels[job.stages[task.stage].firstLevel];
  const box = intersect(task.box, boxOfSize(size));
  return box && { ...task, box };
}
