import { collectEverything } from "../runtime/garbage.js";
import type { RunContext } from "./context.js";

/**
 * Tracks the memory that stays resident when similar jobs run one after the other in one process. The allocator gives it
 * to the threads of the next job. If it were counted twice, a limit that suits the first job would refuse the second.
 */
export class RetainedMemory {
  #firstBytes: number | undefined;

  /** Returns the context for the next job. Call it when the one before has ended. */
  next(context: RunContext): RunContext {
    if (this.#firstBytes !== undefined) void collectEverything();
    const bytes = process.memoryUsage.rss();
    this.#firstBytes ??= bytes;
    return { ...context, retainedBytes: Math.max(0, bytes - this.#firstBytes) };
  }
}
