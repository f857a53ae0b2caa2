// Fuses a run that its views cover only in part, because they are warped or hold zeros that are no data. Each voxel
// goes through the arithmetic of combine.ts for the views that do cover it, and so gets the same bits.
import { spanFrom } from "./affine";
import { Fusion } from "./codes";
import { keepLarger, matchWords, TIE_RATIO, takesMean, viewAt, weighFor } from "./combine";
import { constant, fillWords } from "./lanes";
import { sampleSpan } from "./sample";
import { SPAN_BYTES } from "./stage";
import { row } from "./view";
import { floatsToWords, loadWord, wordsToFloats } from "./words";

const VALUES: usize = memory.data(SPAN_BYTES, 16);
const PRESENT: usize = memory.data(SPAN_BYTES, 16);
const WEIGHTS: usize = memory.data(SPAN_BYTES, 16);
const SUMS: usize = memory.data(SPAN_BYTES, 16);
const TOTALS: usize = memory.data(SPAN_BYTES, 16);
/** Masks of the voxels that several views cover, and of those where all have the word of the first; and that word. */
const SHARED: usize = memory.data(SPAN_BYTES, 16);
const AGREED: usize = memory.data(SPAN_BYTES, 16);
const FIRST_WORDS: usize = memory.data(SPAN_BYTES, 16);

/** Overwrites the four lanes at `at` where `mask` is set. */
function storeWhere(at: usize, values: v128, mask: v128): void {
  v128.store(at, v128.bitselect(values, v128.load(at), mask));
}

/** Notes the words in VALUES where they are a voxel's first, and where they differ from that. */
function compareWords(count: i32, covered: usize): void {
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 4) {
    if (load<i32>(at, PRESENT) === 0) continue;
    if (load<i32>(covered + at) === 0) store<i32>(at, load<i32>(at, VALUES), FIRST_WORDS);
    else if (loadWord(FIRST_WORDS + at) !== loadWord(VALUES + at)) store<i32>(at, 0, AGREED);
  }
}

function addToMean(count: i32, firsts: usize, covered: usize): void {
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
    const values = v128.load(at, VALUES);
    const present = v128.load(at, PRESENT);
    const weights = v128.load(at, WEIGHTS);
    const before = v128.load(covered + at);
    const first = v128.bitselect(v128.load(firsts + at), values, before);
    const adds = v128.and(present, before);
    const excess = v128.and(f32x4.mul(weights, f32x4.sub(values, first)), adds);
    v128.store(firsts + at, first);
    v128.store(at, f32x4.add(v128.load(at, SUMS), excess), SUMS);
    v128.store(at, f32x4.add(v128.load(at, TOTALS), v128.and(weights, present)), TOTALS);
    v128.store(at, v128.or(v128.load(at, SHARED), adds), SHARED);
    v128.store(covered + at, v128.or(before, present));
  }
}

// biome-ignore format: one line for each group of arguments
function mean(
  fusion: Fusion, views: usize, viewCount: i32,
  from: i32, count: i32, asWords: bool, out: usize, covered: usize,
): void {
  const end: usize = count << 2;
  fillWords(SUMS, count, f32x4.splat(0));
  fillWords(TOTALS, count, f32x4.splat(0));
  fillWords(SHARED, count, i32x4.splat(0));
  if (asWords) fillWords(AGREED, count, i32x4.splat(-1));
  for (let v = 0; v < viewCount; v++) {
    const view = viewAt(views, v);
    sampleSpan(view, from, count, VALUES, PRESENT);
    matchWords(view, VALUES, count, asWords);
    if (asWords) {
      compareWords(count, covered);
      wordsToFloats(VALUES, count);
    }
    weighFor(fusion, view, from, count, WEIGHTS);
    addToMean(count, out, covered);
  }
  for (let at: usize = 0; at < end; at += 16) {
    const means = f32x4.add(v128.load(out + at), f32x4.div(v128.load(at, SUMS), v128.load(at, TOTALS)));
    storeWhere(out + at, means, v128.load(at, SHARED));
  }
  if (!asWords) return;
  floatsToWords(out, count);
  for (let at: usize = 0; at < end; at += 16) {
    storeWhere(out + at, v128.load(at, FIRST_WORDS), v128.load(at, AGREED));
  }
}

/** Lets the view in VALUES take the voxels that no view has yet, and those where it beats the one that does. */
function compete(fusion: Fusion, count: i32, asWords: bool, out: usize, covered: usize): void {
  if (fusion === Fusion.Max) {
    memory.copy(SUMS, out, count << 2);
    keepLarger(SUMS, VALUES, count, asWords);
  }
  const tie = constant(TIE_RATIO);
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
    const present = v128.load(at, PRESENT);
    const before = v128.load(covered + at);
    let values = v128.load(at, VALUES);
    let wins = v128.andnot(present, before);
    if (fusion === Fusion.Closest) {
      const weights = v128.load(at, WEIGHTS);
      wins = v128.or(wins, v128.and(present, f32x4.gt(weights, f32x4.mul(v128.load(at, TOTALS), tie))));
      storeWhere(TOTALS + at, weights, wins);
    } else if (fusion === Fusion.Max) {
      values = v128.bitselect(v128.load(at, SUMS), values, before);
      wins = present;
    } else if (fusion === Fusion.Last) {
      wins = present;
    }
    storeWhere(out + at, values, wins);
    v128.store(covered + at, v128.or(before, present));
  }
}

// biome-ignore format: one line for each group of arguments
function combineSpan(
  fusion: Fusion, views: usize, viewCount: i32,
  from: i32, count: i32, asWords: bool, out: usize, covered: usize,
): void {
  if (viewCount === 1 && fusion !== Fusion.Mask) {
    sampleSpan(viewAt(views, 0), from, count, out, covered);
    matchWords(viewAt(views, 0), out, count, asWords);
    return;
  }
  fillWords(covered, count, i32x4.splat(0));
  if (takesMean(fusion)) {
    mean(fusion, views, viewCount, from, count, asWords, out, covered);
    return;
  }
  for (let v = 0; v < viewCount; v++) {
    const view = viewAt(views, v);
    sampleSpan(view, from, count, VALUES, PRESENT);
    if (fusion === Fusion.Mask) fillWords(VALUES, count, constant(1));
    else matchWords(view, VALUES, count, asWords);
    if (fusion === Fusion.Closest) weighFor(fusion, view, from, count, WEIGHTS);
    compete(fusion, count, asWords, out, covered);
  }
}

/**
 * Works like `combine`. `covered` gets all bits for the voxels that some view covers; the others are left undefined.
 */
// biome-ignore format: one line for each group of arguments
export function combineMasked(
  fusion: Fusion, views: usize, viewCount: i32,
  from: i32, count: i32, asWords: bool, out: usize, covered: usize,
): void {
  for (let done = 0, length = 0; done < count; done += length) {
    length = min(count - done, spanFrom(row.x + f64(from + done)));
    combineSpan(fusion, views, viewCount, from + done, length, asWords, out + (done << 2), covered + (done << 2));
  }
}
