import { MIB } from "../../base/format.js";
import { cellBox } from "../../geometry/cells.js";
import { product, type Vec3 } from "../../geometry/vector.js";
import { type ArrayAddress, checkExtent, type StoredArray } from "../array/chunked-array.js";
import { storedBytesOf } from "../array/stored-types.js";
import { cutFromChunk, volumeOf } from "../array/volume.js";
import type { Scratch } from "../bytes/scratch.js";
import { CODECS } from "../codecs/registry.js";
import { chunkBytesOf, directReader, zarritaReader } from "./chunks.js";
import { readZarrMetadata } from "./metadata.js";

/** The memory of zarrita's and numcodecs' modules. They also copy a chunk several times over. */
const ZARRITA_BYTES = 16 * MIB;

/** Opens the x, y, z volume of one channel and time point. */
export async function openZarrArray(address: ArrayAddress): Promise<StoredArray> {
  const metadata = await readZarrMetadata(address.path);
  const { file, shape, chunkShape, dataType, fillValue, encoding } = metadata;
  const volume = volumeOf(file, shape, address);
  const { size } = volume;
  const chunkSize = volume.spatial(chunkShape, 1);
  const voxelBytes = storedBytesOf(dataType);
  const storedBytes = chunkBytesOf(metadata);
  checkExtent(file, size, storedBytes / voxelBytes, dataType);

  const read = encoding ? directReader(address.path, metadata, encoding) : await zarritaReader(address.path, metadata);
  const decodeBytes = encoding ? CODECS[encoding.codec].decodeBytes(storedBytes) : ZARRITA_BYTES + 7 * storedBytes;
  const loadBytes = decodeBytes + product(chunkSize) * voxelBytes;
  return {
    layout: { size, chunkSize, dataType, bigEndian: encoding?.bigEndian ?? false, fillValue, loadBytes },
    async readChunk(cell: Vec3, scratch: Scratch): Promise<Uint8Array | undefined> {
      const chunk = await read(volume.coordinatesOf(cell, chunkShape), scratch);
      if (!chunk) return undefined;
      const strides = chunk.strides.map((stride) => stride * voxelBytes);
      const source = {
        bytes: chunk.bytes,
        start: volume.startIn(chunkShape, strides),
        strides: volume.spatial(strides, 0),
      };
      return cutFromChunk(source, chunkSize, cellBox(cell, chunkSize, size).size, voxelBytes, scratch);
    },
  };
}
