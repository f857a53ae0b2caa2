export type DataType = "uint8" | "int8" | "uint16" | "int16" | "uint32" | "int32" | "float32" | "float64";
export type Voxels =
  Uint8Array | Int8Array | Uint16Array | Int16Array | Uint32Array | Int32Array | Float32Array | Float64Array;

interface DataTypeInfo {
  readonly bytes: number;
  readonly min: number;
  readonly max: number;
  /** NumPy's name for the type, without the byte order. */
  readonly numpy: string;
  readonly array: new (buffer: ArrayBufferLike, byteOffset: number, length: number) => Voxels;
}

export const DATA_TYPES: Readonly<Record<DataType, DataTypeInfo>> = {
  uint8: { bytes: 1, min: 0, max: 255, numpy: "u1", array: Uint8Array },
  int8: { bytes: 1, min: -128, max: 127, numpy: "i1", array: Int8Array },
  uint16: { bytes: 2, min: 0, max: 65535, numpy: "u2", array: Uint16Array },
  int16: { bytes: 2, min: -32768, max: 32767, numpy: "i2", array: Int16Array },
  uint32: { bytes: 4, min: 0, max: 2 ** 32 - 1, numpy: "u4", array: Uint32Array },
  int32: { bytes: 4, min: -(2 ** 31), max: 2 ** 31 - 1, numpy: "i4", array: Int32Array },
  float32: { bytes: 4, min: -Infinity, max: Infinity, numpy: "f4", array: Float32Array },
  float64: { bytes: 8, min: -Infinity, max: Infinity, numpy: "f8", array: Float64Array },
};

export const DATA_TYPE_NAMES = Object.keys(DATA_TYPES) as readonly DataType[];

export function isDataType(name: unknown): name is DataType {
  return DATA_TYPE_NAMES.includes(name as DataType);
}

export function holdsRange(outer: DataType, inner: DataType): boolean {
  return DATA_TYPES[inner].min >= DATA_TYPES[outer].min && DATA_TYPES[inner].max <= DATA_TYPES[outer].max;
}

export function isFloat(type: DataType): boolean {
  return DATA_TYPES[type].max === Infinity;
}

/** Whether a type has values that float32, in which the kernels compute, would round. */
export function exceedsFloat32(type: DataType): boolean {
  return DATA_TYPES[type].bytes >= 4 && type !== "float32";
}

/** The narrowest type that holds every value of all the given ones. */
export function commonType(types: Iterable<DataType>): DataType {
  const distinct = [...new Set(types)];
  const holds = (outer: DataType, inner: DataType): boolean =>
    holdsRange(outer, inner) && (outer !== "float32" || !exceedsFloat32(inner));
  return DATA_TYPE_NAMES.find((name) => distinct.every((type) => holds(name, type))) ?? "float64";
}

/** Views the same memory as numbers. */
export function asVoxels(bytes: Uint8Array, type: DataType): Voxels {
  return new DATA_TYPES[type].array(bytes.buffer, bytes.byteOffset, bytes.length / DATA_TYPES[type].bytes);
}

/** Views the same memory as a Buffer. */
export function asBuffer(view: ArrayBufferView): Buffer {
  return Buffer.from(view.buffer, view.byteOffset, view.byteLength);
}

/** Reverses the byte order of every voxel, in place. */
export function swapBytes(bytes: Uint8Array, type: DataType): void {
  if (DATA_TYPES[type].bytes === 2) asBuffer(bytes).swap16();
  if (DATA_TYPES[type].bytes === 4) asBuffer(bytes).swap32();
  if (DATA_TYPES[type].bytes === 8) asBuffer(bytes).swap64();
}
