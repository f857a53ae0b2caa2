// `interestpoints.zarr`, version 2. Each label and time point has a group, whose current generation holds the rows of
// all its setups in five tables. `entries` and `partners` say which rows are whose.

import { FuseError } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { badField, field, readJson } from "../../storage/io/json.js";
import { namesIn } from "../../storage/io/read.js";
import { canList } from "../../storage/io/stores.js";
import { joinLocation } from "../../storage/store/location.js";
import { corrupt } from "../../storage/store/read-errors.js";
import type { Correspondences, Detections, ListName, StoredList } from "./point-list.js";
import { type RowRange, readZarrRows } from "./zarr-table.js";

const INDEX_COLUMNS = 6;
/** This many groups hold the labels of one time point. */
const RECENT_GROUPS = 16;

interface Entry {
  readonly points: RowRange;
  readonly matches: RowRange;
  readonly partners: (RowRange & { readonly name: ListName })[];
}

/** The key of `entries` is the setup. */
interface Generation {
  readonly path: string;
  readonly entries: ReadonlyMap<number, Entry>;
}

async function attributesOf(group: string): Promise<unknown> {
  const metadata = await readJson(joinLocation(group, "zarr.json"));
  return metadata && (metadata.attributes ?? {});
}

function folderOfLabel(label: string): string {
  const escaped = (text: string): string => Buffer.from(text).toString("hex").toUpperCase().replace(/../g, "%$&");
  return label === "" ? "%" : label.replace(/^\.\.?$|[^\w.-]+/g, escaped);
}

async function readIndex(path: string): Promise<number[][]> {
  const table = await readZarrRows(path, INDEX_COLUMNS);
  return Array.from({ length: table.length / INDEX_COLUMNS }, (_, row) => [
    ...table.subarray(INDEX_COLUMNS * row, INDEX_COLUMNS * (row + 1)),
  ]);
}

async function readGeneration(group: string): Promise<Generation | undefined> {
  const generation = field(await attributesOf(group), "generation");
  if (generation === undefined) return undefined;
  if (!Number.isSafeInteger(generation))
    throw badField(joinLocation(group, "zarr.json"), "generation", "a number", generation);
  const path = joinLocation(group, `g${generation}`);
  const entries = new Map<number, Entry>();
  for (const [setup, , first, count, firstMatch, matchCount] of await readIndex(joinLocation(path, "entries"))) {
    entries.set(setup, { points: { first, count }, matches: { first: firstMatch, count: matchCount }, partners: [] });
  }
  const labels = field(await attributesOf(path), "partnerLabels");
  for (const [own, timepoint, setup, index, first, count] of await readIndex(joinLocation(path, "partners"))) {
    const label: unknown = Array.isArray(labels) ? labels[index] : undefined;
    if (typeof label !== "string") {
      throw badField(
        joinLocation(path, "zarr.json"),
        "partnerLabels",
        `a list of at least ${index + 1} labels`,
        labels,
      );
    }
    entries.get(own)?.partners.push({ name: { timepoint, setup, label }, first, count });
  }
  return { path, entries };
}

async function readDetections(path: string, { points }: Entry): Promise<Detections> {
  return {
    ids: await readZarrRows(joinLocation(path, "id"), 1, points),
    positions: await readZarrRows(joinLocation(path, "points"), 3, points),
  };
}

async function readCorrespondences(path: string, { matches, partners }: Entry): Promise<Correspondences> {
  const rows = await readZarrRows(joinLocation(path, "corr"), 3, matches);
  // The third column, a consensus set, gives way to the key of the partner.
  let row = 0;
  for (const [key, { first, count }] of [...partners.entries()].sort((a, b) => a[1].first - b[1].first)) {
    if (count > 0 && first !== matches.first + row) break;
    for (const end = row + count; row < end; row++) rows[3 * row + 2] = key;
  }
  if (row !== matches.count)
    throw corrupt(joinLocation(path, "partners"), "it does not agree with the table of entries");
  return { rows, partners: new Map(partners.map(({ name }, key) => [key, name])) };
}

export class ZarrPoints {
  readonly #path: string;
  readonly #groups = lruCache<string, Promise<Generation | undefined>>(RECENT_GROUPS);

  private constructor(path: string) {
    this.#path = path;
  }

  /** Returns undefined if there is no store. */
  static async open(path: string): Promise<ZarrPoints | undefined> {
    const attributes = await attributesOf(path);
    if (!attributes) return undefined;
    const version = field(attributes, "interestpoints");
    if (!String(version).startsWith("2.")) {
      const problem = `it holds interest points of version ${quote(version)}, and only version 2 can be read`;
      const advice = "Detect and match them again in a current BigStitcher, or move it away to use interestpoints.n5.";
      throw new FuseError("UNSUPPORTED", `${path}: ${problem}. ${advice}`);
    }
    // Staged edits would override the tables.
    const staged = !canList(path) ? [] : await namesIn(joinLocation(path, "staging"));
    if (staged.some((name) => name.endsWith(".stage"))) {
      const problem = "it holds changes to the interest points that BigStitcher has not finished saving";
      const advice = "Let its job end, or open the dataset in BigStitcher and save it.";
      throw new FuseError("BAD_INPUT", `${joinLocation(path, "staging")}: ${problem}. ${advice}`);
    }
    return new ZarrPoints(path);
  }

  /** Returns undefined if the store lacks the list. */
  async find({ timepoint, setup, label }: ListName): Promise<StoredList | undefined> {
    const group = joinLocation(this.#path, folderOfLabel(label), `tp${timepoint}`);
    const generation = await (this.#groups.get(group) ?? remember(this.#groups, group, readGeneration(group)));
    const entry = generation?.entries.get(setup);
    if (!generation || !entry) return undefined;
    return {
      where: `${group}, setup ${setup}`,
      detections: () => readDetections(generation.path, entry),
      correspondences: () => readCorrespondences(generation.path, entry),
    };
  }
}
