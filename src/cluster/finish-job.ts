// The state of the Slurm job that runs `fuse finish`, and the resources that the next attempt needs.

import { type Cause, causeBySlurm } from "./parts-status.js";
import { hasEnded, readJobStates } from "./slurm/commands.js";
import type { Request } from "./slurm/scripts.js";
import { logOf, ownersOf, placedFinish, readLogTail, type Submission } from "./slurm/submissions.js";

const GROWTH = 2;

export interface FinishJob {
  readonly job: string;
  readonly state: "queued" | "running" | "ended" | "unknown";
  /** Why Slurm ended it, if it did. */
  readonly cause?: Cause;
  readonly request: Request;
  readonly log?: string;
  readonly lastLine?: string;
}

/** Reads the finish job of the latest submission. Its state is unknown while Slurm cannot be asked. */
export async function readFinishJob(submissions: readonly Submission[]): Promise<FinishJob | undefined> {
  const placed = placedFinish(submissions);
  if (!placed) return undefined;
  const states = await readJobStates([placed.job], ownersOf([placed]));
  const [job, log] = [states?.get(placed.job), await readLogTail(placed)];
  const facts = { job: placed.job, request: placed.request, log: logOf(placed), lastLine: log.at(-1) };
  if (job && !hasEnded(job)) return { ...facts, state: job.state === "PENDING" ? "queued" : "running" };
  return { ...facts, state: states ? "ended" : "unknown", cause: causeBySlurm({ job, log }) };
}

/** The next finish job must ask for more of whatever the earlier one ran out of. */
export function leastAfter(earlier: FinishJob | undefined): { seconds: number; memoryBytes: number } {
  const { seconds = 0, memoryBytes = 0 } = earlier?.request ?? {};
  return {
    seconds: earlier?.cause === "time-out" ? GROWTH * seconds : 0,
    memoryBytes: earlier?.cause === "memory" ? GROWTH * memoryBytes : 0,
  };
}
