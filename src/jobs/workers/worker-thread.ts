// The entry point of a worker thread.

import { workerData } from "node:worker_threads";
import { packError } from "../../base/errors.js";
import { collectAbsentChunks } from "../../loader/fetch/absent.js";
import { importBuilt } from "../../runtime/built-files.js";
import type { ResultMessage, TaskMessage, WorkerData, WorkerProgram } from "./protocol.js";
import { SharedProgress } from "./shared-progress.js";

const { program, init, progress }: WorkerData = workerData;
const sharedProgress = new SharedProgress(progress);
const takeAbsent = collectAbsentChunks();
const started = importBuilt(program).then((module) => (module as WorkerProgram).start(init));
// A failure to start is reported with the first task.
started.catch(() => {});

export default async function work({ task, ...tools }: TaskMessage): Promise<ResultMessage> {
  try {
    return { result: await (await started)(task, { ...tools, sharedProgress }), absent: takeAbsent() };
  } catch (error) {
    return { error: packError(error) };
  }
}
