// Samples along a column of the output, from a window in which y runs fastest. In a view that is turned about y, such
// a column stays between the same four columns of the window for long stretches, which are read as whole vectors.
// Positions and arithmetic are those of affine.ts, so the samples are the same bit for bit.

import { carry, ROUNDING, toFloats } from "./affine";
import { constant, evenLanes, fillWords, lerp, oddLanes } from "./lanes";
import { SPAN } from "./stage";
import { Axis, axisOf, FIXED_ONE, row, View } from "./view";

export const MAX_COLUMN: i32 = 256;
/** A view's anchors are four arrays: the fractions along x, y and z with their top bit flipped, and the addresses. */
const ARRAY_BYTES: i32 = 4 * MAX_COLUMN + 16;
export const ANCHORS_BYTES: i32 = 4 * ARRAY_BYTES;
/** A fraction may be this many of its last bits away from where the drift would put it. */
const FRACTION_ERROR: f64 = 64;
const CORNERS: usize = memory.data(64, 16);

function anchorX(): f64 {
  return floor(row.x / SPAN) * SPAN;
}

/** The positions of two rows' anchors in the window. Adding 1.5 · 2^52 to a whole number leaves it in the low bits. */
function anchorsOfTwo(axis: Axis, y: v128, planeTerm: v128, anchorTerm: v128, magic: v128, one: v128): v128 {
  const inPlane = f64x2.add(f64x2.splat(axis.offset), f64x2.mul(f64x2.splat(axis.perY), y));
  const anchor = f64x2.add(f64x2.add(inPlane, planeTerm), anchorTerm);
  const whole = f64x2.floor(anchor);
  const fraction = i64x2.sub(f64x2.add(f64x2.floor(f64x2.mul(f64x2.sub(anchor, whole), one)), magic), magic);
  return i64x2.add(i64x2.shl(f64x2.add(f64x2.sub(whole, f64x2.splat(axis.windowStart)), magic), 32), fraction);
}

/** Stages the positions of `count` rows of the current plane at the anchor before the current column. */
export function stageAnchors(view: View, count: i32): void {
  const addresses = view.anchors + 3 * ARRAY_BYTES;
  const magic = f64x2.promote_low_f32x4(constant(6755399441055744));
  const one = f64x2.promote_low_f32x4(constant(f32(FIXED_ONE)));
  const two = f64x2.promote_low_f32x4(constant(2));
  const topBit = constant(reinterpret<f32>(i32.MIN_VALUE));
  const rounding = i64x2.splat(ROUNDING);
  fillWords(addresses, count + 3, i32x4.splat(i32(view.window)));
  for (let a = 0; a < 3; a++) {
    const axis = axisOf(view, a);
    const planeTerm = f64x2.splat(axis.perZ * row.z);
    const anchorTerm = f64x2.splat(axis.perX * anchorX());
    const stride = i32x4.splat(axis.stride);
    const fractions = view.anchors + a * ARRAY_BYTES;
    let y = f64x2.replace_lane(f64x2.splat(row.y), 1, row.y + 1);
    for (let at: usize = 0, end: usize = (count + 3) << 2; at < end; at += 16) {
      const low = i64x2.add(anchorsOfTwo(axis, y, planeTerm, anchorTerm, magic, one), rounding);
      y = f64x2.add(y, two);
      const high = i64x2.add(anchorsOfTwo(axis, y, planeTerm, anchorTerm, magic, one), rounding);
      y = f64x2.add(y, two);
      v128.store(fractions + at, v128.xor(evenLanes(low, high), topBit));
      v128.store(addresses + at, i32x4.add(v128.load(addresses + at), i32x4.mul(oddLanes(low, high), stride)));
    }
  }
}

/** How many steps from a flipped fraction on certainly stay in its cell, if each adds `drift` to it. */
function stepsInCell(fraction: i32, drift: f64): f64 {
  const room = 0.5 * FIXED_ONE - FRACTION_ERROR;
  if (abs(f64(fraction)) > room) return 0;
  return (room - copysign(1, drift) * f64(fraction)) / (abs(drift) * FIXED_ONE);
}

function trilinear(
  a: v128,
  b: v128,
  c: v128,
  d: v128,
  e: v128,
  f: v128,
  g: v128,
  h: v128,
  tx: v128,
  ty: v128,
  tz: v128,
): v128 {
  return lerp(lerp(lerp(a, b, tz), lerp(c, d, tz), ty), lerp(lerp(e, f, tz), lerp(g, h, tz), ty), tx);
}

