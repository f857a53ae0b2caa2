// One channel and time point of a TIFF image, whose planes may lie in many files.

import { MIB } from "../../base/format.js";
import { cellBox } from "../../geometry/cells.js";
import { product, type Vec3 } from "../../geometry/vector.js";
import { type ArrayAddress, checkExtent, type StoredArray } from "../array/chunked-array.js";
import type { Scratch } from "../bytes/scratch.js";
import { sizeOf } from "../io/read.js";
import { hasLatency } from "../io/stores.js";
import { ChunkLoad } from "./chunk-load.js";
import { chunkingOf } from "./chunking.js";
import { TiffHeader } from "./directory.js";
import type { Part } from "./image.js";
import { maxSegmentBytes, type PageFormat, samePixels } from "./page.js";
import { differenceOf, type Planes, positionOf } from "./planes.js";
import { findVolume } from "./series.js";
import { missingTile, unsupported, withTile } from "./tile-image.js";

/** What a thread remembers of the files of planes that it has been to. */
const REMEMBERED_BYTES = 3 * MIB;

function removeBias(voxels: Uint8Array): void {
  for (let high = 1; high < voxels.length; high += 2) voxels[high] ^= 0x80;
}

/** A job must not run for hours before it finds a file missing. Remote files would cost each thread a request each. */
async function checkPresence(parts: readonly Part[]): Promise<void> {
  for (const path of new Set(parts.map((part) => part.path))) {
    if (!hasLatency(path) && (await sizeOf(path)) === undefined) throw missingTile(path, "this file of its stack");
  }
}

async function loadLike(part: Part, format: PageFormat, modelPath: string): Promise<Planes> {
  const planes = await part.load();
  if (samePixels(planes.format, format)) return planes;
  const problem = `its planes and those of ${modelPath} are no stack: they differ ${differenceOf(planes.format, format)}`;
  throw unsupported(part.path, problem, "Save all planes alike.");
}

export async function openTiffArray(address: ArrayAddress): Promise<StoredArray> {
  const { image, parts, sample, metadataBytes } = await findVolume(address);
  const isSpread = parts.length > 1;
  if (isSpread) await checkPresence(parts);
  const loaded = [await parts[0].load()];
  const { format } = loaded[0];
  const starts = [0];
  for (const { depth } of parts) starts.push(starts[starts.length - 1] + depth);
  const size: Vec3 = [format.width, format.height, starts[parts.length]];
  const isBiased = image.stack.biased && format.storedType === "uint16";
  const dataType = isBiased ? "int16" : format.storedType;
  // Nothing is known yet of the other files but that they must have this format.
  const chunking = chunkingOf(
    isSpread ? { format, direct: false, maxStoredBytes: maxSegmentBytes(format) } : loaded[0],
    size,
  );
  const { chunkSize } = chunking;
  const loadBytes = chunking.loadBytes + (isSpread ? REMEMBERED_BYTES : 0) + MIB * Math.floor(metadataBytes / MIB);
  checkExtent(address.path, size, product(chunkSize), dataType);
  // Of a stack in many files, only the first has been looked into.
  let planes = parts.slice(1).reduce((sum, part) => sum + (part.unlisted ?? 0), 0);
  for (let z = 0; z < parts[0].depth; z++) if (positionOf(loaded[0], z) === 0) planes++;
  const unwritten = { planes, segments: loaded[0].unwrittenSegments };
  return {
    layout: {
      size,
      chunkSize,
      dataType,
      bigEndian: false,
      fillValue: 0,
      loadBytes,
      ...(planes + unwritten.segments > 0 && { unwritten }),
    },
    async readChunk(cell: Vec3, scratch: Scratch): Promise<Uint8Array> {
      const box = cellBox(cell, chunkSize, size);
      const [from, to] = [box.min[2], box.min[2] + box.size[2]];
      const load = new ChunkLoad(format, sample, box, chunking, scratch);
      for (let i = starts.findLastIndex((start) => start <= from); starts[i] < to; i++) {
        const { path } = parts[i];
        loaded[i] ??= await loadLike(parts[i], format, parts[0].path);
        await withTile(path, async (reader) => {
          const file = loaded[i].direct ? undefined : await TiffHeader.open(path, reader);
          for (let z = Math.max(from, starts[i]); z < Math.min(to, starts[i + 1]); z++) {
            const position = positionOf(loaded[i], z - starts[i]);
            if (position === 0) load.clearPlane(z - from);
            else if (file) await load.readPage(z - from, await file.directory(position));
            else await load.readRun(z - from, reader, position);
          }
          return load;
        });
      }
      if (isBiased) removeBias(load.voxels);
      return load.voxels;
    },
  };
}
