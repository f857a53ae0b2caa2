// Registers the tiles of one mosaic. Tiles that share a side are searched first, within the stage's error. Their solution
// then predicts all other overlaps, which need only a narrow search.

import { rootMeanSquare } from "../../base/math.js";
import { type Affine, compose, translation } from "../../geometry/affine.js";
import { centreOf } from "../../geometry/box.js";
import { affineOf, applyMatrix, invertMatrix, type Matrix3 } from "../../geometry/matrix.js";
import { AXES, addVectors, subtractVectors, type Vec3, ZERO } from "../../geometry/vector.js";
import type { SizedView } from "../../loader/catalog/catalog.js";
import type { Match, MatchSettings, ViewPair } from "../images/protocol.js";
import { correctionOf, modesOf } from "../solve/models.js";
import { type Evidence, fitRobustly } from "../solve/robust.js";
import { LOOSE_TIE, rmsResidualOf, type Solution, solveShifts, type TileLink } from "./links.js";
import { evidenceOf, type Measurer, meanEvidence, type SearchPolicy } from "./measurer.js";
import { evenRadius, keyOfPair, overlappingPairsOf, sidePairsOf, type TilePair, wideRadius } from "./neighbours.js";
import { boxesOf, comparableViews, type Mosaic, mosaicFrameOf, type ViewPlacer, viewPairOf } from "./tiles.js";

const MOST_RETRIES = 3;
/** A narrow search goes this far, and some residuals further. */
const [LEAST_RADIUS, MOST_RADIUS] = [3, 8];
/** Tiles are taken to be turned by at most this many radians against each other. */
const MOST_TURN = 0.03;

export interface MosaicResult {
  readonly mosaic: Mosaic;
  /** For each tile, the transform of the world that is applied after its own. */
  readonly corrections: readonly Affine[];
  readonly links: readonly TileLink[];
  /** For each tile, one tile that stands for all that it is linked with. */
  readonly components: Int32Array;
  readonly wasWidened: boolean;
}

export function placerOf(mosaic: Mosaic, corrections: readonly Affine[]): ViewPlacer {
  const byView = new Map(mosaic.flatMap(({ views }, tile) => views.map((view) => [view, corrections[tile]] as const)));
  return (view) => compose(byView.get(view) as Affine, view.voxelToWorld);
}

const asStated: ViewPlacer = ({ voxelToWorld }) => voxelToWorld;

export function firstPairsOf(mosaic: Mosaic, { radiusOf }: SearchPolicy, place: ViewPlacer = asStated): TilePair[] {
  return sidePairsOf(boxesOf(mosaic, place), radiusOf(mosaic[0].compared[0].size));
}

export function viewPairsOf(
  mosaic: Mosaic,
  { from, to }: TilePair,
  place: ViewPlacer = asStated,
): ViewPair<SizedView>[] {
  return comparableViews(mosaic[from], mosaic[to]).map(([first, second]) => viewPairOf(first, second, place));
}

export function firstSearchOf(mosaic: Mosaic, { radiusOf, isRaw, model }: SearchPolicy): MatchSettings {
  return {
    radius: radiusOf(mosaic[0].compared[0].size),
    isRaw,
    effort: model === "translation" ? "thorough" : "turned",
  };
}

class MosaicRegistration {
  readonly #mosaic: Mosaic;
  readonly #measurer: Measurer;
  readonly #policy: SearchPolicy;
  readonly #frame: Matrix3;
  readonly #size: Vec3;
  readonly #centres: readonly Vec3[];
  #wasWidened = false;

  constructor(mosaic: Mosaic, measurer: Measurer, policy: SearchPolicy) {
    this.#mosaic = mosaic;
    this.#measurer = measurer;
    this.#policy = policy;
    this.#frame = mosaicFrameOf(mosaic);
    this.#size = mosaic[0].compared[0].size;
    this.#centres = boxesOf(mosaic, asStated).map(centreOf);
  }

