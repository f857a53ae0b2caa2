// Fills a part of a region from whatever coarser levels the cache holds, by the nearest voxel.
import { asVoxels, type Voxels } from "../base/data-type.js";
import { type Box, intersect } from "../geometry/box.js";
import { AXES, perAxis } from "../geometry/vector.js";
import type { SharedCache } from "./cache/cache.js";
import { boxOfChunk, chunksUnder } from "./chunks/chunk.js";
import { copyChunk, type Region } from "./chunks/region.js";
import type { ViewLevel } from "./pyramids.js";
import { allocateRegion } from "./source.js";

/** For each axis, the coarse coordinate of each voxel of a fine box. They never decrease. */
type Nearest = readonly (readonly number[])[];

function nearestOf({ min, size }: Box, fine: ViewLevel, coarse: ViewLevel): Nearest {
  return AXES.map((axis) => {
    const [ratio, last] = [fine.factors[axis] / coarse.factors[axis], coarse.array.layout.size[axis] - 1];
    const coordinates: number[] = [];
    for (let i = 0; i < size[axis]; i++) coordinates.push(Math.min(last, Math.floor((min[axis] + i + 0.5) * ratio)));
    return coordinates;
  });
}

/** The voxels of `box` whose nearest coarse voxel lies in `coarse`. */
function boxUnder(coarse: Box, box: Box, nearest: Nearest): Box | undefined {
  const countBelow = (axis: number, limit: number): number => nearest[axis].findLastIndex((at) => at < limit) + 1;
  const from = perAxis((axis) => countBelow(axis, coarse.min[axis]));
  const size = perAxis((axis) => countBelow(axis, coarse.min[axis] + coarse.size[axis]) - from[axis]);
  return size.includes(0) ? undefined : { min: perAxis((axis) => box.min[axis] + from[axis]), size };
}

function enlarge(source: Voxels, from: Box, [xs, ys, zs]: Nearest, box: Box, target: Voxels, into: Box): void {
  const columns = Int32Array.from(xs, (x) => x - from.min[0]);
  const { length } = columns;
  const first = perAxis((axis) => box.min[axis] - into.min[axis]);
  for (let z = 0; z < zs.length; z++) {
    for (let y = 0; y < ys.length; y++) {
      const at = first[0] + into.size[0] * (first[1] + y + into.size[1] * (first[2] + z));
      const row = from.size[0] * (ys[y] - from.min[1] + from.size[1] * (zs[z] - from.min[2]));
      if (y > 0 && ys[y] === ys[y - 1] && length > 16)
        target.copyWithin(at, at - into.size[0], at - into.size[0] + length);
      else for (let x = 0; x < length; x++) target[at + x] = source[row + columns[x]];
    }
  }
}

/** `box` and the region are on the level `fine`. Each voxel comes from the first of `coarser` that the cache has. */
export function coarseFallback(
  cache: SharedCache,
  fine: ViewLevel,
  coarser: readonly ViewLevel[],
  box: Box,
  region: Region,
): void {
  if (coarser.length === 0) return;
  const [level, ...rest] = coarser;
  const { dataType } = level.array.layout;
  const nearest = nearestOf(box, fine, level);
  const min = perAxis((axis) => nearest[axis][0]);
  const wanted = { min, size: perAxis((axis) => nearest[axis][box.size[axis] - 1] + 1 - min[axis]) };
  for (const chunk of chunksUnder(level.array, wanted)) {
    const common = intersect(boxOfChunk(chunk), wanted);
    const part = common && boxUnder(common, box, nearest);
    if (!part) continue;
    const isCached = cache.tryUse(level.array.id, chunk.index, (bytes) => {
      const copy = allocateRegion(common, dataType);
      copyChunk(chunk, bytes, common, copy);
      const [source, target] = [asVoxels(copy.bytes, dataType), asVoxels(region.bytes, dataType)];
      enlarge(source, common, nearestOf(part, fine, level), part, target, region.box);
    });
    if (!isCached) coarseFallback(cache, fine, rest, part, region);
  }
}
