import { codeOf } from "../../base/errors.js";
import { type Machine, probeMachine } from "../../jobs/machine.js";
import { chooseLimit } from "../../jobs/memory-limit.js";
import { cacheOverheadBytes, footprintOf } from "../../loader/cache/memory.js";
import { cachedArraysBehind } from "../../loader/chunks/chunk.js";
import { dependsOnRemote } from "../../loader/fetch/ahead.js";
import { configuredFetchers } from "../../loader/fetch/fetchers.js";
import type { Job } from "../../output/volume/job.js";
import { stagesOf } from "../../output/volume/tasks.js";
import { hasLatency } from "../../storage/io/stores.js";
import { correctionCacheBytes } from "../brightness/cache-needs.js";
import { previewLevel } from "../preview/level.js";
import { fileLifetimes, peakBytesOf, rechunkedViews } from "../views/rechunked.js";
import type { ViewIndex } from "../views/view-index.js";
import { type Budget, divideMemory, readBackBytes } from "./budget.js";
import type { Plan } from "./plan.js";
import { estimateReuse, type Reuse } from "./reuse.js";

/** The threads and the memory with which a job runs. */
export interface Resources extends Budget {
  readonly machine: Machine;
  readonly cacheBytes: number;
  readonly peakBytes: number;
  readonly reuse: Reuse;
  /** The limit with which every chunk is decoded once. */
  readonly onceLimitBytes: number;
  /** Set if the input's chunks are cut into small ones, through temporary files of at most this many bytes. */
  readonly rechunkBytes?: number;
}

/** Up to this many decodes of each chunk, that is cheaper than to write and read the voxels once more. */
const MOST_DECODES = 1.6;

/** Workers never keep quite in step, so the cache gets more than the simulation asks for. */
const CACHE_HEADROOM = 1.2;

export interface ResourceRequest {
  /** Simulates the order of reading piece by piece, which is slower. */
  readonly thoroughly?: boolean;
  /** The machine to plan for. By default it is this one. */
  readonly machine?: Machine;
  /** The number of tasks that the workers share. By default these are all tasks of the fusion stage. */
  readonly tasks?: number;
}

/** How many times each stored chunk of the input is expected to be decoded. */
export function decodesOf({ rechunkBytes, reuse, cacheBytes }: Resources): number {
  return rechunkBytes === undefined ? reuse.decodesWith(cacheBytes) : 1;
}

/** Reads the input as it is stored, unless its chunks would be decoded again and again, or leave no room for all workers. */
export function planResources(plan: Plan, request: ResourceRequest = {}): Resources {
  const { job } = plan.stored;
  const rechunked = rechunkedViews(plan.viewIndex, job, "");
  if (!rechunked) return resourcesFor(plan, request);
  let direct: Resources | undefined;
  try {
    direct = resourcesFor(plan, request);
    if (direct.cacheBytes >= direct.reuse.onceBytes && direct.workers === direct.wantedWorkers) return direct;
    const resources = resourcesFor({ ...plan, viewIndex: rechunked }, request);
    if (decodesOf(direct) <= MOST_DECODES && direct.workers >= resources.workers) return direct;
    return { ...withRechunking(resources, rechunked, job), onceLimitBytes: direct.onceLimitBytes };
  } catch (error) {
    if (codeOf(error) !== "OUT_OF_MEMORY") throw error;
    return direct ?? withRechunking(resourcesFor({ ...plan, viewIndex: rechunked }, request), rechunked, job);
  }
}

function withRechunking(resources: Resources, viewIndex: ViewIndex, job: Job): Resources {
  const slack = resources.strategy.fusesAgain ? Infinity : 2 * resources.workers;
  return { ...resources, rechunkBytes: peakBytesOf(fileLifetimes(viewIndex, job, viewIndex.fullestVolume), slack) };
}

function resourcesFor(
  { settings: { options, paths, context }, stored: { job }, viewIndex, samples = [], reservedBytes = 0 }: Plan,
  { thoroughly = false, machine = probeMachine(), tasks = stagesOf(job)[0].end }: ResourceRequest,
): Resources {
  const views = [...viewIndex.groups.values()].flat();
  const limit = chooseLimit(options.maxMemory, machine);
  const fetchers = configuredFetchers();

  const budget = divideMemory(
    {
      job,
      layouts: [
        ...new Set(views.flatMap(({ level }) => Array.from(cachedArraysBehind(level.array), ({ layout }) => layout))),
      ],
      hasRemoteInput: views.some(({ level }) => dependsOnRemote(level.array)),
      hasRemoteOutput: hasLatency(paths.output),
      heldBytes: process.memoryUsage.rss() + reservedBytes - (context.retainedBytes ?? 0),
      viewCount: [...viewIndex.groups.values()].reduce((most, { length }) => Math.max(most, length), 0),
      overlapDepth: viewIndex.overlapDepth,
      threads: options.threads ?? fetchers.threads ?? 0,
      workers: options.workers ?? Math.min(machine.cores, tasks),
      workersAreFixed: options.workers !== undefined,
      previewLoadBytes: options.preview === undefined ? undefined : readBackBytes(job, previewLevel(job)),
    },
    limit,
  );
  const reuse = estimateReuse(job, viewIndex, budget.workers, thoroughly);
  // The cache also needs room for remote chunks that are loaded ahead.
  const sampledBytes = samples.reduce((sum, { bytes }) => sum + (bytes ? footprintOf(bytes.length) : 0), 0);
  const aheadBytes = budget.workers * (budget.strategy.transferLimits?.loadBytes ?? 0) + sampledBytes;
  const onceBytes =
    reuse.onceBytes + (job.brightness ? correctionCacheBytes(viewIndex.groups.values(), reuse.onceBytes) : 0);
  const usefulBytes = Math.ceil(CACHE_HEADROOM * onceBytes) + aheadBytes + 4 * budget.leastCacheBytes;
  const cacheBytes = Math.floor(
    Math.max(budget.leastCacheBytes, Math.min(budget.mostCacheBytes, fetchers.cacheBytes ?? usefulBytes)),
  );
  const totalWith = (bytes: number): number => budget.fixedBytes + bytes + cacheOverheadBytes(bytes);
  return {
    ...budget,
    machine,
    cacheBytes,
    reuse,
    peakBytes: totalWith(cacheBytes),
    onceLimitBytes: totalWith(usefulBytes),
  };
}
