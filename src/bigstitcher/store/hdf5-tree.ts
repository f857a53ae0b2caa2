// Reads the contents of an HDF5 file, so that they can be copied into the file that replaces it.

import { isDataType } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { boxOfSize } from "../../geometry/box.js";
import { cellBox, cellsUnder, rasterOrder } from "../../geometry/cells.js";
import { perAxis, sameVector, type Vec3 } from "../../geometry/vector.js";
import { nextTurn } from "../../runtime/turns.js";
import type { ArrayForm } from "../../storage/array/target-array.js";
import { volumeOf } from "../../storage/array/volume.js";
import type { Scratch } from "../../storage/bytes/scratch.js";
import type { WholeArray } from "../../storage/formats/existing-array.js";
import { readBox } from "../../storage/hdf5/chunks.js";
import type { Dataset } from "../../storage/hdf5/dataset.js";
import type { Hdf5Object } from "../../storage/hdf5/objects.js";
import { addArray, type Hdf5Target } from "../../storage/hdf5/writer/copy.js";
import type { Attributes, Table } from "../../storage/hdf5/writer/messages.js";
import { type JsonObject, parseObject } from "../../storage/io/json.js";
import { DEFLATE } from "./compression.js";
import type { Node } from "./hierarchy.js";
import { formOf } from "./storage.js";

/** Where N5's HDF5 backend keeps the attributes that are neither text nor numbers. */
const JSON_ROOT = "N5_JSON_ROOT";
/** The reader does not tell the shape and type of numbers, so only vectors that we know can be carried over. */
const VECTORS = new Map<string, (values: number[]) => Table["values"]>([
  ["downsamplingFactors", (values) => Int32Array.from(values)],
  ["offset", (values) => BigInt64Array.from(values, BigInt)],
  ["element_size_um", (values) => Float64Array.from(values)],
]);
const DEFLATE_FILTER = 1;
/** Longer chunks are most likely a dataset that is not chunked at all. */
const MAX_CHUNK_BYTES = 256 * MIB;
const MAX_DEPTH = 32;

export interface ExistingNode extends Node {
  /** The HDF5 dataset that holds the voxels of `array`. */
  readonly dataset?: Dataset;
}

/** Java's HDF5 library keeps its own bookkeeping under such names. */
const isPrivate = (name: string): boolean => name.startsWith("__");

export async function attributesIn(object: Hdf5Object): Promise<JsonObject> {
  const { [JSON_ROOT]: json, ...native } = Object.fromEntries(
    [...(await object.attributes())].filter(([name]) => !isPrivate(name)),
  );
  return { ...parseObject(typeof json === "string" ? json : undefined), ...native };
}

export function nativeAttributes(attributes: JsonObject = {}): Attributes {
  const native: Record<string, string | Table> = {};
  const rest: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(attributes)) {
    const pack = VECTORS.get(name);
    if (typeof value === "string") native[name] = value;
    else if (pack && Array.isArray(value)) native[name] = { values: pack(value), shape: [value.length] };
    else rest[name] = value;
  }
  return Object.keys(rest).length > 0 ? { ...native, [JSON_ROOT]: JSON.stringify(rest) } : native;
}

/** The array that takes the place of a dataset of z, y, x; undefined for any other. */
export function arrayFor({ shape, chunkShape, type, filters }: Dataset): WholeArray | undefined {
  if (shape.length !== 3 || shape.includes(0) || !isDataType(type.name)) return undefined;
  const isChunked = chunkShape.reduce((a, b) => a * b, type.bytes) <= MAX_CHUNK_BYTES;
  const level = filters.find(({ id }) => id === DEFLATE_FILTER)?.settings[0] ?? DEFLATE.level;
  return formOf("HDF5", {
    size: perAxis((axis) => shape[2 - axis]),
    blockSize: perAxis((axis) => (isChunked ? chunkShape[2 - axis] : Math.min(128, shape[2 - axis]))),
    dataType: type.name,
    compression: filters.length > 0 ? { ...DEFLATE, level } : { name: "raw", level: 0 },
  });
}

