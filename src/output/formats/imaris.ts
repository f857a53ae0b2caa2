// Imaris's HDF5, with the pyramid and the chunks that Imaris expects.

import { DATA_TYPES } from "../../base/data-type.js";
import { badOption } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { product, type Vec3 } from "../../geometry/vector.js";
import { openArray } from "../../storage/formats/array-formats.js";
import { BATCH_BYTES, INDEXES_BYTES } from "../../storage/zarr/stored-chunks.js";
import type { OutputFormat } from "./format.js";
import { CHUNKS_AT_ONCE, imarisFactors, imarisPath } from "./imaris-layout.js";
import { partialArrays } from "./partial-arrays.js";

export const imaris: OutputFormat = {
  ...partialArrays(),
  defaultName: "fused.ims",
  suffix: /\.ims$/i,
  claimsSuffix: true,
  defaultCodec: "gzip",
  codecs: ["gzip", "raw"],
  dataTypes: ["uint8", "uint16", "uint32", "float32"],
  layout({ size }, { block, levels }, dataType) {
    if (levels !== undefined) throw badOption("Imaris has a rule of its own for the pyramid. Leave --levels out.");
    // A chunk has about 1 MiB.
    const usual: Vec3 = size[2] === 1 ? [512, 512, 1] : [128, 128, 64 / DATA_TYPES[dataType].bytes];
    return { factors: imarisFactors(size), block: block ?? usual, shard: "auto" };
  },
  packer: {
    kind: "file",
    needsFileSystem: true,
    write: async (...args) => (await import("./imaris-writer.js")).writeImaris(...args),
    bufferBytes: ({ levels, dataType }) =>
      BATCH_BYTES +
      INDEXES_BYTES +
      4 * MIB +
      2 * CHUNKS_AT_ONCE * product(levels[0].blockSize) * DATA_TYPES[dataType].bytes,
    open: (path, { levels }, level, volume) =>
      openArray({ format: "hdf5", path, dataset: `${imarisPath(level, volume)}/Data`, crop: levels[level].size }),
  },
};
