// Estimates what a job will cost, by fusing a few of its blocks into a temporary folder.

import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DATA_TYPES } from "../../base/data-type.js";
import type { Plan } from "../../fusion/plan/plan.js";
import { decodesOf, planResources } from "../../fusion/plan/resources.js";
import { type FusionWorkers, fusionProgram } from "../../fusion/run/protocol.js";
import type { Placement } from "../../fusion/views/placement.js";
import { rechunkedViews } from "../../fusion/views/rechunked.js";
import { type Box, boxOfSize, intersect } from "../../geometry/box.js";
import { cellBox, cellsUnder, rasterOrder } from "../../geometry/cells.js";
import { perAxis, product, type Vec3 } from "../../geometry/vector.js";
import { runTasks } from "../../jobs/workers/run-tasks.js";
import { cacheStats, leaseFetchers } from "../../loader/fetch/fetchers.js";
import { fusedBox, type Job } from "../../output/volume/job.js";
import { stagesOf, type Task } from "../../output/volume/tasks.js";
import { removeTree } from "../../storage/io/write.js";
import { writing } from "../../storage/local/files.js";
import { type Load, loadOf, touchedTasks } from "./cut.js";

const SAMPLES = 12;
/** Sampling stops after this long. */
const MAX_WAIT_MS = 8000;
/** A sample is about this many voxels long on each axis, or one block. */
const SAMPLE_EDGES: Vec3 = [256, 128, 128];
/** What a voxel of a higher level costs, against one that is fused. */
const PYRAMID_COST = 0.5;

export interface Estimate {
  /** The time on one core like this machine's. */
  readonly coreSeconds: number;
  /** The bytes of all levels. */
  readonly storedBytes: number;
  readonly sampledBlocks: number;
}

interface Sample extends Load {
  readonly task: Task;
  readonly views: readonly Placement[];
}

/** Picks the cell of a task that lies at `share` of the task's work. */
function sampleOf(task: Task, views: readonly Placement[], cell: Vec3, job: Job, share: number): Sample {
  const boxes = [...rasterOrder(cellsUnder(task.box, cell))].map((at): Box => cellBox(at, cell, job.grid.size));
  const loads = boxes.map((box) => loadOf(job, views, box));
  let rest = share * loads.reduce((sum, { work }) => sum + work, 0);
  let chosen = 0;
  for (; chosen < boxes.length - 1 && rest > loads[chosen].work; chosen++) rest -= loads[chosen].work;
  return { task: { ...task, box: boxes[chosen] }, views, ...loads[chosen] };
}

/** Samples at equal steps of the work, in an order in which any first few are spread over the job. */
function chooseSamples({ stored: { job }, viewIndex }: Plan, cell: Vec3): { total: Load; samples: Sample[] } {
  const all = [[0, stagesOf(job)[0].end]] as const;
  const total = { work: 0, covered: 0 };
  for (const { task, views } of touchedTasks(job, viewIndex, all)) {
    const { work, covered } = loadOf(job, views, task.box);
    total.work += work;
    total.covered += covered;
  }
  const samples = new Map<string, Sample>();
  const step = total.work / SAMPLES;
  let ahead = step / 2;
  for (const { task, views } of touchedTasks(job, viewIndex, all)) {
    const { work } = loadOf(job, views, task.box);
    for (; ahead < work; ahead += step) {
      const sample = sampleOf(task, views, cell, job, ahead / work);
      samples.set(`${task.volume} ${sample.task.box.min}`, sample);
    }
    ahead -= work;
  }
  const spread = [...samples.values()].map((sample, i) => ({ sample, key: ((i + 1) * 0.618) % 1 }));
  return { total, samples: spread.sort((a, b) => a.key - b.key).map(({ sample }) => sample) };
}

/** The decoded bytes of the views, as far as they lie on the grid. */
function inputBytesOf({ stored: { job }, viewIndex }: Plan): number {
  const whole = fusedBox(job, boxOfSize(job.grid.size));
  let bytes = 0;
  for (const volume of viewIndex.groups.keys()) {
    for (const { array, box } of viewIndex.viewsIn(volume, whole)) {
      const share = product(intersect(box, whole)?.size ?? [0, 0, 0]) / product(box.size);
      bytes += share * product(array.layout.size) * DATA_TYPES[array.layout.dataType].bytes;
    }
  }
  return bytes;
}

