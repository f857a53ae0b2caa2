// One page: how its pixels are encoded, and where. A *segment* is a strip or a tile of TIFF.
import { type DataType, isDataType } from "../../base/data-type.js";
import { formatBytes, formatVector, KIB } from "../../base/format.js";
import { MAX_CHUNK_BYTES } from "../array/chunked-array.js";
import { type StoredType, storedTypeOf, voxelTypeOf } from "../array/stored-types.js";
import { corrupt } from "../store/read-errors.js";
import { COMPRESSIONS, JPEG, nameOfCompression, UNCOMPRESSED } from "./compression.js";
import type { Directory, Tag } from "./directory.js";
import { unsupported } from "./tile-image.js";

export interface PageFormat {
  readonly width: number;
  readonly height: number;
  readonly storedType: StoredType;
  /** The type as which samples are moved: their own, or one of their width. */
  readonly dataType: DataType;
  /** The bits of each stored sample. */
  readonly bits: number;
  readonly littleEndian: boolean;
  /** Each sample is a channel, even one marked as alpha, because tifffile marks the last of any four channels so. */
  readonly samples: number;
  /** The samples of a pixel that lie together in a segment: all, or 1 if each has its own segments. */
  readonly interleaved: number;
  readonly isRgb: boolean;
  readonly compression: number;
  readonly predictor: number;
  readonly tiled: boolean;
  readonly segmentWidth: number;
  readonly segmentHeight: number;
}

export interface Page {
  readonly format: PageFormat;
  readonly directoryAt: number;
  /** Where the pixels start, if they are uncompressed rows in one run. */
  readonly pixelsAt?: number;
  readonly maxStoredBytes: number;
  readonly unwrittenSegments: number;
}

export interface Segments {
  /** A segment at offset 0 was never written. */
  readonly offsets: readonly number[];
  readonly byteCounts: readonly number[];
}

const MAX_SAMPLES = 1024;
/** The decoder of JPEG turns this colour space into RGB. */
const YCBCR = 6;
const SEGMENTS_AT_ONCE = 4096;
const SAMPLE_FORMATS = ["", "uint", "int", "float", "uint", "complex int", "complex float"];
const COLOR_SPACES: Readonly<Record<number, string>> = { 5: "CMYK", 6: "YCbCr", 8: "Lab", 9: "Lab", 10: "Lab" };

/** The stored bytes of `pixels` pixels of a row. Rows start on a byte. */
export function rowBytesOf({ bits, interleaved }: PageFormat, pixels: number): number {
  return Math.ceil((pixels * interleaved * bits) / 8);
}

export function segmentBytesOf(format: PageFormat): number {
  return rowBytesOf(format, format.segmentWidth) * format.segmentHeight;
}

/** No compressed segment can be longer. */
export function maxSegmentBytes(format: PageFormat): number {
  return 2 * segmentBytesOf(format) + 4 * KIB;
}

/** The bytes of a page whose pixels are in one run. */
export function pageBytesOf(format: PageFormat): number {
  return rowBytesOf(format, format.width) * format.height * (format.samples / format.interleaved);
}

/** Segments are numbered across, then down, then by sample. */
export function segmentGrid(format: PageFormat): [across: number, down: number] {
  return [Math.ceil(format.width / format.segmentWidth), Math.ceil(format.height / format.segmentHeight)];
}

export function segmentCount(format: PageFormat): number {
  const [across, down] = segmentGrid(format);
  return across * down * (format.samples / format.interleaved);
}

/** The bytes that a segment must decode to: the last strip may stop at the last row. */
export function neededBytes(format: PageFormat, segment: number): number {
  if (format.tiled) return segmentBytesOf(format);
  const top = (segment % Math.ceil(format.height / format.segmentHeight)) * format.segmentHeight;
  return Math.min(format.segmentHeight, format.height - top) * rowBytesOf(format, format.width);
}

export function nameOfSegment(format: PageFormat, segment: number): string {
  return `${format.tiled ? "tile" : "strip"} ${segment}`;
}

