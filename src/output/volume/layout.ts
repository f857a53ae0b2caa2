// Chooses the sizes of blocks, shards and tasks. Nothing here depends on the machine, so any run can continue any
// other.

import { DATA_TYPES, type DataType } from "../../base/data-type.js";
import { badOption } from "../../base/errors.js";
import { formatBytes, formatNumber, formatVector } from "../../base/format.js";
import { greatestCommonDivisor } from "../../base/math.js";
import { cellCounts } from "../../geometry/cells.js";
import { AXES, ONE, perAxis, product, sameVector, type Vec3, withAxis } from "../../geometry/vector.js";
import { MAX_CHUNK_BYTES } from "../../storage/array/chunked-array.js";
import type { LevelLayout, Stage } from "./job.js";
import { levelSize } from "./levels.js";

export interface LayoutRequest {
  readonly size: Vec3;
  readonly factors: readonly Vec3[];
  readonly volumes: number;
  readonly dataType: DataType;
  readonly block?: Vec3;
  /** Blocks that are cut to a level stay multiples of this. */
  readonly blockGrain?: Vec3;
  /** The size of a shard in voxels. "auto" makes it as large as a task. */
  readonly shard: Vec3 | "auto" | "none";
}

/** The largest edge is taken that still leaves this many tasks: few files for a huge job, many tasks for a small one. */
const TASK_EDGES = [
  { edge: 1024, leastTasks: 2048 },
  { edge: 512, leastTasks: 512 },
  { edge: 256, leastTasks: 24 },
  { edge: 128, leastTasks: 0 },
];
/**
 * This many voxels are a terabyte of float64. From here on, the levels above the fusion's tasks are made from under 2%
 * of the voxels.
 */
const HUGE_VOXELS = 1.25e11;
const LEAST_REDUCTION = 64;
/** These bound a task's shard index and its record. */
const MAX_TASK_BLOCKS = 32768;
const MAX_TASK_FILES = 4096;
export const MAX_SHARD_BLOCKS = 2 ** 20;
/** Leaves room for a codec's framing under its limit of 2 GiB. */
const MAX_BLOCK_BYTES = MAX_CHUNK_BYTES - 2 ** 20;

function defaultBlock(size: Vec3): Vec3 {
  return size[2] === 1 ? [1024, 1024, 1] : [128, 128, 128];
}

/** A requested shard in blocks. Along an axis that it spans it is cut to the volume, like a block. */
function shardInBlocks(shard: Vec3, block: Vec3, size: Vec3): Vec3 {
  const counts = cellCounts(size, block);
  const blocks = perAxis((axis) => (shard[axis] >= size[axis] ? counts[axis] : shard[axis] / block[axis]));
  if (!blocks.every(Number.isInteger)) {
    throw badOption(
      `--shard ${shard} is not a multiple of the block, ${formatVector(block)}. Change --shard or --block.`,
    );
  }
  if (product(blocks) > MAX_SHARD_BLOCKS) {
    const problem = `--shard ${shard} holds ${formatNumber(product(blocks))} blocks, past the limit of 2^20`;
    throw badOption(`${problem}. Choose a smaller --shard or a larger --block.`);
  }
  return blocks;
}

/** Doubles the shortest side of `seed` until all are about `edge` voxels long, or span the volume. */
function growTask(seed: Vec3, { size, blockSize }: LevelLayout, edge: number, maxBlocks: number): Vec3 {
  const counts = cellCounts(size, blockSize);
  // In a plane, a task holds as many voxels as in a volume.
  const length = size[2] === 1 ? edge ** 1.5 : edge;
  for (let task = seed; ; ) {
    const side = (axis: number): number => task[axis] * blockSize[axis];
    const open = AXES.filter((axis) => task[axis] < counts[axis] && 1.5 * side(axis) < length);
    if (open.length === 0 || 2 * product(task) > maxBlocks) return task;
    const shortest = open.reduce((best, axis) => (side(axis) < side(best) ? axis : best));
    task = withAxis(task, shortest, 2 * task[shortest]);
  }
}

function chooseTask(
  level: LevelLayout,
  { shard, volumes }: Pick<LayoutRequest, "shard" | "volumes">,
  fileBlocks: Vec3,
): Vec3 {
  const counts = cellCounts(level.size, level.blockSize);
  const maxBlocks = Math.min(MAX_TASK_BLOCKS, shard === "auto" ? Infinity : MAX_TASK_FILES * product(fileBlocks));
  let task = fileBlocks;
  for (const { edge, leastTasks } of TASK_EDGES) {
    task = growTask(fileBlocks, level, edge, maxBlocks);
    if (product(cellCounts(counts, task)) * volumes >= leastTasks) break;
  }
  return task;
}

/** A task's blocks on the next level, if it owns whole ones there and no cell of the mean lies across two blocks. */
function taskOnNextLevel(task: Vec3, level: LevelLayout, next: LevelLayout): Vec3 | undefined {
  const counts = cellCounts(level.size, level.blockSize);
  const steps = perAxis((axis) => next.factors[axis] / level.factors[axis]);
  const divides = (axis: number): boolean =>
    (task[axis] >= counts[axis] || task[axis] % steps[axis] === 0) &&
    (counts[axis] === 1 || level.blockSize[axis] % steps[axis] === 0);
  return AXES.every(divides) ? perAxis((axis) => Math.ceil(task[axis] / steps[axis])) : undefined;
}