interface Pass {
  seconds: number;
  decodedBytes: number;
  storedBytes: number;
}

/** How the whole job relates to its samples. */
interface Scale {
  readonly workFactor: number;
  readonly inputBytes: number;
  /** How often each input byte is decoded. */
  readonly decodes: number;
}

/**
 * A small box decodes far more for its size than the job will. So each is fused twice, the second time from the cache,
 * which tells the price of decoding from that of the rest. Where the input is sparse, too little is decoded to tell a
 * price, but the job is still no slower than its samples were at first.
 */
export function secondsOf(cold: Pass, warm: Pass, { workFactor, inputBytes, decodes }: Scale): number {
  const spared = cold.decodedBytes - warm.decodedBytes;
  const perByte =
    spared > cold.decodedBytes / 2
      ? Math.max(0, cold.seconds - warm.seconds) / spared
      : cold.seconds / Math.max(1, cold.decodedBytes);
  const fusing = Math.max(warm.seconds / 10, warm.seconds - perByte * warm.decodedBytes) * workFactor;
  return Math.min(perByte * inputBytes * decodes + fusing, cold.seconds * workFactor * decodes);
}

export async function measure(plan: Plan): Promise<Estimate> {
  const { settings, stored } = plan;
  const { options, context } = settings;
  const { factors, size, blockSize } = stored.job.levels[0];
  const taskBlocks = perAxis((axis) => Math.ceil(SAMPLE_EDGES[axis] / blockSize[axis]));
  const job: Job = {
    ...stored.job,
    levels: [{ factors, size, blockSize }],
    stages: [{ firstLevel: 0, lastLevel: 0, taskBlocks }],
  };

  const alone = { ...plan, settings: { ...settings, options: { ...options, workers: 1, threads: 0 } } };
  const resources = planResources(alone);
  const { strategy, cacheBytes } = resources;
  const output = writing(tmpdir(), () => mkdtempSync(join(tmpdir(), "volfuse-measure-")));
  const rechunked = resources.rechunkBytes === undefined ? undefined : rechunkedViews(plan.viewIndex, job, output);
  const { total, samples } = chooseSamples(
    { ...plan, viewIndex: rechunked ?? plan.viewIndex },
    stagesOf(job)[0].taskSize,
  );
  const release = leaseFetchers({ threads: 0, cacheBytes });
  const program = fusionProgram({ job, output, temporaryFolder: output, strategy, isResumed: false }, 1);
  const fuseOnce = async (pool: FusionWorkers, { task, views }: Sample, pass: Pass): Promise<void> => {
    const [began, decoded] = [performance.now(), cacheStats().loadedBytes];
    const { files = [] } = await pool.run({ task, from: { views } });
    pass.seconds += (performance.now() - began) / 1000;
    pass.decodedBytes += cacheStats().loadedBytes - decoded;
    for (const [, bytes] of files) pass.storedBytes += bytes;
  };
  const [warmUp, cold, warm] = Array.from({ length: 3 }, (): Pass => ({ seconds: 0, decodedBytes: 0, storedBytes: 0 }));
  const taken = { work: 0, covered: 0, blocks: 0 };
  const takeSamples = async (pool: FusionWorkers): Promise<void> => {
    const until = performance.now() + MAX_WAIT_MS;
    // The first pass also starts the thread and compiles its code.
    await fuseOnce(pool, samples[samples.length - 1], warmUp);
    for (const sample of samples) {
      await fuseOnce(pool, sample, cold);
      await fuseOnce(pool, sample, warm);
      taken.work += sample.work;
      taken.covered += sample.covered;
      taken.blocks += product(cellsUnder(sample.task.box, blockSize).size);
      if (performance.now() > until) break;
    }
  };
  try {
    await runTasks({ ...program, signal: context.signal }, takeSamples);
  } finally {
    release();
    await removeTree(output);
  }
  const pyramid = stored.job.levels.reduce((sum, level) => sum + product(level.size) / product(size), -1);
  const workFactor = ((1 + PYRAMID_COST * pyramid) * total.work) / taken.work;
  return {
    coreSeconds: secondsOf(cold, warm, {
      workFactor,
      inputBytes: inputBytesOf(plan),
      decodes: decodesOf(resources),
    }),
    storedBytes: Math.round(((1 + pyramid) * cold.storedBytes * total.covered) / Math.max(1, taken.covered)),
    sampledBlocks: taken.blocks,
  };
}
