// Decodes the compressed blocks of a Zstandard frame (RFC 8878, section 3.1.1.3). The wrapper reads the frame around
// them. All sequences of a block are decoded before any is copied: in a short loop the processor can wait for many
// distant matches at once.

import {
  bitsAt,
  lowBits,
  readTable,
  STATE_BASES,
  STATE_BITS,
  STATE_SYMBOLS,
  spreadStates,
  streamTop,
  tableLog,
} from "./fse";
import { decodeFourStreams, decodeOneStream, readHuffmanTable } from "./huffman-decode";
import {
  BLOCK_BYTES,
  baseOf,
  codeCount,
  copyVectors,
  extraBitsOf,
  Field,
  LiteralsType,
  largestLog,
  MAX_SEQUENCES,
  predefinedCount,
  predefinedLog,
  predefinedShares,
  prepareCodes,
  SEQUENCE_BYTES,
  TableMode,
} from "./zstd-codes";

/** What `decodeZstdBlock` returns instead of a length. */
const DAMAGED: i32 = -1;
const TOO_LONG: i32 = -2;

/** Reading may pass either end of a block a little before that is noticed. */
const MARGIN: i32 = 256;
const BLOCK: usize = memory.data(BLOCK_BYTES + 2 * MARGIN, 16) + MARGIN;
const LITERALS: usize = memory.data(BLOCK_BYTES + MARGIN, 16);
const SEQUENCES: usize = memory.data(MAX_SEQUENCES * SEQUENCE_BYTES, 16);

// A state is named by its distance from STATES, and has these members. The next state lies at NEXT, and as many states
// further as the stream says.
const EXTRA_BITS: usize = 0;
const NEXT_BITS: usize = 1;
const ALL_BITS: usize = 2;
const NEXT: usize = 4;
const NEXT_MASK: usize = 6;
const BASE: usize = 8;
const EXTRA_MASK: usize = 12;
const STATE_BYTES: i32 = 16;
const TABLE_BYTES: i32 = 512 * STATE_BYTES;
const STATES: usize = memory.data(3 * TABLE_BYTES, 64);
/** The log of each field's table, or −1 before the frame has one. */
const LOGS: usize = memory.data(4, 4);
const RECENT_OFFSETS: usize = memory.data(12, 4);

let hasHuffmanTable = false;
let literals: usize = 0;
let literalsEnd: usize = 0;

/** Where the wrapper puts the block. */
export function zstdBlockInput(): usize {
  return BLOCK;
}

export function startZstdDecoding(): void {
  if (baseOf(Field.Offset, 0) === 0) prepareCodes();
  hasHuffmanTable = false;
  store<i32>(LOGS, -1);
  store<u32>(RECENT_OFFSETS, 1);
  store<u32>(RECENT_OFFSETS, 4, 4);
  store<u32>(RECENT_OFFSETS, 8, 8);
}

/** Sets `literals` and `literalsEnd`. Returns where their section ends, or 0 if it is wrong. */
function readLiterals(end: usize): usize {
  const header = load<u64>(BLOCK);
  const type = i32(header & 3);
  const format = i32(header >> 2) & 3;
  if (type <= LiteralsType.Run) {
    const start = BLOCK + (format === 1 ? 2 : format === 3 ? 3 : 1);
    const count = format & 1 ? lowBits(header >> 4, format === 1 ? 12 : 20) : lowBits(header >> 3, 5);
    const after = start + (type === LiteralsType.Run ? 1 : count);
    if (count > u32(BLOCK_BYTES) || after > end) return 0;
    if (type === LiteralsType.Run) memory.fill(LITERALS, load<u8>(start), count);
    literals = type === LiteralsType.Run ? LITERALS : start;
    literalsEnd = literals + count;
    return after;
  }
  const sizeBits = 10 + 4 * max(0, format - 1);
  const count = lowBits(header >> 4, sizeBits);
  let start = BLOCK + ((4 + 2 * sizeBits) >> 3);
  const after = start + lowBits(header >> u64(4 + sizeBits), sizeBits);
  if (count > u32(BLOCK_BYTES) || after > end) return 0;
  if (type === LiteralsType.Compressed) {
    start = readHuffmanTable(start, after);
    hasHuffmanTable = start !== 0;
  }
  if (!hasHuffmanTable) return 0;
  literals = LITERALS;
  literalsEnd = LITERALS + count;
  if (format === 0) return decodeOneStream(start, after, LITERALS, count) ? after : 0;
  return decodeFourStreams(start, after, LITERALS, count) ? after : 0;
}

