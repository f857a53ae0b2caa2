// Byte kernels for the codecs. A result is valid until the next call.
import { KIB, MIB } from "../base/format.js";
import { Kernels } from "./module.js";

/**
 * The most bytes that these kernels take or give without growing. Only the memory that they touch becomes resident.
 */
export const MAX_RUN_BYTES = 16 * MIB;

interface Workspace {
  readonly kernels: Kernels;
  readonly source: number;
  readonly out: number;
  readonly capacity: number;
}

// These kernels have their own instance, which never grows, because their input may be a view of the other instance's
// memory.
let workspace: Workspace | undefined;

export function workspaceFor(bytes: number): Workspace {
  if (!workspace || workspace.capacity < bytes) {
    const [kernels, capacity] = [
      new Kernels(),
      Math.max(MAX_RUN_BYTES, Math.min(Math.ceil(1.25 * bytes), bytes + 16 * MIB)),
    ];
    workspace = { kernels, source: kernels.allocate(capacity), out: kernels.allocate(capacity), capacity };
  }
  return workspace;
}

function load(bytes: Uint8Array, outBytes = 0): Workspace {
  const loaded = workspaceFor(Math.max(bytes.length, outBytes));
  loaded.kernels.heap.set(bytes, loaded.source);
  return loaded;
}

function permute(kernel: "shuffle" | "unshuffle", bytes: Uint8Array, width: number): Uint8Array {
  if (width === 1) return bytes;
  const { kernels, source, out } = load(bytes);
  const count = Math.floor(bytes.length / width);
  kernels.call[kernel](source, count, width, out);
  kernels.heap.copyWithin(out + count * width, source + count * width, source + bytes.length);
  return kernels.bytes(out, bytes.length);
}

/** Groups the bytes of elements of `width` bytes by their rank. */
export function shuffle(bytes: Uint8Array, width: number): Uint8Array {
  return permute("shuffle", bytes, width);
}

/** The inverse of `shuffle`. */
export function unshuffle(bytes: Uint8Array, width: number): Uint8Array {
  return permute("unshuffle", bytes, width);
}

/** Groups the bits of elements by their rank, or undoes that. Blosc does so only to whole eights of them. */
export function shuffleBits(bytes: Uint8Array, width: number, undo: boolean): Uint8Array {
  const count = Math.floor(bytes.length / width);
  if (count % 8 !== 0) return bytes;
  const { kernels, source, out } = load(bytes);
  kernels.call.shuffleBits(source, count, width, out, undo);
  kernels.heap.copyWithin(out + count * width, source + count * width, source + bytes.length);
  return kernels.bytes(out, bytes.length);
}

/** Rearranges rows into strips: the first `stripBytes` of every row, then the next, and so on. */
export function cutIntoStrips(bytes: Uint8Array, rowBytes: number, stripBytes: number): Uint8Array {
  const { kernels, source, out } = workspaceFor(bytes.length);
  const rows = bytes.length / rowBytes;
  // A few rows at a time stay in the processor's cache.
  const step = Math.ceil((128 * KIB) / rowBytes);
  for (let row = 0; row < rows; row += step) {
    kernels.heap.set(bytes.subarray(row * rowBytes, (row + step) * rowBytes), source);
    kernels.call.cutIntoStrips(source, rowBytes, stripBytes, row, Math.min(step, rows - row), rows, out);
  }
  return kernels.bytes(out, bytes.length);
}

const DECODERS = { LZ4: "decodeLz4", BloscLZ: "decodeBloscLz", Snappy: "decodeSnappy" } as const;

/** Decodes one block of at most `maxBytes`. */
export function decodeLz(format: keyof typeof DECODERS, bytes: Uint8Array, maxBytes: number): Uint8Array {
  const { kernels, source, out } = load(bytes, maxBytes);
  const length = kernels.call[DECODERS[format]](source, bytes.length, out, maxBytes);
  if (length < 0) throw new Error(`its ${format} stream does not decode`);
  return kernels.bytes(out, length);
}

export function encodeLz(format: "LZ4" | "BloscLZ", bytes: Uint8Array): Uint8Array {
  const { kernels, source, out } = load(bytes, Math.ceil(1.25 * bytes.length) + 16);
  return kernels.bytes(out, kernels.call.encodeLz(source, bytes.length, out, format === "BloscLZ"));
}
