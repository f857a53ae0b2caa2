import { badOption } from "../../base/errors.js";
import { formatList } from "../../base/format.js";
import { createContext } from "../../jobs/context.js";
import { contentsOf, type Dataset } from "../../loader/dataset.js";
import type { Source } from "../../loader/source.js";
import { type FuseOptions, LIVE_OPTIONS, parseOptions } from "../../options/options.js";
import { selectViews } from "../../options/selection.js";
import { liveSource, planLive } from "./live-fusion.js";

/**
 * The options are those of `fuse`, but with one channel and one time point, by default the first. `block` is the size
 * of a chunk.
 */
export type FusedSourceOptions = Pick<FuseOptions, (typeof LIVE_OPTIONS)[number]>;

export interface FusedSource extends Source {
  /** The ids of the channel and the time point that the source shows. */
  readonly channel: number;
  readonly timepoint: number;
  /** Problems that planning found, such as a view that `nonRigid` leaves affine. */
  readonly warnings: readonly string[];
}

/** The fusion of one channel at one time point, made where and when it is read. Level 0 is what `fuse` writes. */
export async function fusedSource(dataset: Dataset, typed: FusedSourceOptions = {}): Promise<FusedSource> {
  const contents = contentsOf(dataset);
  const options = parseOptions(typed, LIVE_OPTIONS);
  const all = selectViews(contents.catalog, options);
  for (const name of ["channel", "timepoint"] as const) {
    const ids = all.chosen?.[name] ?? [];
    if (ids.length > 1) throw badOption(`a fused source has one ${name}, found ${formatList(ids)}. Make one for each.`);
  }
  const [timepoint] = all.timepoints;
  const now = all.views.filter((view) => view.timepoint === timepoint);
  const channel = now.reduce((least, { setup }) => Math.min(least, setup.channel), Infinity);
  const views = now.filter(({ setup }) => setup.channel === channel);
  const live = await planLive(
    contents,
    { ...all, views, channels: [channel], timepoints: [timepoint] },
    options,
    createContext(),
  );
  return Object.assign(liveSource(live, 0), { channel, timepoint, warnings: live.warnings });
}
