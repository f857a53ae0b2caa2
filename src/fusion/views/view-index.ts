import { type Box, boxOfSize } from "../../geometry/box.js";
import { SpatialIndex } from "../../geometry/spatial-index.js";
import { ONE, perAxis } from "../../geometry/vector.js";
import { fusedBox, type Job } from "../../output/volume/job.js";
import { type InputView, type Placement, place } from "./placement.js";

/** Views grouped by the volume that they go into, each group in the order of its setups. */
export function groupByVolume<T extends Pick<InputView, "setup" | "timepoint">>(
  job: Pick<Job, "channels" | "timepoints" | "arrays">,
  views: readonly T[],
): Map<number, T[]> {
  if (job.arrays && job.arrays.volumes.length > 1) return new Map(views.map((view, volume) => [volume, [view]]));
  const channels = new Map(job.channels.map(({ id }, i) => [id, i]));
  const timepoints = new Map(job.timepoints.map((id, i) => [id, i]));
  const groups = new Map<number, T[]>();
  for (const view of views) {
    const volume = job.arrays
      ? 0
      : (timepoints.get(view.timepoint) ?? 0) * channels.size + (channels.get(view.setup.channel) ?? 0);
    const group = groups.get(volume) ?? [];
    groups.set(volume, group);
    group.push(view);
  }
  return groups;
}

/**
 * Finds the views that lie in a box. Only the volume in use is placed and indexed, so time points cost next to nothing.
 */
export class ViewIndex {
  readonly groups: ReadonlyMap<number, readonly InputView[]>;
  readonly #job: Job;
  #current: { volume: number; index: SpatialIndex<Placement> } | undefined;

  constructor(groups: ReadonlyMap<number, readonly InputView[]>, job: Job) {
    this.groups = groups;
    this.#job = job;
  }

  /** The first of the volumes with the most views. There must be one. */
  get fullestVolume(): number {
    return [...this.groups].reduce((best, group) => (group[1].length > best[1].length ? group : best))[0];
  }

  /** About the most views that cover one voxel, as the centres of some views tell. */
  get overlapDepth(): number {
    if (this.groups.size === 0) return 0;
    const volume = this.fullestVolume;
    const views = this.viewsIn(volume, boxOfSize(this.#job.grid.size));
    const depthAt = ({ box: { min, size } }: Placement): number =>
      this.viewsIn(volume, { min: perAxis((axis) => min[axis] + Math.floor(size[axis] / 2)), size: ONE }).length;
    return Math.max(0, ...views.filter((_, i) => i % Math.ceil(views.length / 32) === 0).map(depthAt));
  }

  /** The views of a volume that may cover some of a box of the output, in their fixed order. */
  viewsIn(volume: number, box: Box): Placement[] {
    return this.#indexOf(volume).search(fusedBox(this.#job, box));
  }

  /** False if a box of the output is known to be all 0. */
  touches(volume: number, box: Box): boolean {
    return Boolean(this.#job.background) || this.#indexOf(volume).touches(fusedBox(this.#job, box));
  }

  #indexOf(volume: number): SpatialIndex<Placement> {
    if (this.#current?.volume !== volume) {
      const placed = (this.groups.get(volume) ?? []).map((view) => place(view, this.#job.grid, this.#job));
      this.#current = { volume, index: new SpatialIndex(placed) };
    }
    return this.#current.index;
  }
}
