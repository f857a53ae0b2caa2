import { DATA_TYPES } from "../base/data-type.js";
import { FuseError } from "../base/errors.js";
import { formatVector } from "../base/format.js";
import { mapConcurrent } from "../base/map-concurrent.js";
import { AXES, type Axis, perAxis, product, sameVector, type Vec3 } from "../geometry/vector.js";
import type { ArrayAddress, ArrayLayout } from "../storage/array/chunked-array.js";
import { openArray } from "../storage/formats/array-formats.js";
import { hasLatency } from "../storage/io/stores.js";
import { withAccessSettings } from "../storage/store/access.js";
import { type Catalog, type LevelEntry, nameOfView, type ViewEntry } from "./catalog/catalog.js";
import { type ArrayRef, reserveArrayIds } from "./chunks/chunk.js";

/** One level of a view, opened. */
export interface ViewLevel {
  readonly factors: Vec3;
  readonly array: ArrayRef;
  /** True if the level serves only as an overview. */
  readonly isOffCentre?: boolean;
  /** Set if the view is to count only in a part of its length: its weight rises from `from` on, and has fallen at `to`. */
  readonly fade?: { readonly axis: Axis; readonly from: number; readonly to: number; readonly ramp: number };
}

function nameOfArray({ path, dataset }: ArrayAddress): string {
  return dataset ? `${path}/${dataset}` : path;
}

/** Opens the arrays of a catalog's views, and checks them against what it states. Only metadata is read. */
export class PyramidOpener {
  readonly #catalog: Catalog;
  /** Thousands of views have the same layout, and share one object. */
  readonly #layouts = new Map<string, ArrayLayout>();
  /** The pieces of a split view share its arrays, and with them their chunks in the cache. */
  readonly #wholes = new Map<string, Promise<ArrayRef>>();
  readonly #nextId: () => number;
  #hasRemote = false;

  constructor(catalog: Catalog, nextId: () => number = () => reserveArrayIds(1)) {
    this.#catalog = catalog;
    this.#nextId = nextId;
  }

  /** Maps views through work that opens them: in turn, or several at once if the first proves to be remote. */
  async mapViews<V, R>(views: readonly V[], work: (view: V) => Promise<R>): Promise<R[]> {
    const first: R[] = views.length > 0 ? [await work(views[0])] : [];
    return first.concat(await mapConcurrent(views.slice(1), work, this.#hasRemote ? undefined : 1));
  }

  /** Every level of a view, finest first. */
  async openAll(view: ViewEntry): Promise<ViewLevel[]> {
    const { finest, levels } = await this.openFinest(view);
    const pyramid = [finest];
    for (const level of levels.slice(1)) pyramid.push(await this.openCoarser(level, finest));
    return pyramid;
  }

  /** Level 0 of a view, and the entries of all its levels. */
  async openFinest(view: ViewEntry): Promise<{ finest: ViewLevel; levels: LevelEntry[] }> {
    const levels = await this.#catalog.images.levelsOf(view);
    if (!sameVector(levels[0].factors, [1, 1, 1])) {
      const problem = `the first level of ${nameOfView(view)} has the factors ${formatVector(levels[0].factors)}, not 1`;
      throw new FuseError("BAD_INPUT", `${levels[0].address.path}: ${problem}. Resave the dataset at full resolution.`);
    }
    const { address, piece } = levels[0];
    const whole = await this.#open(levels[0]);
    const { size } = whole.layout;
    const stated = piece ? piece.wholeSize : view.setup.size;
    const refuse = (claim: string): FuseError => {
      const problem = `it has ${formatVector(size)} voxels, but ${this.#catalog.path} ${claim}`;
      return new FuseError(
        "BAD_INPUT",
        `${nameOfArray(address)}: ${problem}. Correct the <size>, or resave the dataset.`,
      );
    };
    if (stated && !sameVector(stated, size)) {
      throw refuse(`gives ${piece ? "the original of " : ""}${nameOfView(view)} ${formatVector(stated)}`);
    }
    if (piece && AXES.some((axis) => piece.min[axis] + piece.size[axis] > size[axis])) {
      throw refuse(`cuts ${formatVector(piece.size)} from (${piece.min.join(", ")}) on for ${nameOfView(view)}`);
    }
    return { finest: this.#cut(levels[0], whole), levels };
  }

  /** A coarser level, which must be `finest` at its factors, give or take a voxel. */
  async openCoarser(level: LevelEntry, finest: ViewLevel): Promise<ViewLevel> {
    const whole = await this.#open(level);
    const [full, { size, dataType }] = [(finest.array.computed?.inputs?.[0] ?? finest.array).layout, whole.layout];
    const isOff = size.some(
      (extent, axis) => Math.abs(extent - full.size[axis] / level.factors[axis]) > 1 + extent / 1e4,
    );
    if (isOff || dataType !== full.dataType) {
      const found = `it has ${formatVector(size)} ${dataType} voxels`;
      const expected = `${formatVector(full.size)} ${full.dataType} at the factors ${formatVector(level.factors)}`;
      throw new FuseError(
        "BAD_INPUT",
        `${nameOfArray(level.address)}: ${found}, which is not ${expected}. Resave the pyramid.`,
      );
    }
    return { ...this.#cut(level, whole), ...(level.isOffCentre && { isOffCentre: true }) };
  }

  #open({ address, piece }: LevelEntry): Promise<ArrayRef> {
    const open = async (): Promise<ArrayRef> => {
      const layout = this.#share((await openArray(address)).layout);
      return { id: this.#nextId(), address: { ...address, path: withAccessSettings(address.path) }, layout };
    };
    this.#hasRemote ||= hasLatency(address.path);
    if (!piece) return open();
    const key = JSON.stringify(address);
    const opening = this.#wholes.get(key) ?? open();
    this.#wholes.set(key, opening);
    opening.catch(() => this.#wholes.delete(key));
    return opening;
  }

  #cut({ factors, piece }: LevelEntry, whole: ArrayRef): ViewLevel {
    if (!piece) return { factors, array: whole };
    const { size: full, chunkSize, dataType, loadBytes } = whole.layout;
    const min = perAxis((axis) => Math.min(piece.min[axis] / factors[axis], full[axis] - 1));
    const size = perAxis((axis) => Math.min(Math.ceil(piece.size[axis] / factors[axis]), full[axis] - min[axis]));
    const chunkBytes = product(chunkSize) * DATA_TYPES[dataType].bytes;
    const layout = this.#share({ ...whole.layout, size, bigEndian: false, loadBytes: loadBytes + chunkBytes });
    const computed = { module: "loader/crop-chunk.js", recipe: null, inputs: [whole], offset: min };
    return { factors, array: { id: this.#nextId(), address: whole.address, layout, computed } };
  }

  #share(layout: ArrayLayout): ArrayLayout {
    const key = `${JSON.stringify(layout)} ${layout.fillValue}`;
    const shared = this.#layouts.get(key) ?? layout;
    this.#layouts.set(key, shared);
    return shared;
  }
}
