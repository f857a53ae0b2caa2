// Finds the matches of a Zstandard block. A match is taken only if it costs fewer bits than its bytes would as
// literals, and the search goes on in proportion to the bits that it saves. So it takes long steps through camera noise.
// Costs are in eighths of a bit. Their values gave the smallest files on real stacks, labels and masks.

import { highestBit } from "./zstd-codes";
import {
  addSequence,
  HASH_BITS,
  isInReach,
  LONG_TABLE,
  latest,
  matchLength,
  matchStart,
  SHORT_TABLE,
  second,
  tableShift,
  third,
} from "./zstd-history";

const HASH_FACTOR: u64 = (u64(0x2545f491) << 32) | 0x4f6cdd1d;
const LONG_BYTES: i32 = 32;
/** What the codes of a sequence cost, with the latest offset and with any other. */
const REPEAT_COST: i32 = 56;
const SEQUENCE_COST: i32 = 80;
const LONGEST_STEP: i32 = 250;
const SHORTEST_RUN: i32 = 16;

// How the current block is searched.
let shortFactor: u64 = 0;
let shortMask: u64 = 0;
let slotMask: u32 = 0;
let leastStep: i32 = 0;
let patience: i32 = 0;
/** Rises with every place that has no match, and falls with the bits that matches save. The steps grow with it. */
let debt: i32 = 0;

// The best match at the place that is being looked at.
let bestFrom: usize = 0;
let bestOffset: u32 = 0;
let bestLength: i32 = 0;
let bestCost: i32 = 0;

function shortSlot(word: u64): u32 {
  return u32((word * shortFactor) >> (62 - HASH_BITS)) & slotMask;
}

function longSlot(at: usize): u32 {
  const mixed = load<u64>(at) + rotl(load<u64>(at, 8), 13) + rotl(load<u64>(at, 16), 29) + rotl(load<u64>(at, 24), 43);
  return u32((mixed * HASH_FACTOR) >> (62 - HASH_BITS)) & slotMask;
}

/** Enters a place into a table, and returns its distance from the one that was there. */
function replaceEntry(entry: usize, at: usize): u32 {
  const offset = at + tableShift - load<u32>(entry);
  store<u32>(entry, at + tableShift);
  return offset;
}

function stepAfter(misses: i32): i32 {
  return leastStep + min(misses >> patience, LONGEST_STEP);
}

/** Steps to the next place whose first bytes were seen before, or to `last` or beyond. It sets `bestOffset`. */
function probe(at: usize, last: usize): usize {
  const recent = max<u32>(1, latest);
  let misses = debt;
  for (; at < last; at += stepAfter(misses++)) {
    const word = load<u64>(at);
    const offset = replaceEntry(SHORT_TABLE + shortSlot(word), at);
    bestOffset = isInReach(at, offset) ? offset : recent;
    if (((load<u64>(at - bestOffset) ^ word) & shortMask) === 0 || load<u64>(at - recent) === word) break;
  }
  debt = misses;
  return at;
}

function newOffsetCost(offset: u32): i32 {
  return SEQUENCE_COST + 8 * highestBit(offset);
}

/** Takes a match instead of the best so far if it costs fewer bits for each byte. */
function consider(from: usize, offset: u32, cost: i32, end: usize): void {
  const length = matchLength(from, offset, end);
  if (length < 4 || cost * bestLength >= bestCost * length) return;
  bestFrom = from;
  bestOffset = offset;
  bestLength = length;
  bestCost = cost;
}

function considerOthers(at: usize, end: usize, byteCost: i32): void {
  const longOffset = replaceEntry(LONG_TABLE + longSlot(at), at);
  consider(at, latest, REPEAT_COST, end);
  consider(at, longOffset, newOffsetCost(longOffset), end);
  consider(at, second, SEQUENCE_COST + 16, end);
  consider(at, third, SEQUENCE_COST + 16, end);
  consider(at + 1, latest, REPEAT_COST + byteCost, end);
}

/**
 * Adds the sequences of a block whose literals cost `byteCost` each. A dense search also takes short matches that seem
 * to gain nothing: in voxels that are not shuffled, they leave literals that are cheaper than that.
 */
export function findMatches(start: usize, end: usize, byteCost: i32, isDense: bool): void {
  const shortBytes = min(8, max(isDense ? 4 : 6, ((isDense ? 160 : 200) + byteCost - 1) / byteCost));
  const bonus = isDense ? 80 : 0;
  const longLength = isDense ? 12 : 8;
  const last = end - LONG_BYTES;
  shortMask = u64(-1) >> u64(64 - shortBytes * 8);
  shortFactor = HASH_FACTOR << u64(64 - shortBytes * 8);
  slotMask = (4 << (isDense ? HASH_BITS : HASH_BITS - 2)) - 4;
  leastStep = isDense ? 2 : 1;
  patience = isDense ? 5 : 3;
  debt = 0;
  for (let at = probe(start, last); at < last; at = probe(at, last)) {
    bestFrom = at;
    bestLength = matchLength(at, bestOffset, end);
    bestCost = newOffsetCost(bestOffset);
    if (bestLength < shortBytes || bestLength >= longLength) considerOthers(at, end, byteCost);
    const from = bestLength < 4 ? bestFrom : matchStart(bestFrom, bestOffset);
    const length = bestLength + i32(bestFrom - from);
    const gain = length * byteCost - bestCost + (length < longLength || byteCost > 24 ? bonus : 0);
    if (length < 4 || gain <= 0) {
      debt += 4;
      at += stepAfter(debt);
      continue;
    }
    debt = max(0, debt - gain);
    addSequence(from, bestOffset, length);
    at = from + length;
    if (at < last) replaceEntry(SHORT_TABLE + shortSlot(load<u64>(at - 2)), at - 2);
  }
}

/** Adds the runs of equal bytes in a block as its sequences. */
export function findRuns(start: usize, end: usize): void {
  for (let at = start + 1; at + 8 <= end; at += 8) {
    if (load<u64>(at) !== load<u64>(at - 1)) continue;
    const from = matchStart(at, 1);
    const length = i32(at - from) + matchLength(at, 1, end);
    if (length < SHORTEST_RUN) continue;
    addSequence(from, 1, length);
    at = from + length - 6;
  }
}
