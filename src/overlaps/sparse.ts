// Solves sparse systems on a graph. Conjugate gradients alone would need more steps the wider the mosaic is and the more
// the weights differ. With the approximate elimination of Kyng and Sachdeva (2016) as the preconditioner it takes a few
// dozen, each linear in the edges.

import { mixBits } from "../base/math.js";

export interface WeightedEdge {
  readonly from: number;
  readonly to: number;
  /** It must be positive. */
  readonly weight: number;
}

/** Elimination step k removes order[k], whose links are those from starts[k] to starts[k + 1]. */
export interface Factor {
  readonly order: readonly number[];
  readonly starts: readonly number[];
  readonly neighbours: readonly number[];
  /** Each link's part of its node's total weight. */
  readonly shares: readonly number[];
  readonly totals: readonly number[];
}

/**
 * Removing a node links all its neighbours. A random tree with the same expected weights stands in for those links.
 * `ties` are the weights that hold the nodes to fixed values.
 */
export function eliminate(count: number, edges: readonly WeightedEdge[], ties: readonly number[] = []): Factor {
  const order = Array.from({ length: count }, (_, node) => node).sort((a, b) => mixBits(a) - mixBits(b));
  // A link is kept by the end that goes first, as pairs of the other end and the weight.
  const links: number[][] = order.map(() => []);
  const link = (a: number, b: number, weight: number): void => {
    if (mixBits(a) < mixBits(b)) links[a].push(b, weight);
    else links[b].push(a, weight);
  };
  for (const { from, to, weight } of edges) link(from, to, weight);
  const tied = order.map((_, node) => ties[node] ?? 0);
  const [starts, neighbours, shares, totals]: number[][] = [[0], [], [], []];
  for (const node of order) {
    const merged = new Map<number, number>();
    const own = links[node].splice(0);
    for (let i = 0; i < own.length; i += 2) merged.set(own[i], (merged.get(own[i]) ?? 0) + own[i + 1]);
    const star = [...merged].sort((a, b) => b[1] - a[1]);
    const total = star.reduce((sum, [, weight]) => sum + weight, tied[node]);
    let heavier = 0;
    for (const [i, [neighbour, weight]] of star.entries()) {
      if (i > 0) {
        let [partner, rest] = [0, (heavier * mixBits(~neighbours.length)) / 2 ** 32];
        while (partner < i - 1 && rest >= star[partner][1]) rest -= star[partner++][1];
        link(neighbour, star[partner][0], (weight * heavier) / total);
      }
      heavier += weight;
      tied[neighbour] += (tied[node] * weight) / total;
      neighbours.push(neighbour);
      shares.push(weight / total);
    }
    starts.push(neighbours.length);
    totals.push(total);
  }
  return { order, starts, neighbours, shares, totals };
}

/** Solves the eliminated system in place. The last node of a group without ties gets 0. */
export function substitute({ order, starts, neighbours, shares, totals }: Factor, x: Float64Array): void {
  for (let k = 0; k < order.length; k++) {
    for (let i = starts[k]; i < starts[k + 1]; i++) x[neighbours[i]] += shares[i] * x[order[k]];
  }
  for (let k = order.length - 1; k >= 0; k--) {
    let value = totals[k] > 0 ? x[order[k]] / totals[k] : 0;
    for (let i = starts[k]; i < starts[k + 1]; i++) value += shares[i] * x[neighbours[i]];
    x[order[k]] = value;
  }
}

/** For each node, one node that stands for all that it is connected with. */
export function groupsOf({ order, starts, neighbours }: Factor): Int32Array {
  const groups = new Int32Array(order.length);
  for (let k = order.length - 1; k >= 0; k--) {
    groups[order[k]] = starts[k] < starts[k + 1] ? groups[neighbours[starts[k]]] : order[k];
  }
  return groups;
}

function dot(a: Float64Array, b: Float64Array): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

/**
 * Solves A · values = residual, and uses up `residual`. `multiply` adds A · direction to its second argument.
 * `precondition` solves a similar system in place.
 */
export function conjugateGradients(
  residual: Float64Array,
  multiply: (direction: Float64Array, change: Float64Array) => void,
  precondition: (guess: Float64Array) => void,
  tolerance: number,
  maxSteps: number,
): { values: Float64Array; steps: number } {
  const count = residual.length;
  const [values, guess, direction, change] = Array.from({ length: 4 }, () => new Float64Array(count));
  let [steps, first, last] = [0, 0, Infinity];
  for (; steps < maxSteps; steps++) {
    guess.set(residual);
    precondition(guess);
    const energy = dot(residual, guess);
    first ||= energy;
    if (!(energy > tolerance ** 2 * first)) break;
    for (let i = 0; i < count; i++) direction[i] = guess[i] + (energy / last) * direction[i];
    last = energy;
    change.fill(0);
    multiply(direction, change);
    const length = energy / dot(direction, change);
    for (let i = 0; i < count; i++) {
      values[i] += length * direction[i];
      residual[i] -= length * change[i];
    }
  }
  return { values, steps };
}
