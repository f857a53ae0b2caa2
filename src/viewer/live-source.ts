import { messageOf } from "../base/errors.js";
import { MIB } from "../base/format.js";
import { lruCache, remember } from "../base/lru-cache.js";
import { comparesViews } from "../fusion/brightness/wanted.js";
import { type LiveFusion, liveSource, planLive } from "../fusion/live/live-fusion.js";
import { derivedBytes } from "../fusion/plan/budget.js";
import { timeStepOf } from "../fusion/plan/channels.js";
import { perAxis } from "../geometry/vector.js";
import type { RunContext } from "../jobs/context.js";
import { FUSION_TYPES, weighsContent } from "../kernels/codes.js";
import type { ChunkedSource } from "../loader/chunked-source.js";
import { arraysBehind } from "../loader/chunks/chunk.js";
import { openContents } from "../loader/dataset.js";
import { dependsOnRemote } from "../loader/fetch/ahead.js";
import { leaseFetchers } from "../loader/fetch/fetchers.js";
import { LIVE_OPTIONS, OPENING_OPTIONS, type Options } from "../options/options.js";
import { flagOf } from "../options/parsers.js";
import { selectViews } from "../options/selection.js";
import { OPTIONS, type Option } from "../options/table.js";
import type { Volume } from "../output/volume/job.js";
import { NO_LINKS, readStoredLinks } from "../registration/result/stored-links.js";
import { groupViews } from "./neighbours.js";
import { layoutOf } from "./outlines.js";
import type { FusionInfo } from "./protocol.js";
import type { ViewerSource } from "./source.js";

/** Sources that are remembered. The chunks of a forgotten one age out of the cache. */
const SOURCES = 256;
/** The page sets the first two, and the others describe the whole volume as it is served. */
const NOT_COPIED = ["fusion", "boundingBox", "block", "levels"];

/** The cache for matching intensities and choosing illuminations, which come before the memory is divided. */
const PLANNING_CACHE_BYTES = 24 * MIB;

function flagsOf(options: Options): string[] {
  return [...LIVE_OPTIONS, ...OPENING_OPTIONS]
    .filter((name) => !NOT_COPIED.includes(name))
    .flatMap((name) => {
      const value = options[name];
      if (value === undefined) return [];
      if (name === "flipStage")
        return [`${flagOf(name)}=${options.flipStage?.map((axis) => "xyz"[axis]).join(",") || "none"}`];
      if (typeof value === "boolean") return [flagOf(value ? name : `no-${name}`)];
      return (
        (OPTIONS[name] as Option).flag === "repeatable" && Array.isArray(value) && typeof value[0] !== "number"
          ? value
          : [value]
      ).map((each) => `${flagOf(name)}=${each}`);
    });
}

/** Content weights take memory. Under `--max-memory`, the page offers them only if the command asks for them. */
function fusionInfo({ contents, grid, fusion, channels }: LiveFusion, options: Options): FusionInfo {
  const planned = [...new Set(channels.map((channel) => channel.fusion ?? fusion))];
  const hasRoom = options.maxMemory === undefined || planned.some(weighsContent);
  const offered = FUSION_TYPES.filter((type) => hasRoom || !weighsContent(type));
  const byChannel = planned.length > 1 && options.fusion ? [options.fusion] : [];
  return {
    type: byChannel[0] ?? planned[0],
    types: [...byChannel, ...offered],
    otherTypes: FUSION_TYPES.filter((type) => !offered.includes(type)),
    command: ["fuse", contents.catalog.path, ...flagsOf(options)],
    worldOrigin: grid.origin,
    worldStep: grid.step,
    boxMargin: perAxis((axis) => (grid.step[axis] * (1 - 1 / (options.downsample?.[axis] ?? 1))) / 2),
  };
}

/** A dataset, fused on demand. */
export async function openLiveSource(input: string, options: Options, context: RunContext): Promise<ViewerSource> {
  const contents = await openContents(input, options);
  for (const notice of contents.catalog.notices) context.notice(notice);
  const selection = selectViews(contents.catalog, options);
  for (const notice of selection.notices ?? []) context.notice(notice);
  const readsVoxels = comparesViews(options);
  const release = readsVoxels ? leaseFetchers({ threads: 0, cacheBytes: PLANNING_CACHE_BYTES }) : undefined;
  const live = await planLive(contents, selection, options, context).finally(release);
  const { grid, dataType, factors, block, channels, timepoints, volumes } = live;
  for (const { views, table } of volumes) table.groups.set(groupViews(views, grid));
  const levels = volumes.flatMap(({ views }) => views.flatMap(({ pyramid }) => pyramid));
  const layouts = [...new Set(levels.flatMap(({ array }) => Array.from(arraysBehind(array), ({ layout }) => layout)))];
  const viewCount = volumes.reduce((most, { views }) => Math.max(most, views.length), 0);
  const sources = lruCache<string, ChunkedSource>(SOURCES);
  const fusion = fusionInfo(live, { ...options, ...selection.chosen });
  const costliest =
    fusion.otherTypes.length > 0
      ? live
      : { ...live, fusion: "content" as const, channels: [{ ...channels[0], fusion: undefined }] };
  const storedLinks = await readStoredLinks(contents.catalog).catch((error: unknown) => {
    context.warn(`No seams are shown. ${messageOf(error)}`);
    return NO_LINKS;
  });
  const indexOf = ({ channel, timepoint }: Volume): number => timepoint * channels.length + channel;
  return {
    ...{ path: contents.catalog.path, grid, dataType, factors, block, channels, timepoints },
    method: {
      type: "resampled",
      description: "Each level is fused on its own grid, from the input levels that suit it.",
    },
    fusion,
    timeStep: timeStepOf(contents.catalog, timepoints),
    layouts,
    hasLatency: levels.some(({ array }) => dependsOnRemote(array)),
    viewCount,
    derivedBytes: derivedBytes(costliest, layouts, levels.length),
    async sourceOf(volume, variant) {
      const type = variant.fusion ?? channels[volume.channel].fusion ?? live.fusion;
      const key = [indexOf(volume), type, variant.block ?? block, variant.group].join(" ");
      return sources.get(key) ?? remember(sources, key, liveSource(live, indexOf(volume), variant));
    },
    layoutOf: (volume) =>
      layoutOf(contents.catalog, storedLinks, grid, volumes[indexOf(volume)], timepoints[volume.timepoint]),
    close: () => contents.client.close(),
  };
}
