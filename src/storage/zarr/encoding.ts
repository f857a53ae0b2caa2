// The codec chains of Zarr 2 and 3. zarrita is not used for them, because it ignores the settings of shuffle and delta,
// applies only one transposition, and checks no checksum.

import { asBuffer } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { formatList, MIB, quote } from "../../base/format.js";
import { unshuffle } from "../../kernels/bytes.js";
import { crc32 } from "../../runtime/bytes.js";
import { type StoredType, storedBytesOf, storedTypeOf } from "../array/stored-types.js";
import { adler32, crc32c, fletcher32 } from "../bytes/checksum.js";
import type { Scratch } from "../bytes/scratch.js";
import { maxEncodedBytes } from "../codecs/codec.js";
import { CODECS, type CodecName, decodeAtMost } from "../codecs/registry.js";
import { badField, field, type JsonObject } from "../io/json.js";
import { corrupt } from "../store/read-errors.js";
import { type NumberType, undoDelta } from "./delta.js";

export interface Checksum {
  readonly of: (bytes: Uint8Array) => number;
  readonly isAtStart: boolean;
}

/** One codec from bytes to bytes. */
interface Stage {
  readonly name: string;
  /** The most that it makes of `plainBytes`. */
  encodedBytes(plainBytes: number): number;
  /** The memory that decoding takes. */
  workBytes(plainBytes: number): number;
  /** Gives at most `maxBytes`. It throws an error that names the file if the bytes are damaged. */
  decode(file: string, bytes: Uint8Array, maxBytes: number, scratch: Scratch): Promise<Uint8Array> | Uint8Array;
  /** True if numerics 1 ignored a setting that it has. */
  readonly wasMisread?: boolean;
}

export interface Encoding {
  /** The dimensions as they are stored, slowest first. */
  readonly order: readonly number[];
  readonly bigEndian: boolean;
  /** They are in the order in which they were applied when writing. */
  readonly stages: readonly Stage[];
  /** True if numerics 1 decoded such chunks to other voxels. */
  readonly wasMisread: boolean;
}

/** A codec of either version, without the prefix that Zarr 3 gives to those of numcodecs. */
interface Step {
  readonly name: string;
  readonly settings: unknown;
}

const MAX_STEPS = 16;
export const CRC32C: Checksum = { of: crc32c, isAtStart: false };
const CHECKSUMS = new Map<unknown, Checksum>([
  ["crc32c", CRC32C],
  ["fletcher32", { of: fletcher32, isAtStart: false }],
  ["adler32", { of: (bytes) => adler32(bytes), isAtStart: true }],
  ["crc32", { of: (bytes) => crc32(bytes), isAtStart: true }],
]);
const COMPRESSORS = new Map<unknown, CodecName>([
  ["blosc", "blosc"],
  ["zstd", "zstd"],
  ["gzip", "gzip"],
  ["zlib", "gzip"],
  ["lz4", "zarr-lz4"],
  ["bz2", "bzip2"],
  ["lzma", "xz"],
]);
const NUMPY_KINDS: Readonly<Record<string, string>> = { u: "uint", i: "int", f: "float", c: "complex" };

/** Reads a type by NumPy's name, such as `<u2`, or by Zarr 3's. A boolean is a byte of 0 or 1. */
export function numberTypeOf(file: string, dtype: unknown): NumberType {
  const [, order, kind, bytes] = /^([<>|=]?)([uifcb])(\d+)$/.exec(String(dtype)) ?? [];
  const name = kind === "b" || dtype === "bool" ? "uint8" : kind ? `${NUMPY_KINDS[kind]}${8 * Number(bytes)}` : dtype;
  return { name: storedTypeOf(file, name), bigEndian: order === ">" };
}

export function unreadCodecs(file: string, problem: string): FuseError {
  const advice = "Save the data again with blosc, zstd, gzip or no compression.";
  return new FuseError("UNSUPPORTED", `${file}: cannot be decoded (${problem}). ${advice}`);
}

