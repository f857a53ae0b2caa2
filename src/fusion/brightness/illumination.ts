// Chooses among the illuminations of each tile.
import { formatList } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import type { SizedView } from "../../loader/catalog/catalog.js";
import type { Brightness } from "../../output/volume/job.js";
import { coincidingViews } from "../../overlaps/overlaps.js";
import type { Comparer } from "./comparer.js";

/** Contrast decides only where sharpness is equal, as where neither view shows any detail. */
const CONTRAST_WEIGHT = 1e-3;

type Rankings = NonNullable<Brightness["illuminations"]>;

/** The illumination that `--illumination best` took for one tile and angle. */
export interface IlluminationChoice {
  readonly tile: number;
  readonly angle: number;
  readonly illumination: number;
}

export function keyOfTile([{ setup }]: readonly SizedView[]): string {
  return `${setup.tile},${setup.angle}`;
}

function sharesOf(values: readonly number[]): number[] {
  const total = values.reduce((sum, value) => sum + value, 0);
  return values.map((value) => (total > 0 ? value / total : 0));
}

/** One channel's vote, shared among its views; undefined if they cannot be compared. */
async function voteOn([lead, ...others]: readonly SizedView[], comparer: Comparer): Promise<number[] | undefined> {
  const [sharpness, contrast]: number[][] = [[], []];
  for (const [i, other] of others.entries()) {
    const found = await comparer.sharpness(lead, other);
    if (!found) return undefined;
    [sharpness[0], sharpness[i + 1]] = [Math.max(sharpness[0] ?? 0, found.sharpnessA), found.sharpnessB];
    [contrast[0], contrast[i + 1]] = [found.contrastA, found.contrastB];
  }
  const tieBreaks = sharesOf(contrast);
  return sharesOf(sharpness).map((share, i) => share + CONTRAST_WEIGHT * tieBreaks[i]);
}

/** Each channel votes once, at its first time point. */
async function rank(groups: readonly (readonly SizedView[])[], comparer: Comparer): Promise<number[]> {
  const votes = new Map(groups.flat().map(({ setup }) => [setup.illumination, 0]));
  const voted = new Set<number>();
  for (const group of groups) {
    const { channel } = group[0].setup;
    const shares = voted.has(channel) ? undefined : await voteOn(group, comparer);
    if (!shares) continue;
    voted.add(channel);
    for (const [i, { setup }] of group.entries())
      votes.set(setup.illumination, (votes.get(setup.illumination) ?? 0) + shares[i]);
  }
  return [...votes].sort((a, b) => b[1] - a[1] || a[0] - b[0]).map(([illumination]) => illumination);
}

export async function rankIlluminations(views: readonly SizedView[], comparer: Comparer): Promise<Rankings> {
  const tiles = new Map<string, SizedView[][]>();
  for (const group of coincidingViews(views)) {
    const groups = tiles.get(keyOfTile(group)) ?? [];
    tiles.set(keyOfTile(group), groups);
    groups.push(group);
  }
  const ranked = await mapConcurrent(
    tiles,
    async ([key, groups]) => [key, await rank(groups, comparer)] as const,
    comparer.lanes,
  );
  return Object.fromEntries(ranked);
}

/** Keeps only the best of each group of coinciding views. If the best one is missing, the next one is kept. */
export function keepBest<T extends SizedView>(views: readonly T[], rankings: Rankings): T[] {
  const dropped = new Set<T>();
  for (const group of coincidingViews(views)) {
    const ranking = rankings[keyOfTile(group)] ?? [];
    const best = ranking.flatMap((id) => group.filter(({ setup }) => setup.illumination === id))[0] ?? group[0];
    for (const view of group) if (view !== best) dropped.add(view);
  }
  return views.filter((view) => !dropped.has(view));
}

export function choicesOf(rankings: Rankings): IlluminationChoice[] {
  const choices = Object.entries(rankings).map(([key, [illumination]]) => {
    const [tile, angle] = key.split(",").map(Number);
    return { tile, angle, illumination };
  });
  return choices.sort((a, b) => a.angle - b.angle || a.tile - b.tile);
}

/** Formats the choices, such as `illumination 0 for tiles 0, 2; illumination 1 for tile 1`. */
export function describeChoices(choices: readonly IlluminationChoice[]): string {
  const hasAngles = choices.some(({ angle }) => angle !== choices[0].angle);
  const ids = [...new Set(choices.map(({ illumination }) => illumination))].sort((a, b) => a - b);
  const parts = ids.map((id) => {
    const tiles = choices.flatMap(({ tile, angle, illumination }) =>
      illumination !== id ? [] : [hasAngles ? `${tile} (angle ${angle})` : tile],
    );
    return `illumination ${id} for tile${tiles.length > 1 ? "s" : ""} ${formatList(tiles, 40)}`;
  });
  return parts.join("; ") || "no tile has two illuminations to choose from";
}
