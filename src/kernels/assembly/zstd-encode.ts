// Writes the blocks of a Zstandard frame (RFC 8878, section 3.1.1.2). The wrapper writes the frame's header.

import { estimateEntropy } from "./histogram";
import { writeLiterals } from "./huffman-encode";
import { BLOCK_BYTES, MAX_SEQUENCES } from "./zstd-codes";
import {
  clearHistory,
  endSequences,
  latest,
  literalCount,
  second,
  sequenceCount,
  setRecentOffsets,
  startSequences,
  takeBlock,
  third,
} from "./zstd-history";
import { findMatches, findRuns } from "./zstd-match";
import { writeSequences } from "./zstd-sequences";

enum BlockType {
  Raw = 0,
  Run = 1,
  Compressed = 2,
}

/** A block is written before it is known whether that pays, and a sequence takes at most 12 bytes. */
const OUTPUT_BYTES: i32 = 2 * BLOCK_BYTES + 12 * MAX_SEQUENCES;
const OUTPUT: usize = memory.data(OUTPUT_BYTES, 64);
const CONTENT: usize = OUTPUT + 3;
const ALTERNATIVE: usize = memory.data(OUTPUT_BYTES, 64);

let searchesDensely = false;
/** The bytes of the frame's blocks so far, before and after encoding. */
let plainBytes: i64 = 0;
let encodedBytes: i64 = 0;

export function startZstdEncoding(level: i32): void {
  clearHistory();
  searchesDensely = level > 1;
  plainBytes = encodedBytes = 0;
}

function isRun(start: usize, length: i32): bool {
  const first = v128.load8_splat(start);
  const last = start + length - 16;
  for (let at = start; at < last; at += 16) if (v128.any_true(v128.xor(v128.load(at), first))) return false;
  return length >= 16 && !v128.any_true(v128.xor(v128.load(last), first));
}

/** Writes the sequences that were found, and returns the length of that. */
function writeContent(end: usize, out: usize): i32 {
  const literals = endSequences(end);
  return i32(writeSequences(sequenceCount, writeLiterals(literals, literalCount, out)) - out);
}

/** Writes a block's content, and returns its length. */
function compress(start: usize, end: usize): i32 {
  const entropy = estimateEntropy(start, i32(end - start));
  const byteCost = i32(max<f32>(1, entropy) * 8);
  const latestBefore = latest;
  const secondBefore = second;
  const thirdBefore = third;
  startSequences(start);
  if (entropy > 2) {
    findMatches(start, end, byteCost, searchesDensely);
    return writeContent(end, CONTENT);
  }
  // Mostly one value: a mask, or the high bytes of dim voxels. Beside their noisy low bytes, no search would pay.
  findRuns(start, end);
  const withRuns = writeContent(end, CONTENT);
  if (!searchesDensely && i64(withRuns) * 5 < encodedBytes && encodedBytes * 4 > plainBytes) return withRuns;
  const latestAfter = latest;
  const secondAfter = second;
  const thirdAfter = third;
  setRecentOffsets(latestBefore, secondBefore, thirdBefore);
  startSequences(start);
  findMatches(start, end, byteCost, searchesDensely && entropy > 1.5);
  const withMatches = writeContent(end, ALTERNATIVE);
  if (withMatches < withRuns) memory.copy(CONTENT, ALTERNATIVE, withMatches);
  else setRecentOffsets(latestAfter, secondAfter, thirdAfter);
  return min(withMatches, withRuns);
}

/** Where `encodeZstdBlock` writes. */
export function zstdBlockOutput(): usize {
  return OUTPUT;
}

/** Encodes the next `length` bytes from `zstdEncoderInput` on as a block with its header, and returns that length. */
export function encodeZstdBlock(length: i32, isLast: bool): i32 {
  const start = takeBlock(length);
  let type = isRun(start, length) ? BlockType.Run : BlockType.Compressed;
  let size = type === BlockType.Run ? 1 : compress(start, start + length);
  if (size >= length) {
    type = BlockType.Raw;
    size = length;
    // A decoder never sees the offsets of this block's sequences, so none counts as recent any more.
    setRecentOffsets(0, 0, 0);
  }
  if (type !== BlockType.Compressed) memory.copy(CONTENT, start, size);
  const header = i32(isLast) | (type << 1) | ((type === BlockType.Run ? length : size) << 3);
  store<u16>(OUTPUT, header);
  store<u8>(OUTPUT, header >> 16, 2);
  plainBytes += length;
  encodedBytes += size;
  return 3 + size;
}
