// Computes the chunks of a view's content weights: from its voxels the moments of each cell, and from those the
// weights. Voxels that are no data are left out of every mean, so that the edge of a padding does not pass for detail.
import type { Box } from "../../geometry/box.js";
import { product, type Vec3 } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { boxOfChunk, type Chunk } from "../../loader/chunks/chunk.js";
import { type Content, collect, floatsAt, indexIn, type Measurement, rowsOf } from "./cells.js";
import { DerivedCache } from "./derived-cache.js";
import { type Field, OWN_CACHE_BYTES, radiusOf, reachOf, WORKING_FLOATS } from "./field.js";

/** The count, the mean, and the squares about the mean. */
const MOMENTS = 3;
/** Contrast below this share of the mean is the filters' rounding. Flat views must all weigh the same. */
const NOISE = 4e-6;
/** Sums of weights times values must stay finite in float32. */
const MAX_ENERGY = 1e24;
/** The most cells that a chunk of weights depends on, and room for the filter to overrun. */
const BUFFER_FLOATS = 78 ** 3 + 1024;

const MOMENT_GAUGE: Measurement = {
  length: MOMENTS,
  chunks: new DerivedCache("moments", OWN_CACHE_BYTES),
  measureRow: ({ field, ignoresZeros }, start, strides, size, out) =>
    kernels().call.measureCells(start, strides[1], strides[2], ignoresZeros, ...size, field.cell[0], out),
};
const weightChunks = new DerivedCache("weights", OWN_CACHE_BYTES);

let buffers: { readonly taps: number; readonly floats: number[] } | undefined;

/** The first of `floats` holds the moments. */
function ownBuffers(): NonNullable<typeof buffers> {
  buffers ??= {
    taps: kernels().allocate(4096),
    floats: [MOMENTS, ...Array(WORKING_FLOATS - MOMENTS).fill(1)].map((n) => kernels().allocate(4 * n * BUFFER_FLOATS)),
  };
  return buffers;
}

/**
 * The Gaussian's weights for the cells from `first` to `last`, seen from the cell `centre`. All lengths are in cells.
 * The view is `extent` long and mirrored at both ends. Its last cell may be cut short, and then has its centre earlier.
 */
function tapsFor(centre: number, first: number, last: number, sigma: number, extent: number): number[] {
  const reach = 3 * sigma + 0.5;
  const taps = Array.from({ length: last - first + 1 }, (_, i) => {
    const position = (first + i + Math.min(first + i + 1, extent)) / 2;
    let sum = 0;
    for (const image of [position, -position]) {
      const offset = image - (centre + 0.5);
      const lowest = offset - 2 * extent * Math.floor((offset + reach) / (2 * extent));
      for (let distance = lowest; distance < reach; distance += 2 * extent) {
        sum += Math.min(1, reach - Math.abs(distance)) * Math.exp(-0.5 * (distance / sigma) ** 2);
      }
    }
    return sum;
  });
  const total = taps.reduce((a, b) => a + b);
  return taps.map((tap) => tap / total);
}

/** Filters the second buffer, which holds the cells `from`, with a Gaussian. The third gets the cells `to`. */
function blur(from: Box, to: Box, sigma: Vec3, extent: Vec3): Float32Array {
  const { taps, floats } = ownBuffers();
  let [source, target, length] = [floats[1], floats[2], product(from.size)];
  for (const axis of [2, 1, 0]) {
    const [slice, count, radius] = [length / from.size[axis], to.size[axis], radiusOf(sigma[axis])];
    for (let i = 0; i < count; i++) {
      const centre = to.min[axis] + i;
      const first = Math.max(from.min[axis], centre - radius);
      const last = Math.min(from.min[axis] + from.size[axis] - 1, centre + radius);
      floatsAt(taps, last - first + 1).set(tapsFor(centre, first, last, sigma[axis], extent[axis]));
      const start = source + 4 * slice * (first - from.min[axis]);
      kernels().call.filterSlices(start, slice, taps, last - first + 1, target + 4 * i, 4 * count);
    }
    [source, target, length] = [target, source, slice * count];
  }
  return floatsAt(source, length);
}

/** The weights of the cells `box`, from the moments of `outer`. The first filter's result is needed for `inner`. */
function weigh({ meanSigma, energySigma, extent }: Field, box: Box, inner: Box, outer: Box): Float32Array {
  const cells = product(outer.size);
  const [moments, source, , kept] = ownBuffers().floats.map((at, i) => floatsAt(at, i === 0 ? MOMENTS * cells : cells));
  for (let i = 0; i < cells; i++) source[i] = moments[MOMENTS * i];
  kept.set(blur(outer, inner, meanSigma, extent));
  for (let i = 0; i < cells; i++) source[i] = moments[MOMENTS * i] * moments[MOMENTS * i + 1];
  const sums = blur(outer, inner, meanSigma, extent);
  let i = 0;
  for (const start of rowsOf(inner)) {
    for (let at = MOMENTS * indexIn(outer, start), end = i + inner.size[0]; i < end; i++, at += MOMENTS) {
      const [count, mean] = [moments[at], sums[i] / kept[i]];
      const energy = moments[at + 2] / count + (moments[at + 1] - mean) * (moments[at + 1] - mean);
      const isFlat = count === 0 || energy <= NOISE * NOISE * mean * mean;
      // Overflow shows as NaN too.
      kept[i] = isFlat ? 0 : count * Math.min(energy || MAX_ENERGY, MAX_ENERGY);
      source[i] = count;
    }
  }
  const weights = blur(inner, box, energySigma, extent).slice();
  source.set(kept.subarray(0, i));
  const energies = blur(inner, box, energySigma, extent);
  return weights.map((count, at) => (count > 0 ? energies[at] / count : 0));
}

/** Returns one chunk of `field.weights`. */
export async function weightsOf(content: Content, chunk: Chunk): Promise<Float32Array> {
  const { field, ignoresZeros, context } = content;
  const { cache } = context.access;
  const box = boxOfChunk(chunk);
  const found = weightChunks.find(cache, chunk, ignoresZeros, product(box.size));
  if (found) return found;
  const inner = reachOf(box, field.energySigma, field.weights.layout.size);
  const outer = reachOf(inner, field.meanSigma, field.weights.layout.size);
  // The moments are most of the work, so the chunk is claimed only once they are there.
  await collect(content, MOMENT_GAUGE, outer, () => floatsAt(ownBuffers().floats[0], MOMENTS * product(outer.size)));
  return weightChunks.get(cache, chunk, ignoresZeros, product(box.size), async () => weigh(field, box, inner, outer));
}
