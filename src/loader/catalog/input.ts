// What a format is given to open, and what it must offer.

import type { Vec3 } from "../../geometry/vector.js";
import type { Catalog } from "./catalog.js";

export interface SceneChoice {
  /** A number from 0, or a name. */
  readonly scene?: number | string;
  /** For a description, which shows the first scene where none is chosen. */
  readonly takesFirstScene?: boolean;
}

/** What is known of an input before its format is. */
export interface Input extends SceneChoice {
  readonly path: string;
  /** Where the voxels of an XML or tile configuration are now. */
  readonly data?: string;
  /** The voxel size in micrometers that replaces the stated one. */
  readonly inputVoxelSize?: Vec3;
  /** The first 4 KiB, if the input is a file. */
  readonly head?: Buffer;
  readonly isFolder?: boolean;
  /** True if the user says that the images in a folder are tiles, whatever their names suggest. */
  readonly holdsTiles?: boolean;
}

export interface InputFormat {
  readonly name: string;
  detect(input: Input): boolean | Promise<boolean>;
  /** Returns the catalog, or the path of what is to be read instead, or undefined to let the next format try. */
  open(input: Input): Promise<Catalog | string | undefined>;
}
