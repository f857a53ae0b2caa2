// Divides the memory limit. Every buffer is counted from its size; what the runtime takes is measured by `npm run bench
// memory`, and stands here rounded up.

import { DATA_TYPES, exceedsFloat32 } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { formatBytes, formatCount, formatLimit, GIB, KIB, MIB } from "../../base/format.js";
import { product } from "../../geometry/vector.js";
import { type Limit, probeMachine } from "../../jobs/machine.js";
import { chooseLimit, MAIN_GROWTH_BYTES, THREAD_BYTES } from "../../jobs/memory-limit.js";
import { weighsContent } from "../../kernels/codes.js";
import { cacheOverheadBytes, footprintOf } from "../../loader/cache/memory.js";
import { hasStrips } from "../../loader/chunks/strips.js";
import { furtherLanesBytes } from "../../loader/fetch/lanes.js";
import { arrayOf, bytesToFinish } from "../../output/formats/arrays.js";
import type { Job, Numerics } from "../../output/volume/job.js";
import { type ArrayLayout, chunkBytesOf } from "../../storage/array/chunked-array.js";
import { CODECS } from "../../storage/codecs/registry.js";
import {
  CLIENT_BYTES,
  DEFAULT_TRANSFER_LIMITS,
  FULL_TRANSFER_LIMITS,
  LEAN_TRANSFER_LIMITS,
  type TransferLimits,
} from "../../storage/remote/transfer-limits.js";
import { FINER_BYTES } from "../block/derived.js";
import { projectionBytes } from "../block/projected.js";
import { blockBufferBytes } from "../block/pyramid-writer.js";
import { contentBytes, PADDING_BYTES } from "../content/field.js";
import { COLUMNS_BYTES } from "../sampling/columns.js";
import { WARPING_BYTES } from "../sampling/control-grid.js";
import { BYTES_PER_WINDOW, WINDOWS_BYTES } from "../sampling/pieces.js";
import { BOXES_PER_WINDOWS } from "../sampling/window.js";

/** The memory of sharp and of the projections. */
const PREVIEW_BYTES = 48 * MIB;

const SLAB_BYTES = 4 * MIB;
/** The words of the windows must be fewer than the 2^22 NaNs that can name their boxes, unless there are no boxes. */
const [MAX_WINDOWS_BYTES, MAX_BOXED_WINDOWS_BYTES] = [256 * MIB, 15 * MIB];
/** The kernels' memory cannot pass 4 GiB. */
const MAX_BLOCK_BUFFER_BYTES = 2 * GIB;
/**
 * The cache for one worker, in chunks. With fewer it cannot work, and with fewer than the second figure it is not worth
 * adding.
 */
const LEAST_CHUNKS = 2;
const FAIR_CHUNKS = 10;
/**
 * For a larger task, the round trip to the main thread is negligible, and queueing it behind a busy worker would delay
 * the end.
 */
const SMALL_TASK_VOXELS = 256 ** 3;
/** The smallest limit that a message suggests has this margin, because the next start may hold a little more. */
const ADVICE_MARGIN_BYTES = 6 * MIB;
const ADVICE_MARGIN_SHARE = 0.03;

/** How a job is run. None of it changes a voxel. */
export interface MemoryStrategy {
  /** If set, blocks are made in slabs of this size, and each higher level is made from the stage's source anew. */
  readonly slabBytes?: number;
  /** If true, later stages fuse the views again, because a stored block is too large to read back. */
  readonly fusesAgain: boolean;
  /** The buffer for the windows of a piece, if it is larger than usual. */
  readonly windowsBytes?: number;
  /** What a worker may spend on transfers, if the job has any. */
  readonly transferLimits?: TransferLimits;
  /** With two, a worker fuses one task while the other waits for its first chunks or its last upload. */
  readonly tasksPerWorker?: number;
}

