// Object headers and their messages, in the oldest versions, which every HDF5 library reads.
import { asBuffer } from "../../../base/data-type.js";
import { joined, padded, u8, u16, u32, u64 } from "../../bytes/fields.js";
import type { Sink } from "../../bytes/sink.js";

const NUMBER_TYPES = {
  Uint8Array: "u1",
  Uint16Array: "u2",
  Uint32Array: "u4",
  Int32Array: "i4",
  BigUint64Array: "u8",
  BigInt64Array: "i8",
  Float32Array: "f4",
  Float64Array: "f8",
} as const;

export type Numbers =
  Uint8Array | Uint16Array | Uint32Array | Int32Array | BigUint64Array | BigInt64Array | Float32Array | Float64Array;

/** Numbers in C order. A scalar has the shape []. */
export interface Table {
  readonly values: Numbers;
  readonly shape: readonly number[];
}

/** Text as Imaris wants it: an array of one-byte ASCII strings that count as null-terminated. */
export interface Characters {
  readonly characters: string;
}

export type Attributes = Readonly<Record<string, string | Table | Characters>>;

const MESSAGES = { space: 1, type: 3, fill: 5, layout: 8, filters: 11, attribute: 12, symbolTable: 17 } as const;
export type Message = readonly [kind: keyof typeof MESSAGES, body: Uint8Array];

/** A message has a length of 16 bits, so longer text goes into a heap. */
const MAX_INLINE_TEXT_BYTES = 32768;
const LEAST_HEAP_BYTES = 4096;

export function append(file: Sink, bytes: Uint8Array): number {
  file.write(bytes);
  return file.position - bytes.length;
}

/** Writes an object header, and returns its address. */
export function writeObjectHeader(file: Sink, messages: readonly Message[]): number {
  const body = Buffer.concat(
    messages.map(([kind, bytes]) => joined(u16(MESSAGES[kind], padded(bytes).length), u32(0), padded(bytes))),
  );
  const linkCount = 1;
  return append(file, joined(u8(1, 0), u16(messages.length), u32(linkCount, body.length, 0), body));
}

export function dataspace(shape: readonly number[], mostShape: readonly number[] = shape): Buffer {
  return joined(padded(u8(1, shape.length, shape.length > 0 ? 1 : 0)), u64(...shape, ...mostShape));
}

/** A little-endian number, by NumPy's name for it, such as `u2`. */
export function numberType(numpy: string): Buffer {
  const bytes = Number(numpy[1]);
  const bits = 8 * bytes;
  if (numpy[0] !== "f") return joined(u8(0x10, numpy[0] === "i" ? 8 : 0, 0, 0), u32(bytes), u16(0, bits));
  const exponent = bytes === 4 ? 8 : 11;
  const mantissa = bits - 1 - exponent;
  const fields = joined(u8(mantissa, exponent, 0, mantissa), u32(2 ** (exponent - 1) - 1));
  return joined(u8(0x11, 0x20, bits - 1, 0), u32(bytes), u16(0, bits), fields);
}

export function typeOfTable({ values }: Table): Buffer {
  return numberType(NUMBER_TYPES[values[Symbol.toStringTag]]);
}

/** UTF-8 text as a type and a value: of fixed length, as Java writes it, unless it is too long for that. */
function textValue(file: Sink, text: string): [type: Buffer, value: Buffer] {
  const bytes = Buffer.from(text);
  if (bytes.length < MAX_INLINE_TEXT_BYTES) {
    return [joined(u8(0x13, 0x10, 0, 0), u32(bytes.length + 1)), padded(bytes, bytes.length + 1)];
  }
  const object = joined(u16(1, 1), u32(0), u64(bytes.length), padded(bytes));
  const free = padded(u64(0, LEAST_HEAP_BYTES), LEAST_HEAP_BYTES);
  const heap = append(file, joined("GCOL", u32(1), u64(16 + object.length + free.length), object, free));
  return [joined(u8(0x19, 1, 1, 0), u32(16), numberType("u1")), joined(u32(bytes.length), u64(heap), u32(1))];
}

function encodeAttribute(
  file: Sink,
  content: Attributes[string],
): [type: Buffer, value: Buffer, shape: readonly number[]] {
  if (typeof content === "string") return [...textValue(file, content), []];
  if ("values" in content) return [typeOfTable(content), asBuffer(content.values), content.shape];
  const bytes = Buffer.from(content.characters);
  return [joined(u8(0x13, 0, 0, 0), u32(1)), bytes, [bytes.length]];
}

export function attributeMessages(file: Sink, attributes: Attributes = {}): Message[] {
  return Object.entries(attributes).map(([key, content]) => {
    const [type, value, shape] = encodeAttribute(file, content);
    const fields = [joined(key, u8(0)), type, dataspace(shape)];
    const lengths = u16(...fields.map(({ length }) => length));
    return ["attribute", joined(u8(1, 0), lengths, ...fields.map((field) => padded(field)), value)];
  });
}
