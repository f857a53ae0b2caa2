// A job whose grid and arrays are given. The arrays exist already, so it neither writes nor removes metadata, and it
// owns nothing but their blocks: it replaces those that are there, and removes those that are now empty.

import { boxOfSize, intersect } from "../../geometry/box.js";
import { ONE, perAxis, type Vec3 } from "../../geometry/vector.js";
import type { TargetArray } from "../../storage/array/target-array.js";
import type { GivenArrays, Job } from "./job.js";
import { levelSize } from "./levels.js";
import type { Task } from "./tasks.js";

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
