// Estimates how often input chunks will be decoded, for any size of cache, by simulating the order in which the workers
// read them. The cache drops the least recently used chunk. So a chunk is decoded again exactly when the other chunks
// that were used since its last use do not fit beside it. That distance is measured for every use.

import { DATA_TYPES } from "../../base/data-type.js";
import { type Box, boxOfSize, intersect } from "../../geometry/box.js";
import { cellBox, cellsUnder } from "../../geometry/cells.js";
import { perAxis, product } from "../../geometry/vector.js";
import { footprintOf } from "../../loader/cache/memory.js";
import { bytesOfChunk, type Chunk, chunksUnder, keyOfChunk, sourceOfCut } from "../../loader/chunks/chunk.js";
import { fusedBox, type Job } from "../../output/volume/job.js";
import { blocksOf, mortonOrder, type StageTasks, stagesOf, type Task } from "../../output/volume/tasks.js";
import { readersOfChunks } from "../block/chunk-refcount.js";
import { projectedCells } from "../block/projected.js";
import { piecesOf, type Window, windowsIn } from "../sampling/pieces.js";
import { storedPart } from "../sampling/window.js";
import type { Placement } from "../views/placement.js";
import type { ViewIndex } from "../views/view-index.js";

/** A job with more uses of chunks is judged by a stretch from its middle. */
const MAX_USES = 40_000;
/** Smaller blocks are simulated in cells of this edge. */
const LEAST_CELL = 64;

export interface Reuse {
  /** The size of the cache with which every chunk is decoded once. */
  readonly onceBytes: number;
  /** Bytes decoded for each byte of input, with a cache of this size. */
  decodesWith(cacheBytes: number): number;
}

/** The bytes of all the chunks that a box reads. */
function chunkBytesUnder(box: Box, views: readonly Placement[]): number {
  return windowsIn(box, views).reduce((sum, window) => {
    const { size, chunkSize, dataType } = window.view.array.layout;
    const cells = cellsUnder(storedPart(window), chunkSize);
    const voxels = perAxis((a) => Math.min(cells.size[a] * chunkSize[a], size[a] - cells.min[a] * chunkSize[a]));
    return (
      sum + product(cells.size) * footprintOf((product(voxels) * DATA_TYPES[dataType].bytes) / product(cells.size))
    );
  }, 0);
}

/** A measure of the work in a box that adds up over boxes. */
function workIn(box: Box, views: readonly Placement[]): number {
  return views.reduce((sum, view) => sum + product(intersect(box, view.box)?.size ?? [0, 0, 0]), 0);
}

function* cellsOf(job: Job, task: Task): Generator<Box> {
  const { blockSize, size } = job.levels[0];
  const cell = perAxis(
    (axis) => blockSize[axis] * 2 ** Math.max(0, Math.floor(Math.log2(LEAST_CELL / blockSize[axis]))),
  );
  const cells = product(cell) > product(blockSize) ? mortonOrder(cellsUnder(task.box, cell)) : blocksOf(job, task);
  for (const position of cells) {
    const box = intersect(cellBox(position, cell, size), task.box);
    if (box) yield* projectedCells(job, box);
  }
}

/** The distances between uses, in bytes, by a Fenwick tree over the time of each chunk's last use. */
class Distances {
  uses = 0;
  firstBytes = 0;
  /** The part of those bytes that was cut from other chunks, which takes room but no decoding. */
  cutBytes = 0;
  /** The most that a cache without a limit holds, as it drops the chunks that are used up. */
  mostLiveBytes = 0;
  /** The most that the chunks of one step take. Its pieces read them again and again. */
  mostStepBytes = 0;
  #usedUpBytes = 0;
  readonly #releases = new Map<string, number>();
  readonly again: { distance: number; bytes: number }[] = [];
  readonly #lastUse = new Map<string, number>();
  readonly #tree = new Float64Array(MAX_USES + 1);

