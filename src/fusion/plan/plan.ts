// From options to a plan. It changes nothing, and reads only a sample of the voxels.

import { FuseError } from "../../base/errors.js";
import { formatCount, MIB } from "../../base/format.js";
import { collectEverything } from "../../base/garbage.js";
import { boxOfSize } from "../../geometry/box.js";
import { cacheOverheadBytes, footprintOf } from "../../loader/cache/memory.js";
import type { Catalog } from "../../loader/catalog.js";
import { arraysBehind, reserveArrayIds } from "../../loader/chunk.js";
import { dependsOnRemote } from "../../loader/fetch/ahead.js";
import { configuredFetchers } from "../../loader/fetch/fetchers.js";
import { readCatalog } from "../../loader/read-catalog.js";
import { isRemote } from "../../storage/location.js";
import { correctionCacheBytes } from "../brightness/cache-needs.js";
import { wantsLighting } from "../brightness/wanted.js";
import type { Job } from "../job.js";
import { needsFinestLevel } from "../placement.js";
import { previewLevel } from "../preview/level.js";
import { fingerprintOf } from "../sample/fingerprint.js";
import type { ChunkSample } from "../sample/sample.js";
import { groupByVolume, Scene } from "../scene.js";
import type { Settings } from "../settings.js";
import { STATE_VERSION, type StoredJob } from "../state/folder.js";
import { guardJob } from "../state/guard.js";
import { identityOf, NUMERICS_VERSION } from "../state/identity.js";
import { guardSideFiles } from "../state/side-files.js";
import { stagesOf } from "../tasks.js";
import { readWarping } from "../warp/attach.js";
import { type Budget, chooseLimit, divideMemory, readBackBytes } from "./budget.js";
import { correctedRules } from "./corrected-rules.js";
import { decide, hasSeveralViews, withAveragedLevels } from "./decisions.js";
import { draftJob, numericsOf, raisesValues } from "./draft.js";
import type { Continuation } from "./earlier-job.js";
import { chooseContinuation } from "./earlier-job.js";
import { deriveGrid, outsideViews, requestedBounds } from "./grid.js";
import { type Machine, probeMachine } from "./machine.js";
import { estimateReuse, type Reuse } from "./reuse.js";
import { type Selection, selectViews } from "./selection.js";
import { type InputView, Survey } from "./survey.js";
import { targetJob } from "./target-job.js";

/** What is to be made: all that a run needs. */
export interface Workload {
  readonly settings: Settings;
  /** The location of the dataset, which the metadata names. */
  readonly source: string;
  readonly stored: StoredJob;
  /** Whether the output holds this job already, begun or finished. */
  readonly continues: boolean;
  /** Whether it takes the place of an earlier job without --overwrite. */
  readonly replaces?: boolean;
  readonly views: readonly InputView[];
  readonly scene: Scene;
  /** The chunks that planning has read. */
  readonly samples?: readonly ChunkSample[];
  /** What planning found amiss. */
  readonly warnings?: readonly string[];
  /** Memory that the process will still come to hold before the workers start. */
  readonly reservedBytes?: number;
}

/** A workload that was planned from its dataset. */
export interface Assignment extends Workload {
  readonly catalog: Catalog;
}

/** With what it is made. */
export interface Resources extends Budget {
  readonly machine: Machine;
  readonly cacheBytes: number;
  readonly peakBytes: number;
  readonly reuse: Reuse;
  /** The limit with which every chunk is decoded once. */
  readonly onceLimitBytes: number;
}

/** Takes the faults that a dry run only warns of. */
export type Tolerate = (error: FuseError) => void;

function checkCoverage({ path }: Catalog, { grid }: Job, scene: Scene): void {
  for (const volume of scene.groups.keys()) if (scene.touches(volume, boxOfSize(grid.size))) return;
  throw outsideViews(path, grid);
}

/** A given volume without views is emptied. */
const NO_SELECTION: Selection = { views: [], gridViews: [], channels: [], timepoints: [] };

