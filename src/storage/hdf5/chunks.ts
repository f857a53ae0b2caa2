// Reads a box of a dataset from the stored chunks under it.
import { isOutOfMemory, messageOf } from "../../base/errors.js";
import { formatVector, KIB } from "../../base/format.js";
import { type Box, intersect } from "../../geometry/box.js";
import { cellBox, cellCounts, cellsUnder, rasterOrder } from "../../geometry/cells.js";
import { AXES, type Axis, ONE, perAxis, product, type Vec3, withAxis, ZERO } from "../../geometry/vector.js";
import { copyVoxels, denseStrides, type Strided, stridesInCOrder, type Volume } from "../array/volume.js";
import type { Scratch } from "../bytes/scratch.js";
import { maxEncodedBytes } from "../codecs/codec.js";
import { corrupt } from "../store/read-errors.js";
import type { Reader } from "../store/store.js";
import type { StoredChunk } from "./chunk-index.js";
import type { Dataset } from "./dataset.js";

/** Small chunks that follow one another in the file come in one read of up to this size. */
export const RUN_BYTES = 512 * KIB;
/** A node of the index often lies between two chunks. */
const MAX_GAP_BYTES = 4 * KIB;

interface Located extends StoredChunk {
  readonly coordinates: readonly number[];
  readonly origin: Vec3;
  /** The part of the chunk that is wanted. */
  readonly part: Box;
}

export function chunkBytesOf({ chunkShape, type }: Dataset): number {
  return chunkShape.reduce((a, b) => a * b, type.bytes);
}

/** Whether only the rows that are wanted are read from a chunk, so that it may have any size. */
export function isReadInRows(dataset: Dataset): boolean {
  return dataset.filters.length === 0 && chunkBytesOf(dataset) > RUN_BYTES;
}

/** The bytes from a voxel of a stored chunk to the next. An axis that the dataset lacks counts as the slowest. */
export function stridesOf(dataset: Dataset, volume: Volume): Vec3 {
  return volume.spatial(stridesInCOrder(dataset.chunkShape, dataset.type.bytes), chunkBytesOf(dataset));
}

/** Returns the axes, fastest first. */
export function axesByStride(strides: Vec3): Axis[] {
  return AXES.toSorted((a, b) => strides[a] - strides[b]);
}

function offsetOf(voxel: Vec3, origin: Vec3, strides: Vec3): number {
  return voxel.reduce((sum, value, axis) => sum + (value - origin[axis]) * strides[axis], 0);
}

class BoxLoad {
  readonly voxels: Uint8Array;
  readonly #dataset: Dataset;
  readonly #box: Box;
  readonly #scratch: Scratch;
  readonly #chunkBytes: number;
  readonly #chunkStart: number;
  readonly #chunkStrides: Vec3;

  constructor(dataset: Dataset, volume: Volume, box: Box, scratch: Scratch) {
    const strides = stridesInCOrder(dataset.chunkShape, dataset.type.bytes);
    this.voxels = scratch.take(product(box.size) * dataset.type.bytes);
    this.#dataset = dataset;
    this.#box = box;
    this.#scratch = scratch;
    this.#chunkBytes = chunkBytesOf(dataset);
    this.#chunkStart = volume.startIn(dataset.chunkShape, strides);
    this.#chunkStrides = stridesOf(dataset, volume);
  }

