// The blending weight: the product over the axes of g(min(1, d / ramp)), where d is the distance to the nearer face
// and g is (1 − cos πu) / 2 interpolated linearly from 31 samples. Each factor is at least 1e-6.
import { constant, evenLanes, fillWords, loadPairs, oddLanes } from "./lanes";
import { SPAN_BYTES } from "./stage";
import { Axis, axisOf, firstPast, positionAt, ROW_BYTES, row, View } from "./view";
import { DEPTHS } from "./warp";

const SEGMENTS: i32 = 30;
const LEAST_FACTOR: f32 = 1e-6;
/** Adding 2^23 to a small whole number leaves it in the low bits. */
const MAGIC: f32 = 8388608;
/** For each sample of g, its value and its rise to the next one. */
const TABLE: usize = memory.data(8 * (SEGMENTS + 1), 16);
const ENTRIES: usize = memory.data(ROW_BYTES, 16);
const FRACTIONS: usize = memory.data(ROW_BYTES, 16);

/** The wrapper supplies the samples, which spares the module a cosine. */
export function setRampSample(index: i32, value: f32, rise: f32): void {
  store<f32>(index << 3, value, TABLE);
  store<f32>(index << 3, rise, TABLE + 4);
}

/** One factor. It takes the same steps as a lane of `multiplyByRamp`, and so gives the same bits. */
function factorAt(axis: Axis, p: f64): f32 {
  const far = axis.last - p;
  const u = f32((p < far ? p : far) * (SEGMENTS * axis.perRamp));
  if (u >= f32(SEGMENTS)) return 1;
  if (u <= 0) return LEAST_FACTOR;
  const entry = i32(u) << 3;
  const g = load<f32>(entry, TABLE) + (u - floor(u)) * load<f32>(entry, TABLE + 4);
  return g > LEAST_FACTOR ? g : LEAST_FACTOR;
}

/** SEGMENTS · d / ramp of two voxels, in the low lanes. Near a face float32 positions would be too coarse. */
function rampPositions(p: v128, last: v128, scale: v128): v128 {
  return f32x4.demote_f64x2_zero(f64x2.mul(f64x2.pmin(p, f64x2.sub(last, p)), scale));
}

/** Stages four voxels' entries in the table and their fractions of the way to the next. */
function stageEntries(at: usize, positions: v128, top: v128, magic: v128): void {
  const u = f32x4.pmin(f32x4.pmax(positions, f32x4.splat(0)), top);
  const whole = f32x4.floor(u);
  v128.store(at, i32x4.shl(i32x4.sub(f32x4.add(whole, magic), magic), 3), ENTRIES);
  v128.store(at, f32x4.sub(u, whole), FRACTIONS);
}

function stageRamp(axis: Axis, from: i32, count: i32, isColumn: bool): void {
  const start = f64x2.splat(axis.row);
  const slope = f64x2.splat(axis.slope);
  const planeTerm = f64x2.splat(axis.planeTerm);
  const columnTerm = f64x2.splat(axis.columnTerm);
  const last = f64x2.splat(axis.last);
  const scale = f64x2.splat(SEGMENTS * axis.perRamp);
  const top = constant(f32(SEGMENTS));
  const magic = constant(MAGIC);
  const two = f64x2.promote_low_f32x4(constant(2));
  let t = f64x2.replace_lane(f64x2.splat(row.start + f64(from)), 1, row.start + f64(from + 1));
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
    let low = f64x2.add(start, f64x2.mul(slope, t));
    t = f64x2.add(t, two);
    let high = f64x2.add(start, f64x2.mul(slope, t));
    t = f64x2.add(t, two);
    if (isColumn) {
      low = f64x2.add(f64x2.add(low, planeTerm), columnTerm);
      high = f64x2.add(f64x2.add(high, planeTerm), columnTerm);
    }
    const positions = v128.shuffle<u64>(rampPositions(low, last, scale), rampPositions(high, last, scale), 0, 2);
    stageEntries(at, positions, top, magic);
  }
}

/** In two short loops, since one long chain of dependent steps would leave the CPU waiting. */
function multiplyByRamp(axis: Axis, from: i32, count: i32, out: usize): void {
  if (row.isColumn) stageRamp(axis, from, count, true);
  else stageRamp(axis, from, count, false);
  multiplyByStaged(count, out);
}

