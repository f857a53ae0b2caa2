// The value of `--fusion`: one type, or a type for each channel, as in `0=blend,1=max` and `blend,1=max`.

import { badOption } from "../base/errors.js";
import { quote, splitList } from "../base/format.js";
import { FUSION_TYPES, type FusionType } from "../kernels/codes.js";
import { isObject } from "../storage/io/json.js";
import { oneOf, type Parser } from "./parsers.js";

/** The fusion type by channel id. The key `undefined` stands for all other channels. */
export type FusionChoice = Map<number | undefined, FusionType>;

export function fusionChoice(value: unknown, name = "fusion"): FusionChoice {
  const asItems = (each: unknown): unknown[] => {
    if (isObject(each)) return Object.entries(each).map(([id, type]) => `${id}=${type}`);
    return typeof each === "string" ? splitList(each.replace(/\s*=\s*/g, "=")) : [each];
  };
  const choice: FusionChoice = new Map();
  // A repeated flag overrides what came before it, but within one value a repeat is a mistake.
  for (const each of Array.isArray(value) && value.length > 0 ? value : [value]) {
    const named = new Set<number | undefined>();
    for (const item of asItems(each)) {
      const [, id, type = item] = (typeof item === "string" && /^\s*(\d{1,15})\s*=(.*)$/.exec(item)) || [];
      const channel = id === undefined ? undefined : Number(id);
      choice.set(channel, oneOf(FUSION_TYPES)(type, name));
      if (named.has(channel)) {
        throw badOption(`--fusion ${quote(each)} gives one channel two types. Name each by its id: 0=blend,1=max.`);
      }
      named.add(channel);
    }
  }
  return choice;
}

/** The choice as text in one spelling, which can be stored, shown and parsed again. */
export const fusionText: Parser<
  string | undefined,
  FusionType | `${string}=${FusionType}` | Readonly<Record<number, FusionType>>
> = (value, name) => {
  const items = [...fusionChoice(value, name)].sort(([a = -1], [b = -1]) => a - b);
  return items.map(([id, type]) => (id === undefined ? type : `${id}=${type}`)).join(",") || undefined;
};
