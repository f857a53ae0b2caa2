// The formats of files that hold images. Such a file can be the input itself, lie in a folder of tiles, or be named by
// a tile configuration or an XML.

import { FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { kindAt, readHead } from "../../storage/io/read.js";
import { corrupt } from "../../storage/store/read-errors.js";
import { imagesIn } from "../images/container.js";
import type { ImageFormat } from "../images/image-format.js";
import { refuseVendorFile } from "../images/names.js";
import type { StoredImage } from "../images/stored-image.js";
import { openNode } from "../images/tree.js";
import { VENDOR_IMAGE_FORMATS } from "../vendor/formats.js";

function startsWith(hexadecimal: RegExp): ImageFormat["detect"] {
  return (head) => hexadecimal.test(head.toString("hex"));
}

/** HDF5's signature may follow a user block. */
export const isHdf5: ImageFormat["detect"] = startsWith(/^(.{1024}|.{2048}|.{4096})?894844460d0a1a0a/);

function isOmeXml(head: Buffer): boolean {
  return /^[^<]{0,8}(<[?!][^<]*)*<(\w+:)?OME[\s>]/.test(head.toString("latin1").replaceAll("\0", ""));
}

export const IMAGE_FORMATS: readonly ImageFormat[] = [
  {
    name: "tiff",
    detect: (head) => startsWith(/^(49492[ab]00|4d4d002[ab])/)(head) || isOmeXml(head),
    open: async (path) => (await import("../images/tiff.js")).tiffImages(path),
  },
  {
    name: "picture",
    detect: startsWith(/^(89504e47|ffd8ff)/),
    open: async (path) => (await import("../images/picture.js")).pictureImages(path),
  },
  {
    name: "imaris",
    tileNames: /\.ims$/i,
    detect: isHdf5,
    open: async (path) => (await import("./imaris.js")).readImaris(path).then((image) => image && [image]),
  },
  ...VENDOR_IMAGE_FORMATS,
];

async function formatOf(path: string): Promise<ImageFormat | undefined> {
  const head = await readHead(path);
  if (!head) {
    throw new FuseError("MISSING_INPUT", `${path}: there is no such file. Restore it, or give its folder with --data.`);
  }
  if (head.length < 4) throw corrupt(path, `it has ${formatCount(head.length, "byte")}`);
  return IMAGE_FORMATS.find((format) => format.detect(head));
}

/** Like `imagesInFile`, in each way in which an XML may number them. */
export async function numberingsOfFile(path: string, advice: string): Promise<StoredImage[][]> {
  const format = await formatOf(path);
  return (await format?.numberings?.(path)) ?? [await imagesAs(format, path, advice)];
}

/** Describes the images of a file in any of these formats. `advice` ends the message about a file of another kind. */
export async function imagesInFile(path: string, advice: string): Promise<StoredImage[]> {
  return imagesAs(await formatOf(path), path, advice);
}

async function imagesAs(format: ImageFormat | undefined, path: string, advice: string): Promise<StoredImage[]> {
  const images = await format?.open(path);
  if (images) return images;
  throw new FuseError("UNSUPPORTED", `${path}: it is not a TIFF, PNG or JPEG file, nor a CZI, ND2 or LIF. ${advice}`);
}

/** The image that a file or an N5 or Zarr folder holds itself. */
export async function imageIn(location: string): Promise<StoredImage> {
  const advice = "Open it in Fiji and save it as TIFF.";
  refuseVendorFile(location, advice);
  const node = (await kindAt(location)) === "folder" ? await openNode(location) : undefined;
  const images = node ? await imagesIn(node) : await imagesInFile(location, advice);
  // Every file of a multi-file OME-TIFF describes the images of all.
  return images.find(({ paths }) => paths.includes(location)) ?? images[0];
}