/** Makes a field's table from the states that were spread last. */
function keepTable(field: Field, log: i32): void {
  store<i8>(field, log, LOGS);
  for (let i = 0; i < 1 << log; i++) {
    const state = field * TABLE_BYTES + i * STATE_BYTES;
    const code = i32(load<u8>(i, STATE_SYMBOLS));
    const extraBits = extraBitsOf(field, code);
    const nextBits = i32(load<u8>(i, STATE_BITS));
    const next = field * TABLE_BYTES + i32(load<u16>(i << 1, STATE_BASES)) * STATE_BYTES;
    store<u32>(state, baseOf(field, code), STATES + BASE);
    store<u32>(state, lowBits(-1, extraBits), STATES + EXTRA_MASK);
    store<u16>(state, next, STATES + NEXT);
    store<u16>(state, lowBits(-1, nextBits), STATES + NEXT_MASK);
    store<u8>(state, extraBits, STATES + EXTRA_BITS);
    store<u8>(state, nextBits, STATES + NEXT_BITS);
    store<u8>(state, extraBits + nextBits, STATES + ALL_BITS);
  }
}

/** Returns where the table's description ends, or 0 if it is wrong. */
function readFieldTable(field: Field, mode: TableMode, at: usize, end: usize): usize {
  if (mode === TableMode.Repeated) return load<i8>(field, LOGS) < 0 ? 0 : at;
  if (mode === TableMode.Predefined) {
    spreadStates(predefinedShares(field), predefinedCount(field), predefinedLog(field));
    keepTable(field, predefinedLog(field));
    return at;
  }
  if (mode === TableMode.OneSymbol) {
    if (at >= end || i32(load<u8>(at)) >= codeCount(field)) return 0;
    store<u8>(STATE_SYMBOLS, load<u8>(at));
    store<u8>(STATE_BITS, 0);
    store<u16>(STATE_BASES, 0);
    keepTable(field, 0);
    return at + 1;
  }
  const after = readTable(at, end, codeCount(field), largestLog(field));
  if (after !== 0) keepTable(field, tableLog);
  return after;
}

// Where the stream of sequences is being read, and the states of its three fields.
let streamPosition: i32 = 0;
let literalState: u32 = 0;
let offsetState: u32 = 0;
let matchState: u32 = 0;

function takeBits(count: i32): u32 {
  streamPosition -= count;
  return lowBits(bitsAt(streamPosition), count);
}

function firstState(field: Field): u32 {
  return field * TABLE_BYTES + takeBits(load<i8>(field, LOGS)) * STATE_BYTES;
}

function fieldValue(state: u32, bits: u64): u32 {
  return load<u32>(state, STATES + BASE) + (u32(bits) & load<u32>(state, STATES + EXTRA_MASK));
}

function nextState(state: u32, bits: u64): u32 {
  return u32(load<u16>(state, STATES + NEXT)) + (u32(bits) & u32(load<u16>(state, STATES + NEXT_MASK))) * STATE_BYTES;
}

/** Reads any sequence, field by field. The last one has no bits for further states. */
function readAnySequence(at: usize, isLast: bool): void {
  store<u32>(at, fieldValue(offsetState, takeBits(load<u8>(offsetState, STATES + EXTRA_BITS))), SEQUENCES + 4);
  store<u32>(at, fieldValue(matchState, takeBits(load<u8>(matchState, STATES + EXTRA_BITS))), SEQUENCES + 8);
  store<u32>(at, fieldValue(literalState, takeBits(load<u8>(literalState, STATES + EXTRA_BITS))), SEQUENCES);
  if (isLast) return;
  literalState = nextState(literalState, takeBits(load<u8>(literalState, STATES + NEXT_BITS)));
  matchState = nextState(matchState, takeBits(load<u8>(matchState, STATES + NEXT_BITS)));
  offsetState = nextState(offsetState, takeBits(load<u8>(offsetState, STATES + NEXT_BITS)));
}

/**
 * Reads sequences from `at` on while one word holds all their bits, and returns where it stopped. Each rotation brings
 * the next bits from the word's top to its bottom. It uses only the low bits of its count, so that needs no unpacking.
 */
function readShortSequences(at: usize, end: usize): usize {
  let position = streamPosition;
  let literal = literalState;
  let offset = offsetState;
  let match = matchState;
  for (; at < end; at += SEQUENCE_BYTES) {
    const lengthBits = i32(load<u8>(literal, STATES + ALL_BITS)) + i32(load<u8>(match, STATES + ALL_BITS));
    const bits = lengthBits + i32(load<u8>(offset, STATES + ALL_BITS));
    if (bits > 56 || position < i32(BLOCK << 3)) break;
    let word = rotr(load<u64>((position >>> 3) - 7), u64(position & 7) + 56);
    position -= bits;
    word = rotl(word, load<u64>(offset, STATES + EXTRA_BITS));
    store<u32>(at, fieldValue(offset, word), SEQUENCES + 4);
    word = rotl(word, load<u64>(match, STATES + EXTRA_BITS));
    store<u32>(at, fieldValue(match, word), SEQUENCES + 8);
    word = rotl(word, load<u64>(literal, STATES + EXTRA_BITS));
    store<u32>(at, fieldValue(literal, word), SEQUENCES);
    word = rotl(word, load<u64>(literal, STATES + NEXT_BITS));
    literal = nextState(literal, word);
    word = rotl(word, load<u64>(match, STATES + NEXT_BITS));
    match = nextState(match, word);
    offset = nextState(offset, rotl(word, load<u64>(offset, STATES + NEXT_BITS)));
  }
  streamPosition = position;
  literalState = literal;
  offsetState = offset;
  matchState = match;
  return at;
}

