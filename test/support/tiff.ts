import { createHash } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { deflateSync } from "node:zlib";
import { afterAll } from "vitest";
import { asVoxels, DATA_TYPES, type DataType, type Voxels } from "../../src/base/data-type.js";
import { boxOfSize } from "../../src/geometry/box.js";
import { cellBox, cellCounts, rasterOrder } from "../../src/geometry/cells.js";
import { product, type Vec3 } from "../../src/geometry/vector.js";
import type { ChunkedArray } from "../../src/storage/array/chunked-array.js";
import { Scratch } from "../../src/storage/bytes/scratch.js";

export const FIXTURES = resolve("fixtures/tiff");
export const CORPUS = resolve("../shared/corpus");

interface Expected {
  readonly dataType: DataType;
  readonly size: Vec3;
  /** By time point, then channel. */
  readonly digests: string[][];
}

export const EXPECTED: Record<string, Expected> = JSON.parse(readFileSync(join(FIXTURES, "expected.json"), "utf8"));

/** A folder that is removed after the tests of the calling file, and a function that writes a new file into it. */
export function temporaryFiles(): { folder: string; save(content: Uint8Array | string, name?: string): string } {
  const folder = mkdtempSync(join(tmpdir(), "volfuse-tiles-"));
  let count = 0;
  afterAll(() => rmSync(folder, { recursive: true }));
  return {
    folder,
    save(content, name = `file${count++}`) {
      writeFileSync(join(folder, name), content);
      return join(folder, name);
    },
  };
}

/** All voxels of an array. Throws if a chunk has the wrong length, or borrows more than `loadBytes`. */
export async function readVoxels(array: ChunkedArray): Promise<Voxels> {
  const { size, chunkSize, dataType, loadBytes } = array.layout;
  const { bytes } = DATA_TYPES[dataType];
  const all = new Uint8Array(product(size) * bytes);
  let borrowed = 0;
  const scratch = new (class extends Scratch {
    override take(length: number): Uint8Array {
      borrowed += length;
      return super.take(length).fill(0xa5);
    }
  })();
  for (const cell of rasterOrder(boxOfSize(cellCounts(size, chunkSize)))) {
    scratch.reset();
    borrowed = 0;
    const box = cellBox(cell, chunkSize, size);
    const chunk = await array.readChunk(cell, scratch);
    if (chunk?.length !== product(box.size) * bytes) throw new Error(`chunk ${cell} has ${chunk?.length} bytes`);
    if (borrowed > loadBytes) throw new Error(`chunk ${cell} borrows ${borrowed} of ${loadBytes} bytes`);
    let from = 0;
    for (const [x, y, z] of rasterOrder({ min: box.min, size: [1, box.size[1], box.size[2]] })) {
      all.set(chunk.subarray(from, from + box.size[0] * bytes), ((z * size[1] + y) * size[0] + x) * bytes);
      from += box.size[0] * bytes;
    }
  }
  return asVoxels(all, dataType);
}

export function digestOf(voxels: Voxels): string {
  return createHash("sha256").update(voxels).digest("hex").slice(0, 16);
}

export function sumOf(voxels: Voxels): number {
  return (voxels as Uint8Array).reduce((sum, value) => sum + value, 0);
}

/** Integers below a bound, the same for the same seed. */
export function seededRandom(seed: number): (bound: number) => number {
  let state = seed;
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}

export type Tags = Record<number, readonly number[] | string>;

export interface PageSpec {
  readonly width: number;
  readonly height: number;
  readonly segments: readonly Uint8Array[];
  /** Added to those of a uint16 image, or replacing them. */
  readonly tags?: Tags;
}

/** A little-endian classic TIFF, which may say anything. Each directory comes before its pixels, as ImageJ's first does. */
export function buildTiff(pages: readonly PageSpec[], lastNext = 0): Buffer {
  const parts: Uint8Array[] = [Uint8Array.of(0x49, 0x49, 42, 0, 8, 0, 0, 0)];
  const encode = (value: Tags[number]): Buffer =>
    typeof value === "string" ? Buffer.from(`${value}\0`) : Buffer.from(Uint32Array.from(value).buffer);
  let position = 8;
  for (const [index, { width, height, segments, tags = {} }] of pages.entries()) {
    const offsets = segments.map(() => 0);
    const [offsetTag, countTag] = tags[322] ? [324, 325] : [273, 279];
    const counts = segments.map((segment) => segment.length);
    const own: Tags = { 256: [width], 257: [height], 258: [16], [offsetTag]: offsets, [countTag]: counts };
    const entries = Object.entries({ ...own, ...tags });
    const table = Buffer.alloc(6 + 12 * entries.length);
    let valueAt = position + table.length;
    position = entries.reduce((end, [, value]) => end + encode(value).length, valueAt);
    for (const [i, count] of counts.entries()) {
      offsets[i] = position;
      position += count;
    }
    table.writeUInt16LE(entries.length);
    table.writeUInt32LE(index + 1 < pages.length ? position : lastNext, table.length - 4);
    parts.push(table);
    for (const [i, [tag, value]] of entries.entries()) {
      const [bytes, at, isText] = [encode(value), 2 + 12 * i, typeof value === "string"];
      table.writeUInt16LE(Number(tag), at);
      table.writeUInt16LE(isText ? 2 : 4, at + 2);
      table.writeUInt32LE(isText ? bytes.length : value.length, at + 4);
      if (bytes.length <= 4) table.set(bytes, at + 8);
      else table.writeUInt32LE(valueAt, at + 8);
      parts.push(bytes);
      valueAt += bytes.length;
    }
    parts.push(...segments);
  }
  return Buffer.concat(parts);
}

/** Cuts a plane into strips of `rows` rows or, given `tileWidth`, into tiles. */
export function pageOf(plane: Uint16Array, width: number, rows: number, deflate = false, tileWidth?: number): PageSpec {
  const [height, across] = [plane.length / width, tileWidth ?? width];
  const segments: Uint8Array[] = [];
  for (let top = 0; top < height; top += rows) {
    for (let left = 0; left < width; left += across) {
      const segment = new Uint16Array(across * (tileWidth ? rows : Math.min(rows, height - top)));
      for (let y = top; y < Math.min(top + rows, height); y++) {
        segment.set(plane.subarray(y * width + left, y * width + Math.min(left + across, width)), (y - top) * across);
      }
      segments.push(deflate ? deflateSync(segment, { level: 1 }) : new Uint8Array(segment.buffer));
    }
  }
  const shape: Tags = tileWidth ? { 322: [tileWidth], 323: [rows] } : { 278: [rows] };
  return { width, height, segments, tags: { ...shape, 259: [deflate ? 8 : 1] } };
}
