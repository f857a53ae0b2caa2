// The few checks of brightness that every plan needs. The rest of this folder loads only when a correction is used.

import { formatCount, formatList, sentencesIf } from "../../base/format.js";
import type { Catalog, SizedView, ViewEntry } from "../../loader/catalog/catalog.js";
import { type Options, optionsIn } from "../../options/options.js";
import type { Job, SideInput } from "../../output/volume/job.js";
import { coincidingViews } from "../../overlaps/overlaps.js";

export const SIDE_INPUTS: readonly SideInput[] = [
  "dark field",
  "flat field",
  "intensity coefficients",
  "intensity adjustments",
];
const MIXING_FUSIONS = ["blend", "average"];

export function needsIntensityCorrection({ images }: Catalog, views: readonly ViewEntry[], options: Options): boolean {
  const isAsked = typeof options.illumination === "string" || optionsIn("Brightness").some((name) => options[name]);
  return views.length > 0 && (isAsked || views.some((view) => images.flatFieldOf?.(view)?.active));
}

/** Returns the names of the corrections that apply, in their order. */
export function correctionsOf({ brightness }: Job): string[] {
  const inUse = SIDE_INPUTS.filter((kind) => brightness?.sideInputs[kind] !== undefined);
  const { shadings = {}, gains, fades } = brightness ?? {};
  const isShaded =
    brightness?.shadings &&
    !(
      Object.keys(shadings).length > 0 && Object.values(shadings).every(({ coefficients }) => coefficients.length === 0)
    );
  return [
    ...inUse,
    ...sentencesIf({
      "estimated flat field": isShaded,
      "matched intensities": gains !== undefined,
      "blended illuminations": fades !== undefined,
    }),
  ];
}

/** One side of a light sheet is usually blurred by scattering, and spoils the other in a mean. */
export function illuminationWarnings(job: Job, views: readonly SizedView[]): string[] {
  const mixed = new Set(
    job.channels.filter(({ fusion = job.fusion }) => MIXING_FUSIONS.includes(fusion)).map(({ id }) => id),
  );
  const groups =
    job.masks || job.brightness?.fades ? [] : coincidingViews(views.filter(({ setup }) => mixed.has(setup.channel)));
  if (groups.length === 0) return [];
  const ids = [...new Set(groups.flat().map(({ setup }) => setup.illumination))].sort((a, b) => a - b);
  const tiles = [...new Set(groups.map(([{ setup }]) => setup.tile))].sort((a, b) => a - b);
  const problem = `The illuminations ${formatList(ids)} coincide in ${formatCount(tiles.length, "tile")} (${formatList(tiles, 8)})`;
  const advice =
    "--illumination best takes the sharper one of each tile, blend fades between them, and --illumination ID the same one for all.";
  return [`${problem} and will be averaged, the blurred with the sharp. ${advice}`];
}

export function estimatesFlatField({ flatField }: Options): boolean {
  return flatField?.length === 1 && flatField[0].toLowerCase() === "auto";
}

/** Whether views must be compared before they can be corrected. */
export function comparesViews(options: Options): boolean {
  return Boolean(options.matchIntensities) || typeof options.illumination === "string" || estimatesFlatField(options);
}
