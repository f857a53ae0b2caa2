// Finite state entropy (RFC 8878, section 4.1): tables of 2^log states, of which each symbol has its share.
// A share is an i16, and −1 stands for a probability of less than one state.

import { highestBit } from "./zstd-codes";

const MAX_STATES: i32 = 512;
/** After `spreadStates`: each state's symbol, the bits that it reads, and the state to which those are added. */
export const STATE_SYMBOLS: usize = memory.data(MAX_STATES, 16);
export const STATE_BITS: usize = memory.data(MAX_STATES, 16);
export const STATE_BASES: usize = memory.data(2 * MAX_STATES, 16);
const NEXT_RANKS: usize = memory.data(2 * 64, 16);

export function shareOf(shares: usize, symbol: i32): i32 {
  return i32(load<i16>(shares + (symbol << 1)));
}

/** Deals the states to the symbols. The shares must add up to 2^log. */
export function spreadStates(shares: usize, symbols: i32, log: i32): void {
  const size = 1 << log;
  let free = size;
  for (let symbol = 0; symbol < symbols; symbol++) {
    if (shareOf(shares, symbol) < 0) store<u8>(--free, symbol, STATE_SYMBOLS);
    store<u16>(symbol << 1, abs(shareOf(shares, symbol)), NEXT_RANKS);
  }
  const step = (size >> 1) + (size >> 3) + 3;
  for (let symbol = 0, state = 0; symbol < symbols; symbol++) {
    for (let left = shareOf(shares, symbol); left > 0; left--) {
      store<u8>(state, symbol, STATE_SYMBOLS);
      do state = (state + step) & (size - 1);
      while (state >= free);
    }
  }
  for (let state = 0; state < size; state++) {
    const at = i32(load<u8>(state, STATE_SYMBOLS)) << 1;
    const rank = i32(load<u16>(at, NEXT_RANKS));
    const bits = log - highestBit(rank);
    store<u16>(at, rank + 1, NEXT_RANKS);
    store<u8>(state, bits, STATE_BITS);
    store<u16>(state << 1, (rank << bits) - size, STATE_BASES);
  }
}

const READ_SHARES: usize = memory.data(2 * 64, 16);
/** The log of the table that `readTable` has read last. */
export let tableLog: i32 = 0;

function bitsFrom(start: usize, position: i32): i32 {
  return i32(load<u32>(start + (position >> 3)) >> (position & 7));
}

/** Reads the description of a table, and spreads its states. Returns where the description ends, or 0 if it is wrong. */
export function readTable(start: usize, end: usize, maxSymbols: i32, maxLog: i32): usize {
  tableLog = (bitsFrom(start, 0) & 15) + 5;
  if (tableLog > maxLog) return 0;
  let position = 4;
  let symbols = 0;
  for (let left = 1 << tableLog; left > 0; ) {
    if (symbols >= maxSymbols) return 0;
    const half = 1 << highestBit(left + 1);
    const shortValues = 2 * half - 2 - left;
    let value = bitsFrom(start, position) & (2 * half - 1);
    position += highestBit(half);
    if ((value & (half - 1)) < shortValues) {
      value &= half - 1;
    } else {
      position++;
      if (value >= half) value -= shortValues;
    }
    store<i16>(symbols++ << 1, value - 1, READ_SHARES);
    left -= abs(value - 1);
    for (let zeros = value === 1 ? 3 : 0; zeros === 3; position += 2) {
      zeros = bitsFrom(start, position) & 3;
      if (symbols + zeros > maxSymbols) return 0;
      for (let i = 0; i < zeros; i++) store<i16>(symbols++ << 1, 0, READ_SHARES);
    }
  }
  const after = start + ((position + 7) >> 3);
  if (after > end) return 0;
  spreadStates(READ_SHARES, symbols, tableLog);
  return after;
}

/**
 * A stream is read backwards, from the highest set bit of its last byte. Returns that bit's position in memory, in
 * bits, or 0 if there is none. Streams lie in static memory, so the position fits a word.
 */
export function streamTop(start: usize, end: usize): i32 {
  if (end <= start || load<u8>(end - 1) === 0) return 0;
  return i32((end - 1) << 3) + highestBit(load<u8>(end - 1));
}

/** The 57 or more bits from a position in memory upwards. */
export function bitsAt(position: i32): u64 {
  return load<u64>(position >>> 3) >> u64(position & 7);
}

export function lowBits(word: u64, count: i32): u32 {
  return u32(word & ((u64(1) << u64(count)) - 1));
}
