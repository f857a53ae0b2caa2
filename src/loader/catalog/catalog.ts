// What an input format says about a dataset, before any array is opened. One module of formats/ or vendor/ makes each kind.

import type { DataType } from "../../base/data-type.js";
import type { FuseError } from "../../base/errors.js";
import type { Affine } from "../../geometry/affine.js";
import type { Bounds } from "../../geometry/box.js";
import type { Vec3 } from "../../geometry/vector.js";
import type { ArrayAddress } from "../../storage/array/chunked-array.js";

/** What the views of one tile, angle, illumination and channel have in common at all time points. */
export interface Setup {
  readonly id: number;
  readonly channel: number;
  readonly tile: number;
  readonly angle: number;
  readonly illumination: number;
  readonly size?: Vec3;
  /** The voxel size as the dataset states it, in `unit`. It describes the view and never places it. */
  readonly voxelSize?: Vec3;
  /** The unit as it is written in the file. */
  readonly unit?: string;
  /** True if the file says that its voxels are labels. */
  readonly holdsLabels?: boolean;
}

export interface ViewEntry {
  readonly setup: Setup;
  readonly timepoint: number;
  /** The transform from the voxel centres of level 0, which are integers, to the world. */
  readonly voxelToWorld: Affine;
}

export interface ChannelInfo {
  readonly name?: string;
  /** Six hexadecimal digits, RRGGBB. */
  readonly color?: string;
  /** The wavelength is in nanometers. */
  readonly emissionWavelength?: number;
}

/** A box of a view that was split, in voxels of level 0. */
export interface Piece {
  readonly min: Vec3;
  readonly size: Vec3;
  /** The size of the view that was split, as the dataset states it. */
  readonly wholeSize?: Vec3;
}

/** One level of a view's pyramid. Its voxel p lies at factors · p + (factors − 1) / 2 on level 0. */
export interface LevelEntry {
  readonly factors: Vec3;
  readonly address: ArrayAddress;
  /** Set where the view is only a part of that array. Its `min` is a multiple of the factors. */
  readonly piece?: Piece;
  /** True if the file says that the level lies elsewhere. It then serves only as an overview, and is never fused. */
  readonly isOffCentre?: boolean;
}

/** The images with which BigStitcher corrects the shading of a view. */
export interface FlatField {
  /** False where the correction is set up but switched off. */
  readonly active: boolean;
  readonly bright?: string;
  readonly dark?: string;
  /** Set where the view is a piece of a split one: the images cover that whole, and the piece begins at `min` in it. */
  readonly piece?: Piece;
}

/** One `<ViewInterestPointsFile>`. */
export interface InterestPointsEntry {
  readonly timepoint: number;
  readonly setup: number;
  readonly label: string;
  /**
   * The path as it is written. It names a list of `interestpoints.zarr` or `.n5` in the base path, or the stem of text
   * files relative to it.
   */
  readonly path: string;
  /** Free text on how the points were detected. */
  readonly params?: string;
  /** For a filtered label, the one that holds its points. */
  readonly base?: string;
}

/** A stored value v stands for scale · v + offset. */
export interface IntensityAdjustment {
  readonly scale: number;
  readonly offset: number;
}

export type NamedAttribute = "tile" | "angle" | "illumination" | "timepoint";

/** Where the voxels of a dataset are. */
export interface ImageSource {
  /** The files and folders that hold voxels, which an output must never replace. */
  readonly paths: readonly string[];
  /** True where the ids of the setups count the channels of one image. */
  readonly setupsAreChannels?: boolean;
  /** The files and folders that a view needs, a folder before what it holds. No host is contacted to tell. */
  filesOf(view: ViewEntry): Promise<readonly string[]>;
  /** The pyramid of a view, finest level first. It may read metadata. */
  levelsOf(view: ViewEntry): Promise<LevelEntry[]>;
  /** The type of a view's voxels, where that is stated outside its array. */
  statedType?(view: ViewEntry): Promise<DataType | undefined>;
  flatFieldOf?(view: ViewEntry): FlatField | undefined;
}

