// The program of the workers that compare two views.

import { type Box, intersect, moveBox } from "../../geometry/box.js";
import { cellBoxes } from "../../geometry/cells.js";
import { product, scaleVector } from "../../geometry/vector.js";
import type { TaskFunction, TaskTools } from "../../jobs/workers/protocol.js";
import { joinCache } from "../../loader/cache/cache.js";
import { boxOfChunk, chunksUnder } from "../../loader/chunks/chunk.js";
import { readFloats } from "../../loader/read-box.js";
import { type Overlap, patchesOf, type Side } from "../../overlaps/patches.js";
import { trimHeap } from "../../runtime/garbage.js";
import { Scratch } from "../../storage/bytes/scratch.js";
import type { CellsTask, ComparisonTask } from "./comparer.js";
import { fitLine, type Line } from "./line-fit.js";
import { measureSharpness, type Sharpness } from "./sharpness.js";

async function compare(task: ComparisonTask, { cache }: TaskTools): Promise<Line | Sharpness> {
  const { kind, arrays, box, firstToSecond, areCoarse, ignoresZeros, usesFewPatches } = task;
  const sideOf = (i: number): Side => ({
    stored: arrays[i].computed?.inputs?.[0] ?? arrays[i],
    corrected: arrays[i],
    isCoarse: areCoarse[i],
  });
  const overlap: Overlap = { sides: [sideOf(0), sideOf(1)], firstToSecond, box };
  // For the line, a 0 is padding or a value that was cut off. For sharpness, it may be the dark around a sharp edge.
  const isLine = kind === "line";
  const sampling = { interpolates: isLine, dropsZeros: isLine || ignoresZeros, dropsSaturated: isLine };
  const patches = patchesOf({ cache: joinCache(cache) }, overlap, sampling);
  const isRounded = overlap.sides.some(({ stored }) => !stored.layout.dataType.startsWith("float"));
  const result = await (isLine ? fitLine(patches, box.size, { isRounded, usesFewPatches }) : measureSharpness(patches));
  trimHeap();
  return result;
}

const scratch = new Scratch();
const ROWS_AT_ONCE = 64;

async function cellMeans({ array, box, counts, ignoresZeros }: CellsTask, { cache }: TaskTools): Promise<number[]> {
  const [sums, voxels] = [new Float64Array(product(counts)), new Float64Array(product(counts))];
  const [width, height] = box.size;
  const columns = Int32Array.from({ length: width }, (_, x) => Math.floor((x * counts[0]) / width));
  for (const chunk of chunksUnder(array, box)) {
    const part = moveBox(intersect(boxOfChunk(chunk), box) as Box, scaleVector(box.min, -1));
    for (const { min, size } of cellBoxes(part, [part.size[0], ROWS_AT_ONCE, 1])) {
      scratch.reset();
      const values = await readFloats({ cache: joinCache(cache) }, array, moveBox({ min, size }, box.min), scratch);
      for (let y = 0, i = 0; y < size[1]; y++) {
        const row = Math.floor(((min[1] + y) * counts[1]) / height) * counts[0];
        for (let x = min[0]; x < min[0] + size[0]; x++, i++) {
          sums[row + columns[x]] += ignoresZeros && values[i] === 0 ? Number.NaN : values[i];
          voxels[row + columns[x]]++;
        }
      }
    }
    trimHeap();
  }
  return Array.from(sums, (sum, i) => sum / voxels[i]);
}

/** The patches of a thread share one buffer, so its comparisons take turns, even those of different datasets. */
let previous: Promise<unknown> = Promise.resolve();

export async function start(): Promise<TaskFunction<ComparisonTask | CellsTask, Line | Sharpness | number[]>> {
  return (task, tools) => {
    const result = previous.then(
      (): Promise<Line | Sharpness | number[]> =>
        task.kind === "cells" ? cellMeans(task, tools) : compare(task, tools),
    );
    previous = result.catch(() => {});
    return result;
  };
}
