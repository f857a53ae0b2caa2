// Fuses a run of voxels that the same views cover. Every function leaves `count` words at `out`.
import { Fusion } from "./codes";
import { multiplyByContent } from "./content";
import { constant, fillWords } from "./lanes";
import { sampleRun } from "./sample";
import { ROW_BYTES, View } from "./view";
import { weigh, weighWarped } from "./weight";
import { floatsToWords, keepEqualWords, keepLargerWords, mayBeBoxed, wordsToFloats } from "./words";

const VALUES: usize = memory.data(ROW_BYTES, 16);
const WEIGHTS: usize = memory.data(ROW_BYTES, 16);
const SUMS: usize = memory.data(ROW_BYTES, 16);
const TOTALS: usize = memory.data(ROW_BYTES, 16);
/** Equal factors, multiplied in another order, give weights that differ in their last bits. */
export const TIE_RATIO: f32 = 1.0000005;

export function viewAt(views: usize, index: i32): View {
  return changetype<View>(load<usize>(views + (index << 2)));
}

/** Turns a view's samples into float32 or, if `asWords`, into exact words. */
export function matchWords(view: View, samples: usize, count: i32, asWords: bool): void {
  if (view.holdsWords === asWords) return;
  if (asWords) floatsToWords(samples, count);
  else wordsToFloats(samples, count);
}

function sample(view: View, from: i32, count: i32, asWords: bool, out: usize): void {
  sampleRun(view, from, count, out);
  matchWords(view, out, count, asWords);
}

export function takesMean(fusion: Fusion): bool {
  return fusion <= Fusion.Average || fusion === Fusion.Content || fusion === Fusion.BlendContent;
}

/** A view's weights in a type of fusion. A warped view must have just been sampled. */
export function weighFor(fusion: Fusion, view: View, from: i32, count: i32, out: usize): void {
  if (fusion === Fusion.Average || fusion === Fusion.Content) fillWords(out, count, constant(1));
  else if (view.warp !== 0) weighWarped(view, count, out);
  else weigh(view, from, count, out);
  if (view.content !== 0) multiplyByContent(view, from, count, out);
}

/** Replaces each value of `best` by the corresponding one of `others`, if that is larger. */
export function keepLarger(best: usize, others: usize, count: i32, asWords: bool): void {
  if (asWords) {
    keepLargerWords(best, others, count);
    return;
  }
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
    v128.store(best + at, f32x4.max(v128.load(best + at), v128.load(others + at)));
  }
}

/** Adds VALUES with WEIGHTS to the voxels from byte `start` on. One that has no weight yet takes its v₀ from them. */
function accumulate(start: usize, count: i32, mayBeFirst: bool, out: usize): void {
  // The last vector reaches into voxels that this view does not cover.
  const end = start + (count << 2);
  const sumsBeyond = v128.load(end, SUMS);
  const totalsBeyond = v128.load(end, TOTALS);
  for (let at = start; at < end; at += 16) {
    const values = v128.load(at, VALUES);
    const weights = v128.load(at, WEIGHTS);
    const totals = v128.load(at, TOTALS);
    let first = v128.load(out + at);
    if (mayBeFirst) {
      first = v128.bitselect(values, first, i32x4.eq(totals, i32x4.splat(0)));
      v128.store(out + at, first);
    }
    v128.store(at, f32x4.add(v128.load(at, SUMS), f32x4.mul(weights, f32x4.sub(values, first))), SUMS);
    v128.store(at, f32x4.add(totals, weights), TOTALS);
  }
  v128.store(end, sumsBeyond, SUMS);
  v128.store(end, totalsBeyond, TOTALS);
}

/**
 * Σ w·v / Σ w, taken as v₀ + Σ w·(v − v₀) / Σ w so that views that agree give exactly their value. A view may cover
 * only a part of the run, as long as each voxel has two.
 */
