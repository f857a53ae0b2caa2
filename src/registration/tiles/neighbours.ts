// Chooses the pairs of tiles that are compared.

import { groupBy } from "../../base/group-by.js";
import { clamp } from "../../base/math.js";
import { type Box, growBox, intersect } from "../../geometry/box.js";
import { SpatialIndex } from "../../geometry/spatial-index.js";
import { AXES, type Axis, perAxis, product, scaleVector, type Vec3, ZERO } from "../../geometry/vector.js";

/** The limit keeps the work linear where every tile overlaps every other. */
const MOST_NEIGHBOURS = 26;

/** Two tiles by their indices, the lower first. */
export interface TilePair {
  readonly from: number;
  readonly to: number;
  /** The axis along which they lie beside each other. */
  readonly axis: Axis;
  /** The voxels that they share. */
  readonly voxels: number;
}

interface Neighbour extends TilePair {
  readonly side: number;
  readonly isDiagonal: boolean;
}

export function keyOfPair({ from, to }: Pick<TilePair, "from" | "to">): string {
  return `${from},${to}`;
}

/** Pairs each tile with the neighbours that `choose` picks from all within the margin, which come largest first. */
function pairsWithin(
  boxes: readonly Box[],
  margin: Vec3,
  choose: (neighbours: Neighbour[]) => Neighbour[],
): TilePair[] {
  const index = new SpatialIndex(boxes.map((box, tile) => ({ box, tile })));
  const pairs = new Map<string, TilePair>();
  for (const [own, box] of boxes.entries()) {
    const grown = growBox(box, margin);
    const neighbours = index.search(grown).flatMap(({ box: other, tile }): Neighbour[] => {
      const shared = intersect(grown, other)?.size;
      if (
        tile === own ||
        !shared ||
        AXES.some((axis) => shared[axis] < Math.min(2, box.size[axis], other.size[axis]) - 0.5)
      )
        return [];
      const shares = perAxis((axis) => shared[axis] / Math.min(box.size[axis], other.size[axis]));
      const [axis, next] = AXES.toSorted((a, b) => shares[a] - shares[b]);
      const side = 2 * axis + Number(other.min[axis] > box.min[axis]);
      return [
        {
          from: Math.min(own, tile),
          to: Math.max(own, tile),
          axis,
          voxels: product(shared),
          side,
          isDiagonal: shares[next] < 0.4,
        },
      ];
    });
    for (const { side: _, isDiagonal: __, ...pair } of choose(neighbours.sort((a, b) => b.voxels - a.voxels)))
      pairs.set(keyOfPair(pair), pair);
  }
  return [...pairs.values()].sort((a, b) => a.from - b.from || a.to - b.to);
}

/** The pairs that share a side, or that would if the stage were a little off. Corners are too small for a wide search. */
export function sidePairsOf(boxes: readonly Box[], radius: Vec3): TilePair[] {
  return pairsWithin(boxes, scaleVector(radius, 0.25), (neighbours) => {
    const beside = neighbours.some(({ isDiagonal }) => !isDiagonal)
      ? neighbours.filter(({ isDiagonal }) => !isDiagonal)
      : neighbours;
    const sides = [...groupBy(beside, ({ side }) => side).values()];
    return sides.flatMap((some) => some.slice(0, 2).filter(({ voxels }) => voxels > 0.75 * some[0].voxels));
  });
}

export function overlappingPairsOf(boxes: readonly Box[]): TilePair[] {
  return pairsWithin(boxes, ZERO, (neighbours) => neighbours.slice(0, MOST_NEIGHBOURS));
}

/** How far the stage is first thought to be off between two tiles of this size. */
export function usualRadius(size: Vec3): Vec3 {
  return perAxis((axis) => Math.floor(Math.min(clamp(size[axis] / 8, 20, 100), size[axis] / 2)));
}

export function wideRadius(size: Vec3): Vec3 {
  return perAxis((axis) => Math.floor(Math.min(4 * usualRadius(size)[axis], size[axis] / 2)));
}

/** The same radius along every axis on which tiles of this size can move. */
export function evenRadius(size: Vec3, radius: number): Vec3 {
  return perAxis((axis) => Math.min(Math.ceil(radius), size[axis] - 1));
}
