// Fills the empty volumes of a local HDF5 file without rewriting it. Chunks and their index are appended, and only
// once they are on the disk does each volume get the address of its index. So after a kill it is empty or complete.

import { closeSync, fstatSync, fsyncSync, ftruncateSync, openSync, readSync } from "node:fs";
import { MIB } from "../../../base/format.js";
import { joined, u8, u64 } from "../../bytes/fields.js";
import type { Sink } from "../../bytes/sink.js";
import { writeFully, writing } from "../../local/files.js";
import type { StoredChunks } from "../../zarr/stored-chunks.js";
import { NOWHERE } from "./b-tree.js";
import { copyShards } from "./copy.js";
import { ChunkIndexWriter, SUPERBLOCK_START } from "./file.js";

/** Where a version 0 superblock with addresses of 8 bytes states the end of the file. */
const END_FIELD = 40;
const HEADER_BYTES = 16;
const LAYOUT_MESSAGE = 8;

export interface EmptyVolume {
  /** The address of the dataset's object header. */
  readonly address: number;
  readonly chunks: StoredChunks;
}

function bytesAt(descriptor: number, position: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);
  readSync(descriptor, bytes, 0, length, position);
  return bytes;
}

/** Where a header of ours states the address of its chunk index, if that is still empty. */
function emptyIndexField(descriptor: number, address: number): number | undefined {
  const header = bytesAt(descriptor, address, HEADER_BYTES);
  const body = bytesAt(descriptor, address + HEADER_BYTES, header[0] === 1 ? Math.min(MIB, header.readUInt32LE(8)) : 0);
  const empty = joined(u8(3, 2, 4), u64(NOWHERE));
  for (let at = 0; at + 8 <= body.length; at += 8 + body.readUInt16LE(at + 2)) {
    const isEmptyLayout =
      body.readUInt16LE(at) === LAYOUT_MESSAGE && body.subarray(at + 8, at + 8 + empty.length).equals(empty);
    if (isEmptyLayout) return address + HEADER_BYTES + at + 11;
  }
  return undefined;
}

function appendingSink(path: string, descriptor: number): Sink {
  const sink = {
    position: fstatSync(descriptor).size,
    patch: (position: number, bytes: Uint8Array): void => writing(path, () => writeFully(descriptor, bytes, position)),
    skip(length: number): void {
      sink.position += length;
    },
    write(bytes: Uint8Array): void {
      sink.patch(sink.position, bytes);
      sink.skip(bytes.length);
    },
  };
  return sink;
}

/**
 * Each dataset must have the layout of its chunks. Returns false, and changes nothing, unless all are empty and the file
 * is as our writer makes it.
 */
export async function fillEmptyVolumes(
  path: string,
  volumes: readonly EmptyVolume[],
  signal?: AbortSignal,
): Promise<boolean> {
  const descriptor = writing(path, () => openSync(path, "r+"));
  try {
    const fields = volumes.flatMap(({ address }) => emptyIndexField(descriptor, address) ?? []);
    // A file that has a second name would change under that name too.
    const isOurs =
      bytesAt(descriptor, 0, SUPERBLOCK_START.length).equals(SUPERBLOCK_START) && fstatSync(descriptor).nlink === 1;
    if (!isOurs || fields.length < volumes.length) return false;
    const file = appendingSink(path, descriptor);
    const start = file.position;
    const indexes: number[] = [];
    try {
      for (const { chunks } of volumes) {
        const index = new ChunkIndexWriter(file, chunks.array.blockSize);
        await copyShards({ file, signal }, chunks, index);
        indexes.push(index.finish());
      }
    } catch (error) {
      writing(path, () => ftruncateSync(descriptor, start));
      throw error;
    }
    writing(path, () => ftruncateSync(descriptor, file.position));
    file.patch(END_FIELD, u64(file.position));
    writing(path, () => fsyncSync(descriptor));
    for (const [i, index] of indexes.entries()) file.patch(fields[i], u64(index));
    writing(path, () => fsyncSync(descriptor));
    return true;
  } finally {
    closeSync(descriptor);
  }
}
