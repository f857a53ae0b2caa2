// Matches groups of views by their points. Where they do not connect, it tries harder, and then other z steps.

import { groupBy } from "../../base/group-by.js";
import { spreadSample, sumOf } from "../../base/math.js";
import { type Affine, compose, invert, scaling } from "../../geometry/affine.js";
import { linearPartOf } from "../../geometry/matrix.js";
import { countOf, type Points, transformPoints } from "../points/cloud.js";
import { distortionOf } from "../points/fit.js";
import { type PointLink, pointLinkOf } from "../points/graph.js";
import type { PointMatches, PointMatchSettings } from "../points/match-points.js";
import { componentsOf } from "../solve/robust.js";
import type { Measurer } from "../tiles/measurer.js";

/** Constellations still match if the z step is 6% off, so steps of 12% miss none. They go up to eight times either way. */
const Z_SCALES = Array.from({ length: 36 }, (_, i) => 1.12 ** ((1 + (i >> 1)) * (i % 2 === 0 ? 1 : -1)));
/** A z step that is off by less is left to the affine model. */
const LEAST_Z_ERROR = 0.03;
/** A z step is tried on a few pairs, and only one that fits them on all. */
const [TRIED_PAIRS, TRIED_POINTS, FULL_ATTEMPTS, JUDGED_LINKS] = [3, 3000, 6, 64];

/** Views that move together. Lengths are in the finest side of a voxel. */
export interface PointNode {
  readonly points: Points;
  /** The transform of its first view, whose third column is the z step. */
  readonly frame: Affine;
}

export interface NodePair {
  readonly from: number;
  readonly to: number;
}

export interface Connection {
  /** The true z step over the stated one. */
  readonly zScale: number;
  /** There is one for each pair. */
  readonly matches: readonly PointMatches[];
}

export function nearMatching(maxError: number): PointMatchSettings {
  return { model: "affine", maxError, leastInliers: 10, leastInlierRatio: 0, trials: 1000, rounds: 10 };
}

export function rotatedMatching(maxError: number, redundancy: number, describedShare = 1): PointMatchSettings {
  return {
    ...nearMatching(maxError),
    mayMirror: true,
    describedShare,
    descriptors: { search: "rotation", neighbours: 3, redundancy, significance: 2 },
  };
}

/** The transform of the world that scales a node's z step. */
export function zStretchOf({ frame }: PointNode, zScale: number): Affine {
  return compose(frame, compose(scaling([1, 1, zScale]), invert(frame)));
}

export function pointLinksOf(
  clouds: readonly Points[],
  pairs: readonly NodePair[],
  matches: readonly PointMatches[],
): PointLink[] {
  return pairs.flatMap(({ from, to }, i) =>
    matches[i].pairs.length > 0 ? [pointLinkOf(from, to, clouds[from], clouds[to], matches[i].pairs)] : [],
  );
}

/** The indices of the pairs whose nodes no chain of matches joins. */
export function openPairsOf(count: number, pairs: readonly NodePair[], matches: readonly PointMatches[]): number[] {
  const components = componentsOf(
    count,
    pairs.filter((_, i) => matches[i].pairs.length > 0),
  );
  return [...pairs.keys()].filter((i) => components[pairs[i].from] !== components[pairs[i].to]);
}

/** The scale of z at which the links are most nearly rigid, if that explains most of their distortion. */
function fitZScale(
  nodes: readonly PointNode[],
  pairs: readonly NodePair[],
  matches: readonly PointMatches[],
  near: number,
): number {
  // A fit leans towards a rigid one, so it is made where the views are nearly that.
  const links = pointLinksOf(
    nodes.map((node) => transformPoints(zStretchOf(node, near), node.points)),
    pairs,
    matches,
  );
  const judged = spreadSample(links, JUDGED_LINKS);
  const distortionAt = (scale: number): number =>
    sumOf(judged, ({ from, to, transform }) =>
      distortionOf(
        linearPartOf(
          compose(zStretchOf(nodes[from], scale / near), compose(transform, zStretchOf(nodes[to], near / scale))),
        ),
      ),
    );
  const bestAround = (middle: number, step: number, reach: number): { scale: number; distortion: number } =>
    Array.from({ length: 2 * reach + 1 }, (_, i) => middle * step ** (i - reach))
      .map((scale) => ({ scale, distortion: distortionAt(scale) }))
      .reduce((least, each) => (each.distortion < least.distortion ? each : least));
  const best = bestAround(bestAround(1, 1.03, 75).scale, 1.002, 15);
  const stated = distortionAt(1);
  // Opposite views fit at any scale.
  const isClear =
    Math.abs(best.scale - 1) > LEAST_Z_ERROR &&
    best.distortion < stated / 4 &&
    stated > LEAST_Z_ERROR ** 2 * judged.length;
  return isClear ? best.scale : 1;
}