/** Fills SEQUENCES from a stream, with the offsets as it states them. */
function readSequences(start: usize, end: usize, count: i32): bool {
  const bottom = i32(start << 3);
  streamPosition = streamTop(start, end);
  if (streamPosition === 0) return false;
  literalState = firstState(Field.LiteralLength);
  offsetState = firstState(Field.Offset);
  matchState = firstState(Field.MatchLength);
  const last = usize(count - 1) * SEQUENCE_BYTES;
  for (let at: usize = 0; at <= last && streamPosition >= bottom; at += SEQUENCE_BYTES) {
    at = readShortSequences(at, last);
    readAnySequence(at, at === last);
  }
  return streamPosition === bottom;
}

const LANES: usize = memory.data<u8>([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15], 16);

/** Copies a match that starts fewer than 16 bytes back, and so repeats itself. */
function repeatPattern(out: usize, offset: u32, length: usize): void {
  let lanes = v128.load(LANES);
  // Subtracting 8, 4, 2 and 1 times the offset wherever that is possible leaves each lane's remainder.
  for (let multiple = offset << 3; multiple >= offset; multiple >>= 1) {
    lanes = i8x16.min_u(lanes, i8x16.sub(lanes, i8x16.splat(i8(multiple))));
  }
  const pattern = i8x16.swizzle(v128.load(out - offset), lanes);
  const step = 16 - (16 % offset);
  for (let at: usize = 0; at < length; at += step) v128.store(out + at, pattern);
}

/** Copies the literals and matches. Returns the end of the output, 0 if it is damaged, or 1 if it is too long. */
function copySequences(count: i32, history: usize, out: usize, limit: usize): usize {
  let latest = load<u32>(RECENT_OFFSETS);
  let second = load<u32>(RECENT_OFFSETS, 4);
  let third = load<u32>(RECENT_OFFSETS, 8);
  let source = literals;
  const sourceEnd = literalsEnd;
  for (let at: usize = 0, end: usize = count * SEQUENCE_BYTES; at < end; at += SEQUENCE_BYTES) {
    const literalLength = load<u32>(at, SEQUENCES);
    const stated = load<u32>(at, SEQUENCES + 4);
    const matchLength = load<u32>(at, SEQUENCES + 8);
    let offset = stated - 3;
    if (stated > 3) {
      third = second;
      second = latest;
    } else {
      const rank = stated - u32(literalLength !== 0);
      offset = rank === 0 ? latest : rank === 1 ? second : rank === 2 ? third : latest - 1;
      if (rank > 1) third = second;
      if (rank > 0) second = latest;
    }
    latest = offset;
    if (source + literalLength > sourceEnd) return 0;
    if (out + literalLength + matchLength > limit) return 1;
    copyVectors(out, source, literalLength);
    source += literalLength;
    out += literalLength;
    if (offset - 1 >= out - history) return 0;
    if (offset >= 16) copyVectors(out, out - offset, matchLength);
    else repeatPattern(out, offset, matchLength);
    out += matchLength;
  }
  store<u32>(RECENT_OFFSETS, latest);
  store<u32>(RECENT_OFFSETS, second, 4);
  store<u32>(RECENT_OFFSETS, third, 8);
  if (out + (sourceEnd - source) > limit) return 1;
  memory.copy(out, source, sourceEnd - source);
  return out + (sourceEnd - source);
}

/**
 * Decodes the block of `length` bytes at `zstdBlockInput()` to `out`, which the frame's earlier bytes precede from
 * `history` on. Returns its length, or DAMAGED, or TOO_LONG if that is more than `room`. It overruns by up to 16 bytes.
 */
export function decodeZstdBlock(length: i32, history: usize, out: usize, room: i32): i32 {
  const end = BLOCK + length;
  let at = readLiterals(end);
  if (at === 0 || at >= end) return DAMAGED;
  let count = i32(load<u8>(at++));
  if (count === 255) {
    count = i32(load<u16>(at)) + 0x7f00;
    at += 2;
  } else if (count >= 128) {
    count = ((count - 128) << 8) + i32(load<u8>(at++));
  }
  if (count > MAX_SEQUENCES || (count === 0 && at !== end)) return DAMAGED;
  if (count > 0) {
    const modes = i32(load<u8>(at++));
    for (let field = 0; field < 3 && at !== 0; field++)
      at = readFieldTable(field, (modes >> (6 - 2 * field)) & 3, at, end);
    if (at === 0 || modes & 3 || !readSequences(at, end, count)) return DAMAGED;
  }
  const after = copySequences(count, history, out, out + min(room, BLOCK_BYTES));
  if (after > 1) return i32(after - out);
  return after === 1 && room < BLOCK_BYTES ? TOO_LONG : DAMAGED;
}
