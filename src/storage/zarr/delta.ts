// The delta filter of numcodecs, which stores the difference of each value from the one before, perhaps in another type.

import type { StoredType } from "../array/stored-types.js";
import { storedBytesOf } from "../array/stored-types.js";
import { bitsOfFloat16, float16FromBits } from "../bytes/float16.js";

/** A type of number as NumPy names it. */
export interface NumberType {
  readonly name: StoredType;
  readonly bigEndian: boolean;
}

interface Accessor {
  get(view: DataView, at: number, littleEndian: boolean): number;
  set(view: DataView, at: number, value: number, littleEndian: boolean): void;
}

/** Differences of unsigned values wrap around, so they are read as signed. Values past 2^53 are refused later anyway. */
const INT64: Accessor = {
  get: (view, at, little) => Number(view.getBigInt64(at, little)),
  set: (view, at, value, little) => view.setBigInt64(at, BigInt(Math.trunc(value)), little),
};

function accessorOf(
  name: "Uint8" | "Int8" | "Uint16" | "Int16" | "Uint32" | "Int32" | "Float32" | "Float64",
): Accessor {
  const [get, set] = [DataView.prototype[`get${name}`], DataView.prototype[`set${name}`]];
  return {
    get: (view, at, little) => get.call(view, at, little),
    set: (view, at, value, little) => set.call(view, at, value, little),
  };
}

const ACCESSORS: Readonly<Record<StoredType, Accessor>> = {
  uint8: accessorOf("Uint8"),
  int8: accessorOf("Int8"),
  uint16: accessorOf("Uint16"),
  int16: accessorOf("Int16"),
  uint32: accessorOf("Uint32"),
  int32: accessorOf("Int32"),
  uint64: INT64,
  int64: INT64,
  float16: {
    get: (view, at, little) => float16FromBits(view.getUint16(at, little)),
    set: (view, at, value, little) => view.setUint16(at, bitsOfFloat16(value), little),
  },
  float32: accessorOf("Float32"),
  float64: accessorOf("Float64"),
};

/** Sums differences of the type `stored` into `out`. Each sum is rounded or wrapped to the type `plain`, as NumPy does. */
export function undoDelta(bytes: Uint8Array, stored: NumberType, out: Uint8Array, plain: NumberType): Uint8Array {
  const [from, to] = [bytes, out].map((each) => new DataView(each.buffer, each.byteOffset, each.length));
  const [source, target] = [ACCESSORS[stored.name], ACCESSORS[plain.name]];
  const [fromStep, toStep] = [storedBytesOf(stored.name), storedBytesOf(plain.name)];
  for (let i = 0, sum = 0; i * toStep < out.length; i++) {
    target.set(to, i * toStep, sum + source.get(from, i * fromStep, !stored.bigEndian), !plain.bigEndian);
    sum = target.get(to, i * toStep, !plain.bigEndian);
  }
  return out;
}
