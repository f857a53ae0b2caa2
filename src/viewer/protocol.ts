// What the server tells the page. Types only, so the page can import them without loading any of the server.
import type { DataType } from "../base/data-type.js";
import type { Vec3 } from "../geometry/vector.js";

/** A slice's two axes: the first runs to the right, the second down. */
export type Plane = "xy" | "xz" | "yz";

/** The answer of `api/info`. */
export interface Info {
  /** It differs for each start of the server, which also sends it with every answer, as the header Volfuse-Run. */
  readonly run: string;
  readonly name: string;
  readonly dataType: DataType;
  readonly voxelSize: Vec3;
  /** The physical position of the first voxel's centre. */
  readonly origin: Vec3;
  /** A symbol such as µm; absent if the dataset has no unit. */
  readonly unit?: string;
  readonly levels: readonly { readonly factors: Vec3; readonly size: Vec3 }[];
  /** The edge of a tile of `api/tile`, in voxels. Tiles are cut to their level. */
  readonly tileEdge: number;
  readonly channels: readonly { readonly name: string; readonly color: string }[];
  readonly timepoints: readonly number[];
  /** Absent for an output that is fused already. */
  readonly fusion?: FusionInfo;
}

export interface FusionInfo {
  readonly type: string;
  readonly types: readonly string[];
  /** The types that need a restart, because no memory was set aside for them. */
  readonly otherTypes: readonly string[];
  /** The words of the command that fuses with the same flags, less `-o`, `--fusion` and `--bounding-box`. */
  readonly command: readonly string[];
  /** Voxel i of level 0 lies at worldOrigin + i * worldStep. */
  readonly worldOrigin: Vec3;
  readonly worldStep: Vec3;
  /** How far a bounding box reaches beyond the centres of the voxels that it selects. Not 0 only with `--downsample`. */
  readonly boxMargin: Vec3;
}

/** A box of voxels, and where it lies. */
export interface Shape {
  readonly size: Vec3;
  /** From its voxels to those of level 0 of the fusion: 3 × 4, row-major. */
  readonly toGrid: readonly number[];
}

export interface Outline extends Shape {
  readonly setup: number;
  readonly name: string;
  /** Views that overlap are in different groups, as far as there are enough. */
  readonly group: number;
  /** Set if a registration could link the view to no other. */
  readonly isUnplaced?: true;
}

/** The overlap of two views whose shift a registration has measured. */
export interface Seam extends Shape {
  /** Their positions among the outlines. */
  readonly views: readonly [number, number];
  /** It is in voxels. */
  readonly residual: number;
  readonly color: string;
}

/** The answer of `api/views`. The worst seam comes first. */
export interface Layout {
  readonly outlines: readonly Outline[];
  readonly seams: readonly Seam[];
}
