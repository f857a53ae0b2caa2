import { cellBox } from "../../geometry/cells.js";
import type { Vec3 } from "../../geometry/vector.js";
import { product } from "../../geometry/vector.js";
import type { ArrayAddress, StoredArray } from "../array/chunked-array.js";
import { checkExtent } from "../array/chunked-array.js";
import { storedBytesOf } from "../array/stored-types.js";
import { cutFromChunk, stridesInCOrder, volumeOf } from "../array/volume.js";
import type { Scratch } from "../bytes/scratch.js";
import { kindAt } from "../io/read.js";
import { hasLatency } from "../io/stores.js";
import { joinLocation } from "../store/location.js";
import { storedChunkReader } from "./chunks.js";
import { chunkDecoder } from "./encoding.js";
import { readZarrMetadata } from "./metadata.js";

/** Opens the x, y, z volume of one channel and time point. */
export async function openZarrArray(address: ArrayAddress): Promise<StoredArray> {
  const { path } = address;
  const metadata = await readZarrMetadata(path);
  const { file, shape, chunkShape, dataType, fillValue, encoding, mayBeNested } = metadata;
  const volume = volumeOf(file, shape, address);
  const { size } = volume;
  const chunkSize = volume.spatial(chunkShape, 1);
  const voxelBytes = storedBytesOf(dataType);
  const chunkVoxels = chunkShape.reduce((a, b) => a * b);
  checkExtent(file, size, chunkVoxels, dataType);
  const decoder = chunkDecoder(encoding, chunkVoxels * voxelBytes);
  const read = storedChunkReader(path, metadata, decoder.maxStoredBytes);
  const storedStrides = stridesInCOrder(encoding.order.map((dimension) => chunkShape[dimension]));
  const strides = chunkShape.map((_, dimension) => storedStrides[encoding.order.indexOf(dimension)] * voxelBytes);
  const loadBytes = decoder.workBytes + product(chunkSize) * voxelBytes;
  const wasMisread =
    encoding.wasMisread || (mayBeNested && !hasLatency(path) && (await kindAt(joinLocation(path, "0"))) === "folder");
  return {
    layout: {
      size,
      chunkSize,
      dataType,
      bigEndian: encoding.bigEndian,
      fillValue,
      loadBytes,
      ...(wasMisread && { wasMisread }),
    },
    async readChunk(cell: Vec3, scratch: Scratch): Promise<Uint8Array | undefined> {
      const chunk = await read(volume.coordinatesOf(cell, chunkShape), scratch);
      if (!chunk) return undefined;
      const bytes = await decoder.decode(chunk.file, chunk.bytes, scratch);
      const source = { bytes, start: volume.startIn(chunkShape, strides), strides: volume.spatial(strides, 0) };
      return cutFromChunk(source, chunkSize, cellBox(cell, chunkSize, size).size, voxelBytes, scratch);
    },
  };
}
