// The voxel sources for coarser levels: a level that is stored already, and any source at half its size.
import { DATA_TYPES } from "../../base/data-type.js";
import { KIB } from "../../base/format.js";
import { type Box, scaleBox, split } from "../../geometry/box.js";
import { type Axis, product, type Vec3 } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { bytesOf, clear, halve, type Raster, type Reduction } from "../../kernels/raster.js";
import { type ArrayRef, type Chunk, chunksUnder } from "../../loader/chunks/chunk.js";
import { copyChunk } from "../../loader/chunks/region.js";
import { useChunk } from "../../loader/fetch/access.js";
import type { FusionContext } from "../sampling/window.js";
import type { VoxelSource } from "./voxel-source.js";

/** The buffer for the finer voxels, one for each level of nesting. */
export const FINER_BYTES = 512 * KIB;
const finerBuffers: number[] = [];

export class StoredVoxels implements VoxelSource {
  readonly #array: ArrayRef;
  readonly #context: FusionContext;

  constructor(array: ArrayRef, context: FusionContext) {
    this.#array = array;
    this.#context = context;
  }

  touches(): boolean {
    return true;
  }

  chunksFor(box: Box): Iterable<Chunk> {
    return chunksUnder(this.#array, box);
  }

  async fill(box: Box, target: Raster): Promise<void> {
    for (const chunk of this.chunksFor(box)) {
      this.#context.checkpoint();
      await useChunk(this.#context.access, chunk, (bytes) =>
        copyChunk(chunk, bytes, box, { box: target.box, bytes: bytesOf(target) }),
      );
    }
  }
}

export class HalvedVoxels implements VoxelSource {
  readonly #finer: VoxelSource;
  readonly #steps: Vec3;
  readonly #grain: Vec3;
  readonly #reduction: Reduction;
  readonly #depth: number;

  /** `grain` is the size in which the finer source prefers to be read. */
  constructor(finer: VoxelSource, steps: Vec3, grain: Vec3, reduction: Reduction) {
    this.#finer = finer;
    this.#steps = steps;
    this.#grain = grain;
    this.#reduction = reduction;
    this.#depth = finer instanceof HalvedVoxels ? finer.#depth + 1 : 0;
  }

  touches(box: Box): boolean {
    return this.#finer.touches(scaleBox(box, this.#steps));
  }

  chunksFor(box: Box): Iterable<Chunk> {
    return this.#finer.chunksFor(scaleBox(box, this.#steps));
  }

  async fill(box: Box, target: Raster): Promise<void> {
    if (!this.touches(box)) return clear(target, box);
    const finerBox = scaleBox(box, this.#steps);
    if (product(finerBox.size) * DATA_TYPES[target.dataType].bytes > FINER_BYTES) {
      for (const half of this.#halves(box)) await this.fill(half, target);
      return;
    }
    finerBuffers[this.#depth] ??= kernels().allocate(FINER_BYTES);
    const finer = { address: finerBuffers[this.#depth], box: finerBox, dataType: target.dataType };
    await this.#finer.fill(finerBox, finer);
    halve(finer, this.#steps, target, box, this.#reduction);
  }

  /** Cuts between grains while the box spans several, so that each is used up before the next; then across planes. */
  #halves(box: Box): Box[] {
    const grains = box.size.map((extent, axis) => Math.ceil((extent * this.#steps[axis]) / this.#grain[axis]));
    const most = Math.max(...grains.filter((_, axis) => box.size[axis] > 1));
    const axis = box.size.findLastIndex((extent, a) => extent > 1 && grains[a] === most) as Axis;
    const length = most > 1 ? Math.floor(((most >> 1) * this.#grain[axis]) / this.#steps[axis]) : 0;
    return split(box, axis, length || box.size[axis] >> 1);
  }
}
