// The command solver -s IP turns the stored matches into one more transform for each view.

import { badOption, FuseError } from "../../base/errors.js";
import { formatCount, formatList } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { rootMeanSquare } from "../../base/math.js";
import { type Affine, compose, transformPoint, translation } from "../../geometry/affine.js";
import { IDENTITY_MATRIX } from "../../geometry/matrix.js";
import { meanVector, ONE, subtractVectors, ZERO } from "../../geometry/vector.js";
import { type Catalog, keyOfView, type ViewEntry, viewKey } from "../../loader/catalog/catalog.js";
import { nameOfList } from "../../loader/points/points.js";
import type { PointList } from "../../output/points/store.js";
import { addTransforms } from "../../output/xml/dataset-xml.js";
import { saveXml, XmlText } from "../../output/xml/editor.js";
import { type Observation, solveDisplacements } from "../../overlaps/displacements.js";
import { neighbourFinder } from "../../overlaps/overlaps.js";
import { pointAt } from "../../registration/points/cloud.js";
import {
  type GraphSettings,
  type PointLink,
  pointLinkOf,
  pointResidualOf,
  solveWithoutOutliers,
} from "../../registration/points/graph.js";
import { componentsOf } from "../../registration/solve/robust.js";
import type { CommandContext, XmlCommand } from "../steps/command.js";
import { entriesOf, groupViews, readLists, referenceTimepointOf, timeRuleOf } from "../steps/point-groups.js";
import { boundsOf, fixedViewsOf, HARMLESS_ERROR, MODEL_OF, transformNameOf } from "../steps/solving.js";
import { narrow, readXmlProject } from "../steps/views.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { SOLVER_FLAGS } from "../syntax/registration-tables.js";

type Values = ValuesOf<typeof SOLVER_FLAGS>;
type Groups = readonly (readonly ViewEntry[])[];

/** The stiffness without a regularizing model, which still decides what the points leave open. */
const LEAST_STIFFNESS = 1e-3;

/** There is a link for each pair of groups and each label. */
function linksOf(groups: Groups, lists: readonly PointList[], catalog: Catalog, values: Values): PointLink[] {
  const views = new Map(groups.flatMap((group, node) => group.map((view) => [keyOfView(view), { view, node }])));
  const sides = new Map(
    lists.map(({ name, detections: { ids, positions } }) => {
      const { view, node } = views.get(viewKey(name.timepoint, name.setup)) as { view: ViewEntry; node: number };
      const indices = ids.every((id, i) => id === i) ? undefined : new Map(Array.from(ids, (id, i) => [id, i]));
      const placeOf = (id: number): readonly number[] => {
        const index = indices ? indices.get(id) : id;
        if (index !== undefined && index < ids.length)
          return transformPoint(view.voxelToWorld, pointAt(positions, index));
        throw new FuseError(
          "BAD_INPUT",
          `${catalog.path}: a match names the point ${id} of ${nameOfList(name)}, which does not exist. Match the points again.`,
        );
      };
      return [nameOfList(name), { node, placeOf, timepoint: name.timepoint }];
    }),
  );
  const areCompared = timeRuleOf(catalog, values);
  return [...groupBy(lists, ({ name }) => `${sides.get(nameOfList(name))?.node} ${name.label}`).values()].flatMap(
    (own) => {
      const byPartner = new Map<number, number[]>();
      let from = 0;
      for (const {
        name,
        correspondences: { rows, partners },
      } of own) {
        const [a, others] = [
          sides.get(nameOfList(name)),
          new Map(Array.from(partners, ([key, partner]) => [key, sides.get(nameOfList(partner))])),
        ];
        for (let at = 0; a && at < rows.length; at += 3) {
          const b = others.get(rows[at + 2]);
          if (!b || b.node <= a.node || !areCompared(a.timepoint, b.timepoint)) continue;
          const places = byPartner.get(b.node) ?? [];
          places.push(...a.placeOf(rows[at]), ...b.placeOf(rows[at + 1]));
          byPartner.set(b.node, places);
          from = a.node;
        }
      }
      const weight = values.labelWeights[values.labels.indexOf(own[0].name.label)];
      return Array.from(byPartner, ([to, places]) => {
        const points = Float64Array.from(places);
        return pointLinkOf(
          from,
          to,
          points,
          points,
          new Int32Array(places.length / 3).map((_, i) => i),
          weight,
        );
      });
    },
  );
}

