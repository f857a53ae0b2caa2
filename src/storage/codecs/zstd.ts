// Zstandard is decoded, and up to level 3 encoded, by our own kernels. They are the one engine on every Node and in a
// browser, they write into buffers that are reused, and they do not search camera noise for matches. The packages
// at hand do none of that; docs/performance.md compares the speeds. Higher levels go to libzstd in WebAssembly.

import type { Zstd } from "@hpcc-js/wasm-zstd";
import { encodeZstdBlocks, startZstdFrame, ZSTD_BLOCK_BYTES } from "../../kernels/zstd.js";
import { noteGarbage } from "../../runtime/garbage.js";
import { importNodePackage } from "../../runtime/packages.js";
import type { Scratch } from "../bytes/scratch.js";
import { type Encoder, type EncoderSettings, HIGHEST_OWN_ZSTD_LEVEL, inPieces } from "./codec.js";
import { outputBuffer } from "./output-buffer.js";
import { decodeFrames, frameHeader, withContentSize } from "./zstd-frames.js";

export async function decode(bytes: Uint8Array, maxBytes: number, scratch: Scratch): Promise<Uint8Array> {
  return decodeFrames(bytes, scratch.take(maxBytes));
}

export async function loadLibzstd(): Promise<Zstd> {
  return (await importNodePackage<{ Zstd: typeof Zstd }>("@hpcc-js/wasm-zstd")).Zstd.load();
}

async function libzstdEncoder(level: number): Promise<Encoder> {
  const [library, cut] = [await loadLibzstd(), inPieces()];
  return (totalBytes, sink) => {
    const start = sink.position;
    const emit = (packed: Uint8Array): void => {
      if (packed.length === 0) return;
      for (const piece of sink.position === start ? withContentSize(packed, totalBytes) : [packed]) sink.write(piece);
      noteGarbage(2 * packed.length);
    };
    library.reset();
    library.setCompressionLevel(level);
    return cut(totalBytes, ZSTD_BLOCK_BYTES, (piece, isLast) => {
      emit(library.compressChunk(piece));
      if (isLast) emit(library.compressEnd());
    });
  };
}

/** Writes one frame a block, also from slabs: tensorstore reads only the first frame of a chunk. */
export async function createEncoder({ level }: EncoderSettings): Promise<Encoder> {
  if (level > HIGHEST_OWN_ZSTD_LEVEL) return libzstdEncoder(level);
  const [cut, output] = [inPieces(), outputBuffer()];
  return (totalBytes, sink) => {
    startZstdFrame(level);
    output.length = 0;
    output.append(frameHeader(totalBytes));
    return cut(totalBytes, ZSTD_BLOCK_BYTES, (piece, endsFrame) => {
      encodeZstdBlocks(piece, { endsFrame }, output.append);
      output.flush(sink, endsFrame);
    });
  };
}
