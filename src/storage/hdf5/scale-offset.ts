// The scale-offset filter, which BigDataViewer puts before deflate: a chunk's least value, then the excess of each
// value over it in as few bits as will do, highest bit first.
import { asBuffer } from "../../base/data-type.js";
import type { Scratch } from "../bytes/scratch.js";

const HEADER_BYTES = 21;

/** Whether the filter's settings are those for integers. It rounds floats to decimals, which nobody does to images. */
export function packsIntegers(settings: readonly number[]): boolean {
  return settings[3] === 0;
}

/** Values of up to 16 bits, which stay in the small integers of the engine. `least` and `fill` may wrap around. */
function unpackNarrow(
  packed: Uint8Array,
  bits: number,
  least: number,
  fill: number | undefined,
  out: Uint16Array | Uint8Array,
): void {
  const mask = (1 << bits) - 1;
  const marker = fill === undefined ? -1 : mask;
  const filler = fill ?? 0;
  for (let i = 0, at = 0, held = 0, heldBits = 0; i < out.length; i++) {
    for (; heldBits < bits; heldBits += 8) held = (held << 8) | packed[at++];
    heldBits -= bits;
    const excess = (held >> heldBits) & mask;
    out[i] = excess === marker ? filler : least + excess;
  }
}

function unpackWide(
  packed: Uint8Array,
  bits: number,
  least: bigint,
  fill: bigint | undefined,
  out: Uint32Array | BigUint64Array,
): void {
  const [width, mask] = [BigInt(bits), (1n << BigInt(bits)) - 1n];
  for (let i = 0, at = 0, held = 0n, heldBits = 0n; i < out.length; i++) {
    for (; heldBits < width; heldBits += 8n) held = (held << 8n) | BigInt(packed[at++]);
    heldBits -= width;
    const excess = held >> heldBits;
    held -= excess << heldBits;
    const value = fill !== undefined && excess === mask ? fill : least + excess;
    if (out instanceof Uint32Array) out[i] = Number(BigInt.asUintN(32, value));
    else out[i] = value;
  }
}

export function undoScaleOffset(
  stored: Uint8Array,
  settings: readonly number[],
  maxBytes: number,
  scratch: Scratch,
): Uint8Array {
  const [, statedBits, count, , width, , isBigEndian, hasFill, fillLow = 0, fillHigh = 0] = settings;
  if (![1, 2, 4, 8].includes(width) || !(count * width <= maxBytes))
    throw new Error("its scale-offset settings are wrong");
  if (statedBits === 8 * width) return stored;
  const bytes = asBuffer(stored);
  const bits = bytes.length < HEADER_BYTES ? Infinity : bytes.readUInt32LE(0);
  const packed = stored.subarray(HEADER_BYTES);
  if (bits > 8 * width || 8 * packed.length < count * bits) throw new Error("its scale-offset data is cut short");
  const least = BigInt.asUintN(8 * Math.min(bytes[4], width), bytes.readBigUInt64LE(5));
  const out = scratch.take(count * width);
  const { buffer, byteOffset } = out;
  if (bits === 8 * width) {
    out.set(packed.subarray(0, out.length));
  } else if (width <= 2) {
    const values = new (width === 1 ? Uint8Array : Uint16Array)(buffer as ArrayBuffer, byteOffset, count);
    unpackNarrow(packed, bits, Number(least), hasFill ? fillLow & 0xffff : undefined, values);
  } else {
    const values = new (width === 4 ? Uint32Array : BigUint64Array)(buffer as ArrayBuffer, byteOffset, count);
    unpackWide(packed, bits, least, hasFill ? (BigInt(fillHigh) << 32n) | BigInt(fillLow) : undefined, values);
  }
  if (isBigEndian && width > 1) asBuffer(out)[width === 2 ? "swap16" : width === 4 ? "swap32" : "swap64"]();
  return out;
}
