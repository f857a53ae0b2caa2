// A container as BigStitcher-Spark sees one: a tree of groups and arrays with JSON attributes, in any storage.

import { isDeepStrictEqual } from "node:util";
import { formatList } from "../../base/format.js";
import { overlapped } from "../../base/overlap.js";
import { isLitter, taken } from "../../fusion/state/guard.js";
import type { Vec3 } from "../../geometry/vector.js";
import type { ArrayAddress } from "../../storage/chunked-array.js";
import type { WholeArray } from "../../storage/existing-array.js";
import type { JsonObject } from "../../storage/json.js";
import { namesIn } from "../../storage/store.js";
import type { Host } from "../command.js";
import { FolderContainer } from "./folder.js";
import { checkWritable, detectStorage, fitsName, type Storage } from "./storage.js";

/** A group, unless it has an array or a table. The groups on the way to it come by themselves. */
export interface Node {
  /** Names with `/` between them; the root has none. */
  readonly key: string;
  /** These join the ones that are there. */
  readonly attributes?: JsonObject;
  readonly array?: WholeArray;
  /** A small HDF5 dataset. */
  readonly table?: { readonly type: "int32" | "float64"; readonly rows: readonly Vec3[] };
}

export interface Container {
  readonly location: string;
  readonly storage: Storage;
  /** The folder that takes the blocks and the state of jobs. */
  readonly workplace: string;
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
  /** Makes the arrays among these nodes ready for blocks in the workplace. */
  open(nodes: readonly Node[]): Promise<void>;
  /** Completes the nodes once the named jobs have filled them. */
  close(nodes: readonly Node[], jobs: readonly string[]): Promise<void>;
}

export async function containerAt(location: string, storage: Storage, signal?: AbortSignal): Promise<Container> {
  checkWritable(location, storage);
  if (storage !== "HDF5") return new FolderContainer(location, storage, signal);
  return new (await import("./hdf5.js")).Hdf5Container(location, signal);
}

/** The first of these arrays that holds blocks, unless `mayReplace` allows it. `old` is undefined if it is unreadable. */
export async function firstFilled(
  container: Container,
  nodes: readonly Pick<Node, "key">[],
  mayReplace: (index: number, old: WholeArray | undefined) => boolean | Promise<boolean>,
): Promise<string | undefined> {
  const inTheWay = await overlapped(nodes.entries(), async ([index, { key }]) => {
    if (!(await container.holdsBlocks(key))) return false;
    return !(await mayReplace(index, await container.arrayAt(key).catch(() => undefined)));
  });
  return nodes[inTheWay.indexOf(true)]?.key;
}

/**
 * The key of a node that would replace an array, or change what the container states. Even without an array in common
 * that breaks another project, whose time points take their type and levels from the group of their setup.
 */
export async function firstInTheWay(container: Container, nodes: readonly Node[]): Promise<string | undefined> {
  const distinct = [...new Map(nodes.map((node) => [node.key, node])).values()];
  const clashes = await overlapped(distinct, async ({ key, array, attributes = {} }) => {
    if (array) return (await container.arrayAt(key).catch(() => "unreadable")) !== undefined;
    const [stated, wanted] = [await container.attributesOf(key), JSON.parse(JSON.stringify(attributes))];
    return Object.keys(wanted).some((name) => name in stated && !isDeepStrictEqual(stated[name], wanted[name]));
  });
  return distinct.find((_, i) => clashes[i])?.key;
}

/** A container that is to be created or added to. */
export async function containerFor(location: string, storage: Storage, { signal, warn }: Host): Promise<Container> {
  const container = await containerAt(location, storage, signal);
  const found = await detectStorage(location);
  if (found && found !== storage) {
    const problem = `it is ${found === "HDF5" ? "a file" : `a ${found} container`}, and -s says ${storage}`;
    throw taken(location, problem, "Change -s, remove it, or choose another output with -o");
  }
  // A temporary name is what a kill leaves of a first document.
  const isForeign = (name: string): boolean => !isLitter(name) && !/^\..*\.tmp$/.test(name);
  const foreign = found ? [] : (await namesIn(location)).filter(isForeign);
  if (foreign.length > 0) throw taken(location, `it is no container, and holds ${formatList(foreign, 4)}`);
  if (!found && !fitsName(location, storage))
    warn(
      `${location}: it will be ${storage}, whatever its name says, as in BigStitcher-Spark. -s chooses the storage.`,
    );
  return container;
}
