import { asVoxels, DATA_TYPES, type DataType } from "../base/data-type.js";
import type { Box } from "../geometry/box.js";
import { product, type Vec3 } from "../geometry/vector.js";
import { TYPE_CODES } from "./codes.js";
import { kernels } from "./module.js";

/** The voxels of `box` in the kernels' memory: little-endian, x fastest, without gaps. */
export interface Raster {
  readonly address: number;
  readonly box: Box;
  readonly dataType: DataType;
}

/** The bytes from one voxel to the next along each axis. */
export function stridesOf({ box, dataType }: Raster): Vec3 {
  const { bytes } = DATA_TYPES[dataType];
  return [bytes, bytes * box.size[0], bytes * box.size[0] * box.size[1]];
}

export function addressOf(raster: Raster, voxel: Vec3): number {
  const [x, y, z] = stridesOf(raster);
  const { min } = raster.box;
  return raster.address + (voxel[0] - min[0]) * x + (voxel[1] - min[1]) * y + (voxel[2] - min[2]) * z;
}

export function bytesOf(raster: Raster): Uint8Array {
  return kernels().bytes(raster.address, stridesOf(raster)[2] * raster.box.size[2]);
}

export function isZero(raster: Raster): boolean {
  return kernels().call.isZero(raster.address, stridesOf(raster)[2] * raster.box.size[2]) !== 0;
}

/** Sets a part of a raster to one value. */
export function clear(raster: Raster, { min, size }: Box, value = 0): void {
  const voxels = asVoxels(bytesOf(raster), raster.dataType);
  const [x, y, z] = stridesOf(raster);
  const wholeRows = size[0] * x === y;
  const start = addressOf(raster, min) - raster.address;
  for (let k = 0; k < size[2]; k++) {
    for (let j = 0; j < (wholeRows ? 1 : size[1]); j++) {
      const at = (start + k * z + j * y) / x;
      voxels.fill(value, at, at + size[0] * (wholeRows ? size[1] : 1));
    }
  }
}

/** How a cell of voxels is reduced to one: by the mean, or by the most frequent value. */
export type Reduction = "mean" | "mode";

/** Ties go as in the kernel: to the first label, and to 0 last. */
function modeOf(cell: Float64Array): number {
  if (cell.every((value) => value === cell[0])) return cell[0];
  const scores = new Map<number, number>();
  for (const value of cell) scores.set(value, (scores.get(value) ?? (value === 0 ? 0 : 0.5)) + 1);
  return [...scores].reduce((best, each) => (each[1] > best[1] ? each : best))[0];
}

/**
 * Reduces cells of any size. Only a pyramid with explicit factors has steps above 2, so there is no kernel for them.
 */
function reduceCells(source: Raster, steps: Vec3, target: Raster, { min, size }: Box, reduction: Reduction): void {
  const { bytes, max } = DATA_TYPES[source.dataType];
  const [from, to] = [source, target].map((raster) => asVoxels(bytesOf(raster), raster.dataType));
  const [rowLength, planeLength] = [source.box.size[0], source.box.size[0] * source.box.size[1]];
  const [[width, height, depth], count, isComplete] = [steps, product(steps), Number.isFinite(max)];
  const labels = reduction === "mode" ? new Float64Array(count) : undefined;
  for (let z = min[2]; z < min[2] + size[2]; z++) {
    for (let y = min[1]; y < min[1] + size[1]; y++) {
      let cell = (addressOf(source, [min[0] * width, y * height, z * depth]) - source.address) / bytes;
      const first = (addressOf(target, [min[0], y, z]) - target.address) / bytes;
      for (let at = first; at < first + size[0]; at++, cell += width) {
        let sum = 0;
        for (let k = 0; k < depth; k++) {
          for (let j = 0, row = cell + k * planeLength; j < height; j++, row += rowLength) {
            if (labels) for (let i = 0; i < width; i++) labels[i + width * (j + height * k)] = from[row + i];
            else for (let i = 0; i < width; i++) sum += from[row + i];
          }
        }
        to[at] = labels ? modeOf(labels) : isComplete ? Math.floor(sum / count + 0.5) : sum / count;
      }
    }
  }
}

/** Fills `box` of the target from cells of `steps` voxels of the source, which holds them all. */
export function halve(source: Raster, steps: Vec3, target: Raster, box: Box, reduction: Reduction): void {
  if (steps.some((step) => step > 2)) reduceCells(source, steps, target, box, reduction);
  else halveByKernel(source, steps, target, box, reduction);
}

function halveByKernel(source: Raster, steps: Vec3, target: Raster, { min, size }: Box, reduction: Reduction): void {
  const [x, y, z] = stridesOf(source);
  const [, outY, outZ] = stridesOf(target);
  const from = addressOf(source, [min[0] * steps[0], min[1] * steps[1], min[2] * steps[2]]);
  const to = addressOf(target, min);
  const [toX, toY, toZ] = [(steps[0] - 1) * x, (steps[1] - 1) * y, (steps[2] - 1) * z];
  const { call } = kernels();
  const [halveRows, kind] =
    reduction === "mode" ? [call.halveLabels, x] : [call.halveRows, TYPE_CODES[source.dataType]];
  for (let k = 0; k < size[2]; k++) {
    const plane = from + k * steps[2] * z;
    halveRows(kind, size[0], size[1], plane, steps[1] * y, toX, toY, toZ, to + k * outZ, outY);
  }
}
