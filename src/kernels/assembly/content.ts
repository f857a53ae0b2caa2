// Content weights: the steps that make a view's coarse field, and the reading of that field along a row.
import { sampleAffine } from "./affine";
import { constant, lerp } from "./lanes";
import { axisOf, ROW_BYTES, row, rowOf, View } from "./view";

const KNOTS: usize = memory.data(ROW_BYTES, 16);
const FACTORS: usize = memory.data(ROW_BYTES, 16);
const QUARTERS: usize = memory.data<f32>([0, 0.25, 0.5, 0.75], 16);
/** These buffers have an entry for each column of a row of cells, which is no longer than a row of a piece. */
const COUNTS: usize = memory.data(ROW_BYTES, 16);
const MEANS: usize = memory.data(ROW_BYTES, 16);
const SQUARES: usize = memory.data(ROW_BYTES, 16);

/** `field` is a record like the view's own. If `isSparse`, its x counts every fourth voxel of the output grid. */
export function setContent(view: View, field: usize, isSparse: bool): void {
  view.content = field;
  view.contentIsSparse = isSparse;
}

/** Multiplies the weights of `count` voxels of the current row by the view's field. */
export function multiplyByContent(view: View, from: i32, count: i32, out: usize): void {
  const field = changetype<View>(view.content);
  for (let a = 0; a < 3; a++) {
    const axis = axisOf(field, a);
    axis.row = rowOf(axis, row.y, row.z);
  }
  const x = row.x + f64(from);
  let factors = FACTORS;
  if (view.contentIsSparse) {
    const firstKnot = floor(x / 4);
    const skip = i32(x - 4 * firstKnot);
    const gaps = (skip + count + 3) >> 2;
    const quarters = v128.load(QUARTERS);
    sampleAffine(field, firstKnot, gaps + 1, KNOTS);
    for (let at: usize = 0, end: usize = gaps << 2; at < end; at += 4) {
      v128.store(at << 2, lerp(v128.load32_splat(at, KNOTS), v128.load32_splat(at, KNOTS + 4), quarters), FACTORS);
    }
    factors += skip << 2;
  } else {
    sampleAffine(field, x, count, FACTORS);
  }
  // Between a large weight and a tiny one, rounding could give 0.
  const least = constant(1e-18);
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
    v128.store(out + at, f32x4.mul(v128.load(out + at), f32x4.pmax(v128.load(factors + at), least)));
  }
}

/** A value is data if it is finite and not `absent`. */
function isData(v: v128, absent: v128): v128 {
  return v128.and(f32x4.eq(f32x4.sub(v, v), f32x4.splat(0)), f32x4.ne(v, absent));
}

/** The statistics of four columns of ny × nz voxels. Squares are taken about the mean, where they do not cancel. */
function measureColumns(at: usize, ny: i32, nz: i32, toY: usize, toZ: usize, absent: v128, column: usize): void {
  let counts = i32x4.splat(0);
  let sums = f32x4.splat(0);
  for (let plane = at; plane < at + usize(nz) * toZ; plane += toZ) {
    for (let here = plane, end = plane + usize(ny) * toY; here < end; here += toY) {
      const counted = isData(v128.load(here), absent);
      counts = i32x4.sub(counts, counted);
      sums = f32x4.add(sums, v128.and(v128.load(here), counted));
    }
  }
  const means = f32x4.div(sums, f32x4.convert_i32x4_s(i32x4.max_s(counts, i32x4.splat(1))));
  let squares = f32x4.splat(0);
  for (let plane = at; plane < at + usize(nz) * toZ; plane += toZ) {
    for (let here = plane, end = plane + usize(ny) * toY; here < end; here += toY) {
      const excess = v128.and(f32x4.sub(v128.load(here), means), isData(v128.load(here), absent));
      squares = f32x4.add(squares, f32x4.mul(excess, excess));
    }
  }
  v128.store(column, counts, COUNTS);
  v128.store(column, means, MEANS);
  v128.store(column, squares, SQUARES);
}

