// LZMA2, written by a greedy search. No package compresses it on Node 20: @napi-rs/lzma 1.4 only stores its input
// (4,194,552 bytes for 4,194,304), and its later versions and node-liblzma need Node 22.
import { KIB, MIB } from "../../base/format.js";
import type { Sink } from "../bytes/sink.js";
import { EVEN_ODDS, RangeCoder } from "./range-coder.js";

export const WINDOW_BITS = 20;
const WINDOW = 1 << WINDOW_BITS;
const HASH_BITS = 16;
const MAX_MATCH = 273;
/** Shorter copies cost more than the literals that they replace. */
const [MIN_MATCH, MIN_REPEAT] = [4, 3];
/** The limits of an LZMA2 chunk, less the most that one more step adds. */
const [MAX_PACKED_BYTES, MAX_PLAIN_BYTES] = [64 * KIB - 64, 2 * MIB - MAX_MATCH];
/** The states below this one follow a literal. */
const AFTER_MATCH = 7;

// Where each part of the model starts among the odds.
const IS_MATCH = 0;
const IS_REPEAT = IS_MATCH + 12 * 16;
const IS_OLDER = IS_REPEAT + 12;
const IS_LONG = IS_OLDER + 12;
const SLOTS = IS_LONG + 12 * 16;
const NEAR_BITS = SLOTS + 4 * 64;
const LOW_BITS = NEAR_BITS + 128;
const MATCH_LENGTH = LOW_BITS + 16;
const REPEAT_LENGTH = MATCH_LENGTH + 514;
const LITERALS = REPEAT_LENGTH + 514;

export class LzmaEncoder {
  readonly #odds = new Uint16Array(LITERALS + 16 * 768);
  readonly #coder = new RangeCoder(this.#odds, 64 * KIB);
  /** The last position with each hash, and the one before each position. */
  readonly #heads = new Int32Array(1 << HASH_BITS);
  readonly #chain = new Int32Array(WINDOW);
  readonly #tries: number;
  /** A byte is predicted from its place in its voxel, and from these many high bits of the byte before. */
  readonly #placeBits: number;
  readonly #contextBits: number;
  #state = 0;
  #distance = 1;

  constructor(level: number, voxelBytes: number) {
    this.#tries = 1 + level;
    this.#placeBits = Math.log2(voxelBytes);
    this.#contextBits = 4 - this.#placeBits;
  }

