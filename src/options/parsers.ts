// Parsers of option values, as typed on the command line or passed by a program.

import { badOption, type FuseError } from "../base/errors.js";
import { quote, splitList } from "../base/format.js";
import { roundOffNoise } from "../base/math.js";
import { parseUnit, unitRatio } from "../base/units.js";
import { AXES, type Axis, type Vec3 } from "../geometry/vector.js";
import { parseDecimal } from "../storage/io/text.js";

/** `Typed` is what a TypeScript program may pass. It only informs the types: a parser checks whatever it gets. */
export type Parser<Value, Typed = Value> = ((value: unknown, name: string) => Value) & { readonly typed?: Typed };

/** One number, several, or the text of the flag: `64`, `[64, 64, 16]` or `"64,64,16"`. */
export type Numbers = number | readonly number[] | string;

export function flagOf(name: string): string {
  return `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

function badValue(name: string, expected: string, value: unknown): FuseError {
  return badOption(`${flagOf(name)} must be ${expected}, found ${quote(value)}.`);
}

/** The numbers of a value; NaN stands for anything that is none. */
function numbersOf(value: unknown): number[] {
  if (Array.isArray(value)) return value.flatMap(numbersOf);
  if (typeof value === "string") return splitList(value).map((text) => parseDecimal(text) ?? Number.NaN);
  return [typeof value === "number" && Number.isFinite(value) ? value : Number.NaN];
}

function numberList(expected: string, isValid: (values: number[]) => boolean): Parser<number[], Numbers> {
  return (value, name) => {
    const values = numbersOf(value);
    if (values.length === 0 || values.some(Number.isNaN) || !isValid(values)) throw badValue(name, expected, value);
    return values;
  };
}

const isId = (value: number): boolean => Number.isSafeInteger(value) && value >= 0;

export function numberIn(expected: string, isValid: (value: number) => boolean): Parser<number, number | string> {
  return (value, name) => numberList(expected, (values) => values.length === 1 && isValid(values[0]))(value, name)[0];
}

export function wholeNumber(least: number, most: number): Parser<number, number | string> {
  return numberIn(`a whole number from ${least} to ${most}`, (n) => Number.isInteger(n) && n >= least && n <= most);
}

export function vector(expected: string, isValid: (value: number) => boolean): Parser<Vec3, Numbers> {
  const parse = numberList(
    `${expected}, or three of them as x,y,z`,
    (v) => [1, 3].includes(v.length) && v.every(isValid),
  );
  return (value, name) => {
    const [x, y = x, z = x] = parse(value, name);
    return [x, y, z];
  };
}

/** Lengths with one unit after the last, such as `0.5,0.5,2um`. They are returned in micrometers. */
export function micrometersIn(value: unknown): number[] | undefined {
  const [, numbers, unit] = (typeof value === "string" && /^(.*[\d.])\s*([^\d.,\s]+)$/.exec(value.trim())) || [];
  return (
    parseUnit(unit) &&
    numbersOf(numbers.replaceAll(unit, "")).map((length) => roundOffNoise(length * unitRatio(unit, "um")))
  );
}

/** One side or three. Without a unit they are micrometers. */
export const voxelSize: Parser<Vec3, Numbers> = (value, name) => {
  const sides = micrometersIn(value) ?? numbersOf(value);
  if (![1, 3].includes(sides.length) || !sides.every((side) => side > 0))
    throw badValue(name, "a length, or three as x,y,z, such as 0.5,0.5,2um", value);
  return [sides[0], sides[1] ?? sides[0], sides[2] ?? sides[0]];
};

export const numberOrName: Parser<number | string> = (value, name) => {
  if (typeof value === "number" ? !isId(value) : typeof value !== "string" || value === "")
    throw badValue(name, "a number from 0, or a name", value);
  return /^\d{1,9}$/.test(String(value)) ? Number(value) : String(value);
};

export const extent = vector("a positive whole number", (n) => Number.isSafeInteger(n) && n > 0);
/** A percentile stays text, such as "99.9%". */
export const intensities: Parser<(number | string)[], Numbers | readonly (number | string)[]> = (value, name) => {
  const items = [value]
    .flat()
    .flatMap((item: unknown) => (typeof item === "string" ? splitList(item.replace(/\s+%/g, "%")) : [item]));
  const parsed = items.map((item) => {
    const isPercentile = typeof item === "string" && item.endsWith("%");
    const [number] = numbersOf(isPercentile ? item.slice(0, -1) : item);
    return isPercentile ? (number >= 0 && number <= 100 ? `${number}%` : Number.NaN) : number;
  });
  if (parsed.length > 0 && !parsed.includes(Number.NaN)) return parsed;
  throw badValue(name, "a number or a percentile such as 99.9%, or one for each channel", value);
};

export const orientation: Parser<string> = (value, name) => {
  const letters = String(value).trim().toLowerCase();
  if (letters.length === 3 && [/[ap]/, /[si]/, /[lr]/].every((pair) => pair.test(letters))) return letters;
  throw badValue(name, "three letters such as asr: one of a and p, one of s and i, and one of l and r", value);
};

/** It always names the axis, as in `max:z`. */
export const projection: Parser<string> = (value, name) => {
  const [, kind, axis = "z"] = /^(max|mean|min)(?::([xyz]))?$/.exec(String(value).trim().toLowerCase()) ?? [];
  if (kind) return `${kind}:${axis}`;
  throw badValue(name, "max, mean or min, perhaps with :x, :y or :z", value);
};

/** An id, or a text that only the dataset can explain: a name, or a range such as `0-9`. */
export type IdChoice = number | string;
type TypedIds = IdChoice | readonly IdChoice[];

function idChoicesOf(value: unknown): unknown[] {
  if (Array.isArray(value)) return value.flatMap(idChoicesOf);
  if (typeof value !== "string") return [value];
  return value.split(",").map((text) => parseDecimal(text.trim()) ?? text.trim());
}

/** The choices stay in the order in which they were typed. */
export const ids: Parser<IdChoice[], TypedIds> = (value, name) => {
  const choices = idChoicesOf(value);
  const isChoice = (each: unknown): each is IdChoice =>
    typeof each === "string" ? each !== "" : Number.isFinite(each);
  if (choices.length === 0 || !choices.every(isChoice))
    throw badValue(name, "a comma list of ids, ranges such as 0-9, or names", value);
  return choices;
};

/** Takes `"t,s"` or `[t, s]`, or a list of them. */
export const viewIds: Parser<number[][], string | readonly number[] | readonly (string | readonly number[])[]> = (
  value,
  name,
) => {
  const pair = numberList("a time point and a setup, as t,s", (values) => values.length === 2 && values.every(isId));
  const items: unknown[] = Array.isArray(value) && typeof value[0] !== "number" ? value : [value];
  return items.map((item) => pair(item, name));
};

/** Takes a name, or six numbers. */
export const boxOrName: Parser<string | number[], string | readonly number[]> = (value, name) => {
  const isNumeric = (text: string): boolean =>
    /^[\d\s.e+,-]*$/i.test(text) && (text.includes(",") || splitList(text).length === 6);
  const isOrdered = (v: number[]): boolean => v.length === 6 && v[0] <= v[3] && v[1] <= v[4] && v[2] <= v[5];
  const lengths = String(value).includes(",") ? micrometersIn(value) : undefined;
  // A box with a unit stays text, like a name.
  if (lengths && !isOrdered(lengths))
    throw badValue(name, "x0,y0,z0,x1,y1,z1 and a unit, with each start at or below its end", value);
  if (typeof value === "string" && !isNumeric(value)) return value;
  return numberList("a name, or x0,y0,z0,x1,y1,z1 with each start at or below its end", isOrdered)(value, name);
};

export const shard: Parser<Vec3 | "none", Numbers> = (value, name) => (value === "none" ? value : extent(value, name));

export function oneOf<T extends string>(choices: readonly T[]): Parser<T> {
  return (value, name) => {
    const choice = choices.find((known) => typeof value === "string" && known === value.trim().toLowerCase());
    if (choice === undefined) throw badValue(name, `one of ${choices.join(", ")}`, value);
    return choice;
  };
}

/** K, M, G and T are powers of 1024. */
export const byteSize: Parser<number, number | string> = (value, name) => {
  const [, digits = "", prefix] = /^([\d.]+) *(?:([kmgt])(?:i?b)?|b)?$/i.exec(String(value).trim()) ?? [];
  const bytes = (parseDecimal(digits) ?? 0) * 1024 ** (prefix ? "kmgt".indexOf(prefix.toLowerCase()) + 1 : 0);
  if (!(bytes >= 1)) throw badValue(name, "a size such as 512M or 2G", value);
  return Math.floor(bytes);
};

/** `4h`, `90m`, `1h30m`, `2d` or `4:00:00`, in seconds. A bare number is refused, since schedulers differ on its unit. */
export function duration(value: unknown, name: string): number {
  const text = String(value)
    .trim()
    .replace(/^(?:(\d+)-)?(\d+):(\d\d):(\d\d)$/, "0$1d$2h$3m$4s");
  const [, ...counts] =
    /^(?:([\d.]+) *d)? *(?:([\d.]+) *h)? *(?:([\d.]+) *m(?:in)?)? *(?:([\d.]+) *s)?$/i.exec(text) ?? [];
  const seconds = counts.reduce((sum, count, i) => sum + Number(count ?? 0) * [86_400, 3600, 60, 1][i], 0);
  if (!(seconds > 0)) throw badValue(name, "a time such as 4h, 90m or 1h30m", value);
  return seconds;
}

export function path(value: unknown, name: string): string {
  if (typeof value !== "string" || value === "" || value.includes("\0")) throw badValue(name, "a path", value);
  return value;
}

export function yesOrNo(value: unknown, name: string): boolean {
  if (typeof value !== "boolean") throw badValue(name, "true or false", value);
  return value;
}

export const pathOrRoot: Parser<string> = (value, name) => (value === "" ? value : path(value, name));

export const labels: Parser<string[] | undefined, string | readonly string[]> = (value, name) => {
  const all = [value].flat();
  if (!all.every((label) => typeof label === "string" && label !== "")) {
    throw badOption(`${flagOf(name)} must be a label of interest points, such as beads, found ${quote(value)}.`);
  }
  return all.length > 0 ? [...new Set(all as string[])].sort() : undefined;
};

export const paths: Parser<string[] | undefined, string | readonly string[]> = (value, name) => {
  const all = [value].flat().map((each) => path(each, name));
  return all.length > 0 ? all : undefined;
};

export const illuminations: Parser<IdChoice[] | "best" | "blend", TypedIds> = (value, name) => {
  const choices = ids(value, name);
  return (
    (["best", "blend"] as const).find((word) => choices.every((choice) => String(choice).toLowerCase() === word)) ??
    choices
  );
};

/** Takes `5x4`, `"5,4"` or `[5, 4]`. */
export const grid: Parser<[number, number], string | readonly number[]> = (value, name) => {
  const counts = numbersOf(typeof value === "string" ? value.replace(/\s*[x×*]\s*/i, ",") : value);
  if (counts.length !== 2 || !counts.every((count) => isId(count) && count > 0))
    throw badValue(name, "columns and rows, such as 5x4", value);
  return [counts[0], counts[1]];
};

/** Takes `10%`, or `10%,15%` for x and y. A number without the sign is a percentage from 1 on, and a fraction below. */
export const overlap: Parser<[number, number], Numbers> = (value, name) => {
  const isPercent = typeof value === "string" && value.includes("%");
  const numbers = numbersOf(typeof value === "string" ? value.replace(/\s*%/g, "") : value);
  const [x, y = x] = numbers.map((number) => (isPercent || number >= 1 ? number / 100 : number));
  // A decimal comma, as in 12,5%, must not pass for two values.
  const isMixed = isPercent && numbers.length !== value.split("%").length - 1;
  if (numbers.length > 2 || isMixed || ![x, y].every((share) => share >= 0 && share < 1))
    throw badValue(name, "a share of a tile, such as 12.5%, or 10%,15% for x and y", value);
  return [x, y];
};

/** Takes `x,y`, `xy` or a list of letters. `none` says that no axis is reversed. */
export const axes: Parser<Axis[], string | readonly string[]> = (value, name) => {
  const letters = [value].flat().join("").toLowerCase().replace(/[\s,]/g, "");
  if (!/^([xyz]*|none)$/.test(letters)) throw badValue(name, "some of x,y,z, or none", value);
  return AXES.filter((axis) => letters.includes("xyz"[axis]));
};
