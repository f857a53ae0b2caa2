// Kernels on plain bytes, for the codecs.

/** Whether all `length` bytes are 0. It stops at the first that is not. */
export function isZero(at: usize, length: usize): bool {
  const end = at + length;
  for (; at + 32 <= end; at += 32) if (v128.any_true(v128.or(v128.load(at), v128.load(at, 16)))) return false;
  for (; at < end; at++) if (load<u8>(at) !== 0) return false;
  return true;
}

function evenBytes(a: v128, b: v128, mask: v128): v128 {
  return i8x16.narrow_i16x8_u(v128.and(a, mask), v128.and(b, mask));
}

function oddBytes(a: v128, b: v128): v128 {
  return i8x16.narrow_i16x8_u(i16x8.shr_u(a, 8), i16x8.shr_u(b, 8));
}

/** Blosc's byte shuffle: byte b of element i goes to b · count + i. */
export function shuffle(source: usize, count: usize, width: usize, out: usize): void {
  const mask = i16x8.splat(255);
  let i: usize = 0;
  for (; width === 2 && i + 16 <= count; i += 16) {
    const a = v128.load(source + 2 * i);
    const b = v128.load(source + 2 * i, 16);
    v128.store(out + i, evenBytes(a, b, mask));
    v128.store(out + count + i, oddBytes(a, b));
  }
  for (; width === 4 && i + 16 <= count; i += 16) {
    const at = source + 4 * i;
    const evenA = evenBytes(v128.load(at), v128.load(at, 16), mask);
    const evenB = evenBytes(v128.load(at, 32), v128.load(at, 48), mask);
    const oddA = oddBytes(v128.load(at), v128.load(at, 16));
    const oddB = oddBytes(v128.load(at, 32), v128.load(at, 48));
    v128.store(out + i, evenBytes(evenA, evenB, mask));
    v128.store(out + count + i, evenBytes(oddA, oddB, mask));
    v128.store(out + 2 * count + i, oddBytes(evenA, evenB));
    v128.store(out + 3 * count + i, oddBytes(oddA, oddB));
  }
  for (; i < count; i++) {
    for (let b: usize = 0; b < width; b++) store<u8>(out + b * count + i, load<u8>(source + i * width + b));
  }
}

function zipLow(a: v128, b: v128): v128 {
  return i8x16.shuffle(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

function zipHigh(a: v128, b: v128): v128 {
  return i8x16.shuffle(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
}

function storeZipped(out: usize, a: v128, b: v128): void {
  v128.store(out, zipLow(a, b));
  v128.store(out, zipHigh(a, b), 16);
}

/** The inverse of `shuffle`. */
export function unshuffle(source: usize, count: usize, width: usize, out: usize): void {
  let i: usize = 0;
  for (; width === 2 && i + 16 <= count; i += 16) {
    storeZipped(out + 2 * i, v128.load(source + i), v128.load(source + count + i));
  }
  for (; width === 4 && i + 16 <= count; i += 16) {
    const a = v128.load(source + i);
    const b = v128.load(source + count + i);
    const c = v128.load(source + 2 * count + i);
    const d = v128.load(source + 3 * count + i);
    storeZipped(out + 4 * i, zipLow(a, c), zipLow(b, d));
    storeZipped(out + 4 * i + 32, zipHigh(a, c), zipHigh(b, d));
  }
  for (; i < count; i++) {
    for (let b: usize = 0; b < width; b++) store<u8>(out + i * width + b, load<u8>(source + b * count + i));
  }
}

function exchangeBits(word: u64, mask: u64, distance: u64): u64 {
  const differing = (word ^ (word >> distance)) & mask;
  return word ^ differing ^ (differing << distance);
}

/**
 * Blosc's bit shuffle of `count` elements, a multiple of 8, or its inverse: bit k of byte b of element i goes to bit
 * i of row 8 · b + k. Each step transposes 8 × 8 bits.
 */
export function shuffleBits(source: usize, count: usize, width: usize, out: usize, undo: bool): void {
  const rowBytes = count >> 3;
  const sourceStep = undo ? rowBytes : width;
  const outStep = undo ? width : rowBytes;
  for (let b: usize = 0; b < width; b++) {
    for (let group: usize = 0; group < rowBytes; group++) {
      const inElements = (group << 3) * width + b;
      const inRows = b * count + group;
      const from = source + (undo ? inRows : inElements);
      const to = out + (undo ? inElements : inRows);
      let word: u64 = 0;
      for (let i: usize = 0; i < 8; i++) word |= u64(load<u8>(from + i * sourceStep)) << (8 * u64(i));
      word = exchangeBits(word, u64(0x00aa00aa) * 0x100000001, 7);
      word = exchangeBits(word, u64(0x0000cccc) * 0x100000001, 14);
      word = exchangeBits(word, 0xf0f0f0f0, 28);
      for (let i: usize = 0; i < 8; i++) store<u8>(to + i * outStep, u8(word >> (8 * u64(i))));
    }
  }
}

/** Copies `count` rows, which are those from `first` on of `rows` in all, to their places in the strips at `out`. */
// biome-ignore format: one line for each group of arguments
export function cutIntoStrips(
  source: usize, rowBytes: usize, stripBytes: usize,
  first: usize, count: usize, rows: usize, out: usize,
): void {
  for (let x: usize = 0; x < rowBytes; x += stripBytes) {
    const length = min(stripBytes, rowBytes - x);
    let to = out + x * rows + first * length;
    for (let from = source + x, end = from + count * rowBytes; from < end; from += rowBytes, to += length) {
      let at: usize = 0;
      for (; at + 32 <= length; at += 32) {
        v128.store(to + at, v128.load(from + at));
        v128.store(to + at, v128.load(from + at, 16), 16);
      }
      if (at < length) memory.copy(to + at, from + at, length - at);
    }
  }
}
