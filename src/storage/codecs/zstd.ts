// Three engines, fastest first: Node's own (22.15 and later), a native add-on, and WebAssembly where no binary fits.
// The last is two to three times slower, but it alone can stream, and can stop at a given size on Node 20.

import { pathToFileURL } from "node:url";
import zlib from "node:zlib";
import type { Zstd } from "@hpcc-js/wasm-zstd";
import { asBuffer } from "../../base/data-type.js";
import { codeOf } from "../../base/errors.js";
import { KIB, MIB } from "../../base/format.js";
import { noteGarbage } from "../../base/garbage.js";
import { packageFile, requirePackage } from "../../base/packages.js";
import { type Encoder, type EncoderSettings, tooLarge } from "./codec.js";
import { type Frame, splitFrames, withContentSize } from "./zstd-frames.js";
import { joined, standsAlone } from "./zstd-joining.js";

export interface ZstdEngine {
  compress(plain: Uint8Array, level: number): Uint8Array;
  /** Compresses into several frames that can be joined, if that is faster. */
  compressInParts?(plain: Uint8Array, level: number): Uint8Array[];
  /** Decodes one frame; undefined if this engine cannot promise to stop near `maxBytes`. */
  decompress(frame: Frame, maxBytes: number): Uint8Array | undefined;
}

interface ZlibWithZstd {
  zstdCompressSync?(plain: Uint8Array, options: object): Uint8Array;
  zstdDecompressSync?(frame: Uint8Array, options: object): Uint8Array;
}

interface Addon {
  Encoder: new (level: number) => { encodeSync(plain: Buffer): Buffer };
  Decoder: new () => { decodeSync(frame: Buffer): Buffer };
}

const ZSTD_C_COMPRESSION_LEVEL = 100;

export function builtInEngine(): ZstdEngine | undefined {
  const { zstdCompressSync, zstdDecompressSync } = zlib as ZlibWithZstd;
  if (!zstdCompressSync || !zstdDecompressSync) return undefined;
  return {
    compress(plain, level) {
      const chunkSize = plain.length + Math.ceil(plain.length / 128) + KIB;
      return zstdCompressSync(plain, { chunkSize, params: { [ZSTD_C_COMPRESSION_LEVEL]: level } });
    },
    decompress({ bytes }, maxBytes) {
      try {
        return zstdDecompressSync(bytes, { chunkSize: maxBytes + KIB, maxOutputLength: maxBytes + 1 });
      } catch (error) {
        throw codeOf(error) === "ERR_BUFFER_TOO_LARGE" ? tooLarge(maxBytes) : error;
      }
    },
  };
}

/** The window of levels 3 and 4. */
const WINDOW_BYTES = 2 * MIB;
const VARIED_BYTES = 128;

/** A place soon after `from` with no run of four equal bytes. A frame that began with one would lean on the one before. */
function variedFrom(plain: Uint8Array, from: number): number | undefined {
  let start = from;
  for (let at = from; at < from + 64 * KIB; at++) {
    if (at - start === VARIED_BYTES) return start;
    if (plain[at] === plain[at + 1] && plain[at] === plain[at + 2] && plain[at] === plain[at + 3]) start = at + 1;
  }
  return undefined;
}

export function addonEngine(): ZstdEngine | undefined {
  let addon: Addon;
  try {
    addon = requirePackage<Addon>("@toondepauw/node-zstd");
  } catch {
    return undefined;
  }
  const decoder = new addon.Decoder();
  const encoders: InstanceType<Addon["Encoder"]>[] = [];
  const compress = (plain: Uint8Array, level: number): Uint8Array => {
    encoders[level] ??= new addon.Encoder(level);
    return encoders[level].encodeSync(asBuffer(plain));
  };
  return {
    compress,
    // The add-on always streams, and past its first window the matcher of levels 3 and 4 is a third slower.
    compressInParts(plain, level) {
      const frames: Uint8Array[] = [];
      let end = plain.length;
      while ((level === 3 || level === 4) && end >= 1.25 * WINDOW_BYTES) {
        const start = variedFrom(plain, end - WINDOW_BYTES);
        const frame = start === undefined ? undefined : compress(plain.subarray(start, end), level);
        if (start === undefined || !frame || !standsAlone(frame, (trial) => decoder.decodeSync(trial))) break;
        frames.unshift(frame);
        end = start;
      }
      return [compress(plain.subarray(0, end), level), ...frames];
    },
    decompress: ({ bytes, maxPlainBytes }, maxBytes) =>
      maxPlainBytes <= 2 * maxBytes + MIB ? decoder.decodeSync(asBuffer(bytes)) : undefined,
  };
}

/** The package keeps one stream a module instance, so each purpose imports its own instance. */
async function loadWasm(purpose: "engine" | "slabs"): Promise<Zstd> {
  const url = pathToFileURL(packageFile("@hpcc-js/wasm-zstd"));
  const module = (await import(`${url}?${purpose}`)) as { Zstd: typeof Zstd };
  return module.Zstd.load();
}

export async function wasmEngine(): Promise<ZstdEngine> {
  const wasm = await loadWasm("engine");
  return {
    compress: (plain, level) => wasm.compress(plain, level),
    decompress({ bytes, maxPlainBytes }, maxBytes) {
      wasm.reset();
      const plain = wasm.decompressChunk(bytes, maxBytes + 1);
      if (plain.length === 0 && maxPlainBytes > 0) throw new Error("its zstd stream does not decode");
      return plain;
    },
  };
}

let engine: ZstdEngine | Promise<ZstdEngine> | undefined;

export async function fastestEngine(): Promise<ZstdEngine> {
  engine ??= builtInEngine() ?? addonEngine() ?? wasmEngine();
  return engine;
}

export async function decode(bytes: Uint8Array, maxBytes: number): Promise<Uint8Array> {
  const fastest = await fastestEngine();
  const parts: Uint8Array[] = [];
  let room = maxBytes;
  for (const frame of splitFrames(bytes)) {
    const plain = fastest.decompress(frame, room) ?? (await wasmEngine()).decompress(frame, room);
    if (!plain || plain.length > room) throw tooLarge(maxBytes);
    noteGarbage(plain.length);
    parts.push(plain);
    room -= plain.length;
  }
  return parts.length === 1 ? parts[0] : Buffer.concat(parts);
}

/** Writes one frame a block, also from slabs: tensorstore reads only the first frame of a chunk. */
export async function createEncoder({ level }: EncoderSettings): Promise<Encoder> {
  const fastest = await fastestEngine();
  return (totalBytes, sink, filledBytes = totalBytes) => {
    const start = sink.position;
    let done = 0;
    const emit = (packed: Uint8Array): void => {
      if (packed.length === 0) return;
      for (const piece of sink.position === start ? withContentSize(packed, totalBytes) : [packed]) sink.write(piece);
      noteGarbage(2 * packed.length);
    };
    return async (slab) => {
      if (done === totalBytes) return;
      if (done === 0 && slab.length >= filledBytes) {
        const frames = fastest.compressInParts?.(slab, level) ?? [fastest.compress(slab, level)];
        for (const piece of joined(frames, slab.length, totalBytes - slab.length)) sink.write(piece);
        noteGarbage(2 * (sink.position - start));
        done = totalBytes;
        return;
      }
      const stream = await loadWasm("slabs");
      if (done === 0) {
        stream.reset();
        stream.setCompressionLevel(level);
      }
      for (let at = 0; at < slab.length; at += 128 * KIB) emit(stream.compressChunk(slab.subarray(at, at + 128 * KIB)));
      done += slab.length;
      if (done === totalBytes) emit(stream.compressEnd());
    };
  };
}