/** The bytes beside a checksum, which must be theirs. */
export function checkedPayload(path: string, bytes: Uint8Array, what: string, { of, isAtStart }: Checksum): Uint8Array {
  const payload = isAtStart ? bytes.subarray(4) : bytes.subarray(0, -4);
  if (bytes.length < 4 || of(payload) !== asBuffer(bytes).readUInt32LE(isAtStart ? 0 : payload.length)) {
    throw corrupt(path, `the checksum of ${what} is wrong`);
  }
  return payload;
}

function shuffleStage(file: string, settings: unknown, voxelBytes: number): Stage {
  const width = field(settings, "elementsize") ?? 4;
  if (typeof width !== "number" || !Number.isInteger(width) || width > 255)
    throw badField(file, "elementsize", "a whole number up to 255", width);
  return {
    name: "shuffle",
    wasMisread: width !== voxelBytes,
    encodedBytes: (plain) => plain,
    workBytes: (plain) => 3.5 * plain + MIB,
    decode: (_file, bytes, _maxBytes, scratch) => (width > 1 ? scratch.copy(unshuffle(bytes, width)) : bytes),
  };
}

function deltaStage(stored: NumberType, plain: NumberType, voxelBytes: number): Stage {
  const ratio = storedBytesOf(stored.name) / storedBytesOf(plain.name);
  return {
    name: "delta",
    wasMisread: ratio !== 1 || storedBytesOf(plain.name) !== voxelBytes,
    encodedBytes: (bytes) => Math.ceil(bytes * ratio),
    workBytes: (bytes) => bytes,
    decode(file, bytes, maxBytes, scratch) {
      if (bytes.length % storedBytesOf(stored.name) !== 0 || bytes.length / ratio > maxBytes) {
        throw corrupt(file, `it holds ${bytes.length} bytes of differences, which do not make a chunk`);
      }
      return undoDelta(bytes, stored, scratch.take(bytes.length / ratio), plain);
    },
  };
}

function deltaTypes(file: string, settings: unknown): [stored: NumberType, plain: NumberType] {
  const dtype = field(settings, "dtype");
  return [numberTypeOf(file, field(settings, "astype") ?? dtype), numberTypeOf(file, dtype)];
}

function stageOf(file: string, { name, settings }: Step, voxelBytes: number): Stage {
  const [checksum, codec] = [CHECKSUMS.get(name), COMPRESSORS.get(name)];
  if (name === "shuffle") return shuffleStage(file, settings, voxelBytes);
  if (name === "delta") return deltaStage(...deltaTypes(file, settings), voxelBytes);
  if (checksum) {
    const location = field(settings, "location");
    const own = location ? { ...checksum, isAtStart: location === "start" } : checksum;
    return {
      name,
      encodedBytes: (plain) => plain + 4,
      workBytes: () => 0,
      decode: (path, bytes) => checkedPayload(path, bytes, "a chunk", own),
    };
  }
  if (!codec) throw unreadCodecs(file, `the codec ${quote(name)} is not supported`);
  if (codec === "xz" && (field(settings, "format") ?? 1) !== 1)
    throw unreadCodecs(file, "lzma without the xz container is not supported");
  return {
    name,
    encodedBytes: maxEncodedBytes,
    workBytes: CODECS[codec].decodeBytes,
    decode: (path, bytes, maxBytes, scratch) => decodeAtMost(codec, path, bytes, maxBytes, scratch),
  };
}

/** Rounding off bits needs no undoing, so such steps are left out. */
function checkedSteps(file: string, steps: readonly Step[]): Step[] {
  if (steps.length > MAX_STEPS) throw unreadCodecs(file, `it has more than ${MAX_STEPS} codecs`);
  return steps.filter(({ name }) => name !== "bitround");
}

