// What a registration tells its user.

import { FuseError } from "../../base/errors.js";
import { formatCount, formatList } from "../../base/format.js";
import { median, rootMeanSquare, sumOf } from "../../base/math.js";
import { dotProduct, type Vec3 } from "../../geometry/vector.js";
import type { Options } from "../../options/options.js";
import type { Alignment } from "../job/align.js";
import type { TileLink } from "../tiles/links.js";
import type { MosaicResult } from "../tiles/mosaic.js";
import type { ViewAlignment } from "../views/align-views.js";
import { POINTS_LABEL } from "../views/detection.js";

/** A residual above this many voxels shows in the seams. */
const VISIBLE_RESIDUAL = 1;
/** The distance between matched points also holds the error of finding them. */
const VISIBLE_POINT_RESIDUAL = 2.5;
const FEW_POINTS = 20;

export interface UnplacedTile {
  readonly name: string;
  readonly tile: number;
  readonly timepoint: number;
  readonly setups: readonly number[];
  readonly reason: string;
  /** It is set for views that no points place. The XML lists them as missing, and they are not fused. */
  readonly isLeftOut?: true;
}

export interface RegistrationSummary {
  readonly method: "tiles" | "points";
  /** The number of views that were registered. */
  readonly views: number;
  /** The number of measured shifts, and of pairs matched by their points, that the solution rests on. */
  readonly links: number;
  /** The tiles without a usable link, which follow the stage model, and the views that are left out. */
  readonly unplaced: readonly UnplacedTile[];
  /** The root mean square of the links' residuals, in voxels. */
  readonly rmsResidual: number;
  /** What was found about the stage, the grid, the channels and the drift. */
  readonly findings: readonly string[];
  readonly warnings: readonly string[];
}

/** The reason by the index of each tile that has no usable link. */
export function unplacedIn({ mosaic, links }: MosaicResult): Map<number, string> {
  const reasons = new Map(mosaic.length > 1 ? mosaic.map((_, tile) => [tile, "It overlaps no other tile."]) : []);
  const endsOf = (some: readonly TileLink[]): number[] => some.flatMap(({ from, to }) => [from, to]);
  for (const tile of endsOf(links)) reasons.set(tile, "Its overlaps show no structure in common with its neighbours.");
  for (const tile of endsOf(links.filter(({ measured }) => measured)))
    reasons.set(tile, "The other links contradict its shifts.");
  for (const tile of endsOf(links.filter(({ isUsed }) => isUsed))) reasons.delete(tile);
  return reasons;
}

function hasNoLoop({ mosaic, links, components }: MosaicResult): boolean {
  const used = links.filter(({ isUsed }) => isUsed).length;
  return used > 0 && used === mosaic.length - new Set(components).size;
}

function formatShift(shift: Vec3): string {
  return `(${shift.map((value) => Number(value.toFixed(2)) + 0).join(", ")})`;
}

function findingsOf({ findings, channels, drifts, mosaics }: Alignment): string[] {
  const farthest = (shifts: readonly Vec3[]): Vec3 =>
    shifts.reduce((a, b) => (dotProduct(b, b) > dotProduct(a, a) ? b : a));
  return [
    ...findings,
    ...(mosaics.some(hasNoLoop)
      ? ["The links form no loop, so they cannot check each other, and the residual says little. Look at the seams."]
      : []),
    ...(mosaics.some(({ wasWidened }) => wasWidened)
      ? ["Some tiles were far from their stage positions, so the search was widened for them."]
      : []),
    ...channels.flatMap(({ channel, shift }) =>
      shift ? [`Channel ${channel} was moved by ${formatShift(shift)} voxels.`] : [],
    ),
    ...drifts.map(
      ({ voxelShifts }) => `The time points were moved by up to ${formatShift(farthest(voxelShifts))} voxels.`,
    ),
  ];
}

