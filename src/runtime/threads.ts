import { parentPort, type ResourceLimits, Worker } from "node:worker_threads";
import { builtFile } from "./built-files.js";
import type { Port, Thread } from "./ports.js";

export { threadId } from "node:worker_threads";

interface ThreadOptions {
  readonly resourceLimits: ResourceLimits;
  readonly execArgv?: string[];
}

/** Returns the options with which fetcher and worker threads are started. */
export function threadOptions(): ThreadOptions {
  // Left alone, V8 lets the young generation of a busy thread grow to 48 MiB.
  const resourceLimits = { maxYoungGenerationSizeMb: 3 };
  // A thread inherits the process's flags, and with --input-type it refuses to load any file.
  return process.execArgv.some((flag) => flag.startsWith("--input-type"))
    ? { resourceLimits, execArgv: [] }
    : { resourceLimits };
}

export function startFetcherThread<Sent, Received>(): Thread<Sent, Received> {
  const worker = new Worker(builtFile("loader/fetch/fetcher-thread.js"), threadOptions());
  let cause: unknown;
  worker.on("error", (error) => {
    cause = error;
  });
  return {
    id: worker.threadId,
    post: (message, transfer) => worker.postMessage(message, transfer),
    listen: (listener) => void worker.on("message", listener),
    keepAlive: (isNeeded) => (isNeeded ? worker.ref() : worker.unref()),
    onExit: (listener) => void worker.on("exit", () => listener(cause)),
    terminate: () => void worker.terminate(),
  };
}

/** This thread's connection to the one that started it. */
export function portToParent<Sent, Received>(): Port<Sent, Received> {
  return {
    post: (message, transfer) => parentPort?.postMessage(message, transfer),
    listen: (listener) => void parentPort?.on("message", listener),
  };
}
