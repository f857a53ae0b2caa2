import { DATA_TYPES, exceedsFloat32, holdsRange, isFloat } from "../../base/data-type.js";
import type { Box } from "../../geometry/box.js";
import { SpatialIndex } from "../../geometry/spatial-index.js";
import { blends, FUSION_TYPES, MASK_CODE, TYPE_CODES, weighsContent } from "../../kernels/codes.js";
import { kernels } from "../../kernels/module.js";
import { addressOf, clear, type Raster, stridesOf } from "../../kernels/raster.js";
import { type Chunk, chunksUnder } from "../../loader/chunks/chunk.js";
import type { ChunkAccess } from "../../loader/fetch/compute.js";
import type { Job, Numerics, OutputChannel } from "../../output/volume/job.js";
import { columnPitch, favoursColumns, fitsColumns } from "../sampling/columns.js";
import { partsWithFewNodes } from "../sampling/control-grid.js";
import { type Piece, piecesOf, VIEW_RECORD_BYTES, type Window, windowsCapacity } from "../sampling/pieces.js";
import { type FusionContext, type Needs, storedPart } from "../sampling/window.js";
import { type Placement, windowOf } from "../views/placement.js";
import { type DetailedWindow, detailedWindows, prepareView } from "./records.js";
import type { VoxelSource } from "./voxel-source.js";

/** The settings by which the views of one channel are fused. */
export type Recipe = Pick<Numerics, "dataType" | "fusion" | "ignoreZeros" | "ignoreNaN" | "masks" | "background"> &
  Pick<OutputChannel, "range"> & {
    /** Whether values below the type's range are the noise of a corrected view, and so do not count as clipped. */
    readonly isCorrected?: boolean;
  };

export function recipeOf(numerics: Numerics & Pick<Job, "brightness">, channel: OutputChannel): Recipe {
  const { dataType, fusion, ignoreZeros, ignoreNaN, masks, background, brightness } = numerics;
  return {
    background,
    dataType,
    fusion: channel.fusion ?? fusion,
    ignoreZeros: ignoreZeros && !channel.keepsZeros,
    ignoreNaN,
    masks,
    range: channel.range,
    isCorrected: brightness !== undefined,
  };
}

/** In a small cache, loading the first chunks of a piece would drop its last ones. So a miss first refreshes them all. */
function refreshingAccess(access: ChunkAccess, windows: readonly Window[]): ChunkAccess {
  let unrefreshed = windows;
  const onMiss = (): void => {
    for (const window of unrefreshed) {
      for (const { array, index } of chunksUnder(window.view.array, storedPart(window)))
        access.cache.refresh(array.id, index);
    }
    unrefreshed = [];
    access.onMiss?.();
  };
  return { ...access, onMiss };
}

let records: number | undefined;

/** A voxel source that fuses views on the grid that they were placed on. */
export class FusedVoxels implements VoxelSource {
  readonly #views: SpatialIndex<Placement>;
  readonly #recipe: Recipe;
  readonly #needs: Needs;
  readonly #context: FusionContext;

  constructor(views: readonly Placement[], recipe: Recipe, context: FusionContext) {
    const { dataType, fusion, range, masks = false, ignoreZeros = false, ignoreNaN = false } = recipe;
    this.#views = new SpatialIndex(views);
    this.#recipe = recipe;
    this.#context = context;
    this.#needs = {
      voxels: !masks || ignoreZeros || ignoreNaN,
      nan: ignoreNaN,
      zeros: ignoreZeros,
      content: weighsContent(fusion) && !masks,
      padding: ignoreZeros && blends(fusion) && !masks,
      // Labels pass as they are, since float32 would round them from 2^24 on.
      exactWords: exceedsFloat32(dataType) && !range && !masks,
    };
  }

  touches(box: Box): boolean {
    return Boolean(this.#recipe.background) || this.#views.search(box).some((view) => view.warp || windowOf(view, box));
  }

  /** This assumes that warps are slight, and that content weights are cached. */
  *chunksFor(box: Box): Generator<Chunk> {
    for (const view of this.#needs.voxels ? this.#views.search(box) : []) {
      const window = windowOf(view, box);
      if (window) yield* chunksUnder(view.array, storedPart({ view, box: window }));
    }
  }

  async fill(box: Box, target: Raster): Promise<void> {
    const find = (part: Box, views: readonly Placement[]): DetailedWindow[] =>
      detailedWindows(part, views, this.#needs);
    const isWarped = this.#views.search(box).some(({ warp }) => warp);
    for (const part of isWarped ? partsWithFewNodes(box) : [box]) {
      const views = this.#views.search(part);
      for (const piece of piecesOf(part, views, find, this.#usesColumns(views) ? 1 : 0)) {
        this.#context.checkpoint();
        if (piece.windows.length === 0) clear(target, piece.box, this.#recipe.background);
        else await this.#fuse(piece, target, () => this.chunksFor(box));
      }
    }
  }

  #usesColumns(views: readonly Placement[]): boolean {
    const { zeros, content, exactWords } = this.#needs;
    return !this.#recipe.masks && !zeros && !content && !exactWords && favoursColumns(views);
  }

  async #fuse(
    { box, windows }: Piece<DetailedWindow>,
    target: Raster,
    neededSoon: () => Iterable<Chunk>,
  ): Promise<void> {
    const { dataType, masks } = this.#recipe;
    // The ramps at a padding reach the kernel as content weights do.
    const fusion = this.#needs.padding ? "blend-content" : this.#recipe.fusion;
    records ??= kernels().allocate(windowsCapacity());
    const context = { ...this.#context, access: refreshingAccess({ ...this.#context.access, neededSoon }, windows) };
    kernels().call.setZerosAreGaps(this.#needs.zeros);
    let address = records + windows.length * VIEW_RECORD_BYTES;
    for (const [i, window] of windows.entries()) {
      const slot = { record: records + i * VIEW_RECORD_BYTES, address };
      address = await prepareView(window, box, slot, this.#needs, context);
    }
    const { call } = kernels();
    const [, rowBytes, planeBytes] = stridesOf(target);
    // The kernel's mask is 1, which this range turns into an integer type's largest value.
    const range = masks && !isFloat(dataType) ? [0, 1] : this.#recipe.range;
    call.setFusion(masks ? MASK_CODE : FUSION_TYPES.indexOf(fusion), TYPE_CODES[dataType], this.#needs.exactWords);
    call.setBackground(this.#recipe.background ?? 0);
    call.setMayClip(
      range !== undefined || windows.some(({ view }) => !holdsRange(dataType, view.array.layout.dataType)),
      !this.#recipe.isCorrected,
    );
    call.setRange(range?.[0] ?? 0, DATA_TYPES[dataType].max, range ? range[1] - range[0] : 0);
    const byColumns = this.#usesColumns(windows.map(({ view }) => view)) && fitsColumns({ box, windows });
    for (const [i, window] of byColumns ? windows.entries() : []) {
      call.transposeWindow(records + i * VIEW_RECORD_BYTES, ...window.box.size, columnPitch(window.box));
    }
    const fuse = byColumns ? call.fuseColumns : call.fusePiece;
    fuse(records, windows.length, ...box.min, ...box.size, addressOf(target, box.min), rowBytes, planeBytes);
  }
}
