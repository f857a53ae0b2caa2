// The command match-interestpoints matches the stored points of pairs of views, and stores the matches.

import { badOption, FuseError } from "../../base/errors.js";
import { formatCount, formatList } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { ascending, sumOf } from "../../base/math.js";
import { type Catalog, type SizedView, viewKey } from "../../loader/catalog/catalog.js";
import type { ListName } from "../../loader/points/point-list.js";
import { nameOfList } from "../../loader/points/points.js";
import { type PointList, withoutPartners } from "../../output/points/store.js";
import { coverageBy, neighbourFinder } from "../../overlaps/overlaps.js";
import { pointAt } from "../../registration/points/cloud.js";
import type { PointMatchSettings } from "../../registration/points/match-points.js";
import { CorrespondenceTable, MergedPoints, type ViewPoints } from "../../registration/points/merge.js";
import type { Measurer } from "../../registration/tiles/measurer.js";
import type { CommandContext, XmlCommand, XmlOutcome } from "../steps/command.js";
import { measuringCommand, planInPlace, sizedViewsOf } from "../steps/measuring.js";
import { entriesOf, groupViews, readLists, saveLists, timeRuleOf } from "../steps/point-groups.js";
import { MODEL_OF } from "../steps/solving.js";
import { narrow, readXmlProject } from "../steps/views.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { MATCH_FLAGS } from "../syntax/registration-tables.js";

type Values = ValuesOf<typeof MATCH_FLAGS>;
type Group = readonly SizedView[];

/** With more, a point has hundreds of constellations. */
const MOST_NEIGHBOURS = 10;

function settingsOf(values: Values): PointMatchSettings {
  const { method, redundancy, significance, trials, leastInliers, leastInlierRatio, icpMaxError } = values;
  const common = { model: MODEL_OF[values.model], trials, leastInliers, leastInlierRatio, rounds: values.icpRounds };
  if (method === "ICP")
    return { ...common, maxError: icpMaxError, lastError: values.icpUseRansac ? (values.maxError ?? 2.5) : undefined };
  const { neighbours = 3, searchRadius } = method === "PRECISE_TRANSLATION" ? values : {};
  if (neighbours + redundancy > MOST_NEIGHBOURS)
    throw badOption(
      `--numNeighbors and --redundancy may add up to ${MOST_NEIGHBOURS}, found ${neighbours + redundancy}.`,
    );
  const search = method === "FAST_ROTATION" ? "rotation" : "translation";
  return {
    ...common,
    maxError: values.maxError ?? 5,
    descriptors: { search, neighbours, redundancy, significance, searchRadius },
  };
}

function groupPairsOf(catalog: Catalog, views: readonly SizedView[], values: Values): (readonly [Group, Group])[] {
  const [groups, areCompared] = [groupViews(views, values), timeRuleOf(catalog, values)];
  const nodes = new Map(groups.flatMap((group, node) => group.map((view) => [view, node])));
  const partnersOf = values.pairs === "OVERLAPPING_ONLY" ? neighbourFinder(views) : (): readonly SizedView[] => views;
  return groups.flatMap((group, node) => {
    const others = new Set(
      group
        .flatMap((view) => partnersOf(view).filter(({ timepoint }) => areCompared(view.timepoint, timepoint)))
        .map((view) => nodes.get(view) as number),
    );
    return ascending(others)
      .filter((other) => other > node)
      .map((other) => [group, groups[other]] as const);
  });
}

/** The new matches replace the earlier ones between the same two lists. */
function withMatches(
  stored: PointList,
  added: PointList["correspondences"],
  isDropped: (partner: ListName) => boolean,
): PointList {
  const renewed = new Set(Array.from(added.partners.values(), nameOfList));
  const { rows, partners } = withoutPartners(
    stored,
    (partner) => isDropped(partner) || renewed.has(nameOfList(partner)),
  ).correspondences;
  const offset = Math.max(-1, ...partners.keys()) + 1;
  const all = new Float64Array(rows.length + added.rows.length);
  all.set(rows);
  all.set(
    added.rows.map((value, at) => (at % 3 === 2 ? value + offset : value)),
    rows.length,
  );
  return {
    ...stored,
    correspondences: {
      rows: all,
      partners: new Map([...partners, ...Array.from(added.partners, ([key, name]) => [key + offset, name] as const)]),
    },
  };
}

