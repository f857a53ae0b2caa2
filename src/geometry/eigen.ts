import type * as MlMatrix from "ml-matrix";
import { requirePackage } from "../runtime/packages.js";
import { addMatrices, type Matrix3, outerProduct, ZERO_MATRIX } from "./matrix.js";
import { AXES, perAxis, type Vec3 } from "./vector.js";

let library: typeof MlMatrix | undefined;

export interface Eigenpair {
  readonly value: number;
  /** It has the length 1. */
  readonly vector: Vec3;
}

/** The eigenvalues of a symmetric matrix in ascending order, with their vectors. */
export function eigenpairsOf(m: Matrix3): Eigenpair[] {
  library ??= requirePackage<typeof MlMatrix>("ml-matrix");
  const rows = AXES.map((row) => m.slice(3 * row, 3 * row + 3));
  const { realEigenvalues, eigenvectorMatrix } = new library.EigenvalueDecomposition(rows, { assumeSymmetric: true });
  return realEigenvalues.map((value, k) => ({ value, vector: perAxis((axis) => eigenvectorMatrix.get(axis, k)) }));
}

/** The symmetric matrix with the same eigenvectors, whose eigenvalues are mapped by a function. */
export function mapEigenvalues(pairs: readonly Eigenpair[], map: (value: number) => number): Matrix3 {
  return pairs.reduce(
    (sum, { value, vector }) => addMatrices(sum, outerProduct(vector, vector), map(value)),
    ZERO_MATRIX,
  );
}
