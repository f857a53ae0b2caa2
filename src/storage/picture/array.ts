// PNG and JPEG. The headers are read here, so that opening a tile costs neither sharp's memory nor its threads.

import { asBuffer, DATA_TYPES } from "../../base/data-type.js";
import { isOutOfMemory, messageOf, toFuseError } from "../../base/errors.js";
import { formatBytes, formatVector, MIB } from "../../base/format.js";
import { product, sameVector, type Vec3, withAxis } from "../../geometry/vector.js";
import { noteGarbage } from "../../runtime/garbage.js";
import { type ArrayAddress, type ChunkedArray, MAX_CHUNK_BYTES } from "../array/chunked-array.js";
import type { Scratch } from "../bytes/scratch.js";
import { loadSharp, SHARP_BYTES } from "../codecs/sharp.js";
import { corrupt } from "../store/read-errors.js";
import type { Reader } from "../store/store.js";
import { filesOfPattern } from "../tiff/pattern.js";
import { checkVolume, RGB, type TileImage, UNLABELLED, unsupported, withTile } from "../tiff/tile-image.js";

interface Header {
  readonly size: Vec3;
  /** The bits of each decoded sample, before sharp stretches those of less than 8. */
  readonly bits: number;
  readonly isColor: boolean;
  /** Whether the decoder yields three bands, as it does for any palette. */
  readonly decodesToRgb: boolean;
  /** Interlaced and progressive images are held whole by their decoder. */
  readonly heldWhole: boolean;
  /** No file of these dimensions can be shorter. */
  readonly minFileBytes: number;
}

interface Picture extends TileImage, Header {
  readonly fileBytes: number;
}

const PNG_SAMPLES: Readonly<Record<number, number>> = { 0: 1, 2: 3, 3: 1, 4: 2, 6: 4 };
const MAX_DEFLATE_RATIO = 1032;
const MAX_HEADER_PARTS = 10_000;
/** A bound on the rows that the stages of a libvips pipeline hold between them. */
const PIPELINE_ROWS = 1024;

async function bytesAt(reader: Reader, position: number, length: number): Promise<Buffer> {
  return asBuffer(await reader.read(position, new Uint8Array(length)));
}

async function hasGreyPalette(path: string, reader: Reader): Promise<boolean> {
  for (let at = 8, parts = 0; parts < MAX_HEADER_PARTS; parts++) {
    const head = await bytesAt(reader, at, 8);
    const length = head.readUInt32BE(0);
    if (head.toString("latin1", 4) === "PLTE" && length <= 768) {
      const palette = await bytesAt(reader, at + 8, length);
      return palette.every((value, i) => value === palette[i - (i % 3)]);
    }
    at += length + 12;
  }
  throw corrupt(path, "its palette is missing");
}

async function readPngHeader(path: string, reader: Reader): Promise<Header> {
  const head = await bytesAt(reader, 0, 29);
  const size: Vec3 = [head.readUInt32BE(16), head.readUInt32BE(20), 1];
  const [bits, colorType] = head.subarray(24);
  if (head.toString("latin1", 12, 16) !== "IHDR" || !PNG_SAMPLES[colorType] || ![1, 2, 4, 8, 16].includes(bits)) {
    throw corrupt(path, "its PNG header is not valid");
  }
  const [isPalette, decodesToRgb] = [colorType === 3, (colorType & 2) !== 0];
  return {
    size,
    bits: isPalette ? 8 : bits,
    isColor: isPalette ? !(await hasGreyPalette(path, reader)) : decodesToRgb,
    decodesToRgb,
    heldWhole: head[28] !== 0,
    minFileBytes: (product(size) * PNG_SAMPLES[colorType] * bits) / 8 / MAX_DEFLATE_RATIO,
  };
}

async function readJpegHeader(path: string, reader: Reader): Promise<Header> {
  for (let at = 2, parts = 0; parts < MAX_HEADER_PARTS; parts++) {
    const head = await bytesAt(reader, at, 10);
    const marker = head[1];
    const isPadding = head[0] !== 0xff || marker === 0xff || marker === 0;
    if (isPadding || marker >> 4 !== 0xc || [0xc4, 0xc8, 0xcc].includes(marker)) {
      at += isPadding ? 1 : 2 + head.readUInt16BE(2);
      continue;
    }
    const [bits, components] = [head[4], head[9]];
    if (marker > 0xc2) throw unsupported(path, "lossless, hierarchical and arithmetic JPEG are not read");
    if (bits !== 8) throw unsupported(path, `${bits}-bit JPEG is not read`);
    if (components !== 1 && components !== 3) {
      throw unsupported(path, `it has ${components} components, and only grey and RGB JPEG are read, not CMYK`);
    }
    const size: Vec3 = [head.readUInt16BE(7), head.readUInt16BE(5), 1];
    const isColor = components === 3;
    // Each block of 8 × 8 pixels takes at least a bit. A sequential colour image may come in a scan a component.
    const minFileBytes = product(size) / 512;
    return { size, bits, isColor, decodesToRgb: isColor, heldWhole: isColor || marker === 0xc2, minFileBytes };
  }
  throw corrupt(path, "its JPEG header is not valid");
}

/** Whether a file that starts with these bytes is a PNG or a JPEG. */
export function isImage([a, b, c, d]: Uint8Array): boolean {
  return (a === 0x89 && b === 0x50 && c === 0x4e && d === 0x47) || (a === 0xff && b === 0xd8 && c === 0xff);
}

