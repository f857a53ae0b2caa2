// The program of the workers that fuse.

import { DATA_TYPES } from "../../base/data-type.js";
import type { TaskFunction } from "../../jobs/workers/protocol.js";
import { arrayOf } from "../../output/formats/arrays.js";
import { jobOfVolume } from "../../output/volume/given-arrays.js";
import type { VolumeRecord } from "../../output/volume/tasks.js";
import { loadCodec } from "../../storage/codecs/registry.js";
import { zlibEncoder } from "../../storage/codecs/zlib.js";
import { setWindowsCapacity } from "../sampling/pieces.js";
import type { TaskRequest, WorkerInit } from "./protocol.js";
import { TaskRunner } from "./task.js";

export async function start(init: WorkerInit): Promise<TaskFunction<TaskRequest, VolumeRecord>> {
  const { job, strategy } = init;
  if (strategy.windowsBytes) setWindowsCapacity(strategy.windowsBytes);
  const { compression } = arrayOf(job, job.stages[0].firstLevel, 0);
  const encoder = compression.useZlib
    ? await zlibEncoder(compression.level)
    : await (await loadCodec(compression.name)).createEncoder({
        ...compression,
        voxelBytes: DATA_TYPES[job.dataType].bytes,
      });
  return (request, tools) =>
    new TaskRunner({ ...init, job: jobOfVolume(job, request.task.volume) }, { ...request, ...tools }, encoder).run();
}
