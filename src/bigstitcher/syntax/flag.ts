// The definition of a flag, and the kinds of value that BigStitcher-Spark's flags take.

import { badOption } from "../../base/errors.js";
import { quote, splitList } from "../../base/format.js";
import { ONE, perAxis, product, sameVector, type Vec3 } from "../../geometry/vector.js";
import { parseDecimal } from "../../storage/io/text.js";
import { absolute } from "../../storage/store/location.js";
import { fromUri } from "../../storage/store/uri.js";

/** `name` is the flag as it was typed. */
export type Parser<T> = (text: string, name: string) => T;

export interface Flag<T> {
  /** The last one is the long form. */
  readonly names: readonly string[];
  readonly help: string;
  /** A switch takes no value, but for `true` or `false`; the values of a list add up. */
  readonly kind: "switch" | "value" | "list";
  readonly isRequired?: boolean;
  /** Set on flags that only steer Spark. */
  readonly isIgnored?: boolean;
  /** Set if the flag is not supported. It says why, and what to do instead. */
  readonly refusal?: string;
  /** Computes the value from the texts that were given, of which there may be none. */
  readonly read: (texts: readonly string[], name: string) => T;
}

export type FlagTable = Readonly<Record<string, Flag<unknown>>>;
export type ValuesOf<Table> = { readonly [Key in keyof Table]: Table[Key] extends Flag<infer T> ? T : never };

export function optional<T>(names: string, help: string, parse: Parser<T>): Flag<T | undefined> {
  const read = ([text]: readonly string[], name: string): T | undefined =>
    text === undefined ? undefined : parse(text, name);
  return { names: names.split(" "), help, kind: "value", read };
}

export function withDefault<T>(names: string, help: string, parse: Parser<T>, usual: string): Flag<T> {
  const read = ([text = usual]: readonly string[], name: string): T => parse(text, name);
  return { names: names.split(" "), help: `${help} [${usual || "none"}]`, kind: "value", read };
}

export function required<T>(names: string, help: string, parse: Parser<T>): Flag<T> {
  return { names: names.split(" "), help, kind: "value", isRequired: true, read: ([text], name) => parse(text, name) };
}

/** A list flag is repeated, or has `separator` between its items. */
export function list<T>(names: string, help: string, parse: Parser<T>, separator?: string): Flag<T[]> {
  const itemsOf = (text: string): string[] =>
    separator ? text.replace(new RegExp(`${separator}\\s*$`), "").split(separator) : [text];
  const read = (texts: readonly string[], name: string): T[] =>
    texts.flatMap(itemsOf).map((item) => parse(separator ? item.trim() : item, name));
  return { names: names.split(" "), help, kind: "list", read };
}

/** A switch, whose value is undefined if it was not given. */
export function toggle(names: string, help: string): Flag<boolean | undefined> {
  const truth = oneOf(["true", "false"]);
  return { ...optional(names, help, (text, name) => truth(text, name) === "true"), kind: "switch" };
}

export function ignored<T>(flag: Flag<T>): Flag<T> {
  return { ...flag, isIgnored: true };
}

/** A flag of BigStitcher-Spark that cannot be honoured. */
export function refused(names: string, reason: string): Flag<undefined> {
  return { names: names.split(" "), help: "", kind: "switch", refusal: reason, read: () => undefined };
}

function badValue(name: string, expected: string, text: string): Error {
  return badOption(`${name} must be ${expected}, found ${quote(text)}.`);
}

function numbers(expected: string, isValid: (value: number) => boolean, count?: number): Parser<number[]> {
  return (text, name) => {
    const values = splitList(text).map((item) => parseDecimal(item) ?? Number.NaN);
    if (values.length !== (count ?? values.length) || !values.every(isValid)) throw badValue(name, expected, text);
    return values;
  };
}

function scalar(expected: string, isValid: (value: number) => boolean): Parser<number> {
  return (text, name) => numbers(expected, isValid, 1)(text, name)[0];
}

