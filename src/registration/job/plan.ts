// Decides what a registration compares, and how it is told from another one. It writes nothing.

import { createHash } from "node:crypto";
import { DATA_TYPES } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { spreadSample } from "../../base/math.js";
import { isInvertible } from "../../geometry/affine.js";
import { perAxis, product, type Vec3 } from "../../geometry/vector.js";
import { createContext } from "../../jobs/context.js";
import { type Arrangement, arrangeCatalog, arrangementFor, arrangerOf } from "../../loader/catalog/arrangement.js";
import { type Catalog, keyOfView, type Setup, type SizedView, type ViewEntry } from "../../loader/catalog/catalog.js";
import type { ArrayRef } from "../../loader/chunks/chunk.js";
import { PyramidOpener, type ViewLevel } from "../../loader/pyramids.js";
import { copyBox, uncachedAccess } from "../../loader/read-box.js";
import { ALIGNING_OPTIONS, type Options } from "../../options/options.js";
import { inOnePlane, selectViews } from "../../options/selection.js";
import type { ArrayLayout } from "../../storage/array/chunked-array.js";
import { localStats } from "../../storage/io/file-system.js";
import { UNKNOWN_OVERLAP } from "../tiles/survey.js";
import { hasSeveralAngles, type Mosaic, mosaicsOf, type ViewPlacer } from "../tiles/tiles.js";

/** Raise it with any change to a measured shift or to the solution, so that no result mixes old and new ones. */
const REGISTRATION_VERSION = 1;
const SAMPLED_VIEWS = 8;

/** The views of a dataset in one arrangement. */
export interface ArrangedViews {
  readonly catalog: Catalog;
  readonly mosaics: readonly Mosaic[];
}

export interface RegistrationPlan {
  readonly options: Options;
  /** The input, with its views where it states them. */
  readonly catalog: Catalog;
  /** The arrangement as far as it is stated. */
  readonly arrangement: Arrangement;
  readonly first: ArrangedViews;
  readonly method: NonNullable<Options["method"]>;
  layoutIn(arrangement: Arrangement): ArrangedViews;
  placerFor(arrangement: Arrangement): ViewPlacer;
  levelsOf(view: SizedView): Promise<readonly ViewLevel[]>;
  /** The layouts of the arrays of some views. */
  readonly sampledLayouts: readonly ArrayLayout[];
  /** A digest of the options and of where the views are stated to lie. */
  readonly request: string;
  /** A digest that changes when the voxels are saved anew. */
  readonly stamp: string;
}

export function digestOf(...facts: unknown[]): string {
  const hash = createHash("sha256");
  for (const fact of facts) hash.update(fact instanceof Uint8Array ? fact : (JSON.stringify(fact) ?? "")).update("\n");
  return hash.digest("hex").slice(0, 24);
}

/** An overlap that is still to be found is taken to be in the middle of what is searched. */
function withSomeOverlap(arrangement: Arrangement): Arrangement {
  return arrangement.grid
    ? { ...arrangement, overlap: arrangement.overlap ?? [UNKNOWN_OVERLAP, UNKNOWN_OVERLAP] }
    : arrangement;
}

function comparedViews(catalog: Catalog, options: Options): Set<string> {
  const { registerChannel, timepoint, tile, angle, illumination, excludeView } = options;
  try {
    return new Set(
      selectViews(catalog, { channel: registerChannel, timepoint, tile, angle, illumination, excludeView }).views.map(
        keyOfView,
      ),
    );
  } catch (error) {
    throw error instanceof FuseError
      ? new FuseError(error.code, error.message.replace("--channel", "--register-channel"))
      : error;
  }
}

