import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { expect, it } from "vitest";
import * as api from "../src/index.js";

/** Each imports only from itself and from the layers before it. */
const LAYERS = [
  ["base"],
  ["runtime"],
  ["geometry"],
  ["kernels"],
  ["storage"],
  ["loader"],
  ["jobs"],
  ["output"],
  ["options", "overlaps"],
  ["fusion", "registration"],
  ["workflow"],
  ["cluster", "viewer"],
  ["bigstitcher"],
  ["index", "browser"],
  ["cli"],
];

type Edge = readonly [from: string, to: string];

const sources = new Map(
  readdirSync("src", { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".ts"))
    .map((name) => [name.replaceAll("\\", "/").slice(0, -3), readFileSync(`src/${name}`, "utf8")]),
);
/** Imports of types and dynamic imports count too. */
const imports = [...sources].flatMap(([file, text]) =>
  [...text.matchAll(/(?:from |import\(?\s*)"(\.[^"]*?)(?:\.js)?"/g)].map(
    ([, to]): Edge => [file, posix.join(posix.dirname(file), to)],
  ),
);
const layerOf = (file: string) => file.split("/")[0];
const rankOf = (file: string) => LAYERS.findIndex((names) => names.includes(layerOf(file)));

/** Returns one circle of the graph, or nothing. */
function findCircle(edges: readonly Edge[]): string[] {
  const cleared = new Set<string>();
  const visit = (node: string, path: string[]): string[] => {
    if (path.includes(node)) return [...path.slice(path.indexOf(node)), node];
    if (cleared.has(node)) return [];
    for (const [from, to] of edges) {
      const circle = from === node && to !== node ? visit(to, [...path, node]) : [];
      if (circle.length > 0) return circle;
    }
    cleared.add(node);
    return [];
  };
  return edges.reduce<string[]>((found, [from]) => (found.length > 0 ? found : visit(from, [])), []);
}

/** The two files or sub-folders of one folder that an import joins. */
function siblings([from, to]: Edge): Edge {
  const [a, b] = [from.split("/"), to.split("/")];
  const depth = a.findIndex((name, i) => name !== b[i]) + 1;
  return [a.slice(0, depth).join("/"), b.slice(0, depth).join("/")];
}

const filesMatching = (pattern: RegExp, outside: string) =>
  [...sources].filter(([file, text]) => layerOf(file) !== outside && pattern.test(text)).map(([file]) => file);

it("imports follow the layers", () => {
  expect(imports.length).toBeGreaterThan(sources.size);
  expect([...sources.keys()].filter((file) => rankOf(file) < 0)).toEqual([]);
  expect(imports.filter(([from, to]) => layerOf(from) !== layerOf(to) && rankOf(to) >= rankOf(from))).toEqual([]);
});

it("the search for circles finds one", () => {
  const edges: Edge[] = [
    ["a", "b"],
    ["b", "c"],
    ["c", "d"],
    ["d", "b"],
  ];
  expect(findCircle(edges)).toEqual(["b", "c", "d", "b"]);
});

it("no circle of imports joins files or folders", () => {
  expect(findCircle(imports)).toEqual([]);
  expect(findCircle(imports.map(siblings))).toEqual([]);
  const withinLayers = imports.filter(([from, to]) => layerOf(from) === layerOf(to));
  expect(findCircle(withinLayers.map(([from, to]) => [posix.dirname(from), posix.dirname(to)]))).toEqual([]);
});

it("only storage asks whether a location is a URL, and only output whether a format is packed", () => {
  expect(filesMatching(/\bis(Remote|S3|Http)\b/, "storage")).toEqual([]);
  expect(filesMatching(/\bpacker\b/, "output")).toEqual([]);
});

it("the library exports these names and no others", () => {
  const names = [
    "FuseError",
    "configureFetchers",
    "fetcherStats",
    "fuse",
    "fusedSource",
    "openDataset",
    "register",
    "zarrStore",
  ];
  expect(Object.keys(api).sort()).toEqual(names);
});
