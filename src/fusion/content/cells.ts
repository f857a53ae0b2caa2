// Measures numbers for each cell of a view from its voxels, and collects them from their cached chunks.

import { type Box, boxOfSize, intersect, scaleBox } from "../../geometry/box.js";
import { cellBox, cellCounts, cellIndex, rasterOrder } from "../../geometry/cells.js";
import { perAxis, product, type Vec3 } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { type ArrayRef, boxOfChunk, chunksUnder } from "../../loader/chunks/chunk.js";
import { threadId } from "../../runtime/threads.js";
import { chunksFrom, type FusionContext, loadWindow } from "../sampling/window.js";
import type { DerivedCache } from "./derived-cache.js";
import { type Field, MEASURING_BYTES } from "./field.js";

/** This many cells are measured from one window. */
const MEASURED_AT_ONCE: Vec3 = [16, 16, 1];

export interface Content {
  readonly input: ArrayRef;
  readonly field: Field;
  readonly ignoresZeros: boolean;
  readonly context: FusionContext;
}

/** One kind of measurement. */
export interface Measurement {
  /** The floats that it gives for a cell. */
  readonly length: number;
  readonly chunks: DerivedCache;
  /** Measures a row of cells, which is `size` voxels from `start` in a window with these strides. */
  measureRow(content: Content, start: number, strides: Vec3, size: Vec3, out: number): void;
}

let buffers: { readonly window: number; readonly row: number } | undefined;

export function floatsAt(address: number, length: number): Float32Array {
  return new Float32Array(kernels().heap.buffer, address, length);
}

export function indexIn({ min, size }: Box, voxel: Vec3): number {
  return cellIndex([voxel[0] - min[0], voxel[1] - min[1], voxel[2] - min[2]], size);
}

/** The first voxel of each row. */
export function rowsOf({ min, size }: Box): Iterable<Vec3> {
  return rasterOrder({ min, size: [1, size[1], size[2]] });
}

async function measure(content: Content, measurement: Measurement, box: Box): Promise<Float32Array> {
  const { input, field, context } = content;
  const { cell } = field;
  buffers ??= { window: kernels().allocate(MEASURING_BYTES), row: kernels().allocate(4096) };
  const { window, row } = buffers;
  const values = new Float32Array(measurement.length * product(box.size));
  for (const step of rasterOrder(boxOfSize(cellCounts(box.size, MEASURED_AT_ONCE)))) {
    context.checkpoint();
    const part = cellBox(step, MEASURED_AT_ONCE, box.size);
    const cells = { min: perAxis((axis) => box.min[axis] + part.min[axis]), size: part.size };
    const voxels = intersect(scaleBox(cells, cell), boxOfSize(input.layout.size)) as Box;
    const { strides } = await loadWindow(chunksFrom(context.access), input, voxels, window, false);
    const [nx, ny, nz] = voxels.size;
    for (const [j, first] of [...rowsOf(cells)].entries()) {
      const [start, height] = [window + j * cell[1] * strides[1], Math.min(cell[1], ny - j * cell[1])];
      measurement.measureRow(content, start, strides, [nx, height, nz], row);
      values.set(floatsAt(row, measurement.length * cells.size[0]), measurement.length * indexIn(box, first));
    }
  }
  return values;
}

/** Copies the measurements of a box of cells. `target` is asked anew for each chunk, so it may move. */
export async function collect(
  content: Content,
  measurement: Measurement,
  box: Box,
  target: () => Float32Array,
): Promise<void> {
  const { field, ignoresZeros, context } = content;
  const chunks = [...chunksUnder(field.moments, box)];
  // Threads that want the same cells begin at different chunks, so that they share the work instead of waiting.
  const first = Math.floor(((threadId * 0.618) % 1) * chunks.length);
  for (const chunk of [...chunks.slice(first), ...chunks.slice(0, first)]) {
    const own = boxOfChunk(chunk);
    const length = measurement.length * product(own.size);
    const values = await measurement.chunks.get(context.access.cache, chunk, ignoresZeros, length, () =>
      measure(content, measurement, own),
    );
    const [common, all] = [intersect(own, box) as Box, target()];
    for (const start of rowsOf(common)) {
      const from = measurement.length * indexIn(own, start);
      all.set(
        values.subarray(from, from + measurement.length * common.size[0]),
        measurement.length * indexIn(box, start),
      );
    }
  }
}