function warningsOf(
  { mosaics, channels, drifts, byPoints }: Alignment,
  unplaced: readonly UnplacedTile[],
  rmsResidual: number,
  { model }: Options,
): string[] {
  const links = mosaics.flatMap((result) => result.links);
  const dropped = links.filter(({ measured, isUsed }) => measured && !isUsed).length;
  const ambiguous = links.filter(({ measured, isUsed }) => isUsed && measured?.isAmbiguous).length;
  const groups = mosaics.reduce(
    (most, result) => Math.max(most, new Set(result.components).size - unplacedIn(result).size),
    0,
  );
  const angles = new Set(mosaics.map(({ mosaic }) => mosaic[0].views[0].setup.angle)).size;
  const lostTimes = drifts.flatMap(({ series, unlinked }) =>
    unlinked.map((index) => series[index].mosaic[0].views[0].timepoint),
  );
  lostTimes.push(...(byPoints?.lostTimepoints ?? []));
  const names = formatList([...new Set(unplaced.map(({ name }) => name))], 6);
  const otherModel = model === "affine" ? "" : " If the tiles are turned or distorted, try --model affine.";
  return [
    unplaced.length > 0 &&
      `${formatCount(unplaced.length, "tile")} could not be linked to any other, and follow${unplaced.length > 1 ? "" : "s"} the stage: ${names}.`,
    groups > 1 &&
      `The tiles fall into ${groups} groups with no link between them. The groups lie to each other as the stage says.`,
    dropped > 0 &&
      `${formatCount(dropped, "link")} contradicted the others, and ${dropped > 1 ? "were" : "was"} dropped.${10 * dropped > links.length ? otherModel : ""}`,
    ambiguous > 0 &&
      `In ${formatCount(ambiguous, "overlap")} the structure repeats, and the shift nearest to the expected one was taken.`,
    rmsResidual > VISIBLE_RESIDUAL &&
      `The links disagree by ${rmsResidual.toFixed(1)} voxels, which may show in the seams.${otherModel}`,
    angles > 1 &&
      !byPoints &&
      `The tiles were aligned within each of the ${angles} angles. The angles were not aligned with each other.`,
    ...channels.map(
      ({ channel, shift }) =>
        !shift &&
        `Channel ${channel} shows no structure in common with the first, so its chromatic shift is not corrected.`,
    ),
    lostTimes.length > 0 &&
      `No link joins these time points to the first, so their drift is not known: ${formatList(lostTimes)}.`,
  ].filter((warning) => warning !== false);
}

function leftOutViews({ groups }: ViewAlignment): UnplacedTile[] {
  return groups
    .filter(({ isPlaced }) => !isPlaced)
    .map(({ name, views, points }) => ({
      name,
      tile: views[0].setup.tile,
      timepoint: views[0].timepoint,
      setups: views.map(({ setup }) => setup.id),
      reason:
        points < FEW_POINTS
          ? `It shows only ${formatCount(points, "point")}.`
          : `Its ${formatCount(points, "point")} match those of no view that is placed.`,
      isLeftOut: true,
    }));
}

function pointWarnings(byPoints: ViewAlignment): string[] {
  const names = leftOutViews(byPoints).map(({ name, timepoint }) => `${name} at time point ${timepoint}`);
  const worst = byPoints.pairs.reduce((most, { residual = 0 }) => Math.max(most, residual), 0);
  return [
    names.length > 0 &&
      `These views could not be placed by their points, so they are listed as missing and are not fused: ${formatList(names, 6)}.`,
    worst > VISIBLE_POINT_RESIDUAL &&
      `Matched points stay up to ${worst.toFixed(1)} voxels apart. Leave --model out, or fuse with --non-rigid ${POINTS_LABEL}.`,
  ].filter((warning) => warning !== false);
}

