// Says what was wrong with the stated places of views, from the corrections that were found.

import { formatList } from "../../base/format.js";
import type { Affine } from "../../geometry/affine.js";
import {
  degreesOf,
  determinantOf,
  directionsOf,
  linearPartOf,
  type Matrix3,
  multiplyMatrices,
  transposeMatrix,
} from "../../geometry/matrix.js";
import { nearestRotation } from "../points/fit.js";

/** A stage sets its angle better than this. */
const NOTABLE_DEGREES = 10;

export interface MovedGroup {
  readonly name: string;
  /** The stated transform of its first view. */
  readonly frame: Affine;
  readonly correction: Affine;
}

/** The groups are those of one time point, and the first has stayed. */
export function diagnoseTurns([first, ...others]: readonly MovedGroup[]): string[] {
  const orientationOf = ({ frame }: MovedGroup): Matrix3 => nearestRotation(directionsOf(frame));
  const againstFirst = (orientation: Matrix3): Matrix3 =>
    multiplyMatrices(transposeMatrix(orientationOf(first)), orientation);
  const [mirrored, reversed, turned]: string[][] = [[], [], []];
  for (const group of others) {
    const turn = nearestRotation(linearPartOf(group.correction));
    const [stated, found] = [orientationOf(group), multiplyMatrices(turn, orientationOf(group))].map(againstFirst);
    if (determinantOf(turn) < 0) mirrored.push(group.name);
    else if (degreesOf(turn) < NOTABLE_DEGREES) continue;
    else if (degreesOf(multiplyMatrices(found, stated)) < NOTABLE_DEGREES) reversed.push(group.name);
    else turned.push(`${group.name} by ${degreesOf(found).toFixed(1)}°`);
  }
  return [
    reversed.length > 0 &&
      `The specimen was turned the other way than stated for ${formatList(reversed)}. If the stated sense is right, the stacks run the other way along z, and the result is a mirror image.`,
    turned.length > 0 &&
      `The stated angles were missing or wrong. Against ${first.name}, the turns are: ${formatList(turned)}.`,
    mirrored.length > 0 &&
      `One axis is reversed against ${first.name} in ${formatList(mirrored)}, and was mirrored back.`,
  ].filter((finding) => finding !== false);
}
