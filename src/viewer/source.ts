import type { DataType } from "../base/data-type.js";
import type { Variant } from "../fusion/live/live-fusion.js";
import type { Vec3 } from "../geometry/vector.js";
import type { ChunkedSource } from "../loader/chunked-source.js";
import type { DisplayRange } from "../output/volume/display.js";
import type { Grid, OutputChannel, Volume } from "../output/volume/job.js";
import type { ArrayLayout } from "../storage/array/chunked-array.js";
import type { FusionInfo, Layout } from "./protocol.js";

/** What is being looked at: a fusion that is made on demand, or one that is stored. */
export interface ViewerSource {
  readonly path: string;
  readonly grid: Grid;
  readonly dataType: DataType;
  readonly factors: readonly Vec3[];
  /** The chunk size of the served OME-Zarr. */
  readonly block: Vec3;
  readonly channels: readonly OutputChannel[];
  readonly timepoints: readonly number[];
  /** The time step is in seconds. */
  readonly timeStep?: number;
  readonly method: { readonly type: string; readonly description: string };
  /** It is absent for a stored volume. */
  readonly fusion?: FusionInfo;
  /** The display range of each channel, if that is known without reading. */
  readonly ranges?: readonly DisplayRange[];
  /** For the memory budget: the distinct layouts of the stored arrays, and the most views in one volume. */
  readonly layouts: readonly ArrayLayout[];
  readonly viewCount: number;
  readonly hasLatency: boolean;
  /** What a thread keeps of warps and content weights. */
  readonly derivedBytes?: number;
  /** A stored volume ignores the variant. */
  sourceOf(volume: Volume, variant: Variant): Promise<ChunkedSource>;
  layoutOf(volume: Volume): Promise<Layout>;
  close(): Promise<void>;
}