export interface MemoryDemand {
  readonly job: Job;
  /** The distinct layouts of the arrays that are read. */
  readonly layouts: readonly ArrayLayout[];
  readonly hasRemoteInput?: boolean;
  readonly hasRemoteOutput?: boolean;
  /** What the process holds once the job is planned. */
  readonly heldBytes: number;
  /** The most views in one volume. */
  readonly viewCount: number;
  /** About the most views that cover one voxel. */
  readonly overlapDepth: number;
  readonly threads: number;
  /** The number of workers that was asked for, or else the most that are of use. */
  readonly workers: number;
  readonly workersAreFixed: boolean;
  /** What reading a block of the preview's level takes, if a preview is wanted. */
  readonly previewLoadBytes?: number;
}

export interface Budget {
  readonly limit: Limit;
  readonly workers: number;
  /** The workers that more memory would allow. */
  readonly wantedWorkers: number;
  readonly threads: number;
  readonly strategy: MemoryStrategy;
  /** The memory of everything but the cache. */
  readonly fixedBytes: number;
  readonly leastCacheBytes: number;
  readonly mostCacheBytes: number;
}

function blockBytesOf({ levels, dataType }: Job, level: number): number {
  return product(levels[level].blockSize) * DATA_TYPES[dataType].bytes;
}

/** The memory that reading back one of the job's own blocks takes. */
export function readBackBytes(job: Job, level: number): number {
  return CODECS[job.compression.name].decodeBytes(blockBytesOf(job, level));
}

function largest(values: readonly number[]): number {
  return values.reduce((a, b) => Math.max(a, b), 0);
}

/** What a fusing thread keeps of warps and content weights. */
export function derivedBytes(
  job: Numerics & Pick<Job, "channels">,
  layouts: readonly ArrayLayout[],
  views: number,
): number {
  const hasContent = !job.masks && job.channels.some(({ fusion = job.fusion }) => weighsContent(fusion));
  const paddingBytes = job.ignoreZeros && !job.masks ? PADDING_BYTES : 0;
  return (job.nonRigid ? WARPING_BYTES : 0) + paddingBytes + (hasContent ? contentBytes(layouts, views) : 0);
}

interface Costs {
  readonly strategy: MemoryStrategy;
  readonly workerBytes: number;
  readonly fetcherBytes: number;
  /** The largest chunk of the input, and the largest of any array that is read. */
  readonly inputChunkBytes: number;
  readonly chunkBytes: number;
}

function costsOf(demand: MemoryDemand, strategy: MemoryStrategy): Costs {
  const { job, layouts, threads, viewCount, hasRemoteInput, hasRemoteOutput } = demand;
  const { name, level } = job.compression;
  const readLevels = strategy.fusesAgain ? [] : job.stages.slice(1).map(({ firstLevel }) => firstLevel - 1);
  const loadBytes = largest([
    ...layouts.map((layout) => layout.loadBytes + (hasStrips(layout) ? chunkBytesOf(layout) : 0)),
    ...readLevels.map((i) => readBackBytes(job, i)),
  ]);
  const inputChunks = layouts.map(chunkBytesOf);
  const encodedAtOnce = strategy.slabBytes ?? blockBytesOf(job, 0);
  const bufferBytes = strategy.slabBytes ?? blockBufferBytes(job).reduce((a, b) => a + b);

  const nesting = strategy.slabBytes || strategy.fusesAgain ? job.levels.length : 1;
  const indexBytes =
    16 * job.levels.reduce((sum, _, i) => sum + product(arrayOf(job, i, 0).shardBlocks ?? [0, 0, 0]), 0);
  const windowBytes =
    (strategy.windowsBytes ?? WINDOWS_BYTES) * (exceedsFloat32(job.dataType) ? 1 + BOXES_PER_WINDOWS : 1) +
    COLUMNS_BYTES +
    derivedBytes(job, layouts, viewCount);
  const ownBytes =
    windowBytes +
    nesting * FINER_BYTES +
    bufferBytes +
    projectionBytes(job) +
    indexBytes * (strategy.tasksPerWorker ?? 1);
  const { transferLimits } = strategy;
  const loadsRemotely = hasRemoteInput || (hasRemoteOutput && readLevels.length > 0);
  const loadingBytes = (allowed: TransferLimits): number =>
    loadBytes + (transferLimits ? CLIENT_BYTES : 0) + (loadsRemotely ? furtherLanesBytes(loadBytes, allowed) : 0);
  const uploadBytes = hasRemoteOutput ? (transferLimits?.uploadBytes ?? 0) : 0;
  const transferBytes = loadingBytes(transferLimits ?? LEAN_TRANSFER_LIMITS) + uploadBytes;
  return {
    strategy,
    // Even beside fetchers, a worker loads a chunk itself if the cache keeps dropping it.
    workerBytes:
      THREAD_BYTES + ownBytes + CODECS[name].encodeBytes(encodedAtOnce, level, blockBytesOf(job, 0)) + transferBytes,
    fetcherBytes: threads > 0 ? THREAD_BYTES + loadingBytes(LEAN_TRANSFER_LIMITS) : 0,
    inputChunkBytes: footprintOf(largest(inputChunks)),
    chunkBytes: footprintOf(largest([...inputChunks, ...readLevels.map((i) => blockBytesOf(job, i))])),
  };
}