async function sampleVoxels(array: ArrayRef): Promise<Uint8Array> {
  const { layout } = array;
  const size = perAxis((axis) => Math.min(layout.size[axis], axis === 2 ? 1 : 32));
  const bytes = new Uint8Array(product(size) * DATA_TYPES[layout.dataType].bytes);
  await copyBox(
    uncachedAccess(),
    array,
    { min: perAxis((axis) => (layout.size[axis] - size[axis]) >> 1), size },
    () => bytes,
  );
  return bytes;
}

/** `stated` is the input's catalog. */
export async function planRegistration(
  stated: Catalog,
  options: Options,
  signal?: AbortSignal,
): Promise<RegistrationPlan> {
  const arrangement = arrangementFor(stated, options);
  const compared = comparedViews(arrangeCatalog(stated, withSomeOverlap(arrangement)), options);
  const pyramids = new PyramidOpener(stated);
  const opened = lruCache<string, Promise<ViewLevel[]>>(4096);
  const statedViews = new Map(stated.views.map((view) => [keyOfView(view), view]));
  const levelsOf = (view: Pick<ViewEntry, "timepoint" | "setup">): Promise<ViewLevel[]> => {
    const open = async (): Promise<ViewLevel[]> =>
      (await pyramids.openAll(statedViews.get(keyOfView(view)) as ViewEntry)).filter(({ isOffCentre }) => !isOffCentre);
    return opened.get(keyOfView(view)) ?? remember(opened, keyOfView(view), open());
  };
  const sizes = new Map<Setup, Vec3>();
  for (const view of stated.views) {
    signal?.throwIfAborted();
    const size =
      sizes.get(view.setup) ??
      view.setup.size ??
      (compared.has(keyOfView(view)) ? (await levelsOf(view))[0].array.layout.size : undefined);
    if (size) sizes.set(view.setup, size);
  }
  const anySize = [...sizes.values()][0];

  const layoutIn = (wanted: Arrangement): ArrangedViews => {
    const catalog = arrangeCatalog(stated, withSomeOverlap(wanted));
    const usable = catalog.views.filter(({ voxelToWorld }) => isInvertible(voxelToWorld));
    const { views } = inOnePlane({ views: usable, gridViews: usable, channels: [], timepoints: [] }, createContext());
    const sized = views.map((view) => ({ ...view, size: sizes.get(view.setup) ?? anySize }));
    return {
      catalog,
      mosaics: mosaicsOf(catalog, sized, (view) => compared.has(keyOfView(view)), options.method !== "tiles"),
    };
  };
  const first = layoutIn(arrangement);
  const leads = first.mosaics.flat().map(({ compared: [lead] }) => lead);
  const sampled = await mapConcurrent(
    spreadSample(leads, SAMPLED_VIEWS),
    async (lead) => (await levelsOf(lead))[0].array,
  );
  const files = stated.images.paths.map(localStats).map((stats) => (stats?.isFile() ? [stats.size, stats.mtimeMs] : 0));
  const places = stated.views.map(({ timepoint, setup, voxelToWorld }) => digestOf(timepoint, setup, voxelToWorld));
  return {
    ...{ options, catalog: stated, arrangement, first, layoutIn, levelsOf },
    method: options.method ?? (hasSeveralAngles(first.mosaics) ? "points" : "tiles"),
    placerFor(wanted) {
      const transformOf = arrangerOf(stated, withSomeOverlap(wanted));
      return (view) => {
        const moved = transformOf(statedViews.get(keyOfView(view)) as ViewEntry);
        // Single planes have been moved into one.
        return view.size[2] === 1 ? [...moved.slice(0, 8), ...view.voxelToWorld.slice(8)] : moved;
      };
    },
    sampledLayouts: sampled.map(({ layout }) => layout),
    request: digestOf(
      places,
      ALIGNING_OPTIONS.flatMap((name) =>
        options[name] === undefined || (options[name] === false && name !== "swapStageXy") ? [] : [name, options[name]],
      ),
    ),
    stamp: digestOf(REGISTRATION_VERSION, files, ...(await mapConcurrent(sampled, sampleVoxels, 1))),
  };
}
