import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { asVoxels, DATA_TYPES, swapBytes } from "../../src/base/data-type.js";
import { boxOfSize } from "../../src/geometry/box.js";
import { cellBox, cellCounts, rasterOrder } from "../../src/geometry/cells.js";
import { product } from "../../src/geometry/vector.js";
import { FuseError, openDataset, type View } from "../../src/index.js";
import type { ArrayAddress } from "../../src/storage/array/chunked-array.js";
import { Scratch } from "../../src/storage/bytes/scratch.js";
import { openArray } from "../../src/storage/formats/array-formats.js";
import { datasetXml, multiscales } from "./datasets.js";
import { save } from "./scratch.js";
import { type Triple, triple, type Volume } from "./volumes.js";

export const readWhole = (view: View, level = 0): Promise<Volume> =>
  view.read({ min: [0, 0, 0], size: view.levels[level].size, level });

/** Writes an XML whose only view is an existing N5 or Zarr array, linked into `folder`. It states no size. */
export function wrapArray(folder: string, array: string, { indices = "[]", rank = 5 } = {}): string {
  let loader = '<ImageLoader format="bdv.n5"><n5 type="relative">data</n5></ImageLoader>';
  const isZarr3 = existsSync(join(array, "zarr.json"));
  if (isZarr3 || existsSync(join(array, ".zarray"))) {
    const image = multiscales([[1, 1, 1] as Triple], rank);
    const group = { zarr_format: 3, node_type: "group", attributes: { ome: { version: "0.5", multiscales: image } } };
    save(
      join(folder, "data", isZarr3 ? "zarr.json" : ".zattrs"),
      JSON.stringify(isZarr3 ? group : { multiscales: image }),
    );
    symlinkSync(array, join(folder, "data/0"));
    const version = isZarr3 ? 'version="3.1" zarr.version="ZarrV3"' : 'version="3.0"';
    loader = `<ImageLoader format="bdv.multimg.zarr" ${version}><zarr type="relative">data</zarr>
      <zgroups><zgroup setup="0" tp="0" path="" indicies="${indices}" /></zgroups></ImageLoader>`;
  } else {
    save(join(folder, "data/setup0/attributes.json"), JSON.stringify({ downsamplingFactors: [[1, 1, 1]] }));
    mkdirSync(join(folder, "data/setup0/timepoint0"));
    symlinkSync(array, join(folder, "data/setup0/timepoint0/s0"));
  }
  const xml = datasetXml({ views: [{ size: [1, 1, 1], data: new Uint8Array(1) }] }, loader);
  return save(join(folder, "dataset.xml"), xml.replace("<size>1 1 1</size>", ""));
}

/** Reads an existing array as the product reads a view. */
export async function readAsView(...args: Parameters<typeof wrapArray>): Promise<Volume> {
  return readWhole((await openDataset(wrapArray(...args))).views[0]);
}

/** An array straight from its storage, or its first `most` voxels along each axis. */
export async function readArray(address: ArrayAddress, most = Infinity): Promise<Volume> {
  const { layout, readChunk } = await openArray(address);
  const { chunkSize, dataType, bigEndian, fillValue, loadBytes } = layout;
  if (loadBytes > 2 ** 28) throw new FuseError("OUT_OF_MEMORY", `${address.path}: no plan would load a chunk of it`);
  const size = triple((axis) => Math.min(most, layout.size[axis]));
  const data = asVoxels(new Uint8Array(product(size) * DATA_TYPES[dataType].bytes), dataType).fill(fillValue);
  for (const cell of rasterOrder(boxOfSize(cellCounts(size, chunkSize)))) {
    const stored = await readChunk(cell, new Scratch());
    if (!stored) continue;
    const bytes = new Uint8Array(stored);
    if (bigEndian) swapBytes(bytes, dataType);
    const [voxels, whole, part] = [
      asVoxels(bytes, dataType),
      cellBox(cell, chunkSize, layout.size),
      cellBox(cell, chunkSize, size),
    ];
    if (voxels.length !== product(whole.size)) throw new Error(`chunk ${cell} has ${voxels.length} voxels`);
    for (const [x, y, z] of rasterOrder({ min: part.min, size: [1, part.size[1], part.size[2]] })) {
      const from = ((z - part.min[2]) * whole.size[1] + y - part.min[1]) * whole.size[0];
      data.set(voxels.subarray(from, from + part.size[0]), (z * size[1] + y) * size[0] + x);
    }
  }
  return { size, data };
}
