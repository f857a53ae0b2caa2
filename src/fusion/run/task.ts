// Runs one task on a worker: it computes the blocks in order, and writes their files.

import { mapConcurrent } from "../../base/map-concurrent.js";
import { type Box, boxOfSize } from "../../geometry/box.js";
import { cellBox, cellsUnder } from "../../geometry/cells.js";
import { product, type Vec3 } from "../../geometry/vector.js";
import type { FileRecord } from "../../jobs/state/task-log.js";
import type { TaskTools } from "../../jobs/workers/protocol.js";
import type { SharedProgress } from "../../jobs/workers/shared-progress.js";
import { kernels } from "../../kernels/module.js";
import type { Raster } from "../../kernels/raster.js";
import { joinCache } from "../../loader/cache/cache.js";
import { bytesOfChunk, type Chunk } from "../../loader/chunks/chunk.js";
import { dependsOnRemote, ReadAhead } from "../../loader/fetch/ahead.js";
import { isFetchedRemotely } from "../../loader/fetch/lanes.js";
import { RemoteQueue } from "../../loader/fetch/remote.js";
import { arrayOf, filesOf } from "../../output/formats/arrays.js";
import { sampleSpacing, takeSamples } from "../../output/volume/display.js";
import { volumeAt } from "../../output/volume/job.js";
import { reductionOf } from "../../output/volume/levels.js";
import { blocksOf, boxOnLevel, mortonOrder, stepsBetween, type VolumeRecord } from "../../output/volume/tasks.js";
import { heldBytes, trimHeap } from "../../runtime/garbage.js";
import { threadId } from "../../runtime/threads.js";
import type { Encoder } from "../../storage/codecs/codec.js";
import { ArrayWriter } from "../../storage/formats/array-writer.js";
import { removeFiles } from "../../storage/io/write.js";
import { setTransferLimits } from "../../storage/remote/transfer-limits.js";
import { joinLocation } from "../../storage/store/location.js";
import { readersOfChunks } from "../block/chunk-refcount.js";
import { HalvedVoxels, StoredVoxels } from "../block/derived.js";
import { FusedVoxels, recipeOf } from "../block/fused.js";
import { ProjectedVoxels } from "../block/projected.js";
import { PyramidWriter } from "../block/pyramid-writer.js";
import { chunksOfEach, fillPadded, writeInSlabs } from "../block/slabs.js";
import type { VoxelSource } from "../block/voxel-source.js";
import type { FusionContext } from "../sampling/window.js";
import type { TaskRequest, WorkerInit } from "./protocol.js";

/** Fused voxels are fastest to compute in boxes of this size. */
const FUSED_GRAIN: Vec3 = [128, 128, 128];
const CHECKPOINTS_PER_TRIM = 16;

let temporaries = 0;
let checkpoints = 0;
/** The kernels serve one task at a time. The next may begin while the files of this one are on their way to a bucket. */
let kernelsAreFree: Promise<unknown> = Promise.resolve();

export class TaskRunner {
  readonly #init: WorkerInit;
  readonly #request: TaskRequest & TaskTools;
  readonly #sharedProgress: SharedProgress;
  readonly #queue: RemoteQueue | undefined;
  readonly #ahead: ReadAhead | undefined;
  readonly #context: FusionContext;
  readonly #writers: ArrayWriter[] = [];
  readonly #files: FileRecord[] = [];
  readonly #samples: number[] = [];
  readonly #spacing: Vec3 | undefined;

  constructor(init: WorkerInit, request: TaskRequest & TaskTools, encoder: Encoder) {
    const { job, output, temporaryFolder } = init;
    const { task, queue: link } = request;
    const queue = link && new RemoteQueue(link);
    if (init.strategy.transferLimits) setTransferLimits(init.strategy.transferLimits);
    this.#init = init;
    this.#request = request;
    this.#sharedProgress = request.sharedProgress;
    this.#queue = queue;
    const access = { cache: joinCache(request.cache), fetch: queue && ((chunk: Chunk) => queue.request(chunk)) };
    const arrays = "views" in request.from ? request.from.views.map(({ array }) => array) : [request.from.stored];
    this.#ahead = arrays.some(dependsOnRemote) ? new ReadAhead(access, request.aheadBytes) : undefined;
    this.#context = { access: this.#ahead?.access ?? access, checkpoint: () => this.#checkpoint() };
    this.#spacing = task.stage === 0 ? sampleSpacing(job, volumeAt(job, task.volume).timepoint) : undefined;
    const { firstLevel, lastLevel } = job.stages[task.stage];
    for (let level = firstLevel; level <= lastLevel; level++) {
      const writer = new ArrayWriter(arrayOf(job, level, task.volume), encoder, {
        root: output,
        temporary: () => joinLocation(temporaryFolder, `${threadId}-${temporaries++}`),
        onFile: (key, { bytes, checksum }) => this.#files.push([key, bytes, checksum]),
      });
      this.#writers.push(writer);
    }
  }

