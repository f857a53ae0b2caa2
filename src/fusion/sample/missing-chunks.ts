// Chunks that a job has read as zeros, because they were not stored. They are reported, and looked for again later.
import { formatCount, formatList, formatNumber } from "../../base/format.js";
import { cellAt, cellBox, cellCounts } from "../../geometry/cells.js";
import { product } from "../../geometry/vector.js";
import type { InputView } from "../plan/survey.js";
import type { Runs } from "../state/range-set.js";
import { countOf, RangeSet } from "../state/range-set.js";
import type { ProbeResult } from "./read.js";
import { keyOfView, ProbeReader, storedArrayOfView } from "./read.js";

const MAX_LISTED_VIEWS = 32;
const MAX_EXAMPLES_PER_VIEW = 8;

/** What a task's record says of one view: how many chunks it has, and the indices of those that were found missing. */
export type MissingInView = readonly [view: string, chunks: number, missing: Runs];

export interface MissingChunks {
  readonly chunks: number;
  readonly views: number;
  /** Of the views that lack chunks. */
  readonly timepoints: readonly number[];
  /** Some of those views, with some of the chunks that they lack. */
  readonly examples: readonly {
    readonly view: string;
    readonly total: number;
    readonly missing: number;
    readonly indices: readonly number[];
  }[];
}

function evenlySpaced(count: number, most: number): number[] {
  const length = Math.min(count, most);
  return Array.from({ length }, (_, i) => Math.round((i * (count - 1)) / Math.max(1, length - 1)));
}

function memberAt(runs: Runs, rank: number): number {
  let rest = rank;
  for (const [from, to] of runs) {
    if (rest < to - from) return from + rest;
    rest -= to - from;
  }
  return -1;
}

/** Adds up the records of a job's tasks, several of which may name the same chunk. */
export class MissingChunkTally {
  readonly #views = new Map<string, { total: number; indices: RangeSet }>();

  add(found: readonly MissingInView[] = []): void {
    for (const [view, total, runs] of found) {
      const entry = this.#views.get(view) ?? { total, indices: new RangeSet() };
      this.#views.set(view, entry);
      for (const [from, to] of runs) entry.indices.add(from, to);
    }
  }

  summary(): MissingChunks | undefined {
    const idsOf = (view: string): number[] => view.split(",").map(Number);
    const all = [...this.#views]
      .map(([view, { total, indices }]) => ({ view, total, runs: indices.runs(0, total) }))
      .sort((a, b) => idsOf(a.view)[0] - idsOf(b.view)[0] || idsOf(a.view)[1] - idsOf(b.view)[1]);
    if (all.length === 0) return undefined;
    return {
      chunks: all.reduce((sum, { runs }) => sum + countOf(runs), 0),
      views: all.length,
      timepoints: [...new Set(all.map(({ view }) => idsOf(view)[0]))],
      examples: evenlySpaced(all.length, MAX_LISTED_VIEWS).map((i) => {
        const { view, total, runs } = all[i];
        const indices = evenlySpaced(countOf(runs), MAX_EXAMPLES_PER_VIEW).map((rank) => memberAt(runs, rank));
        return { view, total, missing: countOf(runs), indices };
      }),
    };
  }
}

export function missingChunksWarning(
  { chunks, views, timepoints, examples }: MissingChunks,
  isTimeLapse: boolean,
): string {
  const when = isTimeLapse ? ` at time point${timepoints.length > 1 ? "s" : ""} ${formatList(timepoints)}` : "";
  const listed = examples
    .slice(0, 4)
    .map(({ view, missing, total }) => `view ${view} lacks ${formatNumber(missing)} of ${formatNumber(total)}`);
  const problem = `${formatCount(chunks, "chunk")} of ${formatCount(views, "view")}${when} ${chunks === 1 ? "is" : "are"} not stored, and read as empty`;
  const advice =
    "That is right for sparse data. If the input is incomplete, complete it and fuse again with --overwrite.";
  return `${problem}: ${listed.join("; ")}${views > listed.length ? "; and more" : ""}. ${advice}`;
}

/** The first of `views` that now has a chunk which was missing. */
export async function findArrivedChunk(
  missing: MissingChunks | undefined,
  views: readonly InputView[],
  signal: AbortSignal | undefined,
): Promise<InputView | undefined> {
  const examples = new Map(missing?.examples.map((example) => [example.view, example]));
  const reader = new ProbeReader(signal);
  for (const view of examples.size > 0 ? views : []) {
    const { size, chunkSize } = storedArrayOfView(view).layout;
    const [example, counts] = [examples.get(keyOfView(view)), cellCounts(size, chunkSize)];
    if (example?.total !== product(counts)) continue;
    const probes = example.indices.map((index) => ({ view, box: cellBox(cellAt(index, counts), chunkSize, size) }));
    const holdsData = (found: ProbeResult): boolean =>
      ArrayBuffer.isView(found) && found.some((value: number) => value !== 0);
    if ((await reader.readAll(probes, (_, found) => holdsData(found))).includes(true)) return view;
  }
  return undefined;
}
