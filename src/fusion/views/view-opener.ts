// Opens the arrays of the selected views, so that every fault in their metadata shows before anything is written.

import { FuseError } from "../../base/errors.js";
import { ONE, perAxis, type Vec3 } from "../../geometry/vector.js";
import type { Catalog, SizedView, ViewEntry } from "../../loader/catalog/catalog.js";
import { reserveArrayIds } from "../../loader/chunks/chunk.js";
import { PyramidOpener, type ViewLevel } from "../../loader/pyramids.js";
import { trimHeap } from "../../runtime/garbage.js";
import { nextTurn } from "../../runtime/turns.js";
import type { ArrayLayout } from "../../storage/array/chunked-array.js";
import { CODECS } from "../../storage/codecs/registry.js";
import { chooseLevel, type Frame, type InputView } from "./placement.js";

export interface ViewOpenerOptions {
  readonly signal?: AbortSignal;

  /** If given, a view whose array is missing is reported to it and taken to be ordinary, so that a plan can be made. */
  readonly onMissing?: (error: FuseError) => void;
}

const ASSUMED_CHUNK = 128;

export class ViewOpener {
  readonly #catalog: Catalog;
  readonly #pyramids: PyramidOpener;
  readonly #options: ViewOpenerOptions;
  #assumed: ArrayLayout | undefined;
  #steps = 0;

  constructor(catalog: Catalog, options: ViewOpenerOptions) {
    this.#catalog = catalog;
    this.#pyramids = new PyramidOpener(catalog);
    this.#options = options;
  }

  /** The views with their sizes, which only an array can tell if the dataset states none. */
  measure(views: readonly ViewEntry[]): Promise<SizedView[]> {
    return this.#pyramids.mapViews(views, async (view) => {
      if (!view.setup.size) await this.#pause();
      const size = view.setup.size ?? (await this.#pyramids.openFinest(view)).finest.array.layout.size;
      return { setup: view.setup, timepoint: view.timepoint, voxelToWorld: view.voxelToWorld, size };
    });
  }

  /** Opens the level of each view that suits a grid. */
  open(views: readonly ViewEntry[], grid: Frame, finestOnly: boolean): Promise<InputView[]> {
    return this.#pyramids.mapViews(views, async (view) => {
      await this.#pause();
      const { size, level } = await this.#openOne(view, grid, finestOnly).catch((error: unknown) =>
        this.#assume(view, error),
      );
      return { setup: view.setup, timepoint: view.timepoint, voxelToWorld: view.voxelToWorld, size, level };
    });
  }

  async #openOne(view: ViewEntry, grid: Frame, finestOnly: boolean): Promise<{ size: Vec3; level: ViewLevel }> {
    const { finest, levels: all } = await this.#pyramids.openFinest(view);
    const levels = all.filter(({ isOffCentre }) => !isOffCentre);
    const chosen = chooseLevel(view.voxelToWorld, levels, grid);
    const level = chosen === 0 || finestOnly ? finest : await this.#pyramids.openCoarser(levels[chosen], finest);
    return { size: finest.array.layout.size, level };
  }

  async #assume(view: ViewEntry, error: unknown): Promise<{ size: Vec3; level: ViewLevel }> {
    const { size } = view.setup;
    if (!(error instanceof FuseError) || error.code !== "MISSING_INPUT" || !this.#options.onMissing || !size)
      throw error;
    this.#options.onMissing(error);
    if (this.#assumed?.size !== size) {
      const dataType = (await this.#catalog.images.statedType?.(view).catch(() => undefined)) ?? "uint16";
      const chunkSize = perAxis((axis) => Math.min(ASSUMED_CHUNK, size[axis]));
      const loadBytes = CODECS.zstd.decodeBytes(2 * ASSUMED_CHUNK ** 3);
      this.#assumed = { size, chunkSize, dataType, bigEndian: false, fillValue: 0, loadBytes };
    }
    const array = { id: reserveArrayIds(1), address: { format: "n5", path: "" } as const, layout: this.#assumed };
    return { size, level: { factors: ONE, array } };
  }

  /** File reads never let the event loop turn, and a signal can only arrive when it does. */
  async #pause(): Promise<void> {
    this.#options.signal?.throwIfAborted();
    if (++this.#steps % 256 !== 0) return;
    await nextTurn();
    trimHeap();
  }
}
