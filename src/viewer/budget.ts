// Divides the memory limit of a viewer. Requests are answered from a fixed set of buffers, and the number that may wait
// for one is fixed too, so nothing here depends on how much clients ask for.

import { DATA_TYPES } from "../base/data-type.js";
import { FuseError } from "../base/errors.js";
import { formatBytes, formatCount, formatLimit, GIB, KIB, MIB } from "../base/format.js";
import { WINDOWS_BYTES } from "../fusion/sampling/pieces.js";
import { perAxis, product } from "../geometry/vector.js";
import type { Limit, Machine } from "../jobs/machine.js";
import { chooseLimit, THREAD_BYTES } from "../jobs/memory-limit.js";
import { cacheOverheadBytes, footprintOf } from "../loader/cache/memory.js";
import { furtherLanesBytes } from "../loader/fetch/lanes.js";
import type { Options } from "../options/options.js";
import { CLIENT_BYTES, DEFAULT_TRANSFER_LIMITS, LEAN_TRANSFER_LIMITS } from "../storage/remote/transfer-limits.js";
import type { ViewerSource } from "./source.js";
import { TILE_EDGE } from "./tiles.js";

export const MAX_CONNECTIONS = 512;
/** Requests that may wait for a buffer, of the page and of the OME-Zarr each. */
export const MAX_WAITING = 512;
/** What a browser asks of one server at a time. */
export const TILE_BUFFERS = 6;
const MOST_DEFAULT_THREADS = 4;
/** The HTTP server with all its connections and waiting requests, compiled code, and garbage. */
const SERVER_BYTES = 40 * MIB;
/** A view, as a thread holds it while it fuses a chunk, and as the main thread describes it to the page. */
const VIEW_BYTES = 4 * KIB;
/** Without `--max-memory`, a viewer that stays open should not grow to most of the machine. */
const MOST_DEFAULT_CACHE_BYTES = 4 * GIB;
/** Chunks in the cache for each thread: with fewer it cannot work, and with fewer than the second it is not worth adding. */
const LEAST_CHUNKS = 2;
const FAIR_CHUNKS = 12;
/** What the process holds at its start varies from run to run, by up to 11 MiB on a busy machine. */
const ADVICE_MARGIN_BYTES = 16 * MIB;

export interface ViewerBudget {
  readonly limit: Limit;
  readonly threads: number;
  readonly cacheBytes: number;
  readonly tileBytes: number;
  readonly blockBytes: number;
  readonly blockBuffers: number;
}

/** `heldBytes` is what the process holds with its dataset or output open. */
export function divideViewerMemory(
  viewerSource: ViewerSource,
  options: Options,
  machine: Machine,
  heldBytes: number,
): ViewerBudget {
  const limit = chooseLimit(options.maxMemory, machine);
  const voxelBytes = DATA_TYPES[viewerSource.dataType].bytes;
  const [tileBytes, blockBytes] = [TILE_EDGE ** 2 * voxelBytes, product(viewerSource.block) * voxelBytes];
  const madeBytes = viewerSource.fusion ? Math.max(tileBytes, blockBytes) : 0;
  let [loadBytes, chunkBytes] = [0, madeBytes];
  for (const { size, chunkSize, dataType, loadBytes: load } of viewerSource.layouts) {
    const voxels = product(perAxis((axis) => Math.min(size[axis], chunkSize[axis])));
    [loadBytes, chunkBytes] = [Math.max(loadBytes, load), Math.max(chunkBytes, voxels * DATA_TYPES[dataType].bytes)];
  }
  // A chunk that a crowded cache has dropped comes as a copy, and the main thread holds a few until it collects.
  const deliveryBytes = viewerSource.fusion ? madeBytes : chunkBytes;
  const viewBytes = viewerSource.viewCount * VIEW_BYTES;
  const fusingBytes = WINDOWS_BYTES + 3 * madeBytes + viewBytes + (viewerSource.derivedBytes ?? 0);
  const transferLimits = options.threads === 0 ? DEFAULT_TRANSFER_LIMITS : LEAN_TRANSFER_LIMITS;
  const transferBytes = viewerSource.hasLatency ? CLIENT_BYTES + furtherLanesBytes(loadBytes, transferLimits) : 0;
  const workBytes = loadBytes + transferBytes + 2 * deliveryBytes + (viewerSource.fusion ? fusingBytes : 0);
  const mainBytes = heldBytes + SERVER_BYTES + TILE_BUFFERS * tileBytes + viewBytes + 4 * deliveryBytes;
  const buffersFor = (threads: number): number => threads + 2;
  const fixedWith = (threads: number): number =>
    mainBytes + buffersFor(threads) * blockBytes + threads * THREAD_BYTES + Math.max(1, threads) * workBytes;
  const needOf = (threads: number, chunks: number): number => {
    const cacheBytes = Math.max(1, threads) * chunks * footprintOf(chunkBytes);
    return fixedWith(threads) + cacheBytes + cacheOverheadBytes(cacheBytes);
  };
  let threads = options.threads ?? Math.min(machine.cores, MOST_DEFAULT_THREADS);
  while (options.threads === undefined && threads > 1 && needOf(threads, FAIR_CHUNKS) > limit.bytes) threads--;
  const leastBytes = needOf(threads, LEAST_CHUNKS);
  if (leastBytes > limit.bytes) {
    const problem = `${formatBytes(limit.bytes)} of memory (${limit.source}) is too little to view it`;
    const advice = `The smallest limit that works is --max-memory ${formatLimit(leastBytes + ADVICE_MARGIN_BYTES)}.`;
    const orElse = threads > 1 ? " Or ask for fewer --threads." : "";
    const message = `${viewerSource.path}: ${problem} with ${formatCount(threads, "fetcher thread")}. ${advice}${orElse}`;
    throw new FuseError("OUT_OF_MEMORY", message);
  }
  const roomBytes = limit.bytes - fixedWith(threads);
  const ampleBytes = Math.max(MOST_DEFAULT_CACHE_BYTES, needOf(threads, FAIR_CHUNKS) - fixedWith(threads));
  const mostBytes = options.maxMemory === undefined ? ampleBytes : machine.availableBytes;
  const cacheBytes = Math.floor(Math.min(roomBytes - cacheOverheadBytes(roomBytes), mostBytes));
  return { limit, threads, cacheBytes, tileBytes, blockBytes, blockBuffers: buffersFor(threads) };
}
