// Matches two lists of points: a consensus among look-alike constellations, and then all points that lie near each other.

import { mixBits } from "../../base/math.js";
import { type Affine, compose, IDENTITY, translation } from "../../geometry/affine.js";
import { linearPartOf } from "../../geometry/matrix.js";
import type { RegistrationModel } from "../../options/table.js";
import { countOf, distanceBetween, type Points, transformPoints } from "./cloud.js";
import { type Candidate, type DescriptorSettings, findCandidates } from "./descriptors.js";
import { decompose, distortionOf, fitTransform, pairErrors, pairMoments } from "./fit.js";
import { KdTree, Neighbours } from "./kd-tree.js";

/** Most views match by a sample of their points. All are looked up only if that fails. */
const [FIRST_QUERIES, MOST_CANDIDATES] = [1500, 4000];
/** One constellation gives the transform only roughly, so an error may grow by these shares of the distance from it. */
const SLACKS = [0.08, 0.04, 0.02, 0.01, 0];
/** Two constellations may agree by chance, and each of their points is then a candidate. */
const LEAST_CONSENSUS = 7;
/** The matches must be this many times those that a wrong transform finds. */
const ABOVE_CHANCE = 2.5;
const [TRIMMING_MEDIANS, LEAST_TOLERANCE, MOST_DISTORTION] = [3, 1, 1];

/** A point lies in the overlap if the other list has one within this many of the largest errors. */
const [OVERLAP_ERRORS, SURE_SHARE, THIN_SHARE, LEAST_TO_JUDGE] = [8, 0.25, 0.4, 40];

export interface PointMatchSettings {
  /** Without descriptors, the lists are taken to lie nearly right already. */
  readonly descriptors?: DescriptorSettings;
  /** The share of each list, from its beginning, that the descriptors are made of. */
  readonly describedShare?: number;
  readonly mayMirror?: boolean;
  readonly model: RegistrationModel;
  /** How far matched points may lie apart under the fitted transform. */
  readonly maxError: number;
  /** A smaller limit for all rounds after the first. */
  readonly lastError?: number;
  readonly leastInliers: number;
  /** The least share of the candidates that must agree. */
  readonly leastInlierRatio: number;
  /** The most trials of RANSAC, and the most rounds of matching near points. */
  readonly trials: number;
  readonly rounds: number;
}

export interface PointMatches {
  /** The number of points whose surroundings look alike. */
  readonly candidates: number;
  /** Index pairs. There are none if the lists do not match. */
  readonly pairs: readonly number[];
}

/** RANSAC with one constellation for a sample. The order of the trials is fixed, so the result is too. */
function findConsensus(
  first: Points,
  second: Points,
  candidates: readonly Candidate[],
  settings: PointMatchSettings,
  isMirrored: boolean,
): Affine | undefined {
  const { model, maxError, trials, leastInliers, leastInlierRatio, descriptors } = settings;
  const centres = Int32Array.from(candidates.flatMap((candidate) => candidate.slice(0, 2)));
  const agreeing = (m: Affine, seed: Candidate, slack: number): number[] => {
    const [errors, pairs] = [pairErrors(m, first, second, centres), [] as number[]];
    for (let i = 0; i < errors.length; i++) {
      if (errors[i] < maxError + slack * distanceBetween(first, seed[0], first, centres[2 * i]))
        pairs.push(centres[2 * i], centres[2 * i + 1]);
    }
    return pairs;
  };
  const seedModel = descriptors?.search === "rotation" && model !== "translation" ? "rigid" : "translation";
  const order = [...candidates.keys()].sort((a, b) => mixBits(a) - mixBits(b)).slice(0, trials);
  let best: { transform?: Affine; count: number } = {
    count: Math.max(Math.min(LEAST_CONSENSUS, leastInliers), Math.ceil(leastInlierRatio * candidates.length)) - 1,
  };
  for (const [trial, index] of order.entries()) {
    // By now some twenty members of any larger consensus would have been tried.
    if (best.transform && trial * best.count > 20 * candidates.length) break;
    const seed = candidates[index];
    let [transform, count] = [fitTransform(pairMoments(first, second, seed), seedModel, isMirrored), 0];
    for (const slack of SLACKS) {
      const pairs = agreeing(transform, seed, slack);
      count = pairs.length / 2;
      if (count <= best.count) break;
      transform = fitTransform(pairMoments(first, second, pairs), model, isMirrored);
    }
    if (count > best.count) best = { transform, count };
  }
  return best.transform;
}

