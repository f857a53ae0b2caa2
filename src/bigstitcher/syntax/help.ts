import type { Flag, FlagTable } from "./flag.js";

const [NAME_WIDTH, LINE_WIDTH] = [28, 110];

function wrap(text: string, indent: number): string {
  const lines = text.match(new RegExp(`\\S.{0,${LINE_WIDTH - indent - 1}}(?=\\s|$)`, "g")) ?? [];
  return lines.join(`\n${" ".repeat(indent)}`);
}

function lineOf({ names, help, isRequired }: Flag<unknown>): string {
  return `${`  ${names.join(", ")}`.padEnd(NAME_WIDTH - 1)} ${wrap(isRequired ? `${help} (required)` : help, NAME_WIDTH)}`;
}

export function helpText(command: string, purpose: string, table: FlagTable): string {
  const flags = Object.values(table);
  const paragraph = (title: string, chosen: readonly Flag<unknown>[]): string[] =>
    chosen.length > 0 ? ["", wrap(`${title}: ${chosen.flatMap(({ names }) => names).join(", ")}`, 2)] : [];
  return [
    `fuse ${command} [flags]`,
    "",
    wrap(`${purpose} The flags are those of BigStitcher-Spark; defaults are in brackets.`, 0),
    "",
    ...flags.filter(({ help }) => help).map(lineOf),
    ...paragraph(
      "Accepted, though they only steer Spark",
      flags.filter(({ isIgnored }) => isIgnored),
    ),
    ...paragraph(
      "Refused",
      flags.filter(({ refusal }) => refusal),
    ),
  ].join("\n");
}
