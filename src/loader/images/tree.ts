// N5, Zarr and HDF5 are all trees of groups and arrays with attributes. Layouts are read through this one view of them.

import { perAxis, type Vec3 } from "../../geometry/vector.js";
import type { ArrayAddress } from "../../storage/array/chunked-array.js";
import { field, isObject, type JsonObject, positiveIntegers, readJson } from "../../storage/io/json.js";
import { kindAt, namesIn } from "../../storage/io/read.js";
import { canList } from "../../storage/io/stores.js";
import { joinLocation } from "../../storage/store/location.js";
import { refuseExtensions } from "../../storage/zarr/metadata.js";

export interface TreeArray {
  readonly address: ArrayAddress;
  /** The slowest axis comes first, in every format. */
  readonly shape: readonly number[];
  /** In the same order, where the format keeps them outside the attributes. */
  readonly axisNames?: unknown;
}

export interface TreeNode {
  readonly format: "n5" | "zarr" | "hdf5";
  readonly location: string;
  /** The file with its attributes, for messages. */
  readonly file: string;
  readonly attributes: JsonObject;
  /** It is undefined for a group. */
  readonly array?: TreeArray;
  /** Opens a descendant by a path of one or more names. */
  child(key: string): Promise<TreeNode | undefined>;
  /** Lists the members without the metadata files. The list is empty on a web server, which cannot list. */
  names(): Promise<string[]>;
}

type StoreFormat = "n5" | "zarr";
type Found = Pick<TreeNode, "file" | "attributes" | "array">;

async function readZarrNode(location: string): Promise<Found | undefined> {
  const [v3File, v2File, arrayFile] = ["zarr.json", ".zattrs", ".zarray"].map((name) => joinLocation(location, name));
  const arrayOf = (file: string, json: JsonObject): TreeArray => ({
    address: { format: "zarr", path: location },
    shape: positiveIntegers(file, "shape", json.shape),
    axisNames: json.dimension_names,
  });
  const v3 = await readJson(v3File);
  if (v3) {
    refuseExtensions(v3File, v3);
    const array = v3.node_type === "array" ? arrayOf(v3File, v3) : undefined;
    return { file: v3File, attributes: isObject(v3.attributes) ? v3.attributes : {}, array };
  }
  const attributes = await readJson(v2File);
  const v2 = field(attributes, "multiscales") ? undefined : await readJson(arrayFile);
  if (!attributes && !v2 && !(await readJson(joinLocation(location, ".zgroup")))) return undefined;
  return { file: v2File, attributes: attributes ?? {}, array: v2 && arrayOf(arrayFile, v2) };
}

async function readN5Node(location: string): Promise<Found | undefined> {
  const file = joinLocation(location, "attributes.json");
  const attributes = await readJson(file);
  if (!attributes) return undefined;
  // BigStitcher-Spark copies an array's attributes onto the group of its setup, which has the factors of all levels.
  const { dimensions, downsamplingFactors: factors } = attributes;
  if (dimensions === undefined || (Array.isArray(factors) && Array.isArray(factors[0]))) return { file, attributes };
  const shape = positiveIntegers(file, "dimensions", dimensions).toReversed();
  return { file, attributes, array: { address: { format: "n5", path: location }, shape } };
}

function storeNode(format: StoreFormat, location: string, found: Found): TreeNode {
  return {
    ...found,
    format,
    location,
    async child(key: string): Promise<TreeNode | undefined> {
      const path = joinLocation(location, key);
      const node = await openNode(path, format);
      // A folder is a group even without metadata.
      if (node || !canList(path) || (await kindAt(path)) !== "folder") return node;
      return storeNode(format, path, { file: path, attributes: {} });
    },
    names: async () =>
      !canList(location) ? [] : (await namesIn(location)).filter((name) => !/^\.|\.json$/.test(name)),
  };
}

/** The N5 or Zarr array or group in a folder, if it has the metadata of one. */
export async function openNode(location: string, only?: StoreFormat): Promise<TreeNode | undefined> {
  for (const format of only ? [only] : (["zarr", "n5"] as const)) {
    const found = await (format === "zarr" ? readZarrNode : readN5Node)(location);
    if (found) return storeNode(format, location, found);
  }
  return undefined;
}

/** A folder as an N5 group. Writers other than Java's often give the root no attributes. */
export function bareGroup(location: string): TreeNode {
  return storeNode("n5", location, { file: location, attributes: {} });
}

/** A group or dataset of an HDF5 file, by its path in it. */
export async function openHdf5Node(path: string, key = ""): Promise<TreeNode | undefined> {
  const root = await (await import("../../storage/hdf5/objects.js")).openHdf5(path);
  const object = key === "" ? root : await root.get(key);
  if (!object) return undefined;
  const shape = await object.shape();
  const location = key === "" ? path : `${path}/${key}`;
  return {
    format: "hdf5",
    location,
    file: location,
    attributes: Object.fromEntries(await object.attributes()),
    array: shape && { address: { format: "hdf5", path, dataset: key }, shape },
    child: (name) => openHdf5Node(path, key === "" ? name : `${key}/${name}`),
    names: () => object.names(),
  };
}

/** The x, y and z of a list with one value for each letter of `axes`. */
export function spatial(values: readonly number[], axes: string, otherwise: number): Vec3 {
  return perAxis((axis) => values[axes.indexOf("xyz"[axis])] ?? otherwise);
}

/** The factors of a pyramid that states none. A level is its predecessor halved, wherever the sizes allow that. */
export function factorsFromSizes(sizes: readonly Vec3[]): Vec3[] {
  const stepOf = (from: number, to: number): number =>
    from === to ? 1 : Math.abs(from / 2 - to) < 1 ? 2 : Math.max(1, Math.round(from / to));
  const factors: Vec3[] = [[1, 1, 1]];
  for (const [i, size] of sizes.slice(1).entries()) {
    factors.push(perAxis((axis) => factors[i][axis] * stepOf(sizes[i][axis], size[axis])));
  }
  return factors;
}
