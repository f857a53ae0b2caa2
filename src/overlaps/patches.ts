// Samples two views at the same points of their overlap, in patches of bounded size.

import { DATA_TYPES, type DataType } from "../base/data-type.js";
import { spreadOrder } from "../base/math.js";
import { type Affine, compose, transformBounds, translation } from "../geometry/affine.js";
import { type Box, boxOfSize, centresOf, intersect } from "../geometry/box.js";
import { cellAt, cellBox, cellCounts } from "../geometry/cells.js";
import { AXES, ONE, perAxis, product, snap, type Vec3, withAxis } from "../geometry/vector.js";
import type { ArrayRef } from "../loader/chunks/chunk.js";
import type { ChunkAccess } from "../loader/fetch/compute.js";
import { readFloats, takeFloats } from "../loader/read-box.js";
import { Scratch } from "../storage/bytes/scratch.js";
import { resample, WHOLE, windowOf } from "./resample.js";

const PATCH_VOXELS = 2 ** 16;
/** The most that is read of the second view for one patch, which may lie askew in it. */
const MAX_WINDOW_VOXELS = 2 ** 18;
/** Interpolation at this fraction smooths as much as it does on average over all fractions. */
const TYPICAL_FRACTION = 0.5 - Math.sqrt(1 / 12);
const LEAST_CEILING = 2 ** 10 - 1;

/** One level of a view. Its stored values tell which voxels count, and the corrected ones are compared. */
export interface Side {
  readonly stored: ArrayRef;
  readonly corrected: ArrayRef;
  readonly isCoarse: boolean;
}

export interface Overlap {
  readonly sides: readonly [Side, Side];
  readonly firstToSecond: Affine;
  /** The overlap, in voxels of the first view. */
  readonly box: Box;
}

export interface Sampling {
  /** If not, the nearest voxels are taken, which leaves their sharpness as it is. */
  readonly interpolates: boolean;
  readonly dropsZeros: boolean;
  readonly dropsSaturated: boolean;
}

/** The samples of both views, x fastest; NaN where a view has none that counts. They last until the next patch. */
export interface Patch {
  readonly size: Vec3;
  readonly a: Float32Array;
  readonly b: Float32Array;
}

const scratch = new Scratch();

/** The most even shape within `extent` that has at most so many voxels. */
export function shapeWithin(extent: Vec3, voxels: number): Vec3 {
  for (let shape = ONE; ; ) {
    const [axis] = AXES.filter((a) => shape[a] < extent[a]).sort((a, b) => shape[a] - shape[b]);
    const grown = axis === undefined ? shape : withAxis(shape, axis, Math.min(extent[axis], 2 * shape[axis]));
    if (grown === shape || product(grown) > voxels) return shape;
    shape = grown;
  }
}

/** Every patch of the overlap once, in an order of which any beginning is spread over all of it. */
function* patchBoxes({ box, firstToSecond }: Overlap): Generator<Box> {
  let shape = shapeWithin(box.size, PATCH_VOXELS);
  while (product(windowOf(firstToSecond, shape).size) > MAX_WINDOW_VOXELS)
    shape = shapeWithin(box.size, product(shape) / 2);
  const counts = cellCounts(box.size, shape);
  for (const index of spreadOrder(product(counts))) {
    const { min, size } = cellBox(cellAt(index, counts), shape, box.size);
    yield { min: perAxis((axis) => box.min[axis] + min[axis]), size };
  }
}

/** Sets each voxel that touches a NaN to NaN. */
function spreadGaps(values: Float32Array, [width, height, depth]: Vec3): void {
  for (const [stride, extent] of [
    [1, width],
    [width, height],
    [width * height, depth],
  ]) {
    for (let start = 0; start < values.length; start += stride * extent) {
      const end = start + stride * (extent - 1);
      for (let i = start; i < end; i++) if (Number.isNaN(values[i + stride])) values[i] = Number.NaN;
      for (let i = end - 1; i >= start; i--) if (Number.isNaN(values[i])) values[i + stride] = Number.NaN;
    }
  }
}