function triple(expected: string, isValid: (value: number) => boolean): Parser<Vec3> {
  return (text, name) => {
    const values = numbers(`three ${expected}, as x,y,z`, isValid, 3)(text, name);
    return perAxis((axis) => values[axis]);
  };
}

const isIndex = (value: number): boolean => Number.isInteger(value) && value >= 0 && value < 2 ** 31;
const isCount = (value: number): boolean => isIndex(value) && value > 0;

export const real = scalar("a number", Number.isFinite);
export const positive = scalar("a positive number", (value) => value > 0);
export const share = scalar("a number from 0 to 1", (value) => value >= 0 && value <= 1);
export const integer = scalar("a whole number", Number.isInteger);
export const index = scalar("a whole number, 0 or more", isIndex);
export const count = scalar("a whole number, 1 or more", isCount);
export const extent = triple("positive whole numbers", isCount);
/** For an array of five axes, BigStitcher-Spark also takes the 1,1 of c and t. */
export const step: Parser<Vec3> = (text, name) =>
  extent(text.replace(/^((?:[^,]*,){2}[^,]*)(,\s*1\s*){2}$/, "$1"), name);
export const offset = triple("numbers", Number.isFinite);
export const viewId = numbers("a time point id and a setup id, as t,s", isIndex, 2);

/** An empty list selects everything, as it does in BigStitcher-Spark. */
export const ids: Parser<number[] | undefined> = (text, name) =>
  text.trim() === "" ? undefined : numbers("a comma list of ids", isIndex)(text, name);

export const asTyped: Parser<string> = (text) => text;

export function oneOf<const T extends string>(choices: readonly T[]): Parser<T> {
  return (text, name) => {
    const choice = choices.find((known) => known.toLowerCase() === text.trim().toLowerCase());
    if (choice === undefined) throw badValue(name, `one of ${choices.join(", ")}`, text);
    return choice;
  };
}

/** Parses a path, a `file:` URI or a URL, and makes it absolute. */
export const location: Parser<string> = (text, name) => {
  if (text.trim() === "" || text.includes("\0")) throw badValue(name, "a path", text);
  return absolute(fromUri(text));
};

/** The key of a dataset within its container, if it names one and cannot lead out of it. */
export function keyOfDataset(text: string): string | undefined {
  const names = text.split("/").filter((name) => name !== "");
  return names.length > 0 && !names.some((name) => /^\.|[\0\\]/.test(name)) ? names.join("/") : undefined;
}

export const dataset: Parser<string> = (text, name) => {
  const key = keyOfDataset(text);
  if (key === undefined) throw badValue(name, "the path of a dataset within the container, such as /ch488/s0", text);
  return key;
};

/** The key of a group; that of the root is empty. */
export const group: Parser<string> = (text, name) => {
  const key = /^\/*$/.test(text) ? "" : keyOfDataset(text);
  if (key === undefined) throw badValue(name, "the path of a group within the container, such as /round1", text);
  return key;
};

/** The voxels under one voxel of the next level must fit a worker's buffer. */
const MAX_STEP_VOXELS = 2 ** 16;

/** Returns the absolute factors of `-ds` if each level can be made from the one before. */
export function checkPyramid(factors: readonly Vec3[]): readonly Vec3[] {
  if (!sameVector(factors[0], ONE)) {
    throw badOption(`-ds must begin with the full resolution, 1,1,1, found ${factors[0]}. Put that first.`);
  }
  for (const [i, level] of factors.slice(1).entries()) {
    const step = perAxis((axis) => level[axis] / factors[i][axis]);
    if (!step.every(Number.isInteger))
      throw badOption(`-ds ${level} is no multiple of the level before it, ${factors[i]}, from which it is made.`);
    if (product(step) > MAX_STEP_VOXELS)
      throw badOption(`-ds has a step of ${step}, past the limit of 65,536 voxels to one. Add a level in between.`);
  }
  return factors;
}
