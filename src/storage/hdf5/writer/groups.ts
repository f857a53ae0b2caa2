// A group as a symbol table: a heap of names, nodes that list the members, and a B-tree over those.

import { joined, padded, u8, u16, u32, u64 } from "../../bytes/fields.js";
import type { Sink } from "../../bytes/sink.js";
import { BTreeWriter } from "./b-tree.js";
import { type Attributes, append, attributeMessages, writeObjectHeader } from "./messages.js";

/** The superblock states half of each. */
export const MEMBERS_PER_NODE = 8;
export const NODES_PER_BRANCH = 32;
const ENTRY_BYTES = 40;
/** The library ends a heap's list of free space with this. */
const NO_FREE_SPACE = 1;

export function symbolEntry(nameOffset: number, header: number): Buffer {
  return padded(u64(nameOffset, header), ENTRY_BYTES);
}

/** `members` has the address of each one's header by its name. Returns the address of the group's own. */
export function writeGroup(file: Sink, members: ReadonlyMap<string, number>, attributes?: Attributes): number {
  // The empty name, at offset 0, is the first key of the tree.
  const names = [u64(0)];
  let heapBytes = 8;
  const entries = [...members]
    .map(([name, header]) => ({ name: joined(name, u8(0)), header }))
    .sort((a, b) => Buffer.compare(a.name, b.name))
    .map(({ name, header }) => {
      names.push(padded(name));
      const nameOffset = heapBytes;
      heapBytes += padded(name).length;
      return { nameOffset, header };
    });
  const heap = append(file, joined("HEAP", u32(0), u64(heapBytes, NO_FREE_SPACE, file.position + 32)));
  file.write(Buffer.concat(names));

  const tree = new BTreeWriter(file, { type: 0, capacity: NODES_PER_BRANCH, keyBytes: 8 });
  let lastName = 0;
  for (let first = 0; first < entries.length; first += MEMBERS_PER_NODE) {
    const listed = entries.slice(first, first + MEMBERS_PER_NODE);
    const symbols = listed.map(({ nameOffset, header }) => symbolEntry(nameOffset, header));
    const node = joined("SNOD", u16(1, listed.length), ...symbols);
    tree.add(u64(lastName), append(file, padded(node, 8 + MEMBERS_PER_NODE * ENTRY_BYTES)));
    lastName = listed[listed.length - 1].nameOffset;
  }
  const table = u64(tree.finish(u64(lastName)), heap);
  return writeObjectHeader(file, [["symbolTable", table], ...attributeMessages(file, attributes)]);
}
