// Datatypes and dataspaces, and the numbers that they describe.
import type { Cursor } from "./cursor.js";

export interface Datatype {
  /** `uint16`, `float32`, `string`, `text in a heap`, or the name of a class that is not read. */
  readonly name: string;
  readonly bytes: number;
  readonly bigEndian: boolean;
}

export interface Dataspace {
  /** The slowest axis comes first. */
  readonly shape: readonly number[];
  /** Infinity along an axis that may grow without limit. */
  readonly maxShape: readonly number[];
  readonly count: number;
}

export const [STRING, HEAP_TEXT] = ["string", "text in a heap"];
const CLASSES = [
  "int",
  "float",
  "time",
  STRING,
  "bit field",
  "opaque",
  "compound",
  "reference",
  "enum",
  "list",
  "array",
];
const MAX_RANK = 32;

/** Only the widths of the exponent and the mantissa tell IEEE's types from others of their size. */
function floatName(message: Cursor, bytes: number): string {
  const [, exponent, , mantissa] = [0, 1, 2, 3].map(() => message.integer(1));
  const layout = `${8 * bytes} ${exponent} ${mantissa}`;
  if (["16 5 10", "32 8 23", "64 11 52"].includes(layout)) return `float${8 * bytes}`;
  return layout === "16 8 7" ? "bfloat16" : `float${8 * bytes} with an exponent of ${exponent} bits`;
}

export function parseDatatype(message: Cursor): Datatype {
  const [kind, flags, bytes] = [CLASSES[message.integer(1) & 15], message.integer(3), message.integer(4)];
  if (bytes === 0) throw message.damaged("gives its values no size");
  // h5py stores booleans as such an enum.
  if (kind === "enum" && (message.bytes[message.at] & 15) === 0) return parseDatatype(message);
  let name = kind === "list" && (flags & 15) === 1 ? HEAP_TEXT : (kind ?? "unknown");
  if (kind === "int" || kind === "float") {
    const [offset, bits] = [message.integer(2), message.integer(2)];
    name = `${kind === "int" && !(flags & 8) ? "uint" : kind}${8 * bytes}`;
    if (kind === "float") name = floatName(message, bytes);
    if (offset > 0 || bits !== 8 * bytes) name = `${bits} bits within ${name}`;
  }
  return { name, bytes, bigEndian: (flags & 1) === 1 };
}

export function parseDataspace(message: Cursor): Dataspace {
  const [version, rank, flags, kind] = [
    message.version(1, 2),
    message.integer(1),
    message.integer(1),
    message.integer(1),
  ];
  if (rank > MAX_RANK) throw message.damaged(`claims ${rank} dimensions`);
  message.skip(version === 1 ? 4 : 0);
  const start = message.at;
  const shape = Array.from({ length: rank }, () => message.length());
  const width = (message.at - start) / rank;
  const maxShape = flags & 1 ? shape.map(() => message.optional(width) ?? Infinity) : shape;
  if (shape.some((extent, i) => extent > maxShape[i])) throw message.damaged("is larger than its own limit");
  return { shape, maxShape, count: version === 2 && kind === 2 ? 0 : shape.reduce((a, b) => a * b, 1) };
}

type Getter = (view: DataView, at: number, littleEndian: boolean) => number | bigint;

const GETTERS: Readonly<Record<string, Getter | undefined>> = {
  uint8: (view, at) => view.getUint8(at),
  int8: (view, at) => view.getInt8(at),
  uint16: (view, at, little) => view.getUint16(at, little),
  int16: (view, at, little) => view.getInt16(at, little),
  uint32: (view, at, little) => view.getUint32(at, little),
  int32: (view, at, little) => view.getInt32(at, little),
  uint64: (view, at, little) => view.getBigUint64(at, little),
  int64: (view, at, little) => view.getBigInt64(at, little),
  float32: (view, at, little) => view.getFloat32(at, little),
  float64: (view, at, little) => view.getFloat64(at, little),
};

/** Returns undefined if the type is not a number. */
export function numbersIn(bytes: Uint8Array, type: Datatype): number[] | undefined {
  const get = GETTERS[type.name];
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const length = Math.floor(bytes.length / type.bytes);
  return get && Array.from({ length }, (_, i) => Number(get(view, i * type.bytes, !type.bigEndian)));
}
