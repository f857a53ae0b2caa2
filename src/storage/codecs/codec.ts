import type { Scratch } from "../bytes/scratch.js";
import type { Sink } from "../bytes/sink.js";

/**
 * Decodes at most `maxBytes`, and throws an Error that says what is wrong if there is more or the stream is damaged.
 * The caller adds the file's name, and checks that nothing is lacking.
 */
export type Decoder = (bytes: Uint8Array, maxBytes: number, scratch: Scratch) => Promise<Uint8Array>;

/** Takes one block in consecutive slabs of whole voxels, and completes it with the last one. */
export type SlabWriter = (slab: Uint8Array) => void | Promise<void>;

/** Starts a block of `totalBytes`. A thread encodes one block at a time. */
export type Encoder = (totalBytes: number, sink: Sink) => SlabWriter;

/** The zstd levels up to this one are written by the kernels, 2 and 3 alike. */
export const HIGHEST_OWN_ZSTD_LEVEL = 3;

/** As N5 and Zarr 2 state them. `shuffle` is 0 for none, 1 for bytes, 2 for bits, and −1 for whichever fits. */
export interface BloscSettings {
  readonly cname: string;
  readonly shuffle: number;
}

export interface EncoderSettings {
  readonly level: number;
  readonly voxelBytes: number;
  /** The default is zstd with byte shuffle. */
  readonly blosc?: BloscSettings;
}

export interface Codec {
  readonly decode: Decoder;
  createEncoder(settings: EncoderSettings): Promise<Encoder>;
}

type PieceUser = (piece: Uint8Array, isLast: boolean) => void;

/** Recuts the slabs of one block after another into pieces of a fixed size, copying only those that span slabs. */
export function inPieces(): (totalBytes: number, pieceBytes: number, use: PieceUser) => SlabWriter {
  let pending = new Uint8Array(0);
  return (totalBytes, pieceBytes, use) => {
    let [done, held] = [0, 0];
    return (slab) => {
      for (let at = 0; at < slab.length; ) {
        const wanted = Math.min(pieceBytes, totalBytes - done);
        const part = slab.subarray(at, at + wanted - held);
        at += part.length;
        if (part.length < wanted) {
          if (pending.length < pieceBytes) pending = new Uint8Array(pieceBytes);
          pending.set(part, held);
        }
        held = (held + part.length) % wanted;
        if (held > 0) continue;
        done += wanted;
        use(part.length < wanted ? pending.subarray(0, wanted) : part, done === totalBytes);
      }
    };
  };
}

export function tooLarge(maxBytes: number): Error {
  return new Error(`it inflates past its stated size of ${maxBytes} bytes`);
}

/** Zeros, for comparing with and for writing. */
export const BLANK = Buffer.alloc(256 * 1024);

/** Whether at most `BLANK.length` bytes are all 0. */
export function isBlank(bytes: Uint8Array): boolean {
  return bytes.buffer === BLANK.buffer || BLANK.compare(bytes, 0, bytes.length, 0, bytes.length) === 0;
}

/** The most that any codec makes of `plainBytes`; a longer file cannot be that chunk. */
export function maxEncodedBytes(plainBytes: number): number {
  return Math.ceil(plainBytes * 1.125) + 4096;
}
