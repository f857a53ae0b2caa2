// The steps of a registration, from the survey to the correction of each view.

import { groupBy } from "../../base/group-by.js";
import { spreadOrder, sumOf } from "../../base/math.js";
import { type Affine, compose, translation } from "../../geometry/affine.js";
import { applyMatrix, linearPartOf } from "../../geometry/matrix.js";
import { perAxis, type Vec3, ZERO } from "../../geometry/vector.js";
import { type Catalog, viewKey } from "../../loader/catalog/catalog.js";
import type { Options } from "../../options/options.js";
import { alignChannels, type ChannelShift } from "../tiles/channels.js";
import { alignTimepoints, type Drift, mostReliableTiles } from "../tiles/drift.js";
import type { Measurer, SearchPolicy } from "../tiles/measurer.js";
import { firstPairsOf, firstSearchOf, type MosaicResult, registerMosaic, viewPairsOf } from "../tiles/mosaic.js";
import { usualRadius } from "../tiles/neighbours.js";
import { type Survey, surveyMosaic } from "../tiles/survey.js";
import { largestOf, type Mosaic } from "../tiles/tiles.js";
import { onWholeVoxels } from "../tiles/whole-voxels.js";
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

/** Does one share of the first search, and leaves the results in the log. */
export async function measurePart(
  plan: RegistrationPlan,
  part: number,
  parts: number,
  measurer: Measurer,
  expect: (voxels: number) => void,
): Promise<number> {
  const { mosaics, policy } = await prepare(plan, measurer);
  const all = mosaics.flatMap((mosaic) => firstPairsOf(mosaic, policy).map((pair) => ({ mosaic, pair })));
  const own = all.slice(Math.floor((part * all.length) / parts), Math.floor(((part + 1) * all.length) / parts));
  expect(sumOf(own, ({ pair }) => pair.voxels));
  await measurer.map(own, async ({ mosaic, pair }) => {
    await measurer.match(viewPairsOf(mosaic, pair), firstSearchOf(mosaic, policy));
    measurer.advance(pair.voxels);
  });
  return own.length;
}

function referenceChannel([{ compared }]: Mosaic): number {
  return Math.min(...compared.map(({ setup }) => setup.channel));
}

export async function align(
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
  const sampled = [...spreadOrder(results.length)]
    .slice(0, 6)
    .flatMap((i, _, { length }) => mostReliableTiles(results[i]).slice(0, Math.ceil(6 / length)));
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
