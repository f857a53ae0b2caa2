// Zstandard's blocks, decoded and encoded by the kernels. storage/codecs/zstd.ts says why, and handles the frames.

import { KIB, MIB } from "../base/format.js";
import { shuffle, workspaceFor } from "./bytes.js";
import { isInKernels, type Kernels, kernels } from "./module.js";

export const ZSTD_BLOCK_BYTES = 128 * KIB;
/** How far back the encoder's matches reach. It must equal the constant in assembly/zstd-history.ts. */
export const ZSTD_WINDOW_BYTES = 2 * MIB;
/** What assembly/zstd-decode.ts returns for a block that has no room. */
const TOO_LONG = -2;

/** Decodes the blocks of one frame. Each method returns a block's bytes, which are valid until the next call. */
export class ZstdBlockDecoder {
  readonly #kernels: Kernels;
  readonly #start: number;
  readonly #limit: number;
  readonly #keptBytes: number;
  /** The end of what has been decoded, and of what has been added to the checksum if there is one. */
  #end: number;
  #hashed: number | undefined;

  /** It keeps the last `windowBytes` of a frame of at most `maxBytes`. */
  constructor(windowBytes: number, maxBytes: number, hasChecksum: boolean) {
    this.#keptBytes = Math.max(windowBytes, MIB);
    const workspace = workspaceFor(Math.min(maxBytes, 2 * this.#keptBytes) + ZSTD_BLOCK_BYTES);
    this.#kernels = workspace.kernels;
    this.#start = this.#end = workspace.out;
    this.#limit = this.#start + 2 * this.#keptBytes;
    this.#hashed = hasChecksum ? this.#start : undefined;
    this.#kernels.call.startZstdDecoding();
    this.#kernels.call.startXxHash();
  }

  stored(bytes: Uint8Array): Uint8Array {
    this.#kernels.heap.set(bytes, this.#next());
    return this.#take(bytes.length);
  }

  run(value: number, length: number): Uint8Array {
    this.#kernels.bytes(this.#next(), length).fill(value);
    return this.#take(length);
  }

  /** Returns undefined if the block holds more than `roomBytes`. */
  compressed(bytes: Uint8Array, roomBytes: number): Uint8Array | undefined {
    const { call, heap } = this.#kernels;
    heap.set(bytes, call.zstdBlockInput());
    const length = call.decodeZstdBlock(bytes.length, this.#start, this.#next(), roomBytes);
    if (length === TOO_LONG) return undefined;
    if (length < 0) throw new Error("its zstd stream does not decode");
    return this.#take(length);
  }

  /** The checksum of the frame's `totalBytes`. */
  checksum(totalBytes: number): number {
    return this.#kernels.call.finishXxHash(this.#hashed ?? this.#end, this.#end, totalBytes) >>> 0;
  }

  /** Where the next block goes. A full buffer keeps only the window. */
  #next(): number {
    if (this.#end <= this.#limit) return this.#end;
    const dropped = this.#end - this.#keptBytes - this.#start;
    this.#kernels.heap.copyWithin(this.#start, this.#start + dropped, this.#end);
    if (this.#hashed !== undefined) this.#hashed -= dropped;
    this.#end -= dropped;
    return this.#end;
  }

  #take(length: number): Uint8Array {
    this.#end += length;
    if (this.#hashed !== undefined) this.#hashed = this.#kernels.call.addToXxHash(this.#hashed, this.#end) >>> 0;
    return this.#kernels.bytes(this.#end - length, length);
  }
}

/** Starts a frame. A thread encodes one at a time. */
export function startZstdFrame(level: number): void {
  kernels().call.startZstdEncoding(level);
}

/**
 * Encodes the frame's next bytes, at most a mebibyte, after shuffling them as elements of `width` bytes. Each block is
 * passed to `use`, and is valid until that returns.
 */
export function encodeZstdBlocks(
  bytes: Uint8Array,
  { width = 1, endsFrame }: { readonly width?: number; readonly endsFrame: boolean },
  use: (block: Uint8Array) => void,
): void {
  const { call, heap } = kernels();
  const input = call.zstdEncoderInput(bytes.length);
  const count = bytes.length / width;
  if (width > 1 && Number.isInteger(count) && isInKernels(bytes)) call.shuffle(bytes.byteOffset, count, width, input);
  else heap.set(shuffle(bytes, width), input);
  // The bytes of one rank have their own statistics, and so get blocks of their own.
  const blockBytes = Math.min(ZSTD_BLOCK_BYTES, count >= 4 * KIB ? Math.ceil(count) : bytes.length);
  for (let left = bytes.length; left > 0; left -= blockBytes) {
    const length = call.encodeZstdBlock(Math.min(left, blockBytes), endsFrame && left <= blockBytes);
    use(kernels().bytes(call.zstdBlockOutput(), length));
  }
}
