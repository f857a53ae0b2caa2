// The format, name and compression of the output, from the options that may each imply the others.

import { badOption, FuseError } from "../../base/errors.js";
import { CODECS, type CodecName, type Compression } from "../../storage/codecs/registry.js";
import { storeOf, writerOf } from "../../storage/io/stores.js";
import { absolute } from "../../storage/store/location.js";
import { pathFrom } from "../../storage/store/uri.js";
import { FORMATS, type Format, OUTPUT_FORMATS } from "./table.js";

/** Other programs' formats. A Zarr folder of such a name would open in none of them. */
const FOREIGN_SUFFIX =
  /\.(nrrd|nhdr|nii|mh[ad]|mrc|dcm|png|jpe?g|jp2|gif|bmp|webp|avi|mp4|mov|czi|nd2|lif|lsm|oi[bfr]|vsi|ics|ids|klb|v3d\w*|am|npy|npz|mat|raw|bin|dat|vt[ik]|zip|ozx|tar|gz|pdf|csv|txt|json|ome)$/i;

export function defaultOutput(format: Format = "ome-zarr"): string {
  return OUTPUT_FORMATS[format].defaultName;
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
  const allowed = FORMATS.filter((each) => OUTPUT_FORMATS[each].suffix?.test(name));
  if (format && !allowed.includes(format) && allowed.some((each) => OUTPUT_FORMATS[each].claimsSuffix)) {
    throw badOption(
      `${output}: such a name is for --format ${allowed.join(" or ")}, not ${format}. Change one of them.`,
    );
  }
  return format ?? allowed[0] ?? "ome-zarr";
}

/** The absolute location of the output. The name of an XML stands for the container beside it. */
export function resolveOutput(format: Format, name: string = defaultOutput(format)): string {
  const { xml, packer } = OUTPUT_FORMATS[format];
  const output = absolute(xml ? name.replace(/\.xml$/i, xml.suffix) : name);
  writerOf(output);
  if (packer?.needsFileSystem && !storeOf(output).isFileSystem) {
    const advice = "Write it to a disk and copy it, or use --format bdv-n5.";
    throw new FuseError("UNSUPPORTED", `${output}: ${format} cannot be written to a bucket. ${advice}`);
  }
  return output;
}

export function chooseCompression(format: Format, asked: CodecName | undefined, askedLevel?: number): Compression {
  const { codecs, defaultCodec } = OUTPUT_FORMATS[format];
  const name = asked ?? defaultCodec;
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

/** The default output, under another name where it would be the input, hold it, or share its XML. */
export function outputApartFrom(input: string | undefined, format: Format): string {
  const name = defaultOutput(format);
  const [top = ""] = (input && pathFrom(".", input)?.toLowerCase().split("/")) || [];
  const sharesXml = [top, name].every((each) => /^fused\.(xml|n5|h5)$/.test(each));
  return top === name || sharesXml ? name.replace("fused", "fused-2") : name;
}