/** The value at which these voxels are saturated, if any is. A camera of n bits stops at 2^n − 1, whatever type holds it. */
function ceilingOf(values: Float32Array, dataType: DataType): number | undefined {
  let most = 0;
  for (let i = 0; i < values.length; i++) if (values[i] > most) most = values[i];
  const { max } = DATA_TYPES[dataType];
  return most === Math.fround(max) || (most >= LEAST_CEILING && Number.isInteger(Math.log2(most + 1)))
    ? most
    : undefined;
}

async function readSide(access: ChunkAccess, side: Side, window: Box, sampling: Sampling): Promise<Float32Array> {
  const { dropsZeros, dropsSaturated } = sampling;
  const stored = await readFloats(access, side.stored, window, scratch);
  const values = side.corrected === side.stored ? stored : await readFloats(access, side.corrected, window, scratch);
  const ceiling = dropsSaturated ? ceilingOf(stored, side.stored.layout.dataType) : undefined;
  let hasGaps = false;
  for (let i = 0; i < values.length; i++) {
    const value = stored[i];
    if (value !== ceiling && !(dropsZeros && (value === 0 || values[i] === 0)) && Number.isFinite(values[i])) continue;
    values[i] = Number.NaN;
    hasGaps = true;
  }
  // On a coarse level, the voxels around a gap are means of data and of none.
  if (hasGaps && side.isCoarse) spreadGaps(values, window.size);
  return values;
}

/**
 * How far from the first view's voxels the points lie. Interpolation smooths, and a smoother view would pass for a dimmer
 * one. So the points lie half way between the voxels of the two views, or else at a typical fraction in the first.
 */
function evenOffset({ firstToSecond: m, sides }: Overlap, { min, size }: Box): Vec3 {
  const { low, high } = transformBounds(
    m.map((value, i) => (i % 5 === 0 ? value - 1 : value)),
    centresOf({ min, size }),
  );
  return perAxis((axis) => {
    if (sides[0].stored.layout.size[axis] === 1) return 0;
    const shift = snap((low[axis] + high[axis]) / 2, WHOLE);
    if (high[axis] - low[axis] < 0.25) return (Math.round(shift) - shift) / 2;
    return m.slice(4 * axis, 4 * axis + 4).every((value) => Number.isInteger(snap(value, WHOLE)))
      ? 0
      : TYPICAL_FRACTION;
  });
}

/** A single plane has no neighbour to interpolate with, and covers half a voxel on each side. */
function ontoPlanes(m: Affine, patchSize: Vec3, arraySize: Vec3): Affine {
  const { low, high } = transformBounds(m, centresOf(boxOfSize(patchSize)));
  return m.map((value, i) => (arraySize[i >> 2] === 1 && low[i >> 2] >= -0.5 && high[i >> 2] <= 0.5 ? 0 : value));
}

export async function* patchesOf(access: ChunkAccess, overlap: Overlap, sampling: Sampling): AsyncGenerator<Patch> {
  for (const box of patchBoxes(overlap)) {
    const offset = sampling.interpolates ? evenOffset(overlap, box) : [0, 0, 0];
    const toFirst = translation(perAxis((axis) => box.min[axis] + offset[axis]));
    const sizes = overlap.sides.map(({ stored }) => stored.layout.size);
    const maps = [toFirst, compose(overlap.firstToSecond, toFirst)].map((m, i) => ontoPlanes(m, box.size, sizes[i]));
    const windows = maps.flatMap((m, i) => intersect(windowOf(m, box.size), boxOfSize(sizes[i])) ?? []);
    if (windows.length < 2) continue;
    access.checkpoint?.();
    scratch.reset();
    const samples: Float32Array[] = [];
    for (const [i, window] of windows.entries()) {
      const values = await readSide(access, overlap.sides[i], window, sampling);
      const toWindow = compose(translation(perAxis((axis) => -window.min[axis])), maps[i]);
      samples.push(
        resample(
          values,
          window.size,
          toWindow,
          box.size,
          sampling.interpolates,
          takeFloats(scratch, product(box.size)),
        ),
      );
    }
    yield { size: box.size, a: samples[0], b: samples[1] };
  }
}
