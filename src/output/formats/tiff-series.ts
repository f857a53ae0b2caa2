import { DATA_TYPES } from "../../base/data-type.js";
import { badOption } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { ONE, withAxis } from "../../geometry/vector.js";
import type { ChunkedArray } from "../../storage/array/chunked-array.js";
import { openArray } from "../../storage/formats/array-formats.js";
import { joinLocation } from "../../storage/store/location.js";
import { INDEXES_BYTES } from "../../storage/zarr/stored-chunks.js";
import { type Job, type Volume, volumeCount } from "../volume/job.js";
import type { OutputFormat } from "./format.js";
import { defaultTiffBlock, inPlanes, partialArrays, stripRows } from "./partial-arrays.js";

/** Where a plane lies in a series. Tools take a folder for a stack, so each of several volumes has its own. */
function planeKey(job: Job, { channel, timepoint }: Volume, z: number): string {
  const name = `z${String(z).padStart(Math.max(4, String(job.grid.size[2] - 1).length), "0")}.tif`;
  return volumeCount(job) > 1 ? `ch${channel}tp${timepoint}/${name}` : name;
}

/** The planes of a series that are compressed or uploaded at once. Node's pool has this many threads. */
const PLANES_AT_ONCE = 4;

/** Opens the planes as one array. They are all cut into chunks alike. */
async function openSeries(output: string, job: Job, _level: number, volume: Volume): Promise<ChunkedArray> {
  const openPlane = (z: number): Promise<ChunkedArray> =>
    openArray({ format: "tiff", path: joinLocation(output, planeKey(job, volume, z)) });
  let open = { z: 0, plane: await openPlane(0) };
  return {
    layout: { ...open.plane.layout, size: job.grid.size },
    async readChunk(cell, scratch) {
      if (open.z !== cell[2]) open = { z: cell[2], plane: await openPlane(cell[2]) };
      return open.plane.readChunk(withAxis(cell, 2, 0), scratch);
    },
  };
}

export const tiffSeries: OutputFormat = {
  // A strip takes a few rows from each of many tiles, so compressed tiles would be decoded again and again.
  ...partialArrays((array) => ({ ...inPlanes(array), compression: { name: "raw", level: 0 } })),
  defaultName: "fused-planes",
  suffix: /\.(tiff?|btf|tf[28])$/i,
  defaultCodec: "raw",
  codecs: ["raw", "gzip"],
  layout(grid, { block = defaultTiffBlock(grid), levels = 1 }) {
    if (levels === 1) return { factors: [ONE], block, shard: "auto" };
    throw badOption("a tiff-series has no pyramid. Leave --levels out, and use --downsample for smaller planes.");
  },
  packer: {
    kind: "planes",
    planesAtOnce: PLANES_AT_ONCE,
    keyOf: planeKey,
    write: async (...args) => (await import("./tiff-series-writer.js")).writePlane(...args),
    open: openSeries,
    bufferBytes(job) {
      // A strip is held three times: as rows of tiles, as rows of the plane, and compressed.
      const rowBytes = (job.grid.size[0] + job.levels[0].blockSize[0]) * DATA_TYPES[job.dataType].bytes;
      return 2 * INDEXES_BYTES + PLANES_AT_ONCE * (3 * stripRows(job) * rowBytes + MIB / 2);
    },
  },
};
