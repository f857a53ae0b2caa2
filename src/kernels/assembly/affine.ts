// Samples along any line through the window, in two short loops: positions, then gathering. Positions are 32.32
// fixed-point numbers, stepped from a float64 anchor at every 256th voxel of the output grid. Integer addition is
// exact, so a voxel gets the same position wherever its run starts, and the error stays under 3e-8. They are then
// rounded to 2^-23, which puts a position that should be whole at a fraction of exactly 0.
import { constant, evenLanes, oddLanes } from "./lanes";
import { gatherSamples, SPAN, SPAN_BYTES, STAGE } from "./stage";
import { Axis, axisOf, FIXED_ONE, View } from "./view";

const DROPPED_BITS: i32 = 9;
export const ROUNDING: i64 = 1 << (DROPPED_BITS - 1);

/**
 * Stages the fractions along one axis of the four voxels that lie `skip` after the anchor, and returns the axis's share
 * in their addresses. The fractions have their top bit flipped, so that a signed comparison orders them.
 */
function startAxis(view: View, index: i32, anchorX: f64, skip: i32): v128 {
  const axis = axisOf(view, index);
  const anchor = axis.row + axis.perX * anchorX;
  const whole = floor(anchor);
  const step = axis.fixedStep;
  const fraction = i64((anchor - whole) * FIXED_ONE) + ROUNDING;
  const start = (i64(whole - axis.windowStart) << 32) + fraction + i64(skip) * step;
  const first = i64x2.replace_lane(i64x2.splat(start), 1, start + step);
  const second = i64x2.add(first, i64x2.splat(step << 1));
  v128.store((index + 1) * SPAN_BYTES, v128.xor(evenLanes(first, second), i32x4.splat(i32.MIN_VALUE)), STAGE);
  return i32x4.mul(oddLanes(first, second), i32x4.splat(axis.stride));
}

/** What four steps add to the fraction. */
function fractionLeap(axis: Axis): v128 {
  return i32x4.splat(i32(axis.fixedStep << 2));
}

/** What they add to the address, but for the fraction's carry. */
function addressLeap(axis: Axis): i32 {
  return i32(axis.fixedStep >> 30) * axis.stride;
}

/** The stride where a fraction has passed 1, and so has come out smaller. */
export function carry(before: v128, after: v128, stride: v128): v128 {
  return v128.and(i32x4.gt_s(before, after), stride);
}

/** Makes fractions the mantissa of a float32 from 1 to 2, whose top bit 1.5 flips back, and takes the 1 off. */
export function toFloats(fractions: v128, oneAndAHalf: v128, one: v128): v128 {
  return f32x4.sub(v128.xor(i32x4.shr_u(fractions, DROPPED_BITS), oneAndAHalf), one);
}

/** How many voxels lie from x to the next anchor. */
export function spanFrom(x: f64): i32 {
  return SPAN - i32(x - floor(x / SPAN) * SPAN);
}

/** Stages `count` voxels of the current row from x on, at most `spanFrom(x)`. */
export function stageAffine(view: View, x: f64, count: i32): void {
  const anchorX = floor(x / SPAN) * SPAN;
  const skip = i32(x - anchorX);
  let addresses = i32x4.add(startAxis(view, 0, anchorX, skip), startAxis(view, 1, anchorX, skip));
  addresses = i32x4.add(addresses, i32x4.add(startAxis(view, 2, anchorX, skip), i32x4.splat(i32(view.window))));
  let fx = v128.load(STAGE + SPAN_BYTES);
  let fy = v128.load(STAGE + 2 * SPAN_BYTES);
  let fz = v128.load(STAGE + 3 * SPAN_BYTES);
  const leap = i32x4.splat(addressLeap(axisOf(view, 0)) + addressLeap(axisOf(view, 1)) + addressLeap(axisOf(view, 2)));
  const leapX = fractionLeap(axisOf(view, 0));
  const leapY = fractionLeap(axisOf(view, 1));
  const leapZ = fractionLeap(axisOf(view, 2));
  const toY = i32x4.splat(axisOf(view, 1).stride);
  const toZ = i32x4.splat(axisOf(view, 2).stride);
  const oneAndAHalf = constant(1.5);
  const one = constant(1);
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
    v128.store(at, addresses, STAGE);
    v128.store(at, toFloats(fx, oneAndAHalf, one), STAGE + SPAN_BYTES);
    v128.store(at, toFloats(fy, oneAndAHalf, one), STAGE + 2 * SPAN_BYTES);
    v128.store(at, toFloats(fz, oneAndAHalf, one), STAGE + 3 * SPAN_BYTES);
    const nextX = i32x4.add(fx, leapX);
    const nextY = i32x4.add(fy, leapY);
    const nextZ = i32x4.add(fz, leapZ);
    // Along x the stride is 4, and a comparison gives −1.
    const alongX = i32x4.sub(leap, i32x4.shl(i32x4.gt_s(fx, nextX), 2));
    addresses = i32x4.add(i32x4.add(addresses, alongX), i32x4.add(carry(fy, nextY, toY), carry(fz, nextZ, toZ)));
    fx = nextX;
    fy = nextY;
    fz = nextZ;
  }
}

/** Writes `count` samples of the current row, from x on, to `out`. */
export function sampleAffine(view: View, x: f64, count: i32, out: usize): void {
  while (count > 0) {
    const length = min(count, spanFrom(x));
    stageAffine(view, x, length);
    gatherSamples(view, length, out);
    x += f64(length);
    out += length << 2;
    count -= length;
  }
}