function mean(fusion: Fusion, views: usize, viewCount: i32, from: i32, count: i32, out: usize): void {
  const end: usize = count << 2;
  fillWords(SUMS, count, f32x4.splat(0));
  fillWords(TOTALS, count, f32x4.splat(0));
  // All voxels of this part of the row have their v₀.
  let begunFrom = 0;
  let begunTo = 0;
  for (let v = 0; v < viewCount; v++) {
    const view = viewAt(views, v);
    const first = max(from, view.from);
    const last = min(from + count, view.to);
    const start: usize = (first - from) << 2;
    sample(view, first, last - first, false, (v === 0 ? out : VALUES) + start);
    weighFor(fusion, view, first, last - first, (v === 0 ? TOTALS : WEIGHTS) + start);
    if (v === 0) {
      v128.store((last - from) << 2, f32x4.splat(0), TOTALS);
      begunFrom = first;
      begunTo = last;
    } else if (first >= begunFrom && last <= begunTo) {
      accumulate(start, last - first, false, out);
    } else {
      accumulate(start, last - first, true, out);
      if (first > begunTo || last < begunFrom) continue;
      begunFrom = min(begunFrom, first);
      begunTo = max(begunTo, last);
    }
  }
  for (let at: usize = 0; at < end; at += 16) {
    v128.store(out + at, f32x4.add(v128.load(out + at), f32x4.div(v128.load(at, SUMS), v128.load(at, TOTALS))));
  }
}

function maximum(views: usize, viewCount: i32, from: i32, count: i32, asWords: bool, out: usize): void {
  sample(viewAt(views, 0), from, count, asWords, out);
  for (let v = 1; v < viewCount; v++) {
    sample(viewAt(views, v), from, count, asWords, VALUES);
    keepLarger(out, VALUES, count, asWords);
  }
}

/** Turns a mean into words. Where all views agree it becomes their value, which float32 may not hold. */
function meanToWords(views: usize, viewCount: i32, from: i32, count: i32, out: usize): void {
  floatsToWords(out, count);
  sample(viewAt(views, 0), from, count, true, SUMS);
  if (!mayBeBoxed(SUMS, count)) return;
  for (let v = 1; v < viewCount; v++) {
    sample(viewAt(views, v), from, count, true, VALUES);
    keepEqualWords(SUMS, VALUES, out, count);
  }
  memory.copy(out, SUMS, count << 2);
}

/** The view with the largest blending weight; ties go to the first. */
function closest(views: usize, viewCount: i32, from: i32, count: i32, asWords: bool, out: usize): void {
  sample(viewAt(views, 0), from, count, asWords, out);
  weigh(viewAt(views, 0), from, count, TOTALS);
  for (let v = 1; v < viewCount; v++) {
    sample(viewAt(views, v), from, count, asWords, VALUES);
    weigh(viewAt(views, v), from, count, WEIGHTS);
    for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
      const best = v128.load(at, TOTALS);
      const weights = v128.load(at, WEIGHTS);
      const wins = f32x4.gt(weights, f32x4.mul(best, constant(TIE_RATIO)));
      v128.store(out + at, v128.bitselect(v128.load(at, VALUES), v128.load(out + at), wins));
      v128.store(at, v128.bitselect(weights, best, wins), TOTALS);
    }
  }
}

/** Fuses the views at the `viewCount` pointers in `views`. Where there is one, the result is its sample, unweighted. */
export function combine(
  fusion: Fusion,
  views: usize,
  viewCount: i32,
  from: i32,
  count: i32,
  asWords: bool,
  out: usize,
): void {
  if (fusion === Fusion.Mask) fillWords(out, count, constant(1));
  else if (viewCount === 1 || fusion === Fusion.First) sample(viewAt(views, 0), from, count, asWords, out);
  else if (fusion === Fusion.Last) sample(viewAt(views, viewCount - 1), from, count, asWords, out);
  else if (fusion === Fusion.Max) maximum(views, viewCount, from, count, asWords, out);
  else if (fusion === Fusion.Closest) closest(views, viewCount, from, count, asWords, out);
  else {
    mean(fusion, views, viewCount, from, count, out);
    if (asWords) meanToWords(views, viewCount, from, count, out);
  }
}
