// The command solver turns the stored shifts between tiles into one more transform for each view.

import { badOption, FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { rootMeanSquare, sumOf } from "../../base/math.js";
import { type Affine, IDENTITY, invert, transformPoint } from "../../geometry/affine.js";
import { boxOfCentres, boxOfSize } from "../../geometry/box.js";
import { rasterOrder } from "../../geometry/cells.js";
import { IDENTITY_MATRIX, scaleMatrix } from "../../geometry/matrix.js";
import { meanVector, perAxis, snap, subtractVectors, ZERO } from "../../geometry/vector.js";
import { type Catalog, keyOfView, type ViewEntry, viewKey } from "../../loader/catalog/catalog.js";
import {
  readStitchingResults,
  type StitchingResult,
  wasMeasuredAt,
} from "../../loader/formats/spimdata/stitching-results.js";
import { addTransforms } from "../../output/xml/dataset-xml.js";
import { saveXml, XmlText } from "../../output/xml/editor.js";
import { type MovingNode, type Observation, residualOf, solveDisplacements } from "../../overlaps/displacements.js";
import { correctionOf, modesOf } from "../../registration/solve/models.js";
import { componentsOf, type Evidence } from "../../registration/solve/robust.js";
import { overlappingPairsOf } from "../../registration/tiles/neighbours.js";
import type { CommandContext, XmlCommand } from "../steps/command.js";
import { boundsOf, fixedViewsOf, HARMLESS_ERROR, MODEL_OF, transformNameOf } from "../steps/solving.js";
import { narrow, readXmlProject } from "../steps/views.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { SOLVER_FLAGS } from "../syntax/registration-tables.js";

type Values = ValuesOf<typeof SOLVER_FLAGS>;

const [FIXED_TIE, LOOSE_TIE, METADATA_WEIGHT] = [1e9, 1e-9, 1e-4];

interface StoredLink {
  readonly from: number;
  readonly to: number;
  readonly correlation: number;
  /** The shift at the corners of the overlap. */
  readonly corners: readonly Evidence[];
}

interface Graph {
  /** The views of each node. */
  readonly tiles: readonly (readonly ViewEntry[])[];
  readonly links: readonly StoredLink[];
}

/** Only those results count that were measured with the present transforms. */
function graphOf(all: Catalog, selected: Catalog, results: readonly StitchingResult[]): Graph {
  const byKey = new Map(all.views.map((view) => [keyOfView(view), view]));
  const [chosen, nodes, tiles] = [new Set(selected.views), new Map<ViewEntry, number>(), [] as ViewEntry[][]];
  const nodeOf = (group: readonly ViewEntry[]): number => {
    const node = group.map((view) => nodes.get(view)).find((known) => known !== undefined) ?? tiles.push([]) - 1;
    for (const view of group.filter((each) => chosen.has(each) && !nodes.has(each))) {
      nodes.set(view, node);
      tiles[node].push(view);
    }
    return node;
  };
  const links = results.flatMap((result): StoredLink[] => {
    const { groups, shift, correlation, overlap } = result;
    const [a, b] = groups.map((group) => group.flatMap((view) => byKey.get(viewKey(...view)) ?? []));
    if (![a, b].every((group) => group.some((view) => chosen.has(view)))) return [];
    if (!wasMeasuredAt(result, a[0].voxelToWorld, b[0].voxelToWorld)) return [];
    const [from, to, { low, high }] = [nodeOf(a), nodeOf(b), overlap ?? boundsOf(a[0])];
    const corners = Array.from(rasterOrder(boxOfSize([2, 2, 2])), (corner): Evidence => {
      const point = perAxis((axis) => (corner[axis] ? high : low)[axis]);
      return {
        from,
        to,
        point,
        shift: subtractVectors(point, transformPoint(invert(shift), point)),
        weight: IDENTITY_MATRIX,
        trust: 1,
      };
    });
    return from === to ? [] : [{ from, to, correlation, corners }];
  });
  // The second round also moves the tiles without a link. Those of one place move together.
  const rest = groupBy(
    selected.views.filter((view) => !nodes.has(view)),
    ({ timepoint, setup }) => String([timepoint, setup.angle, setup.tile]),
  );
  const linked = new Set([...nodes.keys()].map(({ timepoint, setup }) => String([timepoint, setup.angle, setup.tile])));
  return { tiles: [...tiles, ...[...rest].flatMap(([key, views]) => (linked.has(key) ? [] : [views]))], links };
}

function nodesOf({ tiles }: Graph, catalog: Catalog, values: Values): MovingNode[] {
  const fixed = fixedViewsOf(catalog, values);
  return tiles.map((tile) => {
    const [{ low, high }, isStiff] = [
      boundsOf(tile[0]),
      tile.some(({ timepoint, setup }) => fixed.has(viewKey(timepoint, setup.id))),
    ];
    return { centre: meanVector([low, high]), expected: ZERO, tie: isStiff ? FIXED_TIE : LOOSE_TIE, isStiff };
  });
}

/** Weak links that keep overlapping tiles of different components as the metadata has them. */
function metadataLinks({ tiles }: Graph, links: readonly StoredLink[], nodes: readonly MovingNode[]): Observation[] {
  const components = componentsOf(tiles.length, links);
  return [...groupBy(tiles.keys(), (tile) => tiles[tile][0].timepoint).values()].flatMap((own) => {
    const boxes = own.map((tile) => boxOfCentres(boundsOf(tiles[tile][0])));
    const pairs = overlappingPairsOf(boxes).map(({ from, to }) => ({ from: own[from], to: own[to] }));
    const weight = scaleMatrix(IDENTITY_MATRIX, METADATA_WEIGHT);
    return pairs
      .filter(({ from, to }) => components[from] !== components[to])
      .map(({ from, to }) => ({
        from,
        to,
        point: meanVector([nodes[from].centre, nodes[to].centre]),
        shift: ZERO,
        weight,
      }));
  });
}

/** The link that BigStitcher's iterative method drops next, if the errors call for that. It is never a tile's last. */
function worstLink(links: readonly StoredLink[], residuals: readonly number[], values: Values): StoredLink | undefined {
  const errors = links.map((_, i) => sumOf(residuals.slice(8 * i, 8 * i + 8), (residual) => residual / 8));
  const ends = groupBy(
    links.flatMap(({ from, to }, i) => [from, to].map((tile) => ({ tile, error: errors[i] }))),
    ({ tile }) => tile,
  );
  const ofTiles = Array.from(ends.values(), (own) => sumOf(own, ({ error }) => error) / own.length);
  const [mean, most] = [sumOf(ofTiles, (error) => error) / ofTiles.length, ofTiles.reduce((a, b) => Math.max(a, b), 0)];
  if (!(most > values.relativeThreshold * mean && most > HARMLESS_ERROR) && !(mean > values.absoluteThreshold))
    return undefined;
  const droppable = [...links.keys()].filter((i) =>
    [links[i].from, links[i].to].every((tile) => (ends.get(tile)?.length ?? 0) > 1),
  );
  const badnessOf = (i: number): number => (1.01 - links[i].correlation) * errors[i];
  return links[droppable.sort((a, b) => badnessOf(b) - badnessOf(a))[0]];
}

function solve(
  graph: Graph,
  nodes: readonly MovingNode[],
  values: Values,
): { corrections: Affine[]; links: number; rmsResidual: number } {
  const { model, regularizer, lambda, method } = values;
  let { links } = graph;
  const isFlat = graph.tiles.every(([{ setup }]) => setup.size?.[2] === 1);
  const fitWith = (name: keyof typeof MODEL_OF): { corrections: Affine[]; residuals: number[] } => {
    const corners = links.flatMap((link) => link.corners);
    const assumptions = method.startsWith("TWO") ? metadataLinks(graph, links, nodes) : [];
    const moves = solveDisplacements(
      nodes,
      [...corners, ...assumptions],
      modesOf(MODEL_OF[name], IDENTITY_MATRIX, isFlat),
      1e-13,
    );
    return {
      corrections: moves.map((move, tile) =>
        nodes[tile].isStiff ? IDENTITY : correctionOf(move, nodes[tile].centre, IDENTITY_MATRIX),
      ),
      residuals: corners.map((corner) => Math.hypot(...residualOf(corner, nodes, moves))),
    };
  };
  let fit = fitWith(model);
  for (;;) {
    const worst = method.endsWith("ITERATIVE") ? worstLink(links, fit.residuals, values) : undefined;
    if (!worst) break;
    links = links.filter((link) => link !== worst);
    fit = fitWith(model);
  }
  const other = regularizer === "NONE" || model === "TRANSLATION" ? fit : fitWith(regularizer);
  return {
    corrections: fit.corrections.map((m, tile) =>
      m.map((value, i) => snap(value + lambda * (other.corrections[tile][i] - value), 1e-9)),
    ),
    links: links.length,
    rmsResidual: rootMeanSquare(fit.residuals),
  };
}

export async function solver(values: Values, context: CommandContext): Promise<XmlCommand> {
  if (values.groupTiles || values.splitTimepoints)
    throw badOption(
      "the stored shifts are between tiles, which then could not move. Leave out --groupTiles and --splitTimepoints.",
    );
  if (values.labels.length + values.labelWeights.length > 0)
    throw badOption("-l chooses interest points, and -s STITCHING uses none. Leave out -l and -lw.");
  if (values.groupIllums === false || values.groupChannels === false)
    throw badOption(
      "a stored shift holds for all channels and illuminations of a tile. Leave out --groupIllums and --groupChannels.",
    );
  const all = await readXmlProject(values, context);
  const [catalog, results] = [narrow(all, values, context), await readStitchingResults(all.path)];
  if (results.length === 0)
    throw new FuseError("BAD_INPUT", `${all.path}: it holds no stitching results. Run \`fuse stitching\` first.`);
  const graph = graphOf(all, catalog, results);
  const nodes = nodesOf(graph, catalog, values);
  return {
    facts: { xml: all.path, views: catalog.views.length },
    async run() {
      if (graph.links.length === 0) {
        context.warn(
          `${all.path}: no stored shift is for the selected views as they lie now. If they are not solved yet, run \`fuse stitching\` again.`,
        );
        return { links: 0, change: "nothing was changed." };
      }
      const [{ corrections, links, rmsResidual }, text] = [solve(graph, nodes, values), await XmlText.read(all.path)];
      const name = transformNameOf(values);
      for (const [tile, views] of graph.tiles.entries())
        for (const view of views) addTransforms(text, view, [[name, corrections[tile]]]);
      await saveXml(all.path, text.toString());
      const dropped = links < graph.links.length ? `, after dropping ${graph.links.length - links}` : "";
      return {
        links,
        rmsResidual,
        change: `moved the tiles by ${formatCount(links, "shift")}${dropped}. The RMS residual is ${rmsResidual.toFixed(3)} world units.`,
      };
    },
  };
}
