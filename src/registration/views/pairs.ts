// Which groups of views are matched by their points, and what they are called.

import { groupBy } from "../../base/group-by.js";
import type { Catalog, SizedView } from "../../loader/catalog/catalog.js";
import { neighbourFinder } from "../../overlaps/overlaps.js";
import type { Mosaic } from "../tiles/tiles.js";
import type { NodePair } from "./connect.js";

/** All groups of a time point are paired, since their angles may be unknown. Tiles are paired where they overlap. */
export function nodePairsOf(leads: readonly SizedView[], areTiles: boolean, linksTimepoints = false): NodePair[] {
  const nodes = new Map(leads.map((lead, node) => [lead, node]));
  const pairOf = (a: SizedView, b: SizedView): NodePair => ({
    from: nodes.get(a) as number,
    to: nodes.get(b) as number,
  });
  const inSpace = [...groupBy(leads, ({ timepoint }) => timepoint).values()].flatMap((own) => {
    const partnersOf = areTiles ? neighbourFinder(own) : (): SizedView[] => own;
    return own
      .flatMap((lead) => partnersOf(lead).map((other) => pairOf(lead, other)))
      .filter(({ from, to }) => from < to);
  });
  // Links over 1, 2, 4, … steps keep errors from adding up along a series.
  const inTime = [...groupBy(leads, ({ setup }) => setup.id).values()].flatMap((series) =>
    series.flatMap((lead, i) => {
      const later = Array.from(
        { length: Math.ceil(Math.log2(series.length - i)) },
        (_, power) => series[i + 2 ** power],
      );
      return later.map((other) => pairOf(lead, other));
    }),
  );
  return linksTimepoints ? [...inSpace, ...inTime] : inSpace;
}

/** A group is named by its angle if that tells it from the others of its time point, and else by its first tile. */
export function groupNamesOf({ names }: Catalog, mosaics: readonly Mosaic[]): string[] {
  const keyOf = ([{ views }]: Mosaic): string => `${views[0].timepoint},${views[0].setup.angle}`;
  const namesakes = groupBy(mosaics, keyOf);
  return mosaics.map((mosaic) => {
    const { angle, id } = mosaic[0].views[0].setup;
    if (namesakes.get(keyOf(mosaic))?.length === 1) return `angle ${names.angle.get(angle) ?? angle}`;
    return mosaic[0].name.includes("(setup") ? mosaic[0].name : `${mosaic[0].name} (setup ${id})`;
  });
}
