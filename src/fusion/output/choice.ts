// The format, name and compression of the output, from the options that may each imply the others.

import { FuseError } from "../../base/errors.js";
import { CODECS, type CodecName, type Compression } from "../../storage/codecs/registry.js";
import { absolute, isRemote } from "../../storage/location.js";
import type { Format } from "../job.js";
import { FORMATS } from "../job.js";
import { badOption } from "../option-values.js";
import { hasXml } from "./bdv-xml.js";
import { PACKED_FORMATS } from "./packed.js";

const DEFAULT_NAMES: Readonly<Partial<Record<Format, string>>> = {
  n5: "fused.n5",
  "bdv-n5": "fused.n5",
  "bdv-hdf5": "fused.h5",
  "ome-tiff": "fused.ome.tif",
  "tiff-series": "fused-planes",
};

/** The formats that a suffix allows, the one that it implies first. Nothing would open a file of another. */
const BINDING_SUFFIXES: readonly (readonly [RegExp, readonly Format[]])[] = [
  [/\.(tiff?|btf|tf[28])$/i, ["ome-tiff", "tiff-series"]],
  [/\.(h5|hdf5?)$/i, ["bdv-hdf5"]],
  [/\.xml$/i, ["bdv-n5", "bdv-hdf5"]],
];

/** Other programs' formats. A Zarr folder of such a name would open in none of them. */
const FOREIGN_SUFFIX =
  /\.(nrrd|nhdr|nii|mh[ad]|mrc|dcm|png|jpe?g|jp2|gif|bmp|webp|avi|mp4|mov|czi|nd2|lif|lsm|oi[bfr]|vsi|ics|ids|klb|v3d\w*|am|npy|npz|mat|raw|bin|dat|vt[ik]|zip|ozx|tar|gz|pdf|csv|txt|json|ome)$/i;

export function defaultOutput(format: Format = "ome-zarr"): string {
  return DEFAULT_NAMES[format] ?? "fused.ome.zarr";
}

export function chooseFormat(format: Format | undefined, output: string | undefined): Format {
  const name = output === undefined ? "" : absolute(output);
  if (/\.ims$/i.test(name)) {
    const advice = "Name the output .ome.tif, which the Imaris File Converter reads.";
    throw new FuseError("UNSUPPORTED", `${output}: Imaris files cannot be written. ${advice}`);
  }
  const foreign = format === undefined && FOREIGN_SUFFIX.exec(name)?.[0];
  if (foreign) {
    const advice = `End the name with .ome.zarr, .n5, .h5 or .ome.tif, or give --format: ${FORMATS.join(", ")}.`;
    const picture = /png|jpe?g/i.test(foreign) ? " --preview FILE.png saves a picture." : "";
    throw new FuseError("UNSUPPORTED", `${output}: ${foreign} files cannot be written. ${advice}${picture}`);
  }
  const allowed = BINDING_SUFFIXES.find(([suffix]) => suffix.test(name))?.[1];
  if (format && allowed?.includes(format) === false) {
    throw badOption(
      `${output}: such a name is for --format ${allowed.join(" or ")}, not ${format}. Change one of them.`,
    );
  }
  return format ?? allowed?.[0] ?? (/\.n5$/i.test(name) ? "n5" : "ome-zarr");
}

/** The absolute location of the output. The name of an XML stands for the container beside it. */
export function resolveOutput(format: Format, name: string = defaultOutput(format)): string {
  const output = absolute(hasXml(format) ? name.replace(/\.xml$/i, format === "bdv-n5" ? ".n5" : ".h5") : name);
  if (isRemote(output) && !/^s3:/i.test(output)) {
    throw new FuseError("UNSUPPORTED", `${output}: only folders and s3:// buckets can be written. Give one of those.`);
  }
  if (isRemote(output) && format === "bdv-hdf5") {
    const advice = "Write it to a disk and copy it, or use --format bdv-n5.";
    throw new FuseError("UNSUPPORTED", `${output}: bdv-hdf5 cannot be written to a bucket. ${advice}`);
  }
  return output;
}

export function chooseCompression(format: Format, asked: CodecName | undefined, askedLevel?: number): Compression {
  const codecs = PACKED_FORMATS[format]?.codecs;
  const name = asked ?? codecs?.[0] ?? (format.endsWith("n5") ? "zstd" : "blosc");
  if (codecs?.includes(name) === false) {
    throw badOption(
      `--compression ${name} is not offered for ${format}, as Fiji may not read it. Use ${codecs.join(" or ")}.`,
    );
  }
  const { least, usual, most } = CODECS[name].levels;
  const level = askedLevel ?? usual;
  if (level < least || level > most) {
    const range = name === "raw" ? "has no levels" : `takes levels from ${least} to ${most}`;
    throw badOption(`--compression-level ${level} does not exist: ${name} ${range}.`);
  }
  return codecs && name === "gzip" ? { name, level, useZlib: true } : { name, level };
}
