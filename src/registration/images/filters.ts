// Separable filters. Each result has taps of its own, so that the edges of a thin overlap are handled exactly.

import { clamp } from "../../base/math.js";
import { AXES, type Axis, perAxis, product } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { addImage, type FloatImage, multiplyImages, newImage, takeBytes, valuesOf, withImages } from "./image.js";

/** A result is gain · Σ taps[k] · input[first + k]. Rows share their taps where they can. */
interface FilterRow {
  readonly first: number;
  readonly taps: readonly number[];
  readonly gain: number;
}

export type AxisFilter = readonly FilterRow[];

/** The points start + i · step along an axis, for i below `count`. */
export interface Samples {
  readonly start: number;
  readonly step: number;
  readonly count: number;
}

const UNIT_TAP = [1];

function filterOf(count: number, rowAt: (index: number) => FilterRow): AxisFilter {
  const rows: FilterRow[] = [];
  for (let i = 0; i < count; i++) rows.push(rowAt(i));
  return rows;
}

export function identityFilter(count: number): AxisFilter {
  return filterOf(count, (first) => ({ first, taps: UNIT_TAP, gain: 1 }));
}

/** Each result is the sum of the inputs in a range, times `gain`. */
export function sumFilter(
  count: number,
  rangeAt: (index: number) => readonly [from: number, to: number],
  gain = 1,
): AxisFilter {
  const ones: number[][] = [];
  return filterOf(count, (index) => {
    const [first, to] = rangeAt(index);
    ones[to - first] ??= Array(to - first).fill(1);
    return { first, taps: ones[to - first], gain };
  });
}

export function binFilter(count: number, bin: number): AxisFilter {
  return sumFilter(count, (index) => [index * bin, (index + 1) * bin], 1 / bin);
}

/** The taps that fit a line to `count` inputs under Gaussian weights, and give its value at `position` among them. */
function lineFitTaps(count: number, position: number, sigma: number): number[] {
  if (count === 1) return [1];
  const taps: number[] = [];
  let [sum, moment, square] = [0, 0, 0];
  for (let i = 0; i < count; i++) {
    const distance = i - position;
    taps.push(Math.exp(-0.5 * (distance / sigma) ** 2));
    sum += taps[i];
    moment += taps[i] * distance;
    square += taps[i] * distance * distance;
  }
  return taps.map((tap, i) => (tap * (square - (i - position) * moment)) / (sum * square - moment * moment));
}

/**
 * Samples `length` inputs through a Gaussian. Each result lies exactly at its point, even at an edge or beyond it, and
 * from a sigma of 0.8 on its blur hardly depends on the fraction. Input i is first multiplied by
 * exp(slope · (i − length / 2)).
 */
export function gaussianFilter(length: number, { start, step, count }: Samples, sigma: number, slope = 0): AxisFilter {
  const reach = 3 * sigma + 0.25;
  let inner: number[] | undefined;
  return filterOf(count, (index) => {
    const position = start + index * step;
    const [low, high] = [Math.ceil(start - reach) + index * step, Math.floor(start + reach) + index * step];
    const first = Math.max(0, Math.min(low, length - 2));
    const last = Math.min(length - 1, Math.max(high, 1));
    const isInner = first === low && last === high;
    const taps =
      (isInner && inner) ||
      lineFitTaps(last + 1 - first, position - first, sigma).map((tap, k) => tap * Math.exp(slope * k));
    if (isInner) inner = taps;
    return { first, taps, gain: slope === 0 ? 1 : Math.exp(slope * (first - length / 2)) };
  });
}

/** Interpolates linearly from some samples to all the whole points below `length`. */
function interpolationFilter({ start, step, count }: Samples, length: number): AxisFilter {
  return filterOf(length, (index) => {
    const position = (index - start) / step;
    const first = clamp(Math.floor(position), 0, count - 2);
    return { first, taps: count === 1 ? UNIT_TAP : [first + 1 - position, position - first], gain: 1 };
  });
}

/** Returns the address of a filter's table, as assembly/separable.ts reads it. */
function storeFilter(filter: AxisFilter): number {
  const table = takeBytes(16 * filter.length);
  const { buffer } = kernels().heap;
  const [words, floats] = [new Int32Array(buffer), new Float32Array(buffer)];
  const stored = new Map<readonly number[], number>();
  for (let row = 0, at = table / 4; row < filter.length; row++, at += 4) {
    const { first, taps, gain } = filter[row];
    let address = stored.get(taps);
    if (address === undefined) {
      address = takeBytes(4 * taps.length);
      floats.set(taps, address / 4);
      stored.set(taps, address);
    }
    words[at] = first;
    words[at + 1] = taps.length;
    words[at + 2] = address;
    floats[at + 3] = gain;
  }
  return table;
}

