// A stage that is turned against the camera, or a wrong pixel size, misplaces every tile by the same linear rule.
// Tiles without a link follow that rule.

import { groupBy } from "../../base/group-by.js";
import { clamp, sumOf } from "../../base/math.js";
import { eigenpairsOf, mapEigenvalues } from "../../geometry/eigen.js";
import { addMatrices, applyMatrix, outerProduct, ZERO_MATRIX } from "../../geometry/matrix.js";
import {
  AXES,
  addVectors,
  dotProduct,
  meanVector,
  perAxis,
  scaleVector,
  subtractVectors,
  type Vec3,
  ZERO,
} from "../../geometry/vector.js";

/** The rule is used to the extent that it explains more than this many times what chance would. */
const LEAST_F_RATIO = 4;

export interface StageModel {
  /** The shift that the rule gives each tile. */
  readonly expected: readonly Vec3[];
  /** The standard deviation of the linked tiles from it, along each axis. */
  readonly scatter: Vec3;
}

/** Fits the rule to the shifts within each component, since the components may lie anywhere against each other. */
export function fitStageModel(centres: readonly Vec3[], shifts: readonly Vec3[], components: Int32Array): StageModel {
  const linked = [...groupBy(centres.keys(), (tile) => components[tile]).values()].filter(({ length }) => length > 1);
  const samples = linked.flatMap((tiles) => {
    const [centre, shift] = [centres, shifts].map((vectors) => meanVector(tiles.map((tile) => vectors[tile])));
    return tiles.map((tile) => ({
      place: subtractVectors(centres[tile], centre),
      shift: subtractVectors(shifts[tile], shift),
    }));
  });
  const spread = eigenpairsOf(
    samples.reduce((sum, { place }) => addMatrices(sum, outerProduct(place, place)), ZERO_MATRIX),
  );
  // The small differences across a single row of tiles say nothing about that direction.
  const isSpanned = (value: number): boolean => value > 1e-3 * spread[2].value;
  const rank = spread.filter(({ value }) => isSpanned(value)).length;
  const inverse = mapEigenvalues(spread, (value) => (isSpanned(value) ? 1 / value : 0));
  const freedom = samples.length - linked.length - rank;
  const rules = AXES.map((axis) => {
    const moment = samples.reduce((sum, { place, shift }) => addVectors(sum, scaleVector(place, shift[axis])), ZERO);
    const slope = applyMatrix(inverse, moment);
    const [total, explained] = [sumOf(samples, ({ shift }) => shift[axis] ** 2), dotProduct(slope, moment)];
    const share =
      freedom > 0 && explained > 0
        ? clamp(1 - (LEAST_F_RATIO * rank * (total - explained)) / freedom / explained, 0, 1)
        : 0;
    const left = Math.max(0, total - explained * share * (2 - share));
    return { slope: scaleVector(slope, share), scatter: Math.sqrt(left / Math.max(1, freedom)) };
  });
  const middle = meanVector(linked.flat().map((tile) => centres[tile]));
  return {
    expected: centres.map((centre) =>
      perAxis((axis) => dotProduct(rules[axis].slope, subtractVectors(centre, middle))),
    ),
    scatter: perAxis((axis) => rules[axis].scatter),
  };
}
