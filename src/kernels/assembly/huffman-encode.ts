// Writes the literals section of a Zstandard block (RFC 8878, sections 3.1.1.3.1 and 4.2).

import {
  bitsToWrite,
  buildEncodingTable,
  countAt,
  ENCODING_TABLE_BYTES,
  endBits,
  finalState,
  putBits,
  shareOut,
  startBits,
  stateBefore,
  writeTable,
} from "./fse-encode";
import { COUNTS, countBytes } from "./histogram";
import { LiteralsType } from "./zstd-codes";

const CODE_BITS: i32 = 11;
/** The nodes of the tree: first the symbols by ascending count, as count · 256 + symbol, and then the inner ones. */
const NODES: usize = memory.data(4 * 512, 16);
const PARENTS: usize = memory.data(2 * 512, 16);
const DEPTHS: usize = memory.data(512, 16);
const WEIGHTS: usize = memory.data(260, 16);
/** For each symbol, its code. 256 entries further on is 2 to the power of the code's length. */
const CODES: usize = memory.data(2 * 8 * 256, 16);
const SCALES: usize = CODES + 8 * 256;
const WEIGHT_COUNTS: usize = memory.data(4 * 16, 16);
const WEIGHT_SHARES: usize = memory.data(2 * 20, 16);
const WEIGHT_TABLE: usize = memory.data(ENCODING_TABLE_BYTES, 16);
const WEIGHT_LOG: i32 = 6;

function nodeAt(index: i32): u32 {
  return load<u32>(index << 2, NODES);
}

function depthAt(index: i32): i32 {
  return i32(load<u8>(index, DEPTHS));
}

/** Lists the symbols that occur in NODES, and returns their number. */
function sortSymbols(): i32 {
  let count = 0;
  for (let symbol = 0; symbol < 256; symbol++) {
    if (countAt(COUNTS, symbol) > 0) store<u32>(count++ << 2, (countAt(COUNTS, symbol) << 8) | symbol, NODES);
  }
  // This is Shell's sort, with the gaps 40, 13, 4 and 1.
  for (let gap = 40; gap > 0; gap /= 3) {
    for (let i = gap; i < count; i++) {
      const node = nodeAt(i);
      let place = i;
      for (; place >= gap && nodeAt(place - gap) > node; place -= gap)
        store<u32>(place << 2, nodeAt(place - gap), NODES);
      store<u32>(place << 2, node, NODES);
    }
  }
  return count;
}

/** Joins the two rarest nodes again and again, and leaves the depth of each symbol in DEPTHS. */
function growTree(symbols: i32): void {
  const root = 2 * symbols - 2;
  for (let node = symbols, leaf = 0, inner = symbols; node <= root; node++) {
    let sum: u32 = 0;
    for (let i = 0; i < 2; i++) {
      const child = leaf < symbols && (inner === node || nodeAt(leaf) >> 8 <= nodeAt(inner) >> 8) ? leaf++ : inner++;
      sum += nodeAt(child) & ~255;
      store<u16>(child << 1, node, PARENTS);
    }
    store<u32>(node << 2, sum, NODES);
  }
  store<u8>(root, 0, DEPTHS);
  for (let node = root - 1; node >= 0; node--) store<u8>(node, depthAt(load<u16>(node << 1, PARENTS)) + 1, DEPTHS);
}

/** For each depth, the number of symbols that are deeper. Those are the rarest, and so come first. */
const DEEPER: usize = memory.data(4 * 16, 16);

