// What the zstd encoder remembers of a frame: its latest bytes and offsets, and the sequences of the current block.

import { BLOCK_BYTES, copyVectors, MAX_SEQUENCES, SEQUENCE_BYTES } from "./zstd-codes";

const WINDOW_BYTES: i32 = 1 << 21;
/** The frame's latest bytes. Once it is full, its second half moves to the first. Reading may pass either end. */
const HISTORY: usize = memory.data(2 * WINDOW_BYTES + 128, 64) + 64;
export const LITERALS: usize = memory.data(BLOCK_BYTES + 64, 16);
/** The offsets are as the stream states them: 1 to 3 for a recent one, else 3 more than the distance. */
export const SEQUENCES: usize = memory.data(MAX_SEQUENCES * SEQUENCE_BYTES, 16);

export const HASH_BITS: i32 = 16;
/** For each hash of a few bytes, and of 32 bytes, where they were seen last. */
export const SHORT_TABLE: usize = memory.data(8 << HASH_BITS, 64);
export const LONG_TABLE: usize = SHORT_TABLE + (4 << HASH_BITS);
/** The tables hold addresses plus this. It grows, so that they need no clearing between frames. */
export let tableShift: u32 = 0;

let filled: usize = 0;
/** The three recent offsets. */
export let latest: u32 = 0;
export let second: u32 = 0;
export let third: u32 = 0;

export let sequenceCount: i32 = 0;
export let literalCount: i32 = 0;
/** The first byte of the block that no sequence covers yet. */
export let anchor: usize = 0;

function forget(bytes: u32): void {
  tableShift += bytes;
  if (tableShift < 1 << 30) return;
  // A frame must not depend on when this happens, so what is still in the history is kept.
  for (let at: usize = 0; at < 8 << HASH_BITS; at += 4) {
    store<i32>(at, max(0, load<i32>(at, SHORT_TABLE) - i32(tableShift)), SHORT_TABLE);
  }
  tableShift = 0;
}

export function setRecentOffsets(newest: u32, middle: u32, oldest: u32): void {
  latest = newest;
  second = middle;
  third = oldest;
}

export function clearHistory(): void {
  forget(filled);
  filled = 0;
  setRecentOffsets(1, 4, 8);
}

/** Where the next `length` bytes of the frame must be put. That is at most half the window. */
export function zstdEncoderInput(length: i32): usize {
  if (i32(filled) + length > 2 * WINDOW_BYTES) {
    const dropped = filled - WINDOW_BYTES;
    memory.copy(HISTORY, HISTORY + dropped, WINDOW_BYTES);
    filled = WINDOW_BYTES;
    forget(dropped);
  }
  return HISTORY + filled;
}

/** Adds the next `length` bytes to the history, and returns their address. */
export function takeBlock(length: i32): usize {
  filled += length;
  return HISTORY + filled - length;
}

export function isInReach(at: usize, offset: u32): bool {
  return offset - 1 < min<u32>(at - HISTORY, WINDOW_BYTES);
}

/** The number of bytes from `at` to `end` that equal those `offset` before them, or 0 if that is out of reach. */
export function matchLength(at: usize, offset: u32, end: usize): i32 {
  if (!isInReach(at, offset)) return 0;
  let to = at;
  for (; to < end; to += 16) {
    const differing = i8x16.bitmask(i8x16.eq(v128.load(to), v128.load(to - offset))) ^ 0xffff;
    if (differing === 0) continue;
    to += ctz(differing);
    break;
  }
  return i32(min(to, end) - at);
}

/** Where a match starts that includes `at`. */
export function matchStart(at: usize, offset: u32): usize {
  const lowest = max(anchor, HISTORY + offset);
  let same: usize;
  do {
    same = usize(clz(load<u64>(at - 8) ^ load<u64>(at - 8 - offset)) >> 3);
    at -= same;
  } while (same === 8 && at > lowest);
  return max(at, lowest);
}

/** Notes an offset as the latest, and returns how the stream states it. */
function stateOffset(offset: u32, hasLiterals: bool): u32 {
  if (offset === latest && hasLiterals) return 1;
  const isSecond = offset === second;
  const stated = isSecond ? 1 + u32(hasLiterals) : offset === third ? 2 + u32(hasLiterals) : offset + 3;
  setRecentOffsets(offset, latest, isSecond ? third : second);
  return stated;
}

export function startSequences(block: usize): void {
  anchor = block;
  sequenceCount = literalCount = 0;
}

export function addSequence(from: usize, offset: u32, length: i32): void {
  const sequence = sequenceCount++ * SEQUENCE_BYTES;
  copyVectors(LITERALS + literalCount, anchor, from - anchor);
  literalCount += i32(from - anchor);
  store<u32>(sequence, from - anchor, SEQUENCES);
  store<u32>(sequence, stateOffset(offset, from > anchor), SEQUENCES + 4);
  store<u32>(sequence, length, SEQUENCES + 8);
  anchor = from + length;
}

/** Adds the rest of the block to the literals, and returns where those are. */
export function endSequences(end: usize): usize {
  if (sequenceCount > 0) memory.copy(LITERALS + literalCount, anchor, end - anchor);
  literalCount += i32(end - anchor);
  return sequenceCount > 0 ? LITERALS : anchor;
}
