// Reads boxes of views as images, binned and cleaned, and both views of a pair on the first one's lattice.

import { DATA_TYPES } from "../../base/data-type.js";
import { type Affine, compose, invert, scaling, shiftOf, translation } from "../../geometry/affine.js";
import { type Box, boxOfSize, growBox, intersect, scaleBox } from "../../geometry/box.js";
import { cellBoxes } from "../../geometry/cells.js";
import { addMatrices, IDENTITY_MATRIX, linearPartOf } from "../../geometry/matrix.js";
import {
  AXES,
  type Axis,
  ONE,
  perAxis,
  product,
  scaleVector,
  subtractVectors,
  type Vec3,
  withAxis,
  ZERO,
} from "../../geometry/vector.js";
import type { ChunkAccess } from "../../loader/fetch/compute.js";
import type { ViewLevel } from "../../loader/pyramids.js";
import { LEAD_BYTES, loadFloats } from "../../loader/read-box.js";
import { shapeWithin } from "../../overlaps/patches.js";
import { resample, windowOf } from "../../overlaps/resample.js";
import { keepAlternatePixels, markPadding, removeHotPixels, removeStripes } from "./cleaning.js";
import { binFilter, filterImage, findEdges, removeLineMeans, removeMeanPlane } from "./filters.js";
import { type FloatImage, newImage, pasteImage, takeBytes, valuesOf, withImages } from "./image.js";
import { LEAST_PLANES, type MatchSettings, type TaskView, type ViewPair } from "./protocol.js";

/** The most voxels of a level that are converted at a time. */
const PART_VOXELS = 2 ** 20;
/** Flat parts suit chunks that are planes, and the cache keeps deeper chunks from one part to the next. */
const PART_DEPTH = 16;
/** A view that needs no resampling departs from the other's lattice by less than this many voxels. */
const LATTICE_TOLERANCE = 0.005;

/** Binned voxel i is the mean of the voxels from i · bins up to (i + 1) · bins. */
export interface ViewReader {
  sizeAt(bins: Vec3): Vec3;
  /** How many voxels each stored one stands for, on the coarsest level that these bins can be made from. */
  savingAt(bins: Vec3): number;
  /** Reads a box of binned voxels into a new image. It is NaN where there is no data. */
  read(box: Box, bins: Vec3): Promise<FloatImage>;
}

interface Cleaning {
  readonly isRaw?: boolean;
  /** Set if only every other pixel is to be used. */
  readonly parity?: number;
}

/** The parts do not follow the chunks, so that the same voxels in another format give the same result. */
function partShape(size: Vec3, steps: Vec3): Vec3 {
  let shape = size;
  while (product(shape) * product(steps) > PART_VOXELS && product(shape) > 1) {
    const [width, height, depth] = perAxis((axis) => shape[axis] * steps[axis]);
    const widest = height >= width / 2 ? 1 : 0;
    const [axis] = ([...(depth > PART_DEPTH ? [2] : []), widest, 0, 1, 2] as Axis[]).filter((each) => shape[each] > 1);
    shape = withAxis(shape, axis, Math.ceil(shape[axis] / 2));
  }
  return shape;
}

export function storedReader(
  access: ChunkAccess,
  { levels, stripes = {} }: TaskView,
  { isRaw, parity }: Cleaning,
): ViewReader {
  const levelFor = (bins: Vec3): ViewLevel =>
    levels.findLast(({ factors }) => AXES.every((axis) => bins[axis] % factors[axis] === 0)) ?? levels[0];
  const stepsOn = ({ factors }: ViewLevel, bins: Vec3): Vec3 => perAxis((axis) => bins[axis] / factors[axis]);

  const readStored = async ({ array, factors }: ViewLevel, box: Box): Promise<FloatImage> => {
    access.checkpoint?.();
    const bytes = Math.max(4, DATA_TYPES[array.layout.dataType].bytes) * product(box.size);
    const stored = { address: takeBytes(bytes + LEAD_BYTES), size: box.size };
    await loadFloats(access, array, box, stored.address);
    if (isRaw) return stored;
    markPadding(stored);
    removeStripes(stored, box.min, factors, stripes);
    const image = removeHotPixels(stored);
    if (parity !== undefined && product(factors) === 1) keepAlternatePixels(image, parity + box.min[0] + box.min[1]);
    return image;
  };
  return {
    sizeAt(bins) {
      const level = levelFor(bins);
      const [full, own] = [levels[0].array.layout.size, level.array.layout.size];
      return perAxis((axis) => Math.floor(Math.min(full[axis], own[axis] * level.factors[axis]) / bins[axis]));
    },
    savingAt: (bins) => product(levelFor(bins).factors),
    async read(box, bins) {
      const [level, image] = [levelFor(bins), newImage(box.size)];
      const steps = stepsOn(level, bins);
      for (const part of cellBoxes(box, partShape(box.size, steps))) {
        await withImages(async () => {
          const stored = await readStored(level, scaleBox(part, steps));
          const binned =
            product(steps) === 1 ? stored : filterImage(stored, (axis) => binFilter(part.size[axis], steps[axis]));
          pasteImage(binned, image, subtractVectors(part.min, box.min));
        });
      }
      return image;
    },
  };
}