  async run(): Promise<MosaicResult> {
    const search = firstSearchOf(this.#mosaic, this.#policy);
    const first = await this.#measurer.map(firstPairsOf(this.#mosaic, this.#policy), async (pair) => {
      const link = await this.#link(pair, search, asStated, ZERO);
      this.#measurer.advance(pair.voxels);
      return link;
    });
    let solution = solveShifts(this.#centres, first);
    const tried = new Set<string>();
    for (let round = 0; round < MOST_RETRIES; round++) {
      const links = await this.#retry(solution, tried);
      if (!links) break;
      const before = new Set(solution.components).size;
      solution = solveShifts(this.#centres, links);
      if (new Set(solution.components).size === before) break;
    }
    const { links, components } = solution;
    let result: MosaicResult = {
      mosaic: this.#mosaic,
      corrections: this.#correctionsOf(solution),
      links,
      components,
      wasWidened: this.#wasWidened,
    };
    if (this.#policy.model === "translation") return result;
    for (const turn of [MOST_TURN, MOST_TURN / 10]) result = await this.#fitBlocks(result, turn);
    return result;
  }

  #correctionsOf({ shifts }: Solution): Affine[] {
    return shifts.map((shift) => translation(applyMatrix(this.#frame, shift)));
  }

  async #measure(pair: TilePair, settings: MatchSettings, place: ViewPlacer): Promise<[Match[], Evidence[]]> {
    const pairs = viewPairsOf(this.#mosaic, pair, place);
    const matches = await this.#measurer.match(pairs, settings);
    const toFrame = affineOf(invertMatrix(this.#frame), ZERO);
    return [matches, matches.map((match) => evidenceOf(match, compose(toFrame, place(pairs[match.pair].first)), pair))];
  }

  /** `moved` is the shift between the tiles that `place` has applied already. */
  async #link(pair: TilePair, settings: MatchSettings, place: ViewPlacer, moved: Vec3): Promise<TileLink> {
    const [matches, evidence] = await this.#measure(pair, settings, place);
    if (matches.length === 0) return { ...pair, isUsed: false };
    const [mean, { correlation, significance, isAmbiguous }] = [meanEvidence(evidence), matches[0]];
    return {
      ...pair,
      isUsed: false,
      measured: { ...mean, shift: addVectors(mean.shift, moved), correlation, significance, isAmbiguous },
    };
  }

  /** How to search again between tiles that no chain of links joins, if that promises anything. */
  #searchAcross({ links, scatter }: Solution): MatchSettings | undefined {
    const search = firstSearchOf(this.#mosaic, this.#policy);
    const shifts = links.flatMap(({ isUsed, measured }) => (isUsed && measured ? [measured.shift] : []));
    const reachesFar = shifts.some((shift) =>
      AXES.some((axis) => Math.abs(shift[axis]) > 0.6 * search.radius[axis] + 0.5),
    );
    if (this.#policy.mayWiden && (reachesFar || 2 * shifts.length < links.length))
      return { ...search, radius: wideRadius(this.#size) };
    const radius = LEAST_RADIUS + 5 * Math.max(...scatter);
    return shifts.length >= 6 && radius <= MOST_RADIUS
      ? { ...search, radius: evenRadius(this.#size, radius) }
      : undefined;
  }

  /** Measures the pairs without a good link around the solution. It returns all links, unless none is new. */
  async #retry(solution: Solution, tried: Set<string>): Promise<TileLink[] | undefined> {
    const { components, shifts } = solution;
    const place = placerOf(this.#mosaic, this.#correctionsOf(solution));
    const links = new Map(solution.links.map((link) => [keyOfPair(link), link]));
    const radius = Math.min(MOST_RADIUS, LEAST_RADIUS + 3 * rmsResidualOf(solution.links));
    const narrow: MatchSettings = {
      radius: evenRadius(this.#size, radius),
      effort: "quick",
      isRaw: this.#policy.isRaw,
    };
    const across = this.#searchAcross(solution);
    const isJoined = ({ from, to }: TilePair): boolean => components[from] === components[to];
    const candidates = [
      ...overlappingPairsOf(boxesOf(this.#mosaic, place)).filter(isJoined),
      ...(across && new Set(components).size > 1
        ? firstPairsOf(this.#mosaic, this.#policy, place).filter((pair) => !isJoined(pair))
        : []),
    ];
    const attemptOf = (pair: TilePair): string => `${keyOfPair(pair)} ${isJoined(pair)}`;
    const open = candidates.filter((pair) => !links.get(keyOfPair(pair))?.isUsed && !tried.has(attemptOf(pair)));
    const measured = await this.#measurer.map(open, (pair) => {
      tried.add(attemptOf(pair));
      return this.#link(
        pair,
        (!isJoined(pair) && across) || narrow,
        place,
        subtractVectors(shifts[pair.to], shifts[pair.from]),
      );
    });
    const found = measured.filter((link) => link.measured);
    for (const link of found) links.set(keyOfPair(link), link);
    const { radius: usual } = firstSearchOf(this.#mosaic, this.#policy);
    this.#wasWidened ||= found.some(
      (link) => !isJoined(link) && AXES.some((axis) => Math.abs(link.measured?.shift[axis] ?? 0) > usual[axis] + 1),
    );
    return found.length > 0 ? [...links.values()] : undefined;
  }

  /** Measures the shifts of many blocks of each overlap, and fits what is left to turn and stretch. */
  async #fitBlocks(before: MosaicResult, turn: number): Promise<MosaicResult> {
    const place = placerOf(this.#mosaic, before.corrections);
    const radius = evenRadius(this.#size, LEAST_RADIUS + (turn * Math.max(...this.#size)) / 2);
    const settings: MatchSettings = { radius, effort: "blocks", isRaw: this.#policy.isRaw };
    const links = before.links.filter(({ from, to }) => before.components[from] === before.components[to]);
    const blocks = await this.#measurer.map(links, async (link) => {
      const [, evidence] = await this.#measure(link, settings, place);
      // Where no block is large enough to match, the overlap as a whole holds the tiles together.
      return evidence.length > 0 || !link.isUsed
        ? evidence
        : (await this.#measure(link, { ...settings, effort: "quick" }, place))[1];
    });
    const nodes = boxesOf(this.#mosaic, place).map((box) => ({
      centre: centreOf(box),
      expected: ZERO,
      tie: LOOSE_TIE,
    }));
    const modes = modesOf(this.#policy.model, this.#frame, this.#size[2] === 1);
    const { moves, residuals, isKept } = fitRobustly({ nodes, evidence: blocks.flat(), modes });
    const judged = new Map<TileLink, TileLink>();
    let next = 0;
    for (const [i, link] of links.entries()) {
      const kept = blocks[i].map(() => next++).filter((block) => isKept[block]);
      const residual = rootMeanSquare(kept.map((block) => residuals[block]));
      if (kept.length > 0) judged.set(link, { ...link, isUsed: true, residual });
    }
    return {
      ...before,
      corrections: moves.map((move, tile) =>
        compose(correctionOf(move, nodes[tile].centre, this.#frame), before.corrections[tile]),
      ),
      links: before.links.map((link) => judged.get(link) ?? link),
    };
  }
}

export function registerMosaic(mosaic: Mosaic, measurer: Measurer, policy: SearchPolicy): Promise<MosaicResult> {
  return new MosaicRegistration(mosaic, measurer, policy).run();
}