/** Applies a filter along each axis. The result is a new image. */
export function filterImage(image: FloatImage, filterAlong: (axis: Axis) => AxisFilter): FloatImage {
  const filters = AXES.map(filterAlong);
  const result = newImage(perAxis((axis) => filters[axis].length));
  withImages(() => {
    // The tables come first, because each pass writes past its result.
    const tables = filters.map(storeFilter);
    let [source, count] = [image.address, product(image.size)];
    for (const axis of AXES.toReversed()) {
      const [slice, { length }] = [count / image.size[axis], filters[axis]];
      if (length === 1 && image.size[axis] === 1 && filters[axis][0].gain === 1) continue;
      const out = takeBytes(4 * slice * length);
      kernels().call.filterAxis(source, slice, tables[axis], length, out);
      [source, count] = [out, slice * length];
    }
    kernels().heap.copyWithin(result.address, source, source + 4 * count);
  });
  return result;
}

export function smoothImage(image: FloatImage, sigma: number): FloatImage {
  return filterImage(image, (axis) =>
    gaussianFilter(image.size[axis], { start: 0, step: 1, count: image.size[axis] }, sigma),
  );
}

/** Subtracts what varies slowly, such as shading. `sigma` is a whole number. */
export function removeBackground(image: FloatImage, sigma: number): void {
  const samples = image.size.map((length) => {
    const count = Math.ceil((length - 1) / sigma) + 1;
    return { start: (length - 1 - (count - 1) * sigma) / 2, step: sigma, count };
  });
  withImages(() => {
    const coarse = filterImage(image, (axis) => gaussianFilter(image.size[axis], samples[axis], sigma));
    addImage(
      image,
      filterImage(coarse, (axis) => interpolationFilter(samples[axis], image.size[axis])),
      -1,
    );
  });
}

/** Subtracts what all planes have in common. That removes every offset that belongs to a pixel of the camera. */
export function removeMeanPlane(image: FloatImage): void {
  const [width, height, depth] = image.size;
  withImages(() => {
    const mean = newImage([width, height, 1]);
    const planes = Array.from({ length: depth }, (_, z) => ({
      ...mean,
      address: image.address + 4 * z * width * height,
    }));
    valuesOf(mean).fill(0);
    for (const plane of planes) addImage(mean, plane, 1 / depth);
    // The kernel works in whole vectors, so zeros must follow the mean.
    valuesOf({ ...mean, size: [width * height + 3, 1, 1] }).fill(0, width * height);
    for (const plane of planes) addImage(plane, mean, -1);
  });
}

/** Subtracts the mean of each row, and that of each column. */
export function removeLineMeans(image: FloatImage): void {
  for (const along of [0, 1]) {
    withImages(() => {
      const means = filterImage(image, (axis) =>
        axis === along ? binFilter(1, image.size[axis]) : identityFilter(image.size[axis]),
      );
      const spread = (axis: Axis): AxisFilter =>
        axis === along ? sumFilter(image.size[axis], () => [0, 1]) : identityFilter(image.size[axis]);
      addImage(image, filterImage(means, spread), -1);
    });
  }
}

/** Replaces an image by the length of its gradient, which is alike for stains that outline the same structure. */
export function findEdges(image: FloatImage): void {
  withImages(() => {
    const smooth = smoothImage(image, 1.5);
    valuesOf(image).fill(0);
    for (const along of AXES.filter((axis) => image.size[axis] > 2)) {
      const [length, taps] = [image.size[along], [-1, 0, 1]];
      const difference = filterOf(length, (i) => ({ first: clamp(i - 1, 0, length - 3), taps, gain: 1 }));
      withImages(() => {
        const slope = filterImage(smooth, (axis) => (axis === along ? difference : identityFilter(image.size[axis])));
        addImage(image, multiplyImages(slope, slope, slope), 1);
      });
    }
    const values = valuesOf(image);
    for (let i = 0; i < values.length; i++) values[i] = Math.sqrt(values[i]);
  });
}
