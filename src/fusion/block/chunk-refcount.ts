// Counts the tasks that read a chunk, so that it can leave the cache after the last one. If it stayed, it would
// displace chunks that the next row of tasks needs, or take fresh pages from the system, which costs as much as fusing
// it.
import { type Affine, invert, transformBounds } from "../../geometry/affine.js";
import { boxOfSize, centresOf, intersect, overlaps } from "../../geometry/box.js";
import { cellsUnder } from "../../geometry/cells.js";
import { perAxis, product, type Vec3 } from "../../geometry/vector.js";
import { weighsContent } from "../../kernels/codes.js";
import { boxOfChunk, type Chunk, chunksUnder } from "../../loader/chunks/chunk.js";
import { type Job, volumeAt } from "../../output/volume/job.js";
import { StageTasks, type Task } from "../../output/volume/tasks.js";
import { windowsIn } from "../sampling/pieces.js";
import { storedPart } from "../sampling/window.js";
import type { Placement } from "../views/placement.js";

/** How far a task's window may reach past its positions: a voxel for interpolation, and more the more the view is turned. */
function reachOf(gridToView: Affine, taskSize: Vec3): Vec3 {
  return perAxis((axis) => {
    const spans = perAxis((i) => Math.abs(gridToView[4 * axis + i]) * taskSize[i]);
    return 1.001 + spans[0] + spans[1] + spans[2] - Math.max(...spans);
  });
}

/**
 * The chunks of a task, each with the number of tasks that read it in all. Where that number is too high, as for
 * turned views, the chunk just stays until the cache needs its room.
 */
export function* readersOfChunks(job: Job, task: Task, views: readonly Placement[]): Generator<[Chunk, number]> {
  // Content weights and warps read beyond the windows, and so does a projection.
  if (
    task.stage > 0 ||
    job.projection ||
    weighsContent(job.channels[volumeAt(job, task.volume).channel].fusion ?? job.fusion)
  )
    return;
  const { size, taskSize } = new StageTasks(job, 0, 0);
  for (const window of windowsIn(task.box, views)) {
    const { array, gridToView, box, warp } = window.view;
    const covered = warp ? undefined : intersect(box, boxOfSize(size));
    if (!covered) continue;
    const [viewToGrid, reach] = [invert(gridToView), reachOf(gridToView, taskSize)];
    for (const chunk of chunksUnder(array, storedPart(window))) {
      const voxels = centresOf(boxOfChunk(chunk));
      const near = { low: perAxis((a) => voxels.low[a] - reach[a]), high: perAxis((a) => voxels.high[a] + reach[a]) };
      const { low, high } = transformBounds(viewToGrid, near);
      const min = perAxis((a) => Math.ceil(low[a]));
      const reading = intersect({ min, size: perAxis((a) => Math.floor(high[a]) + 1 - min[a]) }, covered);
      if (reading && overlaps(reading, task.box)) yield [chunk, product(cellsUnder(reading, taskSize).size)];
    }
  }
}
