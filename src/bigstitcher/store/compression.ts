import { badOption } from "../../base/errors.js";
import { CODECS, type Compression } from "../../storage/codecs/registry.js";
import type { Storage } from "./storage.js";

export const COMPRESSIONS = ["Zstandard", "Gzip", "Blosc", "Lz4", "Bzip2", "Xz", "Raw"] as const;
type CompressionName = (typeof COMPRESSIONS)[number];

/** The codecs, with the settings that BigStitcher-Spark gives them. */
const DEFAULTS: Readonly<Record<CompressionName, Compression>> = {
  Zstandard: { name: "zstd", level: 3 },
  Gzip: { name: "gzip", level: 1 },
  Blosc: { name: "blosc", level: 6, blosc: { cname: "blosclz", shuffle: 0 } },
  Lz4: { name: "lz4", level: 0 },
  Bzip2: { name: "bzip2", level: 9 },
  Xz: { name: "xz", level: 6 },
  Raw: { name: "raw", level: 0 },
};

export const DEFLATE: Compression = { name: "gzip", level: 1, useZlib: true };

/** HDF5 has only deflate. Zarr has lz4 within Blosc, where all its readers know it. */
function fitted(name: CompressionName, storage: Storage): Compression {
  if (storage === "N5" || name === "Raw") return DEFAULTS[name];
  if (storage === "HDF5") return DEFLATE;
  if (name === "Lz4") return { name: "blosc", level: 5, blosc: { cname: "lz4", shuffle: 0 } };
  return DEFAULTS[name];
}

export function chooseCompression(
  storage: Storage,
  asked: { readonly compression?: CompressionName; readonly compressionLevel?: number },
  warn: (message: string) => void,
): Compression {
  const { compression: name = "Zstandard", compressionLevel } = asked;
  const compression = fitted(name, storage);
  const isKept = compression.name === DEFAULTS[name].name;
  if (!isKept && asked.compression) {
    const instead = storage === "HDF5" ? "deflate, as in BigStitcher-Spark" : "Blosc's lz4, which its readers know";
    warn(`-c ${name} is stored in ${storage} as ${instead}.`);
  }
  if (isKept && storage !== "N5" && (name === "Xz" || (name === "Bzip2" && storage === "ZARR")))
    warn(`-c ${name} in ${storage} is read by zarr-python and volfuse, but not by BigStitcher or Neuroglancer.`);
  if (compressionLevel === undefined) return compression;
  const { least, most } = CODECS[compression.name].levels;
  if (least === most || !isKept) {
    warn(`-cl has no effect on ${name} in ${storage}, as in BigStitcher-Spark.`);
    return compression;
  }
  // These are how the two libraries spell their own default.
  const level = { "gzip-1": 6, zstd0: 3 }[compression.name + compressionLevel] ?? compressionLevel;
  if (level < least || level > most)
    throw badOption(`-cl ${level} cannot be honoured: ${name} takes levels from ${least} to ${most}.`);
  return { ...compression, level };
}
