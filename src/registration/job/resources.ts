// Divides the memory limit of a registration.

import { FuseError } from "../../base/errors.js";
import { formatBytes, formatCount, formatLimit, KIB, MIB } from "../../base/format.js";
import { clamp, sumOf } from "../../base/math.js";
import type { RunContext } from "../../jobs/context.js";
import { type Limit, type Machine, probeMachine } from "../../jobs/machine.js";
import { chooseLimit, MAIN_GROWTH_BYTES, THREAD_BYTES } from "../../jobs/memory-limit.js";
import { footprintOf } from "../../loader/cache/memory.js";
import { hasStrips } from "../../loader/chunks/strips.js";
import type { FetcherOptions } from "../../loader/fetch/fetchers.js";
import { furtherLanesBytes } from "../../loader/fetch/lanes.js";
import { chunkBytesOf } from "../../storage/array/chunked-array.js";
import { hasLatency } from "../../storage/io/stores.js";
import { CLIENT_BYTES, DEFAULT_TRANSFER_LIMITS } from "../../storage/remote/transfer-limits.js";
import { IMAGE_BYTES } from "../images/protocol.js";
import { comparedViewsOf } from "../views/align-views.js";
import { mostPointsOf } from "../views/detection.js";
import type { RegistrationPlan } from "./plan.js";

/** What the main thread keeps for each tile: its links, their measurements, and the solver's equations. */
const TILE_BYTES = { translation: 12 * KIB, blocks: 120 * KIB };
/** A task reads each chunk within a short time, so a larger cache would hardly be used. */
const [LEAST_CHUNKS, AMPLE_CHUNKS, AMPLE_CACHE_BYTES] = [2, 40, 64 * MIB];

/** What the main thread keeps of a point with its matches, and what a worker takes to match one. */
const POINT_BYTES = { kept: 160, matched: 400 };
/** The blocks in which points are detected share chunks with a whole layer of others. */
const AMPLE_CHUNKS_FOR_POINTS = 128;

export interface RegistrationResources {
  readonly limit: Limit;
  readonly machine: Machine;
  readonly workers: number;
  readonly fetchers: Required<FetcherOptions>;
}

export function registrationResources(
  { options, first, method, sampledLayouts, catalog }: RegistrationPlan,
  { retainedBytes = 0 }: RunContext,
): RegistrationResources {
  const machine = probeMachine();
  const limit = chooseLimit(options.maxMemory, machine);
  const { threads = 0, model = "translation" } = options;
  const tiles = sumOf(first.mosaics, ({ length }) => length);
  const chunkBytes = Math.max(...sampledLayouts.map((layout) => footprintOf(chunkBytesOf(layout))));
  const loadBytes = Math.max(
    ...sampledLayouts.map((layout) => layout.loadBytes + (hasStrips(layout) ? chunkBytesOf(layout) : 0)),
  );
  const transferBytes = catalog.images.paths.some(hasLatency)
    ? CLIENT_BYTES + furtherLanesBytes(loadBytes, DEFAULT_TRANSFER_LIMITS)
    : 0;
  const loaderBytes = THREAD_BYTES + loadBytes + transferBytes;
  const views = method === "points" ? comparedViewsOf(first.mosaics) : [];
  const points = views.map((view) => mostPointsOf(view, views.length));
  const heldBytes =
    sumOf(points, (count) => count * POINT_BYTES.kept) +
    process.memoryUsage.rss() -
    retainedBytes +
    MAIN_GROWTH_BYTES +
    tiles * TILE_BYTES[model === "translation" ? model : "blocks"];
  const fixedBytes = heldBytes + threads * loaderBytes;
  const workerBytes =
    loaderBytes + IMAGE_BYTES + points.reduce((most, count) => Math.max(most, count), 0) * POINT_BYTES.matched;
  const fitting = (cacheBytes: number): number => Math.floor((limit.bytes - fixedBytes) / (workerBytes + cacheBytes));
  if (fitting(LEAST_CHUNKS * chunkBytes) < 1) {
    const needed = formatLimit(1.03 * (fixedBytes + workerBytes + LEAST_CHUNKS * chunkBytes) + 6 * MIB);
    const problem = `registering ${formatCount(tiles, "tile")} needs more than the ${formatBytes(limit.bytes)} of ${limit.source}`;
    throw new FuseError("OUT_OF_MEMORY", `${catalog.path}: ${problem}. Give --max-memory ${needed} or more.`);
  }
  // --workers is also meant for the fusion, so fewer are taken here without a word if memory is short.
  const workers = clamp(
    fitting(8 * chunkBytes),
    1,
    options.workers ?? (method === "points" ? machine.cores : Math.min(machine.cores, 2 * tiles)),
  );
  const roomBytes = 0.98 * (limit.bytes - fixedBytes - workers * workerBytes);
  const ampleBytes = Math.max(AMPLE_CACHE_BYTES, AMPLE_CHUNKS * chunkBytes);
  const cacheBytes = Math.floor(
    Math.min(roomBytes, Math.max(workers * ampleBytes, method === "points" ? AMPLE_CHUNKS_FOR_POINTS * chunkBytes : 0)),
  );
  return { limit, machine, workers, fetchers: { threads, cacheBytes } };
}
