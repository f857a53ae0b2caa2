// Computes a chunk of an estimated flat field from its coefficients.

import { asBuffer } from "../../base/data-type.js";
import { product } from "../../geometry/vector.js";
import { boxOfChunk } from "../../loader/chunks/chunk.js";
import type { ComputeChunk } from "../../loader/fetch/compute.js";
import { takeFloats } from "../../loader/read-box.js";
import { Scratch } from "../../storage/bytes/scratch.js";
import { evaluateField } from "./shading-model.js";

const scratch = new Scratch();

export const computeChunk: ComputeChunk = async (chunk, coefficients) => {
  const box = boxOfChunk(chunk);
  scratch.reset();
  return asBuffer(
    evaluateField(
      coefficients as readonly number[],
      chunk.array.layout.size,
      box,
      takeFloats(scratch, product(box.size)),
    ),
  );
};
