// Makes one Zstandard frame from the blocks of others, and from runs of zeros that need no compressor (RFC 8878).
import { asBuffer } from "../../base/data-type.js";
import { blockEnd, COMPRESSED_BLOCK, frameHeader, headerLength, MAX_BLOCK_BYTES, RUN_BLOCK } from "./zstd-frames.js";

const LAST_BLOCK = 1;
const SINGLE_SEGMENT = 0x20;

function block(type: number, size: number, content: readonly number[]): Buffer {
  const bytes = Buffer.of(0, 0, 0, ...content);
  bytes.writeUIntLE((size << 3) | (type << 1), 0, 3);
  return bytes;
}

/** Blocks that repeat one byte. */
function run(value: number, length: number): Buffer {
  const blocks: Buffer[] = [];
  for (let rest = length; rest > 0; rest -= MAX_BLOCK_BYTES) {
    blocks.push(block(RUN_BLOCK, Math.min(rest, MAX_BLOCK_BYTES), [value]));
  }
  return Buffer.concat(blocks);
}

function blocksOf(frame: Uint8Array): Buffer {
  return asBuffer(frame).subarray(headerLength(frame[4]));
}

/** Sets or clears, in place, the mark that ends a frame. */
function marked(blocks: Buffer, endsFrame: boolean): Buffer {
  let last = 0;
  while (blockEnd(blocks, last) < blocks.length) last = blockEnd(blocks, last);
  blocks[last] = endsFrame ? blocks[last] | LAST_BLOCK : blocks[last] & ~LAST_BLOCK;
  return blocks;
}

/** The descriptor of the least window that is a power of two, and holds this much and a whole block. */
function windowFor(bytes: number): number {
  return (Math.ceil(Math.log2(Math.max(bytes, MAX_BLOCK_BYTES))) - 10) << 3;
}

/**
 * One frame, in pieces, of `plainBytes` from these frames and then of `zeros` zeros. The frames, which it changes, have
 * no checksums, and each but the first `standsAlone`.
 */
export function joined(frames: readonly Uint8Array[], plainBytes: number, zeros: number): Uint8Array[] {
  const windows = frames.map((frame) => (frame[4] & SINGLE_SEGMENT ? windowFor(plainBytes) : frame[5]));
  const parts = [...frames.map(blocksOf), ...(zeros > 0 ? [run(0, zeros)] : [])];
  const header = frameHeader(Math.max(windowFor(0), ...windows), plainBytes + zeros);
  return [header, ...parts.map((part, i) => marked(part, i === parts.length - 1))];
}

/** A block without literals, of three matches of three bytes whose offsets have one code and no other bit set. */
function threeMatches(offsetCode: number): Buffer {
  const bits = 3 * offsetCode;
  const content = [0, 3, 0x54, 0, offsetCode, 0, ...Array<number>(bits >> 3).fill(0), 1 << (bits & 7)];
  return block(COMPRESSED_BLOCK, content.length, content);
}

const DECOY = 0xa5;
const DECOY_BYTES = 2 * MAX_BLOCK_BYTES;
/** Leaves a decoder with three recent offsets of 2^18 − 3, which for a whole block point into the decoy. */
const PRELUDE = Buffer.concat([run(DECOY, DECOY_BYTES), threeMatches(18)]);
const PRELUDE_BYTES = DECOY_BYTES + 9;
/** Uses each of the three recent offsets. */
const PROBE = marked(threeMatches(1), true);

/**
 * Whether the blocks of a frame decode alike after any others. All that they could take over are the three recent
 * offsets. So its first block is decoded after some that point at a decoy: if nothing is copied from there, neither by
 * it nor by a probe of the offsets that it leaves, it has used none and replaced all.
 */
export function standsAlone(frame: Uint8Array, decode: (frame: Buffer) => Buffer): boolean {
  const blocks = blocksOf(frame);
  const first = marked(Buffer.from(blocks.subarray(0, blockEnd(blocks, 0))), false);
  const header = Buffer.from(frameHeader(windowFor(2 * DECOY_BYTES), 0).subarray(0, 6)).fill(0, 4, 5);
  return !decode(Buffer.concat([header, PRELUDE, first, PROBE])).includes(Buffer.alloc(3, DECOY), PRELUDE_BYTES);
}
