import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { expect, it } from "vitest";
import * as api from "../src/index.js";

/** Each imports only from itself and from the layers before it. */
const LAYERS = [
  ["base"],
  ["geometry"],
  ["kernels"],
  ["storage"],
  ["loader"],
  ["fusion"],
  ["cluster", "viewer"],
  ["bigstitcher"],
  ["index"],
  ["cli"],
];
const folderOf = (path: string): string =>
  relative("src", path)
    .split(sep)[0]
    .replace(/\.[jt]s$/, "");
const rankOf = (path: string): number => LAYERS.findIndex((names) => names.includes(folderOf(path)));

it("imports follow the layers", () => {
  const names = readdirSync("src", { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".ts"));
  const files = names.map((name) => join("src", name));
  const imports = files.flatMap((file) =>
    [...readFileSync(file, "utf8").matchAll(/(?:from |import\(?\s*)"(\.[^"]*)"/g)].map(([, to]) => [
      file,
      join(dirname(file), to),
    ]),
  );
  expect(imports.length).toBeGreaterThan(files.length);
  expect(files.filter((file) => rankOf(file) < 0)).toEqual([]);
  expect(imports.filter(([from, to]) => folderOf(from) !== folderOf(to) && rankOf(to) >= rankOf(from))).toEqual([]);
});

it("the library exports these names and no others", () => {
  expect(Object.keys(api).sort()).toEqual([
    "FuseError",
    "configureFetchers",
    "fetcherStats",
    "fuse",
    "fusedSource",
    "openDataset",
    "zarrStore",
  ]);
});
