// Adds the correction of brightness to the plan of a job. Comparing views reads voxels before the workers start, so it
// gets a share of the memory limit.

import { setTimeout as sleep } from "node:timers/promises";
import { FuseError } from "../../base/errors.js";
import { KIB, MIB } from "../../base/format.js";
import { product } from "../../geometry/vector.js";
import { THREAD_BYTES } from "../../jobs/memory-limit.js";
import { leaseFetchers } from "../../loader/fetch/fetchers.js";
import type { Brightness } from "../../output/volume/job.js";
import { collectEverything } from "../../runtime/garbage.js";
import type { IntensityCorrection, ReadableDataset } from "../brightness/intensity-correction.js";
import type { InputView } from "../views/placement.js";
import { groupByVolume, ViewIndex } from "../views/view-index.js";
import type { DatasetPlan, OnProblem, Plan } from "./plan.js";
import { planResources } from "./resources.js";

/** The memory for the patches, cells, garbage and code of one comparison. */
const COMPARING_BYTES = 20 * MIB;
/** The memory for a view's overlaps, and for its part of the solver. */
const VIEW_BYTES = 4 * KIB;
/** Neighbours share few chunks, so a larger cache would not help. */
const MOST_CACHE_BYTES = 128 * MIB;
/** Below these sizes, more threads take longer to start than one thread takes for all the work. */
const [THREADED_VOXELS, THREADED_VIEWS] = [2 ** 28, 400];
const [SETTLING_ROUNDS, SETTLING_MS] = [20, 25];

/** Returns the memory that comparisons need beyond that of one worker: their buffers, and the heap. */
async function reserveFor(contents: ReadableDataset, views: readonly InputView[]): Promise<number> {
  // Comparisons read other levels than fusion does.
  const levels = await contents.pyramidOf(views[0]).catch(() => []);
  const loadBytes = [...levels, ...views.map(({ level }) => level)].reduce(
    (most, { array }) => Math.max(most, array.layout.loadBytes),
    0,
  );
  return COMPARING_BYTES + loadBytes + VIEW_BYTES * new Set(views.map(({ setup }) => setup.id)).size;
}

/** Runs comparisons within the limit, or refuses one that is too small. Further threads come only from memory to spare. */
async function withinLimit<T>(plan: Plan, compare: (workers: number) => Promise<T>): Promise<T> {
  const { views, reservedBytes = 0 } = plan;
  const resources = planResources(plan);
  const voxels = views.reduce((sum, { size }) => sum + product(size), 0);
  const cacheBytes = Math.max(
    resources.leastCacheBytes,
    Math.min(Math.floor(resources.mostCacheBytes), MOST_CACHE_BYTES),
  );
  const spareBytes = Math.max(0, resources.limit.bytes - resources.peakBytes - cacheBytes);
  // The fusion's own cache is not taken yet.
  const idleBytes = Math.max(spareBytes, resources.cacheBytes - cacheBytes);
  const affordable = Math.min(resources.workers, Math.floor(idleBytes / (THREAD_BYTES + reservedBytes)));
  const isWorthThreads = affordable > 1 && (voxels > THREADED_VOXELS || views.length > THREADED_VIEWS);
  // The main thread never compares, because its heap would stay about 40 MiB larger. One thread fits into the memory of
  // a worker that has not started yet.
  const workers = resources.threads || (isWorthThreads ? affordable : 1);
  const allowedBytes = process.memoryUsage.rss() + reservedBytes + spareBytes;
  const release = leaseFetchers({ threads: 0, cacheBytes });
  try {
    return await compare(workers);
  } finally {
    release();
    await collectEverything();
    // The workers' budget starts from what the process holds, and a thread lets go of the cache only when it has ended.
    for (let round = 0; round < SETTLING_ROUNDS && process.memoryUsage.rss() > allowedBytes; round++) {
      await sleep(SETTLING_MS);
      await collectEverything();
    }
  }
}

export interface CorrectionRequest {
  readonly dataset: ReadableDataset;
  readonly correction: IntensityCorrection;
  /** A new job gets its illuminations and gains now. Any other keeps those that it has stored. */
  readonly isNew: boolean;
  /** Set in a dry run, which solves no gains. */
  readonly onProblem?: OnProblem;
}

/** Returns the plan with its views chosen and corrected. */
export async function correctPlan(
  plan: DatasetPlan,
  { dataset, correction, isNew, onProblem }: CorrectionRequest,
): Promise<DatasetPlan> {
  const { asked } = correction;
  const planWith = async (brightness: Brightness | undefined): Promise<DatasetPlan> => {
    const job = { ...plan.stored.job, brightness };
    const views = await correction.apply(plan.views, brightness);
    const warnings = [...(plan.warnings ?? []), ...correction.warnings];
    return {
      ...plan,
      stored: { ...plan.stored, job },
      views,
      viewIndex: new ViewIndex(groupByVolume(job, views), job),
      warnings,
    };
  };
  const undecided = await planWith(plan.stored.job.brightness);
  if (!isNew || !correction.needsDecision) return undecided;
  const reservedBytes = await reserveFor(dataset, undecided.views);
  const reserved = { ...undecided, reservedBytes };
  if (!onProblem) return planWith(await withinLimit(reserved, (workers) => correction.decide(workers)));
  if (!asked.illuminations && !asked.fades && !asked.shadings) return reserved;
  try {
    const decided = await planWith(await withinLimit(reserved, (workers) => correction.decide(workers, false)));
    return asked.gains ? { ...decided, reservedBytes } : decided;
  } catch (error) {
    if (!(error instanceof FuseError) || error.code !== "MISSING_INPUT") throw error;
    onProblem(error);
    return reserved;
  }
}
