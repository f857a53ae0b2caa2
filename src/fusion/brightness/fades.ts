// Finds where each of two light sheets is the sharper one in a tile, and fades from one to the other there.

import { badOption } from "../../base/errors.js";
import { groupBy } from "../../base/group-by.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { sumOf } from "../../base/math.js";
import { type Axis, withAxis, ZERO } from "../../geometry/vector.js";
import type { SizedView } from "../../loader/catalog/catalog.js";
import type { ViewLevel } from "../../loader/pyramids.js";
import type { Fade } from "../../output/volume/job.js";
import { coincidingViews } from "../../overlaps/overlaps.js";
import type { Comparer } from "./comparer.js";
import { keyOfTile } from "./illumination.js";

const BANDS = 6;
/** The fade takes this share of a tile. */
const FADE_SHARE = 0.2;

/** For each band along an axis, how much sharper the first view is than the second, from −1 to 1. */
async function leadsAlong(axis: Axis, [a, b]: readonly SizedView[], comparer: Comparer): Promise<number[]> {
  const leads: number[] = [];
  for (let band = 0; band < BANDS; band++) {
    const [from, to] = [band, band + 1].map((edge) => Math.round((edge * a.size[axis]) / BANDS));
    const found = await comparer.sharpness(a, b, {
      min: withAxis(ZERO, axis, from),
      size: withAxis(a.size, axis, to - from),
    });
    const total = found ? found.sharpnessA + found.sharpnessB : 0;
    leads.push(found && total > 0 ? (found.sharpnessA - found.sharpnessB) / total : 0);
  }
  return leads;
}

/** It is positive if the first view leads at the start. */
function trendOf(leads: readonly number[]): number {
  return sumOf(leads.keys(), (band) => leads[band] * ((BANDS - 1) / 2 - band));
}

/** The share of the tile before which the leads are most positive. Without evidence it is the middle. */
function crossingOf(leads: readonly number[]): number {
  const scoreOf = (edge: number): number =>
    sumOf(leads.keys(), (band) => (band < edge ? leads[band] : -leads[band])) - 1e-6 * Math.abs(edge - BANDS / 2);
  const edge = Array.from({ length: BANDS + 1 }, (_, i) => i).reduce((best, each) =>
    scoreOf(each) > scoreOf(best) ? each : best,
  );
  if (edge === 0 || edge === BANDS) return edge === 0 ? -FADE_SHARE : 1 + FADE_SHARE;
  const [before, after] = [leads[edge - 1], leads[edge]];
  return (edge + (before > 0 && after < 0 ? before / (before - after) - 0.5 : 0)) / BANDS;
}

/** The sheets come from the same sides in all tiles of an angle, so those decide the direction together. */
export async function findFades(views: readonly SizedView[], comparer: Comparer): Promise<Record<string, Fade>> {
  const groups = coincidingViews(views);
  if (groups.some(({ length }) => length > 2))
    throw badOption(
      "--illumination blend fades between two illuminations, and some tiles have more. Use --illumination best.",
    );
  const measure = async ([key, own]: [string, SizedView[][]]): Promise<{
    key: string;
    pair: SizedView[];
    leads: number[][];
  }> => {
    // Each channel votes once, at its first time point.
    const voters = Array.from(groupBy(own, ([{ setup }]) => setup.channel).values(), ([first]) => first);
    const leads = [0, 1].map(() => new Array<number>(BANDS).fill(0));
    for (const pair of voters)
      for (const axis of [0, 1] as const)
        for (const [band, lead] of (await leadsAlong(axis, pair, comparer)).entries()) leads[axis][band] += lead;
    return { key, pair: own[0], leads };
  };
  const tiles = await mapConcurrent(groupBy(groups, keyOfTile), measure, comparer.lanes);
  const fades: Record<string, Fade> = {};
  for (const own of groupBy(tiles, ({ pair }) => pair[0].setup.angle).values()) {
    const trends = [0, 1].map((axis) => sumOf(own, ({ leads }) => trendOf(leads[axis])));
    const axis = Math.abs(trends[1]) > Math.abs(trends[0]) ? 1 : 0;
    const sign = trends[axis] < 0 ? -1 : 1;
    for (const { key, pair, leads } of own)
      fades[key] = {
        axis,
        first: pair[sign > 0 ? 0 : 1].setup.illumination,
        at: crossingOf(leads[axis].map((lead) => sign * lead)),
      };
  }
  return fades;
}

/** The fade of each view that has a partner. One whose partner is missing keeps its whole weight. */
export function fadesOf<T extends SizedView>(
  views: readonly T[],
  fades: Readonly<Record<string, Fade>>,
): Map<T, (level: ViewLevel) => ViewLevel> {
  const faded = coincidingViews(views).flatMap((group) => {
    const { axis, first, at } = fades[keyOfTile(group)] ?? {};
    if (axis === undefined) return [];
    return group.map((view): [T, (level: ViewLevel) => ViewLevel] => [
      view,
      (level) => {
        const length = level.array.layout.size[axis];
        const ramp = Math.max(1, Math.round(FADE_SHARE * length));
        const start = Math.round(at * length - ramp / 2);
        // A ramp at the edge of the tile begins outside it, so that even the last voxel outweighs a view that has faded.
        const [from, to] =
          view.setup.illumination === first ? [-1, Math.min(length, start + ramp)] : [Math.max(-1, start), length];
        return { ...level, fade: { axis, from, to, ramp } };
      },
    ]);
  });
  return new Map(faded);
}
