// Fuses a piece of a block, row by row. A row falls into runs that the same views cover, and stays in the CPU's first
// cache from sampling to storing.
import { Fusion, Type } from "./codes";
import { combine, takesMean } from "./combine";
import { rescale, storeRow } from "./convert";
import { fillWords } from "./lanes";
import { combineMasked } from "./masked-combine";

import { coverPiece, coverRow, locatePiece, ROW_BYTES, row, VIEW_BYTES, View } from "./view";
import { keepInReach } from "./warp";
import { prepareRamp } from "./weight";
import { floatsToWords } from "./words";

/** No piece has more views. */
const MAX_VIEWS: i32 = 8192;

const WORDS: usize = memory.data(ROW_BYTES, 16);
const COVERED: usize = memory.data(ROW_BYTES, 16);
const COVERING: usize = memory.data(4 * MAX_VIEWS, 16);

let fusion: Fusion = Fusion.Blend;
let outputType: Type = Type.Float32;
let asWords: bool = false;
let rangeLow: f64 = 0;
let rangeTop: f64 = 0;
let rangeSpan: f64 = 0;

/** With `exactWords`, rows hold the words of words.ts, so that no unblended voxel is rounded to float32. */
export function setFusion(type: Fusion, output: Type, exactWords: bool): void {
  fusion = type;
  outputType = output;
  asWords = exactWords;
}

/** Covered voxels become (v − low) · top / span. A span of 0 leaves them as they are. */
export function setRange(low: f64, top: f64, span: f64): void {
  rangeLow = low;
  rangeTop = top;
  rangeSpan = span;
}

/** The word of a voxel that no view covers. */
const BACKGROUND: usize = memory.data(32, 16);

/** It must follow `setFusion`. */
export function setBackground(value: f32): void {
  v128.store(BACKGROUND, f32x4.splat(value));
  if (asWords) floatsToWords(BACKGROUND, 4);
}

function fillUncovered(words: usize, length: i32): void {
  const background = v128.load(BACKGROUND);
  for (let at: usize = 0, end: usize = length << 2; at < end; at += 16) {
    v128.store(words + at, v128.bitselect(v128.load(words + at), background, v128.load(at, COVERED)));
  }
}

/** How many views COVERING lists, and whether one of them covers only some voxels of its run. */
let count: i32 = 0;
let isMasked: bool = false;

/** Lists the views that cover some of from ≤ i < to. Returns the next place after `from` where a view starts or ends. */
function listViews(views: usize, viewsEnd: usize, from: i32, to: i32): i32 {
  let change = i32.MAX_VALUE;
  let listed = 0;
  let hasPatches = false;
  for (let at = views; at < viewsEnd; at += VIEW_BYTES) {
    const view = changetype<View>(at);
    if (view.to <= from) continue;
    change = min(change, view.from > from ? view.from : view.to);
    if (view.from >= to) continue;
    store<usize>(listed++ << 2, at, COVERING);
    hasPatches = hasPatches || view.warp !== 0 || view.hasGaps;
  }
  count = listed;
  isMasked = hasPatches;
  return change;
}

function isPlainMean(): bool {
  return count > 1 && !isMasked && !asWords && takesMean(fusion);
}

/** Lists the views of the run that starts at `from`, and returns its end. Means that follow each other are one run. */
function nextRun(views: usize, viewsEnd: usize, from: i32, length: i32): i32 {
  let to = min(length, listViews(views, viewsEnd, from, from + 1));
  if (to === length || !isPlainMean()) return to;
  while (to < length) {
    const next = min(length, listViews(views, viewsEnd, to, to + 1));
    if (!isPlainMean()) break;
    to = next;
  }
  listViews(views, viewsEnd, from, to);
  return to;
}

/** Writes the `length` words of the current row to `words`. */
export function fuseRow(views: usize, viewsEnd: usize, length: i32, words: usize): void {
  for (let from = 0, to = 0; from < length; from = to) {
    to = nextRun(views, viewsEnd, from, length);
    // A run overruns to the right, where the next one then writes.
    const out = words + (from << 2);
    if (count === 0) {
      fillWords(out, to - from, v128.load(BACKGROUND));
    } else {
      if (isMasked) combineMasked(fusion, COVERING, count, from, to - from, asWords, out, COVERED);
      else combine(fusion, COVERING, count, from, to - from, asWords, out);
      if (rangeSpan !== 0) rescale(out, to - from, rangeLow, rangeTop, rangeSpan);
      if (isMasked) fillUncovered(out, to - from);
    }
  }
}

/** Stores fused words in the output's type. */
export function storeWords(words: usize, length: i32, out: usize): void {
  storeRow(words, length, asWords, outputType, out);
}

/** Fuses the nx × ny × nz voxels from (x, y, z) on the output grid, from views that are given in their fixed order. */
// biome-ignore format: one line for each group of arguments
export function fusePiece(
  views: usize, viewCount: i32,
  x: f64, y: f64, z: f64, nx: i32, ny: i32, nz: i32,
  out: usize, rowBytes: usize, planeBytes: usize,
): void {
  const viewsEnd = views + viewCount * VIEW_BYTES;
  row.x = row.start = x;
  row.isColumn = false;
  for (let at = views; at < viewsEnd; at += VIEW_BYTES) {
    locatePiece(changetype<View>(at), x, y, z);
    coverPiece(changetype<View>(at), y, z, nx, ny, nz);
    prepareRamp(changetype<View>(at), nx);
  }
  for (let k = 0; k < nz; k++) {
    for (let j = 0; j < ny; j++) {
      row.j = j;
      row.k = k;
      row.y = y + f64(j);
      row.z = z + f64(k);
      for (let at = views; at < viewsEnd; at += VIEW_BYTES) {
        const view = changetype<View>(at);
        coverRow(view, row.y, row.z, nx);
        if (view.warp !== 0) keepInReach(view, nx);
      }
      fuseRow(views, viewsEnd, nx, WORDS);
      storeWords(WORDS, nx, out + usize(k) * planeBytes + usize(j) * rowBytes);
    }
  }
}
