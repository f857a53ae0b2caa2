// Removes from an image what belongs to the camera or the file, and would otherwise match itself in the other view.

import { sumOf } from "../../base/math.js";
import { product, type Vec3 } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { addImage, type FloatImage, newImage, sumOfValues, valuesOf } from "./image.js";
import type { Stripes } from "./protocol.js";

const SAMPLED_ROWS = 64;

/** Padding comes in long runs and ends abruptly, whereas the zeros of a dark specimen are scattered or fade in. */
function hasZeroPadding(image: FloatImage): boolean {
  const [values, width] = [valuesOf(image), image.size[0]];
  const rowCount = values.length / width;
  const starts = Array.from(
    { length: Math.min(rowCount, SAMPLED_ROWS) },
    (_, i) => width * ((i * 1_000_003) % rowCount),
  );
  let [zeros, changes, sum, faint] = [0, 0, 0, 0];
  for (const start of starts) {
    for (let i = start; i < start + width; i++) {
      if (values[i] === 0) zeros++;
      else sum += values[i] || 0;
      if (i > start && (values[i] === 0) !== (values[i - 1] === 0)) changes++;
    }
  }
  const others = starts.length * width - zeros;
  if (zeros === 0 || changes > 2 * starts.length) return false;
  for (const start of starts) {
    for (let i = start; i < start + width; i++) if (values[i] !== 0 && values[i] < sum / others / 16) faint++;
  }
  return faint <= changes / 2;
}

/** Sets zero padding to NaN, which stands for no data. */
export function markPadding(image: FloatImage): void {
  if (!hasZeroPadding(image)) return;
  const values = valuesOf(image);
  for (let i = 0; i < values.length; i++) if (values[i] === 0) values[i] = Number.NaN;
}

export function removeHotPixels(image: FloatImage): FloatImage {
  if (image.size[0] < 3 || image.size[1] < 3) return image;
  const cleaned = newImage(image.size);
  kernels().call.despeckle(image.address, ...image.size, cleaned.address);
  return cleaned;
}

/** The image begins at `min` on a level with these factors. */
export function removeStripes(image: FloatImage, min: Vec3, factors: Vec3, { columns, rows }: Stripes): void {
  if (!columns && !rows) return;
  const [alongX, alongY] = [columns, rows].map((offsets, axis) =>
    Float32Array.from({ length: image.size[axis] }, (_, i) => {
      const under = offsets?.slice((min[axis] + i) * factors[axis], (min[axis] + i + 1) * factors[axis]) ?? [];
      return sumOf(under, (offset) => offset) / factors[axis];
    }),
  );
  const values = valuesOf(image);
  for (let line = 0, at = 0; at < values.length; line++) {
    const offset = alongY[line % alongY.length];
    for (let x = 0; x < alongX.length; x++) values[at++] -= offset + alongX[x];
  }
}

/**
 * Keeps the pixels of one colour of a chessboard, and interpolates the others. Two frames of a camera that keep
 * different colours share no pixel, so its fixed pattern cannot hold them together.
 */
export function keepAlternatePixels(image: FloatImage, parity: number): void {
  const [values, [width, height, depth]] = [valuesOf(image), image.size];
  for (let line = 0; line < height * depth && width > 1 && height > 1; line++) {
    const y = line % height;
    const [up, down] = [y > 0 ? -width : width, y < height - 1 ? width : -width];
    for (let x = (y + parity) & 1, at = line * width + x; x < width; x += 2, at += 2) {
      const sides = values[x > 0 ? at - 1 : at + 1] + values[x < width - 1 ? at + 1 : at - 1];
      values[at] = (sides + values[at + up] + values[at + down]) / 4;
    }
  }
}

/**
 * Subtracts the mean from images of one size, and sets them to 0 wherever one of them has no data. If there are such
 * voxels, it returns a mask that is 0 there, and 1 elsewhere.
 */
export function centreAndFillGaps(...images: FloatImage[]): FloatImage | undefined {
  const count = product(images[0].size);
  const sums = images.map(sumOfValues);
  if (sums.every(Number.isFinite)) {
    for (const [i, image] of images.entries()) addImage(image, image, 0, -sums[i] / count);
    return undefined;
  }
  const mask = newImage(images[0].size);
  const isData = valuesOf(mask).fill(1);
  const all = images.map(valuesOf);
  for (const values of all) for (let i = 0; i < count; i++) if (!Number.isFinite(values[i])) isData[i] = 0;
  for (const values of all) {
    let sum = 0;
    for (let i = 0; i < count; i++) if (isData[i]) sum += values[i];
    const mean = sum / sumOfValues(mask);
    for (let i = 0; i < count; i++) values[i] = isData[i] ? values[i] - mean : 0;
  }
  return mask;
}