/** Refuses blocks that are too large. `flag` names the option that asked for them. */
export function checkBlockBytes(flag: string, blockSize: Vec3, dataType: DataType): void {
  const blockBytes = product(blockSize) * DATA_TYPES[dataType].bytes;
  if (blockBytes > MAX_BLOCK_BYTES) {
    throw badOption(
      `${flag} makes blocks of ${formatBytes(blockBytes)}, and codecs take less than 2 GiB. Choose a smaller one.`,
    );
  }
}

/** The stages that fill levels from `firstLevel` on, whose blocks and shards are fixed. */
export function stagesFor(levels: readonly LevelLayout[], firstLevel: number, volumes: number): Stage[] {
  if (firstLevel === levels.length) return [];
  const taskBlocks = chooseTask(levels[firstLevel], { shard: "none", volumes }, levels[firstLevel].shardBlocks ?? ONE);
  let lastLevel = firstLevel;
  for (let task = taskBlocks; lastLevel + 1 < levels.length; lastLevel++) {
    const next = levels[lastLevel + 1];
    const owned = taskOnNextLevel(task, levels[lastLevel], next);
    const [counts, shard] = [cellCounts(next.size, next.blockSize), next.shardBlocks ?? ONE];
    const ownsFiles = owned?.every((blocks, axis) => blocks >= counts[axis] || blocks % shard[axis] === 0);
    if (!owned || !ownsFiles || !sameVector(next.blockSize, levels[lastLevel].blockSize)) break;
    task = owned;
  }
  return [{ firstLevel, lastLevel, taskBlocks }, ...stagesFor(levels, lastLevel + 1, volumes)];
}

/** A task's blocks on each of `levels` that it makes. */
function ownedLevels(task: Vec3, [level, ...above]: readonly LevelLayout[]): Vec3[] {
  const next = above.length > 0 ? taskOnNextLevel(task, level, above[0]) : undefined;
  return next ? [task, ...ownedLevels(next, above)] : [task];
}

/** In a huge job, widens the tasks of the fusion until the last level that they make is small: one process reads it back. */
function deepenTask(first: Vec3, levels: readonly LevelLayout[], { size, volumes }: LayoutRequest): Vec3 {
  let task = first;
  while (product(size) * volumes >= HUGE_VOXELS) {
    const chain = ownedLevels(task, levels);
    const [last, owned] = [chain.length - 1, chain[chain.length - 1]];
    if (!levels[last + 1] || product(levels[last].factors) >= LEAST_REDUCTION) break;
    const counts = cellCounts(levels[last].size, levels[last].blockSize);
    const isShort = (axis: number): boolean =>
      levels[last + 1].factors[axis] > levels[last].factors[axis] &&
      owned[axis] % 2 === 1 &&
      owned[axis] < counts[axis];
    const wider = perAxis((axis) => (isShort(axis) ? 2 : 1) * task[axis]);
    if (product(wider) === product(task) || product(wider) > MAX_TASK_BLOCKS) break;
    task = wider;
  }
  return task;
}

export function layOut(request: LayoutRequest): { levels: LevelLayout[]; stages: Stage[] } {
  const block = request.block ?? defaultBlock(request.size);
  const plain = request.factors.map((factors): LevelLayout => {
    const size = levelSize(request.size, factors);
    const grain = request.blockGrain ?? ONE;
    const grains = cellCounts(size, grain);
    return { factors, size, blockSize: perAxis((axis) => Math.min(block[axis], grains[axis] * grain[axis])) };
  });
  checkBlockBytes(`--block ${block}`, plain[0].blockSize, request.dataType);
  const asked = typeof request.shard === "string" ? ONE : shardInBlocks(request.shard, block, request.size);
  const levels: LevelLayout[] = [];
  const stages: Stage[] = [];
  while (levels.length < plain.length) {
    const firstLevel = levels.length;
    const chosen = chooseTask(plain[firstLevel], request, asked);
    const taskBlocks = firstLevel === 0 ? deepenTask(chosen, plain, request) : chosen;
    const wanted = request.shard === "auto" ? taskBlocks : asked;
    for (const owned of ownedLevels(taskBlocks, plain.slice(firstLevel))) {
      const level = plain[levels.length];
      const counts = cellCounts(level.size, level.blockSize);
      // A shard never crosses the border of a task, so shards shrink with the level.
      const shardBlocks = perAxis((a) =>
        owned[a] >= counts[a] ? Math.min(wanted[a], counts[a]) : greatestCommonDivisor(wanted[a], owned[a]),
      );
      levels.push(request.shard === "none" ? level : { ...level, shardBlocks });
    }
    stages.push({ firstLevel, lastLevel: levels.length - 1, taskBlocks });
  }
  return { levels, stages };
}
