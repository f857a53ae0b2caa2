// BigDataViewer's layout in HDF5: a setup for each channel.

import { parseUnit } from "../../base/units.js";
import { product } from "../../geometry/vector.js";
import { addShards } from "../../storage/hdf5/writer/copy.js";
import { Hdf5Writer } from "../../storage/hdf5/writer/file.js";
import type { Attributes } from "../../storage/hdf5/writer/messages.js";
import { type Job, volumeAt, volumeCount } from "../volume/job.js";
import { physicalLevel } from "../volume/levels.js";
import { omero, provenance } from "./attributes.js";
import { bdvCellsPath, bdvSetupPath } from "./bdv-paths.js";
import type { Packing } from "./format.js";
import { MARK, type SealedFile } from "./seal.js";

/** The voxels have the type that `dataType` states. Without it, BigDataViewer takes int16 for uint16. */
function addBdvSetup(hdf5: Hdf5Writer, setup: number, { levels, dataType }: Pick<Job, "levels" | "dataType">): void {
  const [path, shape] = [bdvSetupPath(setup), [levels.length, 3]];
  hdf5.addGroup(path, { dataType });
  hdf5.addTable(`${path}/resolutions`, { values: Float64Array.from(levels.flatMap(({ factors }) => factors)), shape });
  hdf5.addTable(`${path}/subdivisions`, { values: Int32Array.from(levels.flatMap((level) => level.blockSize)), shape });
}

/** The voxel size is also stated here, for readers that do not look at the XML, such as Fiji's HDF5 plugin. */
function calibrationOf({ grid, levels }: Job, level: number): Attributes {
  const unit = parseUnit(grid.unit);
  if (!unit) return {};
  const { voxelSize } = physicalLevel(grid, levels[level].factors);
  const values = Float64Array.from(voxelSize.toReversed(), (side) => side * (unit.nanometers / 1000));
  return { element_size_um: { values, shape: [3] } };
}

export async function writeBdvHdf5(file: SealedFile, packing: Packing, sealBytes: number): Promise<void> {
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
