// The strips and tiles of a TIFF with JPEG compression, as slide scanners write it.

import { KIB } from "../../base/format.js";
import { noteGarbage } from "../../runtime/garbage.js";
import { loadSharp } from "../codecs/sharp.js";
import type { Directory } from "./directory.js";

const RGB = 2;
/** Adobe's marker with the transform 0 tells the decoder that the components are not YCbCr. */
const AS_STORED = Buffer.from("ffee000e41646f626500640000000000", "hex");

export async function decodeJpegSegment(bytes: Uint8Array, maxBytes: number, page: Directory): Promise<Uint8Array> {
  const sharp = await loadSharp(page.file.path);
  const samples = page.integer("PlanarConfiguration", 1) === 2 ? 1 : page.integer("SamplesPerPixel", 1);
  const marker = samples === 3 && page.integer("Photometric", 1) === RGB ? [AS_STORED] : [];
  // The tables that all segments share are a JPEG stream of their own, between the markers of start and end.
  const tables = (await page.bytes("JpegTables", 64 * KIB)).subarray(2, -2);
  const stream = Buffer.concat([bytes.subarray(0, 2), ...marker, tables, bytes.subarray(2)]);
  const { data, info } = await sharp(stream, {
    failOn: "warning",
    ignoreIcc: true,
    limitInputPixels: 2 * maxBytes + 4096,
  })
    .toColourspace(samples === 1 ? "b-w" : "srgb")
    .raw()
    .toBuffer({ resolveWithObject: true });
  noteGarbage(data.length + stream.length);
  const width = page.integer("TileWidth", 0) || page.integer("ImageWidth");
  if (info.width !== width || info.channels !== samples)
    throw new Error(`it has ${info.width} pixels of ${info.channels} samples in a row`);
  return data;
}
