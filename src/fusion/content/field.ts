// The geometry of a view's content weights, G40((I − G20(I))²). Filters that wide leave no fine detail, so the weights
// are a field with one value for each cell of about 8³ voxels, fixed to the view's own grid.
import { MIB } from "../../base/format.js";
import { type Affine, compose, scaling, transformBounds } from "../../geometry/affine.js";
import { type Box, boxOfSize, centresOf, intersect } from "../../geometry/box.js";
import { cellCounts } from "../../geometry/cells.js";
import { AXES, perAxis, product, type Vec3 } from "../../geometry/vector.js";
import type { ArrayRef } from "../../loader/chunks/chunk.js";
import type { ArrayLayout } from "../../storage/array/chunked-array.js";
import type { Placement } from "../views/placement.js";

/** In voxels of level 0. */
const CELL_EDGE = 8;
/** An axis takes cells of half the edge if it then has at most this many. */
const FEW_CELLS = 32;
const MEAN_SIGMA = 20;
const ENERGY_SIGMA = 40;

/** What a thread keeps for itself of the weights, and as much again of the moments. */
export const OWN_CACHE_BYTES = 6 * MIB;
/** The window from which cells are measured. */
export const MEASURING_BYTES = MIB;
/** What a thread keeps of where a padded view has data, and all that it needs for the ramps at the padding. */
export const OWN_OCCUPANCY_BYTES = 2 * MIB;
export const PADDING_BYTES = MEASURING_BYTES + OWN_OCCUPANCY_BYTES + MIB;
/** Floats for each cell around a chunk of weights: three of moments, two for the filters, one for a result. */
export const WORKING_FLOATS = 6;

export interface Field {
  /** Voxels of the input level in a cell. */
  readonly cell: Vec3;
  /** The size of the view and the widths of the two filters, in cells. */
  readonly extent: Vec3;
  readonly meanSigma: Vec3;
  readonly energySigma: Vec3;
  /** These two arrays have a voxel for each cell. They are never stored, and share the id of the input's array. */
  readonly moments: ArrayRef;
  readonly weights: ArrayRef;
}

function layoutOf(size: Vec3, edge: number): ArrayLayout {
  const chunkSize: Vec3 = size[2] === 1 ? [4 * edge, 4 * edge, 1] : [edge, edge, edge];
  return { size, chunkSize, dataType: "float32", bigEndian: false, fillValue: 0, loadBytes: 0 };
}

/** A short axis gets finer cells, unless zeros are ignored: in a fine cell, a few scattered zeros would pass for padding. */
function fieldOf({ array, factors }: Pick<Placement, "array" | "factors">, ignoresZeros: boolean): Field {
  const cell = perAxis((axis) => {
    const edge = Math.min(CELL_EDGE, Math.ceil(CELL_EDGE / factors[axis]));
    const finer = Math.ceil(edge / 2);
    return !ignoresZeros && array.layout.size[axis] <= FEW_CELLS * finer ? finer : edge;
  });
  const size = cellCounts(array.layout.size, cell);
  const inCells = (sigma: number): Vec3 => perAxis((axis) => sigma / (factors[axis] * cell[axis]));
  const { id, address } = array;
  return {
    cell,
    extent: perAxis((axis) => array.layout.size[axis] / cell[axis]),
    meanSigma: inCells(MEAN_SIGMA),
    energySigma: inCells(ENERGY_SIGMA),
    moments: { id, address, layout: layoutOf(size, 16) },
    weights: { id, address, layout: layoutOf(size, 32) },
  };
}

export function radiusOf(sigma: number): number {
  return Math.ceil(3 * sigma);
}

/** The cells that a filter reads to fill a box of a field of this size. */
export function reachOf(box: Box, sigma: Vec3, size: Vec3): Box {
  const min = perAxis((axis) => box.min[axis] - radiusOf(sigma[axis]));
  return (
    intersect({ min, size: perAxis((axis) => box.size[axis] + 2 * radiusOf(sigma[axis])) }, boxOfSize(size)) ?? box
  );
}

/** The most memory that a thread needs for the content weights of `count` views with these layouts. */
export function contentBytes(layouts: readonly ArrayLayout[], count: number): number {
  const halo = 2 * (radiusOf(MEAN_SIGMA / CELL_EDGE) + radiusOf(ENERGY_SIGMA / CELL_EDGE));
  let [working, cells] = [0, 0];
  for (const layout of layouts) {
    // On a coarse level a cell may be a single voxel.
    const { size, chunkSize } = layoutOf(layout.size, 32);
    working = Math.max(working, product(perAxis((axis) => Math.min(size[axis], chunkSize[axis] + halo))));
    cells = Math.max(cells, product(size));
  }
  return MEASURING_BYTES + 4 * WORKING_FLOATS * working + Math.min(2 * OWN_CACHE_BYTES, 16 * cells * count);
}

/** How the kernel reads a field along a row. */
export interface FieldReading {
  readonly field: Field;
  /** Whether it samples at every fourth voxel only, and interpolates between those. */
  readonly isSparse: boolean;
  /** From those samples to cells. */
  readonly map: Affine;
  /** The cells that it reads. They reach beyond the field where its edge is to be replicated. */
  readonly window: Box;
}

/** A warp moves a view by far less than the filters' width, so the field is read at the affine position. */
export function readingOf(view: Placement, box: Box, ignoresZeros: boolean): FieldReading {
  const field = fieldOf(view, ignoresZeros);
  const { cell, weights } = field;
  const toCells = scaling(
    perAxis((axis) => 1 / cell[axis]),
    perAxis((axis) => 0.5 / cell[axis] - 0.5),
  );
  const dense = compose(toCells, view.gridToView);
  const isSparse = AXES.every((axis) => 4 * Math.abs(dense[4 * axis]) <= field.energySigma[axis] / 4);
  const map = isSparse ? compose(dense, scaling([4, 1, 1])) : dense;
  const samples = centresOf(box);
  const { low, high } = transformBounds(map, {
    low: perAxis((axis) => (isSparse && axis === 0 ? Math.floor(samples.low[0] / 4) : samples.low[axis])),
    high: perAxis((axis) => (isSparse && axis === 0 ? Math.floor(samples.high[0] / 4) + 1 : samples.high[axis])),
  });
  const min = perAxis((axis) => Math.min(Math.floor(low[axis] - 1e-6), weights.layout.size[axis] - 1));
  const size = perAxis((axis) => Math.max(Math.floor(high[axis] + 1e-6) + 1, 0) + 1 - min[axis]);
  return { field, isSparse, map, window: { min, size } };
}
