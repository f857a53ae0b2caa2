// A pyramidal OME-TIFF in colour. Each tile is joined from the three channels and compressed here. The directories come
// last, so the places of all tiles are held until then.

import { promisify } from "node:util";
import { deflate } from "node:zlib";
import { sumOf } from "../../base/math.js";
import { cellBox, cellCounts, rasterOrder } from "../../geometry/cells.js";
import { ONE, product, type Vec3, withAxis } from "../../geometry/vector.js";
import { collectGarbage, noteGarbage } from "../../runtime/garbage.js";
import { packageVersion } from "../../runtime/version.js";
import { inflate } from "../../storage/codecs/deflate.js";
import { loadSharp } from "../../storage/codecs/sharp.js";
import {
  aligned,
  type Directory,
  encodeDirectory,
  numbers,
  short,
  text,
  tiffHeader,
} from "../../storage/tiff/writer.js";
import { readExtents, type StoredChunks } from "../../storage/zarr/stored-chunks.js";
import type { Job } from "../volume/job.js";
import type { Packing } from "./format.js";
import { HEADER, tagsOf } from "./ome-tiff-writer.js";
import { omeXml } from "./ome-xml.js";
import { RGB_TILES_AT_ONCE } from "./partial-arrays.js";
import { MARK, type SealedFile } from "./seal.js";

const deflateOnPool = promisify(deflate);
const [RGB_COLORS, YCBCR, JPEG_COMPRESSION] = [2, 6, 7];

interface Tiles {
  readonly level: number;
  readonly offsets: number[];
  readonly lengths: number[];
}

function colorTags(job: Job, { level, offsets, lengths }: Tiles): Directory {
  return {
    ...tagsOf(job, level),
    ...{
      samplesPerPixel: short(3),
      bitsPerSample: short(8, 8, 8),
      sampleFormat: short(1, 1, 1),
      planarConfiguration: short(1),
      photometric: short(RGB_COLORS),
    },
    ...(job.compression.jpegQuality && {
      compression: short(JPEG_COMPRESSION),
      photometric: short(YCBCR),
      chromaSubsampling: short(2, 2),
    }),
    tileOffsets: numbers("long8", offsets),
    tileByteCounts: numbers("long8", lengths),
  };
}

/** The padding repeats the edge of the image, since JPEG would smear a step into it. */
async function joinColors(colors: readonly StoredChunks[], cell: Vec3): Promise<Uint8Array> {
  const { size, blockSize, compression } = colors[0].array;
  const [[width, height], [across, down]] = [blockSize, cellBox(cell, blockSize, size).size];
  const pixels = new Uint8Array(3 * width * height);
  for (const [color, chunks] of colors.entries()) {
    for await (const {
      extents: [extent],
    } of chunks.locate({ min: cell, size: ONE })) {
      if (!extent) continue;
      const stored = new Uint8Array(extent.length);
      await readExtents([extent], stored);
      const plane = compression.useZlib ? inflate(stored, width * height) : stored;
      for (let y = 0, at = color; y < height; y++) {
        const row = Math.min(y, down - 1) * width;
        for (let x = 0; x < width; x++, at += 3) pixels[at] = plane[row + (x < across ? x : across - 1)];
      }
    }
  }
  noteGarbage(4 * pixels.length);
  return pixels;
}

async function encodeTile(
  pixels: Uint8Array,
  [width, height]: Vec3,
  { job: { compression }, output }: Packing,
): Promise<Uint8Array> {
  const { name, level, jpegQuality: quality } = compression;
  if (!quality) return name === "raw" ? pixels : deflateOnPool(pixels, { level });
  return (await loadSharp(output))(pixels, { raw: { width, height, channels: 3 } })
    .jpeg({ quality, chromaSubsampling: "4:2:0" })
    .toBuffer();
}

async function writeTiles(
  file: SealedFile,
  colors: readonly StoredChunks[],
  level: number,
  z: number,
  packing: Packing,
): Promise<Tiles> {
  const { size, blockSize } = colors[0].array;
  const tiles: Tiles = { level, offsets: [], lengths: [] };
  const cells = rasterOrder({ min: [0, 0, z], size: withAxis(cellCounts(size, blockSize), 2, 1) });
  for (let batch = take(cells, RGB_TILES_AT_ONCE); batch.length > 0; batch = take(cells, RGB_TILES_AT_ONCE)) {
    packing.signal?.throwIfAborted();
    for (const bytes of await Promise.all(
      batch.map(async (cell) => encodeTile(await joinColors(colors, cell), blockSize, packing)),
    )) {
      tiles.offsets.push(file.position);
      tiles.lengths.push(bytes.length);
      file.write(bytes);
    }
    packing.advance(3 * sumOf(batch, (cell) => product(cellBox(cell, blockSize, size).size)));
    await file.drain(HEADER);
    await collectGarbage();
  }
  return tiles;
}

function take<T>(items: Iterator<T>, most: number): T[] {
  return Array.from({ length: most }, () => items.next()).flatMap((item) => (item.done ? [] : [item.value]));
}

export async function writeRgbTiff(file: SealedFile, packing: Packing): Promise<void> {
  const { job } = packing;
  file.skip(HEADER.length);
  file.write(MARK);
  const planes: Tiles[][] = [];
  for (const timepoint of job.timepoints.keys()) {
    const stacks = job.levels.map((_, level) =>
      [0, 1, 2].map((color) => packing.chunksOf(level, 3 * timepoint + color)),
    );
    for (let z = 0; z < job.grid.size[2]; z++) {
      planes.push([]);
      for (const [level, colors] of stacks.entries())
        planes[planes.length - 1].push(await writeTiles(file, colors, level, z, packing));
    }
  }
  file.write(new Uint8Array(aligned(file.position) - file.position));
  file.patch(HEADER.position, tiffHeader(true, file.position));
  const firstTags = { description: text(omeXml(job, packing)), software: text(`volfuse ${packageVersion()}`) };
  for (const [index, [full, ...smaller]] of planes.entries()) {
    const own = { ...colorTags(job, full), ...(index === 0 && firstTags) };
    const withLevelsAt = (starts: number[]): Directory =>
      starts.length > 0 ? { ...own, subDirectories: numbers("directory8", starts) } : own;
    let end = file.position + encodeDirectory(true, withLevelsAt(smaller.map(() => 0)), 0).length;
    const below = smaller.map((tiles) => {
      const [start, bytes] = [end, encodeDirectory(true, colorTags(job, tiles), end)];
      end += bytes.length;
      return { start, bytes };
    });
    file.write(
      encodeDirectory(
        true,
        withLevelsAt(below.map(({ start }) => start)),
        file.position,
        index + 1 < planes.length ? end : 0,
      ),
    );
    for (const { bytes } of below) file.write(bytes);
    await file.drain();
  }
}
