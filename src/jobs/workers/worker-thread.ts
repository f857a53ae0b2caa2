// The entry point of a worker thread. It loads the program that the first message names.

import { threadId } from "node:worker_threads";
import { importBuilt } from "../../base/built-files.js";
import { packError } from "../../base/errors.js";
import { collectAbsentChunks } from "../../loader/fetch/absent.js";
import type { ResultMessage, TaskFunction, TaskMessage, WorkerProgram } from "./protocol.js";
import { SharedProgress } from "./shared-progress.js";

interface Started {
  readonly perform: TaskFunction<unknown, unknown>;
  readonly sharedProgress: SharedProgress;
}

let started: Promise<Started> | undefined;
const takeAbsent = collectAbsentChunks();

async function start(setup: TaskMessage["setup"]): Promise<Started> {
  if (!setup) throw new Error("a worker was replaced during the job");
  const program = (await importBuilt(setup.program)) as WorkerProgram;
  return { perform: await program.start(setup.init), sharedProgress: new SharedProgress(setup.progress) };
}

export default async function work({ setup, task, ...tools }: TaskMessage): Promise<ResultMessage> {
  try {
    started ??= start(setup);
    const { perform, sharedProgress } = await started;
    return { result: await perform(task, { ...tools, sharedProgress }), absent: takeAbsent(), worker: threadId };
  } catch (error) {
    return { error: packError(error) };
  }
}
