// The codec chains that take the direct path: any order of axes, then at most one compressor and one checksum.
import { crc32 } from "node:zlib";
import { asBuffer } from "../../base/data-type.js";
import { adler32, crc32c, fletcher32 } from "../bytes/checksum.js";
import type { CodecName } from "../codecs/registry.js";
import { field, type JsonObject } from "../io/json.js";
import { corrupt } from "../store/read-errors.js";

export interface Checksum {
  readonly of: (bytes: Uint8Array) => number;
  readonly isAtStart: boolean;
}

export interface PlainEncoding {
  /** The dimensions as they are stored, slowest first; by default as the array has them. */
  readonly order?: readonly number[];
  readonly bigEndian: boolean;
  readonly codec: CodecName;
  readonly checksum?: Checksum;
}

/** A codec of either version, without the prefix that Zarr 3 gives to those of numcodecs. */
interface Step {
  readonly name: string;
  readonly settings: unknown;
}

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

/** The bytes beside a checksum, which must be theirs. */
export function checkedPayload(path: string, bytes: Uint8Array, what: string, { of, isAtStart }: Checksum): Uint8Array {
  const payload = isAtStart ? bytes.subarray(4) : bytes.subarray(0, -4);
  if (bytes.length < 4 || of(payload) !== asBuffer(bytes).readUInt32LE(isAtStart ? 0 : payload.length)) {
    throw corrupt(path, `the checksum of ${what} is wrong`);
  }
  return payload;
}

/** The steps from bytes to bytes. */
function parseTail(steps: readonly Step[]): Pick<PlainEncoding, "codec" | "checksum"> | undefined {
  const last = steps.at(-1);
  const usual = CHECKSUMS.get(last?.name);
  const location = field(last?.settings, "location");
  const checksum = usual && (location ? { ...usual, isAtStart: location === "start" } : usual);
  const [compressor, further] = checksum ? steps.slice(0, -1) : steps;
  const codec = compressor ? COMPRESSORS.get(compressor.name) : "raw";
  // The other formats of `lzma` are streams without the xz container.
  const isRead = codec !== "xz" || (field(compressor.settings, "format") ?? 1) === 1;
  return codec && isRead && !further ? { codec, checksum } : undefined;
}

export function encodingOfV2(json: JsonObject, rank: number): PlainEncoding | undefined {
  const stated: unknown[] = [json.filters ?? [], json.compressor ?? []].flat();
  const tail = parseTail(stated.map((settings) => ({ name: String(field(settings, "id")), settings })));
  const order = json.order === "F" ? Array.from({ length: rank }, (_, i) => rank - 1 - i) : undefined;
  return tail && { ...tail, order, bigEndian: String(json.dtype).startsWith(">") };
}

export function namesOf(codecs: unknown): string[] {
  return Array.isArray(codecs) ? codecs.map((codec) => String(field(codec, "name") ?? codec)) : [];
}

/** Drafts of Zarr 3 named an order by its letter. */
function permutationOf(order: unknown, rank: number): number[] | undefined {
  const natural = Array.from({ length: rank }, (_, i) => i);
  if (order === "C" || order === "F") return order === "C" ? natural : natural.reverse();
  return Array.isArray(order) && order.length === rank && natural.every((i) => order.includes(i)) ? order : undefined;
}

export function encodingOfV3(codecs: unknown, rank: number): PlainEncoding | undefined {
  if (!Array.isArray(codecs)) return undefined;
  const steps = namesOf(codecs).map((name, i) => ({
    name: name.replace(/^numcodecs\./, ""),
    settings: field(codecs[i], "configuration"),
  }));
  const isTransposed = steps[0]?.name === "transpose";
  const order = isTransposed ? permutationOf(field(steps[0].settings, "order"), rank) : undefined;
  const [serializer, ...rest] = steps.slice(order ? 1 : 0);
  const tail = serializer?.name === "bytes" || serializer?.name === "endian" ? parseTail(rest) : undefined;
  return tail && { ...tail, order, bigEndian: field(serializer.settings, "endian") === "big" };
}
