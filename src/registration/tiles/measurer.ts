import { median, sumOf } from "../../base/math.js";
import { type Affine, transformPoint } from "../../geometry/affine.js";
import type { Box } from "../../geometry/box.js";
import {
  addMatrices,
  applyMatrix,
  IDENTITY_MATRIX,
  invertMatrix,
  linearPartOf,
  weightThrough,
  withFurtherError,
} from "../../geometry/matrix.js";
import { addVectors, meanVector, subtractVectors, type Vec3, ZERO } from "../../geometry/vector.js";
import type { SizedView } from "../../loader/catalog/catalog.js";
import type { RegistrationModel } from "../../options/table.js";
import type {
  CellMatch,
  DetectionSettings,
  IntensitySettings,
  Match,
  MatchSettings,
  SeamPicture,
  ViewPair,
} from "../images/protocol.js";
import type { Points } from "../points/cloud.js";
import type { PointMatches, PointMatchSettings } from "../points/match-points.js";
import type { Evidence } from "../solve/robust.js";

/** Has views compared by the workers. What an earlier run has measured is not measured again. */
export interface Measurer {
  match(pairs: readonly ViewPair<SizedView>[], settings: MatchSettings): Promise<Match[]>;
  picture(pair: ViewPair<SizedView>, box: Box): Promise<SeamPicture>;
  detect(view: SizedView, box: Box, settings: DetectionSettings): Promise<number[]>;
  matchPoints(first: Points, second: Points, settings: PointMatchSettings): Promise<PointMatches>;
  compareIntensities(first: SizedView, second: SizedView, settings: IntensitySettings): Promise<CellMatch[]>;
  /** Maps items through work that measures, enough at a time to keep the workers busy. */
  map<Item, Result>(items: Iterable<Item>, work: (item: Item) => Promise<Result>): Promise<Result[]>;
  /** Reports that this many voxels of the overlaps are done. */
  advance(voxels: number): void;
}

/** How the tiles of a dataset are searched. */
export interface SearchPolicy {
  readonly radiusOf: (size: Vec3) => Vec3;
  /** If true, pairs that fail may be searched more widely. */
  readonly mayWiden: boolean;
  readonly isRaw?: boolean;
  readonly model: RegistrationModel;
}

/** A match in the voxels of a frame, between two nodes. `voxelToFrame` is that of the view in which it was measured. */
export function evidenceOf(match: Match, voxelToFrame: Affine, { from, to }: Pick<Evidence, "from" | "to">): Evidence {
  const linear = linearPartOf(voxelToFrame);
  return {
    from,
    to,
    point: transformPoint(voxelToFrame, match.centre),
    shift: applyMatrix(linear, match.shift),
    weight: weightThrough(match.weight, invertMatrix(linear)),
    trust: Math.min(1, (match.significance / 30) ** 2) * (match.isAmbiguous ? 0.05 : 1),
  };
}

/** The weighted mean of several measurements of one shift. Where they scatter, they count more alike. */
export function meanEvidence(all: readonly Evidence[]): Evidence {
  if (all.length === 1) return all[0];
  const meanWith = (error: number): Evidence => {
    const weights = all.map(({ weight }) => withFurtherError(weight, error));
    const weight = weights.reduce((sum, each) => addMatrices(sum, each));
    const pull = all.reduce(
      (sum, { shift }, i) => addVectors(sum, applyMatrix(weights[i], subtractVectors(shift, all[0].shift))),
      ZERO,
    );
    const shift = addVectors(all[0].shift, applyMatrix(invertMatrix(addMatrices(weight, IDENTITY_MATRIX, 1e-3)), pull));
    return {
      ...all[0],
      point: meanVector(all.map(({ point }) => point)),
      shift,
      weight,
      trust: Math.min(
        1,
        sumOf(all, ({ trust }) => trust),
      ),
    };
  };
  const rough = meanWith(0.3).shift;
  return meanWith(median(all.map(({ shift }) => Math.hypot(...subtractVectors(shift, rough)))));
}
