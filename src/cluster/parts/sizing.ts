// How many parts a job needs, and what each should ask a scheduler for.
import { DATA_TYPES } from "../../base/data-type.js";
import { formatBytes, formatCount, formatVector, GIB, MIB } from "../../base/format.js";
import type { Plan } from "../../fusion/plan/plan.js";
import { planResources } from "../../fusion/plan/resources.js";
import { groupByVolume, ViewIndex } from "../../fusion/views/view-index.js";
import { product } from "../../geometry/vector.js";
import type { Machine } from "../../jobs/machine.js";
import { countOf } from "../../jobs/ranges.js";
import { type Job, volumeCount } from "../../output/volume/job.js";
import { stagesOf } from "../../output/volume/tasks.js";
import type { Share } from "./cut.js";
import { viewFinder } from "./init.js";
import type { Estimate } from "./measure.js";

export const MAX_PARTS = 100_000;
/** Small parts find a place sooner, and lose less at their end, when the last tasks leave cores idle. */
export const USUAL_CORES = 8;
/**
 * Times get a margin, because a node may be slower than the machine that measured, and a file system is slower under
 * many parts.
 */
const TIME_MARGIN = 2;
const START_SECONDS = 300;
/** Common nodes have this much memory for each core. A part asks for less if that already decodes every chunk once. */
const BYTES_PER_CORE = 4 * GIB;
const SPARE_BYTES = 32 * MIB;
/** A scheduler also counts what the kernel holds for a process, such as pages on their way to the disk. */
export const USABLE_MEMORY = 0.85;
/** What one process checks or copies in a second on a busy file system. */
const [FILES_PER_SECOND, PACKED_BYTES_PER_SECOND] = [200, 50 * MIB];
/** A finish that reads this much of the job, and this much in all, is worth a warning. */
const HEAVY_FINISH = { share: 0.05, bytes: 50 * GIB };

/** The fewest parts that each fit into `seconds`, with the same margin as `partSeconds`. */
export function partsWithin(seconds: number, { coreSeconds }: Estimate, cores: number): number {
  const working = Math.max(seconds / 2, seconds - START_SECONDS) / TIME_MARGIN;
  return Math.min(MAX_PARTS, Math.max(1, Math.ceil(coreSeconds / cores / working)));
}

/** The wall time to ask for a share that has `fraction` of the job's work. */
export function partSeconds({ coreSeconds }: Estimate, fraction: number, cores: number): number {
  return START_SECONDS + (TIME_MARGIN * coreSeconds * fraction) / cores;
}

/** The voxels that the finish reads back, for each voxel of level 0. */
function shareReadBack({ stages, levels, grid }: Job): number {
  return (
    stages.slice(1).reduce((sum, { firstLevel }) => sum + product(levels[firstLevel - 1].size), 0) / product(grid.size)
  );
}

/** A task cannot make the next level from blocks that are odd along an axis which that level halves. */
export function finishWarnings(job: Job): string[] {
  const { levels, stages, grid, dataType } = job;
  const share = shareReadBack(job);
  const bytes = share * product(grid.size) * volumeCount(job) * DATA_TYPES[dataType].bytes;
  if (share < HEAVY_FINISH.share || bytes < HEAVY_FINISH.bytes) return [];
  const problem = `With blocks of ${formatVector(levels[0].blockSize)}, the parts make only ${formatCount(stages[0].lastLevel + 1, "level")}`;
  return [
    `${problem}, and the finish alone reads ${formatBytes(bytes)} back. Choose a --block with even sides, such as 128.`,
  ];
}

export function finishSeconds({ stored: { job }, settings }: Plan, estimate: Estimate, cores: number): number {
  const [fusion] = stagesOf(job);
  const packing = settings.paths.output === settings.output ? 0 : estimate.storedBytes / PACKED_BYTES_PER_SECOND;
  const files = job.levels[0].shardBlocks ? job.levels.length : 2 * product(job.stages[0].taskBlocks);
  return (
    partSeconds(estimate, shareReadBack(job), cores) + TIME_MARGIN * (packing + (fusion.end * files) / FILES_PER_SECOND)
  );
}

/** The `--max-memory` for a part like `share` and for the finish, on a node with `nodeBytes`. Throws if none works. */
export function memoryFor(
  plan: Plan,
  share: Share | undefined,
  cores: number,
  nodeBytes: number,
  bytesPerCore: number,
): number {
  const { settings, stored, views } = plan;
  const { maxMemory } = settings.options;
  const usableBytes = Math.floor(USABLE_MEMORY * nodeBytes);
  const within = (limit: number, some: Partial<Plan> = {}): ReturnType<typeof planResources> => {
    const machine: Machine = { cores, availableBytes: limit };
    const options = { ...settings.options, maxMemory: limit };
    return planResources(
      { ...plan, ...some, settings: { ...settings, options } },
      { machine, tasks: share && countOf(share.tasks) },
    );
  };
  const whole = within(maxMemory ?? Math.min(usableBytes, Number.MAX_SAFE_INTEGER));
  if (maxMemory !== undefined) return maxMemory;
  const leastBytes = whole.fixedBytes + 4 * whole.leastCacheBytes;
  const own = share ? viewFinder(plan)(share.tasks).map((i) => views[i]) : [];
  const viewIndex = new ViewIndex(groupByVolume(stored.job, own), stored.job);
  const onceBytes = own.length > 0 ? within(whole.limit.bytes, { views: own, viewIndex }).onceLimitBytes : 0;
  const fairBytes = Math.min(cores * BYTES_PER_CORE, USABLE_MEMORY * cores * bytesPerCore - SPARE_BYTES);
  const wanted = SPARE_BYTES + Math.max(leastBytes, Math.min(onceBytes, fairBytes));
  return MIB * Math.floor(Math.min(usableBytes, wanted) / MIB);
}
