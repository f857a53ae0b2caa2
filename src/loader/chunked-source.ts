import { asVoxels, type DataType } from "../base/data-type.js";
import { lruCache } from "../base/lru-cache.js";
import { intersect } from "../geometry/box.js";
import type { Vec3 } from "../geometry/vector.js";
import { nextTurn } from "../runtime/turns.js";
import { boxOfChunk, bytesOfChunk, type Chunk, chunksUnder, keyOfChunk } from "./chunks/chunk.js";
import { copyChunk, type Region } from "./chunks/region.js";
import type { Client } from "./client.js";
import { coarseFallback } from "./coarse-fallback.js";
import { pool, sharedCache } from "./fetch/fetchers.js";
import { MAX_HINTS, PREFETCH } from "./fetch/queue.js";
import type { ViewLevel } from "./pyramids.js";
import { readRegion } from "./read.js";
import {
  allocateRegion,
  checkRequest,
  type Level,
  type PeekResult,
  type ReadRequest,
  type ReadResult,
  type Source,
} from "./source.js";

/** Queueing more hints than this in one turn would hold up the event loop. */
const HINTS_PER_TURN = 512;
/** A viewer peeks in every frame. A chunk that has failed is not queued again for this long. */
const RETRY_MS = 5000;

const failures = lruCache<string, { readonly error: unknown; readonly at: number }>(4096);

function recordFailure(chunk: Chunk, error: unknown): void {
  failures.set(keyOfChunk(chunk), { error, at: performance.now() });
}

function recentFailure(chunk: Chunk): { readonly error: unknown } | undefined {
  const failure = failures.get(keyOfChunk(chunk));
  return failure && performance.now() - failure.at < RETRY_MS ? failure : undefined;
}

export type Placing = Pick<Source, "voxelSize" | "origin" | "unit" | "transform">;

/** The pyramids of a source, which all have the same sizes and data type. */
export interface Pyramids extends Pick<Source, "channels" | "timepoints"> {
  /** The time step is in seconds. */
  readonly timeStep?: number;
  /** Takes positions among the ids. */
  of(channel: number, timepoint: number): readonly ViewLevel[];
}

export function onePyramid(pyramid: readonly ViewLevel[], channel: number, timepoint: number): Pyramids {
  return { channels: [channel], timepoints: [timepoint], of: () => pyramid };
}

/** A source whose levels are arrays of chunks, stored or computed, that pass through the one queue and cache. */
export class ChunkedSource implements Source {
  readonly size: Vec3;
  readonly dataType: DataType;
  readonly voxelSize: Vec3;
  readonly origin: Vec3;
  readonly unit: string | undefined;
  readonly transform: readonly number[];
  readonly levels: readonly Level[];
  readonly channels: readonly number[];
  readonly timepoints: readonly number[];
  readonly timeStep: number | undefined;
  readonly #pyramids: Pyramids;
  readonly #client: Client;

  constructor(pyramids: Pyramids, placing: Placing, client: Client) {
    const pyramid = pyramids.of(0, 0);
    this.channels = pyramids.channels;
    this.timepoints = pyramids.timepoints;
    this.timeStep = pyramids.timeStep;
    this.size = pyramid[0].array.layout.size;
    this.dataType = pyramid[0].array.layout.dataType;
    this.voxelSize = placing.voxelSize;
    this.origin = placing.origin;
    this.unit = placing.unit;
    this.transform = placing.transform;
    this.levels = pyramid.map(({ factors, array: { layout } }) => ({
      factors,
      size: layout.size,
      chunkSize: layout.chunkSize,
    }));
    this.#pyramids = pyramids;
    this.#client = client;
  }

  async read(request: ReadRequest): Promise<ReadResult> {
    const region = allocateRegion(checkRequest(this, request).box, this.dataType);
    await this.readInto(request, region);
    return { data: asVoxels(region.bytes, this.dataType), size: region.box.size };
  }

  /** Reads into the caller's memory, which holds at least the requested box. */
  async readInto(request: ReadRequest, region: Region): Promise<void> {
    const { channel, timepoint, box, level, priority, signal } = checkRequest(this, request);
    await readRegion(this.#pyramids.of(channel, timepoint)[level].array, box, region, {
      priority,
      signal,
      client: this.#client,
    });
  }

  peek(request: ReadRequest): PeekResult {
    const { channel, timepoint, box, level, priority, signal } = checkRequest(this, request);
    this.#client.checkOpen();
    const [fine, ...coarser] = this.#pyramids.of(channel, timepoint).slice(level);
    const region = allocateRegion(box, this.dataType);
    const cache = sharedCache();
    const missing: Chunk[] = [];
    let failure: { readonly error: unknown } | undefined;
    for (const chunk of chunksUnder(fine.array, box)) {
      if (cache.tryUse(fine.array.id, chunk.index, (bytes) => copyChunk(chunk, bytes, box, region))) continue;
      coarseFallback(cache, fine, coarser, intersect(boxOfChunk(chunk), box) ?? box, region);
      missing.push(chunk);
      failure ??= recentFailure(chunk);
    }
    void this.#hint(missing, priority, signal);
    const result = { data: asVoxels(region.bytes, this.dataType), size: box.size, complete: missing.length === 0 };
    return failure ? { ...result, error: failure.error } : result;
  }

  prefetch(request: Omit<ReadRequest, "priority">): void {
    const { channel, timepoint, box, level, signal } = checkRequest(this, request);
    this.#client.checkOpen();
    void this.#hint(chunksUnder(this.#pyramids.of(channel, timepoint)[level].array, box), PREFETCH, signal);
  }

  /** Queues the first chunks at once and the others in later turns, up to as many as the queue keeps. */
  async #hint(chunks: Iterable<Chunk>, priority: number, signal: AbortSignal | undefined): Promise<void> {
    const hint = { priority, signal, client: this.#client, onFailure: recordFailure };
    let count = 0;
    for (const chunk of chunks) {
      if (++count % HINTS_PER_TURN === 0) await nextTurn();
      if (count > MAX_HINTS || signal?.aborted || this.#client.isClosed) return;
      const cache = sharedCache();
      const isOfUse = bytesOfChunk(chunk) <= cache.capacityBytes && !cache.has(chunk.array.id, chunk.index);
      if (isOfUse && !recentFailure(chunk)) pool.queue.hint(chunk, hint);
    }
  }
}
