// Reads a side array once, chunk by chunk, for the figures that a plan needs.

import { FuseError } from "../../base/errors.js";
import { mixBits } from "../../base/math.js";
import { type Box, intersect } from "../../geometry/box.js";
import { product } from "../../geometry/vector.js";
import { type ArrayRef, boxOfChunk, chunksUnder } from "../../loader/chunks/chunk.js";
import { readFloats, uncachedAccess } from "../../loader/read-box.js";
import { Scratch } from "../../storage/bytes/scratch.js";

export interface Summary {
  readonly mean: number;
  readonly least: number;
  /**
   * A hash of the values and their positions, however they are stored. It detects a changed file, and is no defence
   * against forgery.
   */
  readonly hash: string;
}

/** `what` names the array in the message that refuses a value which is no number. */
export async function summarize(array: ArrayRef, box: Box, what: string): Promise<Summary> {
  const scratch = new Scratch();
  let [sum, least, low, high] = [0, Infinity, 0, 0];
  for (const chunk of chunksUnder(array, box)) {
    const part = intersect(boxOfChunk(chunk), box) ?? box;
    scratch.reset();
    const values = await readFloats(uncachedAccess(), array, part, scratch);
    const words = new Uint32Array(values.buffer, values.byteOffset, values.length);
    const [x0, y0, z0] = part.min.map((at, axis) => at - box.min[axis]);
    for (let z = 0, i = 0; z < part.size[2]; z++) {
      for (let y = 0; y < part.size[1]; y++) {
        let place = x0 + box.size[0] * (y0 + y + box.size[1] * (z0 + z));
        for (const end = i + part.size[0]; i < end; i++, place++) {
          // A sum of the voxels' hashes does not depend on the order in which chunks come.
          const mixed = mixBits(words[i] ^ mixBits(place + 1));
          low = (low + mixed) | 0;
          high = (high + mixBits(mixed + place)) | 0;
          sum += values[i];
          if (values[i] < least) least = values[i];
        }
      }
    }
  }
  if (!Number.isFinite(sum)) {
    const problem = `the ${what} holds values that are infinite or not a number`;
    throw new FuseError("BAD_INPUT", `${array.address.path}: ${problem}. Replace them, or make it again.`);
  }
  return { mean: Math.fround(sum / product(box.size)), least, hash: `${box.size}/${low}/${high}` };
}
