// The stored points of the selected views, and the groups in which those views move.

import { badOption, FuseError } from "../../base/errors.js";
import { formatList, quote } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import {
  type Catalog,
  type InterestPointsEntry,
  keyOfView,
  type ViewEntry,
  viewKey,
} from "../../loader/catalog/catalog.js";
import { PointLists } from "../../loader/points/points.js";
import { type PointList, PointStore, readPointList } from "../../output/points/store.js";
import { saveXml, XmlText } from "../../output/xml/editor.js";
import type { GroupValues } from "../syntax/registration-tables.js";

export function groupViews<View extends ViewEntry>(views: readonly View[], values: GroupValues): View[][] {
  const { groupIllums, groupChannels, groupTiles, splitTimepoints } = values;
  const keyOf = ({ timepoint, setup: { id, angle, tile, channel, illumination } }: View): string => {
    if (splitTimepoints) return String(timepoint);
    if (!groupIllums && !groupChannels && !groupTiles) return viewKey(timepoint, id);
    return String([timepoint, angle, groupTiles || tile, groupChannels || channel, groupIllums || illumination]);
  };
  return [...groupBy(views, keyOf).values()];
}

export function referenceTimepointOf(
  { views, path }: Catalog,
  { referenceTP = views[0].timepoint }: GroupValues,
): number {
  if (views.some(({ timepoint }) => timepoint === referenceTP)) return referenceTP;
  throw badOption(`${path}: --referenceTP ${referenceTP} is not among the selected time points.`);
}

/** Returns whether views of two time points are compared. */
export function timeRuleOf(catalog: Catalog, values: GroupValues): (a: number, b: number) => boolean {
  const reference = referenceTimepointOf(catalog, values);
  return {
    TIMEPOINTS_INDIVIDUALLY: (a: number, b: number) => a === b,
    TO_REFERENCE_TIMEPOINT: (a: number, b: number) => a === b || a === reference || b === reference,
    ALL_TO_ALL: () => true,
    ALL_TO_ALL_WITH_RANGE: (a: number, b: number) => Math.abs(a - b) <= values.rangeTP,
  }[values.timeMode];
}

/** The lists of these labels in the catalog's views. Each label must have one. */
export function entriesOf({ path, views, interestPoints }: Catalog, labels: readonly string[]): InterestPointsEntry[] {
  if (labels.length === 0) throw badOption("-l is missing. Give the label under which the points were detected.");
  const keys = new Set(views.map(keyOfView));
  const own = interestPoints.filter(({ timepoint, setup }) => keys.has(viewKey(timepoint, setup)));
  const known = [...new Set(own.map(({ label }) => label))];
  const absent = labels.find((label) => !known.includes(label));
  if (absent === undefined) return own.filter(({ label }) => labels.includes(label));
  const advice = known.length > 0 ? `Its labels are ${formatList(known)}.` : "Run `fuse detect-interestpoints` first.";
  throw new FuseError(
    "BAD_INPUT",
    `${path}: no selected view has interest points labelled ${quote(absent)}. ${advice}`,
  );
}

export function readLists(catalog: Catalog, entries: readonly InterestPointsEntry[]): Promise<PointList[]> {
  const reader = new PointLists(catalog);
  return mapConcurrent(entries, (entry) => readPointList(reader, entry), 8);
}

/** Saves lists into the project's own container, and then its XML. */
export async function saveLists(
  { basePath, path, interestPoints }: Catalog,
  lists: readonly PointList[],
): Promise<void> {
  const [store, text] = [new PointStore(basePath, path, interestPoints), await XmlText.read(path)];
  await store.save(lists);
  store.listIn(text);
  await saveXml(path, text.toString());
}
