// Decodes Zstandard's Huffman-coded literals (RFC 8878, section 4.2).

import { bitsAt, lowBits, readTable, STATE_BASES, STATE_BITS, STATE_SYMBOLS, streamTop, tableLog } from "./fse";
import { highestBit } from "./zstd-codes";

const CODE_BITS: i32 = 11;
/** For each value of the next 11 bits, 2 to the power of their code's length, and then its symbol, in two halves. */
const TABLE: usize = memory.data(4 << CODE_BITS, 16);
const WEIGHTS: usize = memory.data(260, 16);
const STARTS: usize = memory.data(4 * 16, 16);

/** Reads weights that two interleaved states have coded. Returns their number, or 0. */
function readCodedWeights(start: usize, end: usize): i32 {
  const stream = readTable(start, end, 13, 6);
  let position = stream === 0 ? 0 : streamTop(stream, end) - 2 * tableLog;
  const bottom = i32(stream << 3);
  if (stream === 0 || position < bottom) return 0;
  let state = lowBits(bitsAt(position + tableLog), tableLog);
  let other = lowBits(bitsAt(position), tableLog);
  for (let count = 0; count < 254; ) {
    store<u8>(count++, load<u8>(state, STATE_SYMBOLS), WEIGHTS);
    const bits = i32(load<u8>(state, STATE_BITS));
    position -= bits;
    if (position < bottom) {
      store<u8>(count, load<u8>(other, STATE_SYMBOLS), WEIGHTS);
      return count + 1;
    }
    const next = u32(load<u16>(state << 1, STATE_BASES)) + lowBits(bitsAt(position), bits);
    state = other;
    other = next;
  }
  return 0;
}

/** Fills the table from the weights of all symbols but the last, whose weight completes a power of two. */
function fillTable(count: i32): bool {
  let total = 0;
  memory.fill(STARTS, 0, 64);
  for (let symbol = 0; symbol < count; symbol++) total += (1 << i32(load<u8>(symbol, WEIGHTS))) >> 1;
  const longest = highestBit(total) + 1;
  const rest = (1 << longest) - total;
  if (total === 0 || longest > CODE_BITS || popcnt(rest) !== 1) return false;
  store<u8>(count, highestBit(rest) + 1, WEIGHTS);
  const unit = CODE_BITS - longest;
  for (let symbol = 0; symbol <= count; symbol++) {
    const weight = i32(load<u8>(symbol, WEIGHTS));
    store<i32>(weight << 2, load<i32>(weight << 2, STARTS + 4) + (((1 << weight) >> 1) << unit), STARTS + 4);
  }
  for (let at = 4; at < 60; at += 4) store<i32>(at, load<i32>(at, STARTS) + load<i32>(at - 4, STARTS), STARTS);
  for (let symbol = 0; symbol <= count; symbol++) {
    const weight = i32(load<u8>(symbol, WEIGHTS));
    const from = load<i32>(weight << 2, STARTS);
    const to = from + (((1 << weight) >> 1) << unit);
    store<i32>(weight << 2, to, STARTS);
    for (let i = from; i < to; i++) store<i32>(i << 2, (symbol << 16) | (1 << (longest + 1 - weight)), TABLE);
  }
  return true;
}

/** Reads the description of a code. Returns where it ends, or 0 if it is wrong. */
export function readHuffmanTable(start: usize, end: usize): usize {
  const header = i32(load<u8>(start));
  let count = header - 127;
  const after = start + 1 + (count > 0 ? (count + 1) >> 1 : header);
  if (after > end) return 0;
  for (let i = 0; i < count; i++) store<u8>(i, (i32(load<u8>(start + 1 + (i >> 1))) >> ((~i & 1) * 4)) & 15, WEIGHTS);
  if (count <= 0) count = readCodedWeights(start + 1, after);
  return count > 0 && fillTable(count) ? after : 0;
}

/** The 56 bits below a position, in the top of a word, and then a set bit that counts how far they are shifted. */
function refill(position: i32): u64 {
  return (bitsAt(position - 56) << 8) | 128;
}

function usedBits(word: u64): i32 {
  return i32(ctz(word)) - 7;
}

function decodeSymbol(word: u64, out: usize): u64 {
  const entry = u32(word >> (64 - CODE_BITS)) << 2;
  store<u8>(out, load<u8>(entry, TABLE + 2));
  // V8 takes several instructions for a shift by a variable, and one for this.
  return word * u64(load<u16>(entry, TABLE));
}

/** Decodes the rest of a stream, and says whether that used it up exactly. */
function finishStream(position: i32, start: usize, out: usize, end: usize): bool {
  const bottom = i32(start << 3);
  for (; out < end && position > bottom; out++) position -= usedBits(decodeSymbol(refill(position), out));
  return out === end && position === bottom;
}

export function decodeOneStream(start: usize, end: usize, out: usize, count: usize): bool {
  return finishStream(streamTop(start, end), start, out, out + count);
}

function decodeFive(position: i32, out: usize): i32 {
  const word = decodeSymbol(decodeSymbol(decodeSymbol(refill(position), out), out + 1), out + 2);
  return position - usedBits(decodeSymbol(decodeSymbol(word, out + 3), out + 4));
}

/** The streams take turns, so that the processor works on all four at once. */
export function decodeFourStreams(start: usize, end: usize, out: usize, count: usize): bool {
  const first = start + 6;
  const second = first + usize(load<u16>(start));
  const third = second + usize(load<u16>(start, 2));
  const fourth = third + usize(load<u16>(start, 4));
  const quarter = (count + 3) >> 2;
  if (fourth >= end || quarter * 3 > count) return false;
  let a = streamTop(first, second);
  let b = streamTop(second, third);
  let c = streamTop(third, fourth);
  let d = streamTop(fourth, end);
  const outEnd = out + count;
  let at = out;
  for (;;) {
    // In these rounds no stream can run out of bits or of room.
    const spareBits = min(min(a, b), min(c, d)) - i32(first << 3);
    const rounds = min(spareBits / (5 * CODE_BITS), i32(outEnd - 3 * quarter - at) / 5);
    if (rounds <= 0) break;
    for (const stop = at + 5 * rounds; at < stop; at += 5) {
      a = decodeFive(a, at);
      b = decodeFive(b, at + quarter);
      c = decodeFive(c, at + 2 * quarter);
      d = decodeFive(d, at + 3 * quarter);
    }
  }
  return (
    finishStream(a, first, at, out + quarter) &&
    finishStream(b, second, at + quarter, out + 2 * quarter) &&
    finishStream(c, third, at + 2 * quarter, out + 3 * quarter) &&
    finishStream(d, fourth, at + 3 * quarter, outEnd)
  );
}
