import { FuseError } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { boxOfSize } from "../../geometry/box.js";
import type { Catalog } from "../../loader/catalog/catalog.js";
import { reserveArrayIds } from "../../loader/chunks/chunk.js";
import { Client } from "../../loader/client.js";
import { PyramidOpener } from "../../loader/pyramids.js";
import { readCatalog } from "../../loader/read-catalog.js";
import { inOnePlane, type Selection, selectViews } from "../../options/selection.js";
import { STATE_VERSION } from "../../output/state/stored-job.js";
import type { Job } from "../../output/volume/job.js";
import { collectEverything } from "../../runtime/garbage.js";
import type { ReadableDataset } from "../brightness/intensity-correction.js";
import { fingerprintOf } from "../sample/fingerprint.js";
import { type InputView, needsFinestLevel } from "../views/placement.js";
import { groupByVolume, ViewIndex } from "../views/view-index.js";
import { ViewOpener } from "../views/view-opener.js";
import { checkRoomForViews } from "./budget.js";
import { correctedRules } from "./corrected-rules.js";
import { unwrittenWarnings, withAveragedLevels } from "./decisions.js";
import { draftJob } from "./draft.js";
import { type Continuation, chooseContinuation } from "./earlier-job.js";
import { outsideViews, requestedBounds } from "./grid.js";
import { identityOf, NUMERICS_VERSION } from "./identity.js";
import type { DatasetPlan, OnProblem } from "./plan.js";
import { planViews } from "./plan-views.js";
import type { Settings } from "./settings.js";
import { guardJob, guardSideFiles } from "./side-files.js";
import { targetJob } from "./target-job.js";

/** Unlike an open dataset, this keeps no pyramid, because a job may have 100,000 views. */
function datasetOf(catalog: Catalog): ReadableDataset {
  const client = new Client(catalog.path);
  const pyramids = new PyramidOpener(catalog, () => client.nextArrayId());
  return { catalog, client, pyramidOf: (view) => pyramids.openAll(view) };
}

/** Plans a job. It changes nothing, and reads only a sample of the voxels. */
export async function planFusion(settings: Settings, onProblem?: OnProblem): Promise<DatasetPlan> {
  const { options, context, target } = settings;
  context.signal?.throwIfAborted();
  const catalog = target?.catalog ?? settings.registered ?? (await readCatalog(settings.input, options));
  for (const notice of catalog.notices) context.notice(notice);
  checkRoomForViews(catalog.path, catalog.views.length, undefined, options.maxMemory);
  const chosen = target && catalog.views.length === 0 ? NO_SELECTION : selectViews(catalog, options);
  checkRoomForViews(catalog.path, catalog.views.length, chosen.views.length, options.maxMemory);
  for (const notice of chosen.notices ?? []) context.notice(notice);
  const stated = target ? chosen : inOnePlane(chosen, context);
  const [dataset, opener] = [
    datasetOf(catalog),
    new ViewOpener(catalog, { signal: context.signal, onMissing: onProblem }),
  ];
  const request = { dataset, opener, selection: stated, options, context, target, onProblem, needsSample: true };
  const { grid, selection, opened, defaults, warping, correction, numerics } = await planViews(request);
  // What reading the side files has left would be taken for part of the process, at some limits and not at others.
  if (correction?.paths.length) await collectEverything();
  let views = warping.attach(defaults.views);
  const drafted = target
    ? targetJob(settings, target, numerics)
    : draftJob(settings, catalog, selection, grid, numerics, defaults);
  const job: Job = correction ? { ...drafted, brightness: correction.asked } : drafted;
  const identity = identityOf(settings, selection, requestedBounds(catalog, options), warping.attach(opened));
  const draft = { version: STATE_VERSION, identity, job, fingerprint: fingerprintOf(defaults.samples) };

  const averaged = (planned: Job): InputView[] => withAveragedLevels(views, planned, options, () => reserveArrayIds(1));

  let continuation: Continuation = { stored: draft, continues: false };
  try {
    await guardJob(settings, [catalog.path, ...catalog.images.paths, ...(correction?.paths ?? [])]);
    continuation = await chooseContinuation(settings, {
      stored: draft,
      views,
      wasMisread: catalog.wasMisread === true || selection.isFlattened === true,
      correctedRules: (earlier) =>
        correctedRules(earlier, {
          job,
          views,
          hasNaN: defaults.samples.some(({ hasNaN }) => hasNaN),
          isAveraged:
            earlier.identity.numerics < NUMERICS_VERSION && averaged(job).some((view, i) => view !== views[i]),
          readsCoarseLabels: defaults.views !== opened,
        }),
    });
    await guardSideFiles(options, continuation.stored.version);
  } catch (error) {
    if (!onProblem || !(error instanceof FuseError)) throw error;
    onProblem(error);
  }
  const { stored, continues, replaces, warnings = [] } = continuation;
  if (String(stored.job.grid.step) !== String(grid.step) || needsFinestLevel(stored.job) !== needsFinestLevel(job)) {
    views = warping.attach(await opener.open(selection.views, stored.job.grid, needsFinestLevel(stored.job)));
  }
  views = averaged(stored.job);
  // Parsing a large dataset leaves garbage that would be taken for part of the process.
  const heldBytes = process.memoryUsage.rss();
  if (views.length > 1000 || heldBytes > Math.min(128 * MIB, (options.maxMemory ?? Infinity) / 4))
    await collectEverything();
  const viewIndex = new ViewIndex(groupByVolume(stored.job, views), stored.job);
  if (!target) checkCoverage(catalog, stored.job, viewIndex);
  const plan = {
    settings,
    catalog,
    source: catalog.path,
    stored,
    continues,
    replaces,
    samples: defaults.samples,
    views,
    viewIndex,
    warnings: [...catalog.warnings, ...warnings, ...warping.warnings, ...unwrittenWarnings(opened)],
  };
  if (!correction) return plan;
  const { correctPlan } = await import("./brightness.js");
  return correctPlan(plan, { dataset, correction, isNew: stored === draft, onProblem });
}

function checkCoverage({ path }: Catalog, { grid }: Job, viewIndex: ViewIndex): void {
  for (const volume of viewIndex.groups.keys()) if (viewIndex.viewsIn(volume, boxOfSize(grid.size)).length > 0) return;
  throw outsideViews(path, grid);
}

/** A given volume without views is emptied. */
const NO_SELECTION: Selection = { views: [], gridViews: [], channels: [], timepoints: [] };
