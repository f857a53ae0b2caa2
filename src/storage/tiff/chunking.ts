// Decides how the planes of an image are cut into chunks, and how much memory reading one takes.
import { DATA_TYPES } from "../../base/data-type.js";
import { KIB } from "../../base/format.js";
import { product, type Vec3 } from "../../geometry/vector.js";
import { COMPRESSIONS } from "./compression.js";
import { type PageFormat, rowBytesOf, segmentBytesOf } from "./page.js";
import type { Planes } from "./planes.js";
import { hasPackedBits } from "./samples.js";

export interface Chunking {
  readonly chunkSize: Vec3;
  /** The buffer for compressed segments. */
  readonly storedBytes: number;
  /** The buffer for rows as the file has them; 0 if they are voxels already, and are read into the chunk. */
  readonly rowsBytes: number;
  readonly spareRowBytes: number;
  readonly loadBytes: number;
}

/** An output block is 128 planes deep, so a chunk takes as little of one plane as can be read efficiently. */
const CHUNK_BYTES = 256 * KIB;
/** Rows of more than twice this many pixels are cut. A multiple of 8, so that packed samples are cut between bytes. */
const CUT_WIDTH = 4096;
/** A deeper chunk would mostly serve other blocks. */
const MAX_DEPTH = 64;
/** Finding a chunk in the cache costs as much as copying a block's share of one plane from it. */
const PLAIN_DEPTH = 4;
/** The directory and tables of a page, and the small objects that decoding a segment leaves behind. */
const [PAGE_OVERHEAD_BYTES, SEGMENT_OVERHEAD_BYTES] = [16 * KIB, 2 * KIB];

/** The least multiple of `step` that reaches `wanted`; all of `extent` rather than leave a sliver. */
function span(wanted: number, step: number, extent: number): number {
  const length = Math.ceil(wanted / step) * step;
  return extent < 1.5 * wanted ? extent : Math.min(length, extent);
}

function chunkSizeOf(format: PageFormat, size: Vec3, compressed: boolean): Vec3 {
  // Interleaved samples are read with every channel, so a chunk of very many has fewer voxels.
  const voxels = Math.ceil(CHUNK_BYTES / DATA_TYPES[format.dataType].bytes / Math.ceil(format.interleaved / 8));
  const cuttable = format.segmentWidth * format.segmentHeight > 4 * voxels && format.segmentWidth % 8 === 0;
  const whole = compressed || (format.tiled && !cuttable);
  let width = size[0] > 2 * CUT_WIDTH ? CUT_WIDTH : size[0];
  if (whole) width = span(Math.sqrt(voxels), format.segmentWidth, size[0]);
  const height = span(voxels / width, whole ? format.segmentHeight : 1, size[1]);
  const depth = width === size[0] && height === size[1] ? Math.ceil(voxels / (width * height)) : 1;
  return [width, height, Math.min(Math.max(depth, compressed ? 1 : PLAIN_DEPTH), MAX_DEPTH, size[2])];
}

export function chunkingOf(
  { format, direct, maxStoredBytes }: Pick<Planes, "format" | "direct" | "maxStoredBytes">,
  size: Vec3,
): Chunking {
  const codec = COMPRESSIONS[format.compression];
  const chunkSize = chunkSizeOf(format, size, codec !== undefined);
  const [width, height, depth] = chunkSize;
  // Uncompressed chunks need not start where segments do.
  const spill = codec ? 0 : 1;
  const perPlane = direct
    ? 1
    : (Math.ceil(width / format.segmentWidth) + spill) * (Math.ceil(height / format.segmentHeight) + spill);
  const storedBytes = codec ? Math.max(maxStoredBytes, Math.min(perPlane * maxStoredBytes, 2 * CHUNK_BYTES)) : 0;
  const areVoxels = !format.tiled && format.interleaved === 1 && !hasPackedBits(format);
  const rowsBytes = codec ? segmentBytesOf(format) : areVoxels ? 0 : rowBytesOf(format, width) * height;
  const spareRowBytes = format.predictor === 3 ? rowBytesOf(format, format.segmentWidth) : 0;
  const codecBytes = codec?.workBytes(rowsBytes, depth * perPlane * rowsBytes) ?? 0;
  const overheadBytes = direct
    ? PAGE_OVERHEAD_BYTES
    : depth * (PAGE_OVERHEAD_BYTES + perPlane * SEGMENT_OVERHEAD_BYTES);
  const chunkBytes = product(chunkSize) * DATA_TYPES[format.dataType].bytes;
  const loadBytes = chunkBytes + storedBytes + rowsBytes + spareRowBytes + codecBytes + overheadBytes;
  return { chunkSize, storedBytes, rowsBytes, spareRowBytes, loadBytes };
}
