// Describes what a dataset holds, and whether its voxels are there.

import type { DataType } from "../base/data-type.js";
import { FuseError } from "../base/errors.js";
import { sentencesIf } from "../base/format.js";
import { mapConcurrent } from "../base/map-concurrent.js";
import { parseUnit } from "../base/units.js";
import { type Affine, transformBounds } from "../geometry/affine.js";
import { type Bounds, boxOfSize, centresOf, uniteBounds } from "../geometry/box.js";
import type { Vec3 } from "../geometry/vector.js";
import { kindAt } from "../storage/io/read.js";
import { hasLatency } from "../storage/io/stores.js";
import { displayLocation } from "../storage/store/location.js";
import {
  type Catalog,
  conflictOf,
  type NamedAttribute,
  type SceneInfo,
  type Setup,
  type ViewEntry,
} from "./catalog/catalog.js";
import { PyramidOpener } from "./pyramids.js";
import { type CatalogOptions, readCatalog } from "./read-catalog.js";

/** How many views are opened, besides those whose size only an array can tell. */
const OPENED_VIEWS = 200;

/** `remote` voxels were not looked for, and `unreadable` ones are explained under `problems`. */
export type Presence = "present" | "missing" | "remote" | "unreadable";

export interface ViewInfo extends Omit<Setup, "id"> {
  readonly timepoint: number;
  readonly setup: number;
  /** The transform from voxels to the world, as 3 rows of 4. */
  readonly transform: Affine;
  readonly voxels: Presence;
}

export interface Named {
  readonly id: number;
  readonly name: string;
}

export interface DatasetInfo extends Readonly<Record<`${NamedAttribute | "channel"}s`, readonly Named[]>> {
  readonly path: string;
  readonly loader: string;
  /** The specimens of a file that holds several. The rest describes the chosen one, or else the first. */
  readonly scenes?: readonly SceneInfo[];
  readonly views: readonly ViewInfo[];
  /** The types of the views that were opened. */
  readonly dataTypes: readonly DataType[];
  readonly levels: readonly number[];
  readonly openedViews: number;
  /** The outermost voxel centres in world units, if every size is known. */
  readonly extent?: { readonly min: Vec3; readonly max: Vec3 };
  readonly boundingBoxes: readonly { readonly name: string; readonly min: Vec3; readonly max: Vec3 }[];
  readonly interestPointLabels: readonly string[];
  /** The missing files and folders. What lies within a missing folder is not listed. */
  readonly missing: readonly string[];
  readonly remote: readonly string[];
  readonly problems: readonly string[];
  readonly notices: readonly string[];
}

class Inspection {
  readonly presence = new Map<ViewEntry, Presence>();
  readonly sizes = new Map<Setup, Vec3>();
  readonly missing = new Set<string>();
  readonly problems = new Set<string>();
  readonly dataTypes = new Set<DataType>();
  readonly levels = new Set<number>();
  openedViews = 0;
  readonly #catalog: Catalog;
  readonly #pyramids: PyramidOpener;
  readonly #found = new Map<string, boolean>();

  constructor(catalog: Catalog) {
    this.#catalog = catalog;
    this.#pyramids = new PyramidOpener(catalog);
  }

