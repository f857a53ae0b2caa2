// Aligns mosaics with each other by their beads or nuclei. Each moves as a whole.

import { formatList, formatNumber } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { median, sumOf } from "../../base/math.js";
import { type Affine, columnLengths, compose, IDENTITY, invert, scaling } from "../../geometry/affine.js";
import { product, snap } from "../../geometry/vector.js";
import { type Catalog, type SizedView, viewKey } from "../../loader/catalog/catalog.js";
import type { Options } from "../../options/options.js";
import type { PointList } from "../../output/points/store.js";
import { countOf, transformPoints } from "../points/cloud.js";
import {
  type GraphSolution,
  pointResidualOf,
  simplestSolution,
  solvePointLinks,
  solveWithoutOutliers,
} from "../points/graph.js";
import type { PointMatches } from "../points/match-points.js";
import { CorrespondenceTable, MergedPoints, type PlacedPoints } from "../points/merge.js";
import { componentsOf } from "../solve/robust.js";
import type { Measurer } from "../tiles/measurer.js";
import { keyOfPair } from "../tiles/neighbours.js";
import type { Mosaic } from "../tiles/tiles.js";
import {
  type Connection,
  connectNodes,
  type NodePair,
  nearMatching,
  openPairsOf,
  type PointNode,
  pointLinksOf,
  zStretchOf,
} from "./connect.js";
import { detectAutomatically, findPointSizes, mostPointsOf } from "./detection.js";
import { diagnoseTurns } from "./diagnosis.js";
import { groupNamesOf, nodePairsOf } from "./pairs.js";

/** A link is dropped if the solution misses it by this many typical residuals, and by this many voxels. */
const [OUTLIER_RESIDUALS, LEAST_OUTLIER] = [4, 2];

export interface PointGroup {
  readonly name: string;
  readonly views: readonly SizedView[];
  readonly points: number;
  /** It applies after the corrections of the tiles. */
  readonly correction: Affine;
  /** If false, nothing joins it to most groups of its time point. */
  readonly isPlaced: boolean;
}

export interface GroupPair extends NodePair {
  readonly candidates: number;
  readonly inliers: number;
  /** The RMS distance between the matched points, in voxels. It is set if the solution rests on them. */
  readonly residual?: number;
}

export interface ViewAlignment {
  readonly groups: readonly PointGroup[];
  readonly pairs: readonly GroupPair[];
  readonly lists: readonly PointList[];
  readonly findings: readonly string[];
  /** The time points that were to be aligned with the first, and are not. */
  readonly lostTimepoints: readonly number[];
}

export interface PlacedMosaics {
  readonly catalog: Catalog;
  readonly mosaics: readonly Mosaic[];
  /** The corrections of the tiles, by `viewKey`. */
  readonly corrections: ReadonlyMap<string, Affine>;
  /** If true, the mosaics are single tiles that lie about where they are stated to. */
  readonly areTiles: boolean;
}

interface Attempt extends Connection {
  readonly nodes: readonly (PointNode & { readonly merged: MergedPoints })[];
  readonly sigmas: readonly number[];
  readonly maxError: number;
}

export function comparedViewsOf(mosaics: readonly Mosaic[]): SizedView[] {
  return mosaics.flat().flatMap(({ compared }) => compared);
}

/** Matches the points of the best size. If the views then do not connect, the second choice may do better. */
async function connectByPoints(
  mosaics: readonly Mosaic[],
  pairs: readonly NodePair[],
  place: (view: SizedView) => Affine,
  { model = "affine" }: Options,
  measurer: Measurer,
): Promise<Attempt> {
  const views = comparedViewsOf(mosaics);
  const sizes = await findPointSizes(views, measurer);
  const attempt = async (choice: number): Promise<Attempt> => {
    const sigmaOf = ({ setup }: SizedView): number => sizes.get(setup.channel)?.[choice] as number;
    const sigmas = [...new Set(views.map(sigmaOf))];
    const [maxError, nodes] = [Math.max(3, 1.5 * Math.max(...sigmas)), [] as Attempt["nodes"][number][]];
    for (const mosaic of mosaics) {
      const placed: PlacedPoints[] = [];
      for (const view of comparedViewsOf([mosaic]))
        placed.push({
          list: await detectAutomatically(view, sigmaOf(view), mostPointsOf(view, views.length), measurer),
          toWorld: place(view),
        });
      const merged = new MergedPoints(placed, maxError);
      nodes.push({ merged, points: merged.points, frame: placed[0].toWorld });
    }
    return {
      nodes,
      sigmas,
      maxError,
      ...(await connectNodes(nodes, pairs, { maxError, mayScale: model === "affine" }, measurer)),
    };
  };
  const openIn = ({ matches }: Attempt): number => openPairsOf(mosaics.length, pairs, matches).length;
  const first = await attempt(0);
  // If most views connect, the size is right.
  if (2 * openIn(first) <= pairs.length || [...sizes.values()].every(([best, other]) => best === other)) return first;
  const second = await attempt(1);
  return openIn(second) < openIn(first) ? second : first;
}

