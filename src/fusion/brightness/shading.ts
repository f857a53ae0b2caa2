// Estimates the flat field of each channel and illumination from the tiles themselves.

import { formatCount } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { clamp, spreadSample } from "../../base/math.js";
import { compose, invert, shiftOf } from "../../geometry/affine.js";
import { type Box, boxOfSize, intersect, moveBox } from "../../geometry/box.js";
import { rasterOrder } from "../../geometry/cells.js";
import { type Axis, ONE, perAxis, product, scaleVector, type Vec3, withAxis, ZERO } from "../../geometry/vector.js";
import type { RunContext } from "../../jobs/context.js";
import type { SizedView } from "../../loader/catalog/catalog.js";
import { FloatLayouts } from "../../loader/chunks/chunk.js";
import type { ViewLevel } from "../../loader/pyramids.js";
import type { Shading } from "../../output/volume/job.js";
import { placedLevels } from "../../overlaps/levels.js";
import { coveredShare, pairsOf, volumesOf } from "../../overlaps/overlaps.js";
import type { ArrayAddress } from "../../storage/array/chunked-array.js";
import type { Comparer } from "./comparer.js";
import type { Correction, Field } from "./corrected.js";
import { describeLights, type Light } from "./field-choice.js";
import { type Cells, fitShading, type ShadingFit, type SharedCells } from "./shading-fit.js";

const [MOST_TILES, MOST_PAIRS] = [64, 128];
/** A tile is read on its coarsest level that is this wide, and there in a slab of at most so many voxels and planes. */
const [LEAST_WIDTH, SLAB_VOXELS, SLAB_PLANES] = [256, 2 ** 24, 32];
const [TILE_CELLS, PAIR_CELLS, LEAST_CELL] = [16, 12, 4];
const [WINDOWS, WINDOW_SIDE] = [8, 128];
/** An estimate whose logarithm is less certain than this could do more harm than good. */
const MOST_UNCERTAINTY = 0.025;
/** A field is applied only if it is this many times its own error, and more than the least. */
const [SIGNIFICANT, LEAST_STRENGTH] = [2, 0.005];
const CHUNK_SIZE: Vec3 = [512, 512, 1];

export function keyOfLight({ channel, illumination }: Light): string {
  return `${channel}:${illumination}`;
}

function slabOf({ min, size }: Box, { array }: ViewLevel): Box {
  const [width, height] = array.layout.size;
  const planes = Math.min(size[2], clamp(Math.floor(SLAB_VOXELS / (width * height)), 1, SLAB_PLANES));
  // A slab that begins at a multiple of its depth seldom reaches into a second layer of chunks.
  const start = clamp(planes * Math.floor((min[2] + size[2] / 2) / planes), min[2], min[2] + size[2] - planes);
  return { min: withAxis(min, 2, start), size: withAxis(size, 2, planes) };
}

async function cellsOf(comparer: Comparer, level: ViewLevel, box: Box, most: number): Promise<Cells> {
  const { size } = level.array.layout;
  const counts = perAxis((axis) =>
    axis === 2
      ? 1
      : clamp(Math.floor(box.size[axis] / LEAST_CELL), 1, most * box.size[axis] < size[axis] * 4 ? 4 : most),
  );
  const centreOf = (axis: Axis, cell: number): number =>
    (box.min[axis] +
      (Math.ceil((cell * box.size[axis]) / counts[axis]) + Math.ceil(((cell + 1) * box.size[axis]) / counts[axis])) /
        2) /
    size[axis];
  return (await comparer.cellMeans(level.array, box, counts)).map((value, i) => ({
    x: centreOf(0, i % counts[0]),
    y: centreOf(1, Math.floor(i / counts[0])),
    value,
  }));
}

/** A camera's whole frame is sampled in windows from edge to edge, which spares decoding most of its chunks. */
async function cellsOfTile(comparer: Comparer, level: ViewLevel): Promise<Cells> {
  const { size } = level.array.layout;
  const slab = slabOf(boxOfSize(size), level);
  if (Math.min(size[0], size[1]) < 2 * WINDOWS * WINDOW_SIDE) return cellsOf(comparer, level, slab, TILE_CELLS);
  const windows = Array.from(rasterOrder(boxOfSize([WINDOWS, WINDOWS, 1])), (cell): Box => {
    const startAlong = (axis: Axis): number =>
      WINDOW_SIDE * Math.round((cell[axis] * (Math.floor(size[axis] / WINDOW_SIDE) - 1)) / (WINDOWS - 1));
    return { min: [startAlong(0), startAlong(1), slab.min[2]], size: [WINDOW_SIDE, WINDOW_SIDE, slab.size[2]] };
  });
  return mapConcurrent(
    windows,
    async (box) => ({
      x: (box.min[0] + WINDOW_SIDE / 2) / size[0],
      y: (box.min[1] + WINDOW_SIDE / 2) / size[1],
      value: (await comparer.cellMeans(level.array, box, ONE))[0],
    }),
    1,
  );
}

