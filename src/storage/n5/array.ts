import { asBuffer } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { formatVector, quote } from "../../base/format.js";
import { cellBox } from "../../geometry/cells.js";
import { product, type Vec3 } from "../../geometry/vector.js";
import { type ArrayAddress, checkExtent, missingArray, type StoredArray } from "../array/chunked-array.js";
import { storedBytesOf, storedTypeOf } from "../array/stored-types.js";
import { cutFromChunk, stridesInCOrder, volumeOf } from "../array/volume.js";
import type { Scratch } from "../bytes/scratch.js";
import { maxEncodedBytes } from "../codecs/codec.js";
import { CODECS, type CodecName, decodeExactly } from "../codecs/registry.js";
import { badField, field, type JsonObject, positiveIntegers, readJson } from "../io/json.js";
import { readAll } from "../io/read.js";
import { joinLocation } from "../store/location.js";
import { corrupt } from "../store/read-errors.js";

const COMPRESSIONS: readonly CodecName[] = ["raw", "gzip", "zstd", "blosc", "lz4", "xz", "bzip2"];

/** Before version 2 a compression was a name, under a key of its own. */
export function codecOf(path: string, { compression, compressionType }: JsonObject): CodecName {
  const type = field(compression, "type") ?? compression ?? compressionType;
  if (typeof type !== "string") throw badField(path, "compression.type", "a name", type);
  const name = COMPRESSIONS.find((known) => known === type.toLowerCase());
  if (name) return name;
  const advice = `Save the data again with one of ${COMPRESSIONS.join(", ")}.`;
  throw new FuseError("UNSUPPORTED", `${path}: the N5 compression ${quote(type)} is not supported. ${advice}`);
}

/** A block's header states its own size: at the edge it may be cut to the array or not. */
export function readHeader(
  path: string,
  file: Uint8Array,
  blockSize: readonly number[],
): { size: number[]; length: number } {
  const bytes = asBuffer(file);
  const rank = blockSize.length;
  const mode = bytes.length >= 2 ? bytes.readUInt16BE(0) : 0;
  const length = 4 + 4 * rank + (mode === 1 ? 4 : 0);
  if (bytes.length < length) throw corrupt(path, `it has ${bytes.length} bytes, too few for an N5 block`);
  if (mode > 1 || bytes.readUInt16BE(2) !== rank) throw corrupt(path, `it is not an N5 block of ${rank} dimensions`);
  const size = blockSize.map((_, axis) => bytes.readUInt32BE(4 + 4 * axis));
  if (size.some((extent, axis) => extent < 1 || extent > blockSize[axis])) {
    throw corrupt(
      path,
      `it claims ${formatVector(size)} voxels, in an array with blocks of ${formatVector(blockSize)}`,
    );
  }
  return { size, length };
}

/** N5 lists the fastest dimension first, so by default x, y, z, channel and time. */
export async function openN5Array(address: ArrayAddress): Promise<StoredArray> {
  const { path } = address;
  const file = joinLocation(path, "attributes.json");
  const attributes = await readJson(file);
  if (!attributes) throw missingArray(path);
  const dimensions = positiveIntegers(file, "dimensions", attributes.dimensions);
  if (dimensions.length < 1 || dimensions.length > 5) {
    throw badField(file, "dimensions", "1 to 5 positive integers", dimensions);
  }
  const blockSize = positiveIntegers(file, "blockSize", attributes.blockSize, dimensions.length);
  // Label multisets claim to be uint8.
  const dataType = storedTypeOf(file, attributes.isLabelMultiset ? "label multiset" : attributes.dataType);
  const codec = codecOf(file, attributes);
  const volume = volumeOf(file, dimensions.toReversed(), address);
  const { size } = volume;
  const chunkShape = blockSize.toReversed();
  const chunkSize = volume.spatial(chunkShape, 1);
  const voxelBytes = storedBytesOf(dataType);
  const storedBytes = chunkShape.reduce((a, b) => a * b, voxelBytes);
  checkExtent(file, size, storedBytes / voxelBytes, dataType);

  const isEven =
    dimensions.length <= 3 && !address.axes && size[0] % chunkSize[0] === 0 && size[1] % chunkSize[1] === 0;
  const loadBytes = CODECS[codec].decodeBytes(storedBytes) + (isEven ? 0 : product(chunkSize) * voxelBytes);
  return {
    layout: { size, chunkSize, dataType, bigEndian: true, fillValue: 0, loadBytes },
    async readChunk(cell: Vec3, scratch: Scratch): Promise<Uint8Array | undefined> {
      const blockPath = joinLocation(path, volume.coordinatesOf(cell, chunkShape).reverse().join("/"));
      const bytes = await readAll(blockPath, maxEncodedBytes(storedBytes), scratch);
      if (!bytes) return undefined;
      const header = readHeader(blockPath, bytes, blockSize);
      const shape = header.size.toReversed();
      const plainBytes = shape.reduce((a, b) => a * b, voxelBytes);
      const plain = await decodeExactly(codec, blockPath, bytes.subarray(header.length), plainBytes, scratch);
      if (!volume.startsWithin(chunkShape, shape)) return undefined;
      const strides = stridesInCOrder(shape, voxelBytes);
      const source = { bytes: plain, start: volume.startIn(chunkShape, strides), strides: volume.spatial(strides, 0) };
      return cutFromChunk(source, volume.spatial(shape, 1), cellBox(cell, chunkSize, size).size, voxelBytes, scratch);
    },
  };
}
