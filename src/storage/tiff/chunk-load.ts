// Reads one chunk. The tables of strips and tiles stay in the file, and each chunk reads the entries that it needs:
// those of one stack can take megabytes.

import { DATA_TYPES } from "../../base/data-type.js";
import { isOutOfMemory, messageOf, toFuseError } from "../../base/errors.js";
import type { Box } from "../../geometry/box.js";
import { product, type Vec3 } from "../../geometry/vector.js";
import type { Scratch } from "../bytes/scratch.js";
import { corrupt } from "../store/read-errors.js";
import type { Reader } from "../store/store.js";
import type { Chunking } from "./chunking.js";
import { COMPRESSIONS, type Compression } from "./compression.js";
import type { Directory, TiffHeader } from "./directory.js";
import {
  maxSegmentBytes,
  nameOfSegment,
  neededBytes,
  type PageFormat,
  readSegments,
  rowBytesOf,
  type Segments,
  segmentBytesOf,
  segmentGrid,
  stripHeightOf,
} from "./page.js";
import { asWords, copySample, restoreRows, type Target } from "./samples.js";

/** The most that is read and dropped between two segments, to save a system call. */
const MAX_GAP_BYTES = 64;

export class ChunkLoad {
  readonly voxels: Uint8Array;
  /** The format of the page that is being read. */
  #format: PageFormat;
  readonly #box: Box;
  readonly #scratch: Scratch;
  /** The sample's place among the interleaved ones, and which set of segments has it. */
  readonly #lane: number;
  readonly #layer: number;
  #rows: Uint8Array;
  readonly #spareRow: Uint8Array;
  #stored: Uint8Array;
  /** The range of which file `#stored` holds. */
  #storedOf: TiffHeader | undefined;
  #storedFrom = 0;
  #storedTo = 0;

  constructor(format: PageFormat, sample: number, box: Box, sizes: Chunking, scratch: Scratch) {
    this.voxels = scratch.take(product(box.size) * DATA_TYPES[format.dataType].bytes);
    this.#format = format;
    this.#box = box;
    this.#scratch = scratch;
    this.#lane = sample % format.interleaved;
    this.#layer = Math.floor(sample / format.interleaved);
    this.#rows = scratch.take(sizes.rowsBytes);
    this.#stored = scratch.take(sizes.storedBytes);
    this.#spareRow = scratch.take(sizes.spareRowBytes);
  }

