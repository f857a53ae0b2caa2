import { DATA_TYPES, swapBytes } from "../../base/data-type.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import type { Box } from "../../geometry/box.js";
import { intersect } from "../../geometry/box.js";
import { perAxis, product } from "../../geometry/vector.js";
import { Scratch } from "../../storage/bytes/scratch.js";
import { TemporaryFile } from "../../storage/local/temporary-files.js";
import type { ChunkBytes } from "../cache/pages.js";
import { copyRows, localBytes } from "../cache/pages.js";
import type { ArrayRef, Chunk } from "../chunks/chunk.js";
import { boxOfChunk, bytesOfChunk, chunksUnder, storedArrayOf } from "../chunks/chunk.js";
import { copyChunk } from "../chunks/region.js";
import type { ComputeChunk, ComputeContext } from "../fetch/compute.js";
import { lanesFor } from "../fetch/lanes.js";
import { loadChunk } from "../fetch/load.js";
import { uncachedAccess } from "../read-box.js";
import type { PlaceInFile, RechunkRecipe } from "./layout.js";
import { placeOf, voxelsBefore, WRITE_BUFFER_BYTES } from "./layout.js";

// Makes a small chunk of an array whose stored chunks are too wide or deep for the cache. The first thread that needs
// a stored chunk decodes it into a temporary file, from which all threads then read the parts that they need.

const [NOT_WRITTEN, WRITTEN] = [0, 1];

const [results, parts] = [new Scratch(), new Scratch()];
let writeBuffer: Uint8Array | undefined;

interface Source {
  readonly chunk: Chunk;
  readonly place: PlaceInFile;
  readonly file: TemporaryFile;
}

function isWritten({ file, place }: Source): boolean {
  return file.read(place.flagPosition, Uint8Array.of(NOT_WRITTEN))[0] === WRITTEN;
}

/** Copies a box out of a chunk's bytes as they are. */
function copyPart(chunk: Chunk, bytes: ChunkBytes | undefined, part: Box, target: Uint8Array): void {
  const { bigEndian, dataType } = chunk.array.layout;
  const unswapped = { ...chunk, array: { ...chunk.array, layout: { ...chunk.array.layout, bigEndian: false } } };
  copyChunk(unswapped, bytes, part, { box: part, bytes: target });
  if (!bytes && bigEndian) swapBytes(target, dataType);
}

function write({ chunk, place, file }: Source, bytes: ChunkBytes | undefined, small: ArrayRef): void {
  const [whole, voxelBytes] = [boxOfChunk(chunk), DATA_TYPES[small.layout.dataType].bytes];
  const capacity = WRITE_BUFFER_BYTES + product(small.layout.chunkSize) * voxelBytes;
  if (!writeBuffer || writeBuffer.length < capacity) writeBuffer = new Uint8Array(capacity);
  let [position, held] = [place.position, 0];
  for (const piece of chunksUnder(small, whole)) {
    const part = intersect(boxOfChunk(piece), whole) as Box;
    const length = product(part.size) * voxelBytes;
    copyPart(chunk, bytes, part, writeBuffer.subarray(held, held + length));
    held += length;
    if (held < WRITE_BUFFER_BYTES) continue;
    file.write(position, writeBuffer.subarray(0, held));
    [position, held] = [position + held, 0];
  }
  file.write(position, writeBuffer.subarray(0, held));
  file.write(place.flagPosition, Uint8Array.of(WRITTEN));
}

/** Writes a stored chunk to its file, unless another thread is at it. With `waits`, it then waits for that thread. */
async function store(
  source: Source,
  small: ArrayRef,
  { access, checkpoint }: ComputeContext,
  waits: boolean,
): Promise<void> {
  const { array, index } = source.chunk;
  while (!isWritten(source)) {
    checkpoint();
    if (access.cache.tryUse(array.id, index, (bytes) => write(source, bytes, small))) return;
    if (!waits && access.cache.isLoading(array.id, index)) return;
    const claim = await access.cache.claim(array.id, index);
    try {
      if (!claim || isWritten(source)) continue;
      await loadChunk(uncachedAccess().cache, source.chunk, (bytes) => write(source, bytes, small));
      access.cache.countLoad(bytesOfChunk(source.chunk));
    } finally {
      claim?.abandon();
    }
  }
}

function read(sources: readonly Source[], small: Chunk): Uint8Array {
  const box = boxOfChunk(small);
  const voxelBytes = DATA_TYPES[small.array.layout.dataType].bytes;
  const [rowBytes, planeBytes] = [box.size[0] * voxelBytes, box.size[0] * box.size[1] * voxelBytes];
  results.reset();
  const bytes = results.take(planeBytes * box.size[2]);
  for (const { chunk, place, file } of sources) {
    const part = intersect(boxOfChunk(chunk), box) as Box;
    const [x, y, z] = perAxis((axis) => part.min[axis] - box.min[axis]);
    const [width, height, depth] = part.size;
    const position = place.position + voxelsBefore(part, boxOfChunk(chunk)) * voxelBytes;
    if (width === box.size[0] && height === box.size[1]) {
      file.read(position, bytes.subarray(z * planeBytes, (z + depth) * planeBytes));
      continue;
    }
    parts.reset();
    const stored = localBytes(file.read(position, parts.take(product(part.size) * voxelBytes)));
    const rows = { count: height, length: width * voxelBytes, fromPitch: width * voxelBytes, atPitch: rowBytes };
    for (let k = 0; k < depth; k++) {
      copyRows(stored, bytes, (z + k) * planeBytes + y * rowBytes + x * voxelBytes, k * height * rows.length, rows);
    }
  }
  return bytes;
}

export const computeChunk: ComputeChunk = async (small, recipe, context) => {
  const stored = storedArrayOf(small.array);
  const files = new Map<string, TemporaryFile>();
  try {
    const sources = Array.from(chunksUnder(stored, boxOfChunk(small)), (chunk) => {
      const place = placeOf(stored, chunk.cell);
      const file = files.get(place.name) ?? new TemporaryFile((recipe as RechunkRecipe).folder, place.name);
      files.set(place.name, file);
      return { chunk, place, file };
    });
    // Threads that need the same chunks share the decoding, because none waits while another chunk is still free.
    let lacking = sources;
    for (const waits of [false, true]) {
      lacking = lacking.filter((source) => !isWritten(source));
      await mapConcurrent(lacking, (source) => store(source, small.array, context, waits), lanesFor(stored));
    }
    return read(sources, small);
  } finally {
    for (const file of files.values()) file.close();
  }
};
