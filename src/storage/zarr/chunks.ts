// Finds the stored bytes of a Zarr chunk.

import type { Scratch } from "../bytes/scratch.js";
import { readAll } from "../io/read.js";
import { joinLocation } from "../store/location.js";
import type { ZarrMetadata } from "./metadata.js";
import { ShardReader } from "./shard.js";

export interface StoredChunk {
  readonly file: string;
  readonly bytes: Uint8Array;
}

export type StoredChunkReader = (coordinates: readonly number[], scratch: Scratch) => Promise<StoredChunk | undefined>;

/** Reads a chunk from a file of its own or from its shard. */
export function storedChunkReader(path: string, metadata: ZarrMetadata, maxBytes: number): StoredChunkReader {
  const { sharding, keyPrefix, keySeparator, mayBeNested } = metadata;
  if (sharding) {
    const shards = new ShardReader(sharding);
    return async (coordinates, scratch) => {
      const cell = coordinates.map((value, i) => Math.floor(value / sharding.chunksPerShard[i]));
      const file = joinLocation(path, keyPrefix + cell.join(keySeparator));
      const position = sharding.chunksPerShard.reduce((sum, count, i) => sum * count + (coordinates[i] % count), 0);
      const bytes = await shards.read(file, position, maxBytes, scratch);
      return bytes && { file, bytes };
    };
  }
  // Both kinds of key are tried until a chunk is found, because any one chunk may be absent.
  let separators = mayBeNested ? [keySeparator, "/"] : [keySeparator];
  return async (coordinates, scratch) => {
    for (const separator of separators) {
      const file = joinLocation(path, keyPrefix + coordinates.join(separator));
      const bytes = await readAll(file, maxBytes, scratch);
      if (!bytes) continue;
      separators = [separator];
      return { file, bytes };
    }
    return undefined;
  };
}