async function perSample(directory: Directory, tag: Tag, samples: number): Promise<number> {
  // An LSM of two channels has an offset where its two numbers of bits should be.
  if (tag === "BitsPerSample" && samples === 2 && directory.count(tag) === 2 && /\.lsm$/i.test(directory.file.path)) {
    const [low, high] = await directory.integers(tag, 0, 2);
    if (low !== high)
      return directory.file.integer(await directory.file.bytes(low + 65536 * high, 2, "its bits"), 0, 2);
  }
  const values = await directory.integers(tag, 0, Math.min(samples, directory.count(tag)));
  if (values.every((value) => value === values[0])) return values[0] ?? 1;
  throw unsupported(directory.file.path, `its samples differ in ${tag} (${values.slice(0, 8).join(", ")})`);
}

function typeOf(path: string, sampleFormat: number, bits: number): StoredType {
  const kind = SAMPLE_FORMATS[sampleFormat];
  if (!kind || bits === 0) throw corrupt(path, `it claims samples of format ${sampleFormat} and ${bits} bits`);
  const name = kind === "uint" && bits < 16 ? `uint${bits <= 8 ? 8 : 16}` : `${kind}${bits}`;
  if (voxelTypeOf(name)) return storedTypeOf(path, name);
  const advice = "Convert it to real numbers of 8, 16, 32 or 64 bits (in Fiji: Image > Type > 32-bit).";
  throw unsupported(path, `its samples are ${name}, which is not read`, advice);
}

function refuseRareEncodings(directory: Directory, compression: number, photometric: number): void {
  const { path } = directory.file;
  if (compression !== UNCOMPRESSED && !COMPRESSIONS[compression]) {
    const advice = "Save it again uncompressed, or with deflate, LZW, PackBits, JPEG or zstd.";
    throw unsupported(path, `it is compressed with ${nameOfCompression(compression)}, which is not read`, advice);
  }
  if (photometric > 3 && !(photometric === YCBCR && compression === JPEG)) {
    throw unsupported(path, `its colour space is ${COLOR_SPACES[photometric] ?? photometric}, not grey or RGB`);
  }
  if (directory.integer("FillOrder", 1) === 2) throw unsupported(path, "its bits are in reverse order (FillOrder 2)");
  if (directory.integer("ImageDepth", 1) > 1) throw unsupported(path, "its pages are volumes (ImageDepth)");
}

export function stripHeightOf(directory: Directory, height: number): number {
  return Math.min(height, directory.integer("RowsPerStrip", 0) || height);
}

async function readFormat(directory: Directory): Promise<PageFormat> {
  const { path, littleEndian } = directory.file;
  const [width, height] = [directory.integer("ImageWidth"), directory.integer("ImageLength")];
  const samples = directory.integer("SamplesPerPixel", 1);
  const tiled = directory.count("TileWidth") > 0;
  const segmentWidth = tiled ? directory.integer("TileWidth") : width;
  const segmentHeight = tiled ? directory.integer("TileLength") : stripHeightOf(directory, height);
  if (width * height * samples * segmentWidth * segmentHeight === 0 || samples > MAX_SAMPLES) {
    const segments = formatVector([segmentWidth, segmentHeight]);
    throw corrupt(
      path,
      `it claims ${formatVector([width, height])} pixels of ${samples} samples, in pieces of ${segments}`,
    );
  }
  const [compression, photometric] = [
    directory.integer("Compression", UNCOMPRESSED),
    directory.integer("Photometric", 1),
  ];
  refuseRareEncodings(directory, compression, photometric);
  const bits = await perSample(directory, "BitsPerSample", samples);
  const storedType = typeOf(path, await perSample(directory, "SampleFormat", samples), bits);
  const dataType = isDataType(storedType) ? storedType : bits === 64 ? "float64" : "uint16";
  // As in libtiff and ImageJ, a predictor is a part of compression, and means nothing without it.
  const predictor = compression === UNCOMPRESSED ? 1 : directory.integer("Predictor", 1);
  if (
    !(
      predictor === 1 ||
      (predictor === 2 && bits % 8 === 0 && bits < 64) ||
      (predictor === 3 && storedType.startsWith("float"))
    )
  ) {
    throw unsupported(path, `predictor ${predictor} is not read for its samples of ${bits} bits`);
  }
  const interleaved = directory.integer("PlanarConfiguration", 1) === 2 ? 1 : samples;
  if (
    compression === JPEG &&
    (bits !== 8 || ![1, 3].includes(interleaved) || (photometric === YCBCR && interleaved !== 3))
  )
    throw unsupported(path, `its JPEG has ${samples} samples of ${bits} bits, and only 8-bit grey and colour are read`);
  const isRgb = (photometric === 2 || photometric === YCBCR) && samples >= 3;
  const pixel = { storedType, dataType, bits, littleEndian, samples, interleaved, isRgb };
  return { width, height, ...pixel, compression, predictor, tiled, segmentWidth, segmentHeight };
}

