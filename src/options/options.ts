// The types and checks that follow from the table of options.

import { badOption } from "../base/errors.js";
import { quote } from "../base/format.js";
import { createContext, type Listeners, type RunContext } from "../jobs/context.js";
import type { Parser } from "./parsers.js";
import { OPTIONS, type Option } from "./table.js";

type Table = typeof OPTIONS;
export type OptionName = keyof Table;
type NamesIn<Group> = { [Name in OptionName]: Table[Name]["group"] extends Group ? Name : never }[OptionName];
type TypedValue<P extends Parser<unknown>> = "typed" extends keyof P ? P["typed"] : ReturnType<P>;

/** The options as a program passes them. */
export type TypedOptions = { readonly [Name in OptionName]?: TypedValue<Table[Name]["parse"]> };
/** The options that were given, each checked and in one form. */
export type Options = { readonly [Name in OptionName]?: ReturnType<Table[Name]["parse"]> };

/** The flags of the command, in camelCase. docs/command-line.md describes each. */
export interface FuseOptions extends Omit<TypedOptions, "maskOffset">, Listeners {}

export const OPTION_ENTRIES = Object.entries(OPTIONS) as readonly [OptionName, Option][];

export function optionsIn<Group extends Option["group"]>(...groups: Group[]): NamesIn<Group>[] {
  return OPTION_ENTRIES.flatMap(([name, { group }]) =>
    groups.includes(group as Group) ? [name as NamesIn<Group>] : [],
  );
}

/** The options that decide the voxels, levels and chunks of a fusion on demand. */
export const LIVE_OPTIONS = [...optionsIn("Selection", "Fusion", "Brightness"), "levels", "block"] as const;
/** The options that say how an input is opened. */
export const OPENING_OPTIONS = ["data", ...optionsIn("Tiles")] as const;
/** The options that decide the result of a registration. */
export const ALIGNING_OPTIONS = [
  ...optionsIn("Tiles"),
  ...optionsIn("Registration").filter((name) => name !== "register" && name !== "report"),
  ...(["timepoint", "tile", "angle", "illumination", "excludeView"] as const),
];
export const REGISTER_OPTIONS = [
  ...(["input", "data", "anonymous", "output", "report", "overwrite"] as const),
  ...ALIGNING_OPTIONS,
  ...optionsIn("Resources"),
];

/** The flags of `fuse register`, in camelCase. */
export interface RegisterOptions extends Pick<TypedOptions, (typeof REGISTER_OPTIONS)[number]>, Listeners {}

const FUSE_OPTIONS = OPTION_ENTRIES.flatMap(([name]) => (name === "maskOffset" ? [] : [name]));

function checkIsObject(typed: unknown): void {
  if (typeof typed !== "object" || typed === null)
    throw badOption(`the options must be an object, found ${quote(typed)}.`);
}

/** Separates the listeners of a library call from its options. */
export function splitListeners<T extends Listeners>(call: T): [Omit<T, keyof Listeners>, RunContext] {
  checkIsObject(call);
  const { signal, onProgress, onNotice, ...typed } = call;
  return [typed, createContext({ signal, onProgress, onNotice })];
}

/** Checks the options as far as that is possible without the dataset. */
export function parseOptions(typed: TypedOptions, allowed: readonly string[] = FUSE_OPTIONS): Options {
  checkIsObject(typed);
  const options: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(typed)) {
    if (!allowed.includes(name)) throw badOption(`there is no option ${quote(name)}. There are ${allowed.join(", ")}.`);
    if (value !== undefined) options[name] = OPTIONS[name as OptionName].parse(value, name);
  }
  if (options.anisotropyFactor !== undefined && options.preserveAnisotropy === false) {
    throw badOption("--anisotropy-factor sets a z step that --no-preserve-anisotropy forbids. Give only one of them.");
  }
  if (options.intensityCoefficients === undefined && (options.intensityGroup || options.intensityDataset)) {
    throw badOption(
      "--intensity-group and --intensity-dataset lie within --intensity-coefficients PATH. Give that too.",
    );
  }

  return options;
}
