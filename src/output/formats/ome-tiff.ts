import { badOption } from "../../base/errors.js";
import { ONE, type Vec3, withAxis } from "../../geometry/vector.js";
import { openArray } from "../../storage/formats/array-formats.js";
import { BATCH_BYTES, INDEXES_BYTES } from "../../storage/zarr/stored-chunks.js";
import { levelFactors } from "../volume/levels.js";
import type { OutputFormat } from "./format.js";
import { defaultTiffBlock, inPlanes, partialArrays } from "./partial-arrays.js";

/** The sides of a TIFF's tiles are multiples of this. */
const TILE_GRAIN: Vec3 = [16, 16, 1];

export const omeTiff: OutputFormat = {
  ...partialArrays(inPlanes),
  defaultName: "fused.ome.tif",
  suffix: /\.(tiff?|btf|tf[28])$/i,
  claimsSuffix: true,
  defaultCodec: "gzip",
  codecs: ["gzip", "raw"],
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
    write: async (file, packing) => (await import("./ome-tiff-writer.js")).writeOmeTiff(file, packing),
    bufferBytes: ({ levels }) => BATCH_BYTES + INDEXES_BYTES * levels.length,
    open: (path, _job, level, volume) => openArray({ format: "tiff", path, level, ...volume }),
  },
};
