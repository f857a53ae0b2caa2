import { FuseError } from "../../base/errors.js";
import { formatVector, KIB } from "../../base/format.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { cellBox } from "../../geometry/cells.js";
import { AXES, perAxis, product, type Vec3, withAxis } from "../../geometry/vector.js";
import { type ArrayAddress, checkExtent, missingArray, type StoredArray } from "../array/chunked-array.js";
import { storedTypeOf } from "../array/stored-types.js";
import { volumeOf } from "../array/volume.js";
import type { Scratch } from "../bytes/scratch.js";
import { badField } from "../io/json.js";
import { versionOf } from "../io/read.js";
import { axesByStride, chunkBytesOf, isReadInRows, RUN_BYTES, readBox, stridesOf } from "./chunks.js";
import type { Dataset } from "./dataset.js";
import { METADATA_BYTES } from "./file.js";
import { openHdf5 } from "./objects.js";
import { numbersIn } from "./values.js";

/** BigDataViewer stores chunks of 8 KiB. The cache and the queue would spend more on each than inflating it takes. */
const CHUNK_BYTES = 256 * KIB;
const MAX_JOINED = 256;
/** Rows of more than twice this many voxels are cut. */
const CUT_WIDTH = 4096;
/** The small objects that finding and inflating a stored chunk leaves behind. */
const OVERHEAD_BYTES = 8 * KIB;

/** Whole stored chunks, joined into a shape as near to a cube as they allow. */
function joinedSize(stored: Vec3, size: Vec3, storedBytes: number): Vec3 {
  let joined = stored;
  for (let count = 2; count <= MAX_JOINED && count * storedBytes <= CHUNK_BYTES; count *= 2) {
    const [axis] = AXES.filter((a) => joined[a] < size[a]).sort((a, b) => joined[a] - joined[b]);
    if (axis !== undefined) joined = withAxis(joined, axis, 2 * joined[axis]);
  }
  return joined;
}

/** Some rows of an uncompressed chunk. They run along the axis whose voxels lie closest in the file. */
function rowsSize(stored: Vec3, strides: Vec3, voxelBytes: number): Vec3 {
  const order = axesByStride(strides);
  const [across, down, deep] = order.map((axis) => stored[axis]);
  const voxels = CHUNK_BYTES / voxelBytes;
  const width = across > 2 * CUT_WIDTH ? CUT_WIDTH : across;
  const height = Math.min(down, Math.ceil(voxels / width));
  const size = [width, height, Math.min(deep, Math.ceil(voxels / (width * height)))];
  return perAxis((axis) => size[order.indexOf(axis)]);
}

/** An array is opened again for each chunk that is absent, and finding it takes some dozen steps. */
const found = lruCache<string, { readonly dataset: Dataset; readonly version?: string }>(64);

async function findDataset(path: string, name: string): Promise<Dataset> {
  const key = `${await versionOf(path)} ${name}`;
  const known = found.get(key);
  if (known && known.version === (await versionOf(known.dataset.file.path))) return known.dataset;
  const dataset = await (await (await openHdf5(path)).get(name))?.dataset();
  if (!dataset) throw missingArray(`${path}: ${name}`);
  return remember(found, key, { dataset, version: await versionOf(dataset.file.path) }).dataset;
}

export async function openHdf5Array(address: ArrayAddress): Promise<StoredArray> {
  const dataset = await findDataset(address.path, address.dataset ?? "");
  const { shape, chunkShape, filters } = dataset;
  const where = `${dataset.file.path}: ${dataset.name}`;
  const type =
    address.unsigned === `u${dataset.type.name}` ? { ...dataset.type, name: address.unsigned } : dataset.type;
  const dataType = storedTypeOf(where, type.name);
  if (shape.includes(0)) throw badField(where, "shape", "positive integers", shape);
  const volume = volumeOf(where, shape, address);
  const size = address.crop ?? volume.size;
  if (AXES.some((axis) => size[axis] > volume.size[axis])) {
    const problem = `it has ${formatVector(volume.size)} voxels, fewer than the ${formatVector(size)} that are stated`;
    throw new FuseError("BAD_INPUT", `${where}: ${problem}. Save the dataset again.`);
  }
  const stored = volume.spatial(chunkShape, 1);
  const wholeBytes = isReadInRows(dataset) ? 0 : chunkBytesOf(dataset);
  checkExtent(where, size, wholeBytes / type.bytes, dataType);
  const uncut = wholeBytes
    ? joinedSize(stored, size, wholeBytes)
    : rowsSize(stored, stridesOf(dataset, volume), type.bytes);
  const chunkSize = perAxis((axis) => Math.min(uncut[axis], size[axis]));
  const joined = Math.ceil(product(uncut) / product(stored));
  const workBytes = filters.reduce(
    (sum, filter) => sum + filter.workBytes(wholeBytes),
    Math.max(wholeBytes, RUN_BYTES),
  );
  const loadBytes =
    product(chunkSize) * type.bytes + workBytes + joined * (wholeBytes + OVERHEAD_BYTES) + METADATA_BYTES;
  const [fillValue = 0] = numbersIn(dataset.fill, type) ?? [];
  return {
    layout: { size, chunkSize, dataType, bigEndian: type.bigEndian, fillValue, loadBytes },
    readChunk: (cell: Vec3, scratch: Scratch) => readBox(dataset, volume, cellBox(cell, chunkSize, size), scratch),
  };
}
