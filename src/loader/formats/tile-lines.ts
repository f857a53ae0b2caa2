// The text of a TileConfiguration.txt: `dim = 2`, perhaps `multiseries = true`, then `file; series; (x, y)` a tile.
import { type ErrorCode, FuseError } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import type { Vec3 } from "../../geometry/vector.js";
import { parseDecimal } from "../../storage/io/text.js";

export interface TileLine {
  /** Lines are counted from 1. */
  readonly line: number;
  readonly name: string;
  /** The middle field, where it is a number. */
  readonly series?: number;
  readonly multiseries: boolean;
  /** The offset is in pixels. */
  readonly offset: Vec3;
}

const MAX_LINE_LENGTH = 8192;
/** Past this, float64 no longer places a voxel to a thousandth. */
const MAX_OFFSET = 1e12;
/**
 * Fiji tests only the start of a key, so `dims` counts. BigStitcher adds `absolutepath`, which a name shows by itself. A
 * spreadsheet pads a line with `;`.
 */
const SETTING = /^(dim(?=\w*\s*=)|multiseries|absolutepath)\w*\s*=([^;#]*)[\s;]*(?:#[^;]*)?$/i;
const POSITION = /;\s*\(([^()]*)\)[\s;]*(?:#.*)?$/;

export function lineError(
  path: string,
  line: number,
  message: string,
  code: ErrorCode = "BAD_INPUT",
  cause?: unknown,
): FuseError {
  return new FuseError(code, `${path}, line ${line}: ${message}`, cause);
}

function exampleOf(dim: number): string {
  return `tile.tif; ; (${dim === 3 ? "10.5, -3, 0" : "10.5, -3"})`;
}

function parseOffset(text: string, dim: number, refuse: (message: string) => FuseError): Vec3 {
  // A decimal comma or a thousands separator always makes too many parts, so it cannot be misread.
  const parts = text.split(",").map((part) => part.trim());
  const advice = "Write numbers with a decimal point and no thousands separator, and put commas between them";
  if (parts.length !== dim) {
    throw refuse(
      `dim = ${dim} calls for ${dim} coordinates, but ${quote(text)} has ${parts.length}. ${advice}, or correct dim.`,
    );
  }
  const [x, y, z = 0] = parts.map((part) => {
    const value = parseDecimal(part);
    if (value === undefined) throw refuse(`the coordinate ${quote(part)} is not a number. ${advice}.`);
    if (Math.abs(value) > MAX_OFFSET)
      throw refuse(`the coordinate ${quote(part)} is past 1e12. Give offsets in pixels.`);
    // Fiji writes -0.0, which must not make another job than 0.
    return value + 0;
  });
  return [x, y, z];
}

function splitTile(text: string): { name: string; series: string; position: string } | undefined {
  const match = POSITION.exec(text);
  if (!match) return undefined;
  const head = text.slice(0, match.index);
  const cut = head.includes(";") ? head.lastIndexOf(";") : head.length;
  const name = head.slice(0, cut).trim();
  return { name: name.replace(/^"(.*)"$/, "$1"), series: head.slice(cut + 1).trim(), position: match[1] };
}

/** The names on the lines that start with `#` and would be tiles without it. */
export function commentedNames(text: string): string[] {
  const lines = text.split(/[\r\n]+/).map((line) => line.trim());
  return lines.flatMap(
    (line) => (line.startsWith("#") && line.length <= MAX_LINE_LENGTH && splitTile(line)?.name) || [],
  );
}

/** The tiles in file order. A line that starts with `#` is a comment, unless a file has that name, `#` included. */
export function parseTileLines(path: string, text: string, isFile: (name: string) => boolean): TileLine[] {
  const tiles: TileLine[] = [];
  let [line, dim, multiseries] = [0, 0, false];
  const refuse = (message: string): FuseError => lineError(path, line, message);
  for (const [, raw] of text.matchAll(/([^\r\n]*)(?:\r?\n|\r|$)/gy)) {
    line++;
    const content = raw.trim();
    const tile = content.length <= MAX_LINE_LENGTH ? splitTile(content) : undefined;
    if (content.startsWith("#") && !(tile && isFile(tile.name))) continue;
    // Fiji skips lines of under 4 characters, such as the Ctrl-Z at the end of a DOS file.
    if (content.length < 4 || !/[^\s;]/.test(content)) continue;
    if (content.length > MAX_LINE_LENGTH)
      throw refuse("it is too long for a tile. Check that this is the file you meant.");
    const setting = SETTING.exec(content);
    if (setting) {
      const [key, value] = [setting[1].toLowerCase(), setting[2].trim().toLowerCase()];
      const allowed = key === "dim" ? ["2", "3"] : ["true", "false"];
      if (!allowed.includes(value)) throw refuse(`${key} is ${quote(value)}. Set it to ${allowed.join(" or ")}.`);
      if (key === "multiseries") multiseries = value === "true";
      if (key !== "dim") continue;
      if (tiles.length > 0 && Number(value) !== dim)
        throw refuse(`dim was ${dim} before. Keep one value for all tiles.`);
      dim = Number(value);
      continue;
    }
    if (dim === 0) {
      throw refuse(
        `found ${quote(content)} before the line "dim = 2" or "dim = 3". Put that first, and start comments with #.`,
      );
    }
    if (!tile?.name)
      throw refuse(`${quote(content)} is not a tile. Write it as "${exampleOf(dim)}", or start it with #.`);
    const series = /^\d{1,9}$/.test(tile.series) ? Number(tile.series) : undefined;
    if (multiseries && tile.series !== "" && series === undefined) {
      throw refuse(`the series is ${quote(tile.series)}. Give a whole number, counted from 0.`);
    }
    tiles.push({ line, name: tile.name, series, multiseries, offset: parseOffset(tile.position, dim, refuse) });
  }
  if (tiles.length > 0) return tiles;
  throw new FuseError(
    "BAD_INPUT",
    `${path}: it lists no tiles. After "dim = ${dim || 2}", give each as "${exampleOf(dim)}".`,
  );
}