/**
 * Lists the strategies from the fastest to the one with the least memory. Slabs only pay for blocks that are larger
 * than a slab's own needs.
 */
function strategiesFor(job: Job): MemoryStrategy[] {
  const bufferBytes = blockBufferBytes(job).reduce((a, b) => a + b);
  const whole = bufferBytes <= MAX_BLOCK_BUFFER_BYTES ? [{ fusesAgain: false }] : [];
  if (blockBytesOf(job, 0) <= 2 * SLAB_BYTES) return whole;
  return [...whole, ...whole.map(() => ({ fusesAgain: true })), { slabBytes: SLAB_BYTES, fusesAgain: true }];
}

/** Very many views in one place get a larger buffer for their windows, from at most a quarter of the memory. */
function withWindows(
  { job, overlapDepth, workers }: MemoryDemand,
  limit: Limit,
  strategies: MemoryStrategy[],
): MemoryStrategy[] {
  const most = exceedsFloat32(job.dataType) ? MAX_BOXED_WINDOWS_BYTES : MAX_WINDOWS_BYTES;
  const windowsBytes =
    MIB * Math.floor(Math.min(overlapDepth * BYTES_PER_WINDOW, limit.bytes / 4 / workers, most) / MIB);
  return windowsBytes > WINDOWS_BYTES ? [{ ...strategies[0], windowsBytes }, ...strategies] : strategies;
}

function withTransfers(demand: MemoryDemand, strategy: MemoryStrategy, transferLimits: TransferLimits): MemoryStrategy {
  const { job, hasRemoteInput, hasRemoteOutput } = demand;
  if (!hasRemoteInput && !hasRemoteOutput) return strategy;
  const isSmall = product(job.stages[0].taskBlocks) * product(job.levels[0].blockSize) <= SMALL_TASK_VOXELS;
  return { ...strategy, transferLimits, tasksPerWorker: isSmall ? 2 : 1 };
}

function tooLittle(demand: MemoryDemand, limit: Limit, neededBytes: number, aloneBytes: number): FuseError {
  const { workers, threads, workersAreFixed } = demand;
  const advise = (bytes: number): string =>
    `--max-memory ${formatLimit(bytes + Math.max(ADVICE_MARGIN_BYTES, ADVICE_MARGIN_SHARE * bytes))}`;
  const asked = [
    ...(workersAreFixed ? [formatCount(workers, "worker")] : []),
    ...(threads > 0 ? [formatCount(threads, "fetcher thread")] : []),
  ];
  const what = asked.length > 0 ? `this job with ${asked.join(" and ")}` : "this job";
  const orElse = aloneBytes <= limit.bytes ? " Or ask for fewer --workers and --threads." : "";
  const problem = `${formatBytes(limit.bytes)} of memory (${limit.source}) is too little for ${what}`;
  return new FuseError(
    "OUT_OF_MEMORY",
    `${problem}. The smallest limit that works is ${advise(neededBytes)}.${orElse}`,
  );
}

/** Planning holds this much for each view of a dataset, and for each that is fused. Both figures are on the low side. */
const [LISTED_VIEW_BYTES, FUSED_VIEW_BYTES] = [700, 900];

