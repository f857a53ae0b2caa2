// Least squares on a graph whose nodes move in space: each by a shift, and by a mixture of some linear modes.

import { shiftOf } from "../geometry/affine.js";
import { applyMatrix, linearPartOf, type Matrix3 } from "../geometry/matrix.js";
import { AXES, addVectors, dotProduct, subtractVectors, type Vec3 } from "../geometry/vector.js";
import { conjugateGradients, eliminate, substitute } from "./sparse.js";

export interface MovingNode {
  readonly centre: Vec3;
  /** The shift to which the node is tied, and the weight of that tie, which must be positive. */
  readonly expected: Vec3;
  readonly tie: number;
  /** If true, the node keeps its shape. */
  readonly isStiff?: boolean;
}

/** It states that at `point`, the node `to` moves by `shift` more than the node `from`. */
export interface Observation {
  readonly from: number;
  readonly to: number;
  readonly point: Vec3;
  readonly shift: Vec3;
  /** The inverse of the shift's covariance. It may be singular. */
  readonly weight: Matrix3;
}

/** A way in which a node may deform, and the weight that holds its amount near 0. */
export interface Mode {
  readonly matrix: Matrix3;
  readonly weight: number;
}

/** A point p of a node moves by shift + linear · (p − centre). */
export interface Displacement {
  readonly shift: Vec3;
  readonly linear: Matrix3;
}

const MAX_STEPS = 3000;
const STIFF_WEIGHT = 1e18;
/** Each node has a row of a 3 × 4 matrix for each axis, which acts on (p − centre, 1). */
const FIELD = 12;

export function residualOf(
  { from, to, point, shift }: Observation,
  nodes: readonly MovingNode[],
  moves: readonly Displacement[],
): Vec3 {
  const at = (node: number): Vec3 =>
    addVectors(moves[node].shift, applyMatrix(moves[node].linear, subtractVectors(point, nodes[node].centre)));
  return subtractVectors(subtractVectors(at(to), at(from)), shift);
}

/** The normal equations. The unknowns are all shifts along x, then along y and z, and then the amounts of each mode. */
class NormalEquations {
  readonly #nodes: readonly MovingNode[];
  readonly #observations: readonly Observation[];
  readonly #modes: readonly Mode[];
  readonly #fields: Float64Array;
  readonly #forces: Float64Array;

  constructor(nodes: readonly MovingNode[], observations: readonly Observation[], modes: readonly Mode[]) {
    this.#nodes = nodes;
    this.#observations = observations;
    this.#modes = modes;
    this.#fields = new Float64Array(FIELD * nodes.length);
    this.#forces = new Float64Array(FIELD * nodes.length);
  }

