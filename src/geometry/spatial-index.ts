import { type Box, enclose, overlaps } from "./box.js";
import { AXES } from "./vector.js";

interface Node {
  readonly box: Box;
  readonly halves?: readonly [Node, Node];
  readonly members?: readonly number[];
}

const LEAF_SIZE = 8;

/** Finds the items whose boxes overlap a query, in time logarithmic in their number: a tree of median splits. */
export class SpatialIndex<T extends { readonly box: Box }> {
  readonly #items: readonly T[];
  readonly #root: Node | undefined;

  constructor(items: readonly T[]) {
    this.#items = items;
    this.#root = items.length > 0 ? this.#build(items.map((_, i) => i)) : undefined;
  }

  /** The overlapping items, in the order in which they were given. */
  search(query: Box): T[] {
    const found: number[] = [];
    const visit = (node: Node): void => {
      if (!overlaps(node.box, query)) return;
      node.halves?.forEach(visit);
      for (const i of node.members ?? []) if (overlaps(this.#items[i].box, query)) found.push(i);
    };
    if (this.#root) visit(this.#root);
    return found.sort((a, b) => a - b).map((i) => this.#items[i]);
  }

  touches(query: Box): boolean {
    const visit = ({ box, halves, members }: Node): boolean =>
      overlaps(box, query) && (halves?.some(visit) ?? (members ?? []).some((i) => overlaps(this.#items[i].box, query)));
    return this.#root !== undefined && visit(this.#root);
  }

  #build(members: number[]): Node {
    const boxOf = (i: number): Box => this.#items[i].box;
    const box = members.map(boxOf).reduce(enclose);
    if (members.length <= LEAF_SIZE) return { box, members };
    // The spread is measured in item sizes, so that a mosaic of deep stacks is not split along its depth.
    const spread = AXES.map((axis) => box.size[axis] / boxOf(members[0]).size[axis]);
    const axis = spread.indexOf(Math.max(...spread));
    members.sort((a, b) => boxOf(a).min[axis] - boxOf(b).min[axis]);
    const half = Math.floor(members.length / 2);
    return { box, halves: [this.#build(members.slice(0, half)), this.#build(members.slice(half))] };
  }
}
