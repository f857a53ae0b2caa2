// The float32 images of a worker. They lie on a stack in the kernels' memory, so they make no garbage.

import { cellIndex } from "../../geometry/cells.js";
import { product, type Vec3 } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { IMAGE_BYTES } from "./protocol.js";

/** The filters write up to 15 lines past an image, and no line is longer than this. */
export const MAX_LINE = 2 ** 13;

/** The values lie x fastest. */
export interface FloatImage {
  readonly address: number;
  readonly size: Vec3;
}

let [bottom, top] = [0, 0];

export function takeBytes(length: number): number {
  if (bottom === 0) [bottom, top] = Array(2).fill(kernels().allocate(IMAGE_BYTES + 16 * 4 * MAX_LINE));
  const address = top;
  // The kernels write whole vectors.
  top += 64 * Math.ceil(length / 64) + 64;
  if (top > bottom + IMAGE_BYTES) throw new RangeError("The images of a comparison do not fit their buffer.");
  return address;
}

export function newImage(size: Vec3): FloatImage {
  return { address: takeBytes(4 * product(size)), size };
}

/** Frees the images that are taken while `work` runs. Such calls may be nested, but must not overlap otherwise. */
export function withImages<T>(work: () => T): T {
  const mark = takeBytes(0);
  const free = (): void => {
    top = mark;
  };
  try {
    const result = work();
    if (result instanceof Promise) return result.finally(free) as T;
    free();
    return result;
  } catch (error) {
    free();
    throw error;
  }
}

/** The view is valid until the next `await`, after which the kernels' memory may have moved. */
export function valuesOf({ address, size }: FloatImage): Float32Array {
  return new Float32Array(kernels().heap.buffer, address, product(size));
}

export function sumOfValues({ address, size }: FloatImage): number {
  return kernels().call.sumValues(address, product(size), false);
}

export function sumOfSquares({ address, size }: FloatImage): number {
  return kernels().call.sumValues(address, product(size), true);
}

/** Adds scale · other + offset to an image of the same size. */
export function addImage(target: FloatImage, other: FloatImage, scale: number, offset = 0): void {
  kernels().call.addScaled(target.address, other.address, product(target.size), scale, offset);
}

export function scaleImage(image: FloatImage, scale: number): void {
  withImages(() => {
    const scales = newImage(image.size);
    valuesOf(scales).fill(scale);
    multiplyImages(image, scales, image);
  });
}

export function multiplyImages(a: FloatImage, b: FloatImage, out: FloatImage = newImage(a.size)): FloatImage {
  kernels().call.multiplyValues(a.address, b.address, product(a.size), out.address);
  return out;
}

/** Copies an image into a larger one, with its first voxel at `min`. */
export function pasteImage(image: FloatImage, target: FloatImage, min: Vec3): void {
  const [from, to, [width, height, depth]] = [valuesOf(image), valuesOf(target), image.size];
  for (let z = 0, at = 0; z < depth; z++) {
    for (let y = 0; y < height; y++, at += width)
      to.set(from.subarray(at, at + width), cellIndex([min[0], min[1] + y, min[2] + z], target.size));
  }
}
