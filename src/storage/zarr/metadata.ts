// The metadata of a Zarr 2 or 3 array.

import { FuseError } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import { missingArray } from "../array/chunked-array.js";
import type { StoredType } from "../array/stored-types.js";
import { float16FromBits } from "../bytes/float16.js";
import { badField, field, isObject, type JsonObject, positiveIntegers, readJson } from "../io/json.js";
import { parseDecimal } from "../io/text.js";
import { joinLocation } from "../store/location.js";
import { type Encoding, encodingOfV2, encodingOfV3, namesOf, numberTypeOf, unreadCodecs } from "./encoding.js";

export interface Sharding {
  readonly chunksPerShard: readonly number[];
  readonly indexAtStart: boolean;
  readonly indexChecksum: boolean;
  readonly indexBigEndian: boolean;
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
  /** True if Zarr 2's metadata names no separator. Some writers then nest the chunks, as OME-Zarr asks, without a word. */
  readonly mayBeNested?: boolean;
  /** The document of an array with the same chunks, each in a file of its own. */
  readonly unsharded: JsonObject;
  readonly encoding: Encoding;
}

const V3_FIELDS =
  /^(zarr_format|node_type|shape|data_type|chunk_grid|chunk_key_encoding|fill_value|codecs|attributes|storage_transformers|dimension_names|consolidated_metadata)$/;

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
  if (typeof value === "string" && /^0x([\da-f]{4}|[\da-f]{8}|[\da-f]{16})$/i.test(value)) {
    const bits = Buffer.from(value.slice(2), "hex");
    if (bits.length === 2) return float16FromBits(bits.readUInt16BE());
    return bits.length === 4 ? bits.readFloatBE() : bits.readDoubleBE();
  }
  const fill = typeof value === "number" ? value : (SPECIAL_FILLS.get(value) ?? parseDecimal(String(value)));
  if (fill === undefined) throw badField(file, "fill_value", "a number", value);
  return fill;
}

function separatorOf(file: string, value: unknown): string {
  if (value !== "." && value !== "/") throw badField(file, "the chunk key separator", '"." or "/"', value);
  return value;
}

/** Refuses a Zarr 3 document with a field that readers must understand, as all must that do not say otherwise. */
export function refuseExtensions(file: string, json: JsonObject): void {
  const isRequired = (value: unknown): boolean => isObject(value) && value.must_understand !== false;
  const name = Object.keys(json).find((key) => !V3_FIELDS.test(key) && [json[key]].flat().some(isRequired));
  if (name === undefined) return;
  const problem = `it has the extension ${quote(name)}, which a reader must understand, and volfuse does not`;
  throw new FuseError("UNSUPPORTED", `${file}: ${problem}. Save the data again without it.`);
}

function parseV2(file: string, json: JsonObject): ZarrMetadata {
  const shape = positiveIntegers(file, "shape", json.shape);
  const dataType = numberTypeOf(file, json.dtype).name;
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
    mayBeNested: shape.length > 1 && !json.dimension_separator,
    encoding: encodingOfV2(file, json, shape.length),
  };
}

function parseSharding(
  file: string,
  json: JsonObject,
  settings: unknown,
  shardShape: readonly number[],
): Pick<ZarrMetadata, "chunkShape" | "sharding" | "unsharded"> {
  const chunkShape = positiveIntegers(file, "the inner chunk_shape", field(settings, "chunk_shape"), shardShape.length);
  const chunksPerShard = shardShape.map((extent, i) => extent / chunkShape[i]);
  if (!chunksPerShard.every(Number.isInteger) || chunksPerShard.reduce((a, b) => a * b) > 2 ** 24) {
    throw badField(file, "the inner chunk_shape", "a divisor of the shard's, with at most 2^24 in one", chunkShape);
  }
  const index = encodingOfV3(file, field(settings, "index_codecs"), 0, "uint64");
  const indexStages = index.stages.map(({ name }) => name).join();
  const indexAtStart = field(settings, "index_location") === "start";
  if (indexStages !== "" && indexStages !== "crc32c") {
    throw badField(file, "index_codecs", "bytes, with or without crc32c", field(settings, "index_codecs"));
  }
  const codecs = field(settings, "codecs");
  return {
    chunkShape,
    sharding: { chunksPerShard, indexAtStart, indexChecksum: indexStages !== "", indexBigEndian: index.bigEndian },
    unsharded: { ...json, chunk_grid: { name: "regular", configuration: { chunk_shape: chunkShape } }, codecs },
  };
}

function parseV3(file: string, json: JsonObject): ZarrMetadata {
  const shape = positiveIntegers(file, "shape", json.shape);
  const dataType = numberTypeOf(file, json.data_type).name;
  refuseExtensions(file, json);
  const grid = field(json.chunk_grid, "name") ?? "regular";
  if (grid !== "regular") {
    throw new FuseError(
      "UNSUPPORTED",
      `${file}: its ${quote(grid)} chunk grid is not supported. Save the data again in chunks of one size.`,
    );
  }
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
  const chunks = isSharded
    ? parseSharding(file, json, field(codecs[0], "configuration"), chunkShape)
    : { chunkShape, unsharded: json };
  return {
    ...chunks,
    file,
    version: 3,
    shape,
    dataType,
    fillValue: fillValueOf(file, json.fill_value),
    keyPrefix: keys === "v2" ? "" : `c${keySeparator}`,
    keySeparator,
    encoding: encodingOfV3(file, chunks.unsharded.codecs, shape.length, dataType),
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
