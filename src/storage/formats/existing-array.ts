// Reads how an existing array is stored, so that more blocks can be written into it.
import { isDataType } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import { perAxis } from "../../geometry/vector.js";
import type { ArrayForm } from "../array/target-array.js";
import { CODECS, type CodecName, type Compression } from "../codecs/registry.js";
import { field, positiveIntegers, readJson } from "../io/json.js";
import { joinLocation } from "../store/location.js";
import { readZarrMetadata } from "../zarr/metadata.js";

/** A whole array. One that has only x, y and z counts as one channel and time point. */
export interface WholeArray extends ArrayForm {
  readonly channels: number;
  readonly timepoints: number;
}

/** The codecs by their names in N5, Zarr 2 and Zarr 3, each with the setting that holds its level. */
const KNOWN_CODECS = new Map<string, readonly [CodecName, string]>([
  ["raw", ["raw", "level"]],
  ["gzip", ["gzip", "level"]],
  ["zlib", ["gzip", "level"]],
  ["zstd", ["zstd", "level"]],
  ["blosc", ["blosc", "clevel"]],
  ["bzip2", ["bzip2", "blockSize"]],
  ["bz2", ["bzip2", "level"]],
  ["xz", ["xz", "preset"]],
  ["lzma", ["xz", "preset"]],
  ["lz4", ["zarr-lz4", "level"]],
]);

function unwritable(file: string, problem: string): FuseError {
  const advice = "Create the container with `fuse create-fusion-container`, or save the data again with `fuse`.";
  return new FuseError("UNSUPPORTED", `${file}: no such array can be written: ${problem}. ${advice}`);
}

function compressionOf(file: string, type: unknown, settings: unknown, isN5 = false): Compression {
  const [known, levelName] = KNOWN_CODECS.get(String(type).replace(/^numcodecs\./, "")) ?? [];
  // lzma's other formats are no xz streams.
  if (!known || !levelName || (known === "xz" && (field(settings, "format") ?? 1) !== 1))
    throw unwritable(file, `its compression is ${quote(type)}`);
  const name = isN5 && known === "zarr-lz4" ? "lz4" : known;
  const [{ least, usual, most }, stated] = [CODECS[name].levels, field(settings, levelName)];
  // Any level makes a valid stream. zlib's −1 stands for its 6.
  const asked = name === "gzip" && stated === -1 ? 6 : Number.isInteger(stated) ? Number(stated) : usual;
  const level = Math.min(most, Math.max(least, asked));
  if (String(type).endsWith("zlib") || field(settings, "useZlib") === true) return { name, level, useZlib: true };
  return name === "blosc" ? { name, level, blosc: bloscOf(settings) } : { name, level };
}

function bloscOf(settings: unknown): Compression["blosc"] {
  const [cname = "blosclz", shuffle = 0] = [field(settings, "cname"), field(settings, "shuffle")];
  const named = ["noshuffle", "shuffle", "bitshuffle"].indexOf(String(shuffle));
  return { cname: String(cname), shuffle: typeof shuffle === "number" ? shuffle : named };
}

export async function readN5Form(folder: string): Promise<WholeArray | undefined> {
  const file = joinLocation(folder, "attributes.json");
  const attributes = await readJson(file);
  if (attributes?.dimensions === undefined) return undefined;
  const { dataType, compression, compressionType } = attributes;
  const dimensions = positiveIntegers(file, "dimensions", attributes.dimensions, 3);
  const block = positiveIntegers(file, "blockSize", attributes.blockSize, 3);
  if (!isDataType(dataType)) throw unwritable(file, `its voxels are ${quote(dataType)}`);
  return {
    ...{ format: "n5", dataType, bigEndian: true, channels: 1, timepoints: 1 },
    size: perAxis((axis) => dimensions[axis]),
    blockSize: perAxis((axis) => block[axis]),
    compression: compressionOf(file, field(compression, "type") ?? compressionType, compression, true),
  };
}

export async function readZarrForm(folder: string): Promise<WholeArray | undefined> {
  const metadata = await readZarrMetadata(folder).catch((error: unknown) => {
    if (error instanceof FuseError && error.code === "MISSING_INPUT") return undefined;
    throw error;
  });
  if (!metadata) return undefined;
  const { file, version, shape, chunkShape, dataType, sharding, unsharded, keyPrefix, keySeparator } = metadata;
  if (!isDataType(dataType)) throw unwritable(file, `its voxels are ${dataType}`);
  const steps: unknown[] = Array.isArray(unsharded.codecs) ? unsharded.codecs : [];
  const { compressor, filters, order, dtype } = unsharded;
  const leading = [chunkShape, sharding?.chunksPerShard ?? []].flatMap((extents) => extents.slice(0, -3));
  const faults = {
    [`it has ${shape.length} axes, not z, y, x or t, c, z, y, x`]: shape.length !== 3 && shape.length !== 5,
    "one of its files spans several channels or time points": leading.some((extent) => extent > 1),
    "its fill value is not 0": metadata.fillValue !== 0,
    "its shards begin with their index": sharding?.indexAtStart,
    "the index of its shards is big-endian": sharding?.indexBigEndian,
    "its chunks are transposed, filtered or checksummed":
      version === 3
        ? field(steps[0], "name") !== "bytes" || steps.length > 2
        : order === "F" || (Array.isArray(filters) && filters.length > 0),
  };
  const fault = Object.keys(faults).find((problem) => faults[problem]);
  if (fault) throw unwritable(file, fault);
  const spatial = (extents: readonly number[]): ArrayForm["size"] =>
    perAxis((axis) => extents[shape.length - 1 - axis]);
  const [type, settings] =
    version === 3 ? [field(steps[1], "name"), field(steps[1], "configuration")] : [field(compressor, "id"), compressor];
  const [timepoints = 1, channels = 1] = shape.slice(0, -3);
  return {
    ...{ format: version === 3 ? "zarr3" : "zarr2", dataType, channels, timepoints },
    size: spatial(shape),
    blockSize: spatial(chunkShape),
    shardBlocks: sharding && spatial(sharding.chunksPerShard),
    bigEndian: version === 3 ? field(field(steps[0], "configuration"), "endian") === "big" : String(dtype)[0] === ">",
    compression: compressionOf(file, type ?? "raw", settings),
    isSpatial: shape.length === 3,
    chunkKeys: { prefix: keyPrefix, separator: keySeparator },
    lacksIndexChecksum: sharding && !sharding.indexChecksum,
  };
}
