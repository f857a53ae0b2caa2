// A table of tiles, as a spreadsheet saves it: a file and a position in each row.

import Papa from "papaparse";
import { FuseError } from "../../base/errors.js";
import { formatList, MIB, quote } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { roundOffNoise } from "../../base/math.js";
import { parseUnit, unitRatio } from "../../base/units.js";
import { translation } from "../../geometry/affine.js";
import { perAxis, type Vec3 } from "../../geometry/vector.js";
import { PathResolver } from "../../storage/io/path-resolver.js";
import { parseDecimal, readText } from "../../storage/io/text.js";
import type { Catalog } from "../catalog/catalog.js";
import { catalogOfList, LABEL_NAMES, type Labels, type ListedImage } from "../images/listed-images.js";
import { mapWithLatency } from "../images/map-with-latency.js";
import { withVoxelSize } from "../images/stored-image.js";
import { imageIn } from "./image-formats.js";
import { lineError } from "./tile-lines.js";

/** This allows about 250,000 rows. */
const MAX_TABLE_BYTES = 16 * MIB;
const MAX_OFFSET = 1e12;
const SEPARATORS = ["\t", ";", ","];
const COLUMN_NAMES = ["path", "x", "y", "z", ...LABEL_NAMES] as const;
type ColumnName = (typeof COLUMN_NAMES)[number];

interface Row {
  readonly line: number;
  readonly cells: readonly string[];
}

interface Column {
  readonly index: number;
  /** The unit of a position. It is absent for pixels. */
  readonly unit?: string;
}

interface TileRow {
  readonly line: number;
  readonly name: string;
  readonly position: Vec3;
  readonly labels: Labels;
}

