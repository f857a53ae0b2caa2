import { asVoxels, swapBytes, type Voxels } from "../../base/data-type.js";
import { boxOfSize } from "../../geometry/box.js";
import { cellBox, cellsUnder, rasterOrder } from "../../geometry/cells.js";
import { perAxis, type Vec3 } from "../../geometry/vector.js";
import { collectGarbage } from "../../runtime/garbage.js";
import type { ChunkedArray } from "../../storage/array/chunked-array.js";
import type { Scratch } from "../../storage/bytes/scratch.js";

/** The largest value along the third axis, in bins. A bin without data holds −∞. */
export interface Projection {
  readonly width: number;
  readonly height: number;
  readonly values: Float32Array;
}

/** The projections along z, y and x. The last has z across and y down, so that it can stand beside the first. */
export type Projections = Readonly<Record<"xy" | "xz" | "zy", Projection>>;

function blank(width: number, height: number): Projection {
  return { width, height, values: new Float32Array(width * height).fill(-Infinity) };
}

/** Raises one row of each of two projections, and returns the largest value. */
function addRow(
  row: Voxels,
  bins: Int32Array,
  xy: Float32Array,
  xyStart: number,
  xz: Float32Array,
  xzStart: number,
): number {
  let most = -Infinity;
  for (let i = 0; i < row.length; i++) {
    const value = row[i];
    if (value === 0) continue;
    if (value > xy[xyStart + bins[i]]) xy[xyStart + bins[i]] = value;
    if (value > xz[xzStart + bins[i]]) xz[xzStart + bins[i]] = value;
    if (value > most) most = value;
  }
  return most;
}

/** Projects an array, one chunk at a time, into `bins` along each axis. Zeros are left out, as uncovered space. */
export async function project(
  array: ChunkedArray,
  bins: Vec3,
  scratch: Scratch,
  signal?: AbortSignal,
): Promise<Projections> {
  const { size, chunkSize, dataType, bigEndian } = array.layout;
  const [xy, xz, zy] = [blank(bins[0], bins[1]), blank(bins[0], bins[2]), blank(bins[2], bins[1])];
  const perVoxel = perAxis((axis) => bins[axis] / size[axis]);
  const addChunk = async (cell: Vec3): Promise<void> => {
    scratch.reset();
    const stored = await array.readChunk(cell, scratch);
    if (!stored) return;
    const bytes = stored.byteOffset % 4 === 0 ? stored : Uint8Array.from(stored);
    if (bigEndian) swapBytes(bytes, dataType);
    const voxels = asVoxels(bytes, dataType);
    const { min, size: extent } = cellBox(cell, chunkSize, size);
    const [binsX, binsY, binsZ] = extent.map((n, a) =>
      Int32Array.from({ length: n }, (_, i) => (min[a] + i) * perVoxel[a]),
    );
    let at = 0;
    for (const z of binsZ) {
      for (const y of binsY) {
        const most = addRow(
          voxels.subarray(at, at + binsX.length),
          binsX,
          xy.values,
          y * bins[0],
          xz.values,
          z * bins[0],
        );
        if (most > zy.values[y * bins[2] + z]) zy.values[y * bins[2] + z] = most;
        at += binsX.length;
      }
    }
  };
  for (const cell of rasterOrder(cellsUnder(boxOfSize(size), chunkSize))) {
    signal?.throwIfAborted();
    await addChunk(cell);
    await collectGarbage();
  }
  return { xy, xz, zy };
}
