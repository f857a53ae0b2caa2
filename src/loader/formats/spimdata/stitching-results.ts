// The pairwise shifts that BigStitcher keeps in its XML.

import { type Affine, translation } from "../../../geometry/affine.js";
import type { Bounds } from "../../../geometry/box.js";
import { perAxis } from "../../../geometry/vector.js";
import { parseDecimal } from "../../../storage/io/text.js";
import { readXml, type XmlElement } from "../../images/xml.js";
import { vectorOf } from "./lists.js";

export interface StitchingResult {
  /** The views of each of the two tiles, as time point and setup. */
  readonly groups: readonly (readonly (readonly [timepoint: number, setup: number])[])[];
  /** The correction of the world that brings the second tile onto the first. */
  readonly shift: Affine;
  readonly correlation: number;
  /** `hashOfTransforms` of each tile's first view, as they were when the shift was measured. */
  readonly hash: number;
  readonly overlap?: Bounds;
}

/** BigStitcher's solver ignores a shift whose hash is not exactly that of the present transforms. */
export function hashOfTransforms(first: Affine, second: Affine): number {
  return first.reduce((sum, value, i) => sum + (value + 13 * second[i]), 0);
}

function groupOf(element: XmlElement, side: string): [number, number][] {
  const [timepoints, setups] = [`tp_${side}`, `view_setup_${side}`].map((name) =>
    (element.attribute(name) ?? "").split(/\s*,\s*/),
  );
  if (timepoints.length !== setups.length || ![...timepoints, ...setups].every((id) => /^\d{1,15}$/.test(id)))
    throw element.fault(`tp_${side} and view_setup_${side} must be comma lists of as many ids`);
  return timepoints.map((timepoint, i) => [Number(timepoint), Number(setups[i])]);
}

export function parseStitchingResult(element: XmlElement): StitchingResult {
  const [shift, box] = [element.required("shift"), element.child("overlap_boundingbox")?.numbers(6)];
  return {
    groups: [groupOf(element, "a"), groupOf(element, "b")],
    shift: shift.text.split(/\s+/).length === 3 ? translation(vectorOf(shift)) : shift.numbers(12),
    // Java writes NaN for an overlap without contrast.
    correlation: parseDecimal(element.required("correlation").text) ?? 0,
    hash: element.child("hash")?.numbers(1)[0] ?? 0,
    overlap: box && { low: perAxis((axis) => box[axis]), high: perAxis((axis) => box[3 + axis]) },
  };
}

export async function readStitchingResults(xml: string): Promise<StitchingResult[]> {
  const results: StitchingResult[] = [];
  await readXml(xml, () => {}, {
    "StitchingResults/PairwiseResult": (element) => results.push(parseStitchingResult(element)),
  });
  return results;
}

/** Another program may round the last digit of a product of transforms otherwise. */
export function wasMeasuredAt({ hash }: StitchingResult, first: Affine, second: Affine): boolean {
  return Math.abs(hash - hashOfTransforms(first, second)) <= 1e-12 * Math.abs(hash);
}
