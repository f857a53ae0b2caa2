// Values of up to 64 bits in the 32-bit words that the samplers move. A *word* is a float32, unless the value has
// none: then it is a NaN whose payload names the box that holds the value as a float64. So labels and doubles are
// copied, chosen and compared exactly, and only arithmetic sees them rounded.

/** Negative signalling NaNs, which no instruction produces. A payload of 0 would be −∞. */
const FIRST_BOX: u32 = 0xff800001;
const PLAIN_NAN: i32 = 0x7fc00000;

let boxes: usize = 0;
let boxCount: usize = 1;

/** There must be a box for each word of the run of memory that holds the windows. */
export function setBoxes(address: usize, count: usize): void {
  boxes = address;
  boxCount = count;
}

export function storeWord(at: usize, value: f64): void {
  const rounded = f32(value);
  if (f64(rounded) === value) {
    store<f32>(at, rounded);
  } else {
    const box = (at >> 2) % boxCount;
    store<f64>(boxes + (box << 3), value);
    store<u32>(at, FIRST_BOX + u32(box));
  }
}

export function loadWord(at: usize): f64 {
  const box = usize(load<u32>(at) - FIRST_BOX);
  return box < boxCount ? load<f64>(boxes + (box << 3)) : f64(load<f32>(at));
}

/** Whether any of `count` words, rounded up to whole vectors, is not finite and so may name a box. */
export function mayBeBoxed(words: usize, count: i32): bool {
  for (const end = words + (count << 2); words < end; words += 16) {
    if (v128.any_true(f32x4.sub(v128.load(words), v128.load(words)))) return true;
  }
  return false;
}

/** Rounds words to float32, in place. */
export function wordsToFloats(words: usize, count: i32): void {
  if (!mayBeBoxed(words, count)) return;
  for (const end = words + (count << 2); words < end; words += 4) store<f32>(words, f32(loadWord(words)));
}

/** Makes sure that no float32 looks like the name of a box. */
export function floatsToWords(words: usize, count: i32): void {
  for (const end = words + (count << 2); words < end; words += 16) {
    const v = v128.load(words);
    v128.store(words, v128.bitselect(v, i32x4.splat(PLAIN_NAN), f32x4.eq(v, v)));
  }
}

/**
 * Replaces each word of `best` by the corresponding one of `others`, if that is larger. NaN is larger than any number.
 */
export function keepLargerWords(best: usize, others: usize, count: i32): void {
  for (const end = best + (count << 2); best < end; best += 4, others += 4) {
    const value = loadWord(best);
    if (value >= -Infinity && !(loadWord(others) <= value)) store<u32>(best, load<u32>(others));
  }
}

/**
 * Replaces each of `words` by the corresponding word of `fallback`, if the corresponding word of `others` has another
 * value.
 */
export function keepEqualWords(words: usize, others: usize, fallback: usize, count: i32): void {
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 4) {
    if (loadWord(words + at) !== loadWord(others + at)) store<u32>(words + at, load<u32>(fallback + at));
  }
}