/** Cuts the depths to CODE_BITS, and then makes the code complete again where that costs the fewest bits. */
function limitDepths(symbols: i32): void {
  let excess = -(1 << CODE_BITS);
  memory.fill(DEEPER, 0, 64);
  for (let i = 0; i < symbols; i++) {
    store<u8>(i, min(depthAt(i), CODE_BITS), DEPTHS);
    store<i32>((depthAt(i) - 1) << 2, i + 1, DEEPER);
    excess += 1 << (CODE_BITS - depthAt(i));
  }
  for (let depth = CODE_BITS - 1; depth >= 0; depth--) {
    store<i32>(depth << 2, max(countAt(DEEPER, depth), countAt(DEEPER, depth + 1)), DEEPER);
  }
  while (excess !== 0) {
    // With too many codes, the rarest symbol of some depth goes down. With too few, the most frequent one goes up.
    const step = excess > 0 ? 1 : -1;
    let best = 0;
    let bestCost = f32.POSITIVE_INFINITY;
    for (let depth = 1; depth <= CODE_BITS; depth++) {
      const change = (1 << (CODE_BITS - depth)) >> i32(step > 0);
      const first = countAt(DEEPER, depth);
      const last = countAt(DEEPER, depth - 1) - 1;
      if (first > last || change === 0 || (step < 0 && change > -excess)) continue;
      const symbol = step > 0 ? first : last;
      const cost = f32(step * i32(nodeAt(symbol) >> 8)) / f32(min(change, abs(excess)));
      if (cost >= bestCost) continue;
      best = symbol;
      bestCost = cost;
    }
    const shallower = min(depthAt(best), depthAt(best) + step);
    excess -= step * (1 << (CODE_BITS - 1 - shallower));
    store<i32>(shallower << 2, countAt(DEEPER, shallower) + step, DEEPER);
    store<u8>(best, depthAt(best) + step, DEPTHS);
  }
}

/** Fills WEIGHTS and CODES, and returns the highest symbol. Longer codes come first, and then lower symbols. */
function assignCodes(symbols: i32): i32 {
  let longest = 0;
  let highest = 0;
  for (let i = 0; i < symbols; i++) longest = max(longest, depthAt(i));
  memory.fill(WEIGHTS, 0, 256);
  memory.fill(WEIGHT_COUNTS, 0, 64);
  for (let i = 0; i < symbols; i++) {
    const weight = longest + 1 - depthAt(i);
    highest = max(highest, i32(nodeAt(i) & 255));
    store<u8>(nodeAt(i) & 255, weight, WEIGHTS);
    store<i32>(weight << 2, countAt(WEIGHT_COUNTS, weight) + 1, WEIGHT_COUNTS);
  }
  for (let weight = 1, start = 0; weight <= longest; weight++) {
    const span = countAt(WEIGHT_COUNTS, weight) << (weight - 1);
    store<i32>(weight << 2, start, WEIGHT_COUNTS);
    start += span;
  }
  for (let symbol = 0; symbol <= highest; symbol++) {
    const weight = weightOf(symbol);
    if (weight === 0) continue;
    const start = countAt(WEIGHT_COUNTS, weight);
    store<u64>(symbol << 3, u64(start >> (weight - 1)), CODES);
    store<u64>(symbol << 3, u64(1) << u64(longest + 1 - weight), SCALES);
    store<i32>(weight << 2, start + (1 << (weight - 1)), WEIGHT_COUNTS);
  }
  return highest;
}

function weightOf(symbol: i32): i32 {
  return i32(load<u8>(symbol, WEIGHTS));
}

/** Codes `count` weights with two states that take turns. Returns the end, or 0 if they are all the same. */
function writeCodedWeights(count: i32, out: usize): usize {
  memory.fill(WEIGHT_COUNTS, 0, 64);
  for (let i = 0; i < count; i++) store<i32>(weightOf(i) << 2, countAt(WEIGHT_COUNTS, weightOf(i)) + 1, WEIGHT_COUNTS);
  if (countAt(WEIGHT_COUNTS, weightOf(0)) === count) return 0;
  shareOut(WEIGHT_COUNTS, CODE_BITS + 1, count, WEIGHT_LOG, WEIGHT_SHARES);
  buildEncodingTable(WEIGHT_SHARES, CODE_BITS + 1, WEIGHT_LOG, WEIGHT_TABLE);
  startBits(writeTable(WEIGHT_SHARES, WEIGHT_LOG, out));
  let state = finalState(WEIGHT_TABLE, weightOf(count - 1));
  let other = finalState(WEIGHT_TABLE, weightOf(count - 2));
  for (let i = count - 3; i >= 0; i--) {
    const bits = bitsToWrite(WEIGHT_TABLE, state, weightOf(i));
    putBits(state & ((1 << bits) - 1), bits);
    const earlier = stateBefore(WEIGHT_TABLE, state, weightOf(i), bits);
    state = other;
    other = earlier;
  }
  putBits(state - (1 << WEIGHT_LOG), WEIGHT_LOG);
  // The highest bit of a state marks the end of the stream.
  putBits(other, WEIGHT_LOG + 1);
  return endBits();
}

