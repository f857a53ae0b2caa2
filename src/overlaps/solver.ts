// Least squares on a graph: values for the nodes, from measured differences along the edges. Conjugate gradients alone
// would need more steps the wider the mosaic is and the more the weights differ. With the approximate elimination of Kyng
// and Sachdeva (2016) as the preconditioner it takes a few dozen, each linear in the edges.
import { mixBits } from "../base/math.js";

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

/** Elimination step k removes order[k], whose links are those from starts[k] to starts[k + 1]. */
interface Factor {
  readonly order: readonly number[];
  readonly starts: readonly number[];
  readonly neighbours: readonly number[];
  /** Each link's part of its node's total weight. */
  readonly shares: readonly number[];
  readonly totals: readonly number[];
}

/** Removing a node links all its neighbours. A random tree with the same expected weights stands in for those links. */
function eliminate(count: number, edges: readonly Edge[]): Factor {
  const order = Array.from({ length: count }, (_, node) => node).sort((a, b) => mixBits(a) - mixBits(b));
  // A link is kept by the end that goes first, as pairs of the other end and the weight.
  const links: number[][] = order.map(() => []);
  const link = (a: number, b: number, weight: number): void => {
    if (mixBits(a) < mixBits(b)) links[a].push(b, weight);
    else links[b].push(a, weight);
  };
  for (const { from, to, weight } of edges) link(from, to, weight);
  const [starts, neighbours, shares, totals]: number[][] = [[0], [], [], []];
  for (const node of order) {
    const merged = new Map<number, number>();
    const own = links[node].splice(0);
    for (let i = 0; i < own.length; i += 2) merged.set(own[i], (merged.get(own[i]) ?? 0) + own[i + 1]);
    const star = [...merged].sort((a, b) => b[1] - a[1]);
    const total = star.reduce((sum, [, weight]) => sum + weight, 0);
    let heavier = 0;
    for (const [i, [neighbour, weight]] of star.entries()) {
      if (i > 0) {
        let [partner, rest] = [0, (heavier * mixBits(~neighbours.length)) / 2 ** 32];
        while (partner < i - 1 && rest >= star[partner][1]) rest -= star[partner++][1];
        link(neighbour, star[partner][0], (weight * heavier) / total);
      }
      heavier += weight;
      neighbours.push(neighbour);
      shares.push(weight / total);
    }
    starts.push(neighbours.length);
    totals.push(total);
  }
  return { order, starts, neighbours, shares, totals };
}

/** Solves the eliminated system in place. The last node of each group gets 0. */
function substitute({ order, starts, neighbours, shares, totals }: Factor, x: Float64Array): void {
  for (let k = 0; k < order.length; k++) {
    for (let i = starts[k]; i < starts[k + 1]; i++) x[neighbours[i]] += shares[i] * x[order[k]];
  }
  for (let k = order.length - 1; k >= 0; k--) {
    let value = totals[k] > 0 ? x[order[k]] / totals[k] : 0;
    for (let i = starts[k]; i < starts[k + 1]; i++) value += shares[i] * x[neighbours[i]];
    x[order[k]] = value;
  }
}

function groupsOf({ order, starts, neighbours }: Factor): Int32Array {
  const groups = new Int32Array(order.length);
  for (let k = order.length - 1; k >= 0; k--) {
    groups[order[k]] = starts[k] < starts[k + 1] ? groups[neighbours[starts[k]]] : order[k];
  }
  return groups;
}

function centre(values: Float64Array, groups: Int32Array): void {
  const [sums, counts] = [new Float64Array(values.length), new Float64Array(values.length)];
  for (const [node, group] of groups.entries()) {
    sums[group] += values[node];
    counts[group]++;
  }
  for (const [node, group] of groups.entries()) values[node] -= sums[group] / counts[group];
}

function dot(a: Float64Array, b: Float64Array): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

/** Minimises Σ weight · (value[to] − value[from] − difference)². The same edges always give the same bits. */
export function solveDifferences(count: number, edges: readonly Edge[]): Solution {
  const factor = eliminate(count, edges);
  const [values, residual, guess, direction, change] = Array.from({ length: 5 }, () => new Float64Array(count));
  for (const { from, to, difference, weight } of edges) {
    residual[to] += weight * difference;
    residual[from] -= weight * difference;
  }
  let [steps, first, last] = [0, 0, Infinity];
  for (; steps < MAX_STEPS; steps++) {
    guess.set(residual);
    substitute(factor, guess);
    const energy = dot(residual, guess);
    first ||= energy;
    if (!(energy > TOLERANCE ** 2 * first)) break;
    for (let i = 0; i < count; i++) direction[i] = guess[i] + (energy / last) * direction[i];
    last = energy;
    change.fill(0);
    for (const { from, to, weight } of edges) {
      const flow = weight * (direction[to] - direction[from]);
      change[to] += flow;
      change[from] -= flow;
    }
    const length = energy / dot(direction, change);
    for (let i = 0; i < count; i++) {
      values[i] += length * direction[i];
      residual[i] -= length * change[i];
    }
  }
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
