// Rules for the names of files.
import { FuseError } from "../../base/errors.js";
import { nameOf } from "../../storage/store/location.js";

/** The start of a text file as ASCII, whatever its encoding. */
export function textOf(head: Buffer): string {
  return head.toString("latin1").replace(/^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)|\0/g, "");
}

/** Whether a line names the columns path, x and y. */
export function hasTableHeader(head: Buffer): boolean {
  const names = (line: string, name: string): boolean => new RegExp(`(^|[,;\t])[ "#]*${name}(?![a-z])`, "i").test(line);
  return textOf(head)
    .split(/[\r\n]+/, 20)
    .some((line) => ["path", "x", "y"].every((name) => names(line, name)));
}

const VENDOR_FORMATS = new Map([
  ["zvi", "Zeiss ZVI"],
  ["xlef", "Leica XLEF"],
  ["xlif", "Leica XLIF"],
  ["lof", "Leica LOF"],
  ["oib", "Olympus OIB"],
  ["oif", "Olympus OIF"],
  ["oir", "Olympus OIR"],
  ["vsi", "Olympus VSI"],
  ["dv", "DeltaVision"],
  ["sld", "3i SlideBook"],
  ["sldy", "3i SlideBook"],
  ["dcimg", "Hamamatsu DCIMG"],
  ["klb", "KLB"],
  ["mrc", "MRC"],
  ["nrrd", "NRRD"],
  ["ics", "ICS"],
  ["nii", "NIfTI"],
]);

export const RESAVE_STEP =
  "In BigStitcher, select all views, right-click and choose Resave Dataset as N5, OME-ZARR or HDF5. That keeps the registration; then give the new XML.";

/** The name of a format that only Bio-Formats or its maker reads, by a file's suffix. */
export function vendorFormatOf(path: string): string | undefined {
  return VENDOR_FORMATS.get(/\.(\w+)$/.exec(nameOf(path))?.[1].toLowerCase() ?? "");
}

export function refuseVendorFile(path: string, advice: string): void {
  const format = vendorFormatOf(path);
  if (format) throw new FuseError("UNSUPPORTED", `${path}: ${format} files are not supported. ${advice}`);
}

export function isTiffName(name: string): boolean {
  return /^[^.].*\.(tiff?|btf|tf[28])$/i.test(name);
}

/** A Bio-Formats pattern stands for several files: `z<000-099>.tif`, `z<0-98:2>.tif`, `<a,b>.tif`. */
export function isPattern(name: string): boolean {
  return /<[^<>]+>/.test(name);
}
