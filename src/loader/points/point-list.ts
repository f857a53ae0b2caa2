import type { InterestPointsEntry } from "../catalog/catalog.js";

export type ListName = Pick<InterestPointsEntry, "timepoint" | "setup" | "label">;

export interface Detections {
  readonly ids: Float64Array;
  /** x, y, z of each point, in voxels of level 0. */
  readonly positions: Float64Array;
}

export interface Correspondences {
  /** For each: the id of a point, the id of its partner, and the key of the partner's list. */
  readonly rows: Float64Array;
  readonly partners: ReadonlyMap<number, ListName>;
}

/** A list in one of the formats. `where` is for messages, and the detections are undefined if they are not there. */
export interface StoredList {
  readonly where: string;
  detections(): Promise<Detections | undefined>;
  correspondences(): Promise<Correspondences>;
}
