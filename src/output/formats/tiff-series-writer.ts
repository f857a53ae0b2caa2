// A folder with a plain TIFF for each plane. Each is in strips, as ImageJ reads it, and is put together from raw tiles.

import { promisify } from "node:util";
import { deflate } from "node:zlib";
import { parseUnit } from "../../base/units.js";
import { roomToDeflate } from "../../runtime/allowances.js";
import { collectGarbage, noteGarbage } from "../../runtime/garbage.js";
import { packageVersion } from "../../runtime/version.js";
import type { Scratch } from "../../storage/bytes/scratch.js";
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
} from "../../storage/tiff/writer.js";
import type { StoredChunks } from "../../storage/zarr/stored-chunks.js";
import type { Packing } from "./format.js";
import { stripRows } from "./partial-arrays.js";
import { MARK, type SealedFile } from "./seal.js";
import { readStrip } from "./strips.js";

const deflateOnPool = promisify(deflate);
const HEADER = { position: 0, length: 16 };
/** Leaves room for the directory, below the 4 GiB that classic TIFF can address. */
const MAX_CLASSIC_BYTES = 2 ** 32 - 2 ** 20;

/** ImageJ takes the unit, the z step and the origin, which it counts in voxels, from the description. */
function calibrationOf({ job: { grid, dataType, timeStep }, ranges }: Packing, channel: number): Directory {
  const { voxelSize, physicalOrigin } = grid;
  const { start, end } = ranges[channel];
  const lines = [
    "ImageJ=1.53t",
    "images=1",
    `unit=${parseUnit(grid.unit)?.symbol.replace("um", "micron").replace("Å", "angstrom") ?? "pixel"}`,
    `spacing=${voxelSize[2]}`,
    ...(timeStep ? [`finterval=${timeStep}`] : []),
    ...[..."xyz"].map((name, axis) => `${name}origin=${-physicalOrigin[axis] / voxelSize[axis]}`),
    // ImageJ shifts signed integers, and would take their range for a shifted one.
    ...(dataType.startsWith("int") ? [] : [`min=${start}`, `max=${end}`]),
  ];
  const noUnit = 1;
  return {
    description: text(`${lines.join("\n")}\n`),
    xResolution: rational(1 / voxelSize[0]),
    yResolution: rational(1 / voxelSize[1]),
    resolutionUnit: short(noUnit),
    software: text(`volfuse ${packageVersion()}`),
  };
}

export async function writePlane(
  file: SealedFile,
  { chunks, z, scratch }: { chunks: StoredChunks; z: number; scratch: Scratch },
  packing: Packing,
): Promise<void> {
  const { job, signal, advance } = packing;
  const { size, dataType, channel } = chunks.array;
  const [width, height] = size;
  const { name, level } = job.compression;
  const rowsPerStrip = stripRows(job);
  const [offsets, lengths]: number[][] = [[], []];
  file.skip(HEADER.length);
  file.write(MARK);
  for (let top = 0; top < height; top += rowsPerStrip) {
    signal?.throwIfAborted();
    scratch.reset();
    const rows = Math.min(rowsPerStrip, height - top);
    const strip = await readStrip(chunks, z, top, rows, scratch);
    const chunkSize = roomToDeflate(strip.length);
    offsets.push(file.position);
    file.write(name === "raw" ? strip : await deflateOnPool(strip, { level, chunkSize }));
    lengths.push(file.position - offsets[offsets.length - 1]);
    await file.drain(HEADER);
    advance(rows * width);
    if (name !== "raw") noteGarbage(chunkSize);
    await collectGarbage();
  }
  file.write(new Uint8Array(aligned(file.position) - file.position));
  const isBig = file.position > MAX_CLASSIC_BYTES;
  const directory = {
    ...greyImage(width, height, dataType, name !== "raw"),
    ...calibrationOf(packing, channel),
    rowsPerStrip: long(rowsPerStrip),
    stripOffsets: numbers(isBig ? "long8" : "long", offsets),
    stripByteCounts: numbers("long", lengths),
  };
  file.patch(HEADER.position, tiffHeader(isBig, file.position));
  file.write(encodeDirectory(isBig, directory, file.position));
}