/**
 * Measures a row of cells that are `width` × ny × nz voxels of a window, `nx` voxels in all. Each gets three float32
 * at `out`: how many of its voxels are data, their mean, and the sum of their squares about it.
 */
// biome-ignore format: one line for each group of arguments
export function measureCells(
  window: usize, toY: usize, toZ: usize, ignoresZeros: bool,
  nx: i32, ny: i32, nz: i32, width: i32, out: usize,
): void {
  const absent = constant(ignoresZeros ? 0 : f32.NaN);
  for (let at: usize = 0; at < usize(nx << 2); at += 16) measureColumns(window + at, ny, nz, toY, toZ, absent, at);
  for (let first = 0; first < nx; first += width, out += 12) {
    const end = min(nx, first + width) << 2;
    let count: f64 = 0;
    let sum: f64 = 0;
    let squares: f64 = 0;
    for (let at = first << 2; at < end; at += 4) {
      count += f64(load<i32>(at, COUNTS));
      sum += f64(load<i32>(at, COUNTS)) * f64(load<f32>(at, MEANS));
    }
    const mean = count > 0 ? sum / count : 0;
    for (let at = first << 2; at < end; at += 4) {
      const excess = f64(load<f32>(at, MEANS)) - mean;
      squares += f64(load<f32>(at, SQUARES)) + f64(load<i32>(at, COUNTS)) * excess * excess;
    }
    store<f32>(out, f32(count));
    store<f32>(out, f32(mean), 4);
    store<f32>(out, f32(squares), 8);
  }
}

/**
 * As `measureCells`, for cells of at most 8³ voxels. Each gets one whole number of 24 bits, as a float32: a byte for x,
 * y and z, with a bit for each plane across that axis in which some voxel is not 0.
 */
// biome-ignore format: one line for each group of arguments
export function occupyCells(
  window: usize, toY: usize, toZ: usize,
  nx: i32, ny: i32, nz: i32, width: i32, out: usize,
): void {
  const zero = f32x4.splat(0);
  for (let first = 0; first < nx; first += width, out += 4) {
    const inCell = (1 << min(width, nx - first)) - 1;
    let planes = 0;
    for (let k = 0; k < nz; k++) {
      for (let j = 0, at = window + (first << 2) + usize(k) * toZ; j < ny; j++, at += toY) {
        const low = i32x4.bitmask(f32x4.ne(v128.load(at), zero));
        const columns = (low | (i32x4.bitmask(f32x4.ne(v128.load(at, 16), zero)) << 4)) & inCell;
        planes |= select(columns | (0x100 << j) | (0x10000 << k), 0, columns);
      }
    }
    store<f32>(out, f32(planes));
  }
}

/**
 * One pass of a separable filter, for one slice of the result. The slice is the sum of `tapCount` consecutive slices of
 * `source`, each of `slice` floats, times their taps. Its floats are written `pitch` bytes apart, so that the slowest
 * axis of the source becomes the fastest axis of the result, and three passes bring the axes back. It may write three
 * floats too many.
 */
export function filterSlices(source: usize, slice: i32, taps: usize, tapCount: i32, out: usize, pitch: usize): void {
  const sliceBytes: usize = slice << 2;
  const tapsEnd = taps + (tapCount << 2);
  for (let at: usize = 0, to = out; at < sliceBytes; at += 16, to += 4 * pitch) {
    let sums = f32x4.splat(0);
    for (let tap = taps, from = source + at; tap < tapsEnd; tap += 4, from += sliceBytes) {
      sums = f32x4.add(sums, f32x4.mul(v128.load32_splat(tap), v128.load(from)));
    }
    v128.store32_lane(to, sums, 0);
    v128.store32_lane(to + pitch, sums, 1);
    v128.store32_lane(to + 2 * pitch, sums, 2);
    v128.store32_lane(to + 3 * pitch, sums, 3);
  }
}
