import { collectEverything } from "../../base/garbage.js";
import type { Given } from "../settings.js";

/**
 * Like jobs that run one after the other in one process. The allocator keeps some of what a job's threads had, and
 * gives it to those of the next. Were that counted twice, a limit that suits the first job would refuse the second.
 */
export class Succession {
  #firstBytes: number | undefined;

  /** The options of the next job. Call it when the one before has ended. */
  next(given: Given): Given {
    if (this.#firstBytes !== undefined) void collectEverything();
    const bytes = process.memoryUsage.rss();
    this.#firstBytes ??= bytes;
    return { ...given, leftoverBytes: Math.max(0, bytes - this.#firstBytes) };
  }
}
