// Zarr 2 and 3 array metadata, as far as the direct read path needs it. zarrita keeps the codecs to itself.
import { FuseError } from "../../base/errors.js";
import { missingArray } from "../array/chunked-array.js";
import { type StoredType, storedTypeOf } from "../array/stored-types.js";
import { badField, field, type JsonObject, positiveIntegers, readJson } from "../io/json.js";
import { joinLocation } from "../store/location.js";
import { CRC32C, encodingOfV2, encodingOfV3, namesOf, type PlainEncoding } from "./encoding.js";

export interface Sharding {
  readonly chunksPerShard: readonly number[];
  readonly indexAtStart: boolean;
  readonly indexChecksum: boolean;
}

export interface ZarrMetadata {
  readonly file: string;
  readonly version: 2 | 3;
  readonly shape: readonly number[];
  /** In a sharded array, this is the shape of the inner chunks. */
  readonly chunkShape: readonly number[];
  readonly dataType: StoredType;
  readonly fillValue: number;
  readonly keyPrefix: string;
  readonly keySeparator: string;
  readonly sharding?: Sharding;
  /** The codecs of a chunk, as zarrita's registry names them. */
  readonly codecNames: readonly string[];
  /** The document of an array with the same chunks, each in a file of its own. */
  readonly unsharded: JsonObject;
  /** It is undefined if only zarrita can decode the chunks. */
  readonly encoding?: PlainEncoding;
}

const NUMPY_KINDS: Readonly<Record<string, string>> = { u: "uint", i: "int", f: "float", c: "complex" };

const SPECIAL_FILLS = new Map<unknown, number>([
  [null, 0],
  [undefined, 0],
  [false, 0],
  [true, 1],
  ["NaN", Number.NaN],
  ["Infinity", Infinity],
  ["-Infinity", -Infinity],
]);

function fillValueOf(file: string, value: unknown): number {
  if (typeof value === "string" && /^0x([\da-f]{8}){1,2}$/i.test(value)) {
    const bits = Buffer.from(value.slice(2), "hex");
    return bits.length === 4 ? bits.readFloatBE() : bits.readDoubleBE();
  }
  const fill = typeof value === "number" ? value : SPECIAL_FILLS.get(value);
  if (fill === undefined) throw badField(file, "fill_value", "a number", value);
  return fill;
}

function separatorOf(file: string, value: unknown): string {
  if (value !== "." && value !== "/") throw badField(file, "the chunk key separator", '"." or "/"', value);
  return value;
}

/** A boolean is a byte of 0 or 1. */
function typeNamed(file: string, name: unknown): StoredType {
  return storedTypeOf(file, name === "bool" ? "uint8" : name);
}

/** Converts NumPy's name of a type, such as `<u2`, to ours, such as uint16. */
function nameOfNumpyType(dtype: unknown): unknown {
  const [, kind, bytes] = /^[<>|=]?([uifcb])(\d+)$/.exec(String(dtype)) ?? [];
  return kind === "b" ? "bool" : kind ? `${NUMPY_KINDS[kind]}${8 * Number(bytes)}` : dtype;
}

export function unreadCodecs(file: string, problem: string, cause?: unknown): FuseError {
  const advice = "Save the data again with blosc, zstd, gzip or no compression.";
  return new FuseError("UNSUPPORTED", `${file}: cannot be decoded (${problem}). ${advice}`, cause);
}

function parseV2(file: string, json: JsonObject): ZarrMetadata {
  const shape = positiveIntegers(file, "shape", json.shape);
  const dataType = typeNamed(file, nameOfNumpyType(json.dtype));
  const filters: unknown[] = Array.isArray(json.filters) ? json.filters : [];
  const isRetyping = (step: unknown): boolean =>
    field(step, "id") === "delta" && (field(step, "astype") ?? field(step, "dtype")) !== field(step, "dtype");
  if (filters.some(isRetyping)) throw unreadCodecs(file, "delta into another type is not supported");
  return {
    file,
    version: 2,
    shape,
    chunkShape: positiveIntegers(file, "chunks", json.chunks, shape.length),
    dataType,
    fillValue: fillValueOf(file, json.fill_value),
    unsharded: json,
    keyPrefix: "",
    keySeparator: separatorOf(file, json.dimension_separator ?? "."),
    codecNames: [...filters, json.compressor].filter(Boolean).map((step) => `numcodecs.${field(step, "id")}`),
    encoding: encodingOfV2(json, shape.length),
  };
}

