// Counts the values of bytes, for the zstd encoder.

import { countAt, log2Of } from "./fse-encode";

/** A word for each value. Three more tables follow while counting, so that equal bytes do not wait for each other. */
export const COUNTS: usize = memory.data(4 * 1024, 16);
/** A sample takes runs of this many bytes. */
const RUN_BYTES: i32 = 16;
const LEAST_SAMPLED: i32 = 32 * 1024;
/** Each value that gets a code without occurring takes 1/2048 of the room for codes. */
const MOST_UNSEEN: i32 = 24;

function tallyFour(word: u32): void {
  const a = (word & 255) << 2;
  const b = (word >> 6) & 1020;
  const c = (word >> 14) & 1020;
  const d = (word >> 24) << 2;
  store<u32>(a, load<u32>(a, COUNTS) + 1, COUNTS);
  store<u32>(b, load<u32>(b, COUNTS + 1024) + 1, COUNTS + 1024);
  store<u32>(c, load<u32>(c, COUNTS + 2048) + 1, COUNTS + 2048);
  store<u32>(d, load<u32>(d, COUNTS + 3072) + 1, COUNTS + 3072);
}

/** Counts a run of bytes every `step` bytes, and the last few. Returns how many that were. */
function sampleBytes(source: usize, length: i32, step: i32): i32 {
  memory.fill(COUNTS, 0, 4 * 1024);
  const end = source + length;
  let counted = 0;
  for (; source + RUN_BYTES <= end; source += step, counted += RUN_BYTES) {
    tallyFour(load<u32>(source));
    tallyFour(load<u32>(source, 4));
    tallyFour(load<u32>(source, 8));
    tallyFour(load<u32>(source, 12));
  }
  for (; source < end; source++, counted++) {
    const value = i32(load<u8>(source));
    store<i32>(value << 2, countAt(COUNTS, value) + 1, COUNTS);
  }
  for (let at: usize = 0; at < 1024; at += 16) {
    const low = i32x4.add(v128.load(at, COUNTS), v128.load(at, COUNTS + 1024));
    v128.store(at, i32x4.add(low, i32x4.add(v128.load(at, COUNTS + 2048), v128.load(at, COUNTS + 3072))), COUNTS);
  }
  return counted;
}

/** Returns the lowest byte, and the highest times 256. There are at least 16. */
function rangeOf(source: usize, length: i32): i32 {
  let low = v128.load(source + length - 16);
  let high = low;
  for (const end = source + length - 16; source < end; source += 16) {
    low = i8x16.min_u(low, v128.load(source));
    high = i8x16.max_u(high, v128.load(source));
  }
  let lowest = 0;
  let highest = 255;
  while (!v128.any_true(i8x16.eq(low, i8x16.splat(i8(lowest))))) lowest++;
  while (!v128.any_true(i8x16.eq(high, i8x16.splat(i8(highest))))) highest--;
  return lowest | (highest << 8);
}

/**
 * Fills COUNTS so that every value that occurs has a count, and returns their sum. Of many bytes a fifth is enough, if
 * it already holds nearly every value of their range, as camera noise does.
 */
export function countBytes(source: usize, length: i32): i32 {
  if (length >= LEAST_SAMPLED) {
    const counted = sampleBytes(source, length, 5 * RUN_BYTES);
    const range = rangeOf(source, length);
    let unseen = 0;
    for (let value = range & 255; value <= range >> 8; value++) {
      if (load<u32>(value << 2, COUNTS) > 0) continue;
      store<u32>(value << 2, 1, COUNTS);
      unseen++;
    }
    if (unseen <= MOST_UNSEEN) return counted + unseen;
  }
  return sampleBytes(source, length, RUN_BYTES);
}

/** The bits of information in one of these bytes, from about a thousand of them. */
export function estimateEntropy(source: usize, length: i32): f32 {
  const total = sampleBytes(source, length, ((length >> 6) & -RUN_BYTES) | RUN_BYTES);
  let bits: f32 = 0;
  for (let value = 0; value < 256; value++) {
    const count = countAt(COUNTS, value);
    if (count > 0) bits += f32(count) * (log2Of(total) - log2Of(count));
  }
  return bits / f32(total);
}
