// The tab-separated files in which older versions of BigStitcher kept interest points and their correspondences.
import { FuseError } from "../../base/errors.js";
import { GIB, quote } from "../../base/format.js";
import { parseDecimal, streamText } from "../../storage/io/text.js";
import { MAX_ROWS, tooManyRows } from "./n5-table.js";
import type { Correspondences, Detections, ListName } from "./point-list.js";

const MAX_LINE = 4096;
/** A spreadsheet or an editor may have replaced the tabs. */
const SEPARATORS = ["\t", ";", ",", /\s+/];
const POINT_COLUMNS = ["id", "x", "y", "z"];
const MATCH_COLUMNS = ["id", ...["timepoint_id", "viewsetup_id", "label", "id"].map((name) => `corresponding_${name}`)];

function fieldsOf(line: string, separator: string | RegExp): string[] {
  const fields = (typeof separator === "string" ? line : line.trim()).split(separator);
  return fields.map((field) => field.trim().replace(/^"(.*)"$/, "$1"));
}

/** If a line is a header with these columns, the function that takes them from a later line. */
function pickerFrom(header: string, columns: readonly string[]): ((line: string) => string[]) | undefined {
  for (const separator of SEPARATORS) {
    const names = fieldsOf(header.toLowerCase(), separator).map((name) => name.replace(/[\s-]+/g, "_"));
    const indexes = columns.map((name) => names.indexOf(name));
    if (indexes.includes(-1)) continue;
    return (line) => {
      const fields = fieldsOf(line, separator);
      return indexes.map((index) => fields[index] ?? "");
    };
  }
  return undefined;
}

/**
 * Passes on the named columns of each line after the header; `take` says whether they make sense. As in BigStitcher,
 * what comes before the header is skipped. Returns false if there is no such file.
 */
async function readRows(
  path: string,
  columns: readonly string[],
  take: (fields: string[]) => boolean,
): Promise<boolean> {
  let [rest, number] = ["", 0];
  let pick: ReturnType<typeof pickerFrom>;
  const refuse = (where: string, problem: string): FuseError =>
    new FuseError("BAD_INPUT", `${where}: ${problem}. Repair the file.`);
  const onLine = (line: string): void => {
    if (++number > MAX_ROWS) throw tooManyRows(path);
    if (!pick) pick = pickerFrom(line, columns);
    else if (!/^[\s,;]*(#|$)/.test(line) && !take(pick(line)) && !pickerFrom(line, columns)) {
      throw refuse(`${path}:${number}`, `expected ${columns.join(", ")}, found ${quote(line)}`);
    }
  };
  const found = await streamText(path, GIB, (text) => {
    // A \r at the end of a piece may be half of a \r\n.
    const lines = (rest + text).split(/\r\n|\n|\r(?!$)/);
    rest = lines.pop() ?? "";
    lines.forEach(onLine);
    if (rest.length > MAX_LINE) throw refuse(`${path}:${number + 1}`, `the line has over ${MAX_LINE} characters`);
  });
  onLine(rest);
  if (found && !pick) throw refuse(path, `it has no header with the columns ${columns.join(", ")}`);
  return found;
}

/** Returns NaN for a text that is no number. */
function numberOf(field: string): number {
  return parseDecimal(field) ?? Number.NaN;
}

/** A comma is a decimal one, unless a point beside it shows that it separates thousands. */
function coordinatesOf(fields: readonly string[]): number[] {
  const hasPoint = fields.some((field) => field.includes("."));
  return fields.map((field) => numberOf(hasPoint ? field : field.replace(",", ".")));
}

export async function readTextDetections(path: string): Promise<Detections | undefined> {
  const [ids, positions]: number[][] = [[], []];
  const found = await readRows(path, POINT_COLUMNS, (fields) => {
    const [id, position] = [numberOf(fields[0]), coordinatesOf(fields.slice(1))];
    if (!Number.isInteger(id) || !position.every(Number.isFinite)) return false;
    ids.push(id);
    positions.push(...position);
    return true;
  });
  return found ? { ids: Float64Array.from(ids), positions: Float64Array.from(positions) } : undefined;
}

export async function readTextCorrespondences(path: string): Promise<Correspondences> {
  const partners = new Map<number, ListName>();
  const keys = new Map<string, number>();
  const rows: number[] = [];
  await readRows(path, MATCH_COLUMNS, (fields) => {
    const [[id, timepoint, setup, , partnerId], label] = [fields.map(numberOf), fields[3]];
    if (![id, timepoint, setup, partnerId].every(Number.isInteger)) return false;
    const name = `${timepoint},${setup},${label}`;
    const key = keys.get(name) ?? keys.size;
    keys.set(name, key);
    partners.set(key, { timepoint, setup, label });
    rows.push(id, partnerId, key);
    return true;
  });
  return { rows: Float64Array.from(rows), partners };
}
