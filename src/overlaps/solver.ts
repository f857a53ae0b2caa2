// Least squares on a graph: values for the nodes, from measured differences along the edges.
import { conjugateGradients, eliminate, groupsOf, substitute } from "./sparse.js";

/** An edge states that value[to] − value[from] ≈ difference. */
export interface Edge {
  readonly from: number;
  readonly to: number;
  readonly difference: number;
  /** The weight is the inverse of the difference's variance, and must be positive. */
  readonly weight: number;
}

export interface Solution {
  /** Their mean is 0 in each group. */
  readonly values: Float64Array;
  /** For each node, one node that stands for all that it is connected with. */
  readonly groups: Int32Array;
  readonly steps: number;
}

const TOLERANCE = 1e-9;
const MAX_STEPS = 500;
const [OUTLYING_ERRORS, REWEIGHTING_ROUNDS] = [4, 6];

function centre(values: Float64Array, groups: Int32Array): void {
  const [sums, counts] = [new Float64Array(values.length), new Float64Array(values.length)];
  for (const [node, group] of groups.entries()) {
    sums[group] += values[node];
    counts[group]++;
  }
  for (const [node, group] of groups.entries()) values[node] -= sums[group] / counts[group];
}

/** Minimises Σ weight · (value[to] − value[from] − difference)². The same edges always give the same bits. */
export function solveDifferences(count: number, edges: readonly Edge[]): Solution {
  const factor = eliminate(count, edges);
  const residual = new Float64Array(count);
  for (const { from, to, difference, weight } of edges) {
    residual[to] += weight * difference;
    residual[from] -= weight * difference;
  }
  const multiply = (direction: Float64Array, change: Float64Array): void => {
    for (const { from, to, weight } of edges) {
      const flow = weight * (direction[to] - direction[from]);
      change[to] += flow;
      change[from] -= flow;
    }
  };
  const { values, steps } = conjugateGradients(
    residual,
    multiply,
    (guess) => substitute(factor, guess),
    TOLERANCE,
    MAX_STEPS,
  );
  const groups = groupsOf(factor);
  centre(values, groups);
  return { values, groups, steps };
}

/** An edge that the others contradict by many of its standard errors loses weight, so that one bad overlap spoils no view. */
export function solveRobustly(count: number, edges: readonly Edge[]): Solution {
  let solution = solveDifferences(count, edges);
  for (let round = 0; round < REWEIGHTING_ROUNDS; round++) {
    const { values } = solution;
    const errors = edges.map(
      ({ from, to, difference, weight }) => weight * (values[to] - values[from] - difference) ** 2,
    );
    if (errors.every((squared) => squared < OUTLYING_ERRORS ** 2)) break;
    const reweighted = edges.map((edge, i) => ({
      ...edge,
      weight: edge.weight / (1 + errors[i] / OUTLYING_ERRORS ** 2),
    }));
    solution = solveDifferences(count, reweighted);
  }
  return solution;
}
