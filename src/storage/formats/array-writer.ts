import { DATA_TYPES, swapBytes } from "../../base/data-type.js";
import { KIB } from "../../base/format.js";
import { cellBox, cellCounts, cellIndex } from "../../geometry/cells.js";
import { ONE, perAxis, product, type Vec3, withAxis } from "../../geometry/vector.js";
import { collectGarbage } from "../../runtime/garbage.js";
import { storedBytesOf } from "../array/stored-types.js";
import { fileKey, n5BlockHeader, padsBlocks, type TargetArray } from "../array/target-array.js";
import { BLANK, type Encoder, isBlank, type SlabWriter } from "../codecs/codec.js";
import { hasLatency } from "../io/stores.js";
import { createFile } from "../io/write.js";
import { joinLocation } from "../store/location.js";
import type { FileSummary, OutputFile } from "../store/store.js";
import { ShardIndex } from "../zarr/shard.js";

/** Writes one block in consecutive slabs. If all of it is skipped, it is not stored. */
export interface BlockWriter {
  /** Takes little-endian voxels, and may change them. */
  write(slab: Uint8Array): Promise<void>;
  /** Stands for `length` zero bytes. */
  skip(length: number): void;
  /** Whatever is still lacking is zeros. */
  end(): Promise<void>;
}

export interface WrittenArray extends TargetArray {
  /** If set, the array's chunks are single planes, and each block that the writer is given has this many. */
  readonly planesPerBlock?: number;
}

export interface Destination {
  readonly root: string;
  /** A new temporary name on the same file system. */
  temporary(): string;
  /** It is called for each file once that is in place. */
  onFile(key: string, summary: FileSummary): void;
}

interface OpenFile {
  readonly key: string;
  readonly file: OutputFile;
  readonly index?: ShardIndex;
  /** The number of blocks that the shard still lacks. */
  lacking: number;
}

/** An encoder may come back to this much at the start of its block: Blosc's offsets take up to 32 KiB. */
const HEAD_BYTES = 64 * KIB;

function isAllZero(bytes: Uint8Array): boolean {
  for (let at = 0; at < bytes.length; at += BLANK.length) {
    if (!isBlank(bytes.subarray(at, at + BLANK.length))) return false;
  }
  return true;
}

/** Hands each plane of a block that is not all zero to a writer of its own. */
function inPlanes(planeBytes: number, beginPlane: (plane: number) => BlockWriter): BlockWriter {
  let position = 0;
  let open: { plane: number; writer: BlockWriter; position: number } | undefined;
  return {
    skip(length: number): void {
      position += length;
    },
    async write(slab: Uint8Array): Promise<void> {
      for (let rest = slab; rest.length > 0; ) {
        const plane = Math.floor(position / planeBytes);
        const part = rest.subarray(0, (plane + 1) * planeBytes - position);
        if (!isAllZero(part)) {
          if (open?.plane !== plane) {
            await open?.writer.end();
            open = { plane, writer: beginPlane(plane), position: plane * planeBytes };
          }
          open.writer.skip(position - open.position);
          await open.writer.write(part);
          open.position = position + part.length;
        }
        position += part.length;
        rest = rest.subarray(part.length);
      }
    },
    end: async (): Promise<void> => open?.writer.end(),
  };
}

/** Streams blocks into the files of an array. It must be given every block of a shard that it starts. */
export class ArrayWriter {
  readonly #array: WrittenArray;
  readonly #blockSize: Vec3;
  readonly #encoder: Encoder;
  readonly #destination: Destination;
  readonly #open = new Map<string, OpenFile>();
  /** Settles once the files that are complete have all been confirmed and reported, in their order. */
  #reported: Promise<void> = Promise.resolve();
  #failure: { readonly error: unknown } | undefined;
  /** Only this file holds a descriptor, however many shards are under way. */
  #current: OpenFile | undefined;

  constructor(array: WrittenArray, encoder: Encoder, destination: Destination) {
    this.#array = array;
    this.#blockSize = withAxis(array.blockSize, 2, array.planesPerBlock ?? array.blockSize[2]);
    this.#encoder = encoder;
    this.#destination = destination;
  }

