import type { Piscina } from "piscina";
import { builtFile } from "../../base/built-files.js";
import { requirePackage } from "../../base/packages.js";
import { threadOptions } from "../../base/threads.js";
import type { Order, Outcome } from "./protocol.js";

export type WorkerPool = Piscina<Order, Outcome>;

export function startWorkers(size: number, tasksPerWorker: number): WorkerPool {
  const { Piscina: Pool } = requirePackage<{ Piscina: typeof Piscina }>("piscina");
  return new Pool({
    ...threadOptions(),
    filename: builtFile("fusion/run/worker.js").href,
    minThreads: size,
    maxThreads: size,
    concurrentTasksPerWorker: tasksPerWorker,
    // Waiting in Atomics.wait, a worker would never free the buffers of native codecs.
    atomics: "disabled",
    recordTiming: false,
  });
}
