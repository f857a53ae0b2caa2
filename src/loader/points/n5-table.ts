// The two-dimensional N5 datasets in which BigStitcher keeps interest points: a few columns of 64-bit numbers.
import { FuseError } from "../../base/errors.js";
import { formatNumber } from "../../base/format.js";
import { Scratch } from "../../storage/bytes/scratch.js";
import { maxEncodedBytes } from "../../storage/codecs/codec.js";
import { decodeExactly } from "../../storage/codecs/registry.js";
import { badField, positiveIntegers, readJson } from "../../storage/io/json.js";
import { readAll } from "../../storage/io/read.js";
import { codecOf, readHeader } from "../../storage/n5/array.js";
import { joinLocation } from "../../storage/store/location.js";
import { corrupt } from "../../storage/store/read-errors.js";

export const MAX_ROWS = 2 ** 23;

const READERS: Readonly<Record<string, (bytes: DataView, at: number) => number>> = {
  uint64: (bytes, at) => bytes.getUint32(at) * 2 ** 32 + bytes.getUint32(at + 4),
  int64: (bytes, at) => bytes.getInt32(at) * 2 ** 32 + bytes.getUint32(at + 4),
  float64: (bytes, at) => bytes.getFloat64(at),
};

export function tooManyRows(path: string): FuseError {
  const problem = `it has more than the ${formatNumber(MAX_ROWS)} rows that can be read for one view`;
  return new FuseError("UNSUPPORTED", `${path}: ${problem}. Detect fewer points, or split the view.`);
}

/**
 * The first `columns` values of each row, row by row; undefined if there is no such dataset. Some writers leave out a
 * block of zeros, so one may be absent from the column `firstSparse` on.
 */
export async function readN5Table(
  path: string,
  columns: number,
  firstSparse = columns,
): Promise<Float64Array | undefined> {
  const file = joinLocation(path, "attributes.json");
  const attributes = await readJson(file);
  if (!attributes) return undefined;
  const { dimensions, dataType } = attributes;
  if (Array.isArray(dimensions) && dimensions.includes(0)) return new Float64Array(0);
  const [width, rows] = positiveIntegers(file, "dimensions", dimensions, 2);
  if (width < columns || width > 8) throw badField(file, "dimensions", `[${columns}, the number of rows]`, dimensions);
  if (rows > MAX_ROWS) throw tooManyRows(file);
  const [blockWidth, blockRows] = positiveIntegers(file, "blockSize", attributes.blockSize, 2);
  if (blockWidth * blockRows > 8 * MAX_ROWS) throw tooManyRows(file);
  const type = String(dataType);
  if (!Object.hasOwn(READERS, type)) throw badField(file, "dataType", Object.keys(READERS).join(" or "), dataType);
  const [codec, read, scratch] = [codecOf(file, attributes), READERS[type], new Scratch()];
  const table = new Float64Array(columns * rows);
  for (let top = 0; top < rows; top += blockRows) {
    for (let left = 0; left < columns; left += blockWidth) {
      const block = joinLocation(path, `${left / blockWidth}/${top / blockRows}`);
      const [across, down] = [Math.min(blockWidth, columns - left), Math.min(blockRows, rows - top)];
      scratch.reset();
      const stored = await readAll(block, maxEncodedBytes(8 * blockWidth * blockRows));
      if (!stored && left >= firstSparse) continue;
      if (!stored) throw corrupt(block, "this block of interest points is missing");
      const { size, length } = readHeader(block, stored, [blockWidth, blockRows]);
      if (size[0] < across || size[1] < down) throw corrupt(block, "it holds fewer values than its dataset states");
      const plain = await decodeExactly(codec, block, stored.subarray(length), 8 * size[0] * size[1], scratch);
      const bytes = new DataView(plain.buffer, plain.byteOffset, plain.length);
      for (let j = 0; j < down; j++) {
        for (let i = 0; i < across; i++) table[(top + j) * columns + left + i] = read(bytes, 8 * (j * size[0] + i));
      }
    }
  }
  return table;
}