export function encodingOfV2(file: string, json: JsonObject, rank: number): Encoding {
  const stated: unknown[] = [json.filters ?? [], json.compressor ?? []].flat();
  const { name, bigEndian } = numberTypeOf(file, json.dtype);
  const steps = checkedSteps(
    file,
    stated.map((settings) => ({ name: String(field(settings, "id")), settings })),
  );
  const stages = steps.map((step) => stageOf(file, step, storedBytesOf(name)));
  const order = permutationOf(file, json.order ?? "C", rank);
  return { order, bigEndian, stages, wasMisread: stages.some(({ wasMisread }) => wasMisread) };
}

export function namesOf(codecs: unknown): string[] {
  return Array.isArray(codecs) ? codecs.map((codec) => String(field(codec, "name") ?? codec)) : [];
}

/** Zarr 2, and drafts of Zarr 3, name an order by its letter. */
function permutationOf(file: string, order: unknown, rank: number): number[] {
  const natural = Array.from({ length: rank }, (_, i) => i);
  if (order === "C" || order === "F") return order === "C" ? natural : natural.reverse();
  if (Array.isArray(order) && order.length === rank && natural.every((i) => order.includes(i))) return order;
  throw badField(file, "order", "C, F or a list with each dimension once", order);
}

export function encodingOfV3(file: string, codecs: unknown, rank: number, dataType: StoredType): Encoding {
  if (!Array.isArray(codecs)) throw badField(file, "codecs", "a list", codecs);
  const steps = checkedSteps(
    file,
    namesOf(codecs).map((name, i) => ({
      name: name.replace(/^numcodecs\./, ""),
      settings: field(codecs[i], "configuration"),
    })),
  );
  const serializer = steps.findIndex(({ name }) => name === "bytes" || name === "endian");
  if (serializer < 0) throw unreadCodecs(file, `the codecs ${formatList(namesOf(codecs))} are not supported`);
  const isBig = field(steps[serializer].settings, "endian") === "big";
  const voxelBytes = storedBytesOf(dataType);
  const [transpositions, stages]: [number[][], Stage[]] = [[], []];
  for (const { name, settings } of steps.slice(0, serializer)) {
    if (name === "transpose" && stages.length === 0)
      transpositions.push(permutationOf(file, field(settings, "order"), rank));
    else if (name === "delta") {
      // Here the filter works on values, and only the serializer gives them a byte order.
      const [stored, plain] = deltaTypes(file, settings).map((type) => ({ ...type, bigEndian: isBig }));
      stages.push(deltaStage(stored, plain, voxelBytes));
    } else
      throw unreadCodecs(
        file,
        `the codec ${quote(name)} is not supported${name === "transpose" ? " after delta" : ""}`,
      );
  }
  stages.push(...steps.slice(serializer + 1).map((step) => stageOf(file, step, voxelBytes)));
  const order = transpositions.reduce(
    (before, next) => next.map((axis) => before[axis]),
    permutationOf(file, "C", rank),
  );
  return {
    order,
    bigEndian: isBig,
    stages,
    wasMisread: transpositions.length > 1 || stages.some(({ wasMisread }) => wasMisread),
  };
}

/** Decodes the chunks of one array. */
export interface ChunkDecoder {
  readonly maxStoredBytes: number;
  readonly workBytes: number;
  decode(file: string, stored: Uint8Array, scratch: Scratch): Promise<Uint8Array>;
}

export function chunkDecoder({ stages }: Encoding, chunkBytes: number): ChunkDecoder {
  const sizes = [chunkBytes];
  for (const stage of stages) sizes.push(stage.encodedBytes(sizes[sizes.length - 1]));
  return {
    maxStoredBytes: Math.max(sizes[stages.length], maxEncodedBytes(chunkBytes)),
    workBytes: Math.max(chunkBytes, Math.ceil(stages.reduce((sum, stage, i) => sum + stage.workBytes(sizes[i]), 0))),
    async decode(file, stored, scratch) {
      let bytes = stored;
      for (let i = stages.length - 1; i >= 0; i--) bytes = await stages[i].decode(file, bytes, sizes[i], scratch);
      if (bytes.length !== chunkBytes)
        throw corrupt(file, `it holds ${bytes.length} bytes of voxels, not ${chunkBytes}`);
      return bytes;
    },
  };
}