export function describeImage(path: string): Promise<Picture> {
  return withTile(path, async (reader) => {
    const magic = await bytesAt(reader, 0, 4);
    if (!isImage(magic)) throw unsupported(path, "it is neither a PNG nor a JPEG file");
    const header = await (magic[0] === 0x89 ? readPngHeader : readJpegHeader)(path, reader);
    const pixels = `${formatVector(header.size.slice(0, 2))} pixels`;
    if (product(header.size) === 0 || reader.size < header.minFileBytes) {
      throw corrupt(path, `it claims ${pixels} in ${formatBytes(reader.size)}`);
    }
    const dataType = header.bits === 16 ? "uint16" : "uint8";
    if (Math.max(reader.size, product(header.size) * DATA_TYPES[dataType].bytes) > MAX_CHUNK_BYTES) {
      const problem = `it has ${pixels}, and a PNG or JPEG is decoded whole, so it must stay under 2 GiB`;
      throw unsupported(path, problem, "Convert it to a tiled or uncompressed TIFF.");
    }
    const channels = header.isColor ? RGB : [UNLABELLED];
    return { ...header, dataType, channels, timepoints: 1, fileBytes: reader.size };
  });
}

/**
 * Removes, in place, the harmless oddities of which libjpeg warns: padding between segments, a JFIF revision after 1,
 * and scan parameters that a sequential image does not use. Any warning that is left then means damage.
 */
function tidyJpegHeader(file: Buffer): Buffer {
  let [from, to, isSequential] = [2, 2, true];
  while (from + 4 <= file.length) {
    const marker = file[from + 1];
    if (file[from] !== 0xff || marker === 0xff || marker === 0) {
      from++;
      continue;
    }
    const segment = file.subarray(from, from + 2 + file.readUInt16BE(from + 2));
    if (marker === 0xe0 && segment.toString("latin1", 4, 9) === "JFIF\0") segment[9] = 1;
    if (marker === 0xc2) isSequential = false;
    if (marker === 0xda && isSequential && segment.length > 7) segment.set([0, 63, 0], segment.length - 3);
    if (marker === 0xda) break;
    to += file.copy(file, to, from, from + segment.length);
    from += segment.length;
  }
  return to === from ? file : file.subarray(0, to + file.copy(file, to, from));
}

async function decode(path: string, picture: Picture, channel: number, scratch: Scratch): Promise<Uint8Array> {
  const sharp = await loadSharp(path);
  const file = await withTile(path, (reader) => reader.read(0, scratch.take(picture.fileBytes)));
  const wide = picture.dataType === "uint16";
  // Unless it is told the image's own colour space and depth, sharp converts to 8-bit sRGB without a word.
  const space = picture.decodesToRgb ? (wide ? "rgb16" : "srgb") : wide ? "grey16" : "b-w";
  let voxels: Uint8Array;
  try {
    // libjpeg only warns of a file that ends early, and paints the rest grey.
    voxels = await sharp(file[0] === 0xff ? tidyJpegHeader(asBuffer(file)) : asBuffer(file), {
      failOn: "warning",
      ignoreIcc: true,
      limitInputPixels: product(picture.size),
    })
      .toColourspace(space)
      .extractChannel(channel as 0 | 1 | 2)
      .raw({ depth: wide ? "ushort" : "uchar" })
      .toBuffer();
  } catch (error) {
    if (isOutOfMemory(error)) throw toFuseError(error);
    throw corrupt(path, `it does not decode (${messageOf(error).trim().split("\n")[0]})`, error);
  }
  noteGarbage(voxels.length);
  if (voxels.length !== product(picture.size) * (wide ? 2 : 1)) throw corrupt(path, "its size is not the stated one");
  // Grey of 1, 2 or 4 bits comes stretched to 8 by repeating its bits.
  if (picture.bits < 8) for (let i = 0; i < voxels.length; i++) voxels[i] >>= 8 - picture.bits;
  return voxels;
}

/** A file of a stack, which must be like its first. */
async function describeLike(path: string, model: Picture, modelPath: string): Promise<Picture> {
  const picture = await describeImage(path);
  if (sameVector(picture.size, model.size) && picture.bits === model.bits && picture.isColor === model.isColor)
    return picture;
  throw unsupported(path, `it differs in size or type from ${modelPath}, of the same stack`, "Save all planes alike.");
}

/** One channel of PNG or JPEG files, with a chunk for each: neither format can be entered in the middle. */
export async function openImageArray({
  path,
  channel = 0,
  timepoint = 0,
  grouped,
}: ArrayAddress): Promise<ChunkedArray> {
  const files = grouped ? filesOfPattern(path) : [path];
  const picture = await describeImage(files[0]);
  checkVolume(path, picture, channel, timepoint);
  const { size, dataType, decodesToRgb, heldWhole, fileBytes } = picture;
  const rowBytes = size[0] * DATA_TYPES[dataType].bytes;
  // A transparent colour adds a band, and the coefficients of a JPEG take two bytes a sample.
  const heldRows = Math.min(PIPELINE_ROWS, 8 * size[1]) + (heldWhole ? 2 * size[1] : 0);
  // Any of libuv's four threads may decode it, and glibc keeps what each has freed, up to 32 MiB at a time.
  const keptBytes = 4 * Math.min(rowBytes * size[1], 32 * MIB);
  const loadBytes =
    SHARP_BYTES +
    keptBytes +
    (grouped ? Math.max(fileBytes, rowBytes * size[1]) : fileBytes) +
    rowBytes * (size[1] + heldRows * (decodesToRgb ? 4 : 2));
  return {
    layout: {
      size: withAxis(size, 2, files.length),
      chunkSize: size,
      dataType,
      bigEndian: false,
      fillValue: 0,
      loadBytes,
    },
    readChunk: async ([, , z], scratch) =>
      decode(files[z], z === 0 ? picture : await describeLike(files[z], picture, files[0]), channel, scratch),
  };
}
