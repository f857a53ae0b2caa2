// A corrected view is a float32 array whose chunks are computed from the stored ones, and cached in their place.

import { DATA_TYPES } from "../../base/data-type.js";
import { AXES, ONE, perAxis, product, sameVector, type Vec3, withAxis, ZERO } from "../../geometry/vector.js";
import { type ArrayRef, FloatLayouts } from "../../loader/chunks/chunk.js";
import type { ViewLevel } from "../../loader/pyramids.js";
import type { ArrayLayout } from "../../storage/array/chunked-array.js";

export const CORRECTED_MODULE = "fusion/brightness/corrected-chunk.js";
const BINNED_MODULE = "fusion/brightness/binned-chunk.js";
export const MAX_CORRECTED_VOXELS = 2 ** 21;
export const MAX_CORRECTED_ROW = 2 ** 13;
/** A chunk of a binned field is made from a square of about this edge. */
const BINNED_SOURCE_EDGE = 256;

/** The part of an image that belongs to a view. */
export interface Field {
  readonly array: ArrayRef;
  /** Where the view's first voxel lies in the array. */
  readonly min: Vec3;
  /** Whether it has a plane for each plane of the view, and not one for all. */
  readonly isDeep: boolean;
}

/** A gain maps v to gain · v + offset. */
export type Gain = readonly [gain: number, offset: number];

/** The steps, in the order in which they apply. */
export interface Correction {
  readonly dark?: Field;
  readonly flat?: Field & {
    /** The mean of the light in the flat field, by which the field is divided. */
    readonly mean: number;
    /** Whether the dark field must be subtracted from it too. */
    readonly holdsDark: boolean;
  };
  readonly grid?: { readonly gains: ArrayRef; readonly offsets: ArrayRef };
  readonly gain?: Gain;
}

/** A `Field` in a recipe, which names arrays by their places in the computed array's inputs. */
export interface FieldUse extends Omit<Field, "array"> {
  readonly input: number;
}

/** The first input is the stored level. */
export interface CorrectionRecipe {
  readonly dark?: FieldUse;
  readonly flat?: FieldUse & { readonly mean: number; readonly holdsDark: boolean };
  /** Voxel p lies at p · scale + shift among the nodes. */
  readonly grid?: { readonly gains: number; readonly offsets: number; readonly scale: Vec3; readonly shift: Vec3 };
  readonly gain: Gain;
  readonly keepsZeros: boolean;
}

/** Voxel p is the mean of the one input from min + p · factors to min + (p + 1) · factors. */
export interface BinningRecipe {
  readonly min: Vec3;
  readonly factors: Vec3;
}

/** Corrected chunks have the size of the stored ones, cut along the slowest axes if that is too large. */
function chunkSizeOf({ size, chunkSize }: ArrayLayout): Vec3 {
  const whole = perAxis((axis) => Math.min(size[axis], chunkSize[axis]));
  let cut = withAxis(whole, 0, Math.min(whole[0], MAX_CORRECTED_ROW));
  for (const axis of AXES.toReversed()) {
    while (product(cut) > MAX_CORRECTED_VOXELS && cut[axis] > 1) cut = withAxis(cut, axis, Math.ceil(cut[axis] / 2));
  }
  return sameVector(cut, whole) ? chunkSize : cut;
}

/** Makes the corrected arrays of one dataset. Views share the layouts and the binned fields that they have in common. */
export class CorrectedArrays {
  readonly #nextId: () => number;
  readonly #keepsZeros: boolean;
  readonly #layouts = new FloatLayouts();
  readonly #binned = new Map<string, ArrayRef>();

  /** With `keepsZeros`, a stored 0 stays 0, and no other value becomes 0. */
  constructor(nextId: () => number, keepsZeros: boolean) {
    this.#nextId = nextId;
    this.#keepsZeros = keepsZeros;
  }

  /** `fullSize` is that of the view's level 0. */
  of(level: ViewLevel, fullSize: Vec3, { dark, flat, grid, gain = [1, 0] }: Correction): ViewLevel {
    if (!dark && !flat && !grid && sameVector(gain, [1, 0])) return level;
    const { factors, array } = level;
    const inputs = [array];
    const use = (field: Field): FieldUse => {
      const { array: input, min, isDeep } = this.#fieldOn(level, field);
      return { input: inputs.push(input) - 1, min, isDeep };
    };
    const nodesPerVoxel = perAxis((axis) => (grid?.gains.layout.size[axis] ?? 0) / fullSize[axis]);
    const recipe: CorrectionRecipe = {
      dark: dark && use(dark),
      flat: flat && { ...use(flat), mean: flat.mean, holdsDark: flat.holdsDark },
      grid: grid && {
        gains: inputs.push(grid.gains) - 1,
        offsets: inputs.push(grid.offsets) - 1,
        scale: perAxis((axis) => factors[axis] * nodesPerVoxel[axis]),
        shift: perAxis((axis) => ((factors[axis] - 1) / 2) * nodesPerVoxel[axis] - 0.5),
      },
      gain,
      keepsZeros: this.#keepsZeros,
    };
    const computed = { module: CORRECTED_MODULE, recipe, inputs };
    return {
      ...level,
      array: { id: this.#nextId(), address: array.address, layout: this.#layoutOf(computed), computed },
    };
  }

  #layoutOf({ recipe, inputs }: { recipe: CorrectionRecipe; inputs: readonly ArrayRef[] }): ArrayLayout {
    const { size } = inputs[0].layout;
    const chunkSize = chunkSizeOf(inputs[0].layout);
    const [x, y, z] = perAxis((axis) => Math.min(size[axis], chunkSize[axis]));
    const bytesOf = (input: number): number => Math.max(4, DATA_TYPES[inputs[input].layout.dataType].bytes);
    let loadBytes = x * y * z * bytesOf(0) + Math.max(...inputs.map(({ layout }) => layout.loadBytes));
    for (const field of [recipe.dark, recipe.flat])
      if (field) loadBytes += x * y * (field.isDeep ? z : 1) * bytesOf(field.input);
    if (recipe.grid) loadBytes += 16 * x + 24 * product(inputs[recipe.grid.gains].layout.size);
    return this.#layouts.of(size, chunkSize, loadBytes);
  }

  /** A field with a voxel for each voxel of a level. */
  #fieldOn({ factors: all, array: { layout } }: ViewLevel, field: Field): Field {
    const { array, min, isDeep } = field;
    const factors = isDeep ? all : withAxis(all, 2, 1);
    if (sameVector(factors, ONE)) return field;
    const size = isDeep ? layout.size : withAxis(layout.size, 2, 1);
    const key = `${array.id} ${min} ${factors} ${size}`;
    let binned = this.#binned.get(key);
    if (!binned) {
      const chunkSize = perAxis((axis) => (axis === 2 ? 1 : Math.ceil(BINNED_SOURCE_EDGE / factors[axis])));
      const loadBytes = array.layout.loadBytes + 24 * (BINNED_SOURCE_EDGE + Math.ceil(Math.max(...factors))) ** 2;
      const computed = { module: BINNED_MODULE, recipe: { min, factors } satisfies BinningRecipe, inputs: [array] };
      binned = {
        id: this.#nextId(),
        address: array.address,
        layout: this.#layouts.of(size, chunkSize, loadBytes),
        computed,
      };
      this.#binned.set(key, binned);
    }
    return { array: binned, min: ZERO, isDeep };
  }
}
