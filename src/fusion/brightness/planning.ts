// Brightness within the plan of a job: its arrays, and a share of the memory limit for reading voxels before the workers start.
import { setTimeout as sleep } from "node:timers/promises";
import { FuseError } from "../../base/errors.js";
import { KIB, MIB } from "../../base/format.js";
import { collectEverything } from "../../base/garbage.js";
import { product } from "../../geometry/vector.js";
import type { Catalog, ViewEntry } from "../../loader/catalog.js";
import { Client } from "../../loader/client.js";

import { leaseFetchers } from "../../loader/fetch/fetchers.js";
import { Pyramids, type ViewLevel } from "../../loader/pyramids.js";
import type { Brightness } from "../job.js";
import { THREAD_BYTES } from "../plan/budget.js";
import { type Assignment, allot, type Tolerate, type Workload } from "../plan/plan.js";
import type { InputView } from "../plan/survey.js";
import { groupByVolume, Scene } from "../scene.js";
import type { Given } from "../settings.js";
import { Lighting, type LitViews, type Readable } from "./lighting.js";

/** The patches, cells and garbage of one comparison, and its code. */
const COMPARING_BYTES = 20 * MIB;
/** A view's overlaps, and its part of the solver. */
const VIEW_BYTES = 4 * KIB;
/** Neighbours share few chunks, so a larger cache would not help. */
const MOST_CACHE_BYTES = 128 * MIB;
/** For less than this, further threads take longer to start than one to do it all. */
const [THREADED_VOXELS, THREADED_VIEWS] = [2 ** 28, 400];
const [SETTLING_ROUNDS, SETTLING_MS] = [20, 25];

/** Unlike an open dataset, it keeps no pyramid: a job may have 100,000 views. */
function contentsOf(catalog: Catalog): Readable {
  const client = new Client(catalog.path);
  const pyramids = new Pyramids(catalog, () => client.nextArrayId());
  return { catalog, client, pyramidOf: (view: ViewEntry): Promise<readonly ViewLevel[]> => pyramids.openAll(view) };
}

/** What deciding takes beyond the room of one worker: the buffers of a thread that compares, and the heap. */
async function reserveFor(contents: Readable, views: readonly InputView[]): Promise<number> {
  // Comparisons read other levels than fusion does.
  const levels = await contents.pyramidOf(views[0]).catch(() => []);
  const loadBytes = [...levels, ...views.map(({ level }) => level)].reduce(
    (most, { array }) => Math.max(most, array.layout.loadBytes),
    0,
  );
  return COMPARING_BYTES + loadBytes + VIEW_BYTES * new Set(views.map(({ setup }) => setup.id)).size;
}

/** Runs comparisons within the limit, or refuses one that is too small. Further threads come only from memory to spare. */
async function withinLimit<T>(workload: Workload, compare: () => Promise<T>): Promise<T> {
  const { views, reservedBytes = 0 } = workload;
  const resources = allot(workload);
  const voxels = views.reduce((sum, { size }) => sum + product(size), 0);
  const cacheBytes = Math.max(
    resources.leastCacheBytes,
    Math.min(Math.floor(resources.mostCacheBytes), MOST_CACHE_BYTES),
  );
  const spareBytes = Math.max(0, resources.limit.bytes - resources.peakBytes - cacheBytes);
  const affordable = Math.min(resources.workers, Math.floor(spareBytes / (THREAD_BYTES + reservedBytes)));
  const isWorthThreads = affordable > 1 && (voxels > THREADED_VOXELS || views.length > THREADED_VIEWS);
  // Never the main thread, whose heap would stay some 40 MiB larger. One thread has the room of a worker yet to start.
  const threads = resources.threads || (isWorthThreads ? affordable : 1);
  const allowedBytes = process.memoryUsage.rss() + reservedBytes + spareBytes;
  const release = leaseFetchers({ threads, cacheBytes });
  try {
    return await compare();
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

export interface JobLighting {
  /** For the job's draft. */
  readonly asked: Brightness;
  /** The files that are read, which an output must never replace. */
  readonly paths: readonly string[];
  /**
   * The assignment with its views chosen and corrected. A new job gets its decisions, and any other keeps those that it
   * has stored. A dry run, which gives `tolerate`, solves no gains.
   */
  applyTo(assignment: Assignment, isNew: boolean, tolerate?: Tolerate): Promise<Assignment>;
}

export async function planLighting(catalog: Catalog, litViews: LitViews, given: Given): Promise<JobLighting> {
  const contents = contentsOf(catalog);
  const lighting = await Lighting.open(contents, litViews, given);
  // What reading the side files has left would be taken for part of the process, at some limits and not at others.
  if (lighting.paths.length > 0) await collectEverything();
  const { asked } = lighting;
  const lit = async (assignment: Assignment, brightness: Brightness | undefined): Promise<Assignment> => {
    const job = { ...assignment.stored.job, brightness };
    const views = await lighting.apply(assignment.views, brightness);
    const warnings = [...(assignment.warnings ?? []), ...lighting.warnings];
    return {
      ...assignment,
      stored: { ...assignment.stored, job },
      views,
      scene: new Scene(groupByVolume(job, views), job),
      warnings,
    };
  };
  return {
    asked,
    paths: lighting.paths,
    async applyTo(assignment: Assignment, isNew: boolean, tolerate?: Tolerate): Promise<Assignment> {
      const undecided = await lit(assignment, assignment.stored.job.brightness);
      if (!isNew || (!asked.gains && !asked.illuminations)) return undecided;
      const reservedBytes = await reserveFor(contents, undecided.views);
      const reserved = { ...undecided, reservedBytes };
      if (!tolerate) return lit(assignment, await withinLimit(reserved, () => lighting.decide()));
      if (!asked.illuminations) return reserved;
      try {
        const decided = await lit(assignment, await withinLimit(reserved, () => lighting.decide(false)));
        return asked.gains ? { ...decided, reservedBytes } : decided;
      } catch (error) {
        if (!(error instanceof FuseError) || error.code !== "MISSING_INPUT") throw error;
        tolerate(error);
        return reserved;
      }
    },
  };
}
