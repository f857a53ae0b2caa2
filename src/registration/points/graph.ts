// Solves the transforms of all views together from their matched points. The points of a link are replaced by six that
// have the same mean and covariance. That leaves the least squares as they are, and makes their cost independent of the points.

import { groupBy } from "../../base/group-by.js";
import { median, rootMeanSquare, sumOf } from "../../base/math.js";
import { type Affine, compose, IDENTITY, invert, transformPoint } from "../../geometry/affine.js";
import {
  affineOf,
  applyMatrix,
  determinantOf,
  IDENTITY_MATRIX,
  linearPartOf,
  scaleMatrix,
} from "../../geometry/matrix.js";
import { AXES, addVectors, meanVector, perAxis, subtractVectors, type Vec3, ZERO } from "../../geometry/vector.js";
import type { RegistrationModel } from "../../options/table.js";
import { type MovingNode, type Observation, solveDisplacements } from "../../overlaps/displacements.js";
import { correctionOf, modesOf } from "../solve/models.js";
import { componentsOf } from "../solve/robust.js";
import type { IndexPairs, Points } from "./cloud.js";
import { decompose, fitTransform, nearestRotation, pairErrors, pairMoments } from "./fit.js";

const [FIXED_TIE, LOOSE_TIE, LEAST_SCATTER] = [1e14, 1e-9, 0.05];
/** Turns are solved as if they were small, so each round leaves the square of the last one's error. */
const ROUNDS = 3;
/** A model is enough if it leaves at most this many times the misfit that noise explains, or only a negligible one. */
const [NOISE_ALLOWANCE, NEGLIGIBLE_MISFIT] = [3, 0.02];
const PARAMETERS = { translation: 3, rigid: 6, affine: 12 };

export interface PointLink {
  readonly from: number;
  readonly to: number;
  readonly inliers: number;
  /** The affine transform that brings the points of `to` onto those of `from`, and the RMS distance that it leaves. */
  readonly transform: Affine;
  readonly scatter: number;
  /** The points of `to` that stand for all. */
  readonly anchors: readonly Vec3[];
  /** The inverse variance of the link's mean, along one axis. */
  readonly weight: number;
}

export interface GraphSettings {
  readonly model: RegistrationModel;
  /** These nodes stay. In a group without any, the first does. */
  readonly fixed?: readonly number[];
  /** How many times more firmly than usual a view keeps its shape where the points say little. */
  readonly stiffness?: number;
}

export interface GraphSolution {
  readonly model: RegistrationModel;
  readonly corrections: readonly Affine[];
  readonly links: readonly PointLink[];
  /** For each link, the RMS distance that the solution adds to its scatter. */
  readonly misfits: readonly number[];
}

export function pointLinkOf(
  from: number,
  to: number,
  first: Points,
  second: Points,
  pairs: IndexPairs,
  importance = 1,
): PointLink {
  const [moments, inliers] = [pairMoments(first, second, pairs), pairs.length / 2];
  const proper = fitTransform(moments, "affine");
  const transform = determinantOf(linearPartOf(proper)) < 0 ? fitTransform(moments, "affine", true) : proper;
  const scatter = rootMeanSquare(pairErrors(transform, first, second, pairs));
  const { left, values } = decompose(moments.spread);
  const anchors = AXES.flatMap((k) =>
    [-1, 1].map((sign) =>
      addVectors(
        moments.secondMean,
        perAxis((axis) => sign * Math.sqrt((3 * values[k]) / inliers) * left[3 * axis + k]),
      ),
    ),
  );
  // A few points are fitted closely whatever their errors are.
  const variance = (Math.max(scatter, LEAST_SCATTER) ** 2 + 4 / inliers ** 2) / 3;
  return { from, to, inliers, transform, scatter, anchors, weight: (importance * inliers) / variance };
}

/** The RMS distance of a link's points under a solution. */
export function pointResidualOf({ links, misfits }: GraphSolution, index: number): number {
  return Math.hypot(links[index].scatter, misfits[index]);
}

function rigidPartOf({ transform, anchors }: PointLink): Affine {
  const [turn, centre] = [nearestRotation(linearPartOf(transform)), meanVector(anchors)];
  return affineOf(turn, subtractVectors(transformPoint(transform, centre), applyMatrix(turn, centre)));
}

