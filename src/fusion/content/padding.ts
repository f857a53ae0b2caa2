// Moves a view's blending ramps from the faces of its array to the edge of its data, where it is padded with zeros.
// Along each axis, the data around a cell ends at the last voxel before a cell that holds only zeros. So scattered
// zeros start no ramp.
import { asVoxels } from "../../base/data-type.js";
import { type Box, boxOfSize, intersect } from "../../geometry/box.js";
import { rasterOrder } from "../../geometry/cells.js";
import { AXES, type Axis, product, type Vec3, withAxis } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import { Scratch } from "../../storage/bytes/scratch.js";
import { type Content, collect, indexIn, type Measurement } from "./cells.js";
import { DerivedCache } from "./derived-cache.js";
import { OWN_OCCUPANCY_BYTES } from "./field.js";

/** The longest ramp at a padding, in cells. It bounds what is read around an overlap. */
const MAX_RAMP_CELLS = 32;
/** This must equal the constant in kernels/assembly/weight.ts. */
const LEAST_FACTOR = 1e-6;

/** A byte for each axis, with a bit for each plane of the cell that holds data. */
const OCCUPANCY: Measurement = {
  length: 1,
  chunks: new DerivedCache("occupancy", OWN_OCCUPANCY_BYTES),
  measureRow: ({ field }, start, strides, size, out) =>
    kernels().call.occupyCells(start, strides[1], strides[2], ...size, field.cell[0], out),
};

const scratch = new Scratch();

function takeFloats(count: number): Float32Array {
  return asVoxels(scratch.take(4 * count), "float32") as Float32Array;
}

function rampAt(distance: number, ramp: number): number {
  return distance >= ramp ? 1 : Math.max(LEAST_FACTOR, (1 - Math.cos((Math.PI * Math.max(0, distance)) / ramp)) / 2);
}

function strideOf({ size }: Box, axis: Axis): number {
  return product([axis > 0 ? size[0] : 1, axis > 1 ? size[1] : 1, 1]);
}

async function applyAxis(content: Content, axis: Axis, wanted: number, box: Box, factors: Float32Array): Promise<void> {
  const { cell, moments } = content.field;
  const [edge, last] = [cell[axis], content.input.layout.size[axis] - 1];
  const ramp = Math.min(wanted, MAX_RAMP_CELLS * edge);
  // An edge in the outermost cells of this is out of a ramp's reach, so it does not matter what lies beyond them.
  const reach = Math.ceil(ramp / edge) + 1;
  const grown = {
    min: withAxis(box.min, axis, box.min[axis] - reach),
    size: withAxis(box.size, axis, box.size[axis] + 2 * reach),
  };
  const outer = intersect(grown, boxOfSize(moments.layout.size)) as Box;
  const occupancy = takeFloats(product(outer.size));
  await collect(content, OCCUPANCY, outer, () => occupancy);

  const [from, to] = [outer.min[axis], outer.min[axis] + outer.size[axis]];
  const [step, outStep] = [strideOf(outer, axis), strideOf(box, axis)];
  for (const start of rasterOrder({ min: box.min, size: withAxis(box.size, axis, 1) })) {
    const at = indexIn(outer, start) - start[axis] * step;
    const outAt = indexIn(box, start) - start[axis] * outStep;
    const planesOf = (i: number): number => (i < to ? (occupancy[at + i * step] >> (8 * axis)) & 255 : 0);
    for (let first = from, end = from; first < to; first = end = end + 1) {
      while (planesOf(end) !== 0) end++;
      if (end >= start[axis] && end < start[axis] + box.size[axis]) factors[outAt + end * outStep] = 0;
      if (end === first) continue;
      const low = first * edge + 31 - Math.clz32(planesOf(first) & -planesOf(first));
      const high = (end - 1) * edge + 31 - Math.clz32(planesOf(end - 1));
      for (let i = Math.max(first, start[axis]); i < Math.min(end, start[axis] + box.size[axis]); i++) {
        const centre = i * edge + (edge - 1) / 2;
        const [toData, toFace] = [Math.min(centre - low, high - centre), Math.min(centre, last - centre)];
        if (toData < toFace && toData < ramp)
          factors[outAt + i * outStep] *= rampAt(toData, ramp) / rampAt(toFace, ramp);
      }
    }
  }
}

/**
 * For each cell of a box within the field: the blending weight from the edge of the data, over that from the faces.
 * It is exactly 1 out of reach of any padding. `ramp` is in voxels, and the result lasts until the next call.
 */
export async function paddingFactors(content: Content, ramp: Vec3, box: Box): Promise<Float32Array> {
  scratch.reset();
  const factors = takeFloats(product(box.size)).fill(1);
  for (const axis of AXES) {
    if (ramp[axis] >= 1 && content.input.layout.size[axis] > 1)
      await applyAxis(content, axis, ramp[axis], box, factors);
  }
  return factors;
}
