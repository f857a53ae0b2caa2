// Writes the sequences section of a Zstandard block (RFC 8878, section 3.1.1.3.2).

import {
  bitsToWrite,
  bitsWith,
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
import {
  baseOf,
  codeCount,
  extraBitsOf,
  Field,
  highestBit,
  largestLog,
  MAX_SEQUENCES,
  predefinedCount,
  predefinedLog,
  predefinedShares,
  prepareCodes,
  SEQUENCE_BYTES,
  TableMode,
} from "./zstd-codes";
import { SEQUENCES } from "./zstd-history";

/** The codes of each sequence's three fields, in a word. */
const CODES: usize = memory.data(4 * MAX_SEQUENCES, 16);
const COUNTS: usize = memory.data(3 * 256, 16);
const SHARES: usize = memory.data(2 * 64, 16);
const TABLES: usize = memory.data(3 * ENCODING_TABLE_BYTES, 16);
const LOGS: usize = memory.data(4, 4);
/** The codes of the literal and match lengths below this are looked up. Above it, each code doubles the one before. */
const LISTED_LENGTHS: i32 = 131;
const LENGTH_CODES: usize = memory.data(3 * 256, 16);

function listLengthCodes(field: Field): void {
  for (let length: u32 = 0, code = 0; length < u32(LISTED_LENGTHS); length++) {
    if (length >= baseOf(field, code + 1)) code++;
    store<u8>((field << 8) + length, code, LENGTH_CODES);
  }
}

function codeOf(field: Field, value: i32): i32 {
  if (field === Field.Offset) return highestBit(value);
  if (value < LISTED_LENGTHS) return i32(load<u8>((field << 8) + value, LENGTH_CODES));
  return field === Field.LiteralLength ? highestBit(value) + 19 : highestBit(value - 3) + 36;
}

function valueAt(sequence: i32, field: Field): i32 {
  return load<i32>(sequence * SEQUENCE_BYTES + (field << 2), SEQUENCES);
}

function codeAt(sequence: i32, field: Field): i32 {
  return i32(load<u8>((sequence << 2) + field, CODES));
}

function countCode(sequence: i32, field: Field): void {
  const code = codeOf(field, valueAt(sequence, field));
  store<u8>((sequence << 2) + field, code, CODES);
  store<i32>((field << 8) + (code << 2), countAt(COUNTS + (field << 8), code) + 1, COUNTS);
}

function tableOf(field: Field): usize {
  return TABLES + field * ENCODING_TABLE_BYTES;
}

/** Chooses the cheapest table for a field, and notes that in the byte `modes`. Returns the end of its description. */
function chooseTable(field: Field, count: i32, modes: usize, out: usize): usize {
  const counts = COUNTS + (field << 8);
  const first = codeAt(0, field);
  let shares = SHARES;
  let symbols = codeCount(field);
  let mode = TableMode.Described;
  let log = 0;
  let end = out + 1;
  if (countAt(counts, first) === count) {
    mode = TableMode.OneSymbol;
    store<u8>(out, first);
  } else {
    // With fewer than 64 sequences there are at most as many codes as states.
    log = min(max(highestBit(count) - 2, count <= 32 ? 5 : 6), largestLog(field));
  }
  shareOut(counts, symbols, count, log, shares);
  if (mode === TableMode.Described) end = writeTable(shares, log, out);
  const ownBits = f32(end - out) * 8 + bitsWith(counts, symbols, shares, log);
  if (bitsWith(counts, predefinedCount(field), predefinedShares(field), predefinedLog(field)) <= ownBits) {
    mode = TableMode.Predefined;
    shares = predefinedShares(field);
    symbols = predefinedCount(field);
    log = predefinedLog(field);
    end = out;
  }
  buildEncodingTable(shares, symbols, log, tableOf(field));
  store<u8>(field, log, LOGS);
  store<u8>(modes, load<u8>(modes) | u8(mode << (6 - 2 * field)));
  return end;
}

/** The bits that follow the code of a field, and their number. */
function extraOf(sequence: i32, field: Field): u64 {
  return u64(valueAt(sequence, field) - baseOf(field, codeAt(sequence, field)));
}

function extraBitsAt(sequence: i32, field: Field): i32 {
  return extraBitsOf(field, codeAt(sequence, field));
}

/** Within the encoder's window and a block, they are at most 54 bits. */
function writeExtraBits(i: i32): void {
  const literalBits = extraBitsAt(i, Field.LiteralLength);
  const lengthBits = literalBits + extraBitsAt(i, Field.MatchLength);
  const lengths = extraOf(i, Field.LiteralLength) | (extraOf(i, Field.MatchLength) << u64(literalBits));
  putBits(lengths | (extraOf(i, Field.Offset) << u64(lengthBits)), lengthBits + extraBitsAt(i, Field.Offset));
}

function writeState(field: Field, state: i32): void {
  const log = i32(load<u8>(field, LOGS));
  putBits(state - (1 << log), log);
}

/** Writes the sequences section, and returns its end. */
export function writeSequences(count: i32, out: usize): usize {
  if (count < 128) store<u8>(out++, count);
  else if (count < 0x7f00) store<u16>(out, bswap<u16>(u16(count + 0x8000)));
  else store<u32>(out++, 255 | ((count - 0x7f00) << 8));
  if (count === 0) return out;
  if (count >= 128) out += 2;
  if (codeOf(Field.LiteralLength, 1) === 0) {
    prepareCodes();
    listLengthCodes(Field.LiteralLength);
    listLengthCodes(Field.MatchLength);
  }
  memory.fill(COUNTS, 0, 3 * 256);
  for (let i = 0; i < count; i++) {
    countCode(i, Field.LiteralLength);
    countCode(i, Field.Offset);
    countCode(i, Field.MatchLength);
  }
  const modes = out++;
  store<u8>(modes, 0);
  for (let field = 0; field < 3; field++) out = chooseTable(field, count, modes, out);
  startBits(out);
  let literal = finalState(tableOf(Field.LiteralLength), codeAt(count - 1, Field.LiteralLength));
  let offset = finalState(tableOf(Field.Offset), codeAt(count - 1, Field.Offset));
  let match = finalState(tableOf(Field.MatchLength), codeAt(count - 1, Field.MatchLength));
  writeExtraBits(count - 1);
  for (let i = count - 2; i >= 0; i--) {
    // The decoder gets from the states of this sequence to those of the next by the low bits of the latter.
    const literalBits = bitsToWrite(tableOf(Field.LiteralLength), literal, codeAt(i, Field.LiteralLength));
    let bits = literal & ((1 << literalBits) - 1);
    literal = stateBefore(tableOf(Field.LiteralLength), literal, codeAt(i, Field.LiteralLength), literalBits);
    const matchBits = bitsToWrite(tableOf(Field.MatchLength), match, codeAt(i, Field.MatchLength));
    bits = (bits << matchBits) | (match & ((1 << matchBits) - 1));
    match = stateBefore(tableOf(Field.MatchLength), match, codeAt(i, Field.MatchLength), matchBits);
    const offsetBits = bitsToWrite(tableOf(Field.Offset), offset, codeAt(i, Field.Offset));
    bits = (bits << offsetBits) | (offset & ((1 << offsetBits) - 1));
    offset = stateBefore(tableOf(Field.Offset), offset, codeAt(i, Field.Offset), offsetBits);
    putBits(bits, literalBits + matchBits + offsetBits);
    writeExtraBits(i);
  }
  writeState(Field.MatchLength, match);
  writeState(Field.Offset, offset);
  writeState(Field.LiteralLength, literal);
  putBits(1, 1);
  return endBits();
}