/** A reader whose voxel p is the source's at toSource · p. */
export function resampledReader(source: ViewReader, toSource: Affine, size: Vec3): ViewReader {
  return {
    sizeAt: (bins) => perAxis((axis) => Math.floor(size[axis] / bins[axis])),
    savingAt: source.savingAt,
    async read(box, bins) {
      const image = newImage(box.size);
      const sourceBins = perAxis((axis) => Math.min(bins[axis], source.sizeAt(ONE)[axis]));
      const unbin = (by: Vec3): Affine =>
        scaling(
          by,
          perAxis((axis) => (by[axis] - 1) / 2),
        );
      const binned = compose(invert(unbin(sourceBins)), compose(toSource, unbin(bins)));
      let shape = box.size;
      while (product(windowOf(binned, shape).size) > PART_VOXELS / 2) shape = shapeWithin(box.size, product(shape) / 2);
      valuesOf(image).fill(Number.NaN);
      for (const part of cellBoxes(box, shape)) {
        const fromPart = compose(binned, translation(part.min));
        const window = intersect(windowOf(fromPart, part.size), boxOfSize(source.sizeAt(sourceBins)));
        if (!window) continue;
        await withImages(async () => {
          const [read, out] = [await source.read(window, sourceBins), newImage(part.size)];
          const toWindow = compose(translation(scaleVector(window.min, -1)), fromPart);
          resample(valuesOf(read), window.size, toWindow, part.size, true, valuesOf(out));
          pasteImage(out, image, subtractVectors(part.min, box.min));
        });
      }
      return image;
    },
  };
}

function edgeReader(source: ViewReader): ViewReader {
  return {
    ...source,
    async read(box, bins) {
      const image = await source.read(box, bins);
      findEdges(image);
      return image;
    },
  };
}

/** Voxel q of the second reader is thought to lie at q + offset in the first. */
export interface ReaderPair {
  readonly first: ViewReader;
  readonly second: ViewReader;
  readonly offset: Vec3;
  /** Removes from an image of either view what could be the camera's fixed pattern. */
  removePattern(image: FloatImage): void;
}

export function readersOf(
  access: ChunkAccess,
  { first, second, secondToFirst }: ViewPair,
  { radius, isRaw, comparesEdges }: Omit<MatchSettings, "effort">,
): ReaderPair {
  const sizes = [first, second].map(({ levels }) => levels[0].array.layout.size);
  const isDeep = sizes.every((size) => size[2] >= LEAST_PLANES);
  const shift = shiftOf(secondToFirst);
  const sharesPixels = !isDeep && [0, 1].every((axis) => Math.abs(shift[axis]) <= radius[axis] + 2);
  const [a, b] = [first, second].map((view, i) => {
    const reader = storedReader(access, view, { isRaw, parity: sharesPixels ? i : undefined });
    return comparesEdges ? edgeReader(reader) : reader;
  });
  const removePattern = (image: FloatImage): void => {
    if (isRaw) return;
    if (isDeep && image.size[2] >= LEAST_PLANES - 2) removeMeanPlane(image);
    else if (sharesPixels) removeLineMeans(image);
  };
  const departure = addMatrices(linearPartOf(secondToFirst), IDENTITY_MATRIX, -1);
  if (departure.every((value, i) => Math.abs(value) * (sizes[1][i % 3] - 1) < LATTICE_TOLERANCE))
    return { first: a, second: b, offset: shift, removePattern };
  const { min, size } = windowOf(secondToFirst, sizes[1]);
  const toSecond = compose(invert(secondToFirst), translation(min));
  return { first: a, second: resampledReader(b, toSecond, size), offset: min, removePattern };
}

/** The voxels of the first view that the second covers, if it is moved by about `shift` and grown by a margin. */
export function commonBox({ first, second, offset }: ReaderPair, shift: Vec3, margin: Vec3 = ZERO): Box | undefined {
  const min = perAxis((axis) => Math.round(offset[axis] + shift[axis]));
  return intersect(boxOfSize(first.sizeAt(ONE)), growBox({ min, size: second.sizeAt(ONE) }, margin));
}
