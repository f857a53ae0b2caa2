// Tiles of a specimen that is given by a formula, so that their true positions are exact.
import { join } from "node:path";
import { openDataset } from "../../src/index.js";
import { saveTiff } from "./inputs.js";
import { Random } from "./random.js";
import { save } from "./scratch.js";
import { apply, invert, type Matrix, shift } from "./transforms.js";
import { type Triple, triple, type Volume, volume } from "./volumes.js";

export interface Spot {
  readonly centre: Triple;
  readonly sigma: number;
  readonly peak: number;
}

/** Gaussian spots all over a box and a margin around it, one for each `spacing` voxels. */
export function spotsIn(extent: Triple, spacing: number, random: Random): Spot[] {
  const size = triple((axis) => (extent[axis] > 1 ? extent[axis] + 60 : 1));
  return Array.from({ length: (size[0] * size[1] * size[2]) / spacing }, () => ({
    centre: triple((axis) => (extent[axis] > 1 ? random.real(-30, size[axis] - 30) : 0)),
    sigma: random.real(1.5, 2.5),
    peak: random.real(150, 600),
  }));
}

/** What a camera makes of the light at a pixel. The noise is added afterwards. */
export type Camera = (light: number, x: number, y: number) => number;

export function record(
  spots: readonly Spot[],
  size: Triple,
  toWorld: Matrix,
  random: Random,
  camera: Camera = (light) => 100 + light,
): Volume {
  const light = new Float32Array(size[0] * size[1] * size[2]);
  const toTile = invert(toWorld);
  for (const { centre, sigma, peak } of spots) {
    const near = apply(toTile, centre);
    const [low, high] = [
      triple((a) => Math.max(0, Math.ceil(near[a] - 4.5 * sigma))),
      triple((a) => Math.min(size[a] - 1, near[a] + 4.5 * sigma)),
    ];
    for (let z = low[2]; z <= high[2]; z++) {
      for (let y = low[1]; y <= high[1]; y++) {
        for (let x = low[0]; x <= high[0]; x++) {
          const p = apply(toWorld, [x, y, z]);
          const squared = (p[0] - centre[0]) ** 2 + (p[1] - centre[1]) ** 2 + (p[2] - centre[2]) ** 2;
          light[x + size[0] * (y + size[1] * z)] += peak * Math.exp(-squared / (2 * sigma ** 2));
        }
      }
    }
  }
  return volume(size, "uint16", (x, y, z) => {
    const value = camera(light[x + size[0] * (y + size[1] * z)], x, y);
    return value === 0 ? 0 : Math.max(1, Math.round(value + 7 * (random.real(-1, 1) + random.real(-1, 1)) * 0.6));
  });
}

export interface MosaicRecipe {
  readonly seed?: number;
  readonly counts?: readonly [number, number];
  readonly size?: Triple;
  /** How far each tile may be from its stage position. */
  readonly error?: number;
  readonly camera?: Camera;
  readonly keeps?: (spot: Spot) => boolean;
  readonly spacing?: number;
  /** Gives the true position from the stage's, before the error is added. */
  readonly stageToWorld?: Matrix;
}

export interface TestMosaic {
  readonly spots: readonly Spot[];
  readonly size: Triple;
  readonly stage: readonly Triple[];
  readonly truth: readonly Triple[];
  readonly tiles: readonly Volume[];
}

/** Tiles row by row, with an overlap of a quarter. */
export function mosaicOf(recipe: MosaicRecipe = {}): TestMosaic {
  const {
    seed = 1,
    counts = [3, 2],
    size = [128, 112, 1],
    error = 5,
    camera,
    keeps = () => true,
    stageToWorld = shift(0, 0, 0),
  } = recipe;
  const random = new Random(seed);
  const spots = spotsIn(
    [counts[0] * size[0], counts[1] * size[1], size[2]],
    recipe.spacing ?? (size[2] > 1 ? 1200 : 90),
    random,
  ).filter(keeps);
  const stage = Array.from(
    { length: counts[0] * counts[1] },
    (_, i): Triple => [0.75 * size[0] * (i % counts[0]), 0.75 * size[1] * Math.floor(i / counts[0]), 0],
  );
  const truth = stage.map((at) =>
    triple((axis) => apply(stageToWorld, at)[axis] + (size[axis] > 1 ? random.real(-error, error) : 0)),
  );
  return { spots, size, stage, truth, tiles: truth.map((at) => record(spots, size, shift(...at), random, camera)) };
}

/** Saves tile_0.tif and so on. With positions, it adds a tile configuration, and returns that instead of the folder. */
export function saveTiles(folder: string, tiles: readonly Volume[], positions?: readonly Triple[]): string {
  for (const [i, tile] of tiles.entries()) saveTiff(join(folder, `tile_${i}.tif`), [tile]);
  if (!positions) return folder;
  return save(
    join(folder, "TileConfiguration.txt"),
    ["dim = 3", ...positions.map((at, i) => `tile_${i}.tif; ; (${at})`)].join("\n"),
  );
}

export async function transformsIn(input: string, options?: Parameters<typeof openDataset>[1]): Promise<Matrix[]> {
  const dataset = await openDataset(input, options);
  await dataset.close();
  return dataset.views.map(({ transform }) => [...transform]);
}

export async function positionsIn(input: string, options?: Parameters<typeof openDataset>[1]): Promise<Triple[]> {
  return (await transformsIn(input, options)).map((m) => apply(m, [0, 0, 0]));
}

/** The RMS distance between two lists of points, after removing their mean offset. */
export function rmsError(found: readonly Triple[], truth: readonly Triple[]): number {
  if (found.length !== truth.length)
    throw new Error(`There are ${found.length} points, and ${truth.length} true ones.`);
  const errors = found.map((at, i) => triple((axis) => at[axis] - truth[i][axis]));
  const mean = triple((axis) => errors.reduce((sum, error) => sum + error[axis], 0) / errors.length);
  return Math.sqrt(
    errors.reduce((sum, error) => sum + Math.hypot(...triple((axis) => error[axis] - mean[axis])) ** 2, 0) /
      errors.length,
  );
}
