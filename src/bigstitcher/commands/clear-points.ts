// The command clear-interestpoints removes all stored points, or their matches.

import { formatCount } from "../../base/format.js";
import { NO_CORRESPONDENCES, PointStore } from "../../output/points/store.js";
import { saveXml, XmlText } from "../../output/xml/editor.js";
import type { CommandContext, XmlCommand } from "../steps/command.js";
import { readLists, saveLists } from "../steps/point-groups.js";
import { readXmlProject } from "../steps/views.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { CLEAR_POINTS_FLAGS } from "../syntax/registration-tables.js";

export async function clearInterestPoints(
  values: ValuesOf<typeof CLEAR_POINTS_FLAGS>,
  context: CommandContext,
): Promise<XmlCommand> {
  const catalog = await readXmlProject(values, context);
  const { path, basePath, interestPoints, views } = catalog;
  const lists = `${formatCount(interestPoints.length, "list")} of points`;
  return {
    facts: { xml: path, views: views.length },
    async run() {
      if (values.correspondencesOnly) {
        await saveLists(
          catalog,
          (await readLists(catalog, interestPoints)).map((list) => ({ ...list, correspondences: NO_CORRESPONDENCES })),
        );
        return { change: `removed the matches from ${lists}.` };
      }
      const [store, text] = [new PointStore(basePath, path, []), await XmlText.read(path)];
      store.listIn(text);
      await saveXml(path, text.toString());
      await store.remove(interestPoints);
      return { change: `removed ${lists}.` };
    },
  };
}
