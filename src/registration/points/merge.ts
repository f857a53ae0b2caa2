// Joins the points of views that move together, and takes matches between such groups back to the views.

import type { Affine } from "../../geometry/affine.js";
import type { Correspondences, ListName } from "../../loader/points/point-list.js";
import { countOf, type IndexPairs, type Points, pickPoints, transformPoints } from "./cloud.js";
import { KdTree, Neighbours } from "./kd-tree.js";

/** A point is seen by at most this many views of a group. */
const MOST_TWINS = 16;

/** The points of one label in one view. They are in its voxels, and the strongest come first if that is known. */
export interface ViewPoints {
  readonly name: ListName;
  readonly ids: Float64Array;
  readonly positions: Points;
}

export interface PlacedPoints {
  readonly list: ViewPoints;
  readonly toWorld: Affine;
}

/** Points of different views that lie within a distance of each other count as one, at the place of the first. */
export class MergedPoints {
  readonly points: Points;
  readonly lists: readonly ViewPoints[];
  /** For each point of all lists: its list, its index there, and the next one that is the same point, or −1. */
  readonly #owners: Int32Array;
  readonly #indices: Int32Array;
  readonly #twins: Int32Array;
  readonly #leads: Int32Array;

  /** `keeps` may leave out points by their place in the world. */
  constructor(
    placed: readonly PlacedPoints[],
    distance: number,
    keeps: (points: Points, index: number) => boolean = () => true,
  ) {
    this.lists = placed.map(({ list }) => list);
    const total = this.lists.reduce((sum, { ids }) => sum + ids.length, 0);
    const [all, owners, indices, ranks] = [
      new Float64Array(3 * total),
      new Int32Array(total),
      new Int32Array(total),
      new Float32Array(total),
    ];
    let at = 0;
    for (const [owner, { list, toWorld }] of placed.entries()) {
      all.set(transformPoints(toWorld, list.positions), 3 * at);
      for (let i = 0; i < list.ids.length; i++, at++)
        [owners[at], indices[at], ranks[at]] = [owner, i, i / list.ids.length];
    }
    const [twins, isTwin] = [new Int32Array(total).fill(-1), new Uint8Array(total)];
    const [tree, found] = [
      placed.length > 1 ? new KdTree(all, 3) : undefined,
      new Neighbours(Math.min(placed.length + 1, MOST_TWINS)),
    ];
    for (let lead = 0; tree && lead < countOf(all); lead++) {
      if (isTwin[lead]) continue;
      tree.search(all, lead, found, distance);
      const seen = new Set([owners[lead]]);
      for (const other of found.indices) {
        if (other < lead || isTwin[other] || seen.has(owners[other])) continue;
        seen.add(owners[other]);
        [isTwin[other], twins[other], twins[lead]] = [1, twins[lead], other];
      }
    }
    this.#leads = Int32Array.from(owners.keys())
      .filter((i) => !isTwin[i] && keeps(all, i))
      .sort((a, b) => ranks[a] - ranks[b] || a - b);
    [this.#owners, this.#indices, this.#twins] = [owners, indices, twins];
    this.points = pickPoints(all, this.#leads);
  }

  /** The lists that have a point, each with the point's id there. */
  *sourcesOf(index: number): Generator<readonly [ViewPoints, id: number]> {
    for (let at = this.#leads[index]; at >= 0; at = this.#twins[at]) {
      const list = this.lists[this.#owners[at]];
      yield [list, list.ids[this.#indices[at]]];
    }
  }
}

/** Collects matches as each of their two lists stores them. */
export class CorrespondenceTable {
  readonly #byList = new Map<ViewPoints, { readonly rows: number[]; readonly keys: Map<ViewPoints, number> }>();

  addMatches(first: MergedPoints, second: MergedPoints, pairs: IndexPairs): void {
    for (let i = 0; i < pairs.length; i += 2) {
      for (const [a, idA] of first.sourcesOf(pairs[i]))
        for (const [b, idB] of second.sourcesOf(pairs[i + 1])) this.addPair(a, idA, b, idB);
    }
  }

  addPair(a: ViewPoints, idA: number, b: ViewPoints, idB: number): void {
    this.addRow(a, idA, b, idB);
    this.addRow(b, idB, a, idA);
  }

  /** Adds a match to one of its lists only. */
  addRow(list: ViewPoints, id: number, partner: ViewPoints, partnerId: number): void {
    const own = this.#byList.get(list) ?? { rows: [] as number[], keys: new Map<ViewPoints, number>() };
    const key = own.keys.get(partner) ?? own.keys.size;
    this.#byList.set(list, own);
    own.keys.set(partner, key);
    own.rows.push(id, partnerId, key);
  }

  of(list: ViewPoints): Correspondences {
    const { rows = [], keys = [] } = this.#byList.get(list) ?? {};
    return { rows: Float64Array.from(rows), partners: new Map(Array.from(keys, ([{ name }, key]) => [key, name])) };
  }
}