  use(chunk: Chunk): void {
    const [key, bytes] = [keyOfChunk(chunk), footprintOf(bytesOfChunk(chunk))];
    const last = this.#lastUse.get(key);
    const source = last === undefined ? sourceOfCut(chunk) : undefined;
    for (const part of source ? chunksUnder(source.whole, source.box) : []) this.use(part);
    if (this.uses === MAX_USES) return;
    if (source) this.cutBytes += bytes;
    if (last === undefined) {
      this.firstBytes += bytes;
      this.mostLiveBytes = Math.max(this.mostLiveBytes, this.firstBytes - this.#usedUpBytes);
    } else {
      let before = 0;
      for (let i = last - 1; i > 0; i -= i & -i) before += this.#tree[i];
      this.again.push({ distance: this.firstBytes - before, bytes });
      this.#add(last, -bytes);
    }
    this.#lastUse.set(key, ++this.uses);
    this.#add(this.uses, bytes);
  }

  release(chunk: Chunk, readers: number): void {
    const key = keyOfChunk(chunk);
    const releases = (this.#releases.get(key) ?? 0) + 1;
    this.#releases.set(key, releases);
    if (releases === readers && this.#lastUse.has(key)) this.#usedUpBytes += footprintOf(bytesOfChunk(chunk));
  }

  get decodedBytes(): number {
    return this.firstBytes - this.cutBytes;
  }

  #add(time: number, bytes: number): void {
    for (let i = time; i <= MAX_USES; i += i & -i) this.#tree[i] += bytes;
  }
}

interface Simulation {
  readonly job: Job;
  readonly viewIndex: ViewIndex;
  readonly stage: StageTasks;
  readonly volume: number;
  readonly workers: number;
  readonly byPieces: boolean;
}

/**
 * Simulates tasks from `first` on, with the workers taking turns. Returns the simulated work, or undefined if it
 * reached the end.
 */
function simulate(
  { job, viewIndex, stage, volume, workers, byPieces }: Simulation,
  first: number,
  distances: Distances,
): number | undefined {
  const end = stage.start + (volume + 1) * stage.perVolume;
  let [next, work] = [first, 0];
  function* lane(): Generator<{ box: Box; windows: readonly Window[] }> {
    while (next < end) {
      const idle = stage.runsFrom(next).find(({ box }) => !viewIndex.touches(volume, box));
      const task = stage.at(next);
      next += idle?.count ?? 1;
      for (const box of idle ? [] : cellsOf(job, task)) {
        const views = viewIndex.viewsIn(volume, box);
        yield* byPieces ? piecesOf(box, views, windowsIn) : [{ box, windows: windowsIn(box, views) }];
      }
      // Corrections read further arrays, which are not simulated.
      const releasing = idle || job.brightness ? [] : viewIndex.viewsIn(volume, task.box);
      for (const [chunk, readers] of readersOfChunks(job, task, releasing)) distances.release(chunk, readers);
    }
  }
  const lanes = new Set(Array.from({ length: workers }, lane));
  while (lanes.size > 0) {
    for (const steps of lanes) {
      const step = steps.next();
      if (step.done) lanes.delete(steps);
      if (step.done) continue;
      work += workIn(
        step.value.box,
        step.value.windows.map(({ view }) => view),
      );
      let stepBytes = 0;
      for (const window of step.value.windows) {
        for (const chunk of chunksUnder(window.view.array, storedPart(window))) {
          if (distances.uses === MAX_USES) return work;
          distances.use(chunk);
          stepBytes += footprintOf(bytesOfChunk(chunk));
        }
      }
      distances.mostStepBytes = Math.max(distances.mostStepBytes, stepBytes);
    }
  }
  return undefined;
}

/** Judges by the volume with the most views. `byPieces` is slower, and sees a cache too small even for one block. */
export function estimateReuse(job: Job, viewIndex: ViewIndex, workers: number, byPieces: boolean): Reuse {
  if (viewIndex.groups.size === 0) return { onceBytes: 0, decodesWith: () => 1 };
  const volume = viewIndex.fullestVolume;
  const stage = stagesOf(job)[0];
  const whole = fusedBox(job, boxOfSize(job.grid.size));
  const views = viewIndex.viewsIn(volume, whole);
  const start = stage.start + volume * stage.perVolume;
  const playback = { job, viewIndex, stage, volume, workers, byPieces };
  let distances = new Distances();
  const reloadedBytes = (cacheBytes: number): number =>
    distances.again.reduce((sum, { distance, bytes }) => sum + (distance > cacheBytes ? bytes : 0), 0);
  if (simulate(playback, start, distances) === undefined) {
    const farthest = distances.again.reduce((most, { distance }) => Math.max(most, distance), 0);
    const onceBytes = Math.min(Math.max(farthest, distances.mostStepBytes), distances.mostLiveBytes);
    const played = (cacheBytes: number): number => 1 + reloadedBytes(cacheBytes) / (distances.decodedBytes || 1);
    return { onceBytes, decodesWith: (cacheBytes) => (cacheBytes >= onceBytes ? 1 : played(cacheBytes)) };
  }

  // Start where the middle view lies, at the beginning of a row of tasks.
  const middle = intersect(views[views.length >> 1]?.box ?? whole, whole) ?? whole;
  const index = stage.indexOf(
    volume,
    perAxis((a) => Math.min(stage.counts[a] - 1, Math.floor((middle.min[a] + middle.size[a] / 2) / stage.taskSize[a]))),
  );
  const [rowLength, layerLength] = [stage.counts[stage.order[0]], stage.perVolume / stage.counts[stage.order[2]]];
  const layer =
    stage.runsFrom(index - ((index - start) % layerLength)).find(({ count }) => count === layerLength)?.box ?? whole;
  const sample = new Distances();
  const sampleWork = simulate(playback, index - ((index - start) % rowLength), sample) ?? 0;
  const work = sampleWork > 0 ? sampleWork : (simulate(playback, start, new Distances()) ?? 0);
  if (sampleWork > 0) distances = sample;
  const allBytes = chunkBytesUnder(whole, views);
  const dueBytes = (allBytes * work) / workIn(whole, views);
  // A chunk's uses are at most a layer of tasks apart, and the views of the next layer may come in between.
  const onceBytes =
    (distances.cutBytes > 0 ? 2 : 1) * Math.min(allBytes, 2 * chunkBytesUnder(fusedBox(job, layer), views));
  const sampled = (cacheBytes: number): number =>
    Math.max(1, (distances.decodedBytes + reloadedBytes(cacheBytes)) / (dueBytes || 1));
  return { onceBytes, decodesWith: (cacheBytes) => (cacheBytes >= onceBytes ? 1 : sampled(cacheBytes)) };
}
