// A page has no disk, so all trees stay in memory.

import type { SpilledTree, Tree, Warp } from "./tree.js";

export function spillTree(_tree: Tree, _hash: string): SpilledTree | undefined {
  return undefined;
}

export function treeOf({ tree }: Pick<Warp, "tree" | "hash">): Tree {
  return tree as Tree;
}