/**
 * Refuses a dataset that could not even be planned within the limit, before planning takes that memory. Call it before
 * views are selected, and again with the number of those that are `fused`.
 */
export function checkRoomForViews(
  path: string,
  listed: number,
  fused: number | undefined,
  asked: number | undefined,
): void {
  const planningBytes = fused === undefined ? listed * LISTED_VIEW_BYTES : fused * FUSED_VIEW_BYTES;
  if (planningBytes < 16 * MIB) return;
  const limit = chooseLimit(asked, probeMachine());
  if (process.memoryUsage.rss() + planningBytes <= limit.bytes) return;
  const problem = `${formatBytes(limit.bytes)} of memory (${limit.source}) is too little to plan its ${formatCount(listed, "view")}`;
  const neededBytes = 256 * MIB + listed * LISTED_VIEW_BYTES + (fused ?? 0) * 3 * KIB;
  const advice = `Give at least --max-memory ${formatLimit(neededBytes)}, and fuse a few thousand time points at a time with --timepoint.`;
  throw new FuseError("OUT_OF_MEMORY", `${path}: ${problem}. ${advice}`);
}

export function divideMemory(demand: MemoryDemand, limit: Limit): Budget {
  const { job, threads, previewLoadBytes } = demand;
  // Placed views and their index take about a kilobyte each.
  const packBytes = bytesToFinish(job, demand.hasRemoteOutput ? DEFAULT_TRANSFER_LIMITS.uploadBytes : 0);
  const mainBytes = demand.heldBytes + MAIN_GROWTH_BYTES + 1024 * demand.viewCount + packBytes;
  const fixedWith = (costs: Costs, workers: number): number =>
    mainBytes + workers * costs.workerBytes + threads * costs.fetcherBytes;
  const withIndex = (cacheBytes: number): number => cacheBytes + cacheOverheadBytes(cacheBytes);
  const leastCacheOf = (costs: Costs, workers: number): number => (workers * LEAST_CHUNKS + threads) * costs.chunkBytes;
  const needOf = (costs: Costs, workers: number, chunks: number): number => {
    const working =
      fixedWith(costs, workers) +
      withIndex(Math.max(leastCacheOf(costs, workers), workers * chunks * costs.inputChunkBytes));
    // The preview comes after the threads have ended, but the allocator keeps some of what they had.
    const previewing =
      previewLoadBytes === undefined
        ? 0
        : mainBytes + (workers + threads) * THREAD_BYTES + PREVIEW_BYTES + previewLoadBytes;
    return Math.max(working, previewing);
  };
  const options = withWindows(demand, limit, strategiesFor(job)).map((strategy) =>
    costsOf(demand, withTransfers(demand, strategy, LEAN_TRANSFER_LIMITS)),
  );
  const fewest = demand.workersAreFixed ? demand.workers : 1;
  const lean = options.find((option) => needOf(option, fewest, LEAST_CHUNKS) <= limit.bytes);
  if (!lean) {
    const least = (workers: number): number =>
      Math.min(...options.map((option) => needOf(option, workers, LEAST_CHUNKS)));
    throw tooLittle(demand, limit, least(fewest), least(1) - threads * options[options.length - 1].fetcherBytes);
  }
  let { workers } = demand;
  while (workers > fewest && needOf(lean, workers, FAIR_CHUNKS) > limit.bytes) workers--;
  const ampler = [FULL_TRANSFER_LIMITS, DEFAULT_TRANSFER_LIMITS].map((allowed) =>
    costsOf(demand, withTransfers(demand, lean.strategy, allowed)),
  );
  const costs = ampler.find((option) => needOf(option, workers, 4 * FAIR_CHUNKS) <= limit.bytes) ?? lean;
  const fixedBytes = fixedWith(costs, workers);
  const roomBytes = limit.bytes - fixedBytes;
  return {
    limit,
    workers,
    wantedWorkers: demand.workers,
    threads,
    strategy: costs.strategy,
    fixedBytes,
    leastCacheBytes: leastCacheOf(costs, workers),
    mostCacheBytes: roomBytes - cacheOverheadBytes(roomBytes),
  };
}