/** One specimen of a file that may hold several. */
export interface SceneInfo {
  readonly name: string;
  /** What tells it from the others, such as its number of tiles. */
  readonly summary: string;
}

export interface Catalog {
  /** The absolute path of the file that describes the dataset. */
  readonly path: string;
  /** The `format` of an XML's image loader, or else the kind of input, such as `ome-zarr`. */
  readonly loader: string;
  /** The folder to which the dataset's paths are relative. */
  readonly basePath: string;
  /** The views that exist, sorted by time point and then by setup. */
  readonly views: readonly ViewEntry[];
  readonly channels: ReadonlyMap<number, ChannelInfo>;
  /** The ids that an XML lists, in order, even if all their views are missing. */
  readonly listed?: { readonly channels: readonly number[]; readonly timepoints: readonly number[] };
  /** The names by id. Whatever has no entry is named by its id. */
  readonly names: Readonly<Record<NamedAttribute, ReadonlyMap<number, string>>>;
  /** Named boxes, in world coordinates. */
  readonly boxes: ReadonlyMap<string, Bounds>;
  readonly interestPoints: readonly InterestPointsEntry[];
  /** True if the XML stores shifts between tiles. Few steps need them, so they are read apart. */
  readonly hasStitchingResults?: boolean;
  /** The key is `viewKey`. */
  readonly intensityAdjustments: ReadonlyMap<string, IntensityAdjustment>;
  readonly images: ImageSource;
  /** Set where images lie by their own metadata: a voxel centre of the first, through which the default grid runs. */
  readonly gridAnchor?: Vec3;
  /** Set where the tiles have no position, but their names give a column and a row. */
  readonly gridCells?: ReadonlyMap<number, Vec3>;
  /** What the user should know about the views' places, unless they are to be registered. */
  readonly placementNotice?: string;
  /** What the user should know about how the dataset was read. */
  readonly notices: readonly string[];
  /** What may make the result other than the user expects, such as a part of the input that is left out. */
  readonly warnings: readonly string[];
  /** The time from one time point to the next, in seconds. */
  readonly timeStep?: number;
  /** True if numerics 1 gave some of its views another size or place. */
  readonly wasMisread?: boolean;
  /** Set for the formats that can hold several specimens. It lists all, of which this catalog is one. */
  readonly scenes?: readonly SceneInfo[];
  /** Set where the voxel size decides the views' places. It gives the catalog for another one, in micrometers. */
  withVoxelSize?(voxelSize: Vec3): Catalog;
  /** Returns why these tiles cannot be fused together, such as that two have the same position. */
  conflictAmong?(tiles: ReadonlySet<number>): FuseError | undefined;
}

/** The parts of a catalog that only an XML fills. */
export const NO_ANNOTATIONS: Pick<Catalog, "names" | "boxes" | "interestPoints" | "intensityAdjustments"> = {
  names: { tile: new Map(), angle: new Map(), illumination: new Map(), timepoint: new Map() },
  boxes: new Map(),
  interestPoints: [],
  intensityAdjustments: new Map(),
};

export function viewKey(timepoint: number, setup: number): string {
  return `${timepoint},${setup}`;
}

export function keyOfView({ timepoint, setup }: Pick<ViewEntry, "timepoint" | "setup">): string {
  return viewKey(timepoint, setup.id);
}

export function nameOfView({ timepoint, setup }: ViewEntry): string {
  return `view ${timepoint},${setup.id} (time point ${timepoint}, setup ${setup.id})`;
}

export interface SizedView {
  readonly setup: Setup;
  readonly timepoint: number;
  readonly size: Vec3;
  readonly voxelToWorld: Affine;
}

/** Returns why these views cannot be fused together, if there is a reason. */
export function conflictOf(catalog: Catalog, views: readonly ViewEntry[] = catalog.views): FuseError | undefined {
  return catalog.conflictAmong?.(new Set(views.map(({ setup }) => setup.tile)));
}
