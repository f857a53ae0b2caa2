// Fuses one chunk of a live source, on whichever thread serves the block queue.
import { perAxis } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { bytesOf, isZero } from "../../kernels/raster.js";
import { boxOfChunk, bytesOfChunk } from "../../loader/chunks/chunk.js";
import { dependsOnRemote, ReadAhead } from "../../loader/fetch/ahead.js";
import type { ComputeChunk } from "../../loader/fetch/compute.js";
import type { Grid } from "../../output/volume/job.js";
import { FusedVoxels, type Recipe } from "../block/fused.js";
import { chooseLevel, type Placement, type PlacingRules, place } from "../views/placement.js";
import { type LiveView, sizeOfView, type ViewTable, viewsWithin } from "./view-table.js";

/** One level of a live source. The frame and the blend range are the level's own. */
export interface LiveRecipe extends Recipe {
  readonly table: ViewTable;
  /** If given, only the views of this group are fused. */
  readonly group?: number;
  readonly frame: Pick<Grid, "origin" | "step">;
  readonly rules: PlacingRules;
  readonly finestOnly: boolean;
}

/** The part of the cache that one thread may fill with remote chunks ahead of need. */
const AHEAD_SHARE = 1 / 8;

let buffer = { address: 0, length: 0 };

/** The kernels' memory is never freed, so the buffer at least doubles when it grows. */
function addressFor(length: number): number {
  if (length > buffer.length) {
    const grown = Math.max(length, 2 * buffer.length);
    buffer = { address: kernels().allocate(grown), length: grown };
  }
  return buffer.address;
}

function placeView(view: LiveView, { frame, rules, finestOnly }: LiveRecipe): Placement {
  const { voxelToWorld, pyramid } = view;

  const level = pyramid[finestOnly ? view.finestLevel : chooseLevel(voxelToWorld, pyramid, frame)];
  return place({ ...view, size: sizeOfView(view), level }, frame, rules);
}

export const computeChunk: ComputeChunk = async (chunk, options, context) => {
  const recipe = options as LiveRecipe;
  const { origin, step } = recipe.frame;
  const box = boxOfChunk(chunk);
  // The bounds get a margin of one voxel. The placements then decide exactly.
  const bounds = {
    low: perAxis((axis) => origin[axis] + (box.min[axis] - 1) * step[axis]),
    high: perAxis((axis) => origin[axis] + (box.min[axis] + box.size[axis]) * step[axis]),
  };
  const placements = Array.from(viewsWithin(recipe.table, bounds, recipe.group), (view) => placeView(view, recipe));
  const hasLatency = placements.some(({ array }) => dependsOnRemote(array));
  const ahead = hasLatency
    ? new ReadAhead(context.access, AHEAD_SHARE * context.access.cache.capacityBytes)
    : undefined;
  const fused = new FusedVoxels(placements, recipe, { ...context, access: ahead?.access ?? context.access });
  if (!fused.touches(box)) return undefined;
  const raster = { address: addressFor(bytesOfChunk(chunk)), box, dataType: recipe.dataType };
  ahead?.follow([fused.chunksFor(box)]);
  await fused.fill(box, raster).finally(() => ahead?.stop());
  return isZero(raster) ? undefined : bytesOf(raster);
};
