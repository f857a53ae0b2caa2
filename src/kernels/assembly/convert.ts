// Converts from float32 to the output's type. Integers round half up and clamp, and NaN becomes 0.
import { Type } from "./codes";
import { constant } from "./lanes";
import { floatsToWords, loadWord } from "./words";

/** How many values were clamped since the wrapper last asked. */
let clipped: f64 = 0;

let mayClip = true;
let countsLowValues = true;

/** Samples and means of values in the output's range stay in it, and then need no check. */
export function setMayClip(value: bool, countsLow: bool): void {
  countsLowValues = countsLow;
  mayClip = value;
}

export function takeClipped(): f64 {
  const count = clipped;
  clipped = 0;
  return count;
}

/** Computes v ↦ (v − low) · top / span in place. It uses float64, so that a result of exactly k + 0.5 rounds up. */
export function rescale(words: usize, count: i32, low: f64, top: f64, span: f64): void {
  const lows = f64x2.splat(low);
  const tops = f64x2.splat(top);
  const spans = f64x2.splat(span);
  for (const end = words + (count << 2); words < end; words += 8) {
    const v = f64x2.promote_low_f32x4(v128.load64_zero(words));
    v128.store64_lane(words, f32x4.demote_f64x2_zero(f64x2.div(f64x2.mul(f64x2.sub(v, lows), tops), spans)), 0);
  }
}

/** Stores words as 32-bit integers. */
function storeWhole<T>(words: usize, count: i32, out: usize): void {
  const low = isSigned<T>() ? f64(i32.MIN_VALUE) : 0;
  const high = isSigned<T>() ? f64(i32.MAX_VALUE) : f64(u32.MAX_VALUE);
  for (const end = words + (count << 2); words < end; words += 4, out += 4) {
    const value = floor(loadWord(words) + 0.5);
    // `high` has no float32 and comes out of arithmetic as the next number, which is not clipping.
    if ((value < low && countsLowValues) || value > high + 1) clipped += 1;
    store<T>(out, isSigned<T>() ? i32(value) : u32(value));
  }
}

/** Rounds half up, to 32-bit integers. The values lie in T's range. */
function roundHalfUp<T>(v: v128, nudge: v128, magic: v128): v128 {
  // With its last bit set, a number from 0 on is never halfway between two whole ones, and so goes to the nearest.
  const unambiguous = isSigned<T>() ? f32x4.floor(f32x4.add(v, nudge)) : v128.or(v, nudge);
  // Adding 1.5 · 2^23 leaves a whole number in the low bits, at less cost than a saturating conversion.
  return i32x4.sub(f32x4.add(unambiguous, magic), magic);
}

function storeEight<T>(a: v128, b: v128, nudge: v128, magic: v128, out: usize): void {
  const wordsA = roundHalfUp<T>(a, nudge, magic);
  const wordsB = roundHalfUp<T>(b, nudge, magic);
  const halves = isSigned<T>() ? i16x8.narrow_i32x4_s(wordsA, wordsB) : i16x8.narrow_i32x4_u(wordsA, wordsB);
  if (sizeof<T>() === 2) v128.store(out, halves);
  else if (isSigned<T>()) v128.store64_lane(out, i8x16.narrow_i16x8_s(halves, halves), 0);
  else v128.store64_lane(out, i8x16.narrow_i16x8_u(halves, halves), 0);
}

function clamp(v: v128, low: v128, high: v128): v128 {
  return f32x4.pmin(f32x4.pmax(v128.and(v, f32x4.eq(v, v)), low), high);
}

/** Returns −1 in the lanes that lie outside below ≤ v < above. */
function isBeyond(v: v128, below: v128, above: v128): v128 {
  return v128.or(f32x4.lt(v, below), f32x4.ge(v, above));
}

/** Narrows `count` floats, rounded up to 8, to T. `out` may be `floats`. */
function narrow<T>(floats: usize, count: i32, out: usize): void {
  const nudge = constant(isSigned<T>() ? 0.5 : reinterpret<f32>(1));
  const magic = constant(12582912);
  const end = floats + (count << 2);
  if (!mayClip) {
    for (; floats < end; floats += 32, out += 8 * sizeof<T>()) {
      storeEight<T>(v128.load(floats), v128.load(floats, 16), nudge, magic, out);
    }
    return;
  }
  const least: f32 = isSigned<T>() ? (sizeof<T>() === 1 ? -128 : -32768) : 0;
  const most: f32 = sizeof<T>() === 1 ? (isSigned<T>() ? 127 : 255) : isSigned<T>() ? 32767 : 65535;
  const low = constant(least);
  const high = constant(most);
  const below = constant(countsLowValues ? least - 0.5 : f32.NEGATIVE_INFINITY);
  const above = constant(most + 0.5);
  let outside = i32x4.splat(0);
  for (; floats < end; floats += 32, out += 8 * sizeof<T>()) {
    const a = v128.load(floats);
    const b = v128.load(floats, 16);
    outside = i32x4.sub(i32x4.sub(outside, isBeyond(a, below, above)), isBeyond(b, below, above));
    storeEight<T>(clamp(a, low, high), clamp(b, low, high), nudge, magic, out);
  }
  if (v128.any_true(outside)) {
    const pairs = i32x4.add(outside, v128.shuffle<u32>(outside, outside, 2, 3, 0, 1));
    clipped += f64(i32x4.extract_lane(pairs, 0) + i32x4.extract_lane(pairs, 1));
  }
}

/** Stores exactly `count` voxels: the rest of the block may be finished already. */
function storeNarrow<T>(floats: usize, count: i32, out: usize): void {
  const body = count & ~7;
  narrow<T>(floats, body, out);
  if (body === count) return;
  const tail = floats + (body << 2);
  v128.store(floats + (count << 2), i32x4.splat(0));
  v128.store(floats + (count << 2), i32x4.splat(0), 16);
  narrow<T>(tail, 8, tail);
  for (let i = 0; i < count - body; i++) store<T>(out + (body + i) * sizeof<T>(), load<T>(tail + i * sizeof<T>()));
}

/** Stores a finished row. It holds float32, or the words of words.ts if `holdsWords`. */
export function storeRow(words: usize, count: i32, holdsWords: bool, type: Type, out: usize): void {
  if (type === Type.Uint16) storeNarrow<u16>(words, count, out);
  else if (type === Type.Uint8) storeNarrow<u8>(words, count, out);
  else if (type === Type.Int16) storeNarrow<i16>(words, count, out);
  else if (type === Type.Int8) storeNarrow<i8>(words, count, out);
  else if (type === Type.Float32) memory.copy(out, words, count << 2);
  else {
    if (!holdsWords) floatsToWords(words, count);
    if (type === Type.Uint32) storeWhole<u32>(words, count, out);
    else if (type === Type.Int32) storeWhole<i32>(words, count, out);
    else for (let i = 0; i < count; i++) store<f64>(out + (i << 3), loadWord(words + (i << 2)));
  }
}
