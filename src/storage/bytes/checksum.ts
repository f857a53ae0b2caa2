// Checksums. Files are summed with CRC-32, which Node computes natively; the formats ask for the others.

import { KIB } from "../../base/format.js";
import { isInKernels, kernels } from "../../kernels/module.js";
import { crc32 } from "../../runtime/bytes.js";

const CRC32_POLYNOMIAL = 0xedb88320;
const CRC32C_POLYNOMIAL = 0x82f63b78;

const CRC32C_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let value = byte;
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? CRC32C_POLYNOMIAL : 0);
  return value;
});

/** `checksum` is that of the bytes before these. */
export function crc32c(bytes: Uint8Array, checksum = 0): number {
  let state = ~checksum;
  for (let i = 0; i < bytes.length; i++) state = (state >>> 8) ^ CRC32C_TABLE[(state ^ bytes[i]) & 0xff];
  return ~state >>> 0;
}

/** The product of two polynomials over GF(2), modulo CRC-32's. The highest bit is x^0. */
function multiply(a: number, b: number): number {
  let result = 0;
  for (; a !== 0; a <<= 1) {
    if (a >>> 31) result ^= b;
    b = (b >>> 1) ^ (b & 1 ? CRC32_POLYNOMIAL : 0);
  }
  return result;
}

/** What `count` zero bytes make of a CRC register: they multiply it by x^(8 · count). */
function advance(register: number, count: number): number {
  for (let power = 1 << 23; count > 0; count = Math.floor(count / 2), power = multiply(power, power)) {
    if (count % 2 === 1) register = multiply(register, power);
  }
  return register;
}

/** The CRC-32 of a message with `count` zeros appended. */
export function crc32WithZeros(checksum: number, count: number): number {
  return ~advance(~checksum, count) >>> 0;
}

/** The CRC-32 of a message in which `patch` has replaced zeros, `bytesAfter` before its end. CRCs are linear. */
export function crc32WithPatch(checksum: number, patch: Uint8Array, bytesAfter: number): number {
  return (checksum ^ advance(~crc32(patch, 0xffffffff), bytesAfter)) >>> 0;
}

/** This must equal the constant in kernels/assembly/fold.ts. */
const REMAINDER_BYTES = 4800;
const LEAST_FOLDED_BYTES = 256 * KIB;

/**
 * Returns the CRC-32 of a message with `bytes` appended. Voxels that the kernels hold are folded first, which is twice
 * as fast as Node's CRC alone. Without that, a whole job with uncompressed output is about 6% slower.
 */
export function crc32With(checksum: number, bytes: Uint8Array): number {
  if (bytes.length < LEAST_FOLDED_BYTES || !isInKernels(bytes)) return crc32(bytes, checksum);
  const length = bytes.length - (bytes.length % 16);
  const remainder = kernels().bytes(kernels().call.foldForCrc(bytes.byteOffset, length), REMAINDER_BYTES);
  const folded = crc32WithPatch(crc32WithZeros(checksum, length), remainder, 0);
  return length === bytes.length ? folded : crc32(bytes.subarray(length), folded);
}

const ADLER_MODULUS = 65521;
/** The sums stay small integers for this many bytes. */
const ADLER_RUN = 2048;

/** Node computes Adler-32 only within a whole stream. */
export function adler32(bytes: Uint8Array, checksum = 1): number {
  let [low, high] = [checksum & 0xffff, checksum >>> 16];
  for (let i = 0; i < bytes.length; low %= ADLER_MODULUS, high %= ADLER_MODULUS) {
    for (const end = Math.min(i + ADLER_RUN, bytes.length); i < end; i++) {
      low += bytes[i];
      high += low;
    }
  }
  return high * 0x10000 + low;
}

/** HDF5's Fletcher-32: over big-endian words, with sums that are 0 only if all words are. */
export function fletcher32(bytes: Uint8Array): number {
  const fold = (sum: number): number => (sum === 0 ? 0 : ((sum - 1) % 65535) + 1);
  let low = 0;
  let high = 0;
  for (let at = 0; at < bytes.length; ) {
    for (const end = Math.min(bytes.length, at + 65536); at < end; at += 2) {
      low += (bytes[at] << 8) | (at + 1 < end ? bytes[at + 1] : 0);
      high += low;
    }
    low = fold(low);
    high = fold(high);
  }
  return high * 65536 + low;
}

const [PRIME_1, PRIME_2, PRIME_3, PRIME_4, PRIME_5] = [2654435761, 2246822519, 3266489917, 668265263, 374761393];

export function rotate(word: number, bits: number): number {
  return (word << bits) | (word >>> (32 - bits));
}

export function xxHash32(bytes: Uint8Array, seed: number): number {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const lanes = Int32Array.of(seed + PRIME_1 + PRIME_2, seed + PRIME_2, seed, seed - PRIME_1);
  let at = 0;
  for (const end = bytes.length & ~15; at < end; at += 4) {
    const lane = (at >> 2) & 3;
    lanes[lane] = Math.imul(rotate(lanes[lane] + Math.imul(view.getInt32(at, true), PRIME_2), 13), PRIME_1);
  }
  const joined = rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
  let hash = ((at > 0 ? joined : seed + PRIME_5) + bytes.length) | 0;
  for (; at + 4 <= bytes.length; at += 4) {
    hash = Math.imul(rotate(hash + Math.imul(view.getInt32(at, true), PRIME_3), 17), PRIME_4);
  }
  for (; at < bytes.length; at++) hash = Math.imul(rotate(hash + Math.imul(bytes[at], PRIME_5), 11), PRIME_1);
  hash = Math.imul(hash ^ (hash >>> 15), PRIME_2);
  hash = Math.imul(hash ^ (hash >>> 13), PRIME_3);
  return (hash ^ (hash >>> 16)) >>> 0;
}
