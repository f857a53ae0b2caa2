// Saves the points of a registration beside its XML. Those of the input stay as they are.

import { FuseError } from "../../base/errors.js";
import type { Catalog } from "../../loader/catalog/catalog.js";
import { PointLists } from "../../loader/points/points.js";
import { type PointList, PointStore, readPointList, withoutPartners } from "../../output/points/store.js";
import type { XmlText } from "../../output/xml/editor.js";
import { folderOf } from "../../storage/store/location.js";
import { POINTS_LABEL } from "../views/detection.js";

/** The input's other labels stay listed. They are copied if the XML lies elsewhere, or if they name the label that is replaced. */
export async function storePoints(
  text: XmlText,
  catalog: Catalog,
  xml: string,
  lists: readonly PointList[],
): Promise<void> {
  const [folder, reader] = [folderOf(xml), new PointLists(catalog)];
  const others = catalog.interestPoints.filter(({ label }) => label !== POINTS_LABEL);
  const store = new PointStore(folder, xml, folder === catalog.basePath ? others : [], true);
  for (const entry of others) {
    const list = await readPointList(reader, entry).catch((error: unknown) => {
      // A list that is lost does not stop a registration that never needed it.
      if (!(error instanceof FuseError && error.code === "MISSING_INPUT")) throw error;
    });
    const kept = list && withoutPartners(list, ({ label }) => label === POINTS_LABEL);
    if (
      kept &&
      (folder !== catalog.basePath || entry.base || kept.correspondences.rows.length < list.correspondences.rows.length)
    )
      await store.save([kept]);
  }
  await store.save(lists);
  store.listIn(text);
}
