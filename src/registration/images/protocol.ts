// What the main thread asks of a worker, and what it gets back. Lengths are in voxels of the first view, on level 0.

import { MIB } from "../../base/format.js";
import type { Affine } from "../../geometry/affine.js";
import type { Box } from "../../geometry/box.js";
import type { Matrix3 } from "../../geometry/matrix.js";
import { perAxis, type Vec3 } from "../../geometry/vector.js";
import type { ViewLevel } from "../../loader/pyramids.js";
import type { Points } from "../points/cloud.js";
import type { PointMatches, PointMatchSettings } from "../points/match-points.js";

/** The offsets that the camera adds to each column and to each row of its frames. */
export interface Stripes {
  readonly columns?: readonly number[];
  readonly rows?: readonly number[];
}

export interface TaskView {
  readonly levels: readonly ViewLevel[];
  readonly stripes?: Stripes;
}

/** Two views of the same channel, or of channels that are to be aligned. */
export interface ViewPair<View = TaskView> {
  readonly first: View;
  readonly second: View;
  /** Where the second view is thought to lie. */
  readonly secondToFirst: Affine;
}

export interface MatchSettings {
  /** How far the second view may lie from where it is thought to. */
  readonly radius: Vec3;
  /**
   * "quick" looks at few parts of the overlap, and "thorough" at many. "turned" also tries small parts, in which views
   * that are turned against each other still agree. These three end when the shift is known. "blocks" measures a shift
   * in each of many small parts.
   */
  readonly effort: "quick" | "thorough" | "turned" | "blocks";
  /** If true, hot pixels, the camera's pattern and zero padding are left in, for specimens that look like them. */
  readonly isRaw?: boolean;
  /** If true, the strength of edges is compared instead of the brightness, for stains that differ. */
  readonly comparesEdges?: boolean;
}

/** All pairs of views of a task have the same shift. */
export interface MatchTask extends MatchSettings {
  readonly kind: "match";
  readonly pairs: readonly ViewPair[];
}

/** The shift that one part of an overlap shows. */
export interface Match {
  /** The index among the task's pairs. */
  readonly pair: number;
  readonly centre: Vec3;
  /** The correction that brings the second view onto the first. */
  readonly shift: Vec3;
  /** The inverse of the shift's covariance. It is 0 along a direction that the structure does not fix. */
  readonly weight: Matrix3;
  /** Pearson's r of the filtered images. */
  readonly correlation: number;
  /** By how many standard deviations the images agree better than unrelated ones would. */
  readonly significance: number;
  readonly voxels: number;
  /** True if another shift fits about as well. */
  readonly isAmbiguous?: boolean;
}

export interface StripesTask {
  readonly kind: "stripes";
  readonly views: readonly TaskView[];
}

export interface PictureTask {
  readonly kind: "picture";
  readonly pair: ViewPair;
  readonly box: Box;
}

/** A projection of each view as bytes, which are 0 where it has no data. */
export interface SeamPicture {
  readonly width: number;
  readonly height: number;
  readonly first: Uint8Array;
  readonly second: Uint8Array;
}

/** Points are the extrema of a difference of Gaussians. */
export interface DetectionSettings {
  readonly bins: Vec3;
  /** The sigmas of the two Gaussians, in binned voxels. */
  readonly inner: Vec3;
  readonly outer: Vec3;
  /** The least difference. By default it follows the noise of each block. */
  readonly threshold?: number;
  /** 1 finds bright points, and −1 dark ones. */
  readonly signs: readonly number[];
  readonly isOnWholeVoxels?: boolean;
}

/** Its result has `PEAK_FIELDS` numbers for each point: x, y and z, the difference of Gaussians, and the voxel's value. */
export interface DetectionTask extends DetectionSettings {
  readonly kind: "detect";
  readonly view: TaskView;
  /** It is in binned voxels. */
  readonly box: Box;
}

export const PEAK_FIELDS = 5;

/** The binned voxels that are read around a block. */
export function haloOf({ outer }: DetectionSettings): Vec3 {
  return perAxis((axis) => Math.ceil(3 * outer[axis]) + 1);
}

export interface PointsTask extends PointMatchSettings {
  readonly kind: "points";
  readonly first: Points;
  readonly second: Points;
}

export interface IntensitySettings {
  /** The cells into which each view is divided. */
  readonly cells: Vec3;
  /** The distance between samples, in world units. */
  readonly step: number;
  /** Values outside this range are left out. */
  readonly least: number;
  readonly most?: number;
  /** If true, the sorted values are compared, which needs no exact registration. */
  readonly comparesHistograms: boolean;
  readonly leastSamples: number;
  /** A sample is an outlier if it lies off the line by more than both `maxError` and `maxTrust` medians. */
  readonly maxError: number;
  readonly maxTrust: number;
  readonly leastInliers: number;
  readonly leastInlierRatio: number;
}

export interface IntensityTask extends IntensitySettings {
  readonly kind: "intensities";
  readonly pair: ViewPair;
  readonly bins: Vec3;
}

/** What a cell of each view shows where the two overlap. */
export interface CellMatch {
  readonly first: number;
  readonly second: number;
  readonly voxels: number;
  /** Values of the first view, each followed by the one that the second has for it. */
  readonly values: readonly number[];
}

export type RegistrationTask = MatchTask | StripesTask | PictureTask | DetectionTask | PointsTask | IntensityTask;

export interface TaskResults {
  readonly match: Match[];
  readonly stripes: Stripes;
  readonly picture: SeamPicture;
  readonly detect: number[];
  readonly points: PointMatches;
  readonly intensities: CellMatch[];
}

/** The most that a worker's images take. Their sizes never depend on the memory limit, so neither does the result. */
export const IMAGE_BYTES = 40 * MIB;

/** With fewer planes, the mean plane of a stack holds too much of the specimen to be removed. */
export const LEAST_PLANES = 8;
