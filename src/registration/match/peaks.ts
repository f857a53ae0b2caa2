// Finds the points in one block of a view, to a fraction of a voxel.

import { isFloat } from "../../base/data-type.js";
import { type Box, boxOfSize, growBox, intersect, moveBox } from "../../geometry/box.js";
import { rasterOrder } from "../../geometry/cells.js";
import { applyMatrix, invertMatrix, matrixOf } from "../../geometry/matrix.js";
import { AXES, dotProduct, perAxis, scaleVector, type Vec3, ZERO } from "../../geometry/vector.js";
import type { ChunkAccess } from "../../loader/fetch/compute.js";
import { filterImage, gaussianFilter } from "../images/filters.js";
import { addImage, type FloatImage, scaleImage, valuesOf, withImages } from "../images/image.js";
import { type DetectionSettings, type DetectionTask, haloOf } from "../images/protocol.js";
import { storedReader } from "../images/readers.js";

/** Noise reaches this many of its standard deviations in about one of a billion voxels. */
const SIGNIFICANCE = 6;
const [NOISE_SAMPLES, ROUNDING_NOISE] = [4096, 0.3];
/** The border of a view cuts a point off and so moves its peak. Points within this many sigmas of it are left out. */
const BORDER_SIGMAS = 1.5;
const [LEAST_SIGMA, MOST_PEAKS] = [0.4, 20_000];

interface Peak {
  readonly at: number;
  readonly position: Vec3;
  readonly response: number;
}

function blurred(image: FloatImage, sigmas: Vec3): FloatImage {
  return filterImage(image, (axis) =>
    gaussianFilter(
      image.size[axis],
      { start: 0, step: 1, count: image.size[axis] },
      Math.max(LEAST_SIGMA, sigmas[axis]),
    ),
  );
}

/** The noise of a voxel, from second differences along x. Their 80th percentile allows for a block that is partly bright. */
function voxelNoiseOf(image: FloatImage): number {
  const values = valuesOf(image);
  const sample = new Float32Array(NOISE_SAMPLES).map((_, i) => {
    const at = 1 + ((i * 1_000_003) % (values.length - 2));
    return Math.abs(values[at - 1] - 2 * values[at] + values[at + 1]);
  });
  const sorted = sample.filter(Number.isFinite).sort();
  return (sorted[Math.floor(0.8 * sorted.length)] ?? 0) / (1.28 * Math.sqrt(6));
}

/** The share of white noise that passes the difference of Gaussians. */
function noiseGainOf({ inner, outer }: DetectionSettings, size: Vec3): number {
  const overlapOf = (a: Vec3, b: Vec3): number =>
    AXES.reduce<number>(
      (all, axis) => (size[axis] > 1 ? all / Math.sqrt(2 * Math.PI * (a[axis] ** 2 + b[axis] ** 2)) : all),
      1,
    );
  return Math.sqrt(overlapOf(inner, inner) + overlapOf(outer, outer) - 2 * overlapOf(inner, outer));
}

/** Of equal neighbours the first counts. */
function isHighest(values: Float32Array, at: number, offsets: Int32Array): boolean {
  for (let i = 0; i < offsets.length; i++) {
    if (!(offsets[i] < 0 ? values[at] > values[at + offsets[i]] : values[at] >= values[at + offsets[i]])) return false;
  }
  return true;
}

/** The top of the parabola through a voxel and its neighbours. An axis with a stride of 0 has one voxel. */
function summitOf(values: Float32Array, at: number, strides: Vec3): { offset: Vec3; response: number } {
  const slope = perAxis((axis) => (values[at + strides[axis]] - values[at - strides[axis]]) / 2);
  const curvature = matrixOf((row, column) => {
    const [a, b] = [strides[row], strides[column]];
    if (row === column) return a === 0 ? 1 : 2 * values[at] - values[at + a] - values[at - a];
    return (values[at + a - b] + values[at - a + b] - values[at + a + b] - values[at - a - b]) / 4;
  });
  const offset = applyMatrix(invertMatrix(curvature), slope);
  return { offset, response: values[at] + dotProduct(slope, offset) / 2 };
}

function peaksIn(image: FloatImage, { min, size }: Box, threshold: number, isOnWholeVoxels?: boolean): Peak[] {
  const [values, [width, height]] = [valuesOf(image), image.size];
  const strides = perAxis((axis) => (image.size[axis] > 1 ? [1, width, width * height][axis] : 0));
  const around = Array.from(rasterOrder(growBox(boxOfSize([1, 1, 1]), [1, 1, 1])), (step) => dotProduct(step, strides));
  const offsets = Int32Array.from(new Set(around))
    .filter(Boolean)
    .sort((a, b) => Math.abs(a) - Math.abs(b));
  const peaks: Peak[] = [];
  // A summit between voxels may be higher than any of them.
  const least = 0.8 * threshold;
  for (let z = min[2]; z < min[2] + size[2]; z++) {
    for (let y = min[1]; y < min[1] + size[1]; y++) {
      const start = width * (y + height * z);
      for (let at = start + min[0], end = at + size[0]; at < end; at++) {
        if (!(values[at] > least && isHighest(values, at, offsets))) continue;
        const { offset, response } = isOnWholeVoxels
          ? { offset: ZERO, response: values[at] }
          : summitOf(values, at, strides);
        // On a ridge, the top of the parabola is far away.
        if (response > threshold && offset.every((part) => Math.abs(part) < 1))
          peaks.push({ at, position: [at - start + offset[0], y + offset[1], z + offset[2]], response });
      }
    }
  }
  return peaks;
}

export function detectPeaks(task: DetectionTask, access: ChunkAccess): Promise<number[]> {
  const { view, bins, inner, outer, signs } = task;
  const reader = storedReader(access, view, {});
  const whole = boxOfSize(reader.sizeAt(bins));
  const border = perAxis((axis) =>
    whole.size[axis] > 1 ? -Math.min(Math.ceil(BORDER_SIGMAS * inner[axis]), Math.ceil(whole.size[axis] / 4)) : 0,
  );
  const own = intersect(task.box, growBox(whole, border));
  return withImages(async () => {
    if (!own) return [];
    const window = intersect(growBox(own, haloOf(task)), whole) as Box;
    const image = await reader.read(window, bins);
    const difference = blurred(image, inner);
    withImages(() =>
      addImage(
        difference,
        blurred(
          difference,
          perAxis((axis) => Math.sqrt(outer[axis] ** 2 - inner[axis] ** 2)),
        ),
        -1,
      ),
    );
    const leastNoise = isFloat(view.levels[0].array.layout.dataType) ? 0 : ROUNDING_NOISE;
    const threshold =
      task.threshold ?? SIGNIFICANCE * Math.max(leastNoise, voxelNoiseOf(image)) * noiseGainOf(task, window.size);
    const peaks = signs
      .toSorted((a, b) => b - a)
      .flatMap((sign) => {
        if (sign < 0) scaleImage(difference, -1);
        return peaksIn(difference, moveBox(own, scaleVector(window.min, -1)), threshold, task.isOnWholeVoxels);
      });
    const values = valuesOf(image);
    return peaks
      .sort((a, b) => b.response - a.response)
      .slice(0, MOST_PEAKS)
      .flatMap(({ at, position, response }) => [
        ...perAxis((axis) => Math.round(1e4 * ((window.min[axis] + position[axis] + 0.5) * bins[axis] - 0.5)) / 1e4),
        ...[response, values[at]].map((value) => Number(value.toPrecision(6))),
      ]);
  });
}
