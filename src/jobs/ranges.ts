/** A set of whole numbers as ascending ranges [from, to). */
export type Ranges = readonly (readonly [from: number, to: number])[];

export function countOf(ranges: Ranges): number {
  return ranges.reduce((sum, [from, to]) => sum + to - from, 0);
}

/** A set of whole numbers, kept as ranges. Tasks finish nearly in order, so it stays small however many there are. */
export class RangeSet {
  /** The edges ascend, and the set is [0] ≤ n < [1], [2] ≤ n < [3], and so on. */
  readonly #edges: number[] = [];

  /** How many edges are at most `value`. It is odd for the members. */
  #rank(value: number): number {
    let [low, high] = [0, this.#edges.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#edges[middle] <= value) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  has(value: number): boolean {
    return this.#rank(value) % 2 === 1;
  }

  /** Adds from ≤ n < to. */
  add(from: number, to = from + 1): void {
    const [start, end] = [this.#rank(from - 1), this.#rank(to)];
    this.#edges.splice(start, end - start, ...(start % 2 === 0 ? [from] : []), ...(end % 2 === 0 ? [to] : []));
  }

  /** Returns the ranges within [from, to) that are members, or with `members` false, those that are not. */
  ranges(from: number, to: number, members = true): [number, number][] {
    const first = this.#rank(from);
    const cuts = [from, ...this.#edges.slice(first, this.#rank(to - 1)), to];
    return cuts
      .slice(1)
      .flatMap((end, i): [number, number][] => (((first + i) % 2 === 1) === members ? [[cuts[i], end]] : []));
  }

  count(from: number, to: number): number {
    return countOf(this.ranges(from, to));
  }
}
