// Runs a registration as a resumable job. Each measurement is logged under a digest of all that decides it. A run that
// continues takes the same steps again, and finds their results in the logs, as does one that follows parts.

import { asBuffer } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { clamp, spreadSample } from "../../base/math.js";
import { columnLengths } from "../../geometry/affine.js";
import type { Box } from "../../geometry/box.js";
import { perAxis, sameVector } from "../../geometry/vector.js";
import type { RunContext } from "../../jobs/context.js";
import { markNothingWritten, withResumeHint } from "../../jobs/failures.js";
import { limitsOf } from "../../jobs/machine.js";
import { JobLock } from "../../jobs/state/lock.js";
import type { Monitor } from "../../jobs/state/monitor.js";
import { type JobPaths, listPartPaths, partPaths, STATE_FOLDER } from "../../jobs/state/paths.js";
import { runResumable } from "../../jobs/state/run-resumable.js";
import { openLog, readRecords, type TaskLog, type TaskRecord } from "../../jobs/state/task-log.js";
import type { Workers } from "../../jobs/workers/run-tasks.js";
import type { SizedView } from "../../loader/catalog/catalog.js";
import { removeEmptyFolders } from "../../storage/io/file-system.js";
import { removeTree } from "../../storage/io/write.js";
import { folderOf, joinLocation } from "../../storage/store/location.js";
import {
  type CellMatch,
  type DetectionSettings,
  type DetectionTask,
  type IntensitySettings,
  type IntensityTask,
  LEAST_PLANES,
  type Match,
  type MatchSettings,
  type RegistrationTask,
  type SeamPicture,
  type Stripes,
  type StripesTask,
  type TaskView,
  type ViewPair,
} from "../images/protocol.js";
import type { Points } from "../points/cloud.js";
import type { PointMatches, PointMatchSettings } from "../points/match-points.js";
import type { Measurer } from "../tiles/measurer.js";
import { largestOf, viewPairOf } from "../tiles/tiles.js";
import { digestOf, type RegistrationPlan } from "./plan.js";
import { registrationResources } from "./resources.js";

const RECORD_VERSION = 1;
const [LEAST_STRIPE_VIEWS, MOST_STRIPE_VIEWS] = [4, 16];

interface MeasurementRecord extends TaskRecord {
  readonly version: number;
  readonly key: string;
  readonly result: unknown;
}

/** The state of an unfinished registration lies beside its XML. */
export function registrationPathsOf(xml: string): JobPaths {
  return { output: xml, state: joinLocation(`${xml}.partial`, STATE_FOLDER) };
}

async function readMeasurements(paths: JobPaths): Promise<Map<string, unknown>> {
  const known = new Map<string, unknown>();
  await readRecords([...(await listPartPaths(paths)), paths], {
    visit(record) {
      const { version, key, result } = record as MeasurementRecord;
      if (version === RECORD_VERSION) known.set(key, result);
      return false;
    },
  });
  return known;
}

class LoggingMeasurer implements Measurer {
  readonly #stripes = new Map<string, Promise<Stripes>>();
  #doneVoxels = 0;

  constructor(
    private readonly plan: RegistrationPlan,
    private readonly workers: Workers<RegistrationTask, unknown>,
    private readonly known: Map<string, unknown>,
    private readonly log: TaskLog,
    private readonly monitor: Monitor,
  ) {}

  get doneVoxels(): number {
    return this.#doneVoxels;
  }

