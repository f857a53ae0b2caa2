// A pyramidal BigTIFF, written from front to back. Each plane has a directory in the main chain, and its smaller levels
// hang from that as SubIFDs. Each directory is followed by the offsets and lengths of its tiles, and then by the tiles.
// Those tables are never held: the shards' indexes are gone through once for each.

import { DATA_TYPES } from "../../base/data-type.js";
import { parseUnit } from "../../base/units.js";
import type { Box } from "../../geometry/box.js";
import { cellCounts } from "../../geometry/cells.js";
import type { Vec3 } from "../../geometry/vector.js";
import { packageVersion } from "../../runtime/version.js";
import { u64 } from "../../storage/bytes/fields.js";
import { BLANK, type Encoder } from "../../storage/codecs/codec.js";
import { zlibEncoder } from "../../storage/codecs/zlib.js";
import {
  aligned,
  type Directory,
  encodeDirectory,
  greyImage,
  long,
  numbers,
  rational,
  short,
  text,
  tiffHeader,
  type Value,
} from "../../storage/tiff/writer.js";
import type { StoredChunks } from "../../storage/zarr/stored-chunks.js";
import { type Job, volumeCount } from "../volume/job.js";
import type { Packing } from "./format.js";
import { omeXml } from "./ome-xml.js";
import { MARK, type SealedFile } from "./seal.js";

const ENTRY_BYTES = 8;
const ENTRIES_AT_ONCE = 4096;
const NANOMETERS_PER_CENTIMETER = 1e7;

interface Place {
  readonly offset: number;
  readonly length: number;
}

interface Level {
  readonly tags: Directory;
  readonly tileCounts: Vec3;
  /** All empty tiles of the level share this one, because not every reader takes a tile of no bytes. */
  readonly blank: Place;
}

/** One plane of one level. */
interface Image extends Level {
  readonly chunks: StoredChunks;
  readonly z: number;
}

export function tagsOf({ levels, grid, dataType, compression }: Job, level: number): Directory {
  const { size, blockSize, factors } = levels[level];
  const unit = parseUnit(grid.unit);
  const scale = unit ? NANOMETERS_PER_CENTIMETER / unit.nanometers : 1;
  const [none, centimeter] = [1, 3];
  return {
    ...greyImage(size[0], size[1], dataType, compression.name !== "raw"),
    subfileType: long(level > 0 ? 1 : 0),
    tileWidth: long(blockSize[0]),
    tileHeight: long(blockSize[1]),
    xResolution: rational(scale / (grid.voxelSize[0] * factors[0])),
    yResolution: rational(scale / (grid.voxelSize[1] * factors[1])),
    resolutionUnit: short(unit ? centimeter : none),
  };
}

async function writeBlankTile(file: SealedFile, { levels, dataType, compression }: Job, level: number): Promise<Place> {
  const [width, height] = levels[level].blockSize;
  const bytes = width * height * DATA_TYPES[dataType].bytes;
  const offset = file.position;
  const plain: Encoder = () => (slab) => file.write(slab);
  const encode = (compression.name === "raw" ? plain : zlibEncoder(compression.level))(bytes, file);
  for (let at = 0; at < bytes; at += BLANK.length) {
    await encode(BLANK.subarray(0, bytes - at));
    await file.drain(HEADER);
  }
  return { offset, length: file.position - offset };
}

function tilesOf({ tileCounts: [across, down], z }: Image): Box {
  return { min: [0, 0, z], size: [across, down, 1] };
}

/** Where the tiles of an image come to lie, some at a time, if the stored ones start at `offset`. */
async function* placesOf(image: Image, offset: number): AsyncGenerator<Place[]> {
  for await (const { extents } of image.chunks.locate(tilesOf(image))) {
    yield extents.map((extent) => {
      if (!extent) return image.blank;
      offset += extent.length;
      return { offset: offset - extent.length, length: extent.length };
    });
  }
}

/** An image, laid out from its directory on. */
interface Layout {
  readonly image: Image;
  readonly start: number;
  readonly directory: Directory;
  /** A lone tile's offset and length are in the directory. */
  readonly hasTables: boolean;
  readonly tilesStart: number;
  readonly end: number;
}

