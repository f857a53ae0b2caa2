// Finds the points of two lists whose surroundings look alike. A constellation is a point with some of its nearest
// neighbours, in the order of their distance.

import { spreadSample } from "../../base/math.js";
import { countOf, distanceBetween, type Points } from "./cloud.js";
import { KdTree, Neighbours } from "./kd-tree.js";

export interface DescriptorSettings {
  /** With "rotation", a constellation is described by its distances, and with "translation" by its offsets. */
  readonly search: "rotation" | "translation";
  readonly neighbours: number;
  /** Each choice of the neighbours from this many more is a constellation, since a view may lack some. */
  readonly redundancy: number;
  /** The second best constellation must differ this many times as much as the best, in squares. */
  readonly significance: number;
  /** How far apart the two points may lie. */
  readonly searchRadius?: number;
}

/** The index pairs of two constellations that look alike, their own points first. */
export type Candidate = readonly number[];

function choicesOf(count: number, from: number, to: number): number[][] {
  if (count === 0) return [[]];
  if (to - from + 1 < count) return [];
  return [...choicesOf(count - 1, from + 1, to).map((rest) => [from, ...rest]), ...choicesOf(count, from + 1, to)];
}

class Constellations {
  /** The numbers in a descriptor. */
  readonly width: number;
  readonly descriptors: Float32Array;
  readonly #members: Int32Array;
  readonly #size: number;

  constructor(
    points: Points,
    centres: (tree: KdTree) => ArrayLike<number>,
    { search, neighbours, redundancy }: DescriptorSettings,
  ) {
    const [tree, found] = [new KdTree(points, 3), new Neighbours(1 + neighbours + redundancy)];
    const choices = choicesOf(neighbours, 1, Math.min(neighbours + redundancy, countOf(points) - 1)).map((choice) => [
      0,
      ...choice,
    ]);
    const [own, size] = [centres(tree), neighbours + 1];
    this.#size = size;
    this.width = search === "rotation" ? (size * neighbours) / 2 : 3 * neighbours;
    const members = new Int32Array(own.length * choices.length * size);
    for (let i = 0, at = 0; i < own.length; i++) {
      tree.search(points, own[i], found);
      for (const choice of choices) for (const rank of choice) members[at++] = found.indices[rank];
    }
    const descriptors = new Float32Array((members.length / size) * this.width);
    for (let start = 0, at = 0; start < members.length; start += size) {
      for (let j = start + 1; j < start + size; j++) {
        if (search === "rotation")
          for (let i = start; i < j; i++) descriptors[at++] = distanceBetween(points, members[i], points, members[j]);
        else
          for (let axis = 0; axis < 3; axis++)
            descriptors[at++] = points[3 * members[j] + axis] - points[3 * members[start] + axis];
      }
    }
    this.#members = members;
    this.descriptors = descriptors;
  }

  get count(): number {
    return this.#members.length / this.#size;
  }

  memberOf(constellation: number, rank: number): number {
    return this.#members[constellation * this.#size + rank];
  }
}

/** At most `mostQueries` points of the first list are looked up. Each gets one candidate at most. */
export function findCandidates(
  first: Points,
  second: Points,
  settings: DescriptorSettings,
  mostQueries: number,
): Candidate[] {
  const [asked, known] = [
    new Constellations(first, ({ order }) => spreadSample(order, mostQueries), settings),
    new Constellations(second, ({ order }) => order, settings),
  ];
  const [tree, found] = [new KdTree(known.descriptors, known.width), new Neighbours(2)];
  const best = new Map<number, { readonly candidate: Candidate; readonly ratio: number }>();
  for (let own = 0; own < asked.count && known.count > 1; own++) {
    tree.search(asked.descriptors, own, found);
    const [other, point, ratio] = [found.indices[0], asked.memberOf(own, 0), found.squares[0] / found.squares[1]];
    if (!(ratio < (best.get(point)?.ratio ?? 1 / settings.significance))) continue;
    if (distanceBetween(first, point, second, known.memberOf(other, 0)) > (settings.searchRadius ?? Infinity)) continue;
    const ranks = Array.from({ length: settings.neighbours + 1 }, (_, rank) => rank);
    best.set(point, {
      ratio,
      candidate: ranks.flatMap((rank) => [asked.memberOf(own, rank), known.memberOf(other, rank)]),
    });
  }
  return [...best.values()].sort((a, b) => a.ratio - b.ratio).map(({ candidate }) => candidate);
}
