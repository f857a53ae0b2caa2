// Computes a flat or dark field for a coarse level. Each voxel is the mean of the pixels that it covers.
import { AXES, perAxis, product } from "../../geometry/vector.js";
import { boxOfChunk } from "../../loader/chunks/chunk.js";
import type { ComputeChunk } from "../../loader/fetch/compute.js";
import { readFloats, takeFloats } from "../../loader/read-box.js";
import { Scratch } from "../../storage/bytes/scratch.js";
import type { BinningRecipe } from "./corrected.js";

const [results, planes] = [new Scratch(), new Scratch()];

export const computeChunk: ComputeChunk = async (chunk, recipe, { access }) => {
  const { min, factors } = recipe as BinningRecipe;
  const [field] = chunk.array.computed?.inputs ?? [];
  const box = boxOfChunk(chunk);
  // A level may be a voxel larger than its factors say, and they need not be whole.
  const spans = AXES.map((axis) =>
    Array.from({ length: box.size[axis] }, (_, i) => {
      const edge = (p: number): number => min[axis] + Math.round((box.min[axis] + p) * factors[axis]);
      const from = Math.min(edge(i), field.layout.size[axis] - 1);
      return { from, to: Math.max(from + 1, Math.min(edge(i + 1), field.layout.size[axis])) };
    }),
  );
  const first = perAxis((axis) => spans[axis][0].from);
  const [width, height, depth] = perAxis((axis) => spans[axis][box.size[axis] - 1].to - first[axis]);
  results.reset();
  const means = takeFloats(results, product(box.size)).fill(0);
  for (let z = first[2]; z < first[2] + depth; z++) {
    planes.reset();
    const plane = await readFloats(access, field, { min: [first[0], first[1], z], size: [width, height, 1] }, planes);
    let at = 0;
    for (const ys of spans[1]) {
      for (const xs of spans[0]) {
        let sum = 0;
        for (let y = ys.from; y < ys.to; y++) {
          for (let x = xs.from; x < xs.to; x++) sum += plane[(y - first[1]) * width + x - first[0]];
        }
        means[at++] += sum / ((xs.to - xs.from) * (ys.to - ys.from) * depth);
      }
    }
  }
  return new Uint8Array(means.buffer, means.byteOffset, means.byteLength);
};
