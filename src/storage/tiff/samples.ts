// Turns decompressed rows into voxels, undoing byte order, predictors, packed bits and interleaved samples.
import { asVoxels, DATA_TYPES, swapBytes, type Voxels } from "../../base/data-type.js";
import type { PageFormat } from "./page.js";

/** The same memory as unsigned integers, in which sums wrap and floats keep their bits. Doubles stay doubles. */
export function asWords(bytes: Uint8Array, { dataType }: PageFormat): Voxels {
  const width = DATA_TYPES[dataType].bytes;
  return asVoxels(bytes, width === 1 ? "uint8" : width === 2 ? "uint16" : width === 4 ? "uint32" : "float64");
}

export function hasPackedBits({ bits }: PageFormat): boolean {
  return bits % 8 !== 0;
}

function accumulate(values: Voxels, rowLength: number, stride: number): void {
  for (let row = 0; row < values.length; row += rowLength) {
    for (let i = row + stride, end = row + rowLength; i < end; i++) values[i] += values[i - stride];
  }
}

/** Predictor 3 stores the highest bytes of a row's floats first, then the next highest, and so on. */
function joinBytePlanes(rows: Uint8Array, rowBytes: number, width: number, spare: Uint8Array): void {
  const n = rowBytes / width;
  for (let row = 0; row < rows.length; row += rowBytes) {
    spare.set(rows.subarray(row, row + rowBytes));
    for (let rank = 0, from = 0; rank < width; rank++) {
      for (let i = 0, to = row + width - 1 - rank; i < n; i++, to += width) rows[to] = spare[from++];
    }
  }
}

/** Undoes the predictor and the file's byte order, in place. `spareRow` is used by predictor 3 alone. */
export function restoreRows(rows: Uint8Array, rowBytes: number, format: PageFormat, spareRow: Uint8Array): void {
  if (hasPackedBits(format)) return;
  if (format.predictor === 3) {
    accumulate(rows, rowBytes, format.interleaved);
    joinBytePlanes(rows, rowBytes, format.bits / 8, spareRow);
    return;
  }
  if (!format.littleEndian) swapBytes(rows, format.dataType);
  if (format.predictor === 2) accumulate(asWords(rows, format), (8 * rowBytes) / format.bits, format.interleaved);
}

/** A rectangle of voxels within rows of `stride` voxels. */
export interface Target {
  readonly words: Voxels;
  readonly start: number;
  readonly stride: number;
  readonly width: number;
  readonly height: number;
}

/** Copies one of the interleaved samples from the top left of restored rows. */
export function copySample(
  rows: Uint8Array,
  rowBytes: number,
  format: PageFormat,
  sample: number,
  target: Target,
): void {
  const { bits, interleaved } = format;
  const { words, width } = target;
  const source = hasPackedBits(format) ? undefined : asWords(rows, format);
  for (let y = 0; y < target.height; y++) {
    const to = target.start + y * target.stride;
    const from = (8 * y * rowBytes) / bits + sample;
    if (!source) {
      // Packed samples start at the highest bit, whatever the byte order, and span at most three bytes.
      const row = rows.subarray(y * rowBytes);
      for (let x = 0, bit = sample * bits; x < width; x++, bit += interleaved * bits) {
        const at = Math.floor(bit / 8);
        const held = (row[at] << 16) | ((row[at + 1] ?? 0) << 8) | (row[at + 2] ?? 0);
        words[to + x] = (held >> (24 - bits - (bit - 8 * at))) & ((1 << bits) - 1);
      }
    } else if (interleaved === 1) {
      words.set(source.subarray(from, from + width), to);
    } else {
      for (let x = 0; x < width; x++) words[to + x] = source[from + x * interleaved];
    }
  }
}
