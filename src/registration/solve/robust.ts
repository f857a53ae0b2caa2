// Fits displacements to measured shifts, of which some may be plainly wrong.

import { clamp, median } from "../../base/math.js";
import { applyMatrix, type Matrix3, scaleMatrix, withFurtherError } from "../../geometry/matrix.js";
import { dotProduct } from "../../geometry/vector.js";
import {
  type Displacement,
  type Mode,
  type MovingNode,
  type Observation,
  residualOf,
  solveDisplacements,
} from "../../overlaps/displacements.js";
import { eliminate, groupsOf } from "../../overlaps/sparse.js";

/** A residual beyond this many medians is dropped, but never one below the first limit, and always one above the second. */
const [OUTLYING_MEDIANS, LEAST_LIMIT, MOST_LIMIT] = [6, 1, 5];
/** While wrong shifts are sought, none counts as more exact than this, so that none can outweigh several others. */
const SIFTING_ERROR = 0.5;
const MAX_ROUNDS = 12;
const LEAST_ERROR = 0.003;

/** Lengths are in voxels. */
export interface Evidence extends Observation {
  /** How sure it is that the right structures were matched, from 0 to 1. It decides between shifts that contradict each other. */
  readonly trust: number;
}

export interface Fit {
  readonly moves: readonly Displacement[];
  /** The length of each residual, along the directions that its shift fixes. */
  readonly residuals: readonly number[];
  readonly isKept: readonly boolean[];
}

export interface Problem {
  readonly nodes: readonly MovingNode[];
  readonly evidence: readonly Evidence[];
  readonly modes?: readonly Mode[];
  /** Weak observations that are never dropped. */
  readonly assumptions?: readonly Observation[];
}

/** It solves a problem with other weights. A weight of undefined leaves that evidence out. */
type Solver = (weightOf: (index: number) => Matrix3 | undefined, tolerance?: number) => Omit<Fit, "isKept">;
function solverOf({ nodes, evidence, modes, assumptions = [] }: Problem): Solver {
  const metrics = evidence.map(({ weight }) => withFurtherError(weight, 1));
  return (weightOf, tolerance) => {
    const weighted = evidence.flatMap(({ from, to, point, shift }, i) => {
      const weight = weightOf(i);
      return weight ? [{ from, to, point, shift, weight }] : [];
    });
    const moves = solveDisplacements(nodes, [...weighted, ...assumptions], modes, tolerance);
    const residuals = evidence.map((each, i) => {
      const residual = residualOf(each, nodes, moves);
      return Math.sqrt(Math.max(0, dotProduct(residual, applyMatrix(metrics[i], residual))));
    });
    return { moves, residuals };
  };
}

function limitOf(residuals: readonly number[]): number {
  return clamp(OUTLYING_MEDIANS * (median(residuals) || 0), LEAST_LIMIT, MOST_LIMIT);
}

/** Finds the wrong shifts under the Geman–McClure loss, whose scale is lowered step by step. It returns the residuals. */
function sift({ evidence }: Problem, solve: Solver): readonly number[] {
  const weights = evidence.map(({ weight, trust }) => scaleMatrix(withFurtherError(weight, SIFTING_ERROR), trust));
  let { residuals } = solve((i) => weights[i], 1e-5);
  let scale = residuals.reduce((most, residual) => Math.max(most, residual), 0);
  if (scale < LEAST_LIMIT / 4) return residuals;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const before = residuals;
    const least = limitOf(before) / 2;
    scale = Math.max(least, scale / 3);
    ({ residuals } = solve((i) => scaleMatrix(weights[i], (1 + (before[i] / scale) ** 2) ** -2), 1e-5));
    if (scale === least && residuals.every((residual, i) => Math.abs(residual - before[i]) < 0.05)) break;
  }
  return residuals;
}

/**
 * Drops the shifts that the others contradict, and weights the rest by their covariances. What the model cannot
 * explain, such as a lens's distortion, shows in the residuals, and is added to each covariance.
 */
export function fitRobustly(problem: Problem): Fit {
  const solve = solverOf(problem);
  const sifted = sift(problem, solve);
  const limit = limitOf(sifted);
  const isKept = sifted.map((residual) => residual <= limit);
  const error = Math.max(LEAST_ERROR, median(sifted.filter((_, i) => isKept[i])) || 0);
  const weightOf = (i: number): Matrix3 | undefined => {
    const { weight, trust } = problem.evidence[i];
    const doubt = 1 + (sifted[i] / (4 * error)) ** 2;
    return isKept[i] ? withFurtherError(weight, error * Math.sqrt(doubt / trust)) : undefined;
  };
  return { ...solve(weightOf), isKept };
}

/** For each node, one node that stands for all that these observations connect it with. */
export function componentsOf(count: number, observations: readonly Pick<Observation, "from" | "to">[]): Int32Array {
  return groupsOf(
    eliminate(
      count,
      observations.map(({ from, to }) => ({ from, to, weight: 1 })),
    ),
  );
}
