// Compares pairs of views on workers, which read the overlaps through the shared cache.

import { lruCache, remember } from "../../base/lru-cache.js";
import { type Affine, compose, invert } from "../../geometry/affine.js";
import { type Box, boxOfSize, intersect } from "../../geometry/box.js";
import { product, type Vec3 } from "../../geometry/vector.js";
import type { Workers } from "../../jobs/workers/run-tasks.js";
import type { SizedView } from "../../loader/catalog/catalog.js";
import type { ArrayRef } from "../../loader/chunks/chunk.js";
import type { Client } from "../../loader/client.js";
import type { ViewLevel } from "../../loader/pyramids.js";
import { type Chosen, chooseLevels, finestOf, placedLevels } from "../../overlaps/levels.js";
import { trimHeap } from "../../runtime/garbage.js";
import { isMeasured, type Line } from "./line-fit.js";
import type { Sharpness } from "./sharpness.js";

const DOUBTFUL_VARIANCE = 0.003 ** 2;
const RECENT_VIEWS = 512;

interface Results {
  readonly line: Line;
  readonly sharpness: Sharpness;
}

/** Asks for the means of equal cells of a box, x fastest. A cell with a voxel that is no data has NaN. */
export interface CellsTask {
  readonly kind: "cells";
  readonly array: ArrayRef;
  readonly box: Box;
  readonly counts: Vec3;
  readonly ignoresZeros: boolean;
}

export interface ComparisonTask {
  readonly kind: keyof Results;
  /** The two levels that are compared. */
  readonly arrays: readonly ArrayRef[];
  readonly firstToSecond: Affine;
  readonly box: Box;
  readonly areCoarse: readonly boolean[];
  readonly ignoresZeros: boolean;
  /** Whether a line gets only the least number of patches. */
  readonly usesFewPatches: boolean;
}

export type ComparisonWorkers = Workers<ComparisonTask | CellsTask, Results[keyof Results] | number[]>;

export interface ComparedViews {
  readonly client: Client;
  readonly ignoresZeros: boolean;

  /** The levels of a view, finest first; undefined if it is to be left out. */
  storedLevels(view: SizedView): Promise<readonly ViewLevel[] | undefined>;
  corrected(view: SizedView, levels: readonly ViewLevel[]): Promise<readonly ViewLevel[] | undefined>;
}

/** A result is undefined if the views do not overlap, or one is left out. */
export class Comparer {
  readonly #comparing: ComparedViews;
  readonly #workers: ComparisonWorkers;
  /** Neighbours come close together, and find each other's chunks in the cache only under the same ids. */
  readonly #recent = lruCache<SizedView, Promise<readonly ViewLevel[] | undefined>>(RECENT_VIEWS);

  constructor(comparing: ComparedViews, workers: ComparisonWorkers) {
    this.#workers = workers;
    this.#comparing = comparing;
  }

  /** How many comparisons at once keep the pool busy. */
  get lanes(): number {
    return this.#workers.concurrency;
  }

  async canRead(view: SizedView): Promise<boolean> {
    return (await this.levelsOf(view)) !== undefined;
  }

  /**
   * Fits the line between the corrected views on a coarse level. Coarse voxels hide saturation, and seldom line up
   * between the views. So if the fit is uncertain, a few patches of level 0 are fitted too.
   */
  async line(a: SizedView, b: SizedView): Promise<Line | undefined> {
    const [first, second] = [await this.levelsOf(a), await this.levelsOf(b)];
    const chosen = first && second && chooseLevels(placedLevels(a, first), placedLevels(b, second));
    if (!chosen) return undefined;
    const line = await this.#compare("line", chosen);
    const isCoarse = chosen.levels[0].array !== first[0].array;
    const finest =
      isCoarse &&
      isMeasured(line) &&
      line.variance - (line.rounding ?? 0) > DOUBTFUL_VARIANCE &&
      finestOf(a, first, b, second);
    const fine = finest ? await this.#compare("line", finest, true) : line;
    return fine.cells > 0 && fine.variance < line.variance ? fine : line;
  }

  /** Measures the sharpness of the stored views on level 0, because a coarser level would hide the blur. */
  async sharpness(a: SizedView, b: SizedView, within: Box = boxOfSize(a.size)): Promise<Sharpness | undefined> {
    const [first, second] = [await this.#comparing.storedLevels(a), await this.#comparing.storedLevels(b)];
    const chosen = first && second && finestOf(a, first, b, second);
    const box = chosen && intersect(chosen.box, within);
    return box && this.#compare("sharpness", { ...chosen, box });
  }

  async cellMeans(array: ArrayRef, box: Box, counts: Vec3): Promise<number[]> {
    return (await this.#workers.run({
      kind: "cells",
      array,
      box,
      counts,
      ignoresZeros: this.#comparing.ignoresZeros,
    })) as number[];
  }

  /** The corrected levels of a view. */
  levelsOf(view: SizedView): Promise<readonly ViewLevel[] | undefined> {
    const open = async (): Promise<readonly ViewLevel[] | undefined> => {
      const levels = await this.#comparing.storedLevels(view);
      return levels && this.#comparing.corrected(view, levels);
    };
    return this.#recent.get(view) ?? remember(this.#recent, view, open());
  }

  async #compare<Kind extends keyof Results>(
    kind: Kind,
    { levels, box }: Chosen,
    usesFewPatches = false,
  ): Promise<Results[Kind]> {
    const { client, ignoresZeros } = this.#comparing;
    client.checkOpen();
    const firstToSecond = compose(invert(levels[1].toWorld), levels[0].toWorld);
    const result = await this.#workers.run({
      kind,
      arrays: levels.map(({ array }) => array),
      firstToSecond,
      box,
      areCoarse: levels.map(({ factors }) => product(factors) > 1),
      ignoresZeros,
      usesFewPatches,
    });
    trimHeap();
    return result as Results[Kind];
  }
}