  async run(): Promise<VolumeRecord> {
    const { task } = this.#request;
    const { slabBytes } = this.#init.strategy;
    try {
      // Its first chunks travel while the task before it is still being made.
      if (!slabBytes) this.#readAhead();
      const making = kernelsAreFree.then(() => {
        kernels().call.takeClipped();
        return slabBytes ? this.#runInSlabs(slabBytes) : this.#runWhole();
      });
      kernelsAreFree = making.catch(() => {});
      const clipped = await making;
      this.#releaseChunks();
      await mapConcurrent(this.#writers, (writer) => writer.finish());
      if (this.#init.isResumed) await this.#removeStaleFiles();
      return { task: task.index, files: this.#files, clipped: task.stage === 0 ? clipped : 0, samples: this.#samples };
    } finally {
      this.#ahead?.stop();
      this.#queue?.close();
      for (const writer of this.#writers) await writer.abandon();
    }
  }

  /** The voxels of a level: fused, or the means of the nearest level that is at hand. */
  #sourceOf(level: number): VoxelSource {
    const { job } = this.#init;
    const { from, task } = this.#request;
    const baseLevel = "views" in from ? 0 : job.stages[task.stage].firstLevel - 1;
    if (level > baseLevel) {
      const grain = "views" in from ? FUSED_GRAIN : job.levels[level - 1].blockSize;
      return new HalvedVoxels(this.#sourceOf(level - 1), stepsBetween(job, level - 1, level), grain, reductionOf(job));
    }
    if ("stored" in from) return new StoredVoxels(from.stored, this.#context);
    const fused = new FusedVoxels(
      from.views,
      recipeOf(job, job.channels[volumeAt(job, task.volume).channel]),
      this.#context,
    );
    return job.projection ? new ProjectedVoxels(fused, job.projection) : fused;
  }

  /** Returns how many values were clipped. */
  async #runWhole(): Promise<number> {
    const { job } = this.#init;
    const stage = job.stages[this.#request.task.stage];
    const { size, blockSize } = job.levels[stage.firstLevel];
    const source = this.#sourceOf(stage.firstLevel);
    const pyramidWriter = new PyramidWriter(job, stage, this.#writers);
    const blocks = blocksOf(job, this.#request.task);
    for (let now = blocks.next(), next = blocks.next(); !now.done; now = next, next = blocks.next()) {
      const box = cellBox(now.value, blockSize, size);
      this.#announce(source, next.done ? [box] : [box, cellBox(next.value, blockSize, size)]);
      const raster = pyramidWriter.rasterFor(now.value);
      if (await fillPadded(source, raster, boxOfSize(size))) {
        this.#sample(raster);
        await pyramidWriter.add(now.value, raster);
      }
      this.#ahead?.pass();
      this.#sharedProgress.addWork(product(box.size));
    }
    await pyramidWriter.finish();
    return kernels().call.takeClipped();
  }

  async #runInSlabs(slabBytes: number): Promise<number> {
    const { job } = this.#init;
    const { task } = this.#request;
    let clipped = 0;
    for (const [depth, writer] of this.#writers.entries()) {
      const level = job.stages[task.stage].firstLevel + depth;
      const { size, blockSize } = job.levels[level];
      const [own, source] = [boxOnLevel(job, task, level), this.#sourceOf(level)];
      for (const cell of own ? mortonOrder(cellsUnder(own, blockSize)) : []) {
        const box = cellBox(cell, blockSize, size);
        const stored = { min: box.min, size: writer.storedSize(cell) };
        const inspect = (slab: Raster): void => (depth === 0 ? this.#sample(slab) : undefined);
        await writeInSlabs(writer.begin(cell), {
          source,
          stored,
          valid: boxOfSize(size),
          dataType: job.dataType,
          slabBytes,
          inspect,
          ahead: this.#ahead,
        });
        if (depth === 0) this.#sharedProgress.addWork(product(box.size));
      }
      if (depth === 0) clipped = kernels().call.takeClipped();
    }
    return clipped;
  }

  #releaseChunks(): void {
    const { from, task } = this.#request;
    for (const [{ array, index }, readers] of readersOfChunks(
      this.#init.job,
      task,
      "views" in from ? from.views : [],
    )) {
      this.#context.access.cache.release(array.id, index, readers);
    }
  }

  #sample(raster: Raster): void {
    if (this.#spacing) takeSamples(raster, this.#spacing, this.#samples);
  }

  #readAhead(): void {
    const { job } = this.#init;
    const { task } = this.#request;
    const { firstLevel } = job.stages[task.stage];
    const { size, blockSize } = job.levels[firstLevel];
    function* boxes(): Generator<Box> {
      for (const cell of blocksOf(job, task)) yield cellBox(cell, blockSize, size);
    }
    this.#ahead?.follow(chunksOfEach(this.#sourceOf(firstLevel), boxes(), boxOfSize(size)));
  }

  /** Has the fetchers read or compute what these boxes will need, as far as the cache can hold it until then. */
  #announce(source: VoxelSource, boxes: readonly Box[]): void {
    let roomBytes = this.#request.aheadBytes;
    const missing: Chunk[] = [];
    for (const box of this.#queue ? boxes : []) {
      for (const chunk of source.chunksFor(box)) {
        if (isFetchedRemotely(chunk.array)) continue;
        roomBytes -= bytesOfChunk(chunk);
        if (roomBytes < 0 || missing.length === 256) break;
        if (!this.#context.access.cache.has(chunk.array.id, chunk.index)) missing.push(chunk);
      }
    }
    this.#queue?.announce(missing);
  }

  #checkpoint(): void {
    if (this.#sharedProgress.isStopped) throw new Error("the job was stopped");
    if (checkpoints++ % CHECKPOINTS_PER_TRIM !== 0) return;
    trimHeap();
    this.#sharedProgress.reportBytes(heldBytes());
  }

  #removeStaleFiles(): Promise<void> {
    const { job, output } = this.#init;
    const written = new Set(this.#files.map(([key]) => key));
    const stale = [...filesOf(job, this.#request.task)].filter((key) => !written.has(key));
    return removeFiles(output, stale);
  }
}
