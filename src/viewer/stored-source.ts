import { badOption, FuseError } from "../base/errors.js";
import { lruCache, remember } from "../base/lru-cache.js";
import { liveBlock, placingOf } from "../fusion/live/live-fusion.js";
import { jobPathsOf, statePath } from "../jobs/state/paths.js";
import { FILES } from "../jobs/state/state-files.js";
import { ChunkedSource, onePyramid } from "../loader/chunked-source.js";
import { Client } from "../loader/client.js";
import { dependsOnRemote } from "../loader/fetch/ahead.js";
import type { ViewLevel } from "../loader/pyramids.js";
import { LIVE_OPTIONS, type Options } from "../options/options.js";
import { flagOf } from "../options/parsers.js";
import { addressOfArray, describeArray } from "../output/formats/format.js";
import { methodOf } from "../output/formats/ome-zarr.js";
import { outputFormat } from "../output/formats/table.js";
import { readTotals, requireStoredJob } from "../output/state/stored-job.js";
import type { Volume } from "../output/volume/job.js";
import { openArray } from "../storage/formats/array-formats.js";
import { sizeOf } from "../storage/io/read.js";
import { withAccessSettings } from "../storage/store/access.js";
import { absolute } from "../storage/store/location.js";
import type { ViewerSource } from "./source.js";

const SOURCES = 256;

/** Whether a location is an output of ours. Any other volume is viewed as a dataset. */
export async function isOutput(location: string): Promise<boolean> {
  return (await sizeOf(statePath(jobPathsOf(absolute(location)), FILES.job))) !== undefined;
}

/** A finished output, in any format. */
export async function openStoredSource(input: string, options: Options): Promise<ViewerSource> {
  const path = absolute(input);
  const { job } = await requireStoredJob(jobPathsOf(path));
  const totals = await readTotals(jobPathsOf(path));
  if (!totals) {
    const advice = "Run its command again to finish it, or view its dataset.";
    throw new FuseError("BAD_STATE", `${path}: its fusion is not finished. ${advice}`);
  }
  const needless = LIVE_OPTIONS.find((name) => name !== "block" && options[name] !== undefined);
  if (needless) {
    throw badOption(
      `${path}: it is fused already, so ${flagOf(needless)} cannot apply. Leave it out, or view the dataset.`,
    );
  }
  const client = new Client(path);
  const { grid, dataType, channels, timepoints } = job;
  const openPyramid = async (volume: Volume): Promise<ViewLevel[]> => {
    const pyramid: ViewLevel[] = [];
    for (const [level, { factors }] of job.levels.entries()) {
      const address = addressOfArray(path, describeArray(outputFormat(job), job, level, volume));
      pyramid.push({
        factors,
        array: {
          id: client.nextArrayId(),
          address: { ...address, path: withAccessSettings(address.path) },
          layout: (await openArray(address)).layout,
        },
      });
    }
    return pyramid;
  };
  const first = await openPyramid({ channel: 0, timepoint: 0 });
  const sources = lruCache<string, Promise<ChunkedSource>>(SOURCES);
  return {
    ...{ path, grid, dataType, channels, timepoints },
    factors: job.levels.map(({ factors }) => factors),
    block: liveBlock(grid.size, options, dataType),
    method: methodOf(job),
    timeStep: job.timeStep,
    ranges: totals.ranges,
    layouts: first.map(({ array }) => array.layout),
    hasLatency: first.some(({ array }) => dependsOnRemote(array)),
    viewCount: 0,
    sourceOf(volume) {
      const key = `${volume.timepoint} ${volume.channel}`;
      const known = sources.get(key);
      if (known) return known;
      const ids = [channels[volume.channel].id, timepoints[volume.timepoint]] as const;
      const opening = openPyramid(volume).then(
        (pyramid) => new ChunkedSource(onePyramid(pyramid, ...ids), placingOf(grid), client),
      );
      opening.catch(() => sources.delete(key));
      return remember(sources, key, opening);
    },
    layoutOf: async () => ({ outlines: [], seams: [] }),
    close: () => client.close(),
  };
}
