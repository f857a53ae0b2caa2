// Reports a plan in figures, with advice.

import { DATA_TYPES, type DataType } from "../../base/data-type.js";
import { formatBytes, formatCount, formatLimit, formatList, formatNumber, formatVector } from "../../base/format.js";
import { boxOfSize } from "../../geometry/box.js";
import type { Vec3 } from "../../geometry/vector.js";
import type { Options } from "../../options/options.js";
import { type StorageNeeds, storageNeeds } from "../../output/formats/arrays.js";
import type { Format } from "../../output/formats/names.js";
import type { Totals } from "../../output/state/stored-job.js";
import type { Interpolation, Job } from "../../output/volume/job.js";
import { missingChunksWarning } from "../../output/volume/missing-chunks.js";
import { taskCount } from "../../output/volume/tasks.js";
import { freeBytesAt, holdsOnlyMetadata } from "../../storage/io/file-system.js";
import { temporaryPlaceFor } from "../../storage/local/temporary-files.js";
import { choicesOf, type IlluminationChoice } from "../brightness/illumination.js";
import { correctionsOf, illuminationWarnings } from "../brightness/wanted.js";
import { describeTreatment } from "./decisions.js";
import { labelWarnings } from "./labels.js";
import type { Plan } from "./plan.js";
import { planFusion } from "./plan-fusion.js";
import { decodesOf, planResources, type Resources } from "./resources.js";
import type { Settings } from "./settings.js";

const MANY_FILES = 100_000;
const MANY_DECODES = 4;

/** The volume that a job makes. Vectors are x, y, z. */
export interface VolumeFacts {
  readonly output: string;
  readonly format: Format | "given";
  readonly size: Vec3;
  readonly dataType: DataType;
  readonly voxelSize: Vec3;
  /** The centre of voxel 0, in `unit`. */
  readonly origin: Vec3;
  readonly unit: string | undefined;
  /** Why this grid was chosen. */
  readonly grid: string;
  readonly levels: readonly { readonly factors: Vec3; readonly size: Vec3 }[];
  readonly channels: readonly number[];
  readonly timepoints: readonly number[];
  readonly views: number;
  /** Whether zeros count as no data, and whether the voxels are labels, each by an option or by what the input holds. */
  readonly ignoreZeros: boolean;
  readonly interpolation: Interpolation;
  /** The same in words. It is empty in the ordinary case. */
  readonly treatment: readonly string[];
  /** The corrections of brightness that apply, in their order, whether a flag or the XML asks for them. */
  readonly corrections?: readonly string[];
  /** What `illumination: "best"` has chosen. */
  readonly illuminations?: readonly IlluminationChoice[];
  /** What `matchIntensities` has solved: a value v of a setup became gain · v + offset. A plan solves none. */
  readonly intensities?: readonly { readonly setup: number; readonly gain: number; readonly offset: number }[];
}

export interface FusionResult extends VolumeFacts {
  /** True if the output was finished before this call, which then changed nothing in it. */
  readonly alreadyFinished: boolean;
  /** `resumed` counts the tasks that earlier runs did. */
  readonly tasks: { readonly total: number; readonly resumed: number };
  /** The number of stored blocks or shards, on all levels. */
  readonly files: number;
  readonly bytes: number;
  /** The number of values that lay beyond the range of `dataType`. */
  readonly clipped: number;
  readonly seconds: number;
  readonly voxelsPerSecond: number;
  /** The bytes of the chunks that this call decoded, repeats included. */
  readonly decodedBytes: number;
  readonly workers: number;
  readonly threads: number;
  /** The peak memory of the process since it started. */
  readonly peakMemoryBytes: number;
  readonly preview: string | undefined;
  readonly warnings: readonly string[];
}

export interface PlanReport extends VolumeFacts, StorageNeeds {
  readonly block: Vec3;
  readonly compression: string;
  readonly tasks: number;
  readonly kernels: Readonly<Record<string, number>>;
  readonly workers: number;
  readonly threads: number;
  readonly maxMemoryBytes: number;
  readonly maxMemorySource: string;
  readonly peakMemoryBytes: number;
  readonly cacheBytes: number;
  readonly decodesPerChunk: number;
  /** The most that temporary files hold, if the input's chunks are cut into small ones through such files. */
  readonly rechunkBytes: number | undefined;
  readonly decodeOnceMemoryBytes: number;
  readonly warnings: readonly string[];
}

export function volumeFacts({ settings, stored: { job }, views }: Plan): VolumeFacts {
  return factsOfJob(settings.output, job, views.length, settings.options);
}