export async function matchInterestPoints(values: Values, context: CommandContext): Promise<XmlCommand> {
  const [all, settings, { labels }] = [await readXmlProject(values, context), settingsOf(values), values];
  const catalog = narrow(all, values, context);
  const stored = await readLists(all, entriesOf(catalog, labels));
  const lists = stored.map(({ name, detections }): ViewPoints => ({ name, ...detections }));
  const byView = groupBy(lists, ({ name }) => viewKey(name.timepoint, name.setup));
  const plan = await planInPlace(catalog, "points", context);
  const pairs = groupPairsOf(catalog, sizedViewsOf(plan), values);
  const pointsOf = (group: Group, label: string, other: Group): MergedPoints => {
    const placed = group.flatMap(({ timepoint, setup, voxelToWorld }) =>
      (byView.get(viewKey(timepoint, setup.id)) ?? [])
        .filter(({ name }) => name.label === label)
        .map((list) => ({ list, toWorld: voxelToWorld })),
    );
    const isCovered = coverageBy(other);
    return new MergedPoints(
      placed,
      values.mergeDistance,
      (points, i) => values.points === "ALL" || isCovered(pointAt(points, i)),
    );
  };
  const table = new CorrespondenceTable();
  const measure = async (measurer: Measurer, expect: (voxels: number) => void): Promise<number[]> => {
    expect(pairs.length);
    const labelPairs = labels.flatMap((a) =>
      labels.filter((b) => a === b || values.matchAcrossLabels).map((b) => [a, b]),
    );
    const found = await measurer.map(pairs, async ([a, b]) => {
      const matches = await mapConcurrent(
        labelPairs,
        async ([own, other]) => {
          const [first, second] = [pointsOf(a, own, b), pointsOf(b, other, a)];
          const result = await measurer.matchPoints(first.points, second.points, settings);
          return result.pairs.length > 0 ? [{ first, second, indices: result.pairs }] : [];
        },
        1,
      );
      measurer.advance(1);
      return matches.flat();
    });
    for (const { first, second, indices } of found.flat()) table.addMatches(first, second, indices);
    return found.map((own) => sumOf(own, ({ indices }) => indices.length / 2));
  };
  const conclude = async (counts: readonly number[]): Promise<XmlOutcome | FuseError> => {
    const links = counts.filter(Boolean).length;
    if (links === 0) {
      const advice =
        pairs.length === 0
          ? "Check the selection, the grouping and -rtp, or give -vr ALL_AGAINST_ALL."
          : "Check the points and the z step, or let `fuse register` find them.";
      return new FuseError(
        "REGISTRATION_FAILED",
        `${all.path}: the points match in none of the ${formatCount(pairs.length, "pair")} of views. ${advice}`,
      );
    }
    const alone = lists.filter((list) => table.of(list).rows.length === 0);
    if (alone.length > 0)
      context.warn(
        `These points match no others: ${formatList(
          alone.map(({ name }) => nameOfList(name)),
          6,
        )}.`,
      );
    const selected = new Set(lists.map(({ name }) => nameOfList(name)));
    const isCleared = (name: ListName): boolean =>
      values.clearCorrespondences === true && selected.has(nameOfList(name));
    const others = values.clearCorrespondences
      ? await readLists(
          all,
          all.interestPoints.filter((entry) => !isCleared(entry)),
        )
      : [];
    await saveLists(all, [
      ...others
        .filter(({ correspondences }) => [...correspondences.partners.values()].some(isCleared))
        .map((list) => withoutPartners(list, isCleared)),
      ...stored.map((list, i) => withMatches(list, table.of(lists[i]), () => isCleared(list.name))),
    ]);
    return {
      links,
      change: `stored ${formatCount(sumOf(counts, Number), "matched point")} in ${links} of ${formatCount(pairs.length, "pair")}. \`fuse solver -s IP\` applies them.`,
    };
  };
  return measuringCommand({ plan, measure, conclude }, context);
}
