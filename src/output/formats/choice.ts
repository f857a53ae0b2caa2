// The format, name and compression of the output, from the options that may each imply the others.

import { badOption, FuseError } from "../../base/errors.js";
import { CODECS, type CodecName, type Compression } from "../../storage/codecs/registry.js";
import { storeOf, writerOf } from "../../storage/io/stores.js";
import { absolute, folderOf, joinLocation, nameOf } from "../../storage/store/location.js";
import { pathFrom } from "../../storage/store/uri.js";
import { FORMATS, type Format } from "./names.js";
import { OUTPUT_FORMATS } from "./table.js";

/** Other programs' formats. A Zarr folder of such a name would open in none of them. */
const FOREIGN_SUFFIX =
  /\.(nrrd|nhdr|mh[ad]|mrc|dcm|png|jpe?g|jp2|gif|bmp|webp|avi|mp4|mov|czi|nd2|lif|lsm|oi[bfr]|vsi|ics|ids|klb|v3d\w*|am|npy|npz|mat|raw|bin|dat|vt[ik]|zip|ozx|tar|gz|pdf|csv|txt|json|ome)$/i;

export function defaultOutput(format: Format = "ome-zarr"): string {
  return OUTPUT_FORMATS[format].defaultName;
}

export function chooseFormat(format: Format | undefined, output: string | undefined): Format {
  const name = output === undefined ? "" : absolute(output);
  const allowed = FORMATS.filter((each) => OUTPUT_FORMATS[each].suffix?.test(name));
  const foreign = format === undefined && allowed.length === 0 && FOREIGN_SUFFIX.exec(name)?.[0];
  if (foreign) {
    const advice = `End the name with .ome.zarr, .n5, .h5, .ome.tif, .ims or .nii.gz, or give --format: ${FORMATS.join(", ")}.`;
    const picture = /png|jpe?g/i.test(foreign) ? " --preview FILE.png saves a picture." : "";
    throw new FuseError("UNSUPPORTED", `${output}: ${foreign} files cannot be written. ${advice}${picture}`);
  }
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
    const advice = `Write it to a disk and copy it, or use --format ${xml ? "bdv-n5" : "ome-zarr"}.`;
    throw new FuseError("UNSUPPORTED", `${output}: ${format} cannot be written to a bucket. ${advice}`);
  }
  return output;
}

const USUAL_JPEG_QUALITY = 90;

export function chooseCompression(
  format: Format,
  asked: CodecName | "jpeg" | undefined,
  askedLevel?: number,
  output = "",
): Compression {
  const { codecs, defaultCodec, codecOfName, takesJpeg } = OUTPUT_FORMATS[format];
  if (asked === "jpeg") {
    if (!takesJpeg)
      throw badOption(
        `--compression jpeg is for an RGB OME-TIFF, and not for ${format}. Name the output .ome.tif, or leave it out.`,
      );
    if (askedLevel === 0) throw badOption("--compression-level 0 does not exist: jpeg takes qualities from 1 to 100.");
    return { name: "raw", level: 0, jpegQuality: askedLevel ?? USUAL_JPEG_QUALITY };
  }
  const named = codecOfName?.(output);
  if (named && asked && asked !== named)
    throw badOption(`${output}: such a name means --compression ${named}, not ${asked}. Change one of them.`);
  const name = asked ?? named ?? defaultCodec;
  if (codecs?.includes(name) === false) {
    throw badOption(
      `--compression ${name} is not offered for ${format}, as its readers may not decode it. Use ${codecs.join(" or ")}.`,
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

/** A file that goes with an output, such as NAME.registered.xml beside NAME.ome.zarr. */
export function besideOutput(output: string, ending: string): string {
  const name = nameOf(output).replace(/(\.ome)?\.(zarr|n5|h5|hdf5|xml|tiff?|btf|ims|nii(\.gz)?)$/i, "");
  return joinLocation(folderOf(output), `${name}.${ending}`);
}