/** Whether two pages can be planes of one stack. Each may be cut into strips of its own height. */
export function samePixels(a: PageFormat, b: PageFormat): boolean {
  const keys = Object.keys(a) as (keyof PageFormat)[];
  return a === b || keys.every((key) => a[key] === b[key] || (key === "segmentHeight" && !a.tiled));
}

/** Some segments of a page, each checked to lie in the file and to be of a size that can be right. */
export async function readSegments(
  directory: Directory,
  format: PageFormat,
  first: number,
  count: number,
): Promise<Segments> {
  const { file } = directory;
  // Some writers list tiles under the tags of strips.
  const [offsetTag, countTag]: Tag[] =
    directory.count("TileOffsets") > 0 ? ["TileOffsets", "TileByteCounts"] : ["StripOffsets", "StripByteCounts"];
  const codec = COMPRESSIONS[format.compression];
  const offsets = await directory.integers(offsetTag, first, count);
  const byteCounts = codec || directory.count(countTag) > 0 ? await directory.integers(countTag, first, count) : [];
  const maxStoredBytes = maxSegmentBytes(format);
  for (let i = 0; i < count; i++) {
    const needed = neededBytes(format, first + i);
    const stored = byteCounts[i] ?? needed;
    if (offsets[i] === 0 || (stored === 0 && (codec || format.tiled))) {
      offsets[i] = byteCounts[i] = 0;
      continue;
    }
    if (stored * (codec?.maxRatio ?? 1) < needed || (codec && stored > maxStoredBytes)) {
      throw corrupt(
        file.path,
        `its ${nameOfSegment(format, first + i)} has ${stored} bytes for ${needed} bytes of pixels`,
      );
    }
    byteCounts[i] = codec ? stored : needed;
    file.checkRange(offsets[i], byteCounts[i], "its pixels");
  }
  return { offsets, byteCounts };
}

/** Checks all of a page that can be checked without its pixels. Pages like `previous` share its format. */
export async function readPage(directory: Directory, previous?: PageFormat): Promise<Page> {
  const own = await readFormat(directory);
  const format = previous && samePixels(own, previous) && own.segmentHeight === previous.segmentHeight ? previous : own;
  const total = segmentCount(format);
  let inOneRun = format.compression === UNCOMPRESSED && !format.tiled;
  let [start, end, maxStoredBytes, unwrittenSegments] = [0, 0, 0, 0];
  for (let first = 0; first < total; first += SEGMENTS_AT_ONCE) {
    const { offsets, byteCounts } = await readSegments(
      directory,
      format,
      first,
      Math.min(SEGMENTS_AT_ONCE, total - first),
    );
    if (first === 0) start = end = offsets[0];
    for (let i = 0; i < offsets.length; i++) {
      if (offsets[i] === 0) unwrittenSegments++;
      inOneRun &&= offsets[i] === end && end > 0;
      end += byteCounts[i];
      maxStoredBytes = Math.max(maxStoredBytes, byteCounts[i]);
    }
  }
  const unpackedBytes =
    segmentBytesOf(format) * (format.bits < 8 ? 8 / format.bits : format.bits % 8 ? 16 / format.bits : 1);
  if (format.compression !== UNCOMPRESSED && Math.max(unpackedBytes, maxStoredBytes) >= MAX_CHUNK_BYTES) {
    const problem = `it is compressed in pieces of ${formatBytes(unpackedBytes)}, and a piece must stay under 2 GiB`;
    throw unsupported(directory.file.path, problem, "Save it again in tiles, in smaller strips or uncompressed.");
  }
  return {
    format,
    directoryAt: directory.position,
    pixelsAt: inOneRun ? start : undefined,
    maxStoredBytes,
    unwrittenSegments,
  };
}
