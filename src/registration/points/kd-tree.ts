// A k-d tree in flat arrays. The packages that are still kept up have two dimensions, or an object for each point.

const LEAF_ROWS = 8;
const SAMPLED_ROWS = 16;

/** The result of a search, nearest first. An index of −1 stands for none. It is reused, so that a search makes no garbage. */
export class Neighbours {
  readonly indices: Int32Array;
  /** The squares of the distances. */
  readonly squares: Float64Array;

  constructor(count: number) {
    this.indices = new Int32Array(count);
    this.squares = new Float64Array(count);
  }
}

/** The row in the middle of a range divides it. */
export class KdTree {
  /** The original index of each row. Rows that follow each other in this order lie close together. */
  readonly order: Int32Array;
  readonly #width: number;
  readonly #rows: Float32Array;
  readonly #axes: Uint8Array;

  /** `values` has `width` coordinates for each point. */
  constructor(values: ArrayLike<number>, width: number) {
    this.#width = width;
    this.#rows = new Float32Array(values);
    this.order = new Int32Array(values.length / width).map((_, row) => row);
    this.#axes = new Uint8Array(this.order.length);
    this.#build(0, this.order.length);
  }

  /** Finds the points nearest to point `index` of `queries`, within a distance. */
  search(queries: ArrayLike<number>, index: number, found: Neighbours, within = Infinity): void {
    for (let i = 0; i < found.indices.length; i++) {
      found.indices[i] = -1;
      found.squares[i] = within * within;
    }
    this.#visit(0, this.order.length, queries, index * this.#width, found);
  }

  #visit(start: number, end: number, queries: ArrayLike<number>, at: number, found: Neighbours): void {
    if (end - start <= LEAF_ROWS) {
      for (let row = start; row < end; row++) this.#offer(row, queries, at, found);
      return;
    }
    const middle = (start + end) >> 1;
    const gap = queries[at + this.#axes[middle]] - this.#rows[middle * this.#width + this.#axes[middle]];
    if (gap < 0) this.#visit(start, middle, queries, at, found);
    else this.#visit(middle + 1, end, queries, at, found);
    if (!(gap * gap < found.squares[found.squares.length - 1])) return;
    this.#offer(middle, queries, at, found);
    if (gap < 0) this.#visit(middle + 1, end, queries, at, found);
    else this.#visit(start, middle, queries, at, found);
  }

  #offer(row: number, queries: ArrayLike<number>, at: number, { indices, squares }: Neighbours): void {
    let square = 0;
    for (let axis = 0; axis < this.#width; axis++) {
      const gap = queries[at + axis] - this.#rows[row * this.#width + axis];
      square += gap * gap;
    }
    let place = squares.length - 1;
    if (!(square < squares[place])) return;
    for (; place > 0 && squares[place - 1] > square; place--) {
      squares[place] = squares[place - 1];
      indices[place] = indices[place - 1];
    }
    squares[place] = square;
    indices[place] = this.order[row];
  }

  #build(start: number, end: number): void {
    if (end - start <= LEAF_ROWS) return;
    const middle = (start + end) >> 1;
    this.#axes[middle] = this.#widestAxis(start, end);
    this.#select(start, end - 1, middle, this.#axes[middle]);
    this.#build(start, middle);
    this.#build(middle + 1, end);
  }

  #widestAxis(start: number, end: number): number {
    const step = Math.ceil((end - start) / SAMPLED_ROWS);
    let widest = 0;
    for (let axis = 0, most = 0; axis < this.#width; axis++) {
      let low = Infinity;
      let high = -Infinity;
      for (let row = start; row < end; row += step) {
        low = Math.min(low, this.#rows[row * this.#width + axis]);
        high = Math.max(high, this.#rows[row * this.#width + axis]);
      }
      if (high - low > most) [widest, most] = [axis, high - low];
    }
    return widest;
  }

  /** Hoare's selection, after which `middle` has no larger row before it and no smaller one after it. */
  #select(low: number, high: number, middle: number, axis: number): void {
    const rows = this.#rows;
    const width = this.#width;
    while (low < high) {
      const pivot = rows[middle * width + axis];
      let left = low;
      let right = high;
      while (left <= right) {
        while (rows[left * width + axis] < pivot) left++;
        while (rows[right * width + axis] > pivot) right--;
        if (left <= right) this.#swap(left++, right--);
      }
      if (right < middle) low = left;
      if (middle < left) high = right;
    }
  }

  #swap(a: number, b: number): void {
    const index = this.order[a];
    this.order[a] = this.order[b];
    this.order[b] = index;
    for (let axis = 0; axis < this.#width; axis++) {
      const value = this.#rows[a * this.#width + axis];
      this.#rows[a * this.#width + axis] = this.#rows[b * this.#width + axis];
      this.#rows[b * this.#width + axis] = value;
    }
  }
}
