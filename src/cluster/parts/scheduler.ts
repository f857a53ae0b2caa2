// Reads the environment variables through which batch schedulers identify a task of an array.

import { badOption } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import type { RunLimits } from "../../jobs/state/lock.js";

type Environment = Readonly<Record<string, string | undefined>>;

/** `first` is the lowest index that the scheduler allows, which stands for part 0. */
const INDICES = [
  { name: "SLURM_ARRAY_TASK_ID", first: 0 },
  // Outside an array, LSF sets 0 and Grid Engine "undefined".
  { name: "LSB_JOBINDEX", first: 1 },
  { name: "SGE_TASK_ID", first: 1 },
  { name: "PBS_ARRAY_INDEX", first: 0 },
  { name: "PBS_ARRAYID", first: 0 },
  // AWS Batch may run on Kubernetes, so it is asked first.
  { name: "AWS_BATCH_JOB_ARRAY_INDEX", first: 0 },
  { name: "JOB_COMPLETION_INDEX", first: 0 },
];

export interface PartChoice {
  readonly part: number;
  /** The flag or variable that named the part, for messages. */
  readonly origin: string;
}

export function partFromScheduler(env: Environment): PartChoice {
  for (const { name, first } of INDICES) {
    const text = env[name]?.trim() ?? "";
    if (text === "" || (first === 1 && ["0", "undefined"].includes(text))) continue;
    if (!/^\d+$/.test(text)) throw badOption(`${name} must be a whole number, found ${quote(text)}. Give --part.`);
    return { part: Number(text) - first, origin: `${name}=${text}` };
  }
  const names = INDICES.map(({ name }) => name).join(", ");
  throw badOption(`there is no --part, and this is no task of a job array (none of ${names} is set). Give --part K.`);
}

/** The Slurm job that this process runs in, by which `fuse status` later asks how it ended. */
export function schedulerLimits(env: Environment): Pick<RunLimits, "schedulerJob" | "deadline"> {
  const { SLURM_ARRAY_JOB_ID: array, SLURM_ARRAY_TASK_ID: task, SLURM_JOB_ID: job, SLURM_JOB_END_TIME: end } = env;
  return { schedulerJob: array && task ? `${array}_${task}` : job, deadline: 1000 * Number(end) || undefined };
}
