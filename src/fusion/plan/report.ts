// A plan in figures, with advice.

import { statfsSync } from "node:fs";
import { DATA_TYPES, type DataType } from "../../base/data-type.js";
import { formatBytes, formatCount, formatLimit, formatList, formatNumber } from "../../base/format.js";
import { boxOfSize } from "../../geometry/box.js";
import { cellCounts } from "../../geometry/cells.js";
import { perAxis, product, type Vec3 } from "../../geometry/vector.js";
import { isRemote } from "../../storage/location.js";
import { holdsOnlyMetadata } from "../../storage/store.js";
import { choicesOf, type IlluminationChoice } from "../brightness/illumination.js";
import { correctionsOf, illuminationWarnings } from "../brightness/wanted.js";
import type { Interpolation } from "../job.js";
import { type Job, volumeCount } from "../job.js";
import type { FuseOptions } from "../options.js";
import { isPacked } from "../output/packed.js";
import { packedFileCount, shardCount } from "../pack/layout.js";
import { resolveSettings } from "../settings.js";
import { existingPart } from "../state/guard.js";
import { taskCount } from "../tasks.js";
import { treatmentOf } from "./decisions.js";
import { labelWarnings } from "./labels.js";
import { allot, assign, type Resources, type Workload } from "./plan.js";

const MANY_FILES = 100_000;
const MANY_DECODES = 4;

/** The volume that a job makes. Vectors are x, y, z. */
export interface VolumeFacts {
  readonly output: string;
  readonly format: Job["format"];
  readonly size: Vec3;
  readonly dataType: DataType;
  readonly voxelSize: Vec3;
  /** Of the centre of voxel 0, in `unit`. */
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
  /** The same in words, where it is not the ordinary case. */
  readonly treatment: readonly string[];
  /** The corrections of brightness that apply, in their order, whether a flag or the XML asks for them. */
  readonly corrections?: readonly string[];
  /** What `illumination: "best"` has chosen. */
  readonly illuminations?: readonly IlluminationChoice[];
  /** What `matchIntensities` has solved: a value v of a setup became gain · v + offset. A plan solves none. */
  readonly intensities?: readonly { readonly setup: number; readonly gain: number; readonly offset: number }[];
}

export interface PlanReport extends VolumeFacts {
  readonly block: Vec3;
  readonly shard: Vec3 | undefined;
  readonly compression: string;
  /** These three count all levels, and empty blocks too. */
  readonly blocks: number;
  readonly files: number;
  readonly uncompressedBytes: number;
  /** For a packed format, what is fused first, and is on the disk beside the output until that is whole. */
  readonly partial?: { readonly path: string; readonly files: number; readonly uncompressedBytes: number };
  readonly tasks: number;
  readonly kernels: Readonly<Record<string, number>>;
  readonly workers: number;
  readonly threads: number;
  readonly maxMemoryBytes: number;
  readonly maxMemorySource: string;
  readonly peakMemoryBytes: number;
  readonly cacheBytes: number;
  readonly decodesPerChunk: number;
  readonly decodeOnceMemoryBytes: number;
  readonly warnings: readonly string[];
}

export function volumeFacts({ settings, stored: { job }, views }: Workload): VolumeFacts {
  const { illuminations, gains } = job.brightness ?? {};
  const corrections = correctionsOf(job);
  const { size, voxelSize, physicalOrigin: origin, unit, reason } = job.grid;
  return {
    output: settings.output,
    format: job.format,
    size,
    dataType: job.dataType,
    voxelSize,
    origin,
    unit,
    grid: reason,
    levels: job.levels.map((level) => ({ factors: level.factors, size: level.size })),
    channels: job.channels.map(({ id }) => id),
    timepoints: job.timepoints,
    views: views.length,
    ignoreZeros: job.ignoreZeros ?? false,
    interpolation: job.interpolation ?? "linear",
    treatment: treatmentOf(job, settings.given),
    ...(corrections.length > 0 && { corrections }),
    ...(illuminations && { illuminations: choicesOf(illuminations) }),
    ...(gains && {
      intensities: Object.entries(gains).map(([setup, [gain, offset]]) => ({ setup: Number(setup), gain, offset })),
    }),
  };
}

function storageOf(job: Job): Pick<PlanReport, "blocks" | "files" | "uncompressedBytes"> {
  const sum = (count: (level: Job["levels"][number]) => number): number =>
    volumeCount(job) * job.levels.reduce((total, level) => total + count(level), 0);
  return {
    blocks: sum(({ size, blockSize }) => product(cellCounts(size, blockSize))),
    files: isPacked(job.format) ? packedFileCount(job) : shardCount(job),
    uncompressedBytes: sum(({ size }) => product(size) * DATA_TYPES[job.dataType].bytes),
  };
}