/** For each of the four staged corners, the word at `offset` from it. */
function gatherWords(offset: usize): v128 {
  let words = v128.load32_splat(load<u32>(CORNERS) + offset);
  words = v128.load32_lane(load<u32>(CORNERS, 4) + offset, words, 1);
  words = v128.load32_lane(load<u32>(CORNERS, 8) + offset, words, 2);
  return v128.load32_lane(load<u32>(CORNERS, 12) + offset, words, 3);
}

function stepOf(axis: Axis): i64 {
  return i64(row.x - anchorX()) * axis.fixedStep;
}

/** Writes `count` samples of the current column, from its voxel `from` on, to `out`. */
export function sampleColumn(view: View, from: i32, count: i32, out: usize): void {
  const alongX = axisOf(view, 0);
  const alongY = axisOf(view, 1);
  const alongZ = axisOf(view, 2);
  const toX: usize = alongX.neighbour;
  const toZ: usize = alongZ.neighbour;
  const stepX = i32x4.splat(i32(stepOf(alongX)));
  const stepY = i32x4.splat(i32(stepOf(alongY)));
  const stepZ = i32x4.splat(i32(stepOf(alongZ)));
  const leap =
    i32(stepOf(alongX) >> 32) * alongX.stride +
    i32(stepOf(alongY) >> 32) * 4 +
    i32(stepOf(alongZ) >> 32) * alongZ.stride;
  const oneAndAHalf = constant(1.5);
  const one = constant(1);
  let at = view.anchors + (from << 2);
  for (const end = at + (count << 2); at < end; ) {
    const fx = i32x4.add(v128.load(at), stepX);
    const fy = i32x4.add(v128.load(at, ARRAY_BYTES), stepY);
    const fz = i32x4.add(v128.load(at, 2 * ARRAY_BYTES), stepZ);
    let corners = i32x4.add(v128.load(at, 3 * ARRAY_BYTES), i32x4.splat(leap));
    corners = i32x4.add(corners, carry(v128.load(at), fx, i32x4.splat(alongX.stride)));
    corners = i32x4.add(corners, carry(v128.load(at, ARRAY_BYTES), fy, i32x4.splat(4)));
    corners = i32x4.add(corners, carry(v128.load(at, 2 * ARRAY_BYTES), fz, i32x4.splat(alongZ.stride)));
    let steps = min(stepsInCell(i32x4.extract_lane(fx, 0), alongX.perY), f64(MAX_COLUMN + 4));
    steps = min(steps, stepsInCell(i32x4.extract_lane(fy, 0), alongY.perY - 1));
    steps = min(steps, stepsInCell(i32x4.extract_lane(fz, 0), alongZ.perY));
    const stop = min(end, at + (((i32(steps) + 1) & ~3) << 2));
    if (stop === at) {
      // The lanes beyond the run may point anywhere.
      v128.store(CORNERS, corners);
      v128.store(min(end - at, 16), i32x4.splat(0), CORNERS);
      const samples = trilinear(
        gatherWords(0),
        gatherWords(toZ),
        gatherWords(4),
        gatherWords(toZ + 4),
        gatherWords(toX),
        gatherWords(toX + toZ),
        gatherWords(toX + 4),
        gatherWords(toX + toZ + 4),
        toFloats(fx, oneAndAHalf, one),
        toFloats(fy, oneAndAHalf, one),
        toFloats(fz, oneAndAHalf, one),
      );
      v128.store(out, samples);
      at += 16;
      out += 16;
    }
    for (let near: usize = i32x4.extract_lane(corners, 0); at < stop; at += 16, out += 16, near += 16) {
      const right = near + toX;
      const samples = trilinear(
        v128.load(near),
        v128.load(near + toZ),
        v128.load(near, 4),
        v128.load(near + toZ, 4),
        v128.load(right),
        v128.load(right + toZ),
        v128.load(right, 4),
        v128.load(right + toZ, 4),
        toFloats(i32x4.add(v128.load(at), stepX), oneAndAHalf, one),
        toFloats(i32x4.add(v128.load(at, ARRAY_BYTES), stepY), oneAndAHalf, one),
        toFloats(i32x4.add(v128.load(at, 2 * ARRAY_BYTES), stepZ), oneAndAHalf, one),
      );
      v128.store(out, samples);
    }
  }
}
