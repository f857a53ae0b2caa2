// Display ranges come from the voxels on a fixed, sparse lattice, which tasks pick up as they pass. So they cost no
// second pass, and do not depend on blocks or on how often the job was resumed.
import { asVoxels, DATA_TYPES, type DataType } from "../../base/data-type.js";
import { perAxis, product, type Vec3 } from "../../geometry/vector.js";
import { bytesOf, type Raster } from "../../kernels/raster.js";
import type { Job } from "./job.js";

const SAMPLES_PER_CHANNEL = 16384;
const SAMPLED_TIMEPOINTS = 16;

export interface DisplayRange {
  /** What the type, or for floats the data, can hold. */
  readonly min: number;
  readonly max: number;
  /** What is shown from black to full brightness. */
  readonly start: number;
  readonly end: number;
}

/** The spacing of the samples in a volume, or undefined if its time point is not sampled. */
export function sampleSpacing({ grid: { size }, timepoints }: Job, timepoint: number): Vec3 | undefined {
  const every = Math.ceil(timepoints.length / SAMPLED_TIMEPOINTS);
  if (timepoint % every !== 0) return undefined;
  const wanted = SAMPLES_PER_CHANNEL / Math.ceil(timepoints.length / every);
  for (let length = 1; ; length = Math.ceil(length * 1.1)) {
    const spacing = perAxis((axis) => Math.min(length, size[axis]));
    if (product(perAxis((axis) => size[axis] / spacing[axis])) <= wanted) return spacing;
  }
}

/** Adds the lattice's voxels within a raster to `samples`. Zeros are left out: most are uncovered space. */
export function takeSamples(raster: Raster, spacing: Vec3, samples: number[]): void {
  const { min, size } = raster.box;
  const voxels = asVoxels(bytesOf(raster), raster.dataType);
  const first = perAxis((axis) => {
    const offset = Math.floor(spacing[axis] / 2) - min[axis];
    return offset - spacing[axis] * Math.floor(offset / spacing[axis]);
  });
  for (let z = first[2]; z < size[2]; z += spacing[2]) {
    for (let y = first[1]; y < size[1]; y += spacing[1]) {
      for (let x = first[0]; x < size[0]; x += spacing[0]) {
        const value = voxels[x + size[0] * (y + size[1] * z)];
        if (value !== 0 && Number.isFinite(value)) samples.push(value);
      }
    }
  }
}

/** The range runs from the 0.1th to the 99.9th percentile. */
export function displayRange(samples: ArrayLike<number>, dataType: DataType): DisplayRange {
  const sorted = Float64Array.from(samples).sort();
  const at = (share: number): number => sorted[Math.round(share * (sorted.length - 1))] ?? 0;
  const type = DATA_TYPES[dataType];
  const isFloat = type.max === Infinity;
  let [start, end] = [at(0.001), at(0.999)];
  if (start === end) [start, end] = end === 0 ? [0, isFloat ? 1 : type.max] : [Math.min(0, start), Math.max(0, end)];
  return {
    min: isFloat ? Math.min(start, at(0)) : type.min,
    max: isFloat ? Math.max(end, at(1)) : type.max,
    start,
    end,
  };
}
