// Metadata enters as `unknown`, and is parsed field by field.

import { FuseError, messageOf } from "../../base/errors.js";
import { MIB, quote } from "../../base/format.js";
import { readText } from "./text.js";

const MAX_JSON_BYTES = 16 * MIB;

export type JsonObject = Readonly<Record<string, unknown>>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A field of what may not be an object. */
export function field(value: unknown, name: string): unknown {
  return isObject(value) ? value[name] : undefined;
}

export function badField(path: string, name: string, expected: string, found: unknown): FuseError {
  const message = `${path}: ${name} must be ${expected}, found ${quote(found)}. Repair the file, or save the data again.`;
  return new FuseError("BAD_INPUT", message);
}

/**
 * JSON5 takes the NaN and Infinity that Python writes, and a licence comment. It is 17 times slower than `JSON.parse`,
 * which made a job of 17,000 tiles 6% slower, so it gets only what that refuses.
 */
async function parseJson(text: string): Promise<unknown> {
  try {
    return JSON.parse(text);
  } catch {
    return (await import("json5")).default.parse(text);
  }
}

/** Reads the object in a JSON file, or returns undefined if there is no such file. */
export async function readJson(path: string): Promise<JsonObject | undefined> {
  const text = await readText(path, MAX_JSON_BYTES);
  if (text === undefined) return undefined;
  let value: unknown;
  try {
    value = await parseJson(text);
  } catch (error) {
    const problem = `it is not valid JSON (${messageOf(error).replace(/\s+/g, " ")})`;
    throw new FuseError("BAD_INPUT", `${path}: ${problem}. Repair the file, or save the data again.`, error);
  }
  if (!isObject(value)) throw badField(path, "its content", "a JSON object", value);
  return value;
}

export function positiveIntegers(path: string, name: string, value: unknown, count?: number): number[] {
  const isValid = Array.isArray(value) && value.every((item) => Number.isSafeInteger(item) && item > 0);
  if (!isValid || value.length !== (count ?? value.length)) {
    throw badField(path, name, `${count ?? "a list of"} positive integers`, value);
  }
  return value;
}

/** Returns undefined for text that is no JSON object, as when a crash has cut it short. */
export function parseObject(text: string | undefined): JsonObject | undefined {
  try {
    const value: unknown = JSON.parse(text ?? "");
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
