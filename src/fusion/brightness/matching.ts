// Solves a gain and an offset for each setup, so that the views of a channel agree in their overlaps.

import { formatCount, formatList } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import type { SizedView } from "../../loader/catalog/catalog.js";
import { pairsOf, volumesOf } from "../../overlaps/overlaps.js";
import { type Edge, solveDifferences, solveRobustly } from "../../overlaps/solver.js";
import type { Comparer } from "./comparer.js";
import type { Gain } from "./corrected.js";
import { refineByDarkLevel } from "./dark-level.js";
import { isMeasured, type Line, misfitOf } from "./line-fit.js";

const MOST_TIMEPOINTS = 3;
/** Gains that span more than this rarely come from the light, and more often from shading that adds up across a mosaic. */
const SUSPECT_SPAN = 8;

/** An overlap between two setups. The line's `a` is the setup `from`. */
interface Match {
  readonly from: number;
  readonly to: number;
  readonly line: Line;
}

export interface Matching {
  /** The gains by setup id. */
  readonly gains: Record<number, Gain>;
  readonly warnings: readonly string[];
}

/**
 * Compares the views at the first, the last and the middle time point of a channel, and at any other that has a setup
 * which those lack.
 */
async function matchesIn(volumes: readonly (readonly SizedView[])[], comparer: Comparer): Promise<Match[]> {
  const ordered = new Set([volumes[0], volumes[volumes.length - 1], volumes[volumes.length >> 1], ...volumes]);
  const [matches, seen] = [[] as Match[], new Set<number>()];
  let taken = 0;
  for (const views of ordered) {
    if (taken >= MOST_TIMEPOINTS && views.every(({ setup }) => seen.has(setup.id))) continue;
    if (!(await comparer.canRead(views[0]))) continue;
    taken++;
    for (const { setup } of views) seen.add(setup.id);
    const found = await mapConcurrent(
      pairsOf(views),
      async ([a, b]) => ({ from: a.setup.id, to: b.setup.id, line: await comparer.line(a, b) }),
      comparer.lanes,
    );
    for (const { from, to, line } of found) if (line && line.cells > 0) matches.push({ from, to, line });
  }
  return matches;
}

/**
 * Gains are solved as logarithms, from the slopes alone, so that no error shrinks by making all of them smaller. Offsets
 * then make the means agree. Views that are connected keep a geometric mean gain of 1 and a mean offset of 0.
 */
function solve(setups: readonly number[], matches: readonly Match[]): { gains: Gain[]; groups: Int32Array } {
  const nodes = new Map(setups.map((id, node) => [id, node]));
  const endsOf = ({ from, to }: Match): Pick<Edge, "from" | "to"> => ({
    from: nodes.get(from) ?? 0,
    to: nodes.get(to) ?? 0,
  });
  const slopes = refineByDarkLevel(matches.map(({ line }) => line)).map(({ logSlope, variance }, i) => ({
    ...endsOf(matches[i]),
    difference: -logSlope,
    weight: 1 / variance,
  }));
  const { values: logs, groups } = solveRobustly(setups.length, slopes);
  // No overlap fits better than this share of the channel's level, so that none overrules all others.
  const level = matches.reduce((sum, { line }) => sum + line.meanA ** 2 + line.varianceA, 0) / matches.length || 1;
  const levels = matches.map((match) => {
    const { from, to } = endsOf(match);
    const { cells, meanA, meanB } = match.line;
    const [a, b] = [Math.exp(logs[from]), Math.exp(logs[to])];
    const misfit = misfitOf(match.line, a, b);
    return { from, to, difference: a * meanA - b * meanB, weight: cells / (misfit / level + 1e-4) };
  });
  const offsets = solveDifferences(setups.length, levels).values;
  // Gains are rounded to the digits that the kernel uses.
  const rounded = (value: number): number => Number(value.toPrecision(7)) + 0;
  return { gains: setups.map((_, node) => [rounded(Math.exp(logs[node])), rounded(offsets[node])]), groups };
}

function warningsOn(
  channel: number,
  setups: readonly number[],
  matches: readonly Match[],
  gains: readonly Gain[],
  groups: Int32Array,
): string[] {
  if (setups.length < 2) return [];
  const warnings: string[] = [];
  const endsOf = (some: readonly Match[]): Set<number> => new Set(some.flatMap(({ from, to }) => [from, to]));
  const [linked, measured] = [endsOf(matches), endsOf(matches.filter(({ line }) => isMeasured(line)))];
  const groupCount = new Set(groups).size;
  if (groupCount > 1) {
    const alone = setups.filter((id) => !linked.has(id));
    const left = alone.length > 0 ? ` These setups stay as they are: ${formatList(alone)}.` : "";
    const problem = `fall into ${formatCount(groupCount, "group")} with no usable overlap between them`;
    warnings.push(`The views of channel ${channel} ${problem}, so intensities match only within each.${left}`);
  }
  const guessed = setups.filter((id) => linked.has(id) && !measured.has(id));
  if (guessed.length > 0) {
    const problem = `show no structure in common with their neighbours, so only their background is matched`;
    warnings.push(
      `In channel ${channel}, the setups ${formatList(guessed)} ${problem}. If they hold some, check the registration.`,
    );
  }
  const [least, most] = spanOf(gains);
  if (most > SUSPECT_SPAN * least) {
    const advice = "Shading within the tiles adds up across a mosaic: correct it with --flat-field.";
    warnings.push(
      `The gains of channel ${channel} range from ${least.toPrecision(2)} to ${most.toPrecision(2)}. ${advice}`,
    );
  }
  return warnings;
}

export function spanOf(gains: readonly Gain[]): [least: number, most: number] {
  return gains.reduce<[number, number]>(
    ([least, most], [gain]) => [Math.min(least, gain), Math.max(most, gain)],
    [Infinity, 0],
  );
}

export async function matchIntensities(views: readonly SizedView[], comparer: Comparer): Promise<Matching> {
  const volumes = volumesOf(views);
  const result = { gains: {} as Record<number, Gain>, warnings: [] as string[] };
  for (const channel of new Set(views.map(({ setup }) => setup.channel))) {
    const own = volumes.filter(([{ setup }]) => setup.channel === channel);
    const setups = [...new Set(own.flat().map(({ setup }) => setup.id))];
    const matches = await matchesIn(own, comparer);
    const { gains, groups } = solve(setups, matches);
    for (const [node, id] of setups.entries()) result.gains[id] = gains[node];
    result.warnings.push(...warningsOn(channel, setups, matches, gains, groups));
  }
  return result;
}
