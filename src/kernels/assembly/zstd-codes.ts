// The codes of Zstandard's sequences (RFC 8878, section 3.1.1.3.2.1), which the decoder and the encoder share.

export const BLOCK_BYTES: i32 = 128 * 1024;
/** A sequence copies at least three bytes. */
export const MAX_SEQUENCES: i32 = BLOCK_BYTES / 3 + 1;
/** A sequence is kept as three words: its literal length, its offset and its match length. */
export const SEQUENCE_BYTES: i32 = 12;

/** The three fields of a sequence, in the order of their tables in a block. */
export enum Field {
  LiteralLength = 0,
  Offset = 1,
  MatchLength = 2,
}

/** How a block states the table of a field. */
export enum TableMode {
  Predefined = 0,
  OneSymbol = 1,
  Described = 2,
  Repeated = 3,
}

export enum LiteralsType {
  Raw = 0,
  Run = 1,
  Compressed = 2,
  Treeless = 3,
}

// biome-ignore format: a table
const LITERAL_LENGTH_BITS: usize = memory.data<u8>([
  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
]);
// biome-ignore format: a table
const MATCH_LENGTH_BITS: usize = memory.data<u8>([
  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
  1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
]);
// biome-ignore format: a table
const LITERAL_LENGTH_SHARES: usize = memory.data<i16>([
  4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, -1, -1, -1, -1,
]);
// biome-ignore format: a table
const OFFSET_SHARES: usize = memory.data<i16>([
  1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1,
]);
// biome-ignore format: a table
const MATCH_LENGTH_SHARES: usize = memory.data<i16>([
  1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
  1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1,
]);

export function codeCount(field: Field): i32 {
  return field === Field.LiteralLength ? 36 : field === Field.Offset ? 32 : 53;
}

/** The number of bits that follow a code, and are added to its base. */
export function extraBitsOf(field: Field, code: i32): i32 {
  if (field === Field.Offset) return code;
  return i32(load<u8>((field === Field.LiteralLength ? LITERAL_LENGTH_BITS : MATCH_LENGTH_BITS) + code));
}

const BASES: usize = memory.data(3 * 256, 16);

/** The least value of a code. `prepareCodes` must have run. */
export function baseOf(field: Field, code: i32): u32 {
  return load<u32>((field << 8) + (code << 2), BASES);
}

/** Each code starts where the one before it ends. */
export function prepareCodes(): void {
  for (let field = 0; field < 3; field++) {
    let base: u32 = field === Field.LiteralLength ? 0 : field === Field.Offset ? 1 : 3;
    for (let code = 0; code < codeCount(field); code++) {
      store<u32>((field << 8) + (code << 2), base, BASES);
      base += 1 << extraBitsOf(field, code);
    }
  }
}

export function largestLog(field: Field): i32 {
  return field === Field.Offset ? 8 : 9;
}

export function predefinedLog(field: Field): i32 {
  return field === Field.Offset ? 5 : 6;
}

export function predefinedCount(field: Field): i32 {
  return field === Field.Offset ? 29 : codeCount(field);
}

export function predefinedShares(field: Field): usize {
  if (field === Field.Offset) return OFFSET_SHARES;
  return field === Field.LiteralLength ? LITERAL_LENGTH_SHARES : MATCH_LENGTH_SHARES;
}

export function highestBit(value: u32): i32 {
  return 31 - i32(clz(value));
}

/** Copies in whole vectors, and so writes up to 16 bytes too many. The ranges are at least 16 bytes apart. */
export function copyVectors(out: usize, source: usize, length: usize): void {
  v128.store(out, v128.load(source));
  for (let at: usize = 16; at < length; at += 16) v128.store(out + at, v128.load(source + at));
}
