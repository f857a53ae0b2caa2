// Tasks are computed from their index: by stage, then time point, then channel, then place. These numbers are stored
// in an output's log, so their order is part of the state's format.

import { type Box, boxOfSize, intersect, scaleBox, split } from "../../geometry/box.js";
import { cellBox, cellCounts, cellsUnder, rasterOrder } from "../../geometry/cells.js";
import { AXES, type Axis, ONE, perAxis, product, type Vec3, withAxis } from "../../geometry/vector.js";
import type { Ranges } from "../../jobs/ranges.js";
import type { TaskRecord } from "../../jobs/state/task-log.js";
import { type Job, type Stage, volumeCount } from "./job.js";
import type { MissingInView } from "./missing-chunks.js";

export interface Task {
  readonly index: number;
  readonly stage: number;
  readonly volume: number;
  /** The box is in voxels of the stage's first level. */
  readonly box: Box;
}

export class StageTasks {
  readonly start: number;
  readonly end: number;
  readonly perVolume: number;
  readonly size: Vec3;
  readonly factors: Vec3;
  readonly taskSize: Vec3;
  readonly counts: Vec3;
  /** The axes, fastest first. The thinnest axis leads, which keeps the front between done and undone tasks small. */
  readonly order: readonly Axis[];
  readonly #stage: number;

  constructor(job: Job, stage: number, start: number) {
    const { firstLevel, taskBlocks } = job.stages[stage];
    const { size, blockSize, factors } = job.levels[firstLevel];
    this.#stage = stage;
    this.size = size;
    this.factors = factors;
    this.taskSize = perAxis((axis) => taskBlocks[axis] * blockSize[axis]);
    this.counts = cellCounts(size, this.taskSize);
    this.order = AXES.toSorted((a, b) => this.counts[a] - this.counts[b]);
    this.perVolume = product(this.counts);
    this.start = start;
    this.end = start + this.perVolume * volumeCount(job);
  }

  at(index: number): Task {
    let rest = index - this.start;
    let cell = ONE;
    for (const axis of this.order) {
      cell = withAxis(cell, axis, rest % this.counts[axis]);
      rest = Math.floor(rest / this.counts[axis]);
    }
    return { index, stage: this.#stage, volume: rest, box: cellBox(cell, this.taskSize, this.size) };
  }

  indexOf(volume: number, cell: Vec3): number {
    return this.start + this.order.reduceRight((sum: number, axis) => sum * this.counts[axis] + cell[axis], volume);
  }

  /** The runs of tasks that start at `index` and make up a box: the volume, a layer, a row, the task. Longest first. */
  runsFrom(index: number): { count: number; box: Box }[] {
    let run = { count: 1, box: this.at(index).box };
    const runs = [run];
    for (const axis of this.order) {
      const { min, size } = run.box;
      if (min[axis] !== 0) break;
      run = { count: run.count * this.counts[axis], box: { min, size: withAxis(size, axis, this.size[axis]) } };
      runs.unshift(run);
    }
    return runs;
  }

  /** The voxels of the tasks before `index`. */
  voxelsBefore(index: number): number {
    const { volume, box } = this.at(index);
    const [a, b, c] = this.order;
    const inLayer = box.min[b] * this.size[a] + box.size[b] * box.min[a];
    return volume * product(this.size) + box.min[c] * this.size[a] * this.size[b] + box.size[c] * inLayer;
  }

  /** The voxels of level 0 that a box of this stage is made from. */
  footprint(box: Box): Box {
    return scaleBox(box, this.factors);
  }
}

export function stagesOf(job: Job): StageTasks[] {
  const stages: StageTasks[] = [];
  for (const i of job.stages.keys()) stages.push(new StageTasks(job, i, stages.at(-1)?.end ?? 0));
  return stages;
}

export function taskCount(job: Job): number {
  return stagesOf(job).at(-1)?.end ?? 0;
}

export function taskAt(stages: readonly StageTasks[], index: number): Task {
  return (stages.find(({ end }) => index < end) ?? stages[stages.length - 1]).at(index);
}

/** The factors from one level to a coarser one. */
export function stepsBetween(job: Job, finer: number, coarser: number): Vec3 {
  return perAxis((axis) => job.levels[coarser].factors[axis] / job.levels[finer].factors[axis]);
}

/** The voxels that a task makes on one of its levels; undefined if they all fall off the edge. */
export function boxOnLevel(job: Job, task: Task, level: number): Box | undefined {
  const steps = stepsBetween(job, job.stages[task.stage].firstLevel, level);
  return intersect(cellsUnder(task.box, steps), boxOfSize(job.levels[level].size));
}

/** The points of a box, halving it again and again, so that those close in the order are close in space. */
export function* mortonOrder(box: Box): Generator<Vec3> {
  const longest = Math.max(...box.size);
  if (longest <= 2) return yield* rasterOrder(box);
  const axis = box.size.lastIndexOf(longest) as Axis;
  for (const half of split(box, axis, 2 ** Math.ceil(Math.log2(longest) - 1))) yield* mortonOrder(half);
}

/** The blocks of a task's first level, in an order in which those under one block of a higher level come together. */
export function* blocksOf(job: Job, task: Task): Generator<Vec3> {
  const { firstLevel, lastLevel }: Stage = job.stages[task.stage];
  const own = cellsUnder(task.box, job.levels[firstLevel].blockSize);
  const cellsOn = (level: number): Box => cellsUnder(own, stepsBetween(job, firstLevel, level));
  function* descend(level: number, cell: Vec3): Generator<Vec3> {
    if (level === firstLevel) return yield cell;
    const children = intersect(
      scaleBox({ min: cell, size: ONE }, stepsBetween(job, level - 1, level)),
      cellsOn(level - 1),
    );
    for (const child of children ? rasterOrder(children) : []) yield* descend(level - 1, child);
  }
  for (const cell of mortonOrder(cellsOn(lastLevel))) yield* descend(lastLevel, cell);
}

/** The voxels of some tasks, by which progress is measured. */
export function voxelsOf(stages: readonly StageTasks[], ranges: Ranges): number {
  let voxels = 0;
  for (const stage of stages) {
    const before = (index: number): number => stage.voxelsBefore(Math.min(stage.end, Math.max(stage.start, index)));
    for (const [from, to] of ranges) voxels += before(to) - before(from);
  }
  return voxels;
}

/** What the log says of a finished task. */
export interface VolumeRecord extends TaskRecord {
  readonly clipped?: number;
  /** The chunks of the task's views that were not stored. */
  readonly missing?: readonly MissingInView[];
  /** Voxel values, from which the display range is computed. */
  readonly samples?: readonly number[];
}
