import { withAxis } from "../../geometry/vector.js";
import type { ChunkedArray } from "../../storage/array/chunked-array.js";
import { openArray } from "../../storage/formats/array-formats.js";
import { joinLocation } from "../../storage/store/location.js";
import { type Job, type Volume, volumeCount } from "../volume/job.js";
import type { OutputFormat } from "./format.js";
import { inRawPlanes, layoutWithoutPyramid, partialArrays, stripBufferBytes } from "./partial-arrays.js";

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
  ...partialArrays(inRawPlanes),
  defaultName: "fused-planes",
  suffix: /\.(tiff?|btf|tf[28])$/i,
  defaultCodec: "raw",
  codecs: ["raw", "gzip"],
  layout: layoutWithoutPyramid("a tiff-series"),
  packer: {
    kind: "planes",
    planesAtOnce: PLANES_AT_ONCE,
    keyOf: planeKey,
    write: async (...args) => (await import("./tiff-series-writer.js")).writePlane(...args),
    open: openSeries,
    bufferBytes: (job) => stripBufferBytes(job, PLANES_AT_ONCE),
  },
};
