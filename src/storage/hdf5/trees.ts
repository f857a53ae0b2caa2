// The two generations of B-tree, which sort the links of a group and the chunks of a dataset.
import { bytesFor, type Cursor } from "./cursor.js";
import type { Hdf5File } from "./file.js";

const WHAT = "a B-tree";
/** No real tree of a file is deeper. */
const MAX_DEPTH = 32;

/** A node of an old tree: child i lies between keys i and i + 1. */
export interface OldNode {
  /** The level is 0 in a node whose children are data. */
  readonly level: number;
  readonly count: number;
  key(index: number): Cursor;
  child(index: number): number;
}

/** Levels must fall by one from `parent` to child, so no walk down a tree can loop. */
export async function readOldNode(
  file: Hdf5File,
  address: number,
  keyBytes: number,
  parent?: OldNode,
): Promise<OldNode> {
  const head = (await file.structure(address, 8, WHAT)).expect("TREE").skip(1);
  const [level, count] = [head.integer(1), head.integer(2)];
  if (parent ? level !== parent.level - 1 || count === 0 : level > MAX_DEPTH) throw head.damaged("has a wrong node");
  const [start, step] = [8 + 2 * file.addressBytes, keyBytes + file.addressBytes];
  const cursor = await file.structure(address, start + count * step + keyBytes, WHAT);
  return {
    level,
    count,
    key: (index) => cursor.seek(start + index * step),
    child: (index) => cursor.seek(start + index * step + keyBytes).requiredAddress(),
  };
}

/** The first of `count` indices that passes a test which all later ones pass too, or `count`. */
export function firstWhere(count: number, passes: (index: number) => boolean): number {
  let [low, high] = [0, count];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Negative if a record sorts before those that are wanted, and positive if after them. */
export type Order = (record: Cursor) => number;

/** A tree of version 2, whose records lie in all its nodes. */
export class Tree {
  readonly recordBytes: number;
  readonly #file: Hdf5File;
  readonly #root: { readonly address?: number; readonly depth: number; readonly count: number };
  /** The width of a child's number of records, and by depth that of the number below it. */
  readonly #countBytes: number;
  readonly #totalBytes = [0];

  private constructor(file: Hdf5File, head: Cursor) {
    const [nodeBytes, recordBytes, depth] = [head.integer(4), head.integer(2), head.integer(2)];
    if (recordBytes === 0 || depth > MAX_DEPTH) throw head.damaged("has a wrong header");
    this.recordBytes = recordBytes;
    this.#file = file;
    this.#root = { address: head.skip(2).address(), depth, count: head.integer(2) };
    let mostBelow = Math.floor((nodeBytes - 10) / recordBytes);
    this.#countBytes = bytesFor(mostBelow);
    for (let level = 1; level < depth; level++) {
      const pointerBytes = this.#pointerBytes(level);
      const most = Math.floor((nodeBytes - 10 - pointerBytes) / (recordBytes + pointerBytes));
      mostBelow = (most + 1) * mostBelow + most;
      this.#totalBytes.push(bytesFor(mostBelow));
    }
  }

  static async open(file: Hdf5File, address: number): Promise<Tree> {
    const head = await file.structure(address, 18 + file.addressBytes + file.lengthBytes, WHAT, true);
    return new Tree(file, head.expect("BTHD").skip(2));
  }

  /** The records for which `order` gives 0; by default all. */
  async find(order: Order = () => 0): Promise<Cursor[]> {
    const found: Cursor[] = [];
    const seen = new Set<number>();
    const visit = async (address: number, depth: number, count: number): Promise<void> => {
      const pointerBytes = this.#pointerBytes(depth);
      const pointersAt = 6 + count * this.recordBytes;
      const node = await this.#file.structure(address, pointersAt + (count + 1) * pointerBytes, WHAT, true);
      if (seen.has(address)) throw node.damaged("has a node twice");
      seen.add(address);
      node.expect(depth === 0 ? "BTLF" : "BTIN");
      const record = (index: number): Cursor => node.seek(6 + index * this.recordBytes).part(this.recordBytes);
      for (let i = firstWhere(count, (index) => order(record(index)) >= 0); ; i++) {
        if (depth > 0) {
          const pointer = node.seek(pointersAt + i * pointerBytes);
          await visit(pointer.requiredAddress(), depth - 1, pointer.integer(this.#countBytes));
        }
        if (i === count || order(record(i)) > 0) return;
        found.push(record(i));
      }
    };
    if (this.#root.address !== undefined) await visit(this.#root.address, this.#root.depth, this.#root.count);
    return found;
  }

  #pointerBytes(depth: number): number {
    return depth === 0 ? 0 : this.#file.addressBytes + this.#countBytes + this.#totalBytes[depth - 1];
  }
}
