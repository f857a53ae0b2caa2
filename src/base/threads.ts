import type { ResourceLimits } from "node:worker_threads";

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
