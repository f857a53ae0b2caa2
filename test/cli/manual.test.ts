import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { PURPOSES } from "../../src/bigstitcher/names.js";
import { ACCESS_FLAGS, REPORT_FLAGS } from "../../src/cli/flags.js";
import { COMMAND_SYNTAX } from "../../src/cli/syntax.js";

test("docs/command-line.md names every command and flag", () => {
  const manual = readFileSync(new URL("../../docs/command-line.md", import.meta.url), "utf8");
  const commands = Object.keys({ ...COMMAND_SYNTAX, ...PURPOSES }).filter((name) => name !== "fuse");
  const tables = [ACCESS_FLAGS, REPORT_FLAGS, ...Object.values(COMMAND_SYNTAX).map(({ flags }) => flags)];
  const words = [
    ...commands.map((name) => `fuse ${name}`),
    ...tables.flatMap(Object.keys).map((name) => `\`--${name}`),
  ];
  expect([...new Set(words)].filter((word) => !new RegExp(`${word}[\` ]`).test(manual))).toEqual([]);
});
