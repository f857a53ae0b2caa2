// The fields of binary headers. Numbers are little-endian.

import { asBuffer } from "../../base/data-type.js";
import { isUtf8 } from "../../runtime/bytes.js";

function integers(width: number, values: readonly number[]): Buffer {
  const bytes = Buffer.alloc(width * values.length);
  for (const [i, value] of values.entries()) {
    if (width === 8) bytes.writeBigInt64LE(BigInt(value), 8 * i);
    else bytes.writeUIntLE(value, width * i, width);
  }
  return bytes;
}

export const u8 = (...values: number[]): Buffer => integers(1, values);
export const u16 = (...values: number[]): Buffer => integers(2, values);
export const u32 = (...values: number[]): Buffer => integers(4, values);
export const u64 = (...values: number[]): Buffer => integers(8, values);

/** Fields one after the other. Text is UTF-8. */
export function joined(...fields: readonly (Uint8Array | string)[]): Buffer {
  return Buffer.concat(fields.map((field) => (typeof field === "string" ? Buffer.from(field) : field)));
}

/** Filled up with zeros, by default to a multiple of 8 bytes. */
export function padded(bytes: Uint8Array, length: number = 8 * Math.ceil(bytes.length / 8)): Buffer {
  return Buffer.concat([bytes], length);
}

/** Reads a text field of a binary file, up to its first zero. Writers use UTF-8 or Latin-1, and do not say which. */
export function textField(bytes: Uint8Array): string {
  const text = asBuffer(bytes.includes(0) ? bytes.subarray(0, bytes.indexOf(0)) : bytes);
  return text.toString(isUtf8(text) ? "utf8" : "latin1");
}
