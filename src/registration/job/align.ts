// The steps of a registration, from the survey to the correction of each view.

import { groupBy } from "../../base/group-by.js";
import { spreadSample, sumOf } from "../../base/math.js";
import { type Affine, compose, translation } from "../../geometry/affine.js";
import { applyMatrix, linearPartOf } from "../../geometry/matrix.js";
import { perAxis, product, type Vec3, ZERO } from "../../geometry/vector.js";
import { type Catalog, viewKey } from "../../loader/catalog/catalog.js";
import type { Options } from "../../options/options.js";
import { coveredShare } from "../../overlaps/overlaps.js";
import { alignChannels, type ChannelShift } from "../tiles/channels.js";
import { alignTimepoints, type Drift, mostReliableTiles } from "../tiles/drift.js";
import type { Measurer, SearchPolicy } from "../tiles/measurer.js";
import { firstPairsOf, firstSearchOf, type MosaicResult, registerMosaic, viewPairsOf } from "../tiles/mosaic.js";
import { usualRadius } from "../tiles/neighbours.js";
import { type Survey, surveyMosaic } from "../tiles/survey.js";
import { hasSeveralAngles, largestOf, type Mosaic } from "../tiles/tiles.js";
import { onWholeVoxels } from "../tiles/whole-voxels.js";
import { alignViews, comparedViewsOf, type ViewAlignment } from "../views/align-views.js";
import { detectAutomatically, findPointSizes } from "../views/detection.js";
import type { ArrangedViews, RegistrationPlan } from "./plan.js";

export interface Alignment {
  /** The dataset in the arrangement that was found. The corrections apply after its transforms. */
  readonly catalog: Catalog;
  readonly mosaics: readonly MosaicResult[];
  /** The key is `viewKey`. */
  readonly corrections: ReadonlyMap<string, Affine>;
  readonly channels: readonly ChannelShift[];
  readonly drifts: readonly (Drift & { readonly series: readonly MosaicResult[] })[];
  readonly findings: readonly string[];
  /** It is set if the mosaics were then aligned with each other by their points. */
  readonly byPoints?: ViewAlignment;
}

interface Prepared extends ArrangedViews, Pick<Survey, "policy" | "findings"> {}

function statedPolicy({ maxShift, model = "translation" }: Options): SearchPolicy {
  // Two tiles may be off in opposite directions.
  const radiusOf = (size: Vec3): Vec3 =>
    perAxis((axis) => Math.min(Math.ceil(2 * (maxShift?.[axis] ?? 0)), size[axis] - 1));
  return { model, radiusOf: maxShift ? radiusOf : usualRadius, mayWiden: !maxShift };
}

async function prepare(plan: RegistrationPlan, measurer: Measurer): Promise<Prepared> {
  const [mosaic, stated] = [
    largestOf(plan.first.mosaics),
    { arrangement: plan.arrangement, policy: statedPolicy(plan.options) },
  ];
  if (mosaic.length < 2) return { ...plan.first, policy: stated.policy, findings: [] };
  const { arrangement, policy, findings } = await surveyMosaic(mosaic, measurer, stated, plan.placerFor);
  return { ...(findings.length > 0 ? plan.layoutIn(arrangement) : plan.first), policy, findings };
}

/** Makes each tile a mosaic of its own, so that only its points place it. */
function withSingleTiles(plan: RegistrationPlan): RegistrationPlan {
  return { ...plan, first: { ...plan.first, mosaics: plan.first.mosaics.flat().map((tile) => [tile]) } };
}

/** Detects the points of one share of the views, and returns how many views those are. */
async function detectPart(
  mosaics: readonly Mosaic[],
  part: number,
  parts: number,
  measurer: Measurer,
  expect: (voxels: number) => void,
): Promise<number> {
  const views = comparedViewsOf(mosaics);
  const [sizes, own] = [await findPointSizes(views, measurer), views.filter((_, i) => i % parts === part % parts)];
  expect(sumOf(own, ({ size }) => product(size)));
  for (const view of own) await detectAutomatically(view, sizes.get(view.setup.channel)?.[0] as number, 0, measurer);
  return own.length;
}

