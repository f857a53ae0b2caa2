// The links between the tiles of a mosaic, and the shifts that follow from them.

import { rootMeanSquare } from "../../base/math.js";
import { type Vec3, ZERO } from "../../geometry/vector.js";
import type { Match } from "../images/protocol.js";
import { componentsOf, type Evidence, fitRobustly } from "../solve/robust.js";
import { fitStageModel, type StageModel } from "../solve/stage-model.js";
import type { TilePair } from "./neighbours.js";

/** A tie of this weight only keeps a group of tiles from floating away. */
export const LOOSE_TIE = 1e-6;

export interface TileLink extends TilePair {
  /** What was measured, against the tiles' first positions. It is absent if the tiles show nothing in common. */
  readonly measured?: Evidence & Pick<Match, "correlation" | "significance" | "isAmbiguous">;
  readonly isUsed: boolean;
  /** By how many voxels the solution departs from the measurement. */
  readonly residual?: number;
}

export interface Solution extends StageModel {
  readonly shifts: readonly Vec3[];
  readonly links: readonly TileLink[];
  readonly components: Int32Array;
}

/** Solves the shifts, and then again with each tile tied to the stage model that they give. */
export function solveShifts(centres: readonly Vec3[], links: readonly TileLink[]): Solution {
  const found = links.filter(({ measured }) => measured);
  const evidence = found.map(({ measured }) => measured as Evidence);
  const { moves, isKept, residuals } = fitRobustly({
    nodes: centres.map((centre) => ({ centre, expected: ZERO, tie: LOOSE_TIE })),
    evidence,
  });
  const kept = evidence.filter((_, i) => isKept[i]);
  const components = componentsOf(centres.length, kept);
  const stage = fitStageModel(
    centres,
    moves.map(({ shift }) => shift),
    components,
  );
  // A tie of this weight moves no tile that its links fix. It decides the rest, such as the place along a fibre.
  const tie = 0.01 / Math.max(1, ...stage.scatter) ** 2;
  const tied = fitRobustly({
    nodes: centres.map((centre, tile) => ({ centre, expected: stage.expected[tile], tie })),
    evidence: kept,
  });
  const judged = new Map<TileLink, TileLink>();
  let used = 0;
  for (const [i, link] of found.entries())
    judged.set(link, { ...link, isUsed: isKept[i], residual: isKept[i] ? tied.residuals[used++] : residuals[i] });
  return {
    ...stage,
    components,
    shifts: tied.moves.map(({ shift }) => shift),
    links: links.map((link) => judged.get(link) ?? link),
  };
}

export function rmsResidualOf(links: readonly TileLink[]): number {
  return rootMeanSquare(links.filter(({ isUsed }) => isUsed).map(({ residual = 0 }) => residual));
}