/** The second model holds a view where its points say little. Mixed in by its share, it would undo part of what they say. */
function graphSettingsOf({ model, regularizer, lambda }: Values): GraphSettings {
  if (regularizer === "NONE") return { model: MODEL_OF[model], stiffness: LEAST_STIFFNESS };
  return lambda === 1
    ? { model: MODEL_OF[regularizer] }
    : { model: MODEL_OF[model], stiffness: Math.max(LEAST_STIFFNESS, (9 * lambda) / (1 - lambda)) };
}

/** Shifts the components without a fixed view, so that they keep their stated places against the views that they overlap. */
function followNeighbours(
  groups: Groups,
  components: Int32Array,
  fixed: readonly number[],
  corrections: readonly Affine[],
): Affine[] {
  const views = groups.flatMap((group, node) => group.map((view) => ({ ...view, node, size: view.setup.size ?? ONE })));
  const [neighboursOf, held] = [neighbourFinder(views), new Set(fixed.map((node) => components[node]))];
  const observations = views.flatMap((a) =>
    neighboursOf(a)
      .filter((b) => a.timepoint === b.timepoint && components[a.node] < components[b.node])
      .map((b): Observation => {
        const point = meanVector([a, b].map(boundsOf).flatMap(({ low, high }) => [low, high]));
        const shift = subtractVectors(
          transformPoint(corrections[a.node], point),
          transformPoint(corrections[b.node], point),
        );
        return { from: components[a.node], to: components[b.node], point, shift, weight: IDENTITY_MATRIX };
      }),
  );
  const moves = solveDisplacements(
    groups.map((_, node) => ({ centre: ZERO, expected: ZERO, tie: held.has(node) ? 1e9 : 1e-6 })),
    observations,
  );
  return corrections.map((correction, node) =>
    held.has(components[node]) ? correction : compose(translation(moves[components[node]].shift), correction),
  );
}

export async function pointSolver(values: Values, context: CommandContext): Promise<XmlCommand> {
  const { labels, labelWeights, method, timeMode } = values;
  if (labelWeights.length > 0 && labelWeights.length !== labels.length)
    throw badOption(`give one -lw for each -l, found ${labelWeights.length} for ${labels.length}.`);
  const all = await readXmlProject(values, context);
  const catalog = narrow(all, values, context);
  const [groups, reference] = [groupViews(catalog.views, values), referenceTimepointOf(catalog, values)];
  const links = linksOf(groups, await readLists(all, entriesOf(catalog, labels)), catalog, values);
  if (links.length === 0)
    throw new FuseError(
      "BAD_INPUT",
      `${all.path}: no stored match joins two groups of the selected views. Run \`fuse match-interestpoints\` first.`,
    );
  const fixedViews = fixedViewsOf(
    catalog,
    values,
    catalog.views.filter(({ timepoint }) => timeMode === "TIMEPOINTS_INDIVIDUALLY" || timepoint === reference),
  );
  const fixed = [...groups.keys()].filter((node) =>
    groups[node].some(({ timepoint, setup }) => fixedViews.has(viewKey(timepoint, setup.id))),
  );
  return {
    facts: { xml: all.path, views: catalog.views.length },
    async run() {
      const limitOf = (typical: number): number =>
        method.endsWith("ITERATIVE")
          ? Math.min(values.absoluteThreshold, Math.max(HARMLESS_ERROR, values.relativeThreshold * typical))
          : Infinity;
      const solution = solveWithoutOutliers(groups.length, links, { ...graphSettingsOf(values), fixed }, limitOf);
      const components = componentsOf(groups.length, solution.links);
      const anchored = new Set(
        (fixed.length > 0 ? fixed : links.map(({ from }) => from)).map((node) => components[node]),
      );
      const loose = groups
        .filter((_, node) => !anchored.has(components[node]))
        .map(([{ timepoint, setup }]) => `(${viewKey(timepoint, setup.id)})`);
      if (loose.length > 0)
        context.warn(
          `No match joins these views to a fixed one, so they are not aligned with it: ${formatList(loose)}. Leave them out of the fusion.`,
        );
      const corrections = method.startsWith("TWO")
        ? followNeighbours(groups, components, fixed, solution.corrections)
        : solution.corrections;
      const text = await XmlText.read(all.path);
      for (const [node, views] of groups.entries())
        for (const view of views) addTransforms(text, view, [[transformNameOf(values), corrections[node]]]);
      await saveXml(all.path, text.toString());
      const used = solution.links.length;
      const rmsResidual = rootMeanSquare(solution.links.map((_, i) => pointResidualOf(solution, i)));
      const dropped = used < links.length ? `, after dropping ${links.length - used}` : "";
      return {
        links: used,
        rmsResidual,
        change: `moved the views by ${formatCount(used, "link")}${dropped}. The RMS residual is ${rmsResidual.toFixed(3)} world units.`,
      };
    },
  };
}