export async function connectNodes(
  nodes: readonly PointNode[],
  pairs: readonly NodePair[],
  { maxError, mayScale }: { readonly maxError: number; readonly mayScale: boolean },
  measurer: Measurer,
): Promise<Connection> {
  const cloudOf = (node: number, zScale: number): Points =>
    zScale === 1 ? nodes[node].points : transformPoints(zStretchOf(nodes[node], zScale), nodes[node].points);
  const match = (
    { from, to }: NodePair,
    zScale: number,
    settings: PointMatchSettings,
    most = Infinity,
  ): Promise<PointMatches> => {
    const [first, second] = [from, to].map((node) => cloudOf(node, zScale).slice(0, 3 * most));
    return measurer.matchPoints(first, second, settings);
  };
  const matchAll = async (zScale: number): Promise<PointMatches[]> => {
    const matches = await measurer.map(pairs, (pair) => match(pair, zScale, rotatedMatching(maxError, 1)));
    // More neighbours help where each view lacks many points, and the strongest points where many are spurious.
    for (const share of [1, 0.25]) {
      await measurer.map(openPairsOf(nodes.length, pairs, matches), async (i) => {
        const most = Math.max(countOf(nodes[pairs[i].from].points), countOf(nodes[pairs[i].to].points));
        const again = await match(
          pairs[i],
          zScale,
          rotatedMatching(maxError, 3, Math.min(share, (4 * TRIED_POINTS * share) / most)),
        );
        if (again.pairs.length > 0) matches[i] = again;
      });
    }
    return matches;
  };
  let [roughScale, matches] = [1, await matchAll(1)];
  if (!mayScale) return { zScale: 1, matches };
  const open = openPairsOf(nodes.length, pairs, matches);
  // Pairs of many points have the best chance.
  const fewestOf = (i: number): number =>
    Math.min(nodes[pairs[i].from].points.length, nodes[pairs[i].to].points.length);
  const tried = [
    ...groupBy(
      open.toSorted((a, b) => fewestOf(b) - fewestOf(a)),
      (i) => pairs[i].to,
    ).values(),
  ]
    .slice(0, TRIED_PAIRS)
    .map(([i]) => pairs[i]);
  for (
    let step = 0, fewest = open.length, attempts = 0;
    fewest > 0 && step < Z_SCALES.length && attempts < FULL_ATTEMPTS;
    step++
  ) {
    const scale = Z_SCALES[step];
    const found = await measurer.map(tried, (pair) => match(pair, scale, rotatedMatching(maxError, 2), TRIED_POINTS));
    const better = found.some((each) => each.pairs.length > 0) ? fitZScale(nodes, tried, found, scale) : 1;
    if (better === 1) continue;
    const again = await matchAll(better);
    const left = openPairsOf(nodes.length, pairs, again).length;
    if (left < fewest) [roughScale, matches, fewest] = [better, again, left];
    attempts++;
  }
  const zScale = fitZScale(nodes, pairs, matches, roughScale);
  // Views may also match by luck under a z step that is far off, but then by few points.
  if (Math.abs(zScale / roughScale - 1) < LEAST_Z_ERROR) return { zScale, matches };
  const closer = await matchAll(zScale);
  const isBetter = openPairsOf(nodes.length, pairs, closer).length <= openPairsOf(nodes.length, pairs, matches).length;
  return isBetter ? { zScale: fitZScale(nodes, pairs, closer, zScale), matches: closer } : { zScale, matches };
}
