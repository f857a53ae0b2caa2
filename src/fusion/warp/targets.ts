// Finds where matched points should meet. Correspondences that share an end are one feature of the specimen, and its
// target is the mean of the world positions that the correspondences give it.
import type { ViewEntry } from "../../loader/catalog/catalog.js";
import type { ListName } from "../../loader/points/point-list.js";
import type { Matches } from "../../loader/points/points.js";

/** As in BigStitcher, a view with fewer correspondences stays affine and moves no target. */
export const MIN_CORRESPONDENCES = 12;

export interface MatchedView {
  readonly view: ViewEntry;
  readonly lists: readonly (Matches & { readonly label: string })[];
}

/** One entry for each feature that a view shows: x, y, z in the view's voxels, and its target in the world. */
export interface Pairs {
  readonly seen: Float64Array;
  readonly targets: Float64Array;
}

/** Numbers the points of all lists, and joins them into features. */
class Features {
  readonly #parents: number[] = [];
  /**
   * The numbers are indexed by list and then by id. An array is fast for the usual ids 0, 1, 2, and still holds any
   * others.
   */
  readonly #numbers = new Map<string, number[]>();

  get count(): number {
    return this.#parents.length;
  }

  listOf({ setup, label }: Omit<ListName, "timepoint">): number[] {
    const key = `${setup},${label}`;
    if (!this.#numbers.has(key)) this.#numbers.set(key, []);
    return this.#numbers.get(key) as number[];
  }

  pointIn(list: number[], id: number): number {
    list[id] ??= this.#parents.push(this.#parents.length) - 1;
    return list[id];
  }

  featureOf(point: number): number {
    const parents = this.#parents;
    for (; parents[point] !== point; point = parents[point]) parents[point] = parents[parents[point]];
    return point;
  }

  join(a: number, b: number): void {
    this.#parents[this.featureOf(a)] = this.featureOf(b);
  }
}

/** A view's correspondences: the number and the position of its own end of each. */
interface Ends {
  readonly points: Int32Array;
  readonly seen: Float64Array;
}

/** Only partners among the given setups, at the view's own time point, count. */
function joinEnds({ view, lists }: MatchedView, setups: ReadonlySet<number>, features: Features): Ends | undefined {
  const usable = lists.map(({ partners }) => {
    const named = [...partners].filter(([, { timepoint, setup }]) => timepoint === view.timepoint && setups.has(setup));
    return new Map(named.map(([key, name]) => [key, features.listOf(name)]));
  });
  let count = 0;
  for (const [i, { rows }] of lists.entries()) {
    for (let at = 2; at < rows.length; at += 3) if (usable[i].has(rows[at])) count++;
  }
  if (count < MIN_CORRESPONDENCES) return undefined;
  const ends = { points: new Int32Array(count), seen: new Float64Array(3 * count) };
  let end = 0;
  for (const [i, { rows, positions, label }] of lists.entries()) {
    const own = features.listOf({ setup: view.setup.id, label });
    for (let at = 0; at < rows.length; at += 3) {
      const other = usable[i].get(rows[at + 2]);
      if (!other) continue;
      ends.points[end] = features.pointIn(own, rows[at]);
      features.join(ends.points[end], features.pointIn(other, rows[at + 1]));
      for (let axis = 0; axis < 3; axis++) ends.seen[3 * end + axis] = positions[at + axis];
      end++;
    }
  }
  return ends;
}

/** Adds each end's world position, and 1, to the four sums of its feature. */
function addEnds({ points, seen }: Ends, { voxelToWorld: m }: ViewEntry, features: Features, sums: Float64Array): void {
  for (let end = 0; end < points.length; end++) {
    const at = 4 * features.featureOf(points[end]);
    for (let axis = 0, row = 0; axis < 3; axis++, row += 4) {
      sums[at + axis] +=
        m[row] * seen[3 * end] + m[row + 1] * seen[3 * end + 1] + m[row + 2] * seen[3 * end + 2] + m[row + 3];
    }
    sums[at + 3]++;
  }
}

/**
 * If a view has several points in one feature, only the first is used. `taken` marks the features in which the view
 * `mark` has one.
 */
function pairsOf(
  { points, seen }: Ends,
  features: Features,
  sums: Float64Array,
  taken: Int32Array,
  mark: number,
): Pairs {
  const targets = new Float64Array(seen.length);
  let length = 0;
  for (let end = 0; end < points.length; end++) {
    const feature = features.featureOf(points[end]);
    if (taken[feature] === mark) continue;
    taken[feature] = mark;
    for (let axis = 0; axis < 3; axis++, length++) {
      seen[length] = seen[3 * end + axis];
      targets[length] = sums[4 * feature + axis] / sums[4 * feature + 3];
    }
  }
  return { seen: seen.subarray(0, length), targets: targets.subarray(0, length) };
}

/** The pairs of each of the views of one time point, or undefined for one with too few correspondences. */
export function findTargets(views: readonly MatchedView[]): (Pairs | undefined)[] {
  const features = new Features();
  const setups = new Set(views.map(({ view }) => view.setup.id));
  const allEnds = views.map((view) => joinEnds(view, setups, features));
  const [sums, taken] = [new Float64Array(4 * features.count), new Int32Array(features.count)];
  for (const [i, ends] of allEnds.entries()) if (ends) addEnds(ends, views[i].view, features, sums);
  return allEnds.map((ends, i) => ends && pairsOf(ends, features, sums, taken, i + 1));
}
