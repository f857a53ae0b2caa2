import { DATA_TYPES } from "../../base/data-type.js";
import { boxOfSize, intersect } from "../../geometry/box.js";
import { perAxis, product, sameVector, type Vec3 } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { bytesOf, clear, halve, isZero, type Raster } from "../../kernels/raster.js";
import type { Job, Stage } from "../../output/volume/job.js";
import { reductionOf } from "../../output/volume/levels.js";
import { stepsBetween } from "../../output/volume/tasks.js";
import type { ArrayWriter } from "../../storage/formats/array-writer.js";

/** The bytes of each buffer that a thread needs to hold one block of every level of any stage. */
export function blockBufferBytes({ stages, levels, dataType }: Job): number[] {
  const [first, bytes] = [stages.map(({ firstLevel }) => firstLevel), DATA_TYPES[dataType].bytes];
  const sizes: number[] = [];
  for (const [level, { blockSize }] of levels.entries()) {
    const depth = level - (first.findLast((start) => start <= level) ?? 0);
    sizes[depth] = Math.max(sizes[depth] ?? 0, product(blockSize) * bytes);
  }
  return sizes;
}

/** A thread works on one job all its life. */
let buffers: number[] | undefined;

/** Stores the blocks of a task, and makes its higher levels from them while they are in memory. */
export class PyramidWriter {
  readonly #job: Job;
  readonly #stage: Stage;
  readonly #writers: readonly ArrayWriter[];
  /** For each higher level, the block that is being put together. */
  readonly #open: ({ cell: Vec3; raster: Raster } | undefined)[] = [];

  /** `writers` has one writer for each level of the stage. */
  constructor(job: Job, stage: Stage, writers: readonly ArrayWriter[]) {
    this.#job = job;
    this.#stage = stage;
    this.#writers = writers;
  }

  /** The buffer for a block, with the padding that its writer wants. */
  rasterFor(cell: Vec3, depth = 0): Raster {
    buffers ??= blockBufferBytes(this.#job).map((bytes) => kernels().allocate(bytes));
    const { blockSize } = this.#job.levels[this.#stage.firstLevel + depth];
    const box = { min: perAxis((axis) => cell[axis] * blockSize[axis]), size: this.#writers[depth].slabSize(cell) };
    return { address: buffers[depth], box, dataType: this.#job.dataType };
  }

  /** Takes a finished block. Blocks must come in the order of `blocksOf`; empty ones may be left out. */
  async add(cell: Vec3, raster: Raster, depth = 0): Promise<void> {
    if (isZero(raster)) return;
    if (depth + 1 < this.#writers.length) await this.#addToParent(cell, raster, depth + 1);
    const block = this.#writers[depth].begin(cell);
    await block.write(bytesOf(raster));
    await block.end();
  }

  async finish(): Promise<void> {
    for (let depth = 1; depth < this.#writers.length; depth++) await this.#close(depth);
  }

  async #addToParent(childCell: Vec3, child: Raster, depth: number): Promise<void> {
    const level = this.#stage.firstLevel + depth;
    const steps = stepsBetween(this.#job, level - 1, level);
    const { min, size } = child.box;
    const halved = { min: perAxis((a) => min[a] / steps[a]), size: perAxis((a) => Math.floor(size[a] / steps[a])) };
    const part = intersect(halved, boxOfSize(this.#job.levels[level].size));
    if (!part) return;
    const cell = perAxis((axis) => Math.floor(childCell[axis] / steps[axis]));
    let parent = this.#open[depth];
    if (!parent || !sameVector(parent.cell, cell)) {
      await this.#close(depth);
      parent = { cell, raster: this.rasterFor(cell, depth) };
      this.#open[depth] = parent;
      clear(parent.raster, parent.raster.box);
    }
    halve(child, steps, parent.raster, part, reductionOf(this.#job));
  }

  async #close(depth: number): Promise<void> {
    const block = this.#open[depth];
    this.#open[depth] = undefined;
    if (block) await this.add(block.cell, block.raster, depth);
  }
}
