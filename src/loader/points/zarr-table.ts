// A two-dimensional Zarr array that is read as rows of numbers.
import { asVoxels, DATA_TYPES } from "../../base/data-type.js";
import { Scratch } from "../../storage/bytes/scratch.js";
import { openArray } from "../../storage/formats/array-formats.js";
import { badField, readJson } from "../../storage/io/json.js";
import { joinLocation } from "../../storage/store/location.js";
import { corrupt } from "../../storage/store/read-errors.js";
import { MAX_ROWS, tooManyRows } from "./n5-table.js";

export interface RowRange {
  readonly first: number;
  readonly count: number;
}

/** The first `columns` values of some rows, row by row; by default of all rows. */
export async function readZarrRows(path: string, columns: number, range?: RowRange): Promise<Float64Array> {
  if (range?.count === 0) return new Float64Array(0);
  const file = joinLocation(path, "zarr.json");
  const metadata = await readJson(file);
  if (!metadata) throw corrupt(file, "this table of interest points is missing");
  const { shape } = metadata;
  if (!range && Array.isArray(shape) && shape.includes(0)) return new Float64Array(0);
  const array = await openArray({ format: "zarr", path, axes: "yx" });
  const { size, chunkSize, dataType, bigEndian } = array.layout;
  const { first, count } = range ?? { first: 0, count: size[1] };
  if (count > MAX_ROWS) throw tooManyRows(file);
  if (size[0] < columns || first < 0 || count < 0 || first + count > size[1]) {
    throw badField(file, "shape", `at least [${first + count}, ${columns}]`, shape);
  }
  if (bigEndian || chunkSize[0] < columns) throw badField(file, "codecs", "whole little-endian rows", metadata.codecs);
  const [table, scratch, width] = [new Float64Array(columns * count), new Scratch(), Math.min(size[0], chunkSize[0])];
  for (let row = first; row < first + count; ) {
    const cell = Math.floor(row / chunkSize[1]);
    const [top, end] = [cell * chunkSize[1], Math.min(first + count, (cell + 1) * chunkSize[1])];
    scratch.reset();
    const bytes = await array.readChunk([0, cell, 0], scratch);
    // A writer leaves out a chunk of zeros, and only a table of one row can be all zeros.
    if (!bytes && size[1] - top > 1) throw corrupt(path, `its chunk ${cell} of interest points is missing`);
    const isAligned = bytes && bytes.byteOffset % DATA_TYPES[dataType].bytes === 0;
    const values = bytes && asVoxels(isAligned ? bytes : new Uint8Array(bytes), dataType);
    for (; row < end; row++) {
      for (let i = 0; i < columns && values; i++) table[(row - first) * columns + i] = values[(row - top) * width + i];
    }
  }
  return table;
}
