// Cuts the fusion stage into shares that are compact in space and equal in work.

import { isShift, type Placement } from "../../fusion/views/placement.js";
import type { ViewIndex } from "../../fusion/views/view-index.js";
import { transformBounds } from "../../geometry/affine.js";
import { type Box, boxOfSize, intersect } from "../../geometry/box.js";
import { rasterOrder } from "../../geometry/cells.js";
import { AXES, perAxis, product } from "../../geometry/vector.js";
import type { Ranges } from "../../jobs/ranges.js";
import { fusedBox, type Job } from "../../output/volume/job.js";
import { type StageTasks, stagesOf, type Task } from "../../output/volume/tasks.js";
import { trimHeap } from "../../runtime/garbage.js";

/** The cost of a voxel of a turned or warped view, and of storing a voxel, against reading and sampling a shifted one. */
const [TURNED_COST, STORING_COST] = [2, 0.5];
/** Every task costs something, if only its record. */
const LEAST_WORK = 1;
/** A turned view's coverage of a box is judged by this many points on each axis. */
const PROBES = 4;

export interface Share {
  readonly tasks: Ranges;
  readonly work: number;
}

/** Estimates how many voxels of a box a view covers. */
function coveredBy(view: Placement, box: Box): number {
  const common = intersect(box, view.box);
  if (!common || isShift(view.gridToView)) return common ? product(common.size) : 0;
  let hits = 0;
  for (const probe of rasterOrder(boxOfSize([PROBES, PROBES, PROBES]))) {
    const at = perAxis((axis) => common.min[axis] - 0.5 + (common.size[axis] * (probe[axis] + 0.5)) / PROBES);
    const position = transformBounds(view.gridToView, { low: at, high: at }).low;
    if (AXES.every((axis) => position[axis] >= view.covered.low[axis] && position[axis] < view.covered.high[axis]))
      hits++;
  }
  return (product(common.size) * hits) / PROBES ** 3;
}

export interface Load {
  /** The unit of work is one voxel of a shifted view. */
  readonly work: number;
  /** The voxels that any view covers, roughly. */
  readonly covered: number;
}

export function loadOf(job: Pick<Job, "projection">, views: readonly Placement[], box: Box): Load {
  let [work, samples] = [LEAST_WORK, 0];
  for (const view of views) {
    const voxels = coveredBy(view, fusedBox(job, box));
    samples += voxels;
    work += voxels * (isShift(view.gridToView) && !view.warp ? 1 : TURNED_COST);
  }
  const covered = Math.min(samples, product(box.size));
  return { work: work + STORING_COST * covered, covered };
}

/** The tasks of the fusion stage among `toDo` that a view touches, in order. */
export function* touchedTasks(
  job: Job,
  viewIndex: ViewIndex,
  toDo: Ranges,
): Generator<{ task: Task; views: Placement[] }> {
  const [stage] = stagesOf(job);
  let steps = 0;
  for (const [from, to] of toDo) {
    for (let index = from; index < Math.min(to, stage.end); ) {
      const task = stage.at(index);
      const idle = stage.runsFrom(index).find(({ box }) => !viewIndex.touches(task.volume, box));
      if (!idle) yield { task, views: viewIndex.viewsIn(task.volume, task.box) };
      index += idle?.count ?? 1;
      if (++steps % 1024 === 0) trimHeap();
    }
  }
}

/** Stores tasks column by column, because there can be millions. */
class Tasks {
  readonly index: number[] = [];
  readonly work: number[] = [];
  /** x, y and z of the corner, and the volume. */
  readonly place: readonly number[][] = [[], [], [], []];

  add({ index, box, volume }: Task, work: number): void {
    this.index.push(index);
    this.work.push(work);
    for (const [axis, value] of [...box.min, volume].entries()) this.place[axis].push(value);
  }

  /** Sorts some tasks along their longest extent. Volumes share no chunk, so they are separated first. */
  sort(members: Uint32Array): void {
    const spans = this.place.map((values) => {
      let [least, most] = [Infinity, -Infinity];
      for (const i of members) [least, most] = [Math.min(least, values[i]), Math.max(most, values[i])];
      return most - least;
    });
    const keys = [3, ...AXES.toSorted((a, b) => spans[b] - spans[a])].map((axis) => this.place[axis]);
    members.sort((a, b) => keys.reduce((order, values) => order || values[a] - values[b], 0));
  }
}

/** Halves `members` again and again, each time where the work falls in proportion to the parts on either side. */
function* bisect(tasks: Tasks, members: Uint32Array, parts: number): Generator<Uint32Array> {
  if (parts === 1) return yield members;
  tasks.sort(members);
  const before = Math.floor(parts / 2);
  let lacking = (members.reduce((sum, i) => sum + tasks.work[i], 0) * before) / parts;
  let cut = 0;
  for (; cut < members.length && lacking > tasks.work[members[cut]] / 2; cut++) lacking -= tasks.work[members[cut]];
  cut = Math.min(Math.max(cut, before), members.length - (parts - before));
  yield* bisect(tasks, members.subarray(0, cut), before);
  yield* bisect(tasks, members.subarray(cut), parts - before);
}

/** Gives each task that no view touches to the owner of the touched one before it, so that the ranges stay few. */
function runsOf(stage: StageTasks, toDo: Ranges, tasks: Tasks, owners: Uint32Array, count: number): Ranges[] {
  const ranges = Array.from({ length: count }, (): [number, number][] => []);
  let next = 0;
  for (const [from, to] of toDo) {
    const end = Math.min(to, stage.end);
    for (let start = from; start < end; ) {
      const owner = owners[Math.min(next, owners.length - 1)];
      while (tasks.index[next] < end && owners[next] === owner) next++;
      const stop = Math.min(end, tasks.index[next] ?? end);
      ranges[owner].push([start, stop]);
      start = stop;
    }
  }
  return ranges;
}

/**
 * Returns at most `parts` shares, each with some work. Together they hold the fusion tasks of `toDo`, if any has work.
 */
export function cutIntoShares(job: Job, viewIndex: ViewIndex, toDo: Ranges, parts: number): Share[] {
  const tasks = new Tasks();
  for (const { task, views } of touchedTasks(job, viewIndex, toDo)) tasks.add(task, loadOf(job, views, task.box).work);
  const count = Math.min(parts, tasks.index.length);
  if (count === 0) return [];
  const owners = new Uint32Array(tasks.index.length);
  const works: number[] = [];
  for (const members of bisect(tasks, Uint32Array.from(tasks.index.keys()), count)) {
    for (const i of members) owners[i] = works.length;
    works.push(Math.round(members.reduce((sum, i) => sum + tasks.work[i], 0)));
  }
  return runsOf(stagesOf(job)[0], toDo, tasks, owners, count).map((ranges, part) => ({
    tasks: ranges,
    work: works[part],
  }));
}