  /** The voxels that are stored for a block, padding included. */
  storedSize(block: Vec3): Vec3 {
    return padsBlocks(this.#array) ? this.#blockSize : cellBox(block, this.#blockSize, this.#array.size).size;
  }

  /** The part of that which a caller should write in one slab. Planes of padding are left to `end`. */
  slabSize(block: Vec3): Vec3 {
    return withAxis(this.storedSize(block), 2, cellBox(block, this.#blockSize, this.#array.size).size[2]);
  }

  begin(block: Vec3): BlockWriter {
    const { planesPerBlock, blockSize, dataType } = this.#array;
    if (!planesPerBlock) return this.#beginChunk(block, this.storedSize(block));
    return inPlanes(product(blockSize) * DATA_TYPES[dataType].bytes, (plane) =>
      this.#beginChunk(withAxis(block, 2, block[2] * planesPerBlock + plane), blockSize),
    );
  }

  #beginChunk(block: Vec3, size: Vec3): BlockWriter {
    const { format, dataType, bigEndian, shardBlocks = ONE } = this.#array;
    let started: { target: OpenFile; offset: number; encode: SlabWriter } | undefined;
    const totalBytes = product(size) * DATA_TYPES[dataType].bytes;
    let [skipped, given] = [0, 0];
    const put = async (slab: Uint8Array): Promise<void> => {
      await started?.encode(slab);
      await collectGarbage();
      await started?.target.file.drain({ position: started.offset, length: HEAD_BYTES });
    };
    const catchUp = async (): Promise<void> => {
      for (; skipped > 0; skipped -= Math.min(skipped, BLANK.length)) await put(BLANK.subarray(0, skipped));
    };
    return {
      skip(length: number): void {
        skipped += length;
        given += length;
      },
      write: async (slab: Uint8Array): Promise<void> => {
        if (!started) {
          const target = this.#fileOf(perAxis((axis) => Math.floor(block[axis] / shardBlocks[axis])));
          const offset = target.file.position;
          if (format === "n5") target.file.write(n5BlockHeader(size));
          started = { target, offset, encode: this.#encoder(totalBytes, target.file) };
        }
        await catchUp();
        if (bigEndian) swapBytes(slab, dataType);
        given += slab.length;
        await put(slab);
      },
      end: async (): Promise<void> => {
        if (!started) return;
        skipped += totalBytes - given;
        await catchUp();
        const { target, offset } = started;
        const position = cellIndex(
          perAxis((axis) => block[axis] % shardBlocks[axis]),
          shardBlocks,
        );
        target.index?.set(position, offset, target.file.position - offset);
        await (--target.lacking === 0 ? this.#commit(target) : target.file.drain());
      },
    };
  }

  /** Completes the shards, and resolves once every file is in place. */
  async finish(): Promise<void> {
    for (const target of this.#open.values()) await this.#commit(target);
    await this.#reported;
    if (this.#failure) throw this.#failure.error;
  }

  /** Gives up the files that are not complete. */
  async abandon(): Promise<void> {
    for (const { file } of this.#open.values()) await file.abandon();
    await this.#reported;
  }

  #fileOf(cell: Vec3): OpenFile {
    const { root, temporary } = this.#destination;
    const { shardBlocks, size, blockSize, dataType } = this.#array;
    const key = fileKey(this.#array, cell);
    const mostBytes = product(shardBlocks ?? ONE) * product(blockSize) * storedBytesOf(dataType);
    const target = this.#open.get(key) ?? {
      key,
      file: createFile(joinLocation(root, key), temporary(), { mostBytes }),
      index: shardBlocks && new ShardIndex(product(shardBlocks)),
      lacking: shardBlocks ? product(cellBox(cell, shardBlocks, cellCounts(size, blockSize)).size) : 1,
    };
    this.#open.set(key, target);
    if (target !== this.#current) this.#current?.file.close();
    this.#current = target;
    return target;
  }

  /** A bucket confirms a file while the caller goes on. */
  async #commit({ key, file, index }: OpenFile): Promise<void> {
    if (index) file.write(index.finish().subarray(0, this.#array.lacksIndexChecksum ? -4 : undefined));
    const { root, onFile } = this.#destination;
    const committed = file.commit().catch(async (error: unknown) => {
      this.#failure ??= { error };
      await file.abandon();
    });
    this.#open.delete(key);
    this.#reported = Promise.all([committed, this.#reported]).then(([summary]) => {
      if (summary) onFile(key, summary);
    });
    if (hasLatency(root)) await file.drain();
    else await this.#reported;
    if (this.#failure) throw this.#failure.error;
  }
}
