// Tells padding from zeros that are values. Padding is a solid region at the outside of an array, and the data next to
// it starts at full brightness. Photon counts have zeros scattered among their values, and an image whose background
// was subtracted fades into its zeros.

import { type DataType, isFloat, type Voxels } from "../../base/data-type.js";
import { median } from "../../base/math.js";
import { boxOfSize } from "../../geometry/box.js";
import { cellIndex, rasterOrder } from "../../geometry/cells.js";
import { AXES, type Axis, perAxis, type Vec3 } from "../../geometry/vector.js";

/** At most this many lines along each of the two other axes are looked at. */
const LINES_PER_AXIS = 24;
/** Dead pixels may interrupt this share of the lines that meet a zero. */
const MAX_SCATTERED_SHARE = 0.1;
const MIN_ZEROS = 24;
/** Some sample must be filled with data to this share, or the zeros are the background of a sparse image. */
const MIN_DATA_SHARE = 0.2;
/** The data beside padding is at least this many counts, and this share of its usual value. */
const [MIN_EDGE_COUNTS, MIN_EDGE_SHARE] = [4, 0.02];
const MIN_DATA_RUN = 3;

/** What the lines through one chunk show. */
export interface ZeroPattern {
  readonly zeros: number;
  readonly dataShare: number;
  /** The lines that have both zeros and data, and those of them where the two alternate. */
  readonly mixedLines: number;
  readonly scatteredLines: number;
  /** Whether the data fades towards the zeros. */
  readonly fades: boolean;
}

const NO_ZEROS: ZeroPattern = { zeros: 0, dataShare: 1, mixedLines: 0, scatteredLines: 0, fades: false };

/** The index of the first voxel of each line along an axis. */
function* lineStarts(size: Vec3, along: Axis): Generator<number> {
  const counts = perAxis((axis) => (axis === along ? 1 : Math.min(size[axis], LINES_PER_AXIS)));
  for (const line of rasterOrder(boxOfSize(counts))) {
    yield cellIndex(
      perAxis((axis) => Math.round((line[axis] * (size[axis] - 1)) / Math.max(1, counts[axis] - 1))),
      size,
    );
  }
}

export function zeroPatternOf(voxels: Voxels, size: Vec3, dataType: DataType): ZeroPattern {
  if (!voxels.includes(0)) return NO_ZEROS;
  const [edges, values]: number[][] = [[], []];
  let [zeros, seen, mixedLines, scatteredLines] = [0, 0, 0, 0];
  for (const axis of AXES.filter((each) => size[each] > 1)) {
    const stride = [1, size[0], size[0] * size[1]][axis];
    for (const start of lineStarts(size, axis)) {
      let [changes, lineZeros] = [0, 0];
      for (let i = 0, at = start; i < size[axis]; i++, at += stride) {
        if (voxels[at] === 0) lineZeros++;
        else if (seen % 16 === 0) values.push(Math.abs(voxels[at]));
        seen++;
        if (i === 0 || (voxels[at] === 0) === (voxels[at - stride] === 0)) continue;
        changes++;
        edges.push(Math.abs(voxels[at] || voxels[at - stride]));
      }
      const isOneRunOfData = voxels[start] === 0 && size[axis] - lineZeros >= MIN_DATA_RUN;
      zeros += lineZeros;
      if (changes > 0) mixedLines++;
      if (changes > 2 || (changes === 2 && !isOneRunOfData)) scatteredLines++;
    }
  }
  const least = Math.max(isFloat(dataType) ? 0 : MIN_EDGE_COUNTS, MIN_EDGE_SHARE * (median(values) || 0));
  return { zeros, dataShare: 1 - zeros / seen, mixedLines, scatteredLines, fades: median(edges) < least };
}

/** Whether the samples of one channel show padding, and no zeros that are values. */
export function showsPadding(patterns: readonly ZeroPattern[]): boolean {
  const sum = (count: (pattern: ZeroPattern) => number): number =>
    patterns.reduce((total, each) => total + count(each), 0);
  const doubtfulLines = sum(({ fades, mixedLines, scatteredLines }) => (fades ? mixedLines : scatteredLines));
  return (
    sum(({ zeros }) => zeros) >= MIN_ZEROS &&
    patterns.some(({ dataShare }) => dataShare >= MIN_DATA_SHARE) &&
    doubtfulLines <= MAX_SCATTERED_SHARE * sum(({ mixedLines }) => mixedLines)
  );
}