  #sourceStart({ part, origin }: Located): number {
    return this.#chunkStart + offsetOf(part.min, origin, this.#chunkStrides);
  }

  #target({ part }: Located): Strided {
    const strides = denseStrides(this.#box.size, this.#dataset.type.bytes);
    return { bytes: this.voxels, start: offsetOf(part.min, this.#box.min, strides), strides };
  }

  place(chunk: Located, plain: Uint8Array): void {
    const source = { bytes: plain, start: this.#sourceStart(chunk), strides: this.#chunkStrides };
    copyVoxels(source, this.#target(chunk), chunk.part.size);
  }

  /** Reads where x is not the fastest axis, as in ilastik's z, y, x, c: a stretch of the file, then its voxels. */
  async #gatherRows(reader: Reader, chunk: Located): Promise<void> {
    const [target, strides, { size }] = [this.#target(chunk), this.#chunkStrides, chunk.part];
    const spanOf = (extent: Vec3): number => offsetOf(extent, ONE, strides) + this.#dataset.type.bytes;
    let step = ONE;
    for (const axis of axesByStride(strides)) {
      step = withAxis(step, axis, Math.min(size[axis], 1 + Math.floor((RUN_BYTES - spanOf(step)) / strides[axis])));
    }
    const buffer = this.#scratch.take(spanOf(step));
    const position = this.#dataset.file.base + chunk.address + this.#sourceStart(chunk);
    for (const cell of rasterOrder({ min: ZERO, size: cellCounts(size, step) })) {
      const piece = cellBox(cell, step, size);
      const bytes = buffer.subarray(0, spanOf(piece.size));
      await reader.read(position + offsetOf(piece.min, ZERO, strides), bytes);
      const start = target.start + offsetOf(piece.min, ZERO, target.strides);
      copyVoxels({ bytes, start: 0, strides }, { ...target, start }, piece.size);
    }
  }

  async readRows(reader: Reader, chunk: Located): Promise<void> {
    if (this.#chunkStrides[0] !== this.#dataset.type.bytes) {
      return this.#scratch.withTemporaries(() => this.#gatherRows(reader, chunk));
    }
    const { start, strides } = this.#target(chunk);
    const { size } = chunk.part;
    const [, pitch, planePitch] = this.#chunkStrides;
    const rowBytes = size[0] * strides[0];
    const rowsAtOnce = rowBytes === pitch && rowBytes === strides[1] ? size[1] : 1;
    const position = this.#dataset.file.base + chunk.address + this.#sourceStart(chunk);
    for (let z = 0; z < size[2]; z++) {
      for (let y = 0; y < size[1]; y += rowsAtOnce) {
        const to = start + z * strides[2] + y * strides[1];
        await reader.read(position + z * planePitch + y * pitch, this.voxels.subarray(to, to + rowsAtOnce * rowBytes));
      }
    }
  }

  /** `chunks` are in the order of the file. */
  async readWhole(reader: Reader, chunks: readonly Located[]): Promise<void> {
    const buffer = this.#scratch.take(chunks.reduce((most, { bytes }) => Math.max(most, bytes), RUN_BYTES));
    let [from, to] = [0, 0];
    for (const [i, chunk] of chunks.entries()) {
      if (chunk.address + chunk.bytes > to) {
        [from, to] = [chunk.address, chunk.address + chunk.bytes];
        for (let next = i + 1; chunks[next]?.address <= to + MAX_GAP_BYTES; next++) {
          const end = chunks[next].address + chunks[next].bytes;
          if (end - from > buffer.length) break;
          to = Math.max(to, end);
        }
        await reader.read(this.#dataset.file.base + from, buffer.subarray(0, to - from));
      }
      const stored = buffer.subarray(chunk.address - from, chunk.address - from + chunk.bytes);
      await this.#scratch.withTemporaries(async () => this.place(chunk, await this.#decode(chunk, stored)));
    }
  }

  async #decode({ coordinates, skipped }: Located, stored: Uint8Array): Promise<Uint8Array> {
    const { file, name, shape, chunkShape, filters, hasPlainEdges } = this.#dataset;
    const isPlain = hasPlainEdges && coordinates.some((value, i) => (value + 1) * chunkShape[i] > shape[i]);
    let bytes = stored;
    try {
      for (let i = filters.length - 1; i >= 0 && !isPlain; i--) {
        const maxBytes = i === 0 ? this.#chunkBytes : maxEncodedBytes(this.#chunkBytes);
        if (!((skipped >>> i) & 1)) bytes = await filters[i].undo(bytes, filters[i].settings, maxBytes, this.#scratch);
      }
      if (bytes.length === this.#chunkBytes) return bytes;
      throw new Error(`it gives ${bytes.length} of ${this.#chunkBytes} bytes`);
    } catch (error) {
      if (isOutOfMemory(error)) throw error;
      throw corrupt(file.path, `chunk ${coordinates} of ${name} does not decode (${messageOf(error)})`, error);
    }
  }
}

async function locate(dataset: Dataset, volume: Volume, box: Box): Promise<Located[]> {
  const { file, name, chunkShape, filters, inline } = dataset;
  const [chunkSize, plainBytes] = [volume.spatial(chunkShape, 1), chunkBytesOf(dataset)];
  const located: Located[] = [];
  for (const cell of rasterOrder(cellsUnder(box, chunkSize))) {
    const coordinates = volume.coordinatesOf(cell, chunkShape);
    const stored = await dataset.index(coordinates);
    if (!stored) continue;
    const { address, bytes, skipped } = stored;
    if (filters.length > 0 ? bytes === 0 || bytes > maxEncodedBytes(plainBytes) : bytes !== plainBytes) {
      throw corrupt(file.path, `${name} claims ${bytes} bytes for a chunk of ${formatVector(chunkSize)} voxels`);
    }
    if (!inline) file.checkRange(address, bytes, name);
    const part = intersect(box, cellBox(cell, chunkSize, volume.size)) ?? box;
    located.push({ address, bytes, skipped, coordinates, part, origin: perAxis((a) => cell[a] * chunkSize[a]) });
  }
  return located.sort((a, b) => a.address - b.address);
}

/** The values of a box as they are stored, x fastest; undefined if none of it was ever written. */
export async function readBox(
  dataset: Dataset,
  volume: Volume,
  box: Box,
  scratch: Scratch,
): Promise<Uint8Array | undefined> {
  const chunks = await locate(dataset, volume, box);
  if (chunks.length === 0) return undefined;
  const load = new BoxLoad(dataset, volume, box, scratch);
  const { voxels } = load;
  if (chunks.reduce((sum, { part }) => sum + product(part.size), 0) < product(box.size)) {
    Buffer.from(voxels.buffer, voxels.byteOffset, voxels.length).fill(dataset.fill.length > 0 ? dataset.fill : 0);
  }
  if (dataset.inline) {
    load.place(chunks[0], dataset.inline);
    return voxels;
  }
  return dataset.file.withReader(async (reader) => {
    if (isReadInRows(dataset)) for (const chunk of chunks) await load.readRows(reader, chunk);
    else await load.readWhole(reader, chunks);
    return voxels;
  });
}