/** Whether views were to be aligned by their points, and no two were. Links within the angles are then no result. */
export function isFailure({ byPoints }: Alignment, { links }: RegistrationSummary): boolean {
  return (
    links === 0 ||
    (byPoints !== undefined &&
      byPoints.pairs.length > 0 &&
      byPoints.pairs.every(({ residual }) => residual === undefined))
  );
}

function whyNoPointsMatch({ groups }: ViewAlignment): string {
  const counts = `${formatList(
    groups.map(({ name, points }) => `${name} has ${points}`),
    6,
  )}`;
  const advice =
    "Look at them with `fuse view`. Name the channel with beads or nuclei by --register-channel, or align only the tiles of each angle with --method tiles";
  const cause =
    median(groups.map(({ points }) => points)) < FEW_POINTS
      ? "the views show too few beads or nuclei"
      : "no two views show the same points, in any rotation, mirrored, or with another z step";
  return `${cause} (${counts}). ${advice}`;
}

export function summarizeAlignment(alignment: Alignment, options: Options): RegistrationSummary {
  const { mosaics, drifts, channels, corrections } = alignment;
  const residuals = [
    ...mosaics.flatMap(({ links }) => links.flatMap(({ isUsed, residual = 0 }) => (isUsed ? [residual] : []))),
    ...[...drifts, ...channels.filter(({ shift }) => shift)].flatMap((each) => each.residuals),
  ];
  const unplaced = mosaics.flatMap((result) =>
    Array.from(unplacedIn(result), ([index, reason]): UnplacedTile => {
      const { name, views } = result.mosaic[index];
      return {
        name,
        tile: views[0].setup.tile,
        timepoint: views[0].timepoint,
        setups: views.map(({ setup }) => setup.id),
        reason,
      };
    }),
  );
  const { byPoints } = alignment;
  const all = [...residuals, ...(byPoints?.pairs.flatMap(({ residual }) => residual ?? []) ?? [])];
  return {
    method: byPoints ? "points" : "tiles",
    views: corrections.size,
    links: all.length,
    unplaced: [...unplaced, ...(byPoints ? leftOutViews(byPoints) : [])],
    rmsResidual: rootMeanSquare(all),
    findings: [...findingsOf(alignment), ...(byPoints?.findings ?? [])],
    warnings: [
      ...warningsOf(alignment, unplaced, rootMeanSquare(residuals), options),
      ...(byPoints ? pointWarnings(byPoints) : []),
    ],
  };
}

/** The error for a registration in which nothing links, with its likely cause. */
export function nothingLinks(
  { catalog, mosaics, byPoints }: Alignment,
  { maxShift, registerChannel, grid, alignTimepoints, alignChannels }: Options,
): FuseError {
  const pairs = sumOf(mosaics, ({ links }) => links.length);
  const hasTiles = mosaics.some(({ mosaic }) => mosaic.length > 1);
  const doubts = [
    maxShift ? "raise --max-shift or leave it out" : "give a larger --max-shift",
    ...(registerChannel ? ["choose another --register-channel"] : []),
    grid ? "check the columns and rows of --grid" : "check the unit of the positions, or replace them with --grid",
  ];
  const problem =
    pairs > 0
      ? `none of the ${formatCount(pairs, "overlap")} shows the same structure in both tiles. They are empty, or the tiles lie elsewhere than stated. Look at them with \`fuse view\`; then ${doubts.join(", or ")}`
      : hasTiles
        ? "no two tiles overlap where they are stated to lie. The positions may be in another unit, or the pixel size wrong. Correct them, or replace them with --grid"
        : alignTimepoints || alignChannels
          ? "its time points or channels show no structure in common, or there is only one. Look at them with `fuse view`"
          : "it has only one tile at each time point and angle. To correct drift or chromatic shift, give --align-timepoints or --align-channels";
  return new FuseError(
    "REGISTRATION_FAILED",
    `${catalog.path}: nothing could be registered: ${byPoints?.pairs.length ? whyNoPointsMatch(byPoints) : problem}.`,
  );
}