export function factsOfJob(output: string, job: Job, viewCount: number, options: Options): VolumeFacts {
  const { illuminations, gains } = job.brightness ?? {};
  const corrections = correctionsOf(job);
  const { size, voxelSize, physicalOrigin: origin, unit, reason } = job.grid;
  return {
    output,
    format: job.format as VolumeFacts["format"],
    size,
    dataType: job.dataType,
    voxelSize,
    origin,
    unit,
    grid: reason,
    levels: job.levels.map((level) => ({ factors: level.factors, size: level.size })),
    channels: job.channels.map(({ id }) => id),
    timepoints: job.timepoints,
    views: viewCount,
    ignoreZeros: job.ignoreZeros ?? false,
    interpolation: job.interpolation ?? "linear",
    treatment: describeTreatment(job, options),
    ...(corrections.length > 0 && { corrections }),
    ...(illuminations && { illuminations: choicesOf(illuminations) }),
    ...(gains && {
      intensities: Object.entries(gains).map(([setup, [gain, offset]]) => ({ setup: Number(setup), gain, offset })),
    }),
  };
}

/** An array without chunks is valid and all 0, but more often it is a copy that never finished. */
function emptyViewWarnings({ views }: Plan): string[] {
  const empty = views.filter(({ level }) => holdsOnlyMetadata(level.array.address.path));
  if (empty.length === 0) return [];
  const timepoints = [...new Set(empty.map(({ timepoint }) => timepoint))];
  const when = `at time point${timepoints.length > 1 ? "s" : ""} ${formatList(timepoints)}`;
  const advice = "If the copy is incomplete, complete it and fuse with --overwrite; --exclude-view drops a view.";
  const problem = `${formatCount(empty.length, "view")} without any stored chunk read as all 0`;
  return [`${problem}, ${when}, such as ${empty[0].level.array.address.path}. ${advice}`];
}

/** What a user should know before the job runs; with `resources`, also of its memory. */
export function warningsOf(plan: Plan, resources?: Resources): string[] {
  const { settings, stored, continues } = plan;
  const { job } = stored;
  const { shard, files, uncompressedBytes, partial } = storageNeeds(job, settings.paths);
  const warnings = [
    ...emptyViewWarnings(plan),
    ...(plan.warnings ?? []),
    ...illuminationWarnings(job, plan.views),
    ...labelWarnings(job, plan.viewIndex),
  ];
  const copies = partial ? 2 : 1;
  if (files > MANY_FILES) {
    const advice = shard ? "A larger --shard" : "--format ome-zarr with its shards (--shard), or a larger --block,";
    warnings.push(
      `Up to ${formatNumber(files)} files will be written, which many file systems handle badly. ${advice} makes fewer.`,
    );
  }
  const freeBytes = freeBytesAt(settings.output);
  if (copies * uncompressedBytes > freeBytes && !continues) {
    const sizes = `${formatBytes(freeBytes)} free, and the output has ${formatBytes(uncompressedBytes)} before compression${copies > 1 ? ", and is there twice while it is packed" : ""}`;
    warnings.push(
      `The disk may be too small: it has ${sizes}. Choose another with -o, or use --bounding-box, --downsample or --dtype.`,
    );
  }
  const place = temporaryPlaceFor(settings.output);
  if (resources?.rechunkBytes && resources.rechunkBytes > freeBytesAt(place)) {
    const sizes = `${formatBytes(resources.rechunkBytes)} of temporary files, and ${formatBytes(freeBytesAt(place))} are free`;
    const advice = `Choose another disk with ${place === settings.output ? "-o" : "TMPDIR"}, or use --max-memory ${formatLimit(resources.onceLimitBytes)}.`;
    warnings.push(`The disk may be too small: the input's wide chunks need up to ${sizes}. ${advice}`);
  }
  return resources ? [...warnings, ...memoryWarnings(job, resources)] : warnings;
}

function memoryWarnings(job: Job, resources: Resources): string[] {
  const warnings: string[] = [];
  const decodes = decodesOf(resources);
  if (decodes > MANY_DECODES) {
    const advice = `--max-memory ${formatLimit(resources.onceLimitBytes)} makes it once.`;
    warnings.push(
      `With this little memory each input chunk will be decoded about ${Math.round(decodes)} times. ${advice}`,
    );
  }
  if (resources.strategy.fusesAgain && job.levels.length > 1) {
    warnings.push(
      "Blocks are too large for this memory, so pyramid levels are fused again from the views. A smaller --block is faster.",
    );
  }
  if (resources.limit.source.includes("below --max-memory")) {
    warnings.push(`The job keeps to ${formatBytes(resources.limit.bytes)}, ${resources.limit.source}.`);
  }
  return warnings;
}

