// Stores interest points and their matches as BigStitcher does: in `interestpoints.n5`, and listed in the XML.

import { mapConcurrent } from "../../base/map-concurrent.js";
import type { InterestPointsEntry } from "../../loader/catalog/catalog.js";
import type { Correspondences, Detections, ListName } from "../../loader/points/point-list.js";
import { nameOfList, type PointLists } from "../../loader/points/points.js";
import { sha256 } from "../../runtime/bytes.js";
import { readJson } from "../../storage/io/json.js";
import { kindAt } from "../../storage/io/read.js";
import { removeTree } from "../../storage/io/write.js";
import { joinLocation, nameOf } from "../../storage/store/location.js";
import type { XmlText } from "../xml/editor.js";
import { parentElement } from "../xml/elements.js";
import { escaped } from "../xml/escape.js";
import { writeN5Attributes, writeN5Numbers } from "./n5-numbers.js";

const [CONTAINER, BLOCK_ROWS, OWNER] = ["interestpoints.n5", 300_000, "volfuse xml"];
export const NO_CORRESPONDENCES: Correspondences = { rows: new Float64Array(0), partners: new Map() };

export interface PointList {
  readonly name: ListName;
  readonly params?: string;
  readonly detections: Detections;
  readonly correspondences: Correspondences;
  /** The value of the image at each point. */
  readonly intensities?: Float64Array;
}

/** A label that is more than a plain name must not lead out of the container. */
function usualPathOf({ timepoint, setup, label }: ListName): string {
  return `tpId_${timepoint}_viewSetupId_${setup}/${label.replace(/^\.|[/\\\0]/g, "_") || "_"}`;
}

/** The lists that one XML names. Several XMLs in a folder share the container, and none replaces another's lists. */
export class PointStore {
  readonly #root: string;
  readonly #base: string;
  readonly #owner: string;
  readonly #entries: Map<string, InterestPointsEntry>;
  readonly #isShared: boolean;

  /** `entries` stay listed unless they are saved anew. With `isShared`, another XML may name them too, so they are never written. */
  constructor(base: string, xml: string, entries: readonly InterestPointsEntry[], isShared = false) {
    this.#base = base;
    this.#root = joinLocation(base, CONTAINER);
    this.#owner = nameOf(xml);
    this.#entries = new Map(entries.map((entry) => [nameOfList(entry), entry]));
    this.#isShared = isShared;
  }

  async save(lists: readonly PointList[]): Promise<void> {
    if (lists.length > 0 && !(await readJson(joinLocation(this.#root, "attributes.json"))))
      await writeN5Attributes(this.#root, { n5: "4.0.0" });
    const entries = await mapConcurrent(
      lists,
      async (list) => ({ ...list.name, params: list.params, path: await this.#write(list) }),
      8,
    );
    for (const entry of entries) this.#entries.set(nameOfList(entry), entry);
  }

  /** Deletes the data of lists, once the XML no longer names them. */
  async remove(entries: readonly InterestPointsEntry[]): Promise<void> {
    const own = entries.filter(({ path }) => /^tpId_\d+_viewSetupId_\d+\/[^./\\][^/\\]*$/.test(path));
    await mapConcurrent(own, ({ path }) => removeTree(joinLocation(this.#root, path)));
  }

  listIn(text: XmlText): void {
    const elements = Array.from(this.#entries.values(), ({ timepoint, setup, label, params = "", base, path }) => {
      const filtered = base === undefined ? "" : ` base="${escaped(base)}"`;
      return `<ViewInterestPointsFile timepoint="${timepoint}" setup="${setup}" label="${escaped(label)}" params="${escaped(params)}"${filtered}>${escaped(path)}</ViewInterestPointsFile>`;
    });
    text.set("/ViewInterestPoints", parentElement("ViewInterestPoints", elements));
  }

  /** The usual group, unless it is another's or a list of the Zarr store could hide it. */
  async #pathOf(name: ListName): Promise<string> {
    const usual = usualPathOf(name);
    const group = joinLocation(this.#root, usual);
    const isFree =
      (!this.#isShared && this.#entries.get(nameOfList(name))?.path === usual) ||
      (await readJson(joinLocation(group, "attributes.json")))?.[OWNER] === this.#owner ||
      !(await kindAt(group));
    const isHidden = await kindAt(joinLocation(this.#base, "interestpoints.zarr"));
    return isFree && !isHidden ? usual : `${usual}-${sha256([this.#owner, name.label]).slice(0, 8)}`;
  }

  async #write({ name, detections, correspondences: { rows, partners }, intensities }: PointList): Promise<string> {
    const path = await this.#pathOf(name);
    const at = (key: string): string => joinLocation(this.#root, path, key);
    await writeN5Attributes(at(""), { [OWNER]: this.#owner });
    // The old matches go first, so that they never meet new points.
    await removeTree(at("correspondences"));
    await writeN5Attributes(at("interestpoints"), { pointcloud: "1.0.0", type: "list", "list version": "1.0.0" });
    await writeN5Numbers(at("interestpoints/id"), "uint64", [1], BLOCK_ROWS, detections.ids);
    await writeN5Numbers(at("interestpoints/loc"), "float64", [3], BLOCK_ROWS, detections.positions);
    if (intensities?.length === 0) await removeTree(at("intensities"));
    else if (intensities) await writeN5Numbers(at("intensities"), "float32", [1], BLOCK_ROWS, intensities);
    if (rows.length > 0) await writeN5Numbers(at("correspondences/data"), "uint64", [3], BLOCK_ROWS, rows);
    const idMap = Object.fromEntries(
      Array.from(partners, ([key, { timepoint, setup, label }]) => [`${timepoint},${setup},${label}`, key]),
    );
    await writeN5Attributes(at("correspondences"), { correspondences: "1.0.0", idMap });
    return path;
  }
}

/** Reads a list as it would be saved again. */
export async function readPointList(lists: PointLists, entry: InterestPointsEntry): Promise<PointList> {
  const { timepoint, setup, label, params } = entry;
  const { detections, correspondences } = await lists.read(entry);
  return { name: { timepoint, setup, label }, params, detections, correspondences };
}

/** The same without the matches to some other lists. */
export function withoutPartners(list: PointList, isDropped: (partner: ListName) => boolean): PointList {
  const { rows, partners } = list.correspondences;
  const kept = new Map([...partners].filter(([, partner]) => !isDropped(partner)));
  return {
    ...list,
    correspondences: { partners: kept, rows: rows.filter((_, at) => kept.has(rows[at - (at % 3) + 2])) },
  };
}