  async match(pairs: readonly ViewPair<SizedView>[], settings: MatchSettings): Promise<Match[]> {
    if (pairs.length === 0) return [];
    const geometry = pairs.map(({ first, second, secondToFirst }) => [
      first.timepoint,
      first.setup.id,
      second.timepoint,
      second.setup.id,
      secondToFirst,
    ]);
    const keyAt = (effort: string): string =>
      this.#keyOf(geometry, effort, settings.radius, settings.isRaw === true, settings.comparesEdges === true);
    // A thorough search begins like a quick one.
    const quick = settings.effort === "thorough" ? (this.known.get(keyAt("quick")) as Match[] | undefined) : undefined;
    if (quick?.length) return quick;
    const key = keyAt(settings.effort);
    const matches = await this.#measure(key, async () => ({
      kind: "match",
      ...settings,
      pairs: await Promise.all(pairs.map((pair) => this.#open(pair))),
    }));
    // Only the few wide searches of the survey are asked for twice.
    if (settings.effort !== "thorough" && settings.effort !== "blocks" && Math.max(...settings.radius) > 8)
      this.known.set(key, matches);
    return matches as Match[];
  }

  async picture(pair: ViewPair<SizedView>, box: Box): Promise<SeamPicture> {
    return (await this.workers.run({ kind: "picture", pair: await this.#open(pair), box })) as SeamPicture;
  }

  async detect(view: SizedView, box: Box, settings: DetectionSettings): Promise<number[]> {
    const taskOf = async (): Promise<DetectionTask> => ({
      kind: "detect",
      ...settings,
      box,
      view: { levels: await this.plan.levelsOf(view) },
    });
    return (await this.#measure(
      this.#keyOf("detect", view.timepoint, view.setup.id, box, settings),
      taskOf,
    )) as number[];
  }

  async matchPoints(first: Points, second: Points, settings: PointMatchSettings): Promise<PointMatches> {
    const key = this.#keyOf("points", asBuffer(first), asBuffer(second), settings);
    return (await this.#measure(key, async () => ({ kind: "points", ...settings, first, second }))) as PointMatches;
  }

  async compareIntensities(first: SizedView, second: SizedView, settings: IntensitySettings): Promise<CellMatch[]> {
    const key = this.#keyOf(
      "intensities",
      ...[first, second].flatMap(({ timepoint, setup }) => [timepoint, setup.id]),
      settings,
    );
    const [lengths, { secondToFirst }] = [
      columnLengths(first.voxelToWorld),
      viewPairOf(first, second, (view) => view.voxelToWorld),
    ];
    const bins = perAxis((axis) =>
      clamp(Math.round(settings.step / lengths[axis]), 1, Math.ceil(first.size[axis] / settings.cells[axis])),
    );
    const taskOf = async (): Promise<IntensityTask> => {
      const [own, other] = [await this.plan.levelsOf(first), await this.plan.levelsOf(second)];
      return {
        kind: "intensities",
        ...settings,
        bins,
        pair: { first: { levels: own }, second: { levels: other }, secondToFirst },
      };
    };
    return (await this.#measure(key, taskOf)) as CellMatch[];
  }

  map<Item, Result>(items: Iterable<Item>, work: (item: Item) => Promise<Result>): Promise<Result[]> {
    return mapConcurrent(items, work, this.workers.concurrency);
  }

  advance(voxels: number): void {
    this.#doneVoxels += Math.ceil(voxels);
    this.monitor.addWork(Math.ceil(voxels));
  }

  #keyOf(...facts: unknown[]): string {
    return digestOf(this.plan.request, this.plan.stamp, ...facts);
  }

  async #measure(key: string, taskOf: () => Promise<RegistrationTask>): Promise<unknown> {
    if (this.known.has(key)) return this.known.get(key);
    const result = await this.workers.run(await taskOf());
    const record: MeasurementRecord = { task: 0, version: RECORD_VERSION, key, result };
    this.log.append(record);
    return result;
  }

  async #open({ first, second, secondToFirst }: ViewPair<SizedView>): Promise<ViewPair> {
    const open = async (view: SizedView): Promise<TaskView> => ({
      levels: await this.plan.levelsOf(view),
      stripes: await this.#stripesOf(view),
    });
    return { first: await open(first), second: await open(second), secondToFirst };
  }

  /** Stripes are found from different tiles of one channel. Deep stacks lose theirs with their mean plane. */
  #stripesOf({ setup, size }: SizedView): Promise<Stripes> {
    const camera = String([setup.channel, size]);
    const find = async (): Promise<Stripes> => {
      const isAlike = (view: SizedView): boolean => view.setup.channel === setup.channel && sameVector(view.size, size);
      const views = largestOf(this.plan.first.mosaics).flatMap(({ compared }) => compared.find(isAlike) ?? []);
      if (size[2] >= LEAST_PLANES || views.length < LEAST_STRIPE_VIEWS) return {};
      const chosen = spreadSample(views, MOST_STRIPE_VIEWS);
      const taskOf = async (): Promise<StripesTask> => ({
        kind: "stripes",
        views: await mapConcurrent(chosen, async (view) => ({ levels: await this.plan.levelsOf(view) })),
      });
      return (await this.#measure(this.#keyOf("stripes", camera), taskOf)) as Stripes;
    };
    const stripes = this.#stripes.get(camera) ?? find();
    this.#stripes.set(camera, stripes);
    return stripes;
  }
}

