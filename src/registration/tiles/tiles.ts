// Groups views into tiles, whose channels and illuminations move together, and tiles into mosaics.

import { groupBy } from "../../base/group-by.js";
import { type Affine, compose, invert, transformBounds } from "../../geometry/affine.js";
import { type Box, boxOfCentres, boxOfSize, centresOf } from "../../geometry/box.js";
import { affineOf, directionsOf, invertMatrix, linearPartOf, type Matrix3 } from "../../geometry/matrix.js";
import { ZERO } from "../../geometry/vector.js";
import { type Catalog, type SizedView, viewKey } from "../../loader/catalog/catalog.js";
import { coveredShare, neighbourFinder } from "../../overlaps/overlaps.js";
import type { ViewPair } from "../images/protocol.js";

/** Views of one tile id belong together if each covers the first share of the other, and any views at the second. */
const [SAME_ID_SHARE, SAME_PLACE_SHARE] = [0.5, 0.9];
const MOST_COMPARED = 6;
/** Views whose axes differ by more than this sine are not tiles of one mosaic. It is about 5°. */
const MOST_TURN = 0.09;

export interface Tile {
  readonly name: string;
  readonly views: readonly SizedView[];
  /** The views whose voxels are compared. The first stands for the tile. */
  readonly compared: readonly SizedView[];
}

/** The tiles of one time point and angle. */
export type Mosaic = readonly Tile[];

function lightOf({ setup }: SizedView): string {
  return `${setup.channel},${setup.illumination}`;
}

/** Place decides and not the tile's id alone, which writers count differently. */
function groupByPlace(views: readonly SizedView[]): SizedView[][] {
  if (views.every((view) => lightOf(view) === lightOf(views[0]))) return views.map((view) => [view]);
  const [neighboursOf, taken] = [neighbourFinder(views), new Set<SizedView>()];
  return views.flatMap((lead) => {
    if (taken.has(lead)) return [];
    const best = new Map([[lightOf(lead), { view: lead, fit: Infinity }]]);
    for (const view of neighboursOf(lead).filter((each) => !taken.has(each))) {
      const share = Math.min(coveredShare(lead, view), coveredShare(view, lead));
      const fit = view.setup.tile === lead.setup.tile ? share - SAME_ID_SHARE : share - SAME_PLACE_SHARE;
      if (fit >= 0 && fit > (best.get(lightOf(view))?.fit ?? -1)) best.set(lightOf(view), { view, fit });
    }
    const group = Array.from(best.values(), ({ view }) => view).sort((a, b) => a.setup.id - b.setup.id);
    for (const view of group) taken.add(view);
    return [group];
  });
}

function groupByOrientation(views: readonly SizedView[]): SizedView[][] {
  const groups: { readonly directions: Matrix3; readonly views: SizedView[] }[] = [];
  for (const view of views) {
    const directions = directionsOf(view.voxelToWorld);
    const group = groups.find((each) =>
      each.directions.every((value, i) => Math.abs(value - directions[i]) < MOST_TURN),
    );
    if (group) group.views.push(view);
    else groups.push({ directions, views: [view] });
  }
  return groups.map((group) => group.views);
}

/** A tile none of whose views is to be compared is left out. */
export function mosaicsOf(
  { names }: Catalog,
  views: readonly SizedView[],
  isCompared: (view: SizedView) => boolean,
  separatesTurns: boolean,
): Mosaic[] {
  const nameOf = ({ setup }: SizedView): string => {
    const name = names.tile.get(setup.tile) ?? String(setup.tile);
    return /^\d+$/.test(name) ? `tile ${name}` : name;
  };
  const mosaics = Array.from(
    [...groupBy(views, ({ timepoint, setup }) => viewKey(timepoint, setup.angle)).values()].flatMap((own) =>
      separatesTurns ? groupByOrientation(own) : [own],
    ),
    (own) => {
      const groups = groupByPlace(own).filter((group) => group.some(isCompared));
      const namesakes = groupBy(groups, ([lead]) => nameOf(lead));
      return groups.map((group): Tile => {
        const [name, compared] = [nameOf(group[0]), group.filter(isCompared)];
        return {
          name: namesakes.get(name)?.length === 1 ? name : `${name} (setup ${group[0].setup.id})`,
          views: group,
          compared,
        };
      });
    },
  );
  return mosaics.filter(({ length }) => length > 0);
}

/** The views of two tiles that show the same channel, under the same illumination if possible. */
export function comparableViews(a: Tile, b: Tile): [SizedView, SizedView][] {
  for (const keyOf of [lightOf, ({ setup }: SizedView): string => String(setup.channel)]) {
    const pairs = a.compared.flatMap((view) =>
      b.compared.filter((other) => keyOf(other) === keyOf(view)).map((other): [SizedView, SizedView] => [view, other]),
    );
    if (pairs.length > 0) return pairs.slice(0, MOST_COMPARED);
  }
  return [];
}

/** Says where a view is thought to lie. */
export type ViewPlacer = (view: SizedView) => Affine;

export function viewPairOf(first: SizedView, second: SizedView, place: ViewPlacer): ViewPair<SizedView> {
  // Rounding makes the same geometry the same task, however it was reached.
  const secondToFirst = compose(invert(place(first)), place(second)).map((value) => Math.round(value * 1e9) / 1e9 + 0);
  return { first, second, secondToFirst };
}

/** The linear part of the first tile's transform. Lengths in a mosaic are measured in those voxels. */
export function mosaicFrameOf([{ compared }]: Mosaic): Matrix3 {
  return linearPartOf(compared[0].voxelToWorld);
}

/** The box of each tile in the mosaic's frame. Its corners need not be whole. */
export function boxesOf(mosaic: Mosaic, place: ViewPlacer): Box[] {
  const toFrame = affineOf(invertMatrix(mosaicFrameOf(mosaic)), ZERO);
  return mosaic.map(({ compared: [lead] }) =>
    boxOfCentres(transformBounds(compose(toFrame, place(lead)), centresOf(boxOfSize(lead.size)))),
  );
}

export function largestOf(mosaics: readonly Mosaic[]): Mosaic {
  return mosaics.reduce((largest, mosaic) => (mosaic.length > largest.length ? mosaic : largest));
}

/** Whether some time point has several mosaics, which only their points can align. */
export function hasSeveralAngles(mosaics: readonly Mosaic[]): boolean {
  return groupBy(mosaics, ([{ views }]) => views[0].timepoint).size < mosaics.length;
}
