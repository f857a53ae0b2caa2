// A box of an array, as an array of its own. It is cut from the cached chunks of the whole, so the pieces of a split
// view share the decoding of the chunks between them.
import { DATA_TYPES } from "../base/data-type.js";
import { product } from "../geometry/vector.js";
import { noteGarbage } from "../runtime/garbage.js";
import { type Chunk, type CutSource, chunksUnder, sourceOfCut } from "./chunks/chunk.js";
import { copyChunk } from "./chunks/region.js";
import { useChunk } from "./fetch/access.js";
import type { ComputeContext } from "./fetch/compute.js";

export async function computeChunk(
  chunk: Chunk,
  _recipe: unknown,
  context: ComputeContext,
): Promise<Uint8Array | undefined> {
  const { whole, box } = sourceOfCut(chunk) as CutSource;
  // The buffer is not reused, because while one chunk waits for an input, the thread may begin another.
  const bytes = new Uint8Array(product(box.size) * DATA_TYPES[whole.layout.dataType].bytes);
  let isStored = false;
  for (const part of chunksUnder(whole, box)) {
    context.checkpoint();
    await useChunk(context.access, part, (stored) => {
      isStored ||= stored !== undefined;
      copyChunk(part, stored, box, { box, bytes });
    });
  }
  noteGarbage(bytes.length);
  return isStored ? bytes : undefined;
}
