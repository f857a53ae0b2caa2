// Reads a window at staged positions: for each voxel of a span, the address of its lower corner and its fractions.
import { Sampler } from "./codes";
import { isPresent } from "./gaps";
import { constant, evenLanes, lerp, loadPairs, oddLanes } from "./lanes";
import { axisOf, View } from "./view";

/** The most voxels that are staged at once. */
export const SPAN: i32 = 256;
export const SPAN_BYTES: i32 = 4 * SPAN + 16;
/** Four arrays in a row: the addresses, and the fractions along x, y and z. */
export const STAGE: usize = memory.data(4 * SPAN_BYTES, 16);
const SIDE_BY_SIDE: usize = memory.data<i32>([0, 4, 8, 12], 16);

// What `gather` interpolates. These are types, so that each gets a loop of its own.
type Finite = i32;
type MaybeNaN = f32;
/** This type gives 1 for each value that is data, and 0 for any other. */
export type Presence = u8;

/** `lerp`; where b may be NaN, it ignores b at t = 0. */
function mix<T>(a: v128, b: v128, t: v128): v128 {
  if (!isFloat<T>()) return lerp(a, b, t);
  return v128.bitselect(a, lerp(a, b, t), i32x4.eq(t, i32x4.splat(0)));
}

function read<T>(a: usize, b: usize): v128 {
  if (sizeof<T>() !== sizeof<Presence>()) return loadPairs(a, b);
  // The shifts turn a lane of all ones into the bits of 1.0.
  return i32x4.shr_u(i32x4.shl(isPresent(loadPairs(a, b)), 25), 2);
}

/** The two neighbours along x of two voxels, each interpolated along z and then y. */
function pairs<T>(a: usize, b: usize, toY: usize, toZ: usize, ty: v128, tz: v128): v128 {
  const near = mix<T>(read<T>(a, b), read<T>(a + toZ, b + toZ), tz);
  a += toY;
  b += toY;
  return mix<T>(near, mix<T>(read<T>(a, b), read<T>(a + toZ, b + toZ), tz), ty);
}

function lowTwice(v: v128): v128 {
  return v128.shuffle<u32>(v, v, 0, 0, 1, 1);
}

function highTwice(v: v128): v128 {
  return v128.shuffle<u32>(v, v, 2, 2, 3, 3);
}

/** The samples of the four staged voxels from byte `at` on, wherever they lie. */
function scattered<T>(at: usize, toY: usize, toZ: usize): v128 {
  const ty = v128.load(at, STAGE + 2 * SPAN_BYTES);
  const tz = v128.load(at, STAGE + 3 * SPAN_BYTES);
  const a = load<u32>(at, STAGE);
  const b = load<u32>(at, STAGE + 4);
  const low = pairs<T>(a, b, toY, toZ, lowTwice(ty), lowTwice(tz));
  const c = load<u32>(at, STAGE + 8);
  const d = load<u32>(at, STAGE + 12);
  const high = pairs<T>(c, d, toY, toZ, highTwice(ty), highTwice(tz));
  return mix<T>(evenLanes(low, high), oddLanes(low, high), v128.load(at, STAGE + SPAN_BYTES));
}

function inOrder(v: v128, isBackwards: bool): v128 {
  return isBackwards ? v128.shuffle<u32>(v, v, 3, 2, 1, 0) : v;
}

/**
 * Gives the same samples, bit for bit, if they lie side by side from `first` on. That takes half as many loads, and no
 * merging.
 */
function adjacent<T>(first: usize, at: usize, toY: usize, toZ: usize, isBackwards: bool): v128 {
  const ty = inOrder(v128.load(at, STAGE + 2 * SPAN_BYTES), isBackwards);
  const tz = inOrder(v128.load(at, STAGE + 3 * SPAN_BYTES), isBackwards);
  const behind = first + toZ;
  const below = first + toY;
  const beyond = below + toZ;
  const left = mix<T>(
    mix<T>(v128.load(first), v128.load(behind), tz),
    mix<T>(v128.load(below), v128.load(beyond), tz),
    ty,
  );
  const right = mix<T>(
    mix<T>(v128.load(first, 4), v128.load(behind, 4), tz),
    mix<T>(v128.load(below, 4), v128.load(beyond, 4), tz),
    ty,
  );
  return inOrder(mix<T>(left, right, inOrder(v128.load(at, STAGE + SPAN_BYTES), isBackwards)), isBackwards);
}

/** The lanes beyond the run may point anywhere. */
function clearBeyond(count: i32): void {
  v128.store(count << 2, i32x4.splat(0), STAGE);
}

/** Writes `count` trilinear samples to `out`. */
export function gather<T>(view: View, count: i32, out: usize): void {
  const toY: usize = axisOf(view, 1).neighbour;
  const toZ: usize = axisOf(view, 2).neighbour;
  clearBeyond(count);
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
    v128.store(out + at, scattered<T>(at, toY, toZ));
  }
}

/** `gather` for a view with a heading. */
function gatherAlongRows<T>(view: View, count: i32, out: usize, isBackwards: bool): void {
  const toY: usize = axisOf(view, 1).neighbour;
  const toZ: usize = axisOf(view, 2).neighbour;
  const steps = inOrder(v128.load(SIDE_BY_SIDE), isBackwards);
  clearBeyond(count);
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
    const lowest = isBackwards ? at + 12 : at;
    if (v128.any_true(v128.xor(i32x4.add(v128.load32_splat(lowest, STAGE), steps), v128.load(at, STAGE)))) {
      v128.store(out + at, scattered<T>(at, toY, toZ));
    } else {
      v128.store(out + at, adjacent<T>(load<u32>(lowest, STAGE), at, toY, toZ, isBackwards));
    }
  }
}

function interpolate<T>(view: View, count: i32, out: usize): void {
  // Inlining turns the constant arguments into loops without branches.
  if (view.heading === 0) gather<T>(view, count, out);
  else if (view.heading > 0) gatherAlongRows<T>(view, count, out, false);
  else gatherAlongRows<T>(view, count, out, true);
}

/** Writes the `count` nearest voxels to `out`, bit for bit. A position halfway between two takes the higher one. */
export function gatherNearest(view: View, count: i32, out: usize): void {
  const half = constant(0.5);
  const toX = i32x4.splat(axisOf(view, 0).neighbour);
  const toY = i32x4.splat(axisOf(view, 1).neighbour);
  const toZ = i32x4.splat(axisOf(view, 2).neighbour);
  const end: usize = count << 2;
  for (let at: usize = 0; at < end; at += 16) {
    const x = v128.and(f32x4.ge(v128.load(at, STAGE + SPAN_BYTES), half), toX);
    const y = v128.and(f32x4.ge(v128.load(at, STAGE + 2 * SPAN_BYTES), half), toY);
    const z = v128.and(f32x4.ge(v128.load(at, STAGE + 3 * SPAN_BYTES), half), toZ);
    v128.store(out + at, i32x4.add(i32x4.add(v128.load(at, STAGE), x), i32x4.add(y, z)));
  }
  for (let at = out; at < out + end; at += 4) store<u32>(at, load<u32>(load<u32>(at)));
}

/** Writes `count` samples to `out`, in the way of the view's sampler. */
export function gatherSamples(view: View, count: i32, out: usize): void {
  if (view.sampler === Sampler.Affine) interpolate<Finite>(view, count, out);
  else if (view.sampler === Sampler.Nearest) gatherNearest(view, count, out);
  else interpolate<MaybeNaN>(view, count, out);
}
