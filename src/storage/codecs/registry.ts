import { isOutOfMemory, messageOf } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import type { Scratch } from "../bytes/scratch.js";
import { corrupt } from "../store/read-errors.js";
import { type BloscSettings, type Codec, HIGHEST_OWN_ZSTD_LEVEL } from "./codec.js";

/** The codecs that `--compression` offers. */
export const CODEC_NAMES = ["blosc", "zstd", "gzip", "raw"] as const;
/** The others are for what other programs wrote or ask for. `lz4` is N5's, which differs from Zarr's. */
export type CodecName = (typeof CODEC_NAMES)[number] | "lz4" | "zarr-lz4" | "xz" | "bzip2";

export interface Compression {
  readonly name: CodecName;
  readonly level: number;
  /** If set, gzip's stream is written in zlib's frame instead of its own. */
  readonly useZlib?: boolean;
  readonly blosc?: BloscSettings;
  /** If set, the blocks are raw until their colours are joined, and are then packed as JPEG. */
  readonly jpegQuality?: number;
}

interface CodecInfo {
  load(): Promise<Codec>;
  readonly levels: { readonly least: number; readonly usual: number; readonly most: number };
  /** The memory of decoding a chunk: its file, the result, and what the codec needs for itself. */
  decodeBytes(plainBytes: number): number;
  /** The memory of encoding a block in slabs of `plainBytes`, besides the input. */
  encodeBytes(plainBytes: number, level: number, blockBytes: number): number;
}

/** The memory of libzstd's streaming compressor from level 4 on: its window and tables, in MiB and rounded up. */
const LIBZSTD_MIB = [6, 7, 7, 10, 10, 17, 29, 29, 50, 50, 56, 72, 72, 72, 72, 96, 200, 400, 800];
/** The memory of libzstd's code and heap in WebAssembly. */
const LIBZSTD_BYTES = 16 * MIB;

/** The kernels keep the last `historyBytes` of a frame, beside their tables. */
function zstdEncodeBytes(level: number, historyBytes: number): number {
  if (level <= HIGHEST_OWN_ZSTD_LEVEL) return historyBytes + 3 * MIB;
  return LIBZSTD_BYTES + LIBZSTD_MIB[level - HIGHEST_OWN_ZSTD_LEVEL - 1] * MIB;
}

export const CODECS: Readonly<Record<CodecName, CodecInfo>> = {
  blosc: {
    load: () => import("./blosc.js"),
    levels: { least: 0, usual: 1, most: 9 },
    decodeBytes: (plain) => 2 * plain + 3 * MIB,
    encodeBytes: (_plain, level) => zstdEncodeBytes(2 * level - 1, MIB),
  },
  zstd: {
    load: () => import("./zstd.js"),
    levels: { least: 1, usual: 3, most: 22 },
    // The kernels hold a frame's window, which may be all of it.
    decodeBytes: (plain) => 3 * plain + MIB,
    encodeBytes: (_plain, level, block) => zstdEncodeBytes(level, Math.min(block, 4 * MIB)),
  },
  gzip: {
    load: () => import("./deflate.js"),
    levels: { least: 0, usual: 1, most: 9 },
    decodeBytes: (plain) => 2 * plain,
    encodeBytes: (plain) => plain + MIB,
  },
  raw: {
    load: () => import("./raw.js"),
    levels: { least: 0, usual: 0, most: 0 },
    decodeBytes: (plain) => plain,
    encodeBytes: () => 0,
  },
  lz4: {
    load: async () => (await import("./lz4.js")).n5Lz4,
    levels: { least: 0, usual: 0, most: 0 },
    decodeBytes: (plain) => 2 * plain + 3 * MIB,
    encodeBytes: () => MIB,
  },
  // These three take a block whole, and WebAssembly holds a copy of it and of the result.
  "zarr-lz4": {
    load: async () => (await import("./lz4.js")).zarrLz4,
    levels: { least: 0, usual: 0, most: 0 },
    decodeBytes: (plain) => 4 * plain + MIB,
    encodeBytes: (_plain, _level, block) => 3 * block + MIB,
  },
  bzip2: {
    load: () => import("./bzip2.js"),
    levels: { least: 1, usual: 9, most: 9 },
    decodeBytes: (plain) => 4 * plain + 6 * MIB,
    encodeBytes: (_plain, level, block) => 3 * block + (2 + level) * MIB,
  },
  xz: {
    load: () => import("./xz.js"),
    levels: { least: 0, usual: 6, most: 9 },
    decodeBytes: (plain) => 3 * plain + 6 * MIB,
    encodeBytes: (_plain, _level, block) => block + 6 * MIB,
  },
};

const loaded: Partial<Record<CodecName, Promise<Codec>>> = {};

export function loadCodec(name: CodecName): Promise<Codec> {
  loaded[name] ??= CODECS[name].load();
  return loaded[name];
}

/** Decodes at most `maxBytes` from the contents of the file `path`. */
export async function decodeAtMost(
  name: CodecName,
  path: string,
  bytes: Uint8Array,
  maxBytes: number,
  scratch: Scratch,
): Promise<Uint8Array> {
  const { decode } = await loadCodec(name);
  try {
    return await decode(bytes, maxBytes, scratch);
  } catch (error) {
    if (isOutOfMemory(error)) throw error;
    throw corrupt(path, `its ${name} data cannot be decoded (${messageOf(error)})`, error);
  }
}

/** Decodes exactly `plainBytes` from the contents of the file `path`. */
export async function decodeExactly(
  name: CodecName,
  path: string,
  bytes: Uint8Array,
  plainBytes: number,
  scratch: Scratch,
): Promise<Uint8Array> {
  const plain = await decodeAtMost(name, path, bytes, plainBytes, scratch);
  if (plain.length !== plainBytes) throw corrupt(path, `it holds ${plain.length} bytes of voxels, not ${plainBytes}`);
  return plain;
}
