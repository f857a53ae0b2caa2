// Divides views into overlapping pieces, and shares out their points.

import { badOption } from "../../base/errors.js";
import { clamp, mixBits } from "../../base/math.js";
import { type Box, boxOfSize, intersect } from "../../geometry/box.js";
import { rasterOrder } from "../../geometry/cells.js";
import { AXES, perAxis, product, subtractVectors, type Vec3 } from "../../geometry/vector.js";
import type { ListName } from "../../loader/points/point-list.js";
import { NO_CORRESPONDENCES, type PointList } from "../../output/points/store.js";
import { pointAt } from "../../registration/points/cloud.js";
import { CorrespondenceTable, type ViewPoints } from "../../registration/points/merge.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { SPLIT_FLAGS } from "../syntax/registration-tables.js";

type Values = ValuesOf<typeof SPLIT_FLAGS>;

const MOST_PIECES = 10_000;

/** A piece of a view, under the id of its new setup. */
export interface NumberedPiece extends Box {
  readonly id: number;
}

/** The pieces begin at multiples of `steps`, so that every level of the pyramid serves them. */
export function piecesOf(size: Vec3, steps: Vec3, values: Values): Box[] {
  const cuts = AXES.map((axis) => {
    const roundUp = (length: number): number => steps[axis] * Math.ceil(length / steps[axis]);
    const [most, overlap] = [roundUp(values.size[axis]), roundUp(values.overlap[axis])];
    if (size[axis] <= most) return { count: 1, stride: 0, length: size[axis] };
    if (overlap < 0 || overlap >= most)
      throw badOption(
        `-to must be from 0 to less than -tis, found ${overlap} and ${most} along ${"xyz"[axis]}, as multiples of the pyramid's factor ${steps[axis]}.`,
      );
    const count = Math.ceil((size[axis] - overlap) / (most - overlap));
    const stride = values.isUneven ? most - overlap : roundUp((size[axis] - overlap) / count);
    return { count: Math.ceil((size[axis] - overlap) / stride), stride, length: stride + overlap };
  });
  const counts = perAxis((axis) => cuts[axis].count);
  if (product(counts) > MOST_PIECES)
    throw badOption(
      `-tis would give a view ${product(counts)} pieces, past the limit of ${MOST_PIECES}. Make them larger.`,
    );
  return Array.from(rasterOrder(boxOfSize(counts)), (cell) => {
    const min = perAxis((axis) => cell[axis] * cuts[axis].stride);
    return { min, size: perAxis((axis) => Math.min(cuts[axis].length, size[axis] - min[axis])) };
  });
}

function listOf(name: ListName, points: readonly Vec3[]): ViewPoints {
  return { name, ids: Float64Array.from(points.keys()), positions: Float64Array.from(points.flat()) };
}

/** The points of a view that lie in a piece, under the label NAME_split and without their matches. */
export function pointsInPiece(
  { name, params, detections: { ids, positions } }: PointList,
  { id, min, size }: NumberedPiece,
): PointList {
  const moved = Array.from(ids, (_, i) => subtractVectors(pointAt(positions, i), min));
  const list = listOf(
    { ...name, setup: id, label: `${name.label}_split` },
    moved.filter((point) => AXES.every((axis) => point[axis] >= 0 && point[axis] <= size[axis] - 1)),
  );
  return { name: list.name, params, detections: list, correspondences: NO_CORRESPONDENCES };
}

/** Matched points at random places in the overlaps, which hold the pieces of a view together in the solver. */
export function tiePoints(
  pieces: readonly NumberedPiece[],
  timepoint: number,
  label: string,
  values: Values,
): PointList[] {
  let draws = 0;
  const random = (): number => mixBits(++draws) / 2 ** 32;
  const [places, matches] = [pieces.map((): Vec3[] => []), [] as number[][]];
  for (const [b, piece] of pieces.entries()) {
    for (let a = 0; a < b; a++) {
      const shared = intersect(pieces[a], piece);
      if (!shared) continue;
      const count = clamp(
        Math.ceil((values.density * product(shared.size)) / 100 ** 3),
        values.leastPoints,
        values.mostPoints,
      );
      const earlier = [...places[a], ...places[b]];
      const drawn = Array.from({ length: count }, () =>
        perAxis((axis) => shared.min[axis] + random() * (shared.size[axis] - 1)),
      );
      const isFree = (place: Vec3): boolean =>
        earlier.every((other) => Math.hypot(...subtractVectors(place, other)) >= values.exclusionRadius);
      // Two pieces are never left with too few points to hold them.
      for (const place of drawn.filter((each, i) => i < values.leastPoints || isFree(each)))
        matches.push([a, places[a].push(place) - 1, b, places[b].push(place) - 1]);
    }
  }
  const lists = pieces.map(({ id, min, size }, i) =>
    listOf(
      { timepoint, setup: id, label },
      places[i].map((place) =>
        perAxis((axis) => place[axis] - min[axis] + (size[axis] > 1 ? (random() - 0.5) * values.pointError : 0)),
      ),
    ),
  );
  const table = new CorrespondenceTable();
  for (const [a, idA, b, idB] of matches) table.addPair(lists[a], idA, lists[b], idB);
  return lists.map((list) => ({
    name: list.name,
    params: "Points that tie the pieces of a view",
    detections: list,
    correspondences: table.of(list),
  }));
}
