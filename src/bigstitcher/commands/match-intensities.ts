// The command match-intensities compares the overlapping views of each channel and time point.

import { badOption, FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { sumOf } from "../../base/math.js";
import { product, sameVector } from "../../geometry/vector.js";
import { guardFolder, guardInputs, inputsOf } from "../../output/state/guard.js";
import { pairsOf, volumesOf } from "../../overlaps/overlaps.js";
import type { IntensitySettings } from "../../registration/images/protocol.js";
import type { Measurer } from "../../registration/tiles/measurer.js";
import { joinLocation } from "../../storage/store/location.js";
import type { CommandContext, XmlCommand, XmlOutcome } from "../steps/command.js";
import { measuringCommand, planInPlace, sizedViewsOf } from "../steps/measuring.js";
import { narrow, readProject } from "../steps/views.js";
import { readCellCounts, saveCellCounts, saveCellMatches } from "../store/intensity-matches.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { MATCH_INTENSITIES_FLAGS } from "../syntax/intensity-tables.js";

const MOST_CELLS = 2 ** 15;

export async function matchIntensities(
  values: ValuesOf<typeof MATCH_INTENSITIES_FLAGS>,
  context: CommandContext,
): Promise<XmlCommand> {
  const { output, cells, least, most, leastSamples, maxError, maxTrust, leastInliers, leastInlierRatio } = values;
  if (product(cells) > MOST_CELLS)
    throw badOption(`--numCoefficients may give ${MOST_CELLS} cells, found ${product(cells)}.`);
  const catalog = narrow(await readProject(values, context), values, context);
  await guardInputs([joinLocation(output, "matches")], inputsOf(catalog));
  guardFolder(output);
  const earlier = await readCellCounts(output);
  if (earlier && !sameVector(earlier, cells))
    throw badOption(`${output}: it holds matches for --numCoefficients ${earlier}. Give that, or another folder.`);
  const plan = await planInPlace(catalog, "tiles", context);
  const pairs = volumesOf(sizedViewsOf(plan)).flatMap((views) =>
    Array.from(pairsOf(views), (pair) => pair.toSorted((a, b) => a.setup.id - b.setup.id)),
  );
  const settings: IntensitySettings = {
    ...{ cells, least, most, leastSamples, maxError, maxTrust, leastInliers, leastInlierRatio },
    ...{ step: 1 / values.renderScale, comparesHistograms: values.method === "HISTOGRAM" },
  };
  const measure = async (measurer: Measurer, expect: (voxels: number) => void): Promise<number[]> => {
    expect(pairs.length);
    await saveCellCounts(output, cells);
    return measurer.map(pairs, async ([first, second]) => {
      const matches = await measurer.compareIntensities(first, second, settings);
      await saveCellMatches(output, [first, second], matches);
      measurer.advance(1);
      return matches.length;
    });
  };
  const conclude = async (counts: readonly number[]): Promise<XmlOutcome | FuseError> => {
    const links = counts.filter(Boolean).length;
    if (links > 0)
      return {
        links,
        change: `compared ${formatCount(sumOf(counts, Number), "cell")} in ${formatCount(links, "overlap")}. \`fuse solve-intensities\` goes on from them.`,
      };
    const advice = "Check the registration, or lower --numCoefficients or --minNumCandidates, or raise --renderScale.";
    return new FuseError(
      "REGISTRATION_FAILED",
      `${catalog.path}: no two cells share enough voxels in the ${formatCount(pairs.length, "overlap")}. ${advice}`,
    );
  };
  return measuringCommand({ plan, measure, conclude }, context, joinLocation(output, "matches"));
}