export async function assign(settings: Settings, tolerate?: Tolerate): Promise<Assignment> {
  const { given, target } = settings;
  given.signal?.throwIfAborted();
  const catalog = target?.catalog ?? (await readCatalog(settings.input, given));
  for (const notice of catalog.notices) given.onNotice?.(notice);
  const selection = target && catalog.views.length === 0 ? NO_SELECTION : selectViews(catalog, given);
  const survey = new Survey(catalog, { signal: given.signal, onMissing: tolerate });
  const grid = target?.grid ?? deriveGrid(catalog, await survey.measure(selection.gridViews), given);
  const opened = await survey.open(selection.views, grid, needsFinestLevel(given));
  const warping = await readWarping(catalog, given, opened, selection.gridViews, tolerate);
  const combinesViews = target ? target.arrays.volumes.length === 1 && opened.length > 1 : hasSeveralViews(opened);
  const decisions = await decide({
    ...{ path: catalog.path, views: opened, given, combinesViews, checksType: !target, needsSample: true },
    openFinest: () => survey.open(selection.views, grid, true),
  });
  let views = warping.attach(decisions.views);
  const lighting = wantsLighting(catalog, views, given)
    ? await (await import("../brightness/planning.js")).planLighting(
        catalog,
        { selected: views, all: await survey.measure(selection.gridViews) },
        decisions.given,
      )
    : undefined;
  const numerics = numericsOf(decisions.given, views, { combinesViews, isCorrected: raisesValues(lighting?.asked) });
  const drafted = target
    ? targetJob(settings, target, numerics)
    : draftJob(settings, catalog, selection, grid, numerics, decisions.paddedChannels);
  const job: Job = lighting ? { ...drafted, brightness: lighting.asked } : drafted;
  const identity = identityOf(settings, requestedBounds(catalog, given), warping.attach(opened));
  const draft = { version: STATE_VERSION, identity, job, fingerprint: fingerprintOf(decisions.samples) };

  const averaged = (planned: Job): InputView[] => withAveragedLevels(views, planned, given, () => reserveArrayIds(1));

  let continuation: Continuation = { stored: draft, continues: false };
  try {
    await guardJob(settings, [catalog.path, ...catalog.images.paths, ...(lighting?.paths ?? [])]);
    continuation = await chooseContinuation(settings, {
      stored: draft,
      views,
      correctedRules: (earlier) =>
        correctedRules(earlier, {
          job,
          hasNaN: decisions.samples.some(({ hasNaN }) => hasNaN),
          isAveraged:
            earlier.identity.numerics < NUMERICS_VERSION && averaged(job).some((view, i) => view !== views[i]),
          readsCoarseLabels: decisions.views !== opened,
        }),
    });
    await guardSideFiles(given, continuation.stored.version);
  } catch (error) {
    if (!tolerate || !(error instanceof FuseError)) throw error;
    tolerate(error);
  }
  const { stored, continues, replaces, warnings = [] } = continuation;
  if (String(stored.job.grid.step) !== String(grid.step) || needsFinestLevel(stored.job) !== needsFinestLevel(job)) {
    views = warping.attach(await survey.open(selection.views, stored.job.grid, needsFinestLevel(stored.job)));
  }
  views = averaged(stored.job);
  // Parsing a large dataset leaves garbage that would be taken for part of the process.
  const heldBytes = process.memoryUsage.rss();
  if (views.length > 1000 || heldBytes > Math.min(128 * MIB, (given.maxMemory ?? Infinity) / 4))
    await collectEverything();
  const scene = new Scene(groupByVolume(stored.job, views), stored.job);
  if (!target) checkCoverage(catalog, stored.job, scene);
  const assignment = {
    settings,
    catalog,
    source: catalog.path,
    stored,
    continues,
    replaces,
    samples: decisions.samples,
    views,
    scene,
    warnings: [...catalog.warnings, ...warnings, ...warping.warnings],
  };
  return lighting ? lighting.applyTo(assignment, stored === draft, tolerate) : assignment;
}

/** Workers never keep quite in step, so the cache gets more than the played-through order asks for. */
const CACHE_HEADROOM = 1.2;

export interface Allotment {
  /** Plays the order of reading through piece by piece, which is slower. */
  readonly thoroughly?: boolean;
  /** By default this one. */
  readonly machine?: Machine;
  /** How many there are for the workers to share. By default all of the fusion. */
  readonly tasks?: number;
}

export function allot(
  { settings: { given, site }, stored: { job }, views, scene, samples = [], reservedBytes = 0 }: Workload,
  { thoroughly = false, machine = probeMachine(), tasks = stagesOf(job)[0].end }: Allotment = {},
): Resources {
  const limit = chooseLimit(given.maxMemory, machine);
  const fetchers = configuredFetchers();

  const budget = divideMemory(
    {
      job,
      layouts: [
        ...new Set(views.flatMap(({ level }) => Array.from(arraysBehind(level.array), ({ layout }) => layout))),
      ],
      hasRemoteInput: views.some(({ level }) => dependsOnRemote(level.array)),
      hasRemoteOutput: isRemote(site.output),
      heldBytes: process.memoryUsage.rss() + reservedBytes - (given.leftoverBytes ?? 0),
      viewCount: [...scene.groups.values()].reduce((most, { length }) => Math.max(most, length), 0),
      threads: given.threads ?? fetchers.threads ?? 0,
      workers: given.workers ?? Math.min(machine.cores, tasks),
      workersAreFixed: given.workers !== undefined,
      previewLoadBytes: given.preview === undefined ? undefined : readBackBytes(job, previewLevel(job)),
    },
    limit,
  );
  const reuse = estimateReuse(job, scene, budget.workers, thoroughly);
  // Room for the remote chunks that have come ahead of need.
  const sampledBytes = samples.reduce((sum, { bytes }) => sum + (bytes ? footprintOf(bytes.length) : 0), 0);
  const aheadBytes = budget.workers * (budget.strategy.allowance?.loadBytes ?? 0) + sampledBytes;
  const onceBytes =
    reuse.onceBytes + (job.brightness ? correctionCacheBytes(scene.groups.values(), reuse.onceBytes) : 0);
  const usefulBytes = Math.ceil(CACHE_HEADROOM * onceBytes) + aheadBytes + 4 * budget.leastCacheBytes;
  const cacheBytes = Math.floor(
    Math.max(budget.leastCacheBytes, Math.min(budget.mostCacheBytes, fetchers.cacheBytes ?? usefulBytes)),
  );
  const totalWith = (bytes: number): number => budget.fixedBytes + bytes + cacheOverheadBytes(bytes);
  return {
    ...budget,
    machine,
    cacheBytes,
    reuse,
    peakBytes: totalWith(cacheBytes),
    onceLimitBytes: totalWith(usefulBytes),
  };
}

export function describeInput({ views, stored: { job } }: Workload): string {
  if (job.arrays) return `${formatCount(views.length, "view")} (${formatCount(job.arrays.volumes.length, "volume")})`;
  const counts = [formatCount(job.channels.length, "channel"), formatCount(job.timepoints.length, "time point")];
  return `${formatCount(views.length, "view")} (${counts.join(", ")})`;
}