  rightSide(): Float64Array {
    const count = this.#nodes.length;
    const side = new Float64Array((3 + this.#modes.length) * count);
    this.#forces.fill(0);
    for (const observation of this.#observations) this.#pull(observation, ...observation.shift);
    this.#gather(side);
    for (const [node, { expected, tie }] of this.#nodes.entries())
      for (const axis of AXES) side[axis * count + node] += tie * expected[axis];
    return side;
  }

  multiply(values: Float64Array, out: Float64Array): void {
    const count = this.#nodes.length;
    this.#spread(values);
    this.#forces.fill(0);
    for (const observation of this.#observations) {
      this.#pull(observation, this.#gap(observation, 0), this.#gap(observation, 1), this.#gap(observation, 2));
    }
    this.#gather(out);
    for (let row = 0, at = 0; at < out.length; row++) {
      for (let node = 0; node < count; node++, at++)
        out[at] += values[at] * (row < 3 ? this.#nodes[node].tie : this.#holding(row - 3, node));
    }
  }

  /** The shifts along each axis are solved as a graph of their own, and the amounts of the modes each alone. */
  preconditioner(): (guess: Float64Array) => void {
    const [count, ties] = [this.#nodes.length, this.#nodes.map(({ tie }) => tie)];
    const factors = AXES.map((axis) => {
      const edges = this.#observations.map(({ from, to, weight }) => ({ from, to, weight: weight[4 * axis] }));
      return eliminate(
        count,
        edges.filter(({ weight }) => weight > 0),
        ties,
      );
    });
    const diagonals = Float64Array.from({ length: this.#modes.length * count }, (_, i) =>
      this.#holding(Math.floor(i / count), i % count),
    );
    for (const [mode, { matrix }] of this.#modes.entries()) {
      for (const { from, to, point, weight } of this.#observations) {
        for (const node of [from, to]) {
          const move = applyMatrix(matrix, subtractVectors(point, this.#nodes[node].centre));
          diagonals[mode * count + node] += dotProduct(move, applyMatrix(weight, move));
        }
      }
    }
    return (guess) => {
      for (const axis of AXES) substitute(factors[axis], guess.subarray(axis * count, (axis + 1) * count));
      for (let i = 0; i < diagonals.length; i++) guess[3 * count + i] /= diagonals[i];
    };
  }

  displacementsOf(values: Float64Array): Displacement[] {
    this.#spread(values);
    return this.#nodes.map((_, node) => {
      const field = [...this.#fields.subarray(FIELD * node, FIELD * (node + 1))];
      return { shift: shiftOf(field), linear: linearPartOf(field) };
    });
  }

  #holding(mode: number, node: number): number {
    return this.#nodes[node].isStiff ? STIFF_WEIGHT : this.#modes[mode].weight;
  }

  #spread(values: Float64Array): void {
    const [count, fields] = [this.#nodes.length, this.#fields.fill(0)];
    for (let node = 0; node < count; node++) {
      for (let axis = 0; axis < 3; axis++) fields[FIELD * node + 4 * axis + 3] = values[axis * count + node];
      for (let mode = 0; mode < this.#modes.length; mode++) {
        const { matrix } = this.#modes[mode];
        for (let i = 0; i < 9; i++)
          fields[FIELD * node + i + Math.floor(i / 3)] += matrix[i] * values[(3 + mode) * count + node];
      }
    }
  }

  #gather(out: Float64Array): void {
    const [count, forces] = [this.#nodes.length, this.#forces];
    for (let node = 0; node < count; node++) {
      for (let axis = 0; axis < 3; axis++) out[axis * count + node] += forces[FIELD * node + 4 * axis + 3];
      for (let mode = 0; mode < this.#modes.length; mode++) {
        const { matrix } = this.#modes[mode];
        for (let i = 0; i < 9; i++)
          out[(3 + mode) * count + node] += matrix[i] * forces[FIELD * node + i + Math.floor(i / 3)];
      }
    }
  }

  /** By how much the two nodes of an observation move apart along an axis. */
  #gap({ from, to, point }: Observation, axis: number): number {
    const fields = this.#fields;
    const a = FIELD * from + 4 * axis;
    const b = FIELD * to + 4 * axis;
    let gap = fields[b + 3] - fields[a + 3];
    for (let i = 0; i < 3 && this.#modes.length > 0; i++)
      gap +=
        fields[b + i] * (point[i] - this.#nodes[to].centre[i]) -
        fields[a + i] * (point[i] - this.#nodes[from].centre[i]);
    return gap;
  }

  /** Adds the forces of such a gap to both nodes. */
  #pull({ from, to, point, weight }: Observation, x: number, y: number, z: number): void {
    const forces = this.#forces;
    for (let axis = 0; axis < 3; axis++) {
      const force = weight[3 * axis] * x + weight[3 * axis + 1] * y + weight[3 * axis + 2] * z;
      const a = FIELD * from + 4 * axis;
      const b = FIELD * to + 4 * axis;
      forces[b + 3] += force;
      forces[a + 3] -= force;
      for (let i = 0; i < 3 && this.#modes.length > 0; i++) {
        forces[b + i] += force * (point[i] - this.#nodes[to].centre[i]);
        forces[a + i] -= force * (point[i] - this.#nodes[from].centre[i]);
      }
    }
  }
}

/** Minimises the weighted squares of all residuals, ties and amounts. The same input always gives the same bits. */
export function solveDisplacements(
  nodes: readonly MovingNode[],
  observations: readonly Observation[],
  modes: readonly Mode[] = [],
  tolerance = 1e-9,
): Displacement[] {
  const equations = new NormalEquations(nodes, observations, modes);
  const multiply = (values: Float64Array, out: Float64Array): void => equations.multiply(values, out);
  const { values } = conjugateGradients(
    equations.rightSide(),
    multiply,
    equations.preconditioner(),
    tolerance,
    MAX_STEPS,
  );
  return equations.displacementsOf(values);
}