/** Pairs each second point with the first point near it. A point with a rival that is almost as near stays alone. */
function nearPairs(tree: KdTree, moved: Points, tolerance: number): number[] {
  const [found, pairs] = [new Neighbours(2), [] as number[]];
  const [partners, squares] = [
    new Int32Array(tree.order.length).fill(-1),
    new Float64Array(tree.order.length).fill(Infinity),
  ];
  for (let b = 0; b < countOf(moved); b++) {
    tree.search(moved, b, found, tolerance);
    const a = found.indices[0];
    if (a < 0 || (found.indices[1] >= 0 && found.squares[1] < 2 * found.squares[0]) || found.squares[0] >= squares[a])
      continue;
    partners[a] = b;
    squares[a] = found.squares[0];
  }
  for (let a = 0; a < partners.length; a++) if (partners[a] >= 0) pairs.push(a, partners[a]);
  return pairs;
}

/**
 * A transform with a wrong mirror or z step is still right in one plane. Its matches are then a small share of the
 * points that it brings into the overlap, and lie in a far thinner layer than those. A few matches cannot show that they do not.
 */
function mayFitOnlyOnePlane(
  first: Points,
  tree: KdTree,
  moved: Points,
  pairs: readonly number[],
  maxError: number,
): boolean {
  const step = Math.ceil(countOf(moved) / FIRST_QUERIES);
  const [found, inOverlap] = [new Neighbours(1), [] as number[]];
  for (let b = 0; b < countOf(moved); b += step) {
    tree.search(moved, b, found, OVERLAP_ERRORS * maxError);
    if (found.indices[0] >= 0) inOverlap.push(found.indices[0], b);
  }
  if (pairs.length > SURE_SHARE * step * inOverlap.length) return false;
  if (pairs.length < 2 * LEAST_TO_JUDGE) return true;
  const [own, all] = [pairs, inOverlap].map((some) =>
    Math.sqrt(decompose(pairMoments(first, moved, some).spread).values[2] / some.length),
  );
  return own < THIN_SHARE * all;
}

/** Iterates closest points from a transform that is nearly right. It returns no pair if chance explains them. */
function refine(
  first: Points,
  second: Points,
  start: Affine,
  settings: PointMatchSettings,
  isMirrored: boolean,
): number[] {
  const { model, maxError, leastInliers, rounds } = settings;
  const tree = new KdTree(first, 3);
  let [transform, tolerance, pairs] = [start, maxError, [] as number[]];
  for (let round = 0, before = -1; round < rounds && Math.abs(pairs.length - before) > 0.001 * pairs.length; round++) {
    before = pairs.length;
    pairs = nearPairs(tree, transformPoints(transform, second), tolerance);
    if (pairs.length < 2 * Math.min(leastInliers, LEAST_CONSENSUS)) return [];
    transform = fitTransform(pairMoments(first, second, pairs), model, isMirrored);
    const errors = pairErrors(transform, first, second, pairs).sort();
    tolerance = Math.min(
      settings.lastError ?? maxError,
      Math.max(LEAST_TOLERANCE, TRIMMING_MEDIANS * errors[errors.length >> 1]),
    );
  }
  const astray = compose(translation([2 * tolerance, 2 * tolerance, 0]), transform);
  const byChance = nearPairs(tree, transformPoints(astray, second), tolerance);
  const isSound =
    pairs.length >= Math.max(2 * leastInliers, ABOVE_CHANCE * byChance.length) &&
    distortionOf(linearPartOf(transform)) < MOST_DISTORTION;
  return isSound && !mayFitOnlyOnePlane(first, tree, transformPoints(transform, second), pairs, maxError) ? pairs : [];
}

export function matchPoints(first: Points, second: Points, settings: PointMatchSettings): PointMatches {
  const { descriptors, describedShare = 1, mayMirror } = settings;
  if (!descriptors) {
    const pairs = refine(first, second, IDENTITY, settings, false);
    return { candidates: pairs.length / 2, pairs };
  }
  const [a, b] = [first, second].map((points) => points.subarray(0, 3 * Math.ceil(describedShare * countOf(points))));
  let candidates: Candidate[] = [];
  for (const queries of countOf(a) > FIRST_QUERIES ? [FIRST_QUERIES, 16 * FIRST_QUERIES] : [FIRST_QUERIES]) {
    candidates = findCandidates(a, b, descriptors, queries).slice(0, MOST_CANDIDATES);
    const [proper, mirrored = []] = (mayMirror ? [false, true] : [false]).map((isMirrored) => {
      const start = findConsensus(first, second, candidates, settings, isMirrored);
      return start ? refine(first, second, start, settings, isMirrored) : [];
    });
    // A layer of points fits as well with a mirror as without.
    const pairs = mirrored.length > 1.5 * proper.length ? mirrored : proper;
    if (pairs.length > 0) return { candidates: candidates.length, pairs };
  }
  return { candidates: candidates.length, pairs: [] };
}
