// Fits the transform that brings matched points onto each other, by least squares.

import { sumOf } from "../../base/math.js";
import type { Affine } from "../../geometry/affine.js";
import {
  addMatrices,
  affineOf,
  applyMatrix,
  determinantOf,
  diagonal,
  IDENTITY_MATRIX,
  invertMatrix,
  type Matrix3,
  matrixOf,
  multiplyMatrices,
  transposeMatrix,
} from "../../geometry/matrix.js";
import { AXES, perAxis, subtractVectors, type Vec3 } from "../../geometry/vector.js";
import type { RegistrationModel } from "../../options/table.js";
import { requirePackage } from "../../runtime/packages.js";
import type { IndexPairs, Points } from "./cloud.js";

/** Along a direction in which the points spread less than this sum of squares, an affine fit stays rigid. */
const RIGIDITY = 100;

export interface PairMoments {
  readonly firstMean: Vec3;
  readonly secondMean: Vec3;
  /** The sums of a·bᵀ and of b·bᵀ, where a and b are the first and second points less their means. */
  readonly cross: Matrix3;
  readonly spread: Matrix3;
}

export function pairMoments(first: Points, second: Points, pairs: IndexPairs): PairMoments {
  const [firstMean, secondMean] = [first, second].map((points, side) =>
    perAxis((axis) => {
      let sum = 0;
      for (let i = side; i < pairs.length; i += 2) sum += points[3 * pairs[i] + axis];
      return (2 * sum) / pairs.length;
    }),
  );
  const [cross, spread] = [new Float64Array(9), new Float64Array(9)];
  for (let i = 0; i < pairs.length; i += 2) {
    for (let column = 0; column < 3; column++) {
      const b = second[3 * pairs[i + 1] + column] - secondMean[column];
      for (let row = 0; row < 3; row++) {
        cross[3 * row + column] += (first[3 * pairs[i] + row] - firstMean[row]) * b;
        spread[3 * row + column] += (second[3 * pairs[i + 1] + row] - secondMean[row]) * b;
      }
    }
  }
  return { firstMean, secondMean, cross: [...cross], spread: [...spread] };
}

/** The singular value decomposition: m = left · diagonal(values) · rightᵀ, with the largest value first. */
export function decompose(m: Matrix3): { left: Matrix3; values: readonly number[]; right: Matrix3 } {
  const { SingularValueDecomposition } = requirePackage<typeof import("ml-matrix")>("ml-matrix");
  const result = new SingularValueDecomposition(AXES.map((row) => m.slice(3 * row, 3 * row + 3)));
  const [left, right] = [result.leftSingularVectors, result.rightSingularVectors].map((vectors) =>
    matrixOf((row, column) => vectors.get(row, column)),
  );
  return { left, values: result.diagonal, right };
}

/** The rotation that is nearest to a matrix, or else the nearest one that is combined with a mirror. */
export function nearestRotation(m: Matrix3, isMirrored: boolean = determinantOf(m) < 0): Matrix3 {
  const { left, right } = decompose(m);
  const sign = determinantOf(left) * determinantOf(right) < 0 === isMirrored ? 1 : -1;
  return multiplyMatrices(multiplyMatrices(left, diagonal([1, 1, sign])), transposeMatrix(right));
}

/** It is 0 for a rotation, and about 4·s² for a stretch by the share s along one axis. */
export function distortionOf(m: Matrix3): number {
  return sumOf(addMatrices(multiplyMatrices(transposeMatrix(m), m), IDENTITY_MATRIX, -1), (entry) => entry * entry);
}

function linearFit({ cross, spread }: PairMoments, model: RegistrationModel, isMirrored: boolean): Matrix3 {
  if (model === "translation") return IDENTITY_MATRIX;
  const turn = nearestRotation(cross, isMirrored);
  if (model === "rigid") return turn;
  return multiplyMatrices(
    addMatrices(cross, turn, RIGIDITY),
    invertMatrix(addMatrices(spread, IDENTITY_MATRIX, RIGIDITY)),
  );
}

/** The transform from the second points to the first. */
export function fitTransform(moments: PairMoments, model: RegistrationModel, isMirrored = false): Affine {
  const linear = linearFit(moments, model, isMirrored);
  return affineOf(linear, subtractVectors(moments.firstMean, applyMatrix(linear, moments.secondMean)));
}

/** How far each second point lies from its partner, once it is transformed. */
export function pairErrors(m: Affine, first: Points, second: Points, pairs: IndexPairs): Float64Array {
  const errors = new Float64Array(pairs.length / 2);
  for (let i = 0; i < errors.length; i++) {
    const a = 3 * pairs[2 * i];
    const b = 3 * pairs[2 * i + 1];
    let square = 0;
    for (let row = 0, at = 0; row < 3; row++, at += 4) {
      const gap =
        m[at] * second[b] + m[at + 1] * second[b + 1] + m[at + 2] * second[b + 2] + m[at + 3] - first[a + row];
      square += gap * gap;
    }
    errors[i] = Math.sqrt(square);
  }
  return errors;
}
