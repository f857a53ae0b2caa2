// Computes one chunk of an averaged level: the mean of the data under each voxel.

import { asBuffer, asVoxels, DATA_TYPES, type Voxels } from "../../base/data-type.js";
import { type Box, intersect, scaleBox } from "../../geometry/box.js";
import { cellIndex } from "../../geometry/cells.js";
import { ONE, perAxis, product, sameVector } from "../../geometry/vector.js";
import { boxOfChunk, chunksUnder } from "../../loader/chunks/chunk.js";
import type { ComputeChunk } from "../../loader/fetch/compute.js";
import { copyBox, singleUseAccess, takeFloats } from "../../loader/read-box.js";
import { Scratch } from "../../storage/bytes/scratch.js";
import type { AveragingRecipe } from "./averaged.js";

const [results, parts] = [new Scratch(), new Scratch()];

interface Totals {
  readonly sums: Float64Array;
  readonly counts: Uint32Array;
}

/** Adds a row of voxels to the cells from `cell` on. The first cell takes `lead` voxels, and the others `step`. */
function addRow(
  voxels: Voxels,
  from: number,
  to: number,
  lead: number,
  step: number,
  cell: number,
  totals: Totals,
  skipped: number,
): void {
  for (let at = from, end = from + lead; at < to; end += step, cell++) {
    let [sum, count] = [0, 0];
    for (const stop = Math.min(end, to); at < stop; at++) {
      const value = voxels[at];
      if (Number.isNaN(value) || value === skipped) continue;
      sum += value;
      count++;
    }
    totals.sums[cell] += sum;
    totals.counts[cell] += count;
  }
}

/** The same for integers of up to 16 bits that all count, which need no test. */
function addWholeRow(
  voxels: Voxels,
  from: number,
  to: number,
  lead: number,
  step: number,
  cell: number,
  totals: Totals,
): void {
  for (let at = from, end = from + lead; at < to; end += step, cell++) {
    const stop = Math.min(end, to);
    let sum = 0;
    totals.counts[cell] += stop - at;
    for (; at + 3 < stop; at += 4) sum += voxels[at] + voxels[at + 1] + voxels[at + 2] + voxels[at + 3];
    for (; at < stop; at++) sum += voxels[at];
    totals.sums[cell] += sum;
  }
}

export const computeChunk: ComputeChunk = async (chunk, recipe, { access, checkpoint }) => {
  const { inputs: [finer] = [], factors: steps = ONE } = chunk.array.computed ?? {};
  const { ignoresZeros } = recipe as AveragingRecipe;
  const box = boxOfChunk(chunk);
  const [under, count] = [scaleBox(box, steps), product(box.size)];
  const { dataType } = finer.layout;
  const add = ignoresZeros || DATA_TYPES[dataType].bytes > 2 ? addRow : addWholeRow;
  results.reset();
  const totals = {
    sums: asVoxels(results.take(8 * count), "float64").fill(0) as Float64Array,
    counts: asVoxels(results.take(4 * count), "uint32").fill(0) as Uint32Array,
  };
  for (const stored of chunksUnder(finer, under)) {
    checkpoint();
    const part = intersect(boxOfChunk(stored), under) as Box;
    const isUsedOnce = sameVector(part.size, boxOfChunk(stored).size);
    parts.reset();
    const bytes = parts.take(product(part.size) * DATA_TYPES[dataType].bytes);
    await copyBox(isUsedOnce ? singleUseAccess(access, finer) : access, finer, part, () => bytes);
    const voxels = asVoxels(bytes, dataType);
    const [x0, y0, z0] = perAxis((axis) => part.min[axis] - under.min[axis]);
    const [width, height, depth] = part.size;
    for (let z = 0, at = 0; z < depth; z++) {
      for (let y = 0; y < height; y++, at += width) {
        const cell = cellIndex(
          [Math.floor(x0 / steps[0]), Math.floor((y0 + y) / steps[1]), Math.floor((z0 + z) / steps[2])],
          box.size,
        );
        add(voxels, at, at + width, steps[0] - (x0 % steps[0]), steps[0], cell, totals, ignoresZeros ? 0 : Number.NaN);
      }
    }
  }
  const means = takeFloats(results, count);
  for (let i = 0; i < count; i++)
    means[i] = totals.counts[i] === 0 && ignoresZeros ? 0 : totals.sums[i] / totals.counts[i];
  return asBuffer(means);
};