/** Describes the code by the weights of the symbols below the highest. Returns the end, or 0 if no form can hold them. */
function writeWeights(count: i32, out: usize): usize {
  const coded = writeCodedWeights(count, out + 1);
  const plainBytes = (count + 1) >> 1;
  if (coded !== 0 && i32(coded - out) <= (count <= 128 ? plainBytes : 128)) {
    store<u8>(out, coded - out - 1);
    return coded;
  }
  if (count > 128) return 0;
  store<u8>(out, 127 + count);
  store<u8>(count, 0, WEIGHTS);
  for (let i = 0; i < plainBytes; i++) store<u8>(out + 1 + i, (weightOf(2 * i) << 4) | weightOf(2 * i + 1));
  return out + 1 + plainBytes;
}

/** Puts a symbol's code below some bits. V8 takes several instructions for a shift by a variable, and one for this. */
function withCode(bits: u64, symbol: u32): u64 {
  return bits * load<u64>(symbol << 3, SCALES) + load<u64>(symbol << 3, CODES);
}

/**
 * Writes a stream from its last symbol to its first. A set bit always stands above the bits so far. It tells how many
 * they are, and in the end it marks where a decoder starts.
 */
function writeStream(start: usize, end: usize, out: usize): usize {
  let word: u64 = 1;
  for (const least = start + 5; end >= least; ) {
    end -= 5;
    let group = withCode(withCode(withCode(1, load<u8>(end)), load<u8>(end, 1)), load<u8>(end, 2));
    group = withCode(withCode(group, load<u8>(end, 3)), load<u8>(end, 4));
    word += rotr(group - 1, clz(word) + 1);
    store<u64>(out, word);
    const wholeBits = (clz(word) ^ 63) & 56;
    out += u32(wholeBits) >> 3;
    word >>= wholeBits;
  }
  let rest: u64 = 1;
  for (; start < end; start++) rest = withCode(rest, load<u8>(start));
  word += rotr(rest - 1, clz(word) + 1);
  store<u64>(out, word);
  return out + 8 - (u32(clz(word)) >> 3);
}

function writeFourStreams(source: usize, count: i32, out: usize): usize {
  const quarter = (count + 3) >> 2;
  let at = out + 6;
  for (let i = 0; i < 4; i++) {
    const end = writeStream(source + i * quarter, source + min(count, (i + 1) * quarter), at);
    if (i < 3) store<u16>(out + 2 * i, end - at);
    at = end;
  }
  return at;
}

/** Writes literals as they are, or as a run of one byte. */
function writePlain(type: LiteralsType, source: usize, count: i32, out: usize): usize {
  store<u32>(out, type | (count < 32 ? count << 3 : (count << 4) | (count < 4096 ? 4 : 12)));
  const start = out + (count < 32 ? 1 : count < 4096 ? 2 : 3);
  const length = type === LiteralsType.Run ? 1 : count;
  memory.copy(start, source, length);
  return start + length;
}

/** Returns the end of the section. On the way it may write 11/8 of `count` and 200 bytes more. */
export function writeLiterals(source: usize, count: i32, out: usize): usize {
  if (count < 8) return writePlain(LiteralsType.Raw, source, count, out);
  const counted = countBytes(source, count);
  const symbols = sortSymbols();
  if (symbols === 1) return writePlain(LiteralsType.Run, source, count, out);
  growTree(symbols);
  limitDepths(symbols);
  let countedBits = 0;
  for (let i = 0; i < symbols; i++) countedBits += depthAt(i) * i32(nodeAt(i) >> 8);
  const format = count < 1024 ? 0 : count < 16384 ? 2 : 3;
  const sizeBits = 10 + 4 * max(0, format - 1);
  const start = out + ((4 + 2 * sizeBits) >> 3);
  // A gain of less than 1/64 is not worth the time to encode and decode.
  let end = 8 * countedBits < 63 * counted ? writeWeights(assignCodes(symbols), start) : 0;
  if (end !== 0) end = format === 0 ? writeStream(source, source + count, end) : writeFourStreams(source, count, end);
  if (end === 0 || i32(end - out) > count) return writePlain(LiteralsType.Raw, source, count, out);
  const header = u64(LiteralsType.Compressed | (format << 2) | (count << 4)) | (u64(end - start) << u64(4 + sizeBits));
  for (let at = out; at < start; at++) store<u8>(at, header >> u64(8 * (at - out)));
  return end;
}
