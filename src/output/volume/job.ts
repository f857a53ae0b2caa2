// A job is all that decides what an output holds and where. It is plain JSON: it goes to the workers, and it is stored
// with the output, so that a later run continues it without deriving any default again.

import type { DataType } from "../../base/data-type.js";
import type { Box } from "../../geometry/box.js";
import { type Vec3, withAxis } from "../../geometry/vector.js";
import type { FusionType } from "../../kernels/codes.js";
import type { ArrayForm } from "../../storage/array/target-array.js";
import type { Compression } from "../../storage/codecs/registry.js";

export const INTERPOLATIONS = ["linear", "nearest"] as const;
export type Interpolation = (typeof INTERPOLATIONS)[number];

/** Voxel i lies at origin + i * step in the dataset's world, and at physicalOrigin + i * voxelSize in `unit`. */
export interface Grid {
  readonly origin: Vec3;
  readonly step: Vec3;
  readonly size: Vec3;
  readonly physicalOrigin: Vec3;
  readonly voxelSize: Vec3;
  readonly unit?: string;
  /** Brainglobe's letters for the sides of the specimen at which z, y and x begin, if they are known. */
  readonly orientation?: string;
  /** A sentence that says why this grid was chosen. */
  readonly reason: string;
}

export interface LevelLayout {
  readonly factors: Vec3;
  readonly size: Vec3;
  readonly blockSize: Vec3;
  /** Blocks in one file, if the level is sharded. */
  readonly shardBlocks?: Vec3;
}

/** Levels that are made together. The first comes from the views, or from the last level of the stage before. */
export interface Stage {
  readonly firstLevel: number;
  readonly lastLevel: number;
  /** The size of a task, in blocks of the first level. */
  readonly taskBlocks: Vec3;
}

export interface OutputChannel {
  readonly id: number;
  readonly name: string;
  readonly color: string;
  /** The intensities that become 0 and the type's largest value. */
  readonly range?: readonly [number, number];
  /** If set, it replaces the job's type of fusion. */
  readonly fusion?: FusionType;
  /** Set if the job ignores the zeros that pad other channels, but 0 is a value in this one. */
  readonly keepsZeros?: boolean;
  /** The wavelength is in nanometers. */
  readonly emissionWavelength?: number;
}

/**
 * What decides the value of a fused voxel, besides the views and the grid. An absent switch is off, and an absent
 * interpolation is linear.
 */
export interface Numerics {
  readonly dataType: DataType;
  readonly fusion: FusionType;
  readonly blendRange: Vec3;
  readonly interpolation?: Interpolation;
  /** The labels of the interest points. The points themselves come with each view. */
  readonly nonRigid?: readonly string[];
  readonly ignoreZeros?: boolean;
  /** Whether NaN covers nothing. A lone view keeps its NaN, so that a conversion loses nothing. */
  readonly ignoreNaN?: boolean;
  readonly masks?: boolean;
  /** With `masks`, a view covers −offset ≤ p ≤ n − 1 + offset in voxels of its level 0, as in BigStitcher. */
  readonly maskOffset?: Vec3;
  /** The value of the voxels that no view covers. */
  readonly background?: number;
}

export const PROJECTION_KINDS = ["max", "mean", "min"] as const;

/** The grid is then one plane, which stands for `depth` planes from there on. */
export interface Projection {
  readonly kind: (typeof PROJECTION_KINDS)[number];
  readonly depth: number;
}

/** An estimated flat field: the exponential of a polynomial over a tile, which is 1 where it is brightest. */
export interface Shading {
  readonly size: Vec3;
  /** There are none if the estimate was declined. */
  readonly coefficients: readonly number[];
  /** The camera's offset, which is not shaded. */
  readonly dark: number;
}

/** Where one light sheet gives way to the other in a tile. */
export interface Fade {
  readonly axis: 0 | 1;
  /** The illumination that is sharp at the start of that axis. */
  readonly first: number;
  /** The middle of the fade, as a share of the tile's length. */
  readonly at: number;
}

export type SideInput = "flat field" | "dark field" | "intensity coefficients" | "intensity adjustments";

/** What was read and decided about brightness. The views carry the corrections themselves. */
export interface Brightness {
  /** A digest of the values of each kind that is in use. */
  readonly sideInputs: Readonly<Partial<Record<SideInput, string>>>;
  /** The names of the files that options gave for them, without their folders. They only inform the reader. */
  readonly sideFiles?: Readonly<Partial<Record<SideInput, readonly string[]>>>;
  /** With `--match-intensities`: by setup, the gain and the offset. */
  readonly gains?: Readonly<Record<number, readonly [number, number]>>;
  /** With `--illumination best`: by "tile,angle", the illuminations from the sharpest on. */
  readonly illuminations?: Readonly<Record<string, readonly number[]>>;
  /** With `--illumination blend`: by "tile,angle". */
  readonly fades?: Readonly<Record<string, Fade>>;
  /** With `--flat-field auto`: by "channel:illumination". */
  readonly shadings?: Readonly<Record<string, Shading>>;
}

export interface Job extends Numerics {
  readonly brightness?: Brightness;
  readonly projection?: Projection;
  /** True if the channels are the red, green and blue of 8-bit colour. */
  readonly isRgb?: boolean;
  /** A name in the table of output formats, or "given" for arrays that exist already. */
  readonly format: string;
  /** It is set exactly if the format is "given". */
  readonly arrays?: GivenArrays;
  readonly compression: Compression;
  readonly grid: Grid;
  readonly levels: readonly LevelLayout[];
  readonly stages: readonly Stage[];
  readonly channels: readonly OutputChannel[];
  readonly timepoints: readonly number[];
  /** The time from one of these time points to the next, in seconds. */
  readonly timeStep?: number;
}

/** One channel of one time point, by their positions in the job's lists. */
export interface Volume {
  readonly channel: number;
  readonly timepoint: number;
}

export function volumeCount(job: Job): number {
  return job.channels.length * job.timepoints.length;
}

export function volumeAt(job: Job, index: number): Volume {
  return { channel: index % job.channels.length, timepoint: Math.floor(index / job.channels.length) };
}

export interface GivenLevel {
  /** What follows a volume's prefix in the key of the array. */
  readonly key: string;
  /** All levels have one data type and one compression. */
  readonly form: ArrayForm;
}

export interface GivenVolume {
  readonly prefix: string;
  /** If set, these replace the keys of the levels. */
  readonly keys?: readonly string[];
  /** The volume's place within a Zarr array. */
  readonly channel: number;
  readonly timepoint: number;
  /** The size of its level 0, if that is smaller than the grid. */
  readonly size?: Vec3;
}

export interface GivenArrays {
  readonly levels: readonly GivenLevel[];
  /** One volume takes all the views; of several, each takes the view at its index. */
  readonly volumes: readonly GivenVolume[];
  /** Stands for whatever else the voxels depend on. The job is begun anew if it changes. */
  readonly inputStamp?: string;
}

/** The voxels that are fused for a box of the output. */
export function fusedBox({ projection }: Pick<Job, "projection">, box: Box): Box {
  return projection ? { min: withAxis(box.min, 2, 0), size: withAxis(box.size, 2, projection.depth) } : box;
}