/** The rows that are neither empty nor comments. The separator is that of the header. */
function rowsOf(path: string, text: string): Row[] {
  const plain = text
    .replace(/\r\n?/g, "\n")
    .replace(/^"?sep=."?$/im, "")
    .replaceAll("\x1a", "");
  const header = /^[ \t]*[^#\s].*$/m.exec(plain)?.[0] ?? "";
  const delimiter = SEPARATORS.reduce((best, each) =>
    header.split(each).length > header.split(best).length ? each : best,
  );
  // People type a space after the separator, which would hide the quotes around a cell.
  const tidy = plain.replace(new RegExp(`(?<=^|${delimiter}) +(?=")`, "gm"), "");
  const { data, errors } = Papa.parse<string[]>(tidy, { delimiter, newline: "\n" });
  const rows = data.map((cells, i) => ({ line: i + 1, cells: cells.map((cell) => cell.trim()) }));
  const fault = errors.find(({ row = 0 }) => !rows[row]?.cells[0].startsWith("#"));
  if (fault)
    throw lineError(
      path,
      (fault.row ?? 0) + 1,
      "a quotation mark is not closed. Put the whole cell in quotes, or remove it.",
    );
  return rows.filter(({ cells }) => cells.some(Boolean) && !cells[0].startsWith("#"));
}

function columnsOf(path: string, { line, cells }: Row): Partial<Record<ColumnName, Column>> {
  const columns: Partial<Record<ColumnName, Column>> = {};
  for (const [index, cell] of cells.entries()) {
    const [, axis, unit] = /^([xyz])(?:\s*[([]\s*|[\s_/]+(?:in\s+)?)([^\s)\]]+)\s*[)\]]?$/i.exec(cell) ?? [];
    const isPixels = /^(px|pix|pixels?|voxels?|planes?|slices?)$/i.test(unit ?? "");
    if (unit && !isPixels && !parseUnit(unit) && /[([]/.test(cell))
      throw lineError(
        path,
        line,
        `${quote(unit)} is no known unit of length. Write the column as "${axis} (um)", or as "${axis}" for pixels.`,
      );
    const word = axis && (isPixels || parseUnit(unit)) ? axis : cell.replace(/[\s_-]/g, "");
    const name = COLUMN_NAMES.find((known) => known === word.toLowerCase());
    if (name && columns[name]) throw lineError(path, line, `the column ${name} comes twice. Keep one of them.`);
    if (name) columns[name] = { index, unit: isPixels ? undefined : unit };
  }
  const lacking = (["path", "x", "y"] as const).filter((name) => !columns[name]);
  if (lacking.length === 0) return columns;
  const advice = `Begin the table with a header such as "path,x,y". It may add ${formatList(COLUMN_NAMES.slice(3))}.`;
  throw lineError(path, line, `the header ${quote(cells.join(", "))} lacks ${formatList(lacking)}. ${advice}`);
}

/** Returns the reader of the table's numbers. A comma is a decimal comma, unless it could as well separate thousands. */
function numberReader(path: string, texts: readonly string[]): (text: string, line: number, name: string) => number {
  const withComma = texts.filter((text) => text.includes(","));
  const isDecimal =
    withComma.some((text) => !/^[+-]?[1-9]\d{0,2}(,\d{3})+$/.test(text)) && !texts.some((text) => text.includes("."));
  return (text, line, name) => {
    const value = parseDecimal(isDecimal ? text.replace(",", ".") : text);
    if (value !== undefined && Math.abs(value) <= MAX_OFFSET) return value + 0;
    throw lineError(
      path,
      line,
      `${name} is ${quote(text)}. Give a number below 1e12, with a decimal point and no thousands separator.`,
    );
  };
}

/** Returns the reader of one column's labels. Those that differ only in how they are typed get their first spelling. */
function labelReader(): (text: string) => string {
  const spellings = new Map<string, string>();
  return (text) => {
    // Programs often write whole numbers as 1.0.
    const label = text.replace(/^(\d+)[.,]0+$/, "$1");
    const key = label.normalize("NFKC").toLowerCase().replace(/\.$/, "");
    if (!spellings.has(key)) spellings.set(key, label);
    return spellings.get(key) ?? label;
  };
}

export function parseTileTable(
  path: string,
  text: string,
): { rows: TileRow[]; units: (string | undefined)[]; ignored: string[] } {
  const [header, ...rows] = rowsOf(path, text);
  if (!header || rows.length === 0)
    throw new FuseError(
      "BAD_INPUT",
      `${path}: it lists no tiles. After the header "path,x,y", give each as "tile.tif,10.5,-3".`,
    );
  const columns = columnsOf(path, header);
  const cellOf = ({ cells }: Row, name: ColumnName): string | undefined =>
    columns[name] && (cells[columns[name].index] ?? "");
  const axes = ["x", "y", "z"] as const;
  const numberOf = numberReader(
    path,
    rows.flatMap((row) => axes.flatMap((name) => cellOf(row, name) ?? [])),
  );
  const width = header.cells.findLastIndex(Boolean) + 1;
  const labelReaders = LABEL_NAMES.map((name) => [name, labelReader()] as const);
  const tiles = rows.map((row): TileRow => {
    const { line, cells } = row;
    if (cells.slice(width).some((cell) => cell && !cell.startsWith("#")))
      throw lineError(
        path,
        line,
        `it has more cells than the header's ${width}. Write numbers with a decimal point, and put a name with a separator in quotes.`,
      );
    const empty = COLUMN_NAMES.find((name) => cellOf(row, name) === "");
    if (empty) throw lineError(path, line, `the cell of ${empty} is empty. Fill it, or start the line with #.`);
    const position = perAxis((axis) => numberOf(cellOf(row, axes[axis]) ?? "0", line, axes[axis]));
    const labels = Object.fromEntries(
      labelReaders.map(([name, labelOf]) => [name, columns[name] && labelOf(cellOf(row, name) ?? "")]),
    );
    return { line, name: cellOf(row, "path") ?? "", position, labels };
  });
  const used = new Set(Object.values(columns).map(({ index }) => index));
  return {
    rows: tiles,
    units: axes.map((name) => columns[name]?.unit),
    ignored: header.cells.filter((cell, i) => cell && !used.has(i)),
  };
}

/** Rows at the same position are the same tile. Where the positions differ from volume to volume, their order decides. */
function tileIdsOf(rows: readonly TileRow[]): Map<TileRow, number> {
  const [ids, byPosition] = [new Map<TileRow, number>(), new Map<string, number>()];
  for (const volume of groupBy(rows, ({ labels }) => JSON.stringify(labels)).values()) {
    const taken = new Set<number>();
    for (const row of volume) {
      const id = byPosition.get(String(row.position));
      if (id !== undefined && !taken.has(id)) taken.add(ids.set(row, id).get(row) as number);
    }
    let next = 0;
    for (const row of volume.filter((each) => !ids.has(each))) {
      while (taken.has(next)) next++;
      byPosition.set(String(row.position), next);
      ids.set(row, next++);
    }
  }
  return ids;
}

/** `data` is where the user says that the tiles are. */
export async function readTileTable(path: string, data?: string, voxelSize?: Vec3): Promise<Catalog> {
  const { rows, units, ignored } = parseTileTable(path, (await readText(path, MAX_TABLE_BYTES)) ?? "");
  const resolver = new PathResolver(path, data, true);
  const files = await resolver.files(rows.map(({ name }) => name));
  const ids = tileIdsOf(rows);
  const listed = await mapWithLatency(files.get(rows[0].name) as string, rows, async (row): Promise<ListedImage> => {
    const { line, name, position, labels } = row;
    const stored = await imageIn(files.get(name) as string).catch((error: unknown) => {
      throw error instanceof FuseError ? lineError(path, line, error.message, error.code, error) : error;
    });
    const image = voxelSize ? withVoxelSize(stored, voxelSize) : stored;
    const offset = perAxis((axis) => {
      if (!units[axis] || (axis === 2 && image.size[2] === 1 && !image.voxelSize) || position[axis] === 0)
        return units[axis] ? 0 : position[axis];
      if (image.voxelSize && parseUnit(image.unit))
        return roundOffNoise((position[axis] * unitRatio(units[axis], image.unit)) / image.voxelSize[axis]);
      throw lineError(
        path,
        line,
        `the positions are in ${units[axis]}, but ${quote(name)} states no voxel size. Give the positions in pixels, or the size with --input-voxel-size.`,
      );
    });
    return { image, tile: ids.get(row) ?? 0, labels, voxelToWorld: translation(offset) };
  });
  const catalog = catalogOfList(path, "tile-table", listed);
  const notices = [...resolver.notices, ...catalog.notices];
  const unused =
    ignored.length > 0
      ? [
          `${path}: these columns are not used: ${formatList(ignored.map(quote))}. The known ones are ${formatList(COLUMN_NAMES)}.`,
        ]
      : [];
  return { ...catalog, notices, warnings: [...resolver.warnings, ...unused, ...catalog.warnings] };
}