/** Does one share of the first search and of the detection, and leaves the results in the log. */
export async function measurePart(
  plan: RegistrationPlan,
  part: number,
  parts: number,
  measurer: Measurer,
  expect: (voxels: number) => void,
): Promise<number> {
  const byPoints = plan.method === "points";
  const { mosaics, policy } = await prepare(
    byPoints && !hasSeveralAngles(plan.first.mosaics) ? withSingleTiles(plan) : plan,
    measurer,
  );
  const all = mosaics.flatMap((mosaic) => firstPairsOf(mosaic, policy).map((pair) => ({ mosaic, pair })));
  const own = all.slice(Math.floor((part * all.length) / parts), Math.floor(((part + 1) * all.length) / parts));
  expect(sumOf(own, ({ pair }) => pair.voxels));
  await measurer.map(own, async ({ mosaic, pair }) => {
    await measurer.match(viewPairsOf(mosaic, pair), firstSearchOf(mosaic, policy));
    measurer.advance(pair.voxels);
  });
  return own.length + (byPoints ? await detectPart(mosaics, part, parts, measurer, expect) : 0);
}

function referenceChannel([{ compared }]: Mosaic): number {
  return Math.min(...compared.map(({ setup }) => setup.channel));
}

async function alignTiles(
  plan: RegistrationPlan,
  measurer: Measurer,
  expect: (voxels: number) => void,
): Promise<Alignment> {
  const { catalog, mosaics, policy, findings } = await prepare(plan, measurer);
  expect(sumOf(mosaics, (mosaic) => sumOf(firstPairsOf(mosaic, policy), ({ voxels }) => voxels)));
  const registered = await measurer.map(mosaics, (mosaic) => registerMosaic(mosaic, measurer, policy));
  const byAngle = [...groupBy(registered, ({ mosaic }) => mosaic[0].views[0].setup.angle).values()];
  const allSeries = policy.model === "translation" ? byAngle.map(onWholeVoxels) : byAngle;
  const drifts: Alignment["drifts"][number][] = [];
  for (const series of plan.options.alignTimepoints ? allSeries : [])
    drifts.push({ ...(await alignTimepoints(series, measurer, policy)), series });
  const results = allSeries.flat();
  const sampled = spreadSample(results, 6).flatMap((result, _, { length }) =>
    mostReliableTiles(result).slice(0, Math.ceil(6 / length)),
  );
  const channels = plan.options.alignChannels
    ? await alignChannels(sampled, referenceChannel(mosaics[0]), measurer, policy)
    : [];

  const driftOf = new Map(
    drifts.flatMap(({ series, shifts }) => series.map((result, i) => [result, shifts[i]] as const)),
  );
  const corrections = new Map<string, Affine>();
  for (const result of results) {
    for (const [tile, { views, compared }] of result.mosaic.entries()) {
      const ofTile = compose(translation(driftOf.get(result) ?? ZERO), result.corrections[tile]);
      for (const { timepoint, setup } of views) {
        const chromatic = channels.find(({ channel }) => channel === setup.channel)?.shift ?? ZERO;
        corrections.set(
          viewKey(timepoint, setup.id),
          compose(ofTile, translation(applyMatrix(linearPartOf(compared[0].voxelToWorld), chromatic))),
        );
      }
    }
  }
  return { catalog, mosaics: results, corrections, channels, drifts, findings };
}

/** Aligns the tiles within each angle, and then the angles. With one angle, the points align the tiles. */
async function alignByPoints(
  plan: RegistrationPlan,
  measurer: Measurer,
  expect: (voxels: number) => void,
): Promise<Alignment> {
  const areTiles = !hasSeveralAngles(plan.first.mosaics);
  const withinAngles = {
    ...(areTiles ? withSingleTiles(plan) : plan),
    options: { ...plan.options, alignTimepoints: false },
  };
  const tiles = await alignTiles(withinAngles, measurer, expect);
  const placed = { ...tiles, mosaics: tiles.mosaics.map(({ mosaic }) => mosaic), areTiles };
  return { ...tiles, byPoints: await alignViews(placed, plan.options, measurer, expect) };
}

/** Stacks that all lie in one place are no mosaic. They may be views whose angles are not stated. */
function lieInOnePlace([first, ...others]: Mosaic): boolean {
  const [lead] = first.compared;
  return others.length > 0 && lead.size[2] > 1 && others.every(({ compared }) => coveredShare(lead, compared[0]) > 0.7);
}

export async function align(
  plan: RegistrationPlan,
  measurer: Measurer,
  expect: (voxels: number) => void,
): Promise<Alignment> {
  if (plan.method === "points") return alignByPoints(plan, measurer, expect);
  const tiles = await alignTiles(plan, measurer, expect);
  const isWhole = tiles.mosaics.every(({ components }) => new Set(components).size === 1);
  if (isWhole || plan.options.method || !plan.first.mosaics.every(lieInOnePlace)) return tiles;
  const views = await alignByPoints(plan, measurer, expect);
  return views.byPoints?.pairs.some(({ residual }) => residual !== undefined) ? views : tiles;
}
