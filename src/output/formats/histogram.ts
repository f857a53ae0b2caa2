// Counts the values of a fused array, for a format that stores histograms.

import { promisify } from "node:util";
import { inflate as inflateWithCallback } from "node:zlib";
import { asVoxels, DATA_TYPES, type DataType, type Voxels } from "../../base/data-type.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { boxOfSize } from "../../geometry/box.js";
import { cellBox, cellCounts } from "../../geometry/cells.js";
import { product, type Vec3, withAxis } from "../../geometry/vector.js";
import { collectGarbage, noteGarbage } from "../../runtime/garbage.js";
import { type Extent, readExtents, type StoredChunks } from "../../storage/zarr/stored-chunks.js";

const inflateOnPool = promisify(inflateWithCallback);

/** Is given the rows of a chunk that lie within the array, each with its first voxel. */
export type RowVisitor = (row: Voxels, x: number, y: number, z: number) => void;

/** Decodes the stored chunks of an array on Node's threads, and visits their rows. */
export async function visitRows(
  chunks: StoredChunks,
  atOnce: number,
  signal: AbortSignal | undefined,
  visit: RowVisitor,
): Promise<void> {
  const { size, blockSize, dataType, compression } = chunks.array;
  const chunkSize = Math.max(64, product(blockSize) * DATA_TYPES[dataType].bytes + 1);
  const visitChunk = async (cell: Vec3, extent: Extent): Promise<void> => {
    const stored = new Uint8Array(extent.length);
    // They are counted before they exist, so that the heap's growth is not taken for a reason for a full collection.
    noteGarbage(stored.length + chunkSize);
    await readExtents([extent], stored);
    const plain = compression.useZlib ? await inflateOnPool(stored, { chunkSize }) : stored;
    const [voxels, box] = [asVoxels(plain, dataType), cellBox(cell, blockSize, size)];
    for (let z = 0; z < box.size[2]; z++) {
      for (let y = 0, at = z * blockSize[0] * blockSize[1]; y < box.size[1]; y++, at += blockSize[0])
        visit(voxels.subarray(at, at + box.size[0]), box.min[0], box.min[1] + y, box.min[2] + z);
    }
  };
  const pending: (readonly [Vec3, Extent])[] = [];
  // Buffers that are in use during a collection grow old, and then take a full one. So it waits for the whole batch.
  const visitPending = async (): Promise<void> => {
    await mapConcurrent(pending.splice(0), ([cell, extent]) => visitChunk(cell, extent));
    await collectGarbage();
  };
  for await (const { first, extents } of chunks.locate(boxOfSize(cellCounts(size, blockSize)))) {
    for (const [i, extent] of extents.entries()) {
      signal?.throwIfAborted();
      if (extent && pending.push([withAxis(first, 0, first[0] + i), extent]) === atOnce) await visitPending();
    }
  }
  await visitPending();
}

export const HISTOGRAM_BINS = 1024;

export interface Histogram {
  readonly min: number;
  readonly max: number;
  /** The bins divide the range evenly, and the last one includes its end. */
  readonly counts: Float64Array;
}

/** Counts how often each value of 8 or 16 bits occurs. */
class ValueCounter {
  readonly #totals: Float64Array;
  /** Small integers count twice as fast, and with two tables, equal neighbours do not wait for each other. */
  readonly #recent: readonly Int32Array[];
  #recentVoxels = 0;

  constructor(values: number) {
    this.#totals = new Float64Array(values);
    this.#recent = [new Int32Array(values), new Int32Array(values)];
  }

  add(row: Voxels): void {
    const [[even, odd], { length }] = [this.#recent, row];
    for (let i = 1; i < length; i += 2) {
      even[row[i - 1]]++;
      odd[row[i]]++;
    }
    if (length % 2 === 1) even[row[length - 1]]++;
    this.#recentVoxels += length;
    if (this.#recentVoxels > 2 ** 29) this.totals();
  }

  totals(): Float64Array {
    for (const table of this.#recent) {
      for (let value = 0; value < table.length; value++) this.#totals[value] += table[value];
      table.fill(0);
    }
    this.#recentVoxels = 0;
    return this.#totals;
  }
}

/** `eachRow` goes through the stored rows of an array of so many voxels. The others are 0. Wide types take two passes. */
export async function histogramOf(
  dataType: DataType,
  voxels: number,
  eachRow: (visit: RowVisitor) => Promise<void>,
): Promise<Histogram> {
  const counter = DATA_TYPES[dataType].bytes <= 2 ? new ValueCounter(DATA_TYPES[dataType].max + 1) : undefined;
  let [min, max, zeros] = [Infinity, -Infinity, voxels];
  const include = (value: number): void => {
    if (value < min && value > -Infinity) min = value;
    if (value > max && value < Infinity) max = value;
  };
  await eachRow((row) => {
    zeros -= row.length;
    if (counter) counter.add(row);
    else for (let i = 0; i < row.length; i++) include(row[i]);
  });
  const table = counter?.totals();
  for (let value = 0; table && value < table.length; value++) if (table[value] > 0) include(value);
  if (zeros > 0 || min > max) include(0);
  if (dataType === "uint8") [min, max] = [0, 255];
  if (max === min) max = min + 1;
  const [counts, scale] = [new Float64Array(HISTOGRAM_BINS), HISTOGRAM_BINS / (max - min)];
  const add = (value: number, count: number): void => {
    if (value >= min && value <= max) counts[Math.min(HISTOGRAM_BINS - 1, Math.floor((value - min) * scale))] += count;
  };
  add(0, zeros);
  if (table) table.forEach((count, value) => void add(value, count));
  else await eachRow((row) => row.forEach((value) => void add(value, 1)));
  return { min, max, counts };
}
