// Writes a NIfTI file strip by strip, and reads it back for the preview. The channels are its slowest axis.

import { Readable } from "node:stream";
import { promisify } from "node:util";
import { constants, crc32, createGunzip, deflateRaw } from "node:zlib";
import { DATA_TYPES } from "../../base/data-type.js";
import { MIB } from "../../base/format.js";
import { boxOfSize } from "../../geometry/box.js";
import { cellBox, cellIndex, rasterOrder } from "../../geometry/cells.js";
import { product } from "../../geometry/vector.js";
import { roomToDeflate } from "../../runtime/allowances.js";
import { collectGarbage, noteGarbage } from "../../runtime/garbage.js";
import type { ChunkedArray } from "../../storage/array/chunked-array.js";
import { joined, u8, u16, u32 } from "../../storage/bytes/fields.js";
import { Scratch } from "../../storage/bytes/scratch.js";
import { corrupt } from "../../storage/store/read-errors.js";
import { withTile } from "../../storage/tiff/tile-image.js";
import type { Job, Volume } from "../volume/job.js";
import type { Packing } from "./format.js";
import { niftiHeader } from "./nifti-header.js";
import { STRIPS_AT_ONCE, stripRows } from "./partial-arrays.js";
import { MARK, type SealedFile } from "./seal.js";
import { readStrip } from "./strips.js";

const deflateOnPool = promisify(deflateRaw);
/** The header of a gzip stream, with our mark as its extra field. */
const GZIP_START = joined(u8(0x1f, 0x8b, 8, 4), u32(0), u8(0, 255), u16(4 + MARK.length), "vf", u16(MARK.length), MARK);

/** The bytes of the file before compression. Each piece lasts while the next few are read. */
async function* contentsOf({ job, signal, advance, chunksOf }: Packing): AsyncGenerator<Uint8Array> {
  const [[width, height, depth], rows] = [job.grid.size, stripRows(job)];
  const scratches = Array.from({ length: STRIPS_AT_ONCE }, () => new Scratch());
  let turn = 0;
  yield niftiHeader(job);
  for (const [timepoint, channel] of rasterOrder(boxOfSize([job.timepoints.length, job.channels.length, 1]))) {
    const chunks = chunksOf(0, timepoint * job.channels.length + channel);
    for (const [, strip, z] of rasterOrder(boxOfSize([1, Math.ceil(height / rows), depth]))) {
      signal?.throwIfAborted();
      const [scratch, count] = [scratches[turn++ % STRIPS_AT_ONCE], Math.min(rows, height - strip * rows)];
      scratch.reset();
      yield await readStrip(chunks, z, strip * rows, count, scratch);
      advance(count * width);
    }
  }
}

export async function writeNifti(file: SealedFile, packing: Packing): Promise<void> {
  const { name, level } = packing.job.compression;
  const pending: Promise<Uint8Array>[] = [];
  const writeOldest = async (): Promise<void> => {
    file.write(await (pending.shift() as Promise<Uint8Array>));
    await file.drain();
    await collectGarbage();
  };
  let [checksum, length] = [0, 0];
  if (name === "gzip") file.write(GZIP_START);
  for await (const bytes of contentsOf(packing)) {
    const chunkSize = roomToDeflate(bytes.length);
    [checksum, length] = [crc32(bytes, checksum), length + bytes.length];
    // Pieces that are flushed follow each other as one deflate stream.
    pending.push(
      name === "gzip"
        ? deflateOnPool(bytes, { level, chunkSize, finishFlush: constants.Z_SYNC_FLUSH })
        : Promise.resolve(bytes),
    );
    noteGarbage(chunkSize);
    if (pending.length === STRIPS_AT_ONCE) await writeOldest();
  }
  while (pending.length > 0) await writeOldest();
  if (name === "gzip") file.gzip = { checksum, length };
}

async function* piecesOfFile(path: string): AsyncGenerator<Uint8Array> {
  for (let at = 0, size = 1; at < size; at += MIB) {
    yield await withTile(path, (reader) => {
      size = reader.size;
      return reader.read(at, new Uint8Array(Math.min(MIB, size - at)));
    });
  }
}

/** A gzip stream can only be read forwards, so the chunks are strips that should be asked for in their order. */
export async function openNifti(path: string, job: Job, { channel, timepoint }: Volume): Promise<ChunkedArray> {
  const {
    grid: { size },
    dataType,
  } = job;
  const [chunkSize, voxelBytes] = [[size[0], stripRows(job), 1] as const, DATA_TYPES[dataType].bytes];
  const start = niftiHeader(job).length + (channel * job.timepoints.length + timepoint) * product(size) * voxelBytes;
  const plainPieces = (): AsyncIterator<Uint8Array> =>
    (job.compression.name === "gzip"
      ? Readable.from(piecesOfFile(path), { objectMode: false }).compose(createGunzip())
      : piecesOfFile(path))[Symbol.asyncIterator]();
  let [pieces, piece, pieceAt] = [plainPieces(), new Uint8Array() as Uint8Array, 0];
  return {
    layout: {
      size,
      chunkSize,
      dataType,
      bigEndian: false,
      fillValue: 0,
      loadBytes: product(chunkSize) * voxelBytes + 4 * MIB,
    },
    async readChunk(cell, scratch) {
      const box = cellBox(cell, chunkSize, size);
      const [from, voxels] = [
        start + cellIndex(box.min, size) * voxelBytes,
        scratch.take(product(box.size) * voxelBytes),
      ];
      if (from < pieceAt) [pieces, piece, pieceAt] = [plainPieces(), new Uint8Array(), 0];
      for (;;) {
        const part = piece.subarray(Math.max(0, from - pieceAt), Math.max(0, from + voxels.length - pieceAt));
        if (part.length > 0) voxels.set(part, Math.max(0, pieceAt - from));
        if (pieceAt + piece.length >= from + voxels.length) return voxels;
        const next = await pieces.next();
        if (next.done) throw corrupt(path, "it ends before its voxels do");
        [pieceAt, piece] = [pieceAt + piece.length, next.value];
        noteGarbage(piece.length);
      }
    },
  };
}
