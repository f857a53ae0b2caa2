// Checks whether the input's values fit the type that --dtype asks for.

import { DATA_TYPES, type DataType, type Voxels } from "../../base/data-type.js";
import { badOption } from "../../base/errors.js";
import { formatVector } from "../../base/format.js";

/** Fractions that span fewer whole numbers than this lose most of their detail when they are rounded. */
const MIN_SPAN = 16;
/** Noise and a few bright voxels may just pass a type's range. They are clipped, and the job warns of them. */
const [MAX_CLIPPED_SHARE, MAX_OVERSHOOT] = [0.25, 1.5];

/** The range of the finite values. */
export interface ValueRange {
  readonly min: number;
  readonly max: number;
  /** The share that lies outside the type. */
  readonly clippedShare: number;
  readonly hasFractions: boolean;
}

export function valueRangeOf(voxels: Voxels, dataType: DataType): ValueRange {
  const [below, above] = [DATA_TYPES[dataType].min - 0.5, DATA_TYPES[dataType].max + 0.5];
  let [min, max, clipped, hasFractions] = [Infinity, -Infinity, 0, false];
  for (let i = 0; i < voxels.length; i++) {
    const value = voxels[i];
    if (!Number.isFinite(value)) continue;
    if (value < min) min = value;
    if (value > max) max = value;
    if (value < below || value >= above) clipped++;
    hasFractions ||= !Number.isInteger(value);
  }
  return { min, max, clippedShare: clipped / voxels.length, hasFractions };
}

/** Rounds away from 0 to two digits, which also leaves room for the values that the sample has missed. */
function roundOutwards(value: number): number {
  const unit = 10 ** (Math.floor(Math.log10(Math.abs(value) || 1)) - 1);
  return Number((Math.sign(value) * Math.ceil(Math.abs(value) / unit) * unit).toPrecision(2));
}

/** Refuses an integer type in which these values would be clipped, or rounded to a few steps. */
export function checkValuesFit(path: string, ranges: readonly ValueRange[], dataType: DataType): void {
  const [min, max] = [Math.min(...ranges.map((each) => each.min)), Math.max(...ranges.map((each) => each.max))];
  const clippedShare = ranges.reduce((sum, each) => sum + each.clippedShare, 0) / ranges.length;
  const isClipped = clippedShare > MAX_CLIPPED_SHARE || max > MAX_OVERSHOOT * DATA_TYPES[dataType].max;
  const isFlattened = ranges.some(({ hasFractions }) => hasFractions) && Math.max(max, -min) < MIN_SPAN;
  if (!isClipped && !isFlattened) return;
  const found = `it has values from ${formatVector([min])} to ${formatVector([max])}`;
  const effect = isClipped ? "would clip" : "would round to a few steps";
  const range = `--min-intensity ${roundOutwards(Math.min(0, min))} --max-intensity ${roundOutwards(max)}`;
  throw badOption(
    `${path}: ${found}, which --dtype ${dataType} ${effect}. Give a range, such as ${range}, or leave --dtype out.`,
  );
}
