// The program of the workers that compare two views.

import { trimHeap } from "../../base/garbage.js";
import type { TaskFunction, TaskTools } from "../../jobs/workers/protocol.js";
import { joinCache } from "../../loader/cache/cache.js";
import { type Overlap, patchesOf, type Side } from "../../overlaps/patches.js";
import type { ComparisonTask } from "./comparer.js";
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

/** The patches of a thread share one buffer, so its comparisons take turns, even those of different datasets. */
let previous: Promise<unknown> = Promise.resolve();

export async function start(): Promise<TaskFunction<ComparisonTask, Line | Sharpness>> {
  return (task, tools) => {
    const result = previous.then(() => compare(task, tools));
    previous = result.catch(() => {});
    return result;
  };
}
