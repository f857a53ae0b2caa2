import { openArray } from "../../storage/formats/array-formats.js";
import { BATCH_BYTES, INDEXES_BYTES } from "../../storage/zarr/stored-chunks.js";
import { levelFactors } from "../volume/levels.js";
import { bdvCellsPath } from "./bdv-paths.js";
import type { OutputFormat } from "./format.js";
import { partialArrays } from "./partial-arrays.js";

export const bdvHdf5: OutputFormat = {
  ...partialArrays(),
  defaultName: "fused.h5",
  suffix: /\.(h5|hdf5?|xml)$/i,
  claimsSuffix: true,
  defaultCodec: "gzip",
  codecs: ["gzip", "raw"],
  xml: { storage: "HDF5", suffix: ".h5" },
  // Blocks are small, because BigDataViewer decodes every chunk that its plane cuts.
  layout: (grid, { block = grid.size[2] === 1 ? [512, 512, 1] : [64, 64, 64], levels }) => ({
    factors: levelFactors(grid, levels),
    block,
    shard: "auto",
  }),
  packer: {
    kind: "file",
    needsFileSystem: true,
    write: async (...args) => (await import("./bdv-hdf5-writer.js")).writeBdvHdf5(...args),
    bufferBytes: () => BATCH_BYTES + INDEXES_BYTES,
    open: (path, _job, level, volume) => openArray({ format: "hdf5", path, dataset: bdvCellsPath(level, volume) }),
  },
};
