// The hierarchy of an N5 or Zarr container.

import { isDeepStrictEqual } from "node:util";
import { FuseError } from "../../base/errors.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { ONE } from "../../geometry/vector.js";
import { addressOfArray } from "../../output/formats/format.js";
import type { ArrayAddress } from "../../storage/array/chunked-array.js";
import { fileKey, n5Attributes, zarr2Metadata, zarr3Metadata } from "../../storage/array/target-array.js";
import { readN5Form, readZarrForm, type WholeArray } from "../../storage/formats/existing-array.js";
import { removeEmptyFolders } from "../../storage/io/file-system.js";
import { isObject, type JsonObject, readJson } from "../../storage/io/json.js";
import { namesIn, sizeOf } from "../../storage/io/read.js";
import { removeFile, removeTree, replaceFile } from "../../storage/io/write.js";
import { joinLocation } from "../../storage/store/location.js";
import type { Hierarchy, Node } from "./hierarchy.js";
import type { Storage } from "./storage.js";

const ARRAY_FILES = { N5: "attributes.json", ZARR: "zarr.json", ZARR2: ".zarray" } as const;
const BLOCK_ENTRY = /^(c|\d+)(\.\d+)*$/;

function metadataOf(array: WholeArray): JsonObject {
  if (array.format === "n5") return n5Attributes(array);
  return (array.format === "zarr2" ? zarr2Metadata : zarr3Metadata)(array, array.timepoints, array.channels);
}

/** Whether the blocks of one array are also valid blocks of the other. */
export function isSameLayout(a: WholeArray, b: WholeArray): boolean {
  const layoutOf = (array: WholeArray): unknown => [
    metadataOf(array),
    fileKey({ ...array, key: "", channel: 0, timepoint: 0 }, ONE),
    array.lacksIndexChecksum === true,
  ];
  return isDeepStrictEqual(layoutOf(a), layoutOf(b));
}

/** BigStitcher-Spark states `[]` where Zarr 2 asks for `null`, and tensorstore does not open such an array. */
function withoutEmptyFilters(metadata: JsonObject = {}): JsonObject {
  return isDeepStrictEqual(metadata.filters, []) ? { ...metadata, filters: null } : metadata;
}

function groupsAbove(key: string): string[] {
  const names = key.split("/");
  return names.map((_, depth) => names.slice(0, depth).join("/"));
}

export class FolderHierarchy implements Hierarchy {
  readonly workFolder: string;

  constructor(
    readonly location: string,
    readonly storage: Exclude<Storage, "HDF5">,
    private readonly signal?: AbortSignal,
  ) {
    this.workFolder = location;
  }

