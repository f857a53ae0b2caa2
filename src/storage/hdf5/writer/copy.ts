import { deflateSync } from "node:zlib";
import { DATA_TYPES, swapBytes } from "../../../base/data-type.js";
import { boxOfSize } from "../../../geometry/box.js";
import { cellBox, cellCounts, cellIndex, cellsUnder, rasterOrder } from "../../../geometry/cells.js";
import { product, type Vec3 } from "../../../geometry/vector.js";
import { collectGarbage, noteGarbage } from "../../../runtime/garbage.js";
import { type ChunkedArray, reshape } from "../../array/chunked-array.js";
import { Scratch } from "../../bytes/scratch.js";
import type { Sink } from "../../bytes/sink.js";
import type { StoredChunks } from "../../zarr/stored-chunks.js";
import type { Hdf5Writer, VolumeLayout, VolumeWriter } from "./file.js";
import type { Attributes } from "./messages.js";

export interface Hdf5Target {
  readonly hdf5: Hdf5Writer;
  readonly file: Sink;
  readonly signal?: AbortSignal;
  /** It is called after each chunk with the share of the volume that is copied. */
  readonly onChunk?: (fraction: number) => void;
}

/** Copies the chunks of an array of ours, which must be little-endian, and raw or zlib streams. */
export async function copyShards(
  { file, signal, onChunk }: Omit<Hdf5Target, "hdf5">,
  chunks: StoredChunks,
  index: Pick<VolumeWriter, "add">,
): Promise<void> {
  const counts = cellCounts(chunks.array.size, chunks.array.blockSize);
  let start = file.position;
  for await (const { cell, bytes, endsChunk } of chunks.copy(boxOfSize(counts))) {
    signal?.throwIfAborted();
    file.write(bytes);
    if (!endsChunk) continue;
    index.add(cell, start);
    start = file.position;
    onChunk?.(cellIndex(cell, counts) / product(counts));
  }
}

/** Adds an array of ours by copying its chunks. A larger `size` shows their padding. */
export async function addShards(
  target: Hdf5Target,
  path: string,
  chunks: StoredChunks,
  attributes?: Attributes,
  size: Vec3 = chunks.array.size,
): Promise<void> {
  const { blockSize, dataType, compression } = chunks.array;
  const deflateLevel = compression.useZlib ? compression.level : undefined;
  const volume = target.hdf5.beginVolume(path, { size, chunkSize: blockSize, dataType, deflateLevel, attributes });
  await copyShards(target, chunks, volume);
  volume.end();
}

/** Adds any array whose absent chunks are zeros, by decoding each chunk and compressing it again on this thread. */
export async function addArray(
  { hdf5, file, signal }: Hdf5Target,
  path: string,
  array: ChunkedArray,
  { deflateLevel, attributes }: Pick<VolumeLayout, "deflateLevel" | "attributes">,
): Promise<void> {
  const { size, chunkSize, dataType, bigEndian } = array.layout;
  const volume = hdf5.beginVolume(path, { size, chunkSize, dataType, deflateLevel, attributes });
  const scratch = new Scratch();
  for (const cell of rasterOrder(cellsUnder(boxOfSize(size), chunkSize))) {
    signal?.throwIfAborted();
    scratch.reset();
    const cut = await array.readChunk(cell, scratch);
    if (!cut) continue;
    if (bigEndian) swapBytes(cut, dataType);
    const whole = reshape(cut, cellBox(cell, chunkSize, size).size, chunkSize, DATA_TYPES[dataType].bytes, scratch);
    const start = file.position;
    file.write(deflateLevel === undefined ? whole : deflateSync(whole, { level: deflateLevel }));
    volume.add(cell, start);
    noteGarbage(whole.length);
    await collectGarbage();
  }
  volume.end();
}
