import { parseUnit } from "../base/units.js";
import { ONE, ZERO } from "../geometry/vector.js";
import type { ViewEntry } from "./catalog/catalog.js";
import { ChunkedSource, onePyramid } from "./chunked-source.js";
import type { Client } from "./client.js";
import type { ViewLevel } from "./pyramids.js";
import type { Source } from "./source.js";

/** One 3D image of a dataset. */
export interface View extends Source {
  /** The ids that the dataset gives the view. */
  readonly setup: number;
  readonly timepoint: number;
  readonly channel: number;
  readonly tile: number;
  readonly angle: number;
  readonly illumination: number;
}

export class StoredView extends ChunkedSource implements View {
  readonly setup: number;
  readonly timepoint: number;
  readonly channel: number;
  readonly tile: number;
  readonly angle: number;
  readonly illumination: number;

  constructor({ setup, timepoint, voxelToWorld }: ViewEntry, pyramid: readonly ViewLevel[], client: Client) {
    const unit = parseUnit(setup.unit)?.name;
    const placing = { voxelSize: setup.voxelSize ?? ONE, origin: ZERO, unit, transform: voxelToWorld };
    super(onePyramid(pyramid, setup.channel, timepoint), placing, client);
    this.setup = setup.id;
    this.timepoint = timepoint;
    this.channel = setup.channel;
    this.tile = setup.tile;
    this.angle = setup.angle;
    this.illumination = setup.illumination;
  }
}
