import { ascending } from "../../base/math.js";
import { createContext } from "../../jobs/context.js";
import { contentsOf, type Dataset } from "../../loader/dataset.js";
import type { Source } from "../../loader/source.js";
import { type FuseOptions, LIVE_OPTIONS, type Options, parseOptions } from "../../options/options.js";
import { type Selection, selectViews } from "../../options/selection.js";
import { liveSourceOfAll, planLive } from "./live-fusion.js";

/**
 * The options are those of `fuse`. `channel` and `timepoint` also take `"all"`, and by default only the first is shown.
 * `block` is the size of a chunk.
 */
export type FusedSourceOptions = Pick<FuseOptions, (typeof LIVE_OPTIONS)[number]>;

export interface FusedSource extends Source {
  /** The ids of the channel and the time point that a request gets if it names none. */
  readonly channel: number;
  readonly timepoint: number;
  /** The name of each of `channels`, and its colour as RRGGBB. */
  readonly channelNames: readonly string[];
  readonly channelColors: readonly string[];
  /** Problems that planning found, such as a view that `nonRigid` leaves affine. */
  readonly warnings: readonly string[];
}

function withoutAll(choices: Options["channel"]): Options["channel"] {
  return choices?.length === 1 && choices[0] === "all" ? undefined : choices;
}

/** Where the options do not choose, keeps the first time point, and the first channel that the kept ones have. */
function firstByDefault(selection: Selection, options: Options): Selection {
  const timepoints = options.timepoint ? selection.timepoints : selection.timepoints.slice(0, 1);
  const during = options.timepoint
    ? selection.views
    : selection.views.filter((view) => view.timepoint === timepoints[0]);
  if (options.channel) return { ...selection, views: during, timepoints };
  const [channel] = ascending(during.map(({ setup }) => setup.channel));
  return {
    ...selection,
    views: during.filter(({ setup }) => setup.channel === channel),
    channels: [channel],
    timepoints,
  };
}

/** A fusion that is made where and when it is read. Level 0 is what `fuse` writes. */
export async function fusedSource(dataset: Dataset, typed: FusedSourceOptions = {}): Promise<FusedSource> {
  const contents = contentsOf(dataset);
  const asked = parseOptions(typed, LIVE_OPTIONS);
  const options = { ...asked, channel: withoutAll(asked.channel), timepoint: withoutAll(asked.timepoint) };
  const selection = firstByDefault(selectViews(contents.catalog, options), asked);
  const live = await planLive(contents, selection, options, createContext());
  return Object.assign(liveSourceOfAll(live), {
    channel: live.channels[0].id,
    timepoint: live.timepoints[0],
    channelNames: live.channels.map(({ name }) => name),
    channelColors: live.channels.map(({ color }) => color),
    warnings: live.warnings,
  });
}