  encode(plain: Uint8Array, sink: Sink): void {
    this.#odds.fill(EVEN_ODDS);
    this.#heads.fill(-1);
    [this.#state, this.#distance] = [0, 1];
    const view = new DataView(plain.buffer, plain.byteOffset, plain.length);
    for (let start = 0, at = 0; start < plain.length; start = at) {
      this.#coder.start();
      while (at < plain.length && at - start < MAX_PLAIN_BYTES && this.#coder.length < MAX_PACKED_BYTES) {
        at += this.#step(plain, view, at);
      }
      const packed = this.#coder.finish();
      const [plainLast, packedLast] = [at - start - 1, packed.length - 1];
      const header = [
        (start === 0 ? 0xe0 : 0x80) | (plainLast >> 16),
        plainLast >> 8,
        plainLast,
        packedLast >> 8,
        packedLast,
      ];
      if (start === 0) header.push((5 * this.#placeBits + this.#placeBits) * 9 + this.#contextBits);
      sink.write(Uint8Array.from(header));
      sink.write(packed);
    }
    sink.write(Uint8Array.of(0));
  }

  /** Codes a literal or a copy, and returns how many bytes that covers. */
  #step(plain: Uint8Array, view: DataView, at: number): number {
    const most = Math.min(MAX_MATCH, plain.length - at);
    const repeated = at > 0 ? commonLength(plain, at - this.#distance, at, most) : 0;
    let length = 0;
    let distance = 0;
    let seen = this.#insert(view, at);
    for (let tries = this.#tries; tries > 0 && seen >= 0 && at - seen < WINDOW && length < most; tries--) {
      const common = commonLength(plain, seen, at, most);
      if (common < MIN_MATCH) break;
      if (common > length + 1) {
        length = common;
        distance = at - seen;
      }
      seen = this.#chain[seen % WINDOW];
    }
    const place = at & ((1 << this.#placeBits) - 1);
    const isRepeat = repeated >= MIN_REPEAT && repeated + 2 >= length;
    const isCopy = isRepeat || length >= MIN_MATCH;
    this.#coder.bit(IS_MATCH + 16 * this.#state + place, isCopy ? 1 : 0);
    if (!isCopy) {
      this.#literal(plain, at, place);
      return 1;
    }
    if (isRepeat) this.#repeat(repeated, place);
    else this.#match(length, distance, place);
    const covered = isRepeat ? repeated : length;
    for (let i = 1; i < covered; i++) this.#insert(view, at + i);
    return covered;
  }

  /** Notes a position, and returns the last one whose bytes have the same hash, or −1. */
  #insert(view: DataView, at: number): number {
    if (at + MIN_MATCH > view.byteLength) return -1;
    const hash = Math.imul(view.getInt32(at, true), 0x9e3779b1) >>> (32 - HASH_BITS);
    const seen = this.#heads[hash];
    this.#heads[hash] = at;
    this.#chain[at % WINDOW] = seen;
    return seen;
  }

  #literal(plain: Uint8Array, at: number, place: number): void {
    const before = at > 0 ? plain[at - 1] : 0;
    const first = LITERALS + 768 * ((place << this.#contextBits) + (before >> (8 - this.#contextBits)));
    const byte = plain[at] | 256;
    // After a copy, the byte that would have continued it guides the bits for as long as they agree.
    const guide = this.#state < AFTER_MATCH ? 0 : plain[at - this.#distance];
    for (let i = 7, isGuided = this.#state >= AFTER_MATCH; i >= 0; i--) {
      const bit = (byte >> i) & 1;
      const expected = (guide >> i) & 1;
      this.#coder.bit(first + (isGuided ? 256 << expected : 0) + (byte >> (i + 1)), bit);
      isGuided &&= bit === expected;
    }
    this.#state = this.#state < 4 ? 0 : this.#state - (this.#state < 10 ? 3 : 6);
  }

  #repeat(length: number, place: number): void {
    this.#coder.bit(IS_REPEAT + this.#state, 1);
    this.#coder.bit(IS_OLDER + this.#state, 0);
    this.#coder.bit(IS_LONG + 16 * this.#state + place, 1);
    this.#length(REPEAT_LENGTH, length, place);
    this.#state = this.#state < AFTER_MATCH ? 8 : 11;
  }

  /** A distance is a slot, which is its length in bits and its second bit, and then its remaining bits. */
  #match(length: number, distance: number, place: number): void {
    const coder = this.#coder;
    const value = distance - 1;
    const restBits = Math.max(0, 30 - Math.clz32(value));
    const slot = value < 4 ? value : 2 * restBits + (value >> restBits);
    const rest = value & ((1 << restBits) - 1);
    coder.bit(IS_REPEAT + this.#state, 0);
    this.#length(MATCH_LENGTH, length, place);
    coder.tree(SLOTS + 64 * Math.min(length - 2, 3), 6, slot);
    if (slot < 14) {
      coder.reversedTree(NEAR_BITS + value - rest - slot, restBits, rest);
    } else {
      coder.plain(restBits - 4, rest >> 4);
      coder.reversedTree(LOW_BITS, 4, rest & 15);
    }
    this.#state = this.#state < AFTER_MATCH ? 7 : 10;
    this.#distance = distance;
  }

  #length(first: number, length: number, place: number): void {
    const value = length - 2;
    this.#coder.bit(first, value < 8 ? 0 : 1);
    if (value >= 8) this.#coder.bit(first + 1, value < 16 ? 0 : 1);
    if (value < 16) this.#coder.tree(first + 2 + 16 * place + (value & 8), 3, value & 7);
    else this.#coder.tree(first + 258, 8, value - 16);
  }
}

function commonLength(bytes: Uint8Array, earlier: number, at: number, most: number): number {
  let length = 0;
  while (length < most && bytes[earlier + length] === bytes[at + length]) length++;
  return length;
}
