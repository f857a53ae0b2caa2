// Tries a few pairs of one mosaic, to find how the stage's axes lie, the order and overlap of a grid, and how to search.

import { formatVector } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { median, spreadSample } from "../../base/math.js";
import { shiftOf } from "../../geometry/affine.js";
import { type Box, centreOf } from "../../geometry/box.js";
import {
  AXES,
  type Axis,
  addVectors,
  meanVector,
  subtractVectors,
  type Vec3,
  withAxis,
} from "../../geometry/vector.js";
import { type Arrangement, GRID_ORDERS } from "../../loader/catalog/arrangement.js";
import { componentsOf } from "../solve/robust.js";
import type { Measurer, SearchPolicy } from "./measurer.js";
import { firstPairsOf, firstSearchOf, viewPairsOf } from "./mosaic.js";
import { type TilePair, usualRadius, wideRadius } from "./neighbours.js";
import { boxesOf, type Mosaic, type ViewPlacer } from "./tiles.js";

const SAMPLED_PAIRS = 12;
/** An overlap that is not known is searched around this share of a tile, almost down to 0 and up to twice as much. */
export const UNKNOWN_OVERLAP = 0.3;

export interface Survey {
  readonly arrangement: Arrangement;
  readonly policy: SearchPolicy;
  /** What was found, where it differs from what was stated. */
  readonly findings: readonly string[];
}

interface Trial extends Omit<Survey, "findings"> {
  readonly tried: readonly TilePair[];
  /** The linked pairs, with where the second tile lies in the first. */
  readonly linked: readonly (TilePair & { readonly offset: Vec3; readonly correlation: number })[];
  readonly isConnected: boolean;
}

/** Half of the pairs are from the middle, where a specimen is most likely, and the others from all over. */
function samplePairs(pairs: readonly TilePair[], boxes: readonly Box[]): TilePair[] {
  const middle = meanVector(boxes.map(centreOf));
  const distanceOf = ({ from, to }: TilePair): number =>
    Math.hypot(...subtractVectors(meanVector([centreOf(boxes[from]), centreOf(boxes[to])]), middle));
  const byAxis = [...groupBy(pairs, ({ axis }) => axis).values()];
  return byAxis.flatMap((own) => {
    const count = Math.ceil(SAMPLED_PAIRS / byAxis.length);
    const central = own.toSorted((a, b) => distanceOf(a) - distanceOf(b)).slice(0, count >> 1);
    return [...new Set([...central, ...spreadSample(own, Infinity)])].slice(0, count);
  });
}

/** The arrangements that the options leave open, the stated one first. */
function arrangementsToTry(stated: Arrangement, differsInZ: boolean): Arrangement[] {
  const areAxesOpen = stated.flipStage === undefined && stated.swapStageXy === undefined;
  const inPlane: Axis[][] = [[], [0], [1], [0, 1]];
  const flips = areAxesOpen
    ? [...inPlane, ...(differsInZ ? inPlane.map((axes): Axis[] => [...axes, 2]) : [])]
    : [stated.flipStage];
  const swaps = areAxesOpen && (!stated.grid || stated.gridOrder) ? [undefined, true] : [stated.swapStageXy];
  const orders = stated.grid && !stated.gridOrder ? GRID_ORDERS : [stated.gridOrder];
  return swaps.flatMap((swapStageXy) =>
    flips.flatMap((flipStage) => orders.map((gridOrder) => ({ ...stated, flipStage, swapStageXy, gridOrder }))),
  );
}

/** A wrong arrangement of stage positions links nothing along some axis, but a wrong order of a grid may link half. */
function isConvincing({ tried, linked, isConnected, arrangement }: Trial): boolean {
  if (arrangement.grid) return linked.length > 0 && linked.length >= 0.9 * tried.length;
  const counts = (pairs: readonly TilePair[], axis: Axis): number => pairs.filter((pair) => pair.axis === axis).length;
  return (
    isConnected &&
    AXES.every(
      (axis) =>
        2 * counts(linked, axis) >= counts(tried, axis) && counts(linked, axis) >= Math.min(2, counts(tried, axis)),
    )
  );
}

/** One more link may be an accident, unless there were none or it is the last one. */
function isBetter(trial: Trial, best: Trial): boolean {
  const gain = trial.linked.length - best.linked.length;
  return gain >= 2 || (gain === 1 && (best.linked.length === 0 || trial.linked.length === trial.tried.length));
}

function measuredOverlap({ linked }: Trial, size: Vec3): [number, number] | undefined {
  const [x, y] = ([0, 1] as const).map((along) => {
    const steps = linked.filter(({ axis }) => axis === along).map(({ offset }) => Math.abs(offset[along]));
    return steps.length > 0 ? 1 - Math.round(median(steps)) / size[along] : undefined;
  });
  return linked.length > 0 ? [x ?? y ?? 0, y ?? x ?? 0] : undefined;
}

