// BigDataViewer's layout in HDF5: a setup for each channel.

import { product } from "../../geometry/vector.js";
import { parseUnit } from "../../loader/catalog/units.js";
import { openArray } from "../../storage/formats/array-formats.js";
import { addShards } from "../../storage/hdf5/writer/copy.js";
import { Hdf5Writer } from "../../storage/hdf5/writer/file.js";
import type { Attributes } from "../../storage/hdf5/writer/messages.js";
import { BATCH_BYTES, INDEXES_BYTES } from "../../storage/zarr/stored-chunks.js";
import type { Volume } from "../volume/job.js";
import { type Job, volumeAt, volumeCount } from "../volume/job.js";
import { levelFactors, physicalLevel } from "../volume/levels.js";
import { omero, provenance } from "./attributes.js";
import type { OutputFormat, Packing } from "./format.js";
import { partialArrays } from "./partial-arrays.js";
import { MARK, type SealedFile } from "./seal.js";

/** The voxels have the type that `dataType` states. Without it, BigDataViewer takes int16 for uint16. */
function addBdvSetup(hdf5: Hdf5Writer, setup: number, { levels, dataType }: Pick<Job, "levels" | "dataType">): void {
  const [path, shape] = [bdvSetupPath(setup), [levels.length, 3]];
  hdf5.addGroup(path, { dataType });
  hdf5.addTable(`${path}/resolutions`, { values: Float64Array.from(levels.flatMap(({ factors }) => factors)), shape });
  hdf5.addTable(`${path}/subdivisions`, { values: Int32Array.from(levels.flatMap((level) => level.blockSize)), shape });
}

/** For readers that do not look at the XML, such as Fiji's HDF5 plugin. */
function calibrationOf({ grid, levels }: Job, level: number): Attributes {
  const unit = parseUnit(grid.unit);
  if (!unit) return {};
  const { voxelSize } = physicalLevel(grid, levels[level].factors);
  const values = Float64Array.from(voxelSize.toReversed(), (side) => side * (unit.nanometers / 1000));
  return { element_size_um: { values, shape: [3] } };
}

async function writeBdvHdf5(file: SealedFile, packing: Packing, sealBytes: number): Promise<void> {
  const { job, signal, advance } = packing;
  const hdf5 = new Hdf5Writer(file);
  file.write(MARK);
  hdf5.addGroup("", { volfuse: JSON.stringify(provenance(job, packing)), omero: JSON.stringify(omero(job, packing)) });
  for (const setup of job.channels.keys()) addBdvSetup(hdf5, setup, job);
  for (let volume = 0; volume < volumeCount(job); volume++) {
    for (const [level, { size }] of job.levels.entries()) {
      let counted = 0;
      const onChunk = (fraction: number): void => {
        const voxels = Math.floor(fraction * product(size));
        advance(voxels - counted);
        counted = voxels;
      };
      const [path, chunks] = [bdvCellsPath(level, volumeAt(job, volume)), packing.chunksOf(level, volume)];
      await addShards({ hdf5, file, signal, onChunk }, path, chunks, calibrationOf(job, level));
      onChunk(1);
    }
  }
  hdf5.finish(sealBytes);
}

const digits = (value: number, count: number): string => String(value).padStart(count, "0");

function bdvSetupPath(setup: number): string {
  return `s${digits(setup, 2)}`;
}

function bdvCellsPath(level: number, { channel, timepoint }: Volume): string {
  return `t${digits(timepoint, 5)}/${bdvSetupPath(channel)}/${level}/cells`;
}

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
    write: writeBdvHdf5,
    bufferBytes: () => BATCH_BYTES + INDEXES_BYTES,
    open: (path, _job, level, volume) => openArray({ format: "hdf5", path, dataset: bdvCellsPath(level, volume) }),
  },
};