/** Places each node rigidly by the strongest link to those that are placed, so that what is left to solve is small. */
function placeAlongTree(count: number, links: readonly PointLink[], fixed: ReadonlySet<number>): Affine[] {
  const placed = Array.from({ length: count }, (_, node) => (fixed.has(node) ? IDENTITY : undefined));
  const linksAt = groupBy(
    links.flatMap((link) => [link.from, link.to].map((node) => ({ node, link }))),
    ({ node }) => node,
  );
  const around = (node: number): PointLink[] => linksAt.get(node)?.map(({ link }) => link) ?? [];
  for (const root of fixed) {
    for (let open = around(root); ; ) {
      open = open.filter(({ from, to }) => !placed[from] || !placed[to]);
      if (open.length === 0) break;
      const link = open.reduce((best, each) => (each.inliers > best.inliers ? each : best));
      const [known, next, step] = placed[link.from]
        ? [link.from, link.to, rigidPartOf(link)]
        : [link.to, link.from, invert(rigidPartOf(link))];
      placed[next] = compose(placed[known] ?? IDENTITY, step);
      open.push(...around(next));
    }
  }
  return placed.map((transform) => transform ?? IDENTITY);
}

function observationsOf(
  { from, to, transform, anchors, weight }: PointLink,
  corrections: readonly Affine[],
): Observation[] {
  return anchors.map((anchor) => {
    const [a, b] = [
      transformPoint(corrections[from], transformPoint(transform, anchor)),
      transformPoint(corrections[to], anchor),
    ];
    return {
      from,
      to,
      point: meanVector([a, b]),
      shift: subtractVectors(a, b),
      weight: scaleMatrix(IDENTITY_MATRIX, weight / anchors.length),
    };
  });
}

/** One node of each group stays as it is, so the specimen can neither shrink nor shear. */
export function solvePointLinks(
  count: number,
  links: readonly PointLink[],
  { model, fixed = [], stiffness = 1 }: GraphSettings,
): GraphSolution {
  const components = componentsOf(count, links);
  const held = new Set(fixed.map((node) => components[node]));
  const firsts = Array.from(groupBy(components.keys(), (node) => components[node]).values(), ([node]) => node);
  const staying = new Set([...fixed, ...firsts.filter((node) => !held.has(components[node]))]);
  const modes = modesOf(model, IDENTITY_MATRIX, false).map(({ matrix, weight }) => ({
    matrix,
    weight: weight * stiffness,
  }));
  let corrections =
    model === "translation" ? Array.from({ length: count }, () => IDENTITY) : placeAlongTree(count, links, staying);
  for (let round = 0; round < (model === "translation" ? 1 : ROUNDS); round++) {
    const observations = links.flatMap((link) => observationsOf(link, corrections));
    const seen = corrections.map((): Vec3[] => []);
    for (const { from, to, point } of observations) for (const node of [from, to]) seen[node].push(point);
    const nodes = seen.map((points, node): MovingNode => {
      const isStiff = staying.has(node);
      return {
        centre: points.length > 0 ? meanVector(points) : ZERO,
        expected: ZERO,
        tie: isStiff ? FIXED_TIE : LOOSE_TIE,
        isStiff,
      };
    });
    const moves = solveDisplacements(nodes, observations, modes, 1e-7);
    corrections = corrections.map((before, node) =>
      staying.has(node) ? before : compose(correctionOf(moves[node], nodes[node].centre, IDENTITY_MATRIX), before),
    );
  }
  const misfits = links.map(
    (link) =>
      Math.hypot(...observationsOf(link, corrections).flatMap(({ shift }) => shift)) / Math.sqrt(link.anchors.length),
  );
  return { model, corrections, links, misfits };
}

/** Drops the links that the others contradict, the worst first. `limitOf` gives the largest misfit that may stay. */
export function solveWithoutOutliers(
  count: number,
  links: readonly PointLink[],
  settings: GraphSettings,
  limitOf: (typicalResidual: number) => number,
): GraphSolution {
  for (let kept = links; ; ) {
    const solution = solvePointLinks(count, kept, settings);
    const limit = limitOf(median(kept.map((_, i) => pointResidualOf(solution, i))));
    const worst = solution.misfits.reduce((most, misfit) => Math.max(most, misfit), 0);
    const groups = new Set(componentsOf(count, kept)).size;
    const rest = kept.filter((_, i) => solution.misfits[i] < worst);
    // Nothing contradicts a link that is the only way between two groups.
    if (!(worst > limit) || new Set(componentsOf(count, rest)).size > groups) return solution;
    kept = rest;
  }
}

/** The simplest model that fits the links about as well as `affine`, the affine solution, does. */
export function simplestSolution(affine: GraphSolution, fixed?: readonly number[]): GraphSolution {
  const { links, corrections } = affine;
  const costOf = ({ misfits }: GraphSolution): number => sumOf(links.keys(), (i) => links[i].weight * misfits[i] ** 2);
  const negligible = sumOf(links, ({ weight }) => weight * NEGLIGIBLE_MISFIT ** 2);
  for (const model of ["translation", "rigid"] as const) {
    const simpler = solvePointLinks(corrections.length, links, { model, fixed });
    const byNoise = NOISE_ALLOWANCE * (PARAMETERS.affine - PARAMETERS[model]) * (corrections.length - 1);
    if (costOf(simpler) - costOf(affine) <= Math.max(byNoise, negligible)) return simpler;
  }
  return affine;
}
