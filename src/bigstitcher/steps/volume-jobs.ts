// Runs the fusion jobs that fill a container, one after the other.

import { FuseError } from "../../base/errors.js";
import { type JobOutcome, mayJoin, runBatch } from "../../fusion/batch.js";
import { runJob } from "../../fusion/fuse.js";
import type { DatasetPlan } from "../../fusion/plan/plan.js";
import { planFusion } from "../../fusion/plan/plan-fusion.js";
import { warningsOf } from "../../fusion/plan/report.js";
import { planResources } from "../../fusion/plan/resources.js";
import type { Settings, Target } from "../../fusion/plan/settings.js";
import type { Vec3 } from "../../geometry/vector.js";
import { createContext, type Progress, type RunContext } from "../../jobs/context.js";
import { RetainedMemory } from "../../jobs/retained-memory.js";
import { jobPathsOf } from "../../jobs/state/paths.js";
import type { Catalog } from "../../loader/catalog/catalog.js";
import { type FuseOptions, parseOptions, type TypedOptions } from "../../options/options.js";
import { fitFactors } from "../../output/volume/given-arrays.js";
import type { GivenVolume, Grid } from "../../output/volume/job.js";
import { displayLocation } from "../../storage/store/location.js";
import type { Hierarchy, Node } from "../store/hierarchy.js";
import type { CommandContext, Outcome, OutputSummary } from "./command.js";
import type { ArrayNode } from "./layout.js";

export interface VolumeJob {
  /** The name of the job's state folder within the container's. */
  readonly name: string;
  /** The prefix of the job's messages, if there are several jobs. */
  readonly label?: string;
  readonly target: Target;
  readonly options?: FuseOptions;
  readonly maskOffset?: Vec3;
  /** The job's position among the container's jobs. It spreads small jobs over different parts. */
  readonly turn?: number;
}

export interface Share {
  readonly parts: number;
  readonly part: number;
}

const ONE_VOLUME: readonly GivenVolume[] = [{ prefix: "", channel: 0, timepoint: 0 }];

/** The target that fuses all of a catalog's views into each of `volumes`, or one view into each. */
export function targetOf(
  catalog: Catalog,
  grid: Grid,
  { factors, levels }: { readonly factors: readonly Vec3[]; readonly levels: readonly ArrayNode[] },
  volumes: readonly GivenVolume[] = ONE_VOLUME,
  inputStamp?: string,
): Target {
  const arrays = { levels: levels.map(({ key, array }) => ({ key, form: array })), volumes, inputStamp };
  return { catalog, grid, factors: fitFactors(grid.size, factors), firstLevel: 0, arrays };
}

export function summaryOf({ location, storage }: Hierarchy, levels: readonly ArrayNode[], volumes = 1): OutputSummary {
  const { dataType } = levels[0].array;
  const sizes = levels.map(({ key, array }) => ({ dataset: key, size: array.size }));
  return { output: displayLocation(location), storage, volumes, dataType, levels: sizes };
}

function settingsOf(
  { workFolder }: Hierarchy,
  volumeJob: VolumeJob,
  resources: TypedOptions,
  context: RunContext,
): Settings {
  const { name, target, maskOffset } = volumeJob;
  const options = {
    ...parseOptions({ ...resources, ...volumeJob.options }),
    maskOffset,
  };
  const { compression } = target.arrays.levels[0].form;
  const paths = jobPathsOf(workFolder, name);
  return { options, context, input: target.catalog.path, output: workFolder, paths, format: "n5", compression, target };
}

/**
 * Converts the progress of `length` jobs from `index` on into that of all `count` jobs, assuming that they are equally
 * large.
 */
function overall(progress: Progress, index: number, length: number, count: number): Progress {
  const { done, total, fraction, voxelsPerSecond, secondsLeft } = progress;
  const later = ((count - index - length) * total) / length / voxelsPerSecond;
  return {
    ...progress,
    done: (index * total) / length + done,
    total: (count * total) / length,
    fraction: (index + fraction * length) / count,
    secondsLeft: secondsLeft !== undefined && Number.isFinite(later) ? secondsLeft + later : undefined,
  };
}

/** Clears `refused` on a failure that comes after something was written. */
function afterWriting<T>(hasWritten: boolean, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    throw hasWritten && error instanceof FuseError ? Object.assign(error, { refused: false }) : error;
  });
}

class VolumeJobs {
  readonly #retained = new RetainedMemory();

  constructor(
    private readonly hierarchy: Hierarchy,
    private readonly volumeJobs: readonly VolumeJob[],
    private readonly context: CommandContext,
  ) {}

