// What registration may change about a tile. Fits are made in a frame of voxels, and end as transforms of the world.

import { type Affine, columnLengths, translation } from "../../geometry/affine.js";
import {
  addMatrices,
  affineOf,
  applyMatrix,
  IDENTITY_MATRIX,
  invertMatrix,
  type Matrix3,
  matrixOf,
  multiplyMatrices,
  scaleMatrix,
} from "../../geometry/matrix.js";
import { AXES, type Axis, addVectors, subtractVectors, type Vec3, ZERO } from "../../geometry/vector.js";
import type { RegistrationModel } from "../../options/table.js";
import type { Displacement, Mode } from "../../overlaps/displacements.js";

/** The angles in radians, and the stretches and shears, that are expected at most. */
const [USUAL_TURN, USUAL_STRETCH] = [0.02, 0.01];

function unit(row: Axis, column: Axis): Matrix3 {
  return matrixOf((i, j) => Number(i === row && j === column));
}

/** `frame` takes voxels to the world. Single planes only move within their plane. */
export function modesOf(model: RegistrationModel, frame: Matrix3, isFlat: boolean): Mode[] {
  if (model === "translation") return [];
  const lengths = columnLengths(affineOf(frame, ZERO));
  const inVoxels = (m: Matrix3): Matrix3 =>
    matrixOf((row, column) => (m[3 * row + column] * lengths[column]) / lengths[row]);
  const axes = isFlat ? AXES.slice(0, 2) : AXES;
  const pairs = axes.flatMap((row) => axes.filter((column) => column >= row).map((column) => [row, column]));
  const turns = pairs
    .filter(([row, column]) => row !== column)
    .map(([i, j]) => ({ matrix: inVoxels(addMatrices(unit(i, j), unit(j, i), -1)), weight: USUAL_TURN ** -2 }));
  const stretches = pairs.map(([i, j]) => ({
    matrix: inVoxels(i === j ? unit(i, i) : addMatrices(unit(i, j), unit(j, i))),
    weight: USUAL_STRETCH ** -2,
  }));
  return model === "rigid" ? turns : [...turns, ...stretches];
}

/** The exponential of a small matrix. It makes an exact rotation of a mixture of turns. */
function exponential(m: Matrix3): Matrix3 {
  let [sum, term] = [IDENTITY_MATRIX, IDENTITY_MATRIX];
  for (let order = 1; order <= 10; order++) {
    term = scaleMatrix(multiplyMatrices(term, m), 1 / order);
    sum = addMatrices(sum, term);
  }
  return sum;
}

/** The transform of the world that a displacement about `centre` stands for. */
export function correctionOf({ shift, linear }: Displacement, centre: Vec3, frame: Matrix3): Affine {
  if (linear.every((value) => value === 0)) return translation(applyMatrix(frame, shift));
  const inWorld = exponential(multiplyMatrices(frame, multiplyMatrices(linear, invertMatrix(frame))));
  const target = applyMatrix(frame, addVectors(centre, shift));
  return affineOf(inWorld, subtractVectors(target, applyMatrix(inWorld, applyMatrix(frame, centre))));
}