  async attributesOf(key: string): Promise<JsonObject> {
    const document = await readJson(this.#attributesFile(key));
    const attributes = this.storage === "ZARR" ? document?.attributes : document;
    return isObject(attributes) ? attributes : {};
  }

  arrayAt(key: string): Promise<WholeArray | undefined> {
    return (this.storage === "N5" ? readN5Form : readZarrForm)(joinLocation(this.location, key));
  }

  async holdsBlocks(key: string): Promise<boolean> {
    return (await namesIn(joinLocation(this.location, key))).some((name) => BLOCK_ENTRY.test(name));
  }

  addressOf(key: string, array: WholeArray, channel: number, timepoint: number): ArrayAddress {
    return addressOfArray(this.location, { ...array, key, channel, timepoint });
  }

  async check(nodes: readonly Node[]): Promise<void> {
    const arrays = new Set(nodes.flatMap(({ key, array }) => (array ? [key] : [])));
    await mapConcurrent(this.storage === "N5" ? [] : arrays, async (key) => {
      if ((await this.#kindOf(key)) !== "group") return;
      const folder = joinLocation(this.location, key);
      throw new FuseError("OUTPUT_EXISTS", `${folder}: it is a group. Name a dataset within it instead.`);
    });
    await mapConcurrent(new Set(nodes.flatMap((node) => this.#groupsFor(node))), async (key) => {
      if (!arrays.has(key) && (await this.#kindOf(key)) !== "array") return;
      const problem = "it is a dataset, and what is to be written would lie among its blocks";
      throw new FuseError("OUTPUT_EXISTS", `${joinLocation(this.location, key)}: ${problem}. Choose a name beside it.`);
    });
  }

  async define(nodes: readonly Node[], obsolete: readonly string[] = []): Promise<void> {
    await mapConcurrent(obsolete, (key) => this.removeArray(key));
    const byKey = new Map(nodes.map((node) => [node.key, node]));
    for (const key of nodes.flatMap((node) => groupsAbove(node.key))) if (!byKey.has(key)) byKey.set(key, { key });
    // The root comes first: it marks the folder as a container, whatever happens next.
    await this.defineNode(byKey.get("") ?? { key: "" });
    byKey.delete("");
    await mapConcurrent(byKey.values(), (node) => this.defineNode(node));
  }

  async open(nodes: readonly Node[]): Promise<void> {
    await this.define(nodes);
  }

  async close(): Promise<void> {}

  /** Defines one node, without the groups above it. What is already as asked is not written. */
  async defineNode({ key, attributes, array }: Node): Promise<void> {
    this.signal?.throwIfAborted();
    const folder = joinLocation(this.location, key);
    const metadata = array && (await this.#isNew(key, array)) ? metadataOf(array) : undefined;
    const update = async (file: string, change: (old: JsonObject | undefined) => JsonObject): Promise<void> => {
      const old = await readJson(file);
      const text = JSON.stringify(change(old));
      if (text !== JSON.stringify(old ?? {})) await replaceFile(file, text);
    };
    if (this.storage === "ZARR2") {
      const arrayFile = joinLocation(folder, ARRAY_FILES.ZARR2);
      if (metadata) await replaceFile(arrayFile, JSON.stringify(metadata));
      else if (array) await update(arrayFile, withoutEmptyFilters);
      else if ((await sizeOf(arrayFile)) === undefined)
        await update(joinLocation(folder, ".zgroup"), () => ({ zarr_format: 2 }));
    }
    await update(this.#attributesFile(key), (old) => {
      if (this.storage === "ZARR2") return { ...old, ...attributes };
      if (this.storage === "N5") return { ...(key === "" && !old ? { n5: "4.0.0" } : old), ...metadata, ...attributes };
      const document = metadata ?? old ?? { zarr_format: 3, node_type: "group" };
      return attributes ? { ...document, attributes: { ...(old?.attributes ?? {}), ...attributes } } : document;
    });
  }

  async removeArray(key: string): Promise<void> {
    await this.#removeBlocks(key);
    await removeFile(this.#attributesFile(key));
    await removeFile(joinLocation(this.location, key, ARRAY_FILES[this.storage]));
    removeEmptyFolders(this.location, key);
  }

  /** The keys at which no array may be. An N5 dataset can hold others, unless they are named like its blocks. */
  #groupsFor({ key, array }: Node): string[] {
    const [above, names] = [groupsAbove(key), key.split("/")];
    if (this.storage === "N5") return above.filter((_, depth) => BLOCK_ENTRY.test(names[depth]));
    return array ? above : [...above, key];
  }

  async #kindOf(key: string): Promise<"array" | "group" | undefined> {
    const folder = joinLocation(this.location, key);
    const document = await readJson(joinLocation(folder, ARRAY_FILES[this.storage]));
    if (document) return (document.shape ?? document.dimensions) === undefined ? "group" : "array";
    return (await sizeOf(joinLocation(folder, ".zgroup"))) === undefined ? undefined : "group";
  }

  /** Returns false if the array exists already. If a different array is there, its blocks are removed. */
  async #isNew(key: string, array: WholeArray): Promise<boolean> {
    const old = await this.arrayAt(key).catch((error: unknown) => {
      if (error instanceof FuseError && (error.code === "UNSUPPORTED" || error.code === "BAD_INPUT")) return "other";
      throw error;
    });
    if (typeof old === "object" && isSameLayout(old, array)) return false;
    if (old) await this.#removeBlocks(key);
    return true;
  }

  /** Datasets that lie within this one stay. */
  async #removeBlocks(key: string): Promise<void> {
    const folder = joinLocation(this.location, key);
    for (const name of await namesIn(folder))
      if (BLOCK_ENTRY.test(name)) await removeTree(joinLocation(folder, name), this.signal);
  }

  #attributesFile(key: string): string {
    return joinLocation(this.location, key, this.storage === "ZARR2" ? ".zattrs" : ARRAY_FILES[this.storage]);
  }
}
