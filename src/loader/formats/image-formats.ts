// The formats of files that hold images. Such a file can be the input itself, lie in a folder of tiles, or be named by
// a tile configuration or an XML.

import { FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { readHead } from "../../storage/io/read.js";
import { corrupt } from "../../storage/store/read-errors.js";
import type { StoredImage } from "./stored-image.js";

export interface ImageFormat {
  /** `fuse info` shows it. */
  readonly name: string;
  /** The file names that count as tiles when a folder is the input. */
  readonly tileNames?: RegExp;
  /** Tells the format from the first 4 KiB, because people rename files. */
  detect(head: Buffer): boolean;
  /** Describes the images without reading voxels. Undefined means that the file is of another format after all. */
  open(path: string): Promise<StoredImage[] | undefined>;
}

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
    open: async (path) => (await import("./tiff.js")).tiffImages(path),
  },
  {
    name: "picture",
    detect: startsWith(/^(89504e47|ffd8ff)/),
    open: async (path) => (await import("./picture.js")).pictureImages(path),
  },
  {
    name: "imaris",
    tileNames: /\.ims$/i,
    detect: isHdf5,
    open: async (path) => (await import("./imaris.js")).readImaris(path).then((image) => image && [image]),
  },
];

/** Describes the images of a file in any of these formats. `advice` ends the message about a file of another kind. */
export async function imagesInFile(path: string, advice: string): Promise<StoredImage[]> {
  const head = await readHead(path);
  if (!head) {
    throw new FuseError("MISSING_INPUT", `${path}: there is no such file. Restore it, or give its folder with --data.`);
  }
  if (head.length < 4) throw corrupt(path, `it has ${formatCount(head.length, "byte")}`);
  const images = await IMAGE_FORMATS.find((format) => format.detect(head))?.open(path);
  if (images) return images;
  throw new FuseError("UNSUPPORTED", `${path}: it is not a TIFF, PNG or JPEG file. ${advice}`);
}
