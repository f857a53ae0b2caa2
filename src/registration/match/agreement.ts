// Measures how well two filtered images agree, by what shift they would agree best, and how certain that shift is.

import { clamp } from "../../base/math.js";
import { eigenpairsOf, mapEigenvalues } from "../../geometry/eigen.js";
import { addMatrices, applyMatrix, type Matrix3, weightThrough } from "../../geometry/matrix.js";
import { addVectors, dotProduct, perAxis, product, scaleVector, type Vec3 } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { type FloatImage, sumOfSquares, takeBytes } from "../images/image.js";

/** White noise has one independent value in this many samples along an axis, after a Gaussian of one sample. */
const NOISE_LENGTH = 2 * Math.sqrt(Math.PI);
/** Gradients fix a direction if their correlation along it has this many standard deviations of chance. */
const FIXING_SIGNIFICANCE = 3.5;

/** Lengths are in samples of the images. */
export interface Agreement {
  /** The Gauss–Newton step of the second image's shift. */
  readonly step: Vec3;
  readonly weight: Matrix3;
  readonly correlation: number;
  readonly significance: number;
  /** The centre of the structure, from the middle of the images. */
  readonly centre: Vec3;
  /** The slope of the logarithm of the first image's gain over the second's. */
  readonly gainSlope: Vec3;
}

function symmetricAt(sums: Float64Array, at: number): Matrix3 {
  return [0, 1, 2, 1, 3, 4, 2, 4, 5].map((i) => sums[at + i]);
}

function sumMoments(a: FloatImage, b: FloatImage, mask: FloatImage | undefined): Float64Array {
  const out = takeBytes(8 * 29);
  // The kernel multiplies what follows an image by 0, so that must not be NaN.
  for (const { address, size } of [a, b])
    kernels()
      .bytes(address + 4 * product(size), 16)
      .fill(0);
  const [scaleA, scaleB] = [a, b].map((image) => Math.sqrt(product(image.size) / sumOfSquares(image)));
  kernels().call.sumMoments(a.address, scaleA, b.address, scaleB, mask?.address ?? 0, ...a.size, out);
  return new Float64Array(kernels().heap.buffer, out, 29).slice();
}

/** The samples that count as one value, in an image with these sums of gradient products and of squares. */
function correlationVolume(gradients: Matrix3, energy: number, lengths: Vec3): number {
  const steepestFirst = eigenpairsOf(gradients).toReversed();
  const extents = lengths.toSorted((p, q) => p - q).filter((length) => length > 1);
  return extents.reduce(
    (volume, extent, i) =>
      volume * clamp(Math.sqrt((Math.PI * energy) / Math.max(steepestFirst[i].value, 1e-9)), 1, extent),
    1,
  );
}

/**
 * The images have a rim of one sample on each axis that is longer than 1. It returns undefined if they share nothing.
 * docs/registration.md derives the formulas.
 */
export function measureAgreement(a: FloatImage, b: FloatImage, mask?: FloatImage): Agreement | undefined {
  const sums = sumMoments(a, b, mask);
  const [count, aa, bb, ab, aabb] = sums;
  const correlation = ab / Math.sqrt(aa * bb);
  if (!(correlation > 0)) return undefined;
  const vectorAt = (at: number): Vec3 => perAxis((axis) => sums[at + axis]);
  const [momentA, momentB, spread, pull] = [5, 8, 11, 14].map(vectorAt);
  const [ofMean, ofDifference] = [symmetricAt(sums, 17), symmetricAt(sums, 23)];
  // In the products of one image's gradients with the other's, independent noise cancels.
  const hessian = addMatrices(ofMean, ofDifference, -1);
  const lengths = perAxis((axis) => Math.max(1, a.size[axis] - 2));
  const noiseVolume = product(perAxis((axis) => Math.min(lengths[axis], NOISE_LENGTH)));

  const gradients = eigenpairsOf(ofMean);
  const floor = 1e-6 * gradients[2].value;
  if (!(floor > 0)) return undefined;
  const whiten = mapEigenvalues(gradients, (value) => Math.max(value, floor) ** -0.5);
  const directions = eigenpairsOf(weightThrough(hessian, whiten));
  const chance = Math.min(0.7, FIXING_SIGNIFICANCE * Math.sqrt(noiseVolume / count));
  const inverse = weightThrough(
    mapEigenvalues(directions, (value) => (value > chance ? 1 / value : 0)),
    whiten,
  );
  const step = scaleVector(applyMatrix(inverse, pull), -1);
  const variance = Math.max(1e-6, (aa + bb - 2 * ab + dotProduct(step, pull)) / count);
  const certainty = mapEigenvalues(directions, (value) => (value > chance ? value ** 2 / (variance * noiseVolume) : 0));

  // A few bright spots, or one long fibre, are few independent values, however many voxels they cover.
  const structureVolume = correlationVolume(addMatrices(ofMean, ofDifference), (aa + bb) / 2, lengths);
  const independentValues = (aa * bb) / aabb / structureVolume;
  // Where they are sparse, each one that finds a partner is that much less likely to do so by chance.
  const sparseness = Math.max(1, count / structureVolume / independentValues / 3);
  const evidence = Math.atanh(Math.min(correlation, 0.9995)) ** 2 + 2 * correlation ** 4 * Math.log(sparseness);
  const centre = scaleVector(addVectors(momentA, momentB), 1 / (aa + bb));
  return {
    // A central difference underestimates a steep gradient.
    step: perAxis((axis) => step[axis] / (1 + clamp(hessian[4 * axis] / ab, 0, 0.5) / 2)),
    weight: weightThrough(
      certainty,
      mapEigenvalues(gradients, (value) => Math.sqrt(Math.max(0, value))),
    ),
    correlation,
    significance: Math.sqrt(evidence * Math.max(0, independentValues - 1)),
    centre,
    // In a single spot a slope of the gain looks like a shift. The added width keeps it from being taken for one.
    gainSlope: perAxis(
      (axis) => (momentA[axis] / aa - momentB[axis] / bb) / (2 * (spread[axis] / (aa + bb) - centre[axis] ** 2 + 16)),
    ),
  };
}
