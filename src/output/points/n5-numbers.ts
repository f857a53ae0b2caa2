// Writes small N5 datasets of numbers, such as tables of points.

import { gzipSync } from "node:zlib";
import { asBuffer } from "../../base/data-type.js";
import { replaceFile } from "../../storage/io/write.js";
import { joinLocation } from "../../storage/store/location.js";

const BIG_ENDIAN = {
  uint64: (values: Float64Array): Buffer => Buffer.from(BigUint64Array.from(values, BigInt).buffer).swap64(),
  float64: (values: Float64Array): Buffer => Buffer.from(values.slice().buffer).swap64(),
  float32: (values: Float64Array): Buffer => asBuffer(Float32Array.from(values)).swap32(),
};

export function writeN5Attributes(group: string, attributes: object): Promise<void> {
  return replaceFile(joinLocation(group, "attributes.json"), JSON.stringify(attributes));
}

/** `shape` is the size along all axes but the last, and each block takes `blockLength` steps along that. */
export async function writeN5Numbers(
  path: string,
  dataType: keyof typeof BIG_ENDIAN,
  shape: readonly number[],
  blockLength: number,
  values: Float64Array,
): Promise<void> {
  const step = shape.reduce((all, side) => all * side, 1);
  for (let block = 0; block * blockLength * step < values.length; block++) {
    const own = values.subarray(block * blockLength * step, (block + 1) * blockLength * step);
    const header = asBuffer(Uint32Array.of(shape.length + 1, ...shape, own.length / step)).swap32();
    await replaceFile(
      joinLocation(path, [...shape.map(() => 0), block].join("/")),
      Buffer.concat([header, gzipSync(BIG_ENDIAN[dataType](own))]),
    );
  }
  const sizes =
    values.length > 0
      ? { dimensions: [...shape, values.length / step], blockSize: [...shape, blockLength] }
      : { dimensions: [0], blockSize: [1] };
  await writeN5Attributes(path, { ...sizes, dataType, compression: { type: "gzip", useZlib: false, level: -1 } });
}