async function layOut(image: Image, start: number, moreTags: Directory): Promise<Layout> {
  const count = image.tileCounts[0] * image.tileCounts[1];
  const tableBytes = count > 1 ? count * ENTRY_BYTES : 0;
  const table = (content: Value["content"]): Value => ({ type: "long8", count, content });
  const tags = { ...image.tags, ...moreTags, tileOffsets: table(0), tileByteCounts: table(0) };
  const tablesStart = start + encodeDirectory(true, tags, start).length;
  const tilesStart = tablesStart + 2 * tableBytes;
  let [end, last] = [tilesStart, image.blank];
  for await (const places of placesOf(image, tilesStart)) {
    for (last of places) if (last !== image.blank) end += last.length;
  }
  const directory = {
    ...tags,
    tileOffsets: table(count > 1 ? tablesStart : u64(last.offset)),
    tileByteCounts: table(count > 1 ? tablesStart + tableBytes : u64(last.length)),
  };
  return { image, start, directory, hasTables: count > 1, tilesStart, end: aligned(end) };
}

async function writeTable(file: SealedFile, { image, tilesStart }: Layout, field: keyof Place): Promise<void> {
  const entries: number[] = [];
  for await (const places of placesOf(image, tilesStart)) {
    for (const place of places) {
      if (entries.push(place[field]) < ENTRIES_AT_ONCE) continue;
      file.write(u64(...entries.splice(0)));
      await file.drain();
    }
  }
  file.write(u64(...entries));
}

async function writeImage(file: SealedFile, layout: Layout, next: number, { signal, advance }: Packing): Promise<void> {
  const { image, start, directory, end } = layout;
  signal?.throwIfAborted();
  file.write(encodeDirectory(true, directory, start, next));
  if (layout.hasTables) {
    await writeTable(file, layout, "offset");
    await writeTable(file, layout, "length");
  }
  const [width, height] = image.chunks.array.size;
  const voxelsPerByte = (width * height) / Math.max(1, end - layout.tilesStart);
  let voxelsLeft = width * height;
  for await (const { bytes } of image.chunks.copy(tilesOf(image))) {
    signal?.throwIfAborted();
    file.write(bytes);
    await file.drain();
    advance(Math.floor(bytes.length * voxelsPerByte));
    voxelsLeft -= Math.floor(bytes.length * voxelsPerByte);
  }
  advance(voxelsLeft);
  if (aligned(file.position) !== end) throw new Error(`its tiles end at ${file.position}, and not at ${end}`);
  file.write(BLANK.subarray(0, end - file.position));
  await file.drain();
}

/** `images` has the plane on each level. */
export async function writePlane(
  file: SealedFile,
  [full, ...smaller]: readonly Image[],
  { moreTags, isLast }: { moreTags: Directory; isLast: boolean },
  packing: Packing,
): Promise<void> {
  const pointingTo = (starts: number[]): Directory =>
    starts.length > 0 ? { subDirectories: numbers("directory8", starts) } : {};
  const main = await layOut(full, file.position, { ...moreTags, ...pointingTo(smaller.map(() => 0)) });
  const below: Layout[] = [];
  for (const image of smaller) below.push(await layOut(image, (below.at(-1) ?? main).end, {}));
  const directory = { ...main.directory, ...pointingTo(below.map(({ start }) => start)) };
  await writeImage(file, { ...main, directory }, isLast ? 0 : (below.at(-1) ?? main).end, packing);
  for (const layout of below) await writeImage(file, layout, 0, packing);
}

export async function writeOmeTiff(file: SealedFile, packing: Packing): Promise<void> {
  const { job } = packing;
  file.skip(HEADER.length);
  file.write(MARK);
  const levels: Level[] = [];
  for (const [level, { size, blockSize }] of job.levels.entries()) {
    const blank = await writeBlankTile(file, job, level);
    levels.push({ tags: tagsOf(job, level), tileCounts: cellCounts(size, blockSize), blank });
  }
  file.write(BLANK.subarray(0, aligned(file.position) - file.position));
  file.patch(HEADER.position, tiffHeader(true, file.position));

  const [volumes, planes] = [volumeCount(job), job.grid.size[2]];
  const firstTags = { description: text(omeXml(job, packing)), software: text(`volfuse ${packageVersion()}`) };
  for (let volume = 0; volume < volumes; volume++) {
    const stacks = levels.map((level, i) => ({ ...level, chunks: packing.chunksOf(i, volume) }));
    for (let z = 0; z < planes; z++) {
      const index = volume * planes + z;
      const role = { moreTags: index === 0 ? firstTags : {}, isLast: index === volumes * planes - 1 };
      const images = stacks.map((stack) => ({ ...stack, z }));
      await writePlane(file, images, role, packing);
    }
  }
}

export const HEADER = { position: 0, length: 16 };
