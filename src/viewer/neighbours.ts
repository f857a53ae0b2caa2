// Sorts views into groups so that neighbours fall into different ones. Each group gets a colour of its own, and where
// two views disagree, their colours come apart.

import { boundsOfView, type LiveView } from "../fusion/live/view-table.js";
import { type Box, intersect } from "../geometry/box.js";
import { SpatialIndex } from "../geometry/spatial-index.js";
import { perAxis, product } from "../geometry/vector.js";
import type { Grid } from "../output/volume/job.js";

/** Enough for a 3D mosaic, where eight tiles meet in a corner. */
export const GROUPS = 8;

function gridBoxOf(view: LiveView, { origin, step }: Grid): Box {
  const { low, high } = boundsOfView(view);
  // Rounding outwards makes neighbours of tiles that only abut.
  const min = perAxis((axis) => Math.floor((low[axis] - origin[axis]) / step[axis]));
  return { min, size: perAxis((axis) => Math.ceil((high[axis] - origin[axis]) / step[axis]) + 1 - min[axis]) };
}

/** Each view takes the first group of those with which it shares the fewest voxels. */
export function groupViews(views: readonly LiveView[], grid: Grid): Uint8Array {
  const items = views.map((view, index) => ({ index, box: gridBoxOf(view, grid) }));
  const tree = new SpatialIndex(items);
  const groups = new Uint8Array(views.length);
  for (const { index, box } of items) {
    const shared = new Array<number>(GROUPS).fill(0);
    for (const other of tree.search(box)) {
      if (other.index < index) shared[groups[other.index]] += product(intersect(box, other.box)?.size ?? [0, 0, 0]);
    }
    groups[index] = shared.indexOf(Math.min(...shared));
  }
  return groups;
}
