// A version 1 B-tree, built from entries in ascending order. It holds one node of each level at a time.

import { joined, u8, u16, u64 } from "../../bytes/fields.js";
import type { Sink } from "../../bytes/sink.js";

/** An address that points nowhere. */
export const NOWHERE = -1;

export interface TreeKind {
  /** The type is 0 for the members of a group, and 1 for chunks. */
  readonly type: number;
  /** Readers take the size of a node from this, however few entries it has. */
  readonly capacity: number;
  readonly keyBytes: number;
}

interface OpenNode {
  readonly address: number;
  readonly leftSibling: number;
  /** Keys and the addresses of children, in turn. */
  readonly fields: Uint8Array[];
}

export class BTreeWriter {
  readonly #file: Sink;
  readonly #kind: TreeKind;
  /** The open node of each level, leaves first. */
  readonly #open: OpenNode[] = [];

  constructor(file: Sink, kind: TreeKind) {
    this.#file = file;
    this.#kind = kind;
  }

  get isEmpty(): boolean {
    return this.#open.length === 0;
  }

  /** `key` bounds the child from below, and the child before it from above. */
  add(key: Uint8Array, child: number, level = 0): void {
    const node = this.#open.at(level) ?? this.#begin(level, NOWHERE);
    if (node.fields.length === 2 * this.#kind.capacity) {
      this.#store(node, level, key, this.#begin(level, node.address).address);
      this.add(node.fields[0], node.address, level + 1);
    }
    this.#open[level].fields.push(key, u64(child));
  }

  /** `lastKey` bounds the last child from above. Returns the address of the root. */
  finish(lastKey: Uint8Array): number {
    for (let level = 0; ; level++) {
      const node = this.#open.at(level) ?? this.#begin(level, NOWHERE);
      this.#store(node, level, lastKey, NOWHERE);
      if (level === this.#open.length - 1) return node.address;
      this.add(node.fields[0], node.address, level + 1);
    }
  }

  /** Its place is kept from the start, because its left sibling must point to it. */
  #begin(level: number, leftSibling: number): OpenNode {
    const { capacity, keyBytes } = this.#kind;
    this.#open[level] = { address: this.#file.position, leftSibling, fields: [] };
    this.#file.skip(24 + capacity * (keyBytes + 8) + keyBytes);
    return this.#open[level];
  }

  #store({ address, leftSibling, fields }: OpenNode, level: number, lastKey: Uint8Array, rightSibling: number): void {
    const head = joined("TREE", u8(this.#kind.type, level), u16(fields.length / 2), u64(leftSibling, rightSibling));
    this.#file.patch(address, joined(head, ...fields, lastKey));
  }
}
