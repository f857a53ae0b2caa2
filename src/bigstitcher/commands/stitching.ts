// The command stitching measures the shifts between tiles as `fuse register` does, and stores them without moving a view.

import type { FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { shiftOf } from "../../geometry/affine.js";
import { perAxis } from "../../geometry/vector.js";
import type { StitchingResult } from "../../loader/formats/spimdata/stitching-results.js";
import { saveXml, XmlText } from "../../output/xml/editor.js";
import { type Alignment, align } from "../../registration/job/align.js";
import { stitchingResultsOf, storeStitchingResults } from "../../registration/result/registered-xml.js";
import { nothingLinks, summarizeAlignment } from "../../registration/result/summary.js";
import type { MosaicResult } from "../../registration/tiles/mosaic.js";
import type { CommandContext, XmlCommand, XmlOutcome } from "../steps/command.js";
import { measuringCommand, planInPlace } from "../steps/measuring.js";
import { narrow, readXmlProject } from "../steps/views.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { STITCHING_FLAGS } from "../syntax/registration-tables.js";

type Values = ValuesOf<typeof STITCHING_FLAGS>;

function passes({ shift, correlation }: StitchingResult, values: Values): boolean {
  const { minR = -1, maxR, maxShiftX, maxShiftY, maxShiftZ, maxShiftTotal = Infinity } = values;
  const [lengths, limits] = [shiftOf(shift).map(Math.abs), [maxShiftX, maxShiftY, maxShiftZ]];
  const isNear =
    lengths.every((length, axis) => length <= (limits[axis] ?? Infinity)) && Math.hypot(...lengths) <= maxShiftTotal;
  return isNear && correlation >= minR && Math.min(1, correlation) <= maxR;
}

function withWholeShifts(result: MosaicResult): MosaicResult {
  const links = result.links.map(({ measured, ...link }) => ({
    ...link,
    measured: measured && { ...measured, shift: perAxis((axis) => Math.round(measured.shift[axis]) + 0) },
  }));
  return { ...result, links };
}

export async function stitching(values: Values, context: CommandContext): Promise<XmlCommand> {
  const catalog = narrow(await readXmlProject(values, context), values, context);
  const plan = await planInPlace(catalog, "tiles", context);

  const conclude = async (alignment: Alignment): Promise<XmlOutcome | FuseError> => {
    const summary = summarizeAlignment(alignment, plan.options);
    if (summary.links === 0) return nothingLinks(alignment, plan.options);
    for (const { name, reason } of summary.unplaced.slice(0, 5))
      context.warn(`No shift is stored for ${name}. ${reason}`);
    const mosaics = values.wholeVoxels ? alignment.mosaics.map(withWholeShifts) : alignment.mosaics;
    const results = stitchingResultsOf({ catalog, mosaics }).filter((result) => passes(result, values));
    const text = await XmlText.read(catalog.path);
    await storeStitchingResults(text, catalog, alignment.corrections, results);
    await saveXml(catalog.path, text.toString());
    const left =
      results.length < summary.links ? `, and left out ${summary.links - results.length} beyond the limits` : "";
    return {
      links: results.length,
      change: `stored ${formatCount(results.length, "shift")}${left}. \`fuse solver -s STITCHING\` applies them.`,
    };
  };
  return measuringCommand({ plan, measure: (measurer, expect) => align(plan, measurer, expect), conclude }, context);
}
