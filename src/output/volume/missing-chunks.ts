// Chunks that a job has read as zeros, because they were not stored. They are reported, and looked for again later.
import { formatCount, formatList, formatNumber } from "../../base/format.js";
import { countOf, RangeSet, type Ranges } from "../../jobs/ranges.js";

const MAX_LISTED_VIEWS = 32;
const MAX_EXAMPLES_PER_VIEW = 8;

/** What a task's record says of one view: how many chunks it has, and the indices of those that were found missing. */
export type MissingInView = readonly [view: string, chunks: number, missing: Ranges];

export interface MissingChunks {
  readonly chunks: number;
  readonly views: number;
  /** The time points of the views that lack chunks. */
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

function memberAt(ranges: Ranges, rank: number): number {
  let rest = rank;
  for (const [from, to] of ranges) {
    if (rest < to - from) return from + rest;
    rest -= to - from;
  }
  return -1;
}

/** Adds up the records of a job's tasks, several of which may name the same chunk. */
export class MissingChunkTally {
  readonly #views = new Map<string, { total: number; indices: RangeSet }>();

  add(found: readonly MissingInView[] = []): void {
    for (const [view, total, ranges] of found) {
      const entry = this.#views.get(view) ?? { total, indices: new RangeSet() };
      this.#views.set(view, entry);
      for (const [from, to] of ranges) entry.indices.add(from, to);
    }
  }

  summary(): MissingChunks | undefined {
    const idsOf = (view: string): number[] => view.split(",").map(Number);
    const all = [...this.#views]
      .map(([view, { total, indices }]) => ({ view, total, ranges: indices.ranges(0, total) }))
      .sort((a, b) => idsOf(a.view)[0] - idsOf(b.view)[0] || idsOf(a.view)[1] - idsOf(b.view)[1]);
    if (all.length === 0) return undefined;
    return {
      chunks: all.reduce((sum, { ranges }) => sum + countOf(ranges), 0),
      views: all.length,
      timepoints: [...new Set(all.map(({ view }) => idsOf(view)[0]))],
      examples: evenlySpaced(all.length, MAX_LISTED_VIEWS).map((i) => {
        const { view, total, ranges } = all[i];
        const indices = evenlySpaced(countOf(ranges), MAX_EXAMPLES_PER_VIEW).map((rank) => memberAt(ranges, rank));
        return { view, total, missing: countOf(ranges), indices };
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
