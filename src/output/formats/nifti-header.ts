// The header of NIfTI-1, or of NIfTI-2 where an axis is too long for that. Lengths are in millimeters, which some of its
// readers assume whatever the header says.

import { asBuffer, DATA_TYPES, type DataType } from "../../base/data-type.js";
import { parseUnit, unitRatio } from "../../base/units.js";
import {
  affineOf,
  applyMatrix,
  diagonal,
  type Matrix3,
  matrixOf,
  multiplyMatrices,
  transposeMatrix,
} from "../../geometry/matrix.js";
import { scaleVector } from "../../geometry/vector.js";
import { requirePackage } from "../../runtime/packages.js";
import { joined, u8, u16, u32, u64 } from "../../storage/bytes/fields.js";
import type { Grid, Job } from "../volume/job.js";
import { MARK } from "./seal.js";

const TYPE_NUMBERS: Readonly<Record<DataType, number>> = {
  uint8: 2,
  int16: 4,
  int32: 8,
  float32: 16,
  float64: 64,
  int8: 256,
  uint16: 512,
  uint32: 768,
};
const LONGEST_IN_VERSION_1 = 32767;
const [MILLIMETERS, SECONDS, SCANNER_SPACE] = [2, 8, 1];
/** NIfTI's world runs to the right, the front and the top. An axis that begins at one of these letters runs along it. */
const BACK_SIDES = "lpi";
const FRONT_SIDES = "ras";

/** The unit vector of each of our axes in NIfTI's world, as the columns of a matrix. */
function directionsOf({ orientation = "ipl" }: Grid): Matrix3 {
  return matrixOf(
    (row, column) =>
      Number(orientation[2 - column] === BACK_SIDES[row]) - Number(orientation[2 - column] === FRONT_SIDES[row]),
  );
}

/** The quaternion's last three numbers, and the sign of the third axis that makes the rest a rotation. */
function quaternionOf(m: Matrix3): { numbers: number[]; handedness: number } {
  const { mat3, quat } = requirePackage<typeof import("gl-matrix")>("gl-matrix");
  const handedness = mat3.determinant([...m]);
  const columns = transposeMatrix(m).map((entry, i) => (i >= 6 ? handedness * entry : entry));
  const [x, y, z, w] = quat.fromMat3([0, 0, 0, 0], columns);
  return { numbers: [x, y, z].map((part) => (w < 0 ? -part : part)), handedness };
}

export function niftiHeader({ grid, dataType, channels, timepoints, timeStep }: Job): Buffer {
  const extents = [...grid.size, timepoints.length, channels.length];
  const dimensions = [channels.length > 1 ? 5 : timepoints.length > 1 ? 4 : 3, ...extents, 1, 1];
  const [sides, origin] = [grid.voxelSize, grid.physicalOrigin].map((lengths) =>
    scaleVector(lengths, unitRatio(grid.unit, "mm")),
  );
  const directions = directionsOf(grid);
  const [shift, { numbers, handedness }] = [applyMatrix(directions, origin), quaternionOf(directions)];
  const steps = [handedness, ...sides, timeStep ?? 1, 1, 1, 1];
  const place = [...numbers, ...shift, ...affineOf(multiplyMatrices(directions, diagonal(sides)), shift)];
  const units = (parseUnit(grid.unit) ? MILLIMETERS : 0) + (timeStep ? SECONDS : 0);
  const type = u16(TYPE_NUMBERS[dataType], 8 * DATA_TYPES[dataType].bytes);
  const isLong = Math.max(...extents) > LONGEST_IN_VERSION_1;
  const reals = (...values: number[]): Buffer => asBuffer((isLong ? Float64Array : Float32Array).from(values));
  // Four zero bytes after the header say that no extension follows. Our mark lies in fields that are not used.
  const fields: Readonly<Record<number, Uint8Array>> = isLong
    ? {
        0: joined(u32(540), "n+2\0\r\n\x1a\n", type, u64(...dimensions), MARK),
        104: joined(reals(...steps), u64(544), reals(1, 0)),
        344: joined(u32(SCANNER_SPACE, SCANNER_SPACE), reals(...place)),
        500: u32(units),
      }
    : {
        0: u32(348),
        14: MARK,
        40: u16(...dimensions),
        70: type,
        76: reals(...steps, 352, 1, 0),
        123: u8(units),
        252: joined(u16(SCANNER_SPACE, SCANNER_SPACE), reals(...place)),
        344: joined("n+1"),
      };
  const header = Buffer.alloc(isLong ? 544 : 352);
  for (const [at, bytes] of Object.entries(fields)) header.set(bytes, Number(at));
  return header;
}
