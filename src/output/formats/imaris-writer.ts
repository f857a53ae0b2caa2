// The layout of Imaris 5.5, which all later versions read. Each of its attributes is an array of single characters.

import type { DataType } from "../../base/data-type.js";
import { roundOffNoise, sumOf } from "../../base/math.js";
import { unitRatio } from "../../base/units.js";
import { AXES, type Axis, perAxis, product } from "../../geometry/vector.js";
import { addShards } from "../../storage/hdf5/writer/copy.js";
import { Hdf5Writer } from "../../storage/hdf5/writer/file.js";
import type { Attributes } from "../../storage/hdf5/writer/messages.js";
import { nameOf } from "../../storage/store/location.js";
import { volumeAt, volumeCount } from "../volume/job.js";
import { provenance } from "./attributes.js";
import type { Packing } from "./format.js";
import { HISTOGRAM_BINS, type Histogram, histogramOf, visitRows } from "./histogram.js";
import { CHUNKS_AT_ONCE, imarisPath } from "./imaris-layout.js";
import { Thumbnail } from "./imaris-thumbnail.js";
import { MARK, type SealedFile } from "./seal.js";

/** An attribute of HDF5's oldest kind holds less than 64 KiB. */
const MAX_TEXT_LENGTH = 16_000;
/** Imaris needs a date for each time point, and the input's is not known. */
const FIRST_DATE = Date.UTC(2000, 0, 1);

function texts(values: Readonly<Record<string, string | number | undefined>>): Attributes {
  return Object.fromEntries(
    Object.entries(values).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, { characters: String(value).slice(0, MAX_TEXT_LENGTH) }]],
    ),
  );
}

function addInfo(hdf5: Hdf5Writer, packing: Packing): void {
  const { job, ranges, output } = packing;
  const { grid, channels, timepoints, timeStep = 1 } = job;
  const dateOf = (index: number): string =>
    new Date(FIRST_DATE + 1000 * timeStep * index).toISOString().replace("T", " ").slice(0, -1);
  // The extents are the outer edges of the voxels.
  const edge = (axis: Axis, voxel: number): number =>
    roundOffNoise((grid.physicalOrigin[axis] + (voxel - 0.5) * grid.voxelSize[axis]) * unitRatio(grid.unit, "um"));
  const extents = AXES.flatMap((axis) => [
    ["XYZ"[axis], grid.size[axis]],
    [`ExtMin${axis}`, edge(axis, 0)],
    [`ExtMax${axis}`, edge(axis, grid.size[axis])],
  ]);
  const groups = {
    Image: {
      ...Object.fromEntries(extents),
      Unit: "um",
      Name: nameOf(output),
      Noc: channels.length,
      RecordingDate: dateOf(0),
    },
    ImarisDataSet: { Creator: "volfuse", NumberOfImages: 1, Version: "5.5" },
    TimeInfo: {
      DatasetTimePoints: timepoints.length,
      FileTimePoints: timepoints.length,
      ...Object.fromEntries(timepoints.map((_, i) => [`TimePoint${i + 1}`, dateOf(i)])),
    },
    volfuse: { Provenance: JSON.stringify(provenance(job, packing)) },
  };
  for (const [name, values] of Object.entries(groups)) hdf5.addGroup(`DataSetInfo/${name}`, texts(values));
  for (const [i, { name, color, emissionWavelength }] of channels.entries()) {
    const Color = Array.from(Buffer.from(color, "hex"), (part) => (part / 255).toFixed(3)).join(" ");
    const ColorRange = `${ranges[i].start} ${ranges[i].end}`;
    hdf5.addGroup(
      `DataSetInfo/Channel ${i}`,
      texts({
        Name: name,
        Color,
        ColorMode: "BaseColor",
        ColorOpacity: 1,
        ColorRange,
        GammaCorrection: 1,
        LSMEmissionWavelength: emissionWavelength,
      }),
    );
  }
}

/** There are 256 bins, and for more than 8 bits also 1,024. */
function addHistograms(hdf5: Hdf5Writer, path: string, { min, max, counts }: Histogram, dataType: DataType): void {
  for (const [suffix, bins] of Object.entries(dataType === "uint8" ? { "": 256 } : { "": 256, 1024: HISTOGRAM_BINS })) {
    const width = HISTOGRAM_BINS / bins;
    const values = BigUint64Array.from({ length: bins }, (_, bin) =>
      BigInt(sumOf(counts.subarray(bin * width, (bin + 1) * width), Number)),
    );
    hdf5.addTable(`${path}/Histogram${suffix}`, { values, shape: [bins] });
    hdf5.addGroup(path, texts({ [`HistogramMin${suffix}`]: min, [`HistogramMax${suffix}`]: max }));
  }
}

export async function writeImaris(file: SealedFile, packing: Packing, sealBytes: number): Promise<void> {
  const { job, signal, advance, ranges } = packing;
  const { dataType, levels } = job;
  const [hdf5, thumbnail] = [new Hdf5Writer(file), new Thumbnail(levels[levels.length - 1], job.grid)];
  file.write(MARK);
  hdf5.addGroup("", {
    ...texts({
      ImarisDataSet: "ImarisDataSet",
      ImarisVersion: "5.5.0",
      DataSetDirectoryName: "DataSet",
      DataSetInfoDirectoryName: "DataSetInfo",
      ThumbnailDirectoryName: "Thumbnail",
    }),
    NumberOfDataSets: { values: Uint32Array.of(1), shape: [1] },
  });
  addInfo(hdf5, packing);
  for (let index = 0; index < volumeCount(job); index++) {
    const volume = volumeAt(job, index);
    for (const [level, { size, blockSize }] of levels.entries()) {
      const [path, chunks] = [imarisPath(level, volume), packing.chunksOf(level, index)];
      const isShown = volume.timepoint === 0 && level === levels.length - 1;
      let uncounted = product(size);
      const counting = histogramOf(dataType, product(size), (visit) =>
        visitRows(chunks, CHUNKS_AT_ONCE, signal, (row, x, y, z) => {
          visit(row, x, y, z);
          if (isShown) thumbnail.addRow(row, x, y);
          if (y % blockSize[1] !== 0) return;
          const voxels = Math.min(uncounted, row.length * Math.min(blockSize[1], size[1] - y));
          uncounted -= voxels;
          advance(voxels);
        }),
      );
      const padded = perAxis((axis) => Math.ceil(size[axis] / blockSize[axis]) * blockSize[axis]);
      // This thread copies chunks while Node's threads inflate others. Both end before any failure is passed on.
      const copying = addShards(
        { hdf5, file, signal },
        `${path}/Data`,
        packing.chunksOf(level, index),
        undefined,
        padded,
      );
      await Promise.allSettled([counting, copying]);
      const [histogram] = await Promise.all([counting, copying]);
      advance(uncounted);
      if (isShown) thumbnail.endChannel(job.channels[volume.channel].color, ranges[volume.channel]);
      hdf5.addGroup(path, texts({ ImageSizeX: size[0], ImageSizeY: size[1], ImageSizeZ: size[2] }));
      addHistograms(hdf5, path, histogram, dataType);
    }
  }
  hdf5.addTable("Thumbnail/Data", thumbnail.table);
  hdf5.finish(sealBytes);
}