/** Yields every group and dataset. It refuses a file with anything that a copy would lose. */
export async function* nodesIn(path: string, object: Hdf5Object, key = ""): AsyncGenerator<ExistingNode> {
  const refuse = (what: string): FuseError => {
    const problem = `an HDF5 file is rewritten whole, which would lose ${what}`;
    return new FuseError("UNSUPPORTED", `${path}: ${problem}. Write into a new file, or into N5 or Zarr.`);
  };
  for (const [name, value] of await object.attributes()) {
    const isKept = typeof value === "string" || isPrivate(name) || (VECTORS.has(name) && value.length === 3);
    if (!isKept || (name === "offset" && Array.isArray(value) && !value.every(Number.isInteger)))
      throw refuse(`the attribute ${name} of /${key}`);
  }
  const [attributes, shape] = [await attributesIn(object), await object.shape()];
  if (shape) {
    const dataset = await object.dataset();
    const [array, type] = [arrayFor(dataset), dataset.type.name];
    if (dataset.fill.some((byte) => byte !== 0)) throw refuse(`the fill value of /${key}`);
    if (array) return yield { key, attributes, array, dataset };
    if (shape.length !== 2 || shape[1] !== 3 || (type !== "int32" && type !== "float64"))
      throw refuse(`the dataset /${key}`);
    const numbers = await object.numbers();
    const rows = Array.from({ length: shape[0] }, (_, row) => perAxis((axis) => numbers[3 * row + axis]));
    return yield { key, attributes, table: { type, rows } };
  }
  yield { key, attributes };
  for (const name of (await object.names()).filter((member) => !isPrivate(member))) {
    const inner = key === "" ? name : `${key}/${name}`;
    const member =
      (await object.link(name)) || inner.split("/").length > MAX_DEPTH ? undefined : await object.get(name);
    if (!member) throw refuse(`the link /${inner}`);
    yield* nodesIn(path, member, inner);
  }
}

export async function holdsVoxels({ array, dataset }: ExistingNode): Promise<boolean> {
  if (!array || !dataset) return false;
  for (const cell of rasterOrder(cellsUnder(boxOfSize(array.size), array.blockSize)))
    if (await dataset.index(cell.toReversed())) return true;
  return false;
}

/** Whether a dataset's chunks are byte for byte what we write for an array. */
export function takesChunksOf(
  { shape, chunkShape, filters, type, inline, hasPlainEdges }: Dataset,
  array: ArrayForm,
): boolean {
  return (
    sameVector(shape, array.size.toReversed()) &&
    sameVector(chunkShape, array.blockSize.toReversed()) &&
    type.name === array.dataType &&
    String(filters.map(({ id }) => id)) === (array.compression.useZlib ? String(DEFLATE_FILTER) : "") &&
    !(type.bigEndian || inline || hasPlainEdges)
  );
}

/** Copies a volume's chunks as they are stored if the new file stores them alike, and else compresses them again. */
export async function copyVolume(
  target: Hdf5Target,
  key: string,
  array: WholeArray,
  dataset: Dataset,
  attributes: Attributes,
): Promise<void> {
  const { size, blockSize: chunkSize, dataType, compression } = array;
  const { file, type } = dataset;
  const deflateLevel = compression.useZlib ? compression.level : undefined;
  const cells = (): Iterable<Vec3> => rasterOrder(cellsUnder(boxOfSize(size), chunkSize));
  let isAlike = takesChunksOf(dataset, array);
  // Deflate is optional, so any one chunk may have skipped it.
  for (const cell of isAlike ? cells() : []) isAlike &&= !(await dataset.index(cell.toReversed()))?.skipped;
  if (!isAlike) {
    const volume = volumeOf(file.path, dataset.shape, { axes: "zyx" });
    const layout = { size, chunkSize, dataType, bigEndian: type.bigEndian, fillValue: 0, loadBytes: 0 };
    const readChunk = (cell: Vec3, scratch: Scratch): Promise<Uint8Array | undefined> =>
      readBox(dataset, volume, cellBox(cell, chunkSize, size), scratch);
    return addArray(target, key, { layout, readChunk }, { deflateLevel, attributes });
  }
  const volume = target.hdf5.beginVolume(key, { size, chunkSize, dataType, deflateLevel, attributes });
  const buffer = new Uint8Array(MIB);
  await file.withReader(async (reader) => {
    for (const cell of cells()) {
      const [stored, start] = [await dataset.index(cell.toReversed()), target.file.position];
      if (!stored) continue;
      for (let done = 0; done < stored.bytes; done += buffer.length)
        target.file.write(
          await reader.read(file.base + stored.address + done, buffer.subarray(0, stored.bytes - done)),
        );
      volume.add(cell, start);
      await nextTurn();
      target.signal?.throwIfAborted();
    }
    return volume;
  });
  volume.end();
}
