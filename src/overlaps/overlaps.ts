// Finds which views overlap, and where.

import { groupBy } from "../base/group-by.js";
import { type Affine, columnLengths, compose, invert, transformBounds, transformPoint } from "../geometry/affine.js";
import { type Bounds, type Box, boxOfSize, intersect } from "../geometry/box.js";
import { SpatialIndex } from "../geometry/spatial-index.js";
import { perAxis, product, type Vec3 } from "../geometry/vector.js";
import { type SizedView, viewKey } from "../loader/catalog/catalog.js";

/** Two illuminations coincide if each covers this much of the other. */
const COINCIDING_SHARE = 0.75;

function boundsOf(toSpace: Affine, size: Vec3): Bounds {
  return transformBounds(toSpace, { low: [-0.5, -0.5, -0.5], high: perAxis((axis) => size[axis] - 0.5) });
}

/** The voxels of an array whose centres lie within the bounds of another array, which `otherToOwn` places. */
export function coveredBox(size: Vec3, otherSize: Vec3, otherToOwn: Affine): Box | undefined {
  const { low, high } = boundsOf(otherToOwn, otherSize);
  const min = perAxis((axis) => Math.ceil(low[axis]) + 0);
  return intersect({ min, size: perAxis((axis) => Math.ceil(high[axis]) - min[axis]) }, boxOfSize(size));
}

/** The part of a view that another one covers, from 0 to 1. It is too large where they are turned against each other. */
export function coveredShare(view: SizedView, other: SizedView): number {
  const box = coveredBox(view.size, other.size, compose(invert(view.voxelToWorld), other.voxelToWorld));
  return box ? product(box.size) / product(view.size) : 0;
}

/** The views of each channel and time point, in their order. */
export function volumesOf<T extends SizedView>(views: readonly T[]): T[][] {
  return [...groupBy(views, ({ timepoint, setup }) => viewKey(timepoint, setup.channel)).values()];
}

/** Returns a function that finds the other views that may overlap a given one. */
export function neighbourFinder<T extends SizedView>(views: readonly T[]): (view: T) => T[] {
  const boxOf = ({ voxelToWorld, size }: T): Box => {
    const { low, high } = boundsOf(voxelToWorld, size);
    return { min: low, size: perAxis((axis) => high[axis] - low[axis]) };
  };
  const index = new SpatialIndex(views.map((view) => ({ view, box: boxOf(view) })));
  return (own) => index.search(boxOf(own)).flatMap(({ view }) => (view === own ? [] : [view]));
}

/**
 * The groups of views that show the same place from the same angle, in one channel and time point, under different
 * illuminations; each group by rising illumination. Place decides and not the tile's id, which writers count differently.
 */
export function coincidingViews<T extends SizedView>(views: readonly T[]): T[][] {
  if (views.every(({ setup }) => setup.illumination === views[0].setup.illumination)) return [];
  return volumesOf(views).flatMap((volume) => {
    const sorted = volume.toSorted((a, b) => a.setup.illumination - b.setup.illumination);
    const neighboursOf = neighbourFinder(sorted);
    const taken = new Set<T>();
    return sorted.flatMap((lead) => {
      if (taken.has(lead)) return [];
      const rivals = new Map<number, { view: T; share: number }>();
      for (const view of neighboursOf(lead)) {
        const { angle, illumination } = view.setup;
        if (taken.has(view) || angle !== lead.setup.angle || illumination <= lead.setup.illumination) continue;
        const share = Math.min(coveredShare(lead, view), coveredShare(view, lead));
        if (share >= COINCIDING_SHARE && share > (rivals.get(illumination)?.share ?? 0))
          rivals.set(illumination, { view, share });
      }
      const group = [lead, ...Array.from(rivals.values(), ({ view }) => view)];
      for (const view of group) taken.add(view);
      return group.length > 1 ? [group] : [];
    });
  });
}

/**
 * A tile of a 3D mosaic has at most this many neighbours. The limit keeps the work linear where every view overlaps
 * every other.
 */
const MOST_NEIGHBOURS = 26;

/**
 * Pairs each view with the neighbours that cover most of it. Each pair comes once, with the view that has the smaller
 * voxels first.
 */
export function* pairsOf(views: readonly SizedView[]): Generator<readonly [SizedView, SizedView]> {
  const neighboursOf = neighbourFinder(views);
  const voxelOf = ({ voxelToWorld }: SizedView): number => product(columnLengths(voxelToWorld));
  /** For each view to come, those that have been paired with it. */
  const paired = new Map<SizedView, SizedView[]>(views.map((view) => [view, []]));
  for (const view of views) {
    const done = new Set(paired.get(view));
    paired.delete(view);
    const nearest = neighboursOf(view)
      .map((other) => ({ other, share: coveredShare(view, other) }))
      .sort((a, b) => b.share - a.share)
      .slice(0, MOST_NEIGHBOURS);
    for (const { other, share } of nearest) {
      if (share === 0 || done.has(other)) continue;
      paired.get(other)?.push(view);
      yield voxelOf(view) <= 1.01 * voxelOf(other) ? [view, other] : [other, view];
    }
  }
}

/** Returns whether any of the views covers a point of the world. */
export function coverageBy(views: readonly SizedView[]): (point: Vec3) => boolean {
  const inverses = views.map(({ voxelToWorld }) => invert(voxelToWorld));
  return (point) =>
    views.some(({ size }, i) =>
      transformPoint(inverses[i], point).every((at, axis) => at >= -0.5 && at <= size[axis] - 0.5),
    );
}
