// A voxel source of one plane: the maximum, the mean or the minimum of another source along z.

import { asVoxels, DATA_TYPES, isFloat, type Voxels } from "../../base/data-type.js";
import type { Box } from "../../geometry/box.js";
import { cellBoxes, cellIndex } from "../../geometry/cells.js";
import { product, subtractVectors, type Vec3, withAxis } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { bytesOf, clear, type Raster } from "../../kernels/raster.js";
import type { Chunk } from "../../loader/chunks/chunk.js";
import { fusedBox, type Job, type Projection } from "../../output/volume/job.js";
import type { VoxelSource } from "./voxel-source.js";

/** The fused voxels are made in cells of this size, layer by layer, so that the chunks of a layer are used up together. */
const CELL: Vec3 = [128, 128, 32];
const PART: Vec3 = [1024, 1024, 1];

export function projectionBytes({ projection, dataType }: Job): number {
  return projection ? product(CELL) * DATA_TYPES[dataType].bytes + 8 * product(PART) : 0;
}

/** The boxes that are fused for a box of the output, in their order. */
export function* projectedCells(job: Pick<Job, "projection">, box: Box): Generator<Box> {
  if (!job.projection) return yield box;
  for (const part of cellBoxes(box, PART)) yield* cellBoxes(fusedBox(job, part), CELL);
}

type Fold = (into: Float64Array, at: number, voxels: Voxels, from: number, count: number) => void;

const FOLDS: Readonly<Record<Projection["kind"], { readonly start: number; readonly fold: Fold }>> = {
  max: {
    start: -Infinity,
    fold(into, at, voxels, from, count) {
      for (let i = 0; i < count; i++) if (voxels[from + i] > into[at + i]) into[at + i] = voxels[from + i];
    },
  },
  min: {
    start: Infinity,
    fold(into, at, voxels, from, count) {
      for (let i = 0; i < count; i++) if (voxels[from + i] < into[at + i]) into[at + i] = voxels[from + i];
    },
  },
  mean: {
    start: 0,
    fold(into, at, voxels, from, count) {
      for (let i = 0; i < count; i++) into[at + i] += voxels[from + i];
    },
  },
};

/** A thread works on one job all its life. */
let buffers: { readonly cell: number; readonly results: Float64Array } | undefined;

export class ProjectedVoxels implements VoxelSource {
  readonly #volume: VoxelSource;
  readonly #job: { readonly projection: Projection };

  constructor(volume: VoxelSource, projection: Projection) {
    this.#volume = volume;
    this.#job = { projection };
  }

  touches(box: Box): boolean {
    return this.#volume.touches(fusedBox(this.#job, box));
  }

  *chunksFor(box: Box): Generator<Chunk> {
    for (const cell of projectedCells(this.#job, box)) yield* this.#volume.chunksFor(cell);
  }

  async fill(box: Box, target: Raster): Promise<void> {
    for (const part of cellBoxes(box, PART)) await this.#fillPart(part, target);
  }

  async #fillPart(part: Box, target: Raster): Promise<void> {
    const [{ kind, depth }, { dataType }, [width, height]] = [this.#job.projection, target, part.size];
    const { start, fold } = FOLDS[kind];
    buffers ??= {
      cell: kernels().allocate(product(CELL) * DATA_TYPES[dataType].bytes + 16),
      results: new Float64Array(product(PART)),
    };
    const results = buffers.results.fill(start, 0, width * height);
    for (const box of projectedCells(this.#job, part)) {
      // Where there is nothing, one plane of zeros does as well as all.
      const isEmpty = !this.#volume.touches(box);
      const raster = {
        address: buffers.cell,
        box: isEmpty ? { ...box, size: withAxis(box.size, 2, 1) } : box,
        dataType,
      };
      if (isEmpty) clear(raster, raster.box);
      else await this.#volume.fill(box, raster);
      const [plane, { bytes }] = [box.size[0] * box.size[1], DATA_TYPES[dataType]];
      const hasKernel = kind !== "mean" && (dataType === "uint8" || dataType === "uint16");
      if (hasKernel)
        kernels().call.projectExtremes(raster.address, plane * bytes, raster.box.size[2], bytes, kind === "min");
      const [voxels, corner] = [
        asVoxels(bytesOf(raster), dataType).subarray(0, hasKernel ? plane : undefined),
        cellIndex(withAxis(subtractVectors(box.min, part.min), 2, 0), part.size),
      ];
      for (let from = 0, row = 0; from < voxels.length; from += box.size[0], row++)
        fold(results, corner + (row % box.size[1]) * width, voxels, from, box.size[0]);
    }
    const out = asVoxels(bytesOf(target), dataType);
    const finish = (value: number): number =>
      kind !== "mean" ? value : isFloat(dataType) ? value / depth : Math.round(value / depth);
    for (let y = 0; y < height; y++) {
      const at = cellIndex(subtractVectors(withAxis(part.min, 1, part.min[1] + y), target.box.min), target.box.size);
      for (let x = 0; x < width; x++) out[at + x] = finish(results[y * width + x]);
    }
  }
}
