// Parses command lines as picocli does. yargs's parser cannot, because it takes `-ds` for `-d -s`.

import { badOption } from "../../base/errors.js";
import { MIB, quote } from "../../base/format.js";
import { readText } from "../../storage/io/text.js";
import type { Flag, FlagTable, ValuesOf } from "./flag.js";

export interface Parsed<Table> {
  readonly values: ValuesOf<Table>;
  /** The flags that were given and only steer Spark. */
  readonly ignored: readonly string[];
}

/** Replaces each `@FILE` by the words in that file, which may be quoted and have `#` comments between them. */
export async function expandArgumentFiles(args: readonly string[]): Promise<string[]> {
  const expanded: string[][] = [];
  for (const arg of args) {
    const text = /^@[^@]/.test(arg) ? await readText(arg.slice(1), MIB) : undefined;
    const words = [...(text ?? "").matchAll(/#.*|"([^"]*)"|'([^']*)'|(\S+)/g)];
    expanded.push(
      text === undefined ? [arg.replace(/^@@/, "@")] : words.flatMap(([, a, b, bare]) => a ?? b ?? bare ?? []),
    );
  }
  return expanded.flat();
}

/** A flag and the value that is attached to it: `--name=value`, `-ds=value` or `-xvalue`. */
function split(arg: string, known: ReadonlyMap<string, Flag<unknown>>): [name: string, value?: string] {
  const [, name = arg, value] = /^(-[^=]+)=(.*)$/s.exec(arg) ?? [];
  const short = arg.slice(0, 2);
  // Letters alone are more likely a misspelt flag than a value.
  const isAttached = !known.has(name) && known.has(short) && !/^-[a-z]+$/i.test(name);
  return isAttached ? [short, arg.slice(2)] : [name, value];
}

function unknownFlag(name: string, known: Iterable<string>): string {
  if (!name.startsWith("-")) return `${quote(name)} belongs to no flag (a value with spaces or ";" needs quotes)`;
  const plain = (text: string): string => text.replaceAll("-", "").toLowerCase();
  const near = [...known].find((flag) => plain(flag) === plain(name));
  return `unknown flag ${name}${near ? ` (did you mean ${near}?)` : ""}`;
}

export function parseFlags<Table extends FlagTable>(
  command: string,
  table: Table,
  args: readonly string[],
): Parsed<Table> {
  const refuse = (problem: string): Error => badOption(`${problem}. \`fuse ${command} --help\` lists the flags.`);
  const known = new Map(Object.values(table).flatMap((flag) => flag.names.map((name) => [name, flag] as const)));
  const given = new Map<Flag<unknown>, { name: string; texts: string[] }>();
  for (let at = 0; at < args.length; ) {
    const [name, attached] = split(args[at++], known);
    const flag = known.get(name);
    if (!flag) throw refuse(unknownFlag(name, known.keys()));
    if (flag.refusal) throw badOption(`${name} cannot be honoured: ${flag.refusal}`);
    const next = args.at(at);
    const takesNext =
      flag.kind === "switch" ? /^(true|false)$/i.test(next ?? "") : !known.has(next?.split("=")[0] ?? name);
    const text = attached ?? (takesNext ? args[at++] : flag.kind === "switch" ? "true" : undefined);
    if (text === undefined) throw refuse(`${name} needs a value`);
    const { texts = [] } = given.get(flag) ?? {};
    if (flag.kind !== "list" && texts.some((earlier) => earlier !== text))
      throw refuse(`${name} is given twice, as ${quote(texts[0])} and as ${quote(text)}`);
    texts.push(text);
    given.set(flag, { name, texts });
  }
  const lacking = Object.values(table).filter((flag) => flag.isRequired && !given.has(flag));
  if (lacking.length > 0) throw refuse(`${command} needs ${lacking.map(({ names }) => names.join("/")).join(" and ")}`);
  const values = Object.entries(table).map(([key, flag]) => {
    const { name = flag.names[0], texts = [] } = given.get(flag) ?? {};
    return [key, flag.read(texts, name)];
  });
  return {
    values: Object.fromEntries(values),
    ignored: [...given].flatMap(([{ isIgnored }, { name }]) => (isIgnored ? [name] : [])),
  };
}