/** Returns the fit, or why there is none. */
async function estimate(
  all: readonly SizedView[],
  comparer: Comparer,
  findsDark: boolean,
): Promise<ShadingFit | string> {
  const [{ size }] = all;
  if (all.some((view) => view.size[0] !== size[0] || view.size[1] !== size[1])) return "its tiles differ in size";
  const levelOf = async (view: SizedView): Promise<ViewLevel | undefined> =>
    (await comparer.levelsOf(view))?.findLast(
      ({ array, isOffCentre }, i) =>
        i === 0 || (!isOffCentre && Math.min(array.layout.size[0], array.layout.size[1]) >= LEAST_WIDTH),
    );
  const neighbours = spreadSample(volumesOf(all), 4)
    .flatMap((volume) => [...pairsOf(volume)])
    .filter(([a, b]) => coveredShare(a, b) > 0.02 && coveredShare(a, b) < 0.9);
  const sharedCells = async ([a, b]: readonly SizedView[]): Promise<SharedCells[]> => {
    const [own, other] = [await levelOf(a), await levelOf(b)];
    if (!own || !other) return [];
    const toOwn = compose(invert(placedLevels(a, [own])[0].toWorld), placedLevels(b, [other])[0].toWorld);
    const shift = perAxis((axis) => Math.round(shiftOf(toOwn)[axis]));
    const isShifted = toOwn.every((value, i) => i % 4 === 3 || Math.abs(value - Number(i % 5 === 0)) < 0.01);
    const shared =
      isShifted && intersect(boxOfSize(own.array.layout.size), { min: shift, size: other.array.layout.size });
    if (!shared) return [];
    const box = slabOf(shared, own);
    return [
      [
        await cellsOf(comparer, own, box, PAIR_CELLS),
        await cellsOf(comparer, other, moveBox(box, scaleVector(shift, -1)), PAIR_CELLS),
      ],
    ];
  };
  const pairs = (await mapConcurrent(spreadSample(neighbours, MOST_PAIRS), sharedCells, comparer.lanes)).flat();
  if (pairs.length === 0) return "it has no tiles that overlap side by side";
  const wholeCells = async (view: SizedView): Promise<Cells[]> => {
    const level = await levelOf(view);
    return level ? [await cellsOfTile(comparer, level)] : [];
  };
  // The time points of a tile show the same specimen.
  const distinct = [...new Map(all.map((view) => [view.setup.id, view])).values()];
  const fit = fitShading(
    (await mapConcurrent(spreadSample(distinct, MOST_TILES), wholeCells, comparer.lanes)).flat(),
    pairs,
    findsDark,
  );
  if (fit.uncertainty <= MOST_UNCERTAINTY) return fit;
  return `its ${formatCount(distinct.length, "tile")} cannot tell shading from specimen, and leave the field uncertain by ${(100 * fit.uncertainty).toFixed(1)}%`;
}

export async function estimateShadings(
  views: readonly SizedView[],
  comparer: Comparer,
  findsDark: boolean,
  { notice, warn }: Pick<RunContext, "notice" | "warn">,
): Promise<Record<string, Shading>> {
  const shadings: Record<string, Shading> = {};
  for (const [key, own] of groupBy(views, ({ setup }) => keyOfLight(setup))) {
    const [fit, light] = [await estimate(own, comparer, findsDark), describeLights([own[0].setup])];
    shadings[key] = { size: withAxis(own[0].size, 2, 1), coefficients: [], dark: 0 };
    if (typeof fit === "string")
      warn(`--flat-field auto leaves ${light} as it is: ${fit}. Give --flat-field an image of an evenly lit sample.`);
    else if (fit.strength < Math.max(LEAST_STRENGTH, SIGNIFICANT * fit.uncertainty))
      notice(`No shading was found in ${light}.`);
    else {
      shadings[key] = { ...shadings[key], coefficients: fit.coefficients, dark: fit.dark };
      notice(
        `The shading of ${light} is ${(100 * fit.strength).toFixed(1)}% RMS${fit.dark ? `, above an offset of ${fit.dark.toPrecision(3)}` : ""}.`,
      );
    }
  }
  return shadings;
}

/** Makes the corrections that estimated fields stand for. Views share their arrays. */
export class ShadingFields {
  readonly #nextId: () => number;
  readonly #layouts = new FloatLayouts();
  readonly #corrections = new Map<string, Correction>();

  constructor(nextId: () => number) {
    this.#nextId = nextId;
  }

  /** The offset is taken away before the division, and added again after it. `address` only names the field in messages. */
  of(shading: Shading, address: ArrayAddress): Correction {
    const { size, coefficients, dark } = shading;
    const fieldOf = (recipe: readonly number[]): Field => {
      const layout = this.#layouts.of(size, CHUNK_SIZE, 8 * product(CHUNK_SIZE));
      return {
        array: {
          id: this.#nextId(),
          address,
          layout,
          computed: { module: "fusion/brightness/shading-chunk.js", recipe },
        },
        min: ZERO,
        isDeep: false,
      };
    };
    const key = JSON.stringify(shading);
    const correction =
      this.#corrections.get(key) ??
      (coefficients.length === 0
        ? {}
        : {
            flat: { ...fieldOf(coefficients), mean: 1, holdsDark: false },
            ...(dark > 0 && { dark: fieldOf([Math.log(dark)]), gain: [1, dark] as const }),
          });
    this.#corrections.set(key, correction);
    return correction;
  }
}