/** Solves the links. The pairs that did not match by their constellations may then match by their nearness. */
async function solveMatches(
  { nodes, zScale, matches, maxError }: Attempt,
  pairs: readonly NodePair[],
  { model }: Options,
  measurer: Measurer,
): Promise<{ solution: GraphSolution; matches: PointMatches[] }> {
  const clouds = nodes.map((node) => transformPoints(zStretchOf(node, zScale), node.points));
  const solve = (all: readonly PointMatches[]): GraphSolution =>
    solveWithoutOutliers(nodes.length, pointLinksOf(clouds, pairs, all), { model: "affine" }, (typical) =>
      Math.max(LEAST_OUTLIER, OUTLIER_RESIDUALS * typical),
    );
  const [rough, open] = [solve(matches), new Set(openPairsOf(nodes.length, pairs, matches))];
  const more = await measurer.map(pairs.entries(), async ([i, { from, to }]) => {
    if (matches[i].pairs.length > 0 || open.has(i)) return matches[i];
    const [first, second] = [from, to].map((node) => transformPoints(rough.corrections[node], clouds[node]));
    return { ...matches[i], pairs: (await measurer.matchPoints(first, second, nearMatching(maxError))).pairs };
  });
  const affine = more.some((each, i) => each.pairs.length > matches[i].pairs.length) ? solve(more) : rough;
  return {
    solution: model ? solvePointLinks(nodes.length, affine.links, { model }) : simplestSolution(affine),
    matches: more,
  };
}

function findingsOf({ nodes, sigmas, zScale }: Attempt, { model }: GraphSolution): string[] {
  const points = formatNumber(Math.round(median(nodes.map((node) => countOf(node.points)))));
  return [
    `About ${points} points in each view, with a sigma of ${formatList(sigmas)} voxels, gave ${model === "translation" ? "a shift" : `${model === "affine" ? "an" : "a"} ${model} transform`} for each.`,
    ...(zScale === 1 ? [] : [`The z step is ${zScale.toPrecision(3)} times the stated one, and was corrected.`]),
  ];
}

export async function alignViews(
  placed: PlacedMosaics,
  options: Options,
  measurer: Measurer,
  expect: (voxels: number) => void,
): Promise<ViewAlignment> {
  const { mosaics } = placed;
  const leads = mosaics.map(([{ compared }]) => compared[0]);
  expect(sumOf(comparedViewsOf(mosaics), ({ size }) => product(size)));
  const side = Math.min(...columnLengths(leads[0].voxelToWorld).slice(0, 2));
  const toVoxels = scaling([1 / side, 1 / side, 1 / side]);
  const place = ({ timepoint, setup, voxelToWorld }: SizedView): Affine =>
    compose(toVoxels, compose(placed.corrections.get(viewKey(timepoint, setup.id)) ?? IDENTITY, voxelToWorld));
  const [pairs, names] = [
    nodePairsOf(leads, placed.areTiles, options.alignTimepoints),
    groupNamesOf(placed.catalog, mosaics),
  ];
  const attempt = await connectByPoints(mosaics, pairs, place, options, measurer);
  const { solution, matches } = await solveMatches(attempt, pairs, options, measurer);

  const components = componentsOf(mosaics.length, solution.links);
  const byTime = [...groupBy(leads.keys(), (node) => leads[node].timepoint).values()];
  const largest = byTime.map((own) =>
    [...groupBy(own, (node) => components[node]).values()].reduce((most, each) =>
      each.length > most.length ? each : most,
    ),
  );
  const isPlaced = new Set(largest.flat());
  const groups = mosaics.map((mosaic, node): PointGroup => {
    const inVoxels = compose(
      solution.corrections[node],
      attempt.zScale === 1 ? IDENTITY : zStretchOf(attempt.nodes[node], attempt.zScale),
    );
    const correction = compose(invert(toVoxels), compose(inVoxels, toVoxels)).map((value) => snap(value, 1e-12));
    return {
      name: names[node],
      views: mosaic.flatMap(({ views }) => views),
      points: countOf(attempt.nodes[node].points),
      correction,
      isPlaced: isPlaced.has(node),
    };
  });
  const [table, residuals] = [
    new CorrespondenceTable(),
    new Map(solution.links.map((link, i) => [keyOfPair(link), pointResidualOf(solution, i)])),
  ];
  const reported = pairs.map(({ from, to }, i): GroupPair => {
    const residual = isPlaced.has(from) ? residuals.get(keyOfPair({ from, to })) : undefined;
    if (residual !== undefined)
      table.addMatches(attempt.nodes[from].merged, attempt.nodes[to].merged, matches[i].pairs);
    return { from, to, candidates: matches[i].candidates, inliers: matches[i].pairs.length / 2, residual };
  });
  const turns = diagnoseTurns(
    largest[0].map((node) => ({
      name: names[node],
      frame: attempt.nodes[node].frame,
      correction: solution.corrections[node],
    })),
  );
  const params = `volfuse: difference of Gaussians, sigma ${attempt.sigmas.join(" and ")}`;
  return {
    groups,
    pairs: reported,
    lists: attempt.nodes.flatMap(({ merged }) =>
      merged.lists.map((list) => ({ name: list.name, params, detections: list, correspondences: table.of(list) })),
    ),
    findings: [...findingsOf(attempt, solution), ...turns],
    lostTimepoints: options.alignTimepoints
      ? largest.flatMap(([node]) => (components[node] === components[largest[0][0]] ? [] : [leads[node].timepoint]))
      : [],
  };
}
