import { FuseError } from "../base/errors.js";
import { RecentMap } from "../base/recent-map.js";
import type { Volume } from "../fusion/job.js";
import { LIVE_OPTIONS, liveBlock, placingOf } from "../fusion/live/live-fusion.js";
import { badOption, flagOf } from "../fusion/option-values.js";
import { addressOfArray, describeArray } from "../fusion/output/container.js";
import { CONTAINERS } from "../fusion/output/formats.js";
import { methodOf } from "../fusion/output/ome-zarr.js";
import type { Given } from "../fusion/settings.js";
import { FILES, readTotals, requireStoredJob } from "../fusion/state/folder.js";
import { siteOf, statePath } from "../fusion/state/site.js";
import { ChunkedSource } from "../loader/chunked-source.js";
import { Client } from "../loader/client.js";
import { dependsOnRemote } from "../loader/fetch/ahead.js";
import type { ViewLevel } from "../loader/pyramids.js";
import { pinned } from "../storage/access.js";
import { absolute } from "../storage/location.js";
import { openArray } from "../storage/open-array.js";
import { sizeOf } from "../storage/store.js";
import type { Subject } from "./subject.js";

const SOURCES = 256;

/** Whether a location is an output of ours. Any other volume is viewed as a dataset. */
export async function isOutput(location: string): Promise<boolean> {
  return (await sizeOf(statePath(siteOf(absolute(location)), FILES.job))) !== undefined;
}

/** A finished output, in any format. */
export async function openStoredSubject(input: string, given: Given): Promise<Subject> {
  const path = absolute(input);
  const { job } = await requireStoredJob(siteOf(path));
  const totals = await readTotals(siteOf(path));
  if (!totals) {
    const advice = "Run its command again to finish it, or view its dataset.";
    throw new FuseError("BAD_STATE", `${path}: its fusion is not finished. ${advice}`);
  }
  const needless = LIVE_OPTIONS.find((name) => name !== "block" && given[name] !== undefined);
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
      const address = addressOfArray(path, describeArray(CONTAINERS[job.format], job, level, volume));
      pyramid.push({
        factors,
        array: {
          id: client.nextArrayId(),
          address: { ...address, path: pinned(address.path) },
          layout: (await openArray(address)).layout,
        },
      });
    }
    return pyramid;
  };
  const first = await openPyramid({ channel: 0, timepoint: 0 });
  const sources = new RecentMap<string, Promise<ChunkedSource>>(SOURCES);
  return {
    ...{ path, grid, dataType, channels, timepoints },
    factors: job.levels.map(({ factors }) => factors),
    block: liveBlock(grid.size, given, dataType),
    method: methodOf(job),
    timeStep: job.timeStep,
    ranges: totals.ranges,
    layouts: first.map(({ array }) => array.layout),
    isRemote: first.some(({ array }) => dependsOnRemote(array)),
    viewCount: 0,
    sourceOf(volume) {
      const key = `${volume.timepoint} ${volume.channel}`;
      const known = sources.get(key);
      if (known) return known;
      const opening = openPyramid(volume).then((pyramid) => new ChunkedSource(pyramid, placingOf(grid), client));
      opening.catch(() => sources.delete(key));
      return sources.set(key, opening);
    },
    outlinesOf: () => [],
    close: () => client.close(),
  };
}
