// Aligns the time points of a series. Each is linked to those 1, 2, 4 and more steps later, and all links are solved
// together, so that errors do not add up.

import { spreadOrder } from "../../base/math.js";
import { compose, translation } from "../../geometry/affine.js";
import { affineOf, applyMatrix, diagonal, invertMatrix } from "../../geometry/matrix.js";
import { addVectors, subtractVectors, type Vec3, ZERO } from "../../geometry/vector.js";
import { componentsOf, type Evidence, fitRobustly } from "../solve/robust.js";
import { evidenceOf, type Measurer, meanEvidence, type SearchPolicy } from "./measurer.js";
import { type MosaicResult, placerOf } from "./mosaic.js";
import { evenRadius, wideRadius } from "./neighbours.js";
import { comparableViews, mosaicFrameOf, type Tile, type ViewPlacer, viewPairOf } from "./tiles.js";

const COMPARED_TILES = 3;
const FIXED_TIE = 1e9;

export interface Drift {
  /** For each time point, the shift of the world that is applied last. */
  readonly shifts: readonly Vec3[];
  /** The same in voxels. */
  readonly voxelShifts: readonly Vec3[];
  /** The indices of the time points that no chain of links joins to the first. They move as the one before. */
  readonly unlinked: readonly number[];
  readonly residuals: readonly number[];
}

/** The tiles of a mosaic, those with the strongest links first. They have structure, and their place is known. */
export function mostReliableTiles({ mosaic, links }: MosaicResult): Tile[] {
  const strengths = mosaic.map(() => 0);
  for (const { from, to, isUsed, measured } of links) {
    for (const tile of isUsed ? [from, to] : []) strengths[tile] += measured?.significance ?? 0;
  }
  const order = [...spreadOrder(mosaic.length)].sort((a, b) => strengths[b] - strengths[a]);
  return order.filter((tile) => strengths[tile] > 0 || strengths[order[0]] === 0).map((tile) => mosaic[tile]);
}

/** `series` has the registered mosaics of one angle, in the order of time. The first stays where it is. */
export async function alignTimepoints(
  series: readonly MosaicResult[],
  measurer: Measurer,
  policy: SearchPolicy,
): Promise<Drift> {
  const frame = mosaicFrameOf(series[0].mosaic);
  const toFrame = affineOf(invertMatrix(frame), ZERO);
  const { size } = series[0].mosaic[0].compared[0];
  const placers = series.map(({ mosaic, corrections }) => placerOf(mosaic, corrections));
  const reliable = series.map(
    (result) => new Map(mostReliableTiles(result).map((tile) => [tile.compared[0].setup.id, tile])),
  );
  let shifts = series.map(() => ZERO);

  const link = async (from: number, to: number, radius: Vec3): Promise<Evidence[]> => {
    const moved = subtractVectors(shifts[to], shifts[from]);
    const shared = [...reliable[from]].filter(([id]) => reliable[to].has(id)).slice(0, COMPARED_TILES);
    const found: Evidence[] = [];
    for (const [id, tile] of shared) {
      const later = reliable[to].get(id) as Tile;
      const place: ViewPlacer = (view) =>
        later.views.includes(view)
          ? compose(translation(applyMatrix(frame, moved)), placers[to](view))
          : placers[from](view);
      const pairs = comparableViews(tile, later).map(([first, second]) => viewPairOf(first, second, place));
      const matches = await measurer.match(pairs, { radius, effort: "quick", isRaw: policy.isRaw });
      const all = matches.map((match) =>
        evidenceOf(match, compose(toFrame, place(pairs[match.pair].first)), { from, to }),
      );
      if (all.length > 0) found.push(meanEvidence(all));
    }
    return found.map((each) => ({ ...each, shift: addVectors(each.shift, moved) }));
  };
  const steps = [...series.keys()].slice(1);
  const nodes = series.map((_, index) => ({ centre: ZERO, expected: ZERO, tie: index === 0 ? FIXED_TIE : 1e-12 }));
  const assumptions = steps.map((to) => ({
    from: to - 1,
    to,
    point: ZERO,
    shift: ZERO,
    weight: diagonal([1e-4, 1e-4, 1e-4]),
  }));
  const evidence: Evidence[] = [];
  let [fit, components] = [fitRobustly({ nodes, evidence, assumptions }), componentsOf(series.length, [])];
  for (let lag = 1; lag < series.length; lag *= 2) {
    const wide = policy.mayWiden ? wideRadius(size) : policy.radiusOf(size);
    const found = await measurer.map(steps.slice(lag - 1), (to) =>
      link(to - lag, to, components[to] === components[to - lag] ? evenRadius(size, 4) : wide),
    );
    for (const each of found.flat()) evidence.push(each);
    fit = fitRobustly({ nodes, evidence, assumptions });
    components = componentsOf(
      series.length,
      evidence.filter((_, i) => fit.isKept[i]),
    );
    shifts = fit.moves.map(({ shift }) => subtractVectors(shift, fit.moves[0].shift));
  }
  return {
    shifts: shifts.map((shift) => applyMatrix(frame, shift)),
    voxelShifts: shifts,
    unlinked: steps.filter((index) => components[index] !== components[0]),
    residuals: fit.residuals.filter((_, i) => fit.isKept[i]),
  };
}
