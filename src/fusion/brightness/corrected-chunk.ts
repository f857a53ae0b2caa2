// Computes one chunk of a corrected view.

import { asVoxels } from "../../base/data-type.js";
import { type Box, boxOfSize } from "../../geometry/box.js";
import { type Axis, perAxis, sameVector, type Vec3 } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { bytesOf, isZero, type Raster } from "../../kernels/raster.js";
import { boxOfChunk } from "../../loader/chunks/chunk.js";
import type { ComputeChunk } from "../../loader/fetch/compute.js";
import { LEAD_BYTES, loadFloats, readFloats, singleUseAccess } from "../../loader/read-box.js";
import { Scratch } from "../../storage/bytes/scratch.js";
import { type CorrectionRecipe, type FieldUse, MAX_CORRECTED_ROW, MAX_CORRECTED_VOXELS } from "./corrected.js";

const scratch = new Scratch();
const buffers = new Map<string, number>();

/** Each buffer has room for the largest chunk, and takes memory only as far as it is used. */
function buffer(name: string, bytes: number = 8 * MAX_CORRECTED_VOXELS + LEAD_BYTES): number {
  const address = buffers.get(name) ?? kernels().allocate(bytes);
  buffers.set(name, address);
  return address;
}

/**
 * The two nodes around a voxel along one axis, and the voxel's place between them. Beyond the outer nodes, their values
 * apply.
 */
type Between = readonly [lower: number, upper: number, t: number];

/** A grid of gains and offsets, interpolated along x and z for one chunk. The kernel interpolates along y. */
class GridRows {
  readonly #nodes: readonly Float32Array[];
  readonly #size: Vec3;
  readonly #places: readonly (readonly Between[])[];
  /** Which row of nodes, in which plane, each of the two buffers holds. */
  readonly #held = [-1, -1];

  constructor(nodes: readonly Float32Array[], size: Vec3, { scale, shift }: { scale: Vec3; shift: Vec3 }, box: Box) {
    const along = (axis: Axis): Between[] =>
      Array.from({ length: box.size[axis] }, (_, i) => {
        const at = Math.max(0, Math.min(size[axis] - 1, (box.min[axis] + i) * scale[axis] + shift[axis]));
        return [Math.floor(at), Math.ceil(at), at - Math.floor(at)];
      });
    this.#nodes = nodes;
    this.#size = size;
    this.#places = [along(0), along(1), along(2)];
  }

  /** The kernel's `lower`, `upper` and `t` for a row of the chunk. */
  at(y: number, z: number): Between {
    const [lower, upper, t] = this.#places[1][y];
    return [this.#expand(lower, z), this.#expand(upper, z), t];
  }

  #expand(row: number, z: number): number {
    const rowBytes = 8 * MAX_CORRECTED_ROW + LEAD_BYTES;
    const address = buffer("grid", 2 * rowBytes) + (row % 2) * rowBytes;
    const [width, height] = this.#size;
    if (this.#held[row % 2] === z * height + row) return address;
    this.#held[row % 2] = z * height + row;
    const [columns, [front, back, tz]] = [this.#places[0], this.#places[2][z]];
    const [near, far] = [(front * height + row) * width, (back * height + row) * width];
    const out = asVoxels(kernels().bytes(address, 8 * columns.length), "float32");
    let at = 0;
    for (const nodes of this.#nodes) {
      for (const column of columns) {
        const left = nodes[near + column[0]] + tz * (nodes[far + column[0]] - nodes[near + column[0]]);
        const right = nodes[near + column[1]] + tz * (nodes[far + column[1]] - nodes[near + column[1]]);
        out[at++] = left + column[2] * (right - left);
      }
    }
    return address;
  }
}

export const computeChunk: ComputeChunk = async (chunk, options, { access }) => {
  const { dark, flat, grid, gain, keepsZeros } = options as CorrectionRecipe;
  const inputs = chunk.array.computed?.inputs ?? [];
  const box = boxOfChunk(chunk);
  const [width, height, depth] = box.size;
  const raster: Raster = { address: buffer("voxels"), box, dataType: "float32" };

  const isUsedOnce = sameVector(inputs[0].layout.chunkSize, chunk.array.layout.chunkSize);
  const isPassing = isUsedOnce && !access.cache.has(inputs[0].id, chunk.index);
  await loadFloats(isPassing ? singleUseAccess(access, inputs[0]) : access, inputs[0], box, raster.address);

  /** Returns where a row of the chunk finds its part of the field, or 0. */
  const loadField = async (name: string, field?: FieldUse): Promise<(y: number, z: number) => number> => {
    if (!field) return () => 0;
    const { input, isDeep } = field;
    const min = perAxis((axis) => field.min[axis] + (axis < 2 || isDeep ? box.min[axis] : 0));
    const address = buffer(name);
    await loadFloats(access, inputs[input], { min, size: [width, height, isDeep ? depth : 1] }, address);
    return (y, z) => address + 4 * width * (y + (isDeep ? z * height : 0));
  };
  const [flatAt, darkAt] = [await loadField("flat", flat), await loadField("dark", dark)];
  let rows: GridRows | undefined;
  if (grid) {
    const all = boxOfSize(inputs[grid.gains].layout.size);
    const read = (input: number): Promise<Float32Array> => readFloats(access, inputs[input], all, scratch);
    scratch.reset();
    rows = new GridRows([await read(grid.gains), await read(grid.offsets)], all.size, grid, box);
  }

  const { call } = kernels();
  call.setCorrection(flat?.mean ?? 1, flat?.holdsDark ?? false, ...gain, keepsZeros);
  // Without a grid, a whole plane is one row.
  const step = rows ? 1 : height;
  for (let z = 0; z < depth; z++) {
    for (let y = 0; y < height; y += step) {
      const [lower, upper, t] = rows?.at(y, z) ?? [0, 0, 0];
      const row = raster.address + 4 * width * (y + z * height);
      call.correctRow(row, width * step, flatAt(y, z), darkAt(y, z), lower, upper, t);
    }
  }
  return isZero(raster) ? undefined : bytesOf(raster);
};
