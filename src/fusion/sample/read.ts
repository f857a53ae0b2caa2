// Reads a few chunks of the input on the main thread, for decisions and for the job's fingerprint. It uses neither the
// cache nor its loading buffers, so that nothing stays resident when the workers start.

import { asVoxels, DATA_TYPES, swapBytes, type Voxels } from "../../base/data-type.js";
import { type FuseError, toFuseError } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import type { Box } from "../../geometry/box.js";
import { cellBox } from "../../geometry/cells.js";
import { product, sameVector, ZERO } from "../../geometry/vector.js";
import { localBytes } from "../../loader/cache/pages.js";
import { type ArrayRef, boxOfChunk, chunksUnder, storedArrayOf } from "../../loader/chunks/chunk.js";
import { copyChunk, type Region } from "../../loader/chunks/region.js";
import { isFetchedRemotely } from "../../loader/fetch/lanes.js";
import { openUnchanged } from "../../loader/fetch/load.js";
import { allocateRegion } from "../../loader/source.js";
import { collectGarbage, noteGarbage } from "../../runtime/garbage.js";
import { nextTurn } from "../../runtime/turns.js";
import type { ChunkedArray } from "../../storage/array/chunked-array.js";
import { Scratch } from "../../storage/bytes/scratch.js";
import type { InputView } from "../views/placement.js";

/** Remote chunks are read several at a time, as far as this memory goes. */
const PARALLEL_BYTES = 16 * MIB;
const MAX_PARALLEL_READS = 16;

/** A box of the stored array behind a view. */
export interface Probe {
  readonly view: InputView;
  readonly box: Box;
}

/** The voxels of a box, which last until the next read; or why there are none. */
export type ProbeResult = Voxels | "absent" | FuseError;

export function storedArrayOfView({ level }: InputView): ArrayRef {
  return storedArrayOf(level.array);
}

/** What reading one chunk of an array holds at a time. */
export function probeBytes({ layout }: ArrayRef): number {
  const { size, chunkSize, dataType, loadBytes } = layout;
  return loadBytes + product(cellBox(ZERO, chunkSize, size).size) * DATA_TYPES[dataType].bytes;
}

export class ProbeReader {
  readonly #signal: AbortSignal | undefined;
  readonly #opened = lruCache<number, Promise<ChunkedArray>>(64);
  readonly #spare: Scratch[] = [];

  constructor(signal: AbortSignal | undefined) {
    this.#signal = signal;
  }

  /** Passes what each probe finds to `use`, and returns the results in the order of the probes. */
  readAll<P extends Probe, T>(probes: readonly P[], use: (probe: P, found: ProbeResult) => T): Promise<T[]> {
    const arrays = probes.map(({ view }) => storedArrayOfView(view));
    const largest = arrays.reduce((most, array) => Math.max(most, probeBytes(array)), 1);
    const lanes = arrays.some(isFetchedRemotely)
      ? Math.min(MAX_PARALLEL_READS, Math.ceil(PARALLEL_BYTES / largest))
      : 1;
    const readOne = async (probe: P): Promise<T> => {
      this.#signal?.throwIfAborted();
      const scratch = this.#spare.pop() ?? new Scratch();
      const found = await this.#read(probe, scratch).catch(toFuseError);
      // Decoding a chunk and going through it would together hold up a page for too long.
      await nextTurn();
      const result = use(probe, found);
      this.#spare.push(scratch);
      await collectGarbage();
      return result;
    };
    return mapConcurrent(probes, readOne, lanes);
  }

  async #read({ view, box }: Probe, scratch: Scratch): Promise<Voxels | "absent"> {
    const array = storedArrayOfView(view);
    const { dataType, bigEndian } = array.layout;
    const opened = await (this.#opened.get(array.id) ?? remember(this.#opened, array.id, openUnchanged(array)));
    let region: Region | undefined;
    for (const chunk of chunksUnder(array, box)) {
      scratch.reset();
      const bytes = await opened.readChunk(chunk.cell, scratch);
      if (!bytes) continue;
      const { min, size } = boxOfChunk(chunk);
      if (sameVector(min, box.min) && sameVector(size, box.size) && bytes.byteOffset % 8 === 0) {
        if (bigEndian) swapBytes(bytes, dataType);
        return asVoxels(bytes, dataType);
      }
      region ??= allocateRegion(box, dataType);
      copyChunk(chunk, localBytes(bytes), box, region);
    }
    noteGarbage(region?.bytes.length ?? 0);
    return region ? asVoxels(region.bytes, dataType) : "absent";
  }
}
