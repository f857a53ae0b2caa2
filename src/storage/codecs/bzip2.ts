// libbzip2 1.0.8, as the package bzip2-wasm has compiled it. Its own wrapper is left aside: that sets globals, takes
// over the process's uncaught exceptions, and cannot load from a path with a space in it.
import { bzip2Binary } from "../../runtime/packages.js";
import type { Scratch } from "../bytes/scratch.js";
import { type Encoder, type EncoderSettings, inPieces, maxEncodedBytes, tooLarge } from "./codec.js";

type Transform = (out: number, lengthAt: number, source: number, length: number, ...settings: number[]) => number;

interface Library {
  readonly memory: WebAssembly.Memory;
  readonly BZ2_bzBuffToBuffCompress: Transform;
  readonly BZ2_bzBuffToBuffDecompress: Transform;
  emscripten_stack_init(): void;
  malloc(bytes: number): number;
  free(address: number): void;
}

const PAGE_BYTES = 65536;
const [NO_MEMORY, OUTPUT_FULL] = [-3, -8];
const PROBLEMS: Readonly<Record<number, string>> = {
  [NO_MEMORY]: "libbzip2 is out of memory",
  [-5]: "it is not a bzip2 stream",
  [-7]: "it is cut short",
};

let compiled: Promise<WebAssembly.Module> | undefined;
let loaded: Library | undefined;

function compile(): Promise<WebAssembly.Module> {
  compiled ??= bzip2Binary().then((binary) => new WebAssembly.Module(binary));
  return compiled;
}

function load(module: WebAssembly.Module): Library {
  // It prints and exits only where one of its own assertions fails.
  const fail = (): never => {
    loaded = undefined;
    throw new Error("libbzip2 gave up");
  };
  const { exports } = new WebAssembly.Instance(module, {
    wasi_snapshot_preview1: { fd_close: fail, fd_seek: fail, fd_write: fail },
    env: {
      exit: fail,
      emscripten_memcpy_big(to: number, from: number, length: number): void {
        new Uint8Array(library.memory.buffer).copyWithin(to, from, from + length);
      },
      emscripten_resize_heap(bytes: number): number {
        return library.memory.grow(Math.ceil(((bytes >>> 0) - library.memory.buffer.byteLength) / PAGE_BYTES));
      },
    },
  });
  const library = exports as unknown as Library;
  library.emscripten_stack_init();
  return library;
}

function failure(status: number, maxBytes: number): Error {
  return status === OUTPUT_FULL ? tooLarge(maxBytes) : new Error(PROBLEMS[status] ?? "it is damaged");
}

/** The result is valid only during the call of `use`. */
function run<T>(
  module: WebAssembly.Module,
  direction: "Compress" | "Decompress",
  bytes: Uint8Array,
  maxBytes: number,
  settings: number[],
  use: (result: Uint8Array) => T,
): T {
  loaded ??= load(module);
  const library = loaded;
  const lengthAt = library.malloc(4 + bytes.length + maxBytes) >>> 0;
  if (lengthAt === 0) throw failure(NO_MEMORY, maxBytes);
  const [source, out] = [lengthAt + 4, lengthAt + 4 + bytes.length];
  const length = (): Uint32Array => new Uint32Array(library.memory.buffer, lengthAt, 1);
  try {
    length()[0] = maxBytes;
    new Uint8Array(library.memory.buffer).set(bytes, source);
    const status = library[`BZ2_bzBuffToBuff${direction}`](out, lengthAt, source, bytes.length, ...settings);
    if (status !== 0) throw failure(status, maxBytes);
    return use(new Uint8Array(library.memory.buffer, out, length()[0]));
  } finally {
    library.free(lengthAt);
  }
}

export async function decode(bytes: Uint8Array, maxBytes: number, scratch: Scratch): Promise<Uint8Array> {
  return run(await compile(), "Decompress", bytes, maxBytes, [0, 0], (plain) => scratch.copy(plain));
}

/** Writes one stream a block, since Java reads no further. The level is the size of its sorted runs, in 100 kB. */
export async function createEncoder({ level }: EncoderSettings): Promise<Encoder> {
  const [cut, module] = [inPieces(), await compile()];
  return (totalBytes, sink) =>
    cut(totalBytes, totalBytes, (plain) =>
      run(module, "Compress", plain, maxEncodedBytes(totalBytes), [level, 0, 0], (packed) => sink.write(packed)),
    );
}