export interface RegistrationJob<Measured, Result> {
  readonly plan: RegistrationPlan;
  readonly paths: JobPaths;
  /** Set if this run is one of several that share the first search. */
  readonly part?: number;
  /** `expect` says how many voxels `advance` will report in all. */
  measure(measurer: Measurer, expect: (voxels: number) => void): Promise<Measured>;
  /** Runs when the workers have ended, and while the lock is still held. */
  conclude(measured: Measured): Promise<Result>;
}

export async function runRegistrationJob<Measured, Result>(
  job: RegistrationJob<Measured, Result>,
  context: RunContext,
): Promise<Result> {
  const { plan, paths, part } = job;
  const { resources, lock } = await markNothingWritten(context.signal, async () => {
    const resources = registrationResources(plan, context);
    const lock = new JobLock(part === undefined ? paths : partPaths(paths, part), limitsOf(resources));
    await lock.acquire(context.signal);
    return { resources, lock };
  });
  try {
    const [known, log] = [await readMeasurements(paths), openLog(lock)];
    if (known.size > 0 && part === undefined)
      context.notice(`Continuing the registration, with ${formatCount(known.size, "earlier measurement")}.`);
    let measured: Measured;
    const work = async (workers: Workers<RegistrationTask, unknown>, monitor: Monitor): Promise<void> => {
      const measurer = new LoggingMeasurer(plan, workers, known, log, monitor);
      let total = 1;
      monitor.stage = "registration";
      monitor.begin(0, total);
      measured = await job.measure(measurer, (voxels) => {
        // What follows the first search takes about a fifth as long.
        total += Math.ceil(1.2 * voxels);
        monitor.begin(0, total);
      });
      measurer.advance(Math.max(0, total - measurer.doneVoxels));
    };
    const { workers, fetchers, limit } = resources;
    const setup = {
      program: "registration/match/worker.js",
      workers,
      fetchers,
      limitBytes: limit.bytes,
      memoryLog: plan.options.memoryLog,
    };
    return await runResumable({ ...setup, lock, log, work, conclude: () => job.conclude(measured) }, context);
  } finally {
    await lock.release();
  }
}

/** Runs a job that is no part, and removes its state. `conclude` returns an error for a result that no rerun would change. */
export async function runWholeRegistration<Measured, Result>(
  job: RegistrationJob<Measured, Result | FuseError>,
  context: RunContext,
): Promise<Result> {
  const outcome = await runRegistrationJob(job, context).catch((error: unknown) => {
    throw error instanceof FuseError && error.refused ? error : withResumeHint(error, context.signal);
  });
  await removeTree(job.paths.state);
  removeEmptyFolders(folderOf(job.paths.state));
  if (outcome instanceof FuseError) throw outcome;
  return outcome;
}
