// The text files of match-intensities. That of a pair has a line for each view, as time point and setup, and then one
// for each pair of cells: their indices, the voxels that they share, and values of the first, each followed by the second's.

import { FuseError } from "../../base/errors.js";
import { MIB, quote } from "../../base/format.js";
import type { Vec3 } from "../../geometry/vector.js";
import type { ViewEntry } from "../../loader/catalog/catalog.js";
import type { CellMatch } from "../../registration/images/protocol.js";
import { parseDecimal, readText } from "../../storage/io/text.js";
import { replaceFile } from "../../storage/io/write.js";
import { joinLocation } from "../../storage/store/location.js";

const [SIZE_FILE, MAX_BYTES] = ["coefficients-size.txt", 256 * MIB];
/** Its groups are the time point and setup of each view. */
export const PAIR_FILE = /^t(\d+)_s(\d+)--t(\d+)_s(\d+)\.txt$/;

function saveRows(file: string, rows: readonly (readonly number[])[]): Promise<void> {
  return replaceFile(file, rows.map((row) => `${row.join(" ")} \n`).join(""));
}

async function readRows(
  file: string,
  isValid: (row: readonly number[], index: number) => boolean,
): Promise<number[][] | undefined> {
  const lines = (await readText(file, MAX_BYTES))?.split(/[\r\n]+/).filter((line) => line.trim() !== "");
  return lines?.map((line, index) => {
    const row = line
      .trim()
      .split(/\s+/)
      .map((field) => parseDecimal(field) ?? Number.NaN);
    if (row.every(Number.isFinite) && isValid(row, index)) return row;
    throw new FuseError(
      "BAD_INPUT",
      `${file}: the line ${quote(line)} is not as match-intensities writes it. Run that again.`,
    );
  });
}

export function saveCellCounts(folder: string, cells: Vec3): Promise<void> {
  return saveRows(joinLocation(folder, SIZE_FILE), [cells]);
}

export async function readCellCounts(folder: string): Promise<readonly number[] | undefined> {
  return (await readRows(joinLocation(folder, SIZE_FILE), ({ length }) => length === 3))?.[0];
}

export function saveCellMatches(
  folder: string,
  views: readonly ViewEntry[],
  matches: readonly CellMatch[],
): Promise<void> {
  const name = `${views.map(({ timepoint, setup }) => `t${timepoint}_s${setup.id}`).join("--")}.txt`;
  return saveRows(joinLocation(folder, name), [
    ...views.map(({ timepoint, setup }) => [timepoint, setup.id]),
    ...matches.map(({ first, second, voxels, values }) => [first, second, voxels, ...values]),
  ]);
}

export async function readCellMatches(file: string, cells: number): Promise<CellMatch[]> {
  const isCell = (index: number): boolean => Number.isInteger(index) && index >= 0 && index < cells;
  const rows = await readRows(file, (row, index) =>
    index < 2 ? row.length === 2 : row.length % 2 === 1 && isCell(row[0]) && isCell(row[1]) && row[2] >= 0,
  );
  return (rows ?? []).slice(2).map(([first, second, voxels, ...values]) => ({ first, second, voxels, values }));
}