function multiplyByStaged(count: i32, out: usize): void {
  const least = constant(LEAST_FACTOR);
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
    const a = loadPairs(TABLE + load<u32>(at, ENTRIES), TABLE + load<u32>(at, ENTRIES + 4));
    const b = loadPairs(TABLE + load<u32>(at, ENTRIES + 8), TABLE + load<u32>(at, ENTRIES + 12));
    const g = f32x4.add(evenLanes(a, b), f32x4.mul(v128.load(at, FRACTIONS), oddLanes(a, b)));
    v128.store(out + at, f32x4.mul(v128.load(out + at), f32x4.pmax(g, least)));
  }
}

/** Applies an axis. Between its ramps the factor is exactly 1, so that part is skipped. */
function multiplyByAxis(axis: Axis, from: i32, count: i32, out: usize): void {
  const to = from + count;
  const near = axis.ramp * (1 + 1e-6);
  const far = axis.last - near;
  const first = positionAt(axis, from);
  const final = positionAt(axis, to - 1);
  if (first >= near && first <= far && final >= near && final <= far) return;
  if (axis.slope === 0) {
    const factor = constant(factorAt(axis, first));
    for (const end = out + (count << 2); out < end; out += 16) v128.store(out, f32x4.mul(v128.load(out), factor));
    return;
  }
  const rising = axis.slope > 0;
  const head = (firstPast(axis, rising ? near : far, from, to) - from + 3) & ~3;
  const tail = firstPast(axis, rising ? far : near, from, to) - from;
  if (head >= (tail & ~3)) {
    multiplyByRamp(axis, from, count, out);
    return;
  }
  if (head > 0) multiplyByRamp(axis, from, head, out);
  if (tail < count) multiplyByRamp(axis, from + (tail & ~3), count - (tail & ~3), out + ((tail & ~3) << 2));
}

/** Fills `rampAlongX`, if the view has one, for rows of `length` voxels. */
export function prepareRamp(view: View, length: i32): void {
  if (view.rampAlongX === 0) return;
  const axis = axisOf(view, 0);
  axis.row = axis.offset;
  fillWords(view.rampAlongX, length, constant(1));
  multiplyByAxis(axis, 0, length, view.rampAlongX);
}

/** The factors are multiplied in the same order as in a row: first those of the axes that do not change along x. */
function weighColumn(view: View, from: i32, count: i32, out: usize): void {
  fillWords(out, count, constant(1));
  for (let turn = 0; turn < 6; turn++) {
    const axis = axisOf(view, turn < 3 ? turn : turn - 3);
    if ((axis.perX === 0) === turn < 3) multiplyByAxis(axis, from, count, out);
  }
}

/** Writes the weights of `count` voxels of the current row to `out`. */
export function weigh(view: View, from: i32, count: i32, out: usize): void {
  if (row.isColumn) {
    weighColumn(view, from, count, out);
    return;
  }
  let steady: f32 = 1;
  for (let a = 0; a < 3; a++) {
    const axis = axisOf(view, a);
    if (axis.perX === 0) steady *= factorAt(axis, axis.row);
  }
  if (view.rampAlongX !== 0) {
    const factors = view.rampAlongX + (from << 2);
    const scale = constant(steady);
    for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
      v128.store(out + at, f32x4.mul(scale, v128.load(factors + at)));
    }
    return;
  }
  fillWords(out, count, f32x4.splat(steady));
  for (let a = 0; a < 3; a++) {
    const axis = axisOf(view, a);
    if (axis.perX !== 0) multiplyByAxis(axis, from, count, out);
  }
}

/** Writes the weights of the `count` voxels that `stageWarp` staged last to `out`. */
export function weighWarped(view: View, count: i32, out: usize): void {
  const top = constant(f32(SEGMENTS));
  const magic = constant(MAGIC);
  fillWords(out, count, constant(1));
  for (let a = 0; a < 3; a++) {
    const depths = DEPTHS + a * SPAN_BYTES;
    const scale = constant(f32(SEGMENTS * axisOf(view, a).perRamp));
    let least = top;
    for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
      const scaled = f32x4.mul(v128.load(depths + at), scale);
      // A NaN would point outside the table.
      const positions = v128.and(scaled, f32x4.eq(scaled, scaled));
      least = f32x4.pmin(least, positions);
      stageEntries(at, positions, top, magic);
    }
    if (v128.any_true(f32x4.lt(least, top))) multiplyByStaged(count, out);
  }
}