  /** The part of plane z of the chunk that lies in a rectangle of the page. */
  #target(z: number, left: number, top: number, right: number, bottom: number): Target {
    const { min, size } = this.#box;
    const [x, y] = [Math.max(0, left - min[0]), Math.max(0, top - min[1])];
    const [width, height] = [Math.min(size[0], right - min[0]) - x, Math.min(size[1], bottom - min[1]) - y];
    const start = (z * size[1] + y) * size[0] + x;
    return { words: asWords(this.voxels, this.#format), start, stride: size[0], width, height };
  }

  /** Reads from uncompressed rows, whose first pixel is at `position` in the file and at (left, top) in the page. */
  async #readRows(reader: Reader, position: number, left: number, top: number, target: Target): Promise<void> {
    const format = this.#format;
    const { min } = this.#box;
    const [rowBytes, pitch] = [rowBytesOf(format, target.width), rowBytesOf(format, format.segmentWidth)];
    const from = position + Math.max(0, min[1] - top) * pitch + rowBytesOf(format, Math.max(0, min[0] - left));
    const inPlace = this.#rows.length === 0;
    const buffer = inPlace ? this.voxels.subarray(target.start * target.words.BYTES_PER_ELEMENT) : this.#rows;
    const rows = buffer.subarray(0, rowBytes * target.height);
    const pieceBytes = rowBytes === pitch ? rows.length : rowBytes;
    for (let i = 0; i * pieceBytes < rows.length; i++) {
      await reader.read(from + i * pitch, rows.subarray(i * pieceBytes, (i + 1) * pieceBytes));
    }
    restoreRows(rows, rowBytes, format, this.#spareRow);
    if (!inPlace) copySample(rows, rowBytes, format, this.#lane, target);
  }

  /** The compressed bytes of a segment. Those that follow it in the file come in the same read. */
  async #fetch(file: TiffHeader, { offsets, byteCounts }: Segments, i: number): Promise<Uint8Array> {
    const [from, to] = [offsets[i], offsets[i] + byteCounts[i]];
    if (byteCounts[i] > this.#stored.length) throw corrupt(file.path, "it has changed since it was opened");
    if (file !== this.#storedOf || from < this.#storedFrom || to > this.#storedTo) {
      let end = to;
      for (let next = i + 1; offsets[next] >= end && offsets[next] <= end + MAX_GAP_BYTES; next++) {
        if (offsets[next] + byteCounts[next] - from > this.#stored.length) break;
        end = offsets[next] + byteCounts[next];
      }
      await file.reader.read(from, this.#stored.subarray(0, end - from));
      [this.#storedOf, this.#storedFrom, this.#storedTo] = [file, from, end];
    }
    return this.#stored.subarray(from - this.#storedFrom, to - this.#storedFrom);
  }

  /** Decodes a whole segment, whose first row is `top` in the page. */
  async #decode(
    page: Directory,
    codec: Compression,
    stored: Uint8Array,
    [segment, top, z]: Vec3,
    target: Target,
  ): Promise<void> {
    const format = this.#format;
    const needed = neededBytes(format, segment);
    let plain: Uint8Array;
    try {
      plain = await codec.decode(stored, this.#rows, page);
      if (plain.length < needed) throw new Error(`it gives ${plain.length} of ${needed} bytes`);
    } catch (error) {
      if (isOutOfMemory(error)) throw toFuseError(error);
      const where = `${nameOfSegment(format, segment)} of plane ${this.#box.min[2] + z}`;
      throw corrupt(page.file.path, `${where} does not decode (${messageOf(error)})`, error);
    }
    const rowBytes = rowBytesOf(format, format.segmentWidth);
    const skipped = Math.max(0, this.#box.min[1] - top);
    const rows = plain.subarray(rowBytes * skipped, rowBytes * (skipped + target.height));
    restoreRows(rows, rowBytes, format, this.#spareRow);
    copySample(rows, rowBytes, format, this.#lane, target);
  }

  #clear({ words, start, stride, width, height }: Target): void {
    for (let y = 0; y < height; y++) words.fill(0, start + y * stride, start + y * stride + width);
  }

  /** Fills plane z of the chunk with zeros. */
  clearPlane(z: number): void {
    this.#clear(this.#target(z, 0, 0, this.#format.width, this.#format.height));
  }

  /** Takes on the height of a page's strips. In a stack of many files, they may be taller than any seen before. */
  #adoptStrips(directory: Directory): PageFormat {
    const segmentHeight = this.#format.tiled
      ? this.#format.segmentHeight
      : stripHeightOf(directory, this.#format.height);
    if (segmentHeight === this.#format.segmentHeight) return this.#format;
    this.#format = { ...this.#format, segmentHeight };
    if (COMPRESSIONS[this.#format.compression] && this.#rows.length < segmentBytesOf(this.#format)) {
      this.#rows = this.#scratch.take(segmentBytesOf(this.#format));
      this.#stored = this.#scratch.take(maxSegmentBytes(this.#format));
      this.#storedOf = undefined;
    }
    return this.#format;
  }

  /** Fills plane z of the chunk from a page whose pixels are in one run. */
  readRun(z: number, reader: Reader, pixelsAt: number): Promise<void> {
    const { width, height } = this.#format;
    const position = pixelsAt + this.#layer * height * rowBytesOf(this.#format, width);
    return this.#readRows(reader, position, 0, 0, this.#target(z, 0, 0, width, height));
  }

  /** Fills plane z of the chunk from the segments of a page. */
  async readPage(z: number, directory: Directory): Promise<void> {
    const format = this.#adoptStrips(directory);
    const { segmentWidth, segmentHeight } = format;
    const { min, size } = this.#box;
    const { file } = directory;
    const codec = COMPRESSIONS[format.compression];
    const [across, down] = segmentGrid(format);
    const [firstColumn, firstRow] = [Math.floor(min[0] / segmentWidth), Math.floor(min[1] / segmentHeight)];
    const columns = Math.ceil((min[0] + size[0]) / segmentWidth) - firstColumn;
    const endRow = Math.ceil((min[1] + size[1]) / segmentHeight);
    // Whole rows of segments follow one another in the tables.
    const rowsAtOnce = columns === across ? endRow - firstRow : 1;
    for (let row = firstRow; row < endRow; row += rowsAtOnce) {
      const first = (this.#layer * down + row) * across + firstColumn;
      const segments = await readSegments(directory, format, first, rowsAtOnce * columns);
      for (let i = 0; i < segments.offsets.length; i++) {
        const left = (firstColumn + (i % columns)) * segmentWidth;
        const top = (row + Math.floor(i / columns)) * segmentHeight;
        const target = this.#target(z, left, top, left + segmentWidth, top + segmentHeight);
        if (segments.offsets[i] === 0) this.#clear(target);
        else if (codec)
          await this.#decode(directory, codec, await this.#fetch(file, segments, i), [first + i, top, z], target);
        else await this.#readRows(file.reader, segments.offsets[i], left, top, target);
      }
    }
  }
}