function parseSharding(
  file: string,
  json: JsonObject,
  settings: unknown,
  shardShape: readonly number[],
): Partial<ZarrMetadata> {
  const chunkShape = positiveIntegers(file, "the inner chunk_shape", field(settings, "chunk_shape"), shardShape.length);
  const chunksPerShard = shardShape.map((extent, i) => extent / chunkShape[i]);
  if (!chunksPerShard.every(Number.isInteger) || chunksPerShard.reduce((a, b) => a * b) > 2 ** 24) {
    throw badField(file, "the inner chunk_shape", "a divisor of the shard's, with at most 2^24 in one", chunkShape);
  }
  const index = encodingOfV3(field(settings, "index_codecs"), 0);
  const indexAtStart = field(settings, "index_location") === "start";
  if (index?.codec !== "raw" || index.bigEndian || (index.checksum ?? CRC32C) !== CRC32C) {
    throw badField(
      file,
      "index_codecs",
      "little-endian bytes, with or without crc32c",
      field(settings, "index_codecs"),
    );
  }
  const codecs = field(settings, "codecs");
  return {
    chunkShape,
    sharding: { chunksPerShard, indexAtStart, indexChecksum: index.checksum !== undefined },
    codecNames: namesOf(codecs),
    unsharded: { ...json, chunk_grid: { name: "regular", configuration: { chunk_shape: chunkShape } }, codecs },
    encoding: encodingOfV3(codecs, chunkShape.length),
  };
}

function parseV3(file: string, json: JsonObject): ZarrMetadata {
  const shape = positiveIntegers(file, "shape", json.shape);
  const dataType = typeNamed(file, json.data_type);
  const transformers = json.storage_transformers;
  if (namesOf(transformers).length > 0) throw badField(file, "storage_transformers", "empty", transformers);
  const gridShape = field(field(json.chunk_grid, "configuration"), "chunk_shape");
  const chunkShape = positiveIntegers(file, "chunk_shape", gridShape, shape.length);
  const keys = field(json.chunk_key_encoding, "name") ?? json.chunk_key_encoding;
  if (keys !== "default" && keys !== "v2") throw badField(file, "chunk_key_encoding", '"default" or "v2"', keys);
  const separator = field(field(json.chunk_key_encoding, "configuration"), "separator");
  const keySeparator = separatorOf(file, separator ?? (keys === "v2" ? "." : "/"));
  const { codecs } = json;
  if (!Array.isArray(codecs)) throw badField(file, "codecs", "a list", codecs);
  const isSharded = codecs.length === 1 && field(codecs[0], "name") === "sharding_indexed";
  if (!isSharded && codecs.some((codec) => field(codec, "name") === "sharding_indexed")) {
    throw unreadCodecs(file, `codecs around a shard (${namesOf(codecs).join(", ")}) are not supported`);
  }
  return {
    file,
    version: 3,
    shape,
    chunkShape,
    dataType,
    fillValue: fillValueOf(file, json.fill_value),
    keyPrefix: keys === "v2" ? "" : `c${keySeparator}`,
    keySeparator,
    codecNames: namesOf(codecs),
    unsharded: json,
    ...(isSharded
      ? parseSharding(file, json, field(codecs[0], "configuration"), chunkShape)
      : { encoding: encodingOfV3(codecs, shape.length) }),
  };
}

export async function readZarrMetadata(path: string): Promise<ZarrMetadata> {
  const [v2File, v3File] = [joinLocation(path, ".zarray"), joinLocation(path, "zarr.json")];
  const v3 = await readJson(v3File);
  if (v3?.node_type === "array") return parseV3(v3File, v3);
  const v2 = await readJson(v2File);
  if (v2) return parseV2(v2File, v2);
  throw missingArray(path);
}
