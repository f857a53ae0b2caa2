// Reads an array of a wide or half-precision type as the voxel type that holds its values.

import { asVoxels, DATA_TYPES } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { product, type Vec3 } from "../../geometry/vector.js";
import { float16FromBits } from "../bytes/float16.js";
import type { Scratch } from "../bytes/scratch.js";
import type { ChunkedArray, StoredArray } from "./chunked-array.js";
import { isWide, NARROWED, type WideType } from "./stored-types.js";

function tooWide(path: string, type: WideType, value: number | bigint): FuseError {
  const problem = `it holds the ${type} value ${value}, and labels are carried exactly only within ${NARROWED[type]}`;
  return new FuseError("UNSUPPORTED", `${path}: ${problem}. Number the labels afresh from 1, and save them again.`);
}

/** Narrows 64-bit values to little-endian 32-bit words, in place. */
function narrow(path: string, bytes: Uint8Array, type: WideType, bigEndian: boolean): Uint8Array {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const [little, lowAt, signs] = [!bigEndian, bigEndian ? 4 : 0, type === "int64" ? -1 : 0];
  for (let at = 0; at < bytes.length; at += 8) {
    const low = view.getInt32(at + lowAt, little);
    if (view.getInt32(at + 4 - lowAt, little) !== ((low >> 31) & signs)) {
      throw tooWide(path, type, signs ? view.getBigInt64(at, little) : view.getBigUint64(at, little));
    }
    view.setInt32(at / 2, low, true);
  }
  return bytes.subarray(0, bytes.length / 2);
}

function widen(bytes: Uint8Array, bigEndian: boolean, scratch: Scratch): Uint8Array {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const out = scratch.take(2 * bytes.length);
  const floats = asVoxels(out, "float32");
  for (let i = 0; i < floats.length; i++) floats[i] = float16FromBits(view.getUint16(2 * i, !bigEndian));
  return out;
}

function asFloat32(array: StoredArray): ChunkedArray {
  const { bigEndian, chunkSize, loadBytes } = array.layout;
  return {
    layout: { ...array.layout, dataType: "float32", bigEndian: false, loadBytes: loadBytes + 4 * product(chunkSize) },
    async readChunk(cell: Vec3, scratch: Scratch): Promise<Uint8Array | undefined> {
      const bytes = await array.readChunk(cell, scratch);
      return bytes && widen(bytes, bigEndian, scratch);
    },
  };
}

export function withVoxelType(path: string, array: StoredArray): ChunkedArray {
  const { dataType: storedType, bigEndian, fillValue } = array.layout;
  if (storedType === "float16") return asFloat32(array);
  if (!isWide(storedType)) return array as ChunkedArray;
  const dataType = NARROWED[storedType];
  const fillFits = fillValue >= DATA_TYPES[dataType].min && fillValue <= DATA_TYPES[dataType].max;
  return {
    layout: { ...array.layout, dataType, storedType, bigEndian: false },
    async readChunk(cell: Vec3, scratch: Scratch): Promise<Uint8Array | undefined> {
      const bytes = await array.readChunk(cell, scratch);
      if (!bytes && !fillFits) throw tooWide(path, storedType, fillValue);
      return bytes && narrow(path, bytes, storedType, bigEndian);
    },
  };
}