  /** Looks for the local files of a view. Those on a server are only opened, if the dataset is there too. */
  async inspect(view: ViewEntry): Promise<void> {
    let presence: Presence = "present";
    let absent: string | undefined;
    for (const file of await this.#catalog.images.filesOf(view)) {
      if (hasLatency(file)) return void this.presence.set(view, "remote");
      if (absent && file.startsWith(absent) && /[\\/]/.test(file[absent.length])) continue;
      if (!this.#found.has(file)) this.#found.set(file, (await kindAt(file)) !== undefined);
      if (this.#found.get(file)) continue;
      this.missing.add(file);
      [presence, absent] = ["missing", file];
    }
    this.presence.set(view, presence);
  }

  async open(view: ViewEntry): Promise<void> {
    this.openedViews++;
    const pyramid = await this.#pyramids.openAll(view);
    const { size, dataType } = pyramid[0].array.layout;
    this.presence.set(view, "present");
    this.sizes.set(view.setup, size);
    this.dataTypes.add(dataType);
    this.levels.add(pyramid.length);
  }

  recordFault(view: ViewEntry, error: unknown): void {
    if (!(error instanceof FuseError)) throw error;
    this.presence.set(view, error.code === "MISSING_INPUT" ? "missing" : "unreadable");
    this.problems.add(error.message);
  }
}

/** Views from all over the dataset, and one of each setup that states no size. */
function chooseToOpen(views: readonly ViewEntry[]): Set<ViewEntry> {
  const count = Math.min(views.length, OPENED_VIEWS);
  const spread = Array.from(
    { length: count },
    (_, i) => views[Math.floor((i * (views.length - 1)) / (count - 1 || 1))],
  );
  const unsized = new Map(
    views
      .filter(({ setup }) => !setup.size)
      .reverse()
      .map((view) => [view.setup, view]),
  );
  return new Set([...spread, ...unsized.values()]);
}

function extentOf(views: readonly ViewInfo[]): DatasetInfo["extent"] {
  let all: Bounds | undefined;
  for (const { size, transform } of views) {
    if (!size) return undefined;
    const bounds = transformBounds(transform, centresOf(boxOfSize(size)));
    all = uniteBounds(all ?? bounds, bounds);
  }
  return all && { min: all.low, max: all.high };
}

/** Describes a dataset without reading a voxel. A dataset on this machine never makes it contact a host. */
export async function describeDataset(
  input: string,
  { signal, ...options }: CatalogOptions & { readonly signal?: AbortSignal } = {},
): Promise<DatasetInfo> {
  const catalog = await readCatalog(input, { ...options, takesFirstScene: true });
  const found = new Inspection(catalog);
  for (const view of catalog.views) await found.inspect(view).catch((error: unknown) => found.recordFault(view, error));
  const openable = hasLatency(catalog.path) || hasLatency(options.data ?? "") ? ["present", "remote"] : ["present"];
  await mapConcurrent(
    chooseToOpen(catalog.views.filter((view) => openable.includes(found.presence.get(view) ?? ""))),
    (view) => {
      signal?.throwIfAborted();
      return found.open(view).catch((error: unknown) => found.recordFault(view, error));
    },
  );
  // Without paths, the loader is one that we cannot read, and what held for the views that were opened holds for all.
  const isUnsupported = catalog.images.paths.length === 0;
  const views = catalog.views.map((view): ViewInfo => {
    const { id, channel, tile, angle, illumination, size = found.sizes.get(view.setup), voxelSize, unit } = view.setup;
    const voxels = isUnsupported ? "unreadable" : (found.presence.get(view) as Presence);
    const { timepoint, voxelToWorld: transform } = view;
    const unitName = parseUnit(unit)?.name ?? unit;
    return {
      timepoint,
      setup: id,
      channel,
      tile,
      angle,
      illumination,
      size,
      voxelSize,
      unit: unitName,
      transform,
      voxels,
    };
  });
  const hasScenes = (catalog.scenes?.length ?? 0) > 1;
  const named = (attribute: NamedAttribute | "channel"): Named[] =>
    [...new Set(views.map((view) => view[attribute]))]
      .sort((a, b) => a - b)
      .map((id) => {
        const name = attribute === "channel" ? catalog.channels.get(id)?.name : catalog.names[attribute].get(id);
        return { id, name: name || String(id) };
      });
  return {
    path: displayLocation(catalog.path),
    loader: catalog.loader,
    ...(hasScenes && { scenes: catalog.scenes }),
    views,
    channels: named("channel"),
    timepoints: named("timepoint"),
    tiles: named("tile"),
    angles: named("angle"),
    illuminations: named("illumination"),
    dataTypes: [...found.dataTypes].sort(),
    levels: [...found.levels].sort((a, b) => a - b),
    openedViews: found.openedViews,
    extent: extentOf(views),
    boundingBoxes: [...catalog.boxes].map(([name, { low, high }]) => ({ name, min: low, max: high })),
    interestPointLabels: [...new Set(catalog.interestPoints.map(({ label }) => label))],
    missing: [...found.missing],
    remote: catalog.images.paths.filter(hasLatency).map(displayLocation),
    problems: [...found.problems, ...[conflictOf(catalog)?.message ?? []].flat()].sort(),
    notices: [
      ...catalog.warnings,
      ...catalog.notices,
      ...sentencesIf({ "This describes scene 0. Choose one with --scene.": hasScenes && options.scene === undefined }),
    ],
  };
}
