// The two ways to decode a Zarr chunk: directly for the common encodings, and through zarrita for all others.

import { FuseError, isOutOfMemory, messageOf } from "../../base/errors.js";
import { noteGarbage } from "../../base/garbage.js";
import { MAX_CHUNK_BYTES } from "../array/chunked-array.js";
import { storedBytesOf } from "../array/stored-types.js";
import { stridesInCOrder } from "../array/volume.js";
import type { Scratch } from "../bytes/scratch.js";
import { maxEncodedBytes } from "../codecs/codec.js";
import { decodeExactly } from "../codecs/registry.js";
import { splitFrames } from "../codecs/zstd-frames.js";
import { readAll } from "../io/read.js";
import { joinLocation, nameOf } from "../store/location.js";
import { corrupt } from "../store/read-errors.js";
import { CRC32C, checkedPayload, type PlainEncoding } from "./encoding.js";
import { unreadCodecs, type ZarrMetadata } from "./metadata.js";
import { ShardReader } from "./shard.js";

/** A whole chunk, padding included. `strides` are in voxels, one for each dimension. */
export interface ZarrChunk {
  readonly bytes: Uint8Array;
  readonly strides: readonly number[];
}

export type ZarrChunkReader = (coordinates: readonly number[], scratch: Scratch) => Promise<ZarrChunk | undefined>;

function stridesOf(shape: readonly number[], order: readonly number[] = [...shape.keys()]): number[] {
  const strides = stridesInCOrder(order.map((dimension) => shape[dimension]));
  return shape.map((_, dimension) => strides[order.indexOf(dimension)]);
}

export function chunkBytesOf({ chunkShape, dataType }: ZarrMetadata): number {
  return chunkShape.reduce((a, b) => a * b, storedBytesOf(dataType));
}

function fileOf(path: string, metadata: ZarrMetadata, coordinates: readonly number[]): string {
  const cell = coordinates.map((value, i) => Math.floor(value / (metadata.sharding?.chunksPerShard[i] ?? 1)));
  return joinLocation(path, metadata.keyPrefix + cell.join(metadata.keySeparator));
}

/** Reads the stored bytes of a chunk, from a file of its own or from its shard. */
function storedReader(
  { sharding }: ZarrMetadata,
  maxBytes: number,
): (file: string, coordinates: readonly number[], scratch: Scratch) => Promise<Uint8Array | undefined> {
  if (!sharding) return (file, _coordinates, scratch) => readAll(file, maxBytes, scratch);
  const shards = new ShardReader(sharding);
  return (file, coordinates, scratch) => {
    const position = sharding.chunksPerShard.reduce((sum, count, i) => sum * count + (coordinates[i] % count), 0);
    return shards.read(file, position, maxBytes, scratch);
  };
}

export function directReader(path: string, metadata: ZarrMetadata, encoding: PlainEncoding): ZarrChunkReader {
  const chunkBytes = chunkBytesOf(metadata);
  const strides = stridesOf(metadata.chunkShape, encoding.order);
  const readStored = storedReader(metadata, maxEncodedBytes(chunkBytes));
  return async (coordinates, scratch) => {
    const file = fileOf(path, metadata, coordinates);
    const stored = await readStored(file, coordinates, scratch);
    if (!stored) return undefined;
    const payload = encoding.checksum ? checkedPayload(file, stored, "a chunk", encoding.checksum) : stored;
    return { bytes: await decodeExactly(encoding.codec, file, payload, chunkBytes, scratch), strides };
  };
}

/** zarrita checks no checksum, and its zstd decoder never returns from a stream that is cut short. */
function checkFraming(file: string, stored: Uint8Array, codecNames: readonly string[]): void {
  const hasChecksum = codecNames.at(-1) === "crc32c";
  const payload = hasChecksum ? checkedPayload(file, stored, "a chunk", CRC32C) : stored;
  if (codecNames.at(hasChecksum ? -2 : -1)?.endsWith("zstd")) splitFrames(payload);
}

/** Delivers little-endian voxels. */
export async function zarritaReader(path: string, metadata: ZarrMetadata): Promise<ZarrChunkReader> {
  const zarr = await import("zarrita");
  const unsupported = (error: unknown): FuseError => unreadCodecs(metadata.file, messageOf(error), error);
  const open = metadata.version === 2 ? zarr.open.v2 : zarr.open.v3;
  // zarrita is shown a plain array and handed one chunk at a time: it reads only some kinds of shard.
  const document = Buffer.from(JSON.stringify(metadata.unsharded));
  const name = `/${nameOf(metadata.file)}`;
  const decode = async (file: string, stored: Uint8Array) => {
    checkFraming(file, stored, metadata.codecNames);
    // zarrita may swap bytes in place, and takes a whole buffer for the chunk.
    const copy = new Uint8Array(stored);
    const get = async (key: string) => (key === name ? document : key === "/.zattrs" ? undefined : copy);
    return (await open({ get }, { kind: "array" })).getChunk(metadata.shape.map(() => 0));
  };
  await open({ get: async (key: string) => (key === name ? document : undefined) }, { kind: "array" }).catch(
    (error: unknown) => {
      throw error instanceof FuseError ? error : unsupported(error);
    },
  );
  const unknown = metadata.codecNames.find((name) => !zarr.registry.has(name));
  if (unknown) throw unsupported(`the codec ${unknown} is not supported`);
  const chunkBytes = chunkBytesOf(metadata);
  const readStored = storedReader(metadata, MAX_CHUNK_BYTES);
  return async (coordinates, scratch) => {
    const file = fileOf(path, metadata, coordinates);
    const stored = await readStored(file, coordinates, scratch);
    if (!stored) return undefined;
    const chunk = await decode(file, stored).catch((error: unknown) => {
      if (error instanceof FuseError || isOutOfMemory(error)) throw error;
      throw corrupt(file, `it cannot be decoded (${messageOf((error as Error).cause ?? error)})`, error);
    });
    if (!ArrayBuffer.isView(chunk.data)) throw unsupported("its filters are not supported for this type");
    const { buffer, byteOffset, byteLength } = chunk.data;
    if (byteLength !== chunkBytes) throw corrupt(file, `it holds ${byteLength} bytes of voxels, not ${chunkBytes}`);
    noteGarbage(3 * chunkBytes);
    return { bytes: new Uint8Array(buffer, byteOffset, byteLength), strides: chunk.stride };
  };
}
