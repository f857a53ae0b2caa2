// BigStitcher's interest points: those of one label in one view, and which points of other views they were matched to.

import { FuseError } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import { badField, isObject, readJson } from "../../storage/io/json.js";
import { searching } from "../../storage/store/access.js";
import { joinLocation } from "../../storage/store/location.js";
import { type Catalog, type InterestPointsEntry, viewKey } from "../catalog/catalog.js";
import { readN5Table } from "./n5-table.js";
import type { Correspondences, Detections, ListName, StoredList } from "./point-list.js";
import { readTextCorrespondences, readTextDetections } from "./text-files.js";
import { ZarrPoints } from "./zarr-store.js";

/** The matched points of a list: one for each of its correspondences. */
export interface Matches extends Correspondences {
  readonly positions: Float64Array;
}

export interface WholeList {
  readonly where: string;
  readonly detections: Detections;
  readonly correspondences: Correspondences;
}

const MATCH_AGAIN = "Detect and match the interest points again.";

export function nameOfList({ timepoint, setup, label }: ListName): string {
  return `${JSON.stringify(label)} of view ${viewKey(timepoint, setup)}`;
}

async function readN5Detections(group: string): Promise<Detections | undefined> {
  const positions = await readN5Table(joinLocation(group, "interestpoints/loc"), 3);
  // A table that holds only the id 0 is a block of zeros, which writers leave out.
  const ids = await readN5Table(joinLocation(group, "interestpoints/id"), 1, positions?.length === 3 ? 0 : 1);
  return ids && positions && { ids, positions };
}

async function readN5Correspondences(group: string): Promise<Correspondences> {
  const file = joinLocation(group, "correspondences/attributes.json");
  const { idMap = {} } = (await readJson(file)) ?? {};
  const malformed = (): FuseError => badField(file, "idMap", 'an object such as {"0,1,beads": 0}', idMap);
  if (!isObject(idMap)) throw malformed();
  const partners = new Map<number, ListName>();
  for (const [name, key] of Object.entries(idMap)) {
    const [, timepoint, setup, label] = /^(-?\d+),(\d+),(.*)$/s.exec(name) ?? [];
    if (label === undefined || typeof key !== "number") throw malformed();
    partners.set(key, { timepoint: Number(timepoint), setup: Number(setup), label });
  }
  const rows = await readN5Table(joinLocation(group, "correspondences/data"), 3, 2);
  if (rows || partners.size === 0) return { rows: rows ?? new Float64Array(0), partners };
  throw new FuseError("MISSING_INPUT", `${file}: it names partners, but their data is missing. ${MATCH_AGAIN}`);
}

function n5List(group: string): StoredList {
  return {
    where: group,
    detections: () => readN5Detections(group),
    correspondences: () => readN5Correspondences(group),
  };
}

function textList(stem: string): StoredList {
  return {
    where: `${stem}.ip.txt`,
    detections: () => readTextDetections(`${stem}.ip.txt`),
    correspondences: () => readTextCorrespondences(`${stem}.corr.txt`),
  };
}

function lookUp(path: string, { ids, positions }: Detections, { rows, partners }: Correspondences): Matches {
  const refuse = (problem: string): FuseError => new FuseError("BAD_INPUT", `${path}: ${problem}. ${MATCH_AGAIN}`);
  if (positions.length !== 3 * ids.length) throw refuse(`it has ${ids.length} ids for ${positions.length / 3} points`);
  // Ids are nearly always the positions in the list.
  let indexOfId: Map<number, number> | undefined;
  const matched = new Float64Array(rows.length);
  for (let at = 0; at < rows.length; at += 3) {
    const id = rows[at];
    if (ids[id] !== id) indexOfId ??= new Map(Array.from(ids, (each, i) => [each, i]));
    const index = ids[id] === id ? id : indexOfId?.get(id);
    if (index === undefined) throw refuse(`a correspondence names the point ${id}, which does not exist`);
    if (!partners.has(rows[at + 2])) throw refuse(`a correspondence has the key ${rows[at + 2]}, which idMap lacks`);
    for (let axis = 0; axis < 3; axis++) {
      matched[at + axis] = positions[3 * index + axis];
      if (!(Math.abs(matched[at + axis]) < 2 ** 31)) throw refuse(`the point ${id} lies at ${matched[at + axis]}`);
    }
  }
  return { rows, partners, positions: matched };
}

/** Reads the lists that an XML names, each from wherever it is kept. */
export class PointLists {
  readonly #basePath: string;
  readonly #entries: ReadonlyMap<string, InterestPointsEntry>;
  #store: Promise<ZarrPoints | undefined> | undefined;

  constructor({ basePath, interestPoints }: Pick<Catalog, "basePath" | "interestPoints">) {
    this.#basePath = basePath;
    this.#entries = new Map(interestPoints.map((entry) => [nameOfList(entry), entry]));
  }

  has(name: ListName): boolean {
    return this.#entries.has(nameOfList(name));
  }

  async readMatches(entry: InterestPointsEntry): Promise<Matches> {
    const { where, detections, correspondences } = await this.read(entry);
    return lookUp(where, detections, correspondences);
  }

  read(entry: InterestPointsEntry): Promise<WholeList> {
    return searching(this.#basePath, () => this.#read(entry));
  }

  async #read(entry: InterestPointsEntry): Promise<WholeList> {
    const [list, base] = [await this.#find(entry), await this.#find(this.#baseOf(entry))];
    const detections = await base.detections();
    if (detections) return { where: list.where, detections, correspondences: await list.correspondences() };
    const advice = "Copy them along with the XML, detect them again, or fuse without --non-rigid.";
    throw new FuseError(
      "MISSING_INPUT",
      `${base.where}: the interest points that the XML lists are not here. ${advice}`,
    );
  }

  /** A filtered label has correspondences of its own, among the points of another label. */
  #baseOf(entry: InterestPointsEntry): InterestPointsEntry {
    const chain = new Set([entry]);
    for (let last = entry; ; chain.add(last)) {
      if (last.base === undefined) return last;
      const next = this.#entries.get(nameOfList({ ...last, label: last.base }));
      if (!next || chain.has(next)) {
        const problem = `the interest points ${nameOfList(entry)} filter the label ${quote(last.base)}, which has none`;
        throw new FuseError("BAD_INPUT", `${this.#basePath}: ${problem}. ${MATCH_AGAIN}`);
      }
      last = next;
    }
  }

  /** The Zarr store comes first: BigStitcher keeps the N5 container that it was made from, and no longer updates it. */
  async #find(entry: InterestPointsEntry): Promise<StoredList> {
    const path = entry.path.replaceAll("\\", "/");
    if (path.startsWith("interestpoints/")) return textList(joinLocation(this.#basePath, path));
    this.#store ??= ZarrPoints.open(joinLocation(this.#basePath, "interestpoints.zarr"));
    const store = await this.#store;
    const [, timepoint, setup, label] = /^tpId_(\d+)_viewSetupId_(\d+)\/(.+)$/s.exec(entry.path) ?? [];
    const stored = label && (await store?.find({ timepoint: Number(timepoint), setup: Number(setup), label }));
    return stored || n5List(joinLocation(this.#basePath, "interestpoints.n5", path));
  }
}