function describe(stated: Arrangement, { flipStage = [], swapStageXy, gridOrder, overlap }: Arrangement): string[] {
  const percentages = [...new Set(overlap?.map((share) => `${Number((100 * share).toFixed(1))}%`))];
  const flags = [
    ...(gridOrder && !stated.gridOrder ? [`--grid-order ${gridOrder}`] : []),
    ...(overlap && !stated.overlap ? [`--overlap ${percentages.join(",")}`] : []),
    ...(flipStage.length > 0 && !stated.flipStage
      ? [`--flip-stage ${flipStage.map((axis) => "xyz"[axis]).join(",")}`]
      : []),
    ...(swapStageXy && !stated.swapStageXy ? ["--swap-stage-xy"] : []),
  ];
  const subject = stated.grid
    ? "The tiles were found to lie"
    : "The stage's axes differ from the camera's. The tiles lie";
  return flags.length > 0 ? [`${subject} as with ${flags.join(" ")}.`] : [];
}

/** `placerFor` returns where an arrangement puts the views of the mosaic. */
export async function surveyMosaic(
  mosaic: Mosaic,
  measurer: Measurer,
  stated: Omit<Survey, "findings">,

  placerFor: (arrangement: Arrangement) => ViewPlacer,
): Promise<Survey> {
  const { size } = mosaic[0].compared[0];
  const seeksOverlap = stated.arrangement.grid !== undefined && !stated.arrangement.overlap;
  const attempt = async (arrangement: Arrangement, policy: SearchPolicy): Promise<Trial> => {
    const place = placerFor(arrangement);
    const pairs = firstPairsOf(mosaic, policy, place);
    const [tried, search] = [samplePairs(pairs, boxesOf(mosaic, place)), firstSearchOf(mosaic, policy)];
    const links = await measurer.map(tried, async (pair) => {
      const radius = seeksOverlap
        ? withAxis(search.radius, pair.axis, Math.ceil(UNKNOWN_OVERLAP * size[pair.axis]))
        : search.radius;
      const views = viewPairsOf(mosaic, pair, place);
      const [match] = await measurer.match(views, {
        ...search,
        radius,
        effort: search.effort === "thorough" ? "quick" : search.effort,
      });
      return match
        ? [
            {
              ...pair,
              correlation: match.correlation,
              offset: addVectors(shiftOf(views[match.pair].secondToFirst), match.shift),
            },
          ]
        : [];
    });
    return {
      arrangement,
      policy,
      tried,
      linked: links.flat(),
      isConnected: new Set(componentsOf(mosaic.length, pairs)).size === 1,
    };
  };

  const heights = boxesOf(mosaic, placerFor(stated.arrangement)).map(({ min }) => min[2]);
  const [first, ...others] = arrangementsToTry(
    stated.arrangement,
    heights.some((z) => Math.abs(z - heights[0]) > usualRadius(size)[2] / 4 + 0.5),
  );
  const wide = stated.policy.mayWiden ? [{ ...stated.policy, radiusOf: wideRadius, mayWiden: false }] : [];
  const plans = (policy: SearchPolicy, some: readonly Arrangement[]): [Arrangement, SearchPolicy][] =>
    some.map((each) => [each, policy]);
  const usual = [...plans(stated.policy, [first, ...others]), ...wide.flatMap((policy) => plans(policy, [first]))];
  // These are more likely to match by accident, so they are tried only if nothing else has worked.
  const desperate = [
    ...wide.flatMap((policy) => plans(policy, others)),
    ...plans({ ...stated.policy, isRaw: true }, [first, ...others]),
  ];
  let best = await attempt(...usual[0]);
  for (const plan of [...usual.slice(1), ...desperate]) {
    if (isConvincing(best) || (desperate.includes(plan) && best.linked.length > 0.25 * best.tried.length)) break;
    const trial = await attempt(...plan);
    if (isBetter(trial, best) && (!trial.policy.isRaw || isConvincing(trial))) best = trial;
  }
  const arrangement = seeksOverlap ? { ...best.arrangement, overlap: measuredOverlap(best, size) } : best.arrangement;
  const isWide = best.policy.radiusOf !== stated.policy.radiusOf;
  return {
    arrangement,
    policy: best.policy,
    findings: [
      ...(best.linked.length > 0 ? describe(stated.arrangement, arrangement) : []),
      ...(isWide
        ? [`The stage positions are far off, so the search was widened to ${formatVector(wideRadius(size))} voxels.`]
        : []),
    ],
  };
}