function kernelsOf({ viewIndex, stored: { job } }: Plan): Record<string, number> {
  const kernels: Record<string, number> = { translation: 0, affine: 0 };
  for (const volume of viewIndex.groups.keys()) {
    for (const { sampler, warp } of viewIndex.viewsIn(volume, boxOfSize(job.grid.size))) {
      const kernel = warp ? "nonRigid" : sampler === "copy" || sampler === "translation" ? "translation" : "affine";
      kernels[kernel] = (kernels[kernel] ?? 0) + 1;
    }
  }
  return kernels;
}

/** What `fuse` would do with these settings. It writes nothing, and reads only a sample of the voxels. */
export async function reportPlan(settings: Settings): Promise<PlanReport> {
  const obstacles = new Map<string, string>();
  const plan = await planFusion(settings, ({ code, message }) => {
    const note =
      code === "MISSING_INPUT"
        ? "Voxels are missing, so their type and chunks are assumed"
        : "The job would be refused";
    if (!obstacles.has(code)) obstacles.set(code, `${note}: ${message}`);
  });
  return planOf(plan, [...obstacles.values()]);
}

export function planOf(plan: Plan, obstacles: readonly string[] = []): PlanReport {
  const resources = planResources(plan, { thoroughly: true });
  const { job } = plan.stored;
  return {
    ...volumeFacts(plan),
    block: job.levels[0].blockSize,
    compression: job.compression.name === "raw" ? "raw" : `${job.compression.name} ${job.compression.level}`,
    ...storageNeeds(job, plan.settings.paths),
    tasks: taskCount(job),
    kernels: kernelsOf(plan),
    workers: resources.workers,
    threads: resources.threads,
    maxMemoryBytes: resources.limit.bytes,
    maxMemorySource: resources.limit.source,
    peakMemoryBytes: Math.ceil(resources.peakBytes),
    cacheBytes: resources.cacheBytes,
    decodesPerChunk: Math.round(100 * decodesOf(resources)) / 100,
    rechunkBytes: resources.rechunkBytes,
    decodeOnceMemoryBytes: Math.ceil(resources.onceLimitBytes),
    warnings: [...obstacles, ...warningsOf(plan, resources)],
  };
}

export function announcePlan(plan: Plan, resources: Resources): void {
  const { settings, stored } = plan;
  const { workers, threads, limit } = resources;
  const means = `${formatCount(workers, "worker")}, ${formatCount(threads, "fetcher thread")} and at most ${formatBytes(limit.bytes)}`;
  const { job } = stored;
  const { notice, warn } = settings.context;
  const contents = job.arrays
    ? formatCount(job.arrays.volumes.length, "volume")
    : `${formatCount(job.channels.length, "channel")}, ${formatCount(job.timepoints.length, "time point")}`;
  notice(
    `Fusing ${formatCount(plan.views.length, "view")} (${contents}) into ${formatVector(stored.job.grid.size)} voxels, with ${means}.`,
  );
  for (const treatment of describeTreatment(stored.job, settings.options)) notice(`Voxels: ${treatment}.`);
  if (resources.rechunkBytes !== undefined) {
    notice(
      `The input's chunks are too wide for this memory. They are decoded once, into up to ${formatBytes(resources.rechunkBytes)} of temporary files.`,
    );
  }
  for (const warning of warningsOf(plan, resources)) warn(warning);
}

export function closingWarnings(plan: Plan, totals: Totals): string[] {
  const { min, max } = DATA_TYPES[plan.stored.job.dataType];
  const wider = "Widen --min-intensity and --max-intensity, or choose a wider --dtype.";
  const check = "Check that the input holds voxels, and check --bounding-box, --dtype and the intensity range.";
  return [
    ...emptyViewWarnings(plan),
    ...(totals.missing && !plan.settings.target?.firstLevel
      ? [
          missingChunksWarning(
            totals.missing,
            plan.views.some(({ timepoint }) => timepoint > 0),
          ),
        ]
      : []),
    ...(plan.warnings ?? []),
    ...(totals.clipped > 0
      ? [`${formatNumber(totals.clipped)} values lay outside ${min} to ${max} and were clipped. ${wider}`]
      : []),
    ...(totals.files === 0 ? [`The result is all zero. ${check}`] : []),
  ];
}
