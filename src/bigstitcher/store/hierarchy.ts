// A container as BigStitcher-Spark sees one: a tree of groups and arrays with JSON attributes, in any storage.

import { isDeepStrictEqual } from "node:util";
import { mapConcurrent } from "../../base/map-concurrent.js";
import type { Vec3 } from "../../geometry/vector.js";
import type { ArrayAddress } from "../../storage/array/chunked-array.js";
import type { WholeArray } from "../../storage/formats/existing-array.js";
import type { JsonObject } from "../../storage/io/json.js";
import type { Storage } from "./storage.js";

/** A node is a group, unless it has an array or a table. Its parent groups are created with it. */
export interface Node {
  /** The path, with `/` between names. That of the root is empty. */
  readonly key: string;
  /** These are merged into the existing attributes. */
  readonly attributes?: JsonObject;
  readonly array?: WholeArray;
  /** A small HDF5 dataset. */
  readonly table?: { readonly type: "int32" | "float64"; readonly rows: readonly Vec3[] };
}

export interface Hierarchy {
  readonly location: string;
  readonly storage: Storage;
  /** The folder that takes the blocks and the state of jobs. */
  readonly workFolder: string;
  attributesOf(key: string): Promise<JsonObject>;
  /** How blocks of an array are to be written; undefined if there is no array. */
  arrayAt(key: string): Promise<WholeArray | undefined>;
  /** Whether an array is there and has any voxels stored. */
  holdsBlocks(key: string): Promise<boolean>;
  addressOf(key: string, array: WholeArray, channel: number, timepoint: number): ArrayAddress;
  /** Refuses nodes that `define` or `close` would fail on. It changes nothing. */
  check(nodes: readonly Node[]): Promise<void>;
  /** Creates nodes, and removes the `obsolete` arrays. No block outlives the layout that it was written for. */
  define(nodes: readonly Node[], obsolete?: readonly string[]): Promise<void>;
  /** Makes the arrays among these nodes ready for blocks in the work folder. */
  open(nodes: readonly Node[]): Promise<void>;
  /** Completes the nodes once the named jobs have filled them. */
  close(nodes: readonly Node[], jobs: readonly string[]): Promise<void>;
}

/** The first of these arrays that holds blocks, unless `mayReplace` allows it. `old` is undefined if it is unreadable. */
export async function firstFilled(
  hierarchy: Hierarchy,
  nodes: readonly Pick<Node, "key">[],
  mayReplace: (index: number, old: WholeArray | undefined) => boolean | Promise<boolean>,
): Promise<string | undefined> {
  const inTheWay = await mapConcurrent(nodes.entries(), async ([index, { key }]) => {
    if (!(await hierarchy.holdsBlocks(key))) return false;
    return !(await mayReplace(index, await hierarchy.arrayAt(key).catch(() => undefined)));
  });
  return nodes[inTheWay.indexOf(true)]?.key;
}

/**
 * Finds a node that would replace an array or change an attribute. Even a changed attribute alone can break another
 * project, whose time points take their type and levels from the group of their setup.
 */
export async function firstConflict(hierarchy: Hierarchy, nodes: readonly Node[]): Promise<string | undefined> {
  const distinct = [...new Map(nodes.map((node) => [node.key, node])).values()];
  const clashes = await mapConcurrent(distinct, async ({ key, array, attributes = {} }) => {
    if (array) return (await hierarchy.arrayAt(key).catch(() => "unreadable")) !== undefined;
    const [stated, wanted] = [await hierarchy.attributesOf(key), JSON.parse(JSON.stringify(attributes))];
    return Object.keys(wanted).some((name) => name in stated && !isDeepStrictEqual(stated[name], wanted[name]));
  });
  return distinct.find((_, i) => clashes[i])?.key;
}
