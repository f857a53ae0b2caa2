// Writes finite state entropy tables and streams, as fse.ts reads them.

import { STATE_SYMBOLS, shareOf, spreadStates } from "./fse";
import { highestBit } from "./zstd-codes";

// A thread writes one stream of bits at a time.
let pending: u64 = 0;
let pendingBits: i32 = 0;
let cursor: usize = 0;

export function startBits(out: usize): void {
  pending = 0;
  pendingBits = 0;
  cursor = out;
}

/** Appends a value of at most 56 bits. */
export function putBits(value: u64, count: i32): void {
  const word = pending | (value << u64(pendingBits));
  const bits = pendingBits + count;
  store<u64>(cursor, word);
  cursor += bits >> 3;
  pending = word >> u64(bits & 56);
  pendingBits = bits & 7;
}

/** Returns the end of the stream. */
export function endBits(): usize {
  return cursor + usize(pendingBits > 0);
}

export function countAt(counts: usize, symbol: i32): i32 {
  return load<i32>(counts + (symbol << 2));
}

/** An approximation that is exact at powers of two, and off by at most 0.01. */
export function log2Of(value: i32): f32 {
  const bits = reinterpret<i32>(f32(value));
  const fraction = f32(bits & 0x7fffff) / 8388608;
  return f32((bits >> 23) - 127) + fraction + 0.346 * fraction * (1 - fraction);
}

/** Divides 2^log states among the symbols in proportion to their counts, with at least one for each that occurs. */
export function shareOut(counts: usize, symbols: i32, total: i32, log: i32, shares: usize): void {
  let left = 1 << log;
  for (let symbol = 0; symbol < symbols; symbol++) {
    const count = countAt(counts, symbol);
    const share = count === 0 ? 0 : max(1, ((count << log) + (total >> 1)) / total);
    store<i16>(shares + (symbol << 1), share);
    left -= share;
  }
  // Rounding leaves a few states over or lacking. Each goes where it gains the most, or is taken where it costs least.
  for (const step = left > 0 ? 1 : -1; left !== 0; left -= step) {
    let best = 0;
    let bestGain = f32.NEGATIVE_INFINITY;
    for (let symbol = 0; symbol < symbols; symbol++) {
      const share = shareOf(shares, symbol);
      const gain = f32(step * countAt(counts, symbol)) / f32(share * 2 + step);
      if (share === 0 || share + step === 0 || gain <= bestGain) continue;
      best = symbol;
      bestGain = gain;
    }
    store<i16>(shares + (best << 1), shareOf(shares, best) + step);
  }
}

/** About how many bits the counted symbols take with these shares. */
export function bitsWith(counts: usize, symbols: i32, shares: usize, log: i32): f32 {
  let bits: f32 = 0;
  for (let symbol = 0; symbol < symbols; symbol++) {
    const count = countAt(counts, symbol);
    if (count > 0) bits += f32(count) * (f32(log) - log2Of(abs(shareOf(shares, symbol))));
  }
  return bits;
}

/** Writes the description of a table, and returns its end. */
export function writeTable(shares: usize, log: i32, out: usize): usize {
  startBits(out);
  putBits(log - 5, 4);
  for (let symbol = 0, left = 1 << log; left > 0; ) {
    const value = shareOf(shares, symbol++) + 1;
    const bits = highestBit(left + 1);
    const shortValues = (2 << bits) - 2 - left;
    if (value < shortValues) putBits(value, bits);
    else putBits(value >= 1 << bits ? value + shortValues : value, bits + 1);
    left -= value - 1;
    for (let zeros = value === 1 ? 3 : 0; zeros === 3; symbol += zeros) {
      for (zeros = 0; zeros < 3 && shareOf(shares, symbol + zeros) === 0; ) zeros++;
      putBits(zeros, 2);
    }
  }
  return endBits();
}

/** An encoding table has 8 bytes for each of 64 symbols, and then the states of one symbol after the other. */
const SYMBOL_BYTES: i32 = 8 * 64;
export const ENCODING_TABLE_BYTES: i32 = SYMBOL_BYTES + 2 * 512;
const FILLED: usize = memory.data(4 * 64, 16);

/** The encoder's states count from 2^log on. */
export function buildEncodingTable(shares: usize, symbols: i32, log: i32, table: usize): void {
  spreadStates(shares, symbols, log);
  for (let symbol = 0, first = 0; symbol < symbols; symbol++) {
    const share = abs(shareOf(shares, symbol));
    const mostBits = log - highestBit(share);
    // A state writes `mostBits`, or one fewer if it is below share · 2^mostBits. Adding this finds that in the high half.
    store<i32>(table + (symbol << 3), (mostBits << 16) - (share << mostBits));
    store<i32>(table + (symbol << 3), first - share, 4);
    store<i32>(symbol << 2, first, FILLED);
    first += share;
  }
  for (let state = 0; state < 1 << log; state++) {
    const at = i32(load<u8>(state, STATE_SYMBOLS)) << 2;
    store<u16>(table + (load<i32>(at, FILLED) << 1), state + (1 << log), SYMBOL_BYTES);
    store<i32>(at, load<i32>(at, FILLED) + 1, FILLED);
  }
}

export function bitsToWrite(table: usize, state: i32, symbol: i32): i32 {
  return (state + load<i32>(table + (symbol << 3))) >> 16;
}

/** The state that decodes `symbol`, and gets to `state` by reading `bits`. */
export function stateBefore(table: usize, state: i32, symbol: i32, bits: i32): i32 {
  return i32(load<u16>(table + (((state >> bits) + load<i32>(table + (symbol << 3), 4)) << 1), SYMBOL_BYTES));
}

/** The state of a stream's last symbol. Of that symbol's states it reads the most bits, which tells a decoder the end. */
export function finalState(table: usize, symbol: i32): i32 {
  const delta = load<i32>(table + (symbol << 3));
  const mostBits = (delta + 0xffff) >> 16;
  return stateBefore(table, (mostBits << 16) - delta, symbol, mostBits);
}