  /** Plans every job, so that a fault in the last shows now and not after hours. Only the first plan is kept. */
  async check(): Promise<DatasetPlan> {
    for (const volumeJob of this.volumeJobs.slice(1))
      await planFusion(settingsOf(this.hierarchy, volumeJob, this.context.resources, createContext(this.context)));
    const first = await planFusion(this.#settingsAt(0));
    planResources(first);
    return first;
  }

  async runWhole(first: DatasetPlan): Promise<Outcome> {
    const outcomes: JobOutcome[] = [];
    const run = async (batch: readonly DatasetPlan[]): Promise<void> => {
      const start = outcomes.length;
      const context = this.#contextToRun(start, batch.length);
      const { progress, retainedBytes } = context;
      const ready = batch.map(({ settings, ...rest }) => {
        return { ...rest, settings: { ...settings, context: { ...settings.context, progress, retainedBytes } } };
      });
      const running: Promise<JobOutcome[]> =
        ready.length > 1
          ? runBatch(ready, { ...context, notice: this.context.notice })
          : Promise.all([runJob(async () => ready[0], this.context.signal)]);
      for (const outcome of await afterWriting(start > 0, running)) {
        for (const warning of outcome.warnings) this.context.warn(this.#labelled(outcomes.length, warning));
        outcomes.push(outcome);
      }
    };
    const batch = [first];
    for (let index = 1; index < this.volumeJobs.length; index++) {
      const next = await planFusion(this.#settingsAt(index));
      if (!mayJoin(batch, next)) await run(batch.splice(0));
      batch.push(next);
    }
    await run(batch);
    return {
      alreadyFinished: outcomes.every(({ alreadyFinished }) => alreadyFinished),
      files: outcomes.reduce((sum, { files }) => sum + files, 0),
      bytes: outcomes.reduce((sum, { bytes }) => sum + bytes, 0),
    };
  }

  async runPart(first: DatasetPlan, { parts, part }: Share): Promise<Outcome> {
    const [{ initJob }, { workPart }] = await Promise.all([
      import("../../cluster/parts/init.js"),
      import("../../cluster/parts/work.js"),
    ]);
    // All jobs are cut before any is worked on, so that `fuse finish` knows of every one that is not done.
    const isOpen: boolean[] = [];
    for (const [index, { turn }] of this.volumeJobs.entries()) {
      const plan = index === 0 ? first : await planFusion(this.#settingsAt(index));
      for (const warning of warningsOf(plan)) this.context.warn(warning);
      isOpen.push((await initJob(plan, { parts, turn })) !== undefined);
    }
    for (const [index, { name }] of this.volumeJobs.entries()) {
      const paths = jobPathsOf(this.hierarchy.workFolder, name);
      if (isOpen[index])
        await afterWriting(true, workPart(paths, part, this.#settingsAt(index).options, this.#contextToRun(index, 1)));
    }
    const next = `Once all ${parts} parts are done, run: fuse finish ${displayLocation(this.hierarchy.location)}`;
    return { alreadyFinished: !isOpen.includes(true), files: 0, bytes: 0, part, next };
  }

  /** The context for `length` jobs from `index` on, which are about to run together. */
  #contextToRun(index: number, length: number): RunContext {
    const progress = (own: Progress): void =>
      this.context.progress(overall(own, index, length, this.volumeJobs.length));
    return this.#retained.next({ ...this.#settingsAt(index).context, progress });
  }

  #labelled(index: number, text: string): string {
    const { label } = this.volumeJobs[index];
    return label && this.volumeJobs.length > 1 ? `${label}: ${text}` : text;
  }

  #settingsAt(index: number): Settings {
    const { hierarchy, volumeJobs, context } = this;
    const notice = (text: string): void => context.notice(this.#labelled(index, text));
    return settingsOf(hierarchy, volumeJobs[index], context.resources, { ...context, notice });
  }
}

/**
 * Checks all the jobs, and returns the function that runs them. `nodes` are their arrays and the groups that describe
 * those.
 */
export async function prepareVolumeJobs(
  hierarchy: Hierarchy,
  nodes: readonly Node[],
  volumeJobs: readonly VolumeJob[],
  context: CommandContext,
  share?: Share,
): Promise<() => Promise<Outcome>> {
  await hierarchy.check(nodes);
  const jobs = new VolumeJobs(hierarchy, volumeJobs, context);
  const first = await jobs.check();
  return async () => {
    await hierarchy.open(nodes);
    if (share) return jobs.runPart(first, share);
    const outcome = await jobs.runWhole(first);
    if (hierarchy.storage === "HDF5") context.notice(`Packing ${hierarchy.location}.`);
    await hierarchy.close(
      nodes,
      volumeJobs.map(({ name }) => name),
    );
    return { ...outcome, alreadyFinished: outcome.alreadyFinished && hierarchy.storage !== "HDF5" };
  };
}
