import { badOption } from "../../base/errors.js";
import { sumOf } from "../../base/math.js";
import { cellCounts } from "../../geometry/cells.js";
import { ONE, product, type Vec3, withAxis } from "../../geometry/vector.js";
import { SHARP_BYTES } from "../../storage/codecs/sharp.js";
import { openArray } from "../../storage/formats/array-formats.js";
import { BATCH_BYTES, INDEXES_BYTES } from "../../storage/zarr/stored-chunks.js";
import type { Job } from "../volume/job.js";
import { levelFactors } from "../volume/levels.js";
import type { OutputFormat } from "./format.js";
import { defaultTiffBlock, inPlanes, partialArrays, RGB_TILES_AT_ONCE } from "./partial-arrays.js";

/** The sides of a TIFF's tiles are multiples of this. */
const TILE_GRAIN: Vec3 = [16, 16, 1];

/** What the place of one tile takes until its directory has been written. */
const TILE_ENTRY_BYTES = 64;

function colorBufferBytes({ levels, timepoints, compression }: Job): number {
  const [width, height] = levels[0].blockSize;
  const tiles = timepoints.length * sumOf(levels, ({ size }) => product(cellCounts(size, [width, height, 1])));
  const buffers = 3 * INDEXES_BYTES * levels.length + RGB_TILES_AT_ONCE * 12 * width * height;
  return buffers + TILE_ENTRY_BYTES * tiles + (compression.jpegQuality ? SHARP_BYTES : 0);
}

export const omeTiff: OutputFormat = {
  ...partialArrays(inPlanes),
  defaultName: "fused.ome.tif",
  suffix: /\.(tiff?|btf|tf[28])$/i,
  claimsSuffix: true,
  defaultCodec: "gzip",
  codecs: ["gzip", "raw"],
  takesJpeg: true,
  layout(grid, { block = defaultTiffBlock(grid), levels }) {
    if (block.some((side, axis) => side % TILE_GRAIN[axis] !== 0)) {
      throw badOption(`--block ${block} cannot be an OME-TIFF's tile: x and y must be multiples of ${TILE_GRAIN[0]}.`);
    }
    // Every level of an OME-TIFF has all planes, and its viewers expect x and y to shrink alike.
    const plane = { ...grid, size: withAxis(grid.size, 2, 1), voxelSize: ONE };
    return { factors: levelFactors(plane, levels), block, blockGrain: TILE_GRAIN, shard: "auto" };
  },
  packer: {
    kind: "file",
    async write(file, packing) {
      if (packing.job.isRgb) await (await import("./rgb-tiff-writer.js")).writeRgbTiff(file, packing);
      else await (await import("./ome-tiff-writer.js")).writeOmeTiff(file, packing);
    },
    bufferBytes: (job) => (job.isRgb ? colorBufferBytes(job) : BATCH_BYTES + INDEXES_BYTES * job.levels.length),
    open: (path, _job, level, volume) => openArray({ format: "tiff", path, level, ...volume }),
  },
};
