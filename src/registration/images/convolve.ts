// Cross-correlation by the fast Fourier transform.

import type { Box } from "../../geometry/box.js";
import { perAxis, product, type Vec3, ZERO } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { type FloatImage, newImage, pasteImage, valuesOf, withImages } from "./image.js";

function rootsOfUnity(length: number): number {
  const roots = newImage([length, 1, 1]);
  const values = valuesOf(roots);
  for (let k = 0; 2 * k + 1 < length; k++) {
    values[2 * k] = Math.cos((2 * Math.PI * k) / length);
    values[2 * k + 1] = Math.sin((2 * Math.PI * k) / length);
  }
  return roots.address;
}

/**
 * The size of the transform with which no lag in a box wraps around. At lag t, voxel j of the second image meets voxel
 * j + t of the first.
 */
export function transformSize(first: Vec3, second: Vec3, lags: Box): Vec3 {
  return perAxis((axis) => {
    const [low, high] = [lags.min[axis], lags.min[axis] + lags.size[axis] - 1];
    const needed = Math.max(first[axis], second[axis], high + second[axis], first[axis] - low, axis < 2 ? 4 : 1);
    return 2 ** Math.ceil(Math.log2(needed));
  });
}

/**
 * Returns Σ a(j + t) · b(j) for each lag t. With b reversed, that is half the imaginary part of the convolution of
 * a + ib with itself, which takes one transform each way. The images should have about the same energy.
 */
export function crossCorrelate(a: FloatImage, b: FloatImage, lags: Box): FloatImage {
  const result = newImage(lags.size);
  withImages(() => {
    const size = transformSize(a.size, b.size, lags);
    const [nx, ny, nz] = size;
    const [re, im, turnedRe, turnedIm] = Array.from({ length: 4 }, () => newImage(size));
    const [rootsX, rootsY, rootsZ] = size.map(rootsOfUnity);
    const { call } = kernels();
    for (const padded of [re, im]) valuesOf(padded).fill(0);
    pasteImage(a, re, ZERO);
    valuesOf(b).reverse();
    pasteImage(b, im, ZERO);
    valuesOf(b).reverse();
    const alongYAndZ = (isInverse: boolean): void => {
      call.fourierAxis(re.address, im.address, nx, ny, nz, rootsY, isInverse);
      call.fourierAxis(re.address, im.address, nx * ny, nz, 1, rootsZ, isInverse);
    };
    alongYAndZ(false);
    call.transposeFloats(re.address, nx, ny * nz, turnedRe.address);
    call.transposeFloats(im.address, nx, ny * nz, turnedIm.address);
    call.fourierAxis(turnedRe.address, turnedIm.address, ny * nz, nx, 1, rootsX, false);
    call.squareComplex(turnedRe.address, turnedIm.address, product(size), 0.5 / product(size));
    call.fourierAxis(turnedRe.address, turnedIm.address, ny * nz, nx, 1, rootsX, true);
    call.transposeFloats(turnedRe.address, ny * nz, nx, re.address);
    call.transposeFloats(turnedIm.address, ny * nz, nx, im.address);
    alongYAndZ(true);

    const [x, y, z] = perAxis((axis) => lags.min[axis] + b.size[axis] - 1);
    const [from, to, [width, height, depth]] = [valuesOf(im), valuesOf(result), lags.size];
    for (let k = 0, at = 0; k < depth; k++) {
      for (let j = 0; j < height; j++, at += width) {
        const start = x + nx * (y + j + ny * (z + k));
        to.set(from.subarray(start, start + width), at);
      }
    }
  });
  return result;
}