function freeBytesAt(output: string): number {
  if (isRemote(output)) return Infinity;
  try {
    const { bavail, bsize } = statfsSync(existingPart(output));
    return bavail * bsize;
  } catch {
    return Infinity;
  }
}

/** An array without chunks is valid and all 0, but more often it is a copy that never finished. */
export function hollowViewWarnings({ views }: Workload): string[] {
  const hollow = views.filter(({ level }) => holdsOnlyMetadata(level.array.address.path));
  if (hollow.length === 0) return [];
  const timepoints = [...new Set(hollow.map(({ timepoint }) => timepoint))];
  const when = `at time point${timepoints.length > 1 ? "s" : ""} ${formatList(timepoints)}`;
  const advice = "If the copy is incomplete, complete it and fuse with --overwrite; --exclude-view drops a view.";
  const problem = `${formatCount(hollow.length, "view")} without any stored chunk read as all 0`;
  return [`${problem}, ${when}, such as ${hollow[0].level.array.address.path}. ${advice}`];
}

/** What a user should know before the job runs; with `resources`, also of its memory. */
export function warningsOf(assignment: Workload, resources?: Resources): string[] {
  const { settings, stored, continues } = assignment;
  const { job } = stored;
  const { files, uncompressedBytes } = storageOf(job);
  const warnings = [
    ...hollowViewWarnings(assignment),
    ...(assignment.warnings ?? []),
    ...illuminationWarnings(job, assignment.views),
    ...labelWarnings(job, assignment.scene),
  ];
  const copies = isPacked(job.format) ? 2 : 1;
  if (files > MANY_FILES) {
    const advice =
      job.levels[0].shardBlocks && !isPacked(job.format)
        ? "A larger --shard"
        : "--format ome-zarr with its shards (--shard), or a larger --block,";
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
  return resources ? [...warnings, ...memoryWarnings(job, resources)] : warnings;
}

function memoryWarnings(job: Job, resources: Resources): string[] {
  const warnings: string[] = [];
  const decodes = resources.reuse.decodesWith(resources.cacheBytes);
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

function kernelsOf({ scene, stored: { job } }: Workload): Record<string, number> {
  const kernels: Record<string, number> = { translation: 0, affine: 0 };
  for (const volume of scene.groups.keys()) {
    for (const { sampler, warp } of scene.viewsIn(volume, boxOfSize(job.grid.size))) {
      const kernel = warp ? "nonRigid" : sampler === "copy" || sampler === "translation" ? "translation" : "affine";
      kernels[kernel] = (kernels[kernel] ?? 0) + 1;
    }
  }
  return kernels;
}

/** What `fuse` would do with these options. It writes nothing, and reads only a sample of the voxels. */
export async function plan(options: FuseOptions): Promise<PlanReport> {
  const obstacles = new Map<string, string>();
  const assignment = await assign(resolveSettings(options), ({ code, message }) => {
    const note =
      code === "MISSING_INPUT"
        ? "Voxels are missing, so their type and chunks are assumed"
        : "The job would be refused";
    if (!obstacles.has(code)) obstacles.set(code, `${note}: ${message}`);
  });
  return planOf(assignment, [...obstacles.values()]);
}

export function planOf(assignment: Workload, obstacles: readonly string[] = []): PlanReport {
  const resources = allot(assignment, { thoroughly: true });
  const { job } = assignment.stored;
  const { blockSize, shardBlocks } = job.levels[0];
  const storage = storageOf(job);
  const { uncompressedBytes } = storage;
  const partial = isPacked(job.format)
    ? { path: assignment.settings.site.output, files: shardCount(job), uncompressedBytes }
    : undefined;
  return {
    ...volumeFacts(assignment),
    block: blockSize,
    shard: shardBlocks && !partial ? perAxis((axis) => blockSize[axis] * shardBlocks[axis]) : undefined,
    compression: job.compression.name === "raw" ? "raw" : `${job.compression.name} ${job.compression.level}`,
    ...storage,
    partial,
    tasks: taskCount(job),
    kernels: kernelsOf(assignment),
    workers: resources.workers,
    threads: resources.threads,
    maxMemoryBytes: resources.limit.bytes,
    maxMemorySource: resources.limit.source,
    peakMemoryBytes: Math.ceil(resources.peakBytes),
    cacheBytes: resources.cacheBytes,
    decodesPerChunk: Math.round(100 * resources.reuse.decodesWith(resources.cacheBytes)) / 100,
    decodeOnceMemoryBytes: Math.ceil(resources.onceLimitBytes),
    warnings: [...obstacles, ...warningsOf(assignment, resources)],
  };
}
