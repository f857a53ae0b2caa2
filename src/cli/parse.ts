// Calls go through yargs's own parser, and the rest of yargs is loaded only for the help: importing it takes 0.2 s
// and 12 MiB, which every job would pay out of its --max-memory.

import type { Options } from "yargs";
import parser from "yargs-parser";
import { FuseError } from "../base/errors.js";
import type { Parser } from "../options/parsers.js";
import { ACCESS_FLAGS, REPORT_FLAGS } from "./flags.js";
import { COMMAND_SYNTAX, type CommandName, type Syntax } from "./syntax.js";

export interface ParsedCommand {
  readonly command: CommandName;
  /** The input, folder or output that follows the command. */
  readonly path?: string;
  readonly flags: Readonly<Record<string, unknown>>;
  /** What follows `--`, for a command that passes it on. */
  readonly passedOn: readonly string[];
}

type Flags = Readonly<Record<string, Options>>;

const COMMON_FLAGS: Flags = {
  ...ACCESS_FLAGS,
  ...REPORT_FLAGS,
  help: { type: "boolean", alias: "h" },
  version: { type: "boolean" },
};
const ALL_FLAGS: Flags = Object.assign(
  {},
  COMMON_FLAGS,
  ...Object.values<Syntax>(COMMAND_SYNTAX).map(({ flags }) => flags),
);

function refuse(problem: string): never {
  throw new FuseError("BAD_OPTION", `${problem}. \`fuse --help\` lists the commands and flags.`);
}

/** The parser takes `-5,0,0` after a flag for more flags. */
function joinNegativeValues(args: readonly string[]): string[] {
  const joined: string[] = [];
  for (const arg of args) {
    const takesValue = ALL_FLAGS[/^--(.*)/.exec(joined.at(-1) ?? "")?.[1] ?? ""]?.type === "string";
    joined.push(takesValue && /^-[\d.]/.test(arg) ? `${joined.pop()}=${arg}` : arg);
  }
  return joined;
}

function parseFlags(args: readonly string[]): { words: string[]; flags: Record<string, unknown> } {
  const entries = Object.entries(ALL_FLAGS);
  const named = (type: string): string[] => entries.filter(([, flag]) => flag.type === type).map(([name]) => name);
  const { _: words, ...flags } = parser(joinNegativeValues(args), {
    string: named("string"),
    boolean: named("boolean"),
    alias: Object.fromEntries(entries.flatMap(([name, { alias }]) => (alias ? [[name, String(alias)]] : []))),
    configuration: {
      "camel-case-expansion": false,
      "dot-notation": false,
      "parse-positional-numbers": false,
      "strip-aliased": true,
    },
  });
  return { words: words.map(String), flags };
}

/** Suggests a flag that differs only in its dashes and case, or that begins with what was typed. */
function likelyMeant(name: string, known: Flags): string {
  const plain = (text: string): string => text.replaceAll(/[-_]/g, "").toLowerCase();
  const near = Object.keys(known).find(
    (flag) => plain(flag).startsWith(plain(name)) || plain(name).startsWith(plain(flag)),
  );
  return near && name.length > 2 ? ` (did you mean --${near}?)` : "";
}

export function parseCommand(all: readonly string[]): ParsedCommand {
  const end = all.includes("--") ? all.indexOf("--") : all.length;
  const args = all.slice(0, end);
  const { words, flags } = parseFlags(args);
  const isNamed = words[0] !== "fuse" && Object.hasOwn(COMMAND_SYNTAX, words[0]);
  const command = isNamed ? (words.shift() as CommandName) : "fuse";
  const rest = all.slice(end + 1);
  if (command !== "submit") words.push(...rest.splice(0));
  const call = { command, path: words[0], flags, passedOn: rest };
  if (flags.help || flags.version) return call;
  const known: Flags = { ...COMMON_FLAGS, ...COMMAND_SYNTAX[command].flags };
  for (const [name, value] of Object.entries(flags)) {
    const flag = `${name.length > 1 ? "--" : "-"}${name}`;
    if (!Object.hasOwn(known, name)) refuse(`unknown flag ${flag}${likelyMeant(name, known)}`);
    const lacksValue = [value].flat().some((item) => typeof item !== "string" || item === "");
    if (known[name].type === "string" && lacksValue) refuse(`${flag} needs a value`);
  }
  // The parser would read --overwrite=yes as false.
  const misread = args.find((arg) => known[/^--([^=]+)=(?!(true|false)$)/.exec(arg)?.[1] ?? ""]?.type === "boolean");
  if (misread) refuse(`${misread.split("=")[0]} takes no value`);
  if (words.length > 1) refuse(`one path was expected, but ${words.length} were given: ${words.join(", ")}`);
  return call;
}

/** The last value of a flag that is no option of the library. */
export function flagValue<T>({ flags }: ParsedCommand, flag: string, parse: Parser<T, unknown>): T | undefined {
  return flags[flag] === undefined ? undefined : parse([flags[flag]].flat().at(-1), flag);
}

/** Turns parsed flags back into arguments. */
export function argumentsOf(flags: ParsedCommand["flags"]): string[] {
  return Object.entries(flags).flatMap(([name, values]) =>
    [values]
      .flat()
      .map((value) => (typeof value === "boolean" ? `--${value ? "" : "no-"}${name}` : `--${name}=${value}`)),
  );
}
