// The command clear-registrations removes the transforms that were added last.

import { badOption } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { sumOf } from "../../base/math.js";
import { registrationPath } from "../../output/xml/dataset-xml.js";
import { saveXml, XmlText } from "../../output/xml/editor.js";
import type { CommandContext, XmlCommand } from "../steps/command.js";
import { narrow, readXmlProject } from "../steps/views.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { CLEAR_REGISTRATIONS_FLAGS } from "../syntax/registration-tables.js";

export async function clearRegistrations(
  values: ValuesOf<typeof CLEAR_REGISTRATIONS_FLAGS>,
  context: CommandContext,
): Promise<XmlCommand> {
  const { keep, remove } = values;
  if ((keep === undefined) === (remove === undefined)) throw badOption("give either --keep N or --remove N.");
  const { path, views } = narrow(await readXmlProject(values, context), values, context);
  return {
    facts: { xml: path, views: views.length },
    async run() {
      const text = await XmlText.read(path);
      // The transform that is applied last is listed first.
      const removed = sumOf(views, ({ timepoint, setup }) =>
        text.removeChildren(registrationPath(timepoint, setup.id), "ViewTransform", (all) =>
          all.slice(0, remove ?? Math.max(0, all.length - (keep ?? 0))),
        ),
      );
      await saveXml(path, text.toString());
      return { change: `removed ${formatCount(removed, "transform")} from ${formatCount(views.length, "view")}.` };
    },
  };
}
