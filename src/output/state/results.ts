import type { Vec3 } from "../../geometry/vector.js";
import type { Job } from "../volume/job.js";

export interface Status {
  readonly output: string;
  readonly state: "finished" | "running" | "stopped" | "failed" | "killed" | "damaged";
  readonly format: Job["format"];
  readonly size: Vec3;
  readonly fraction: number;
  readonly tasks: { readonly done: number; readonly total: number };
  readonly files: number;
  readonly bytes: number;
  /** The run that is at work, if there is one. */
  readonly run?: {
    readonly host: string;
    readonly pid: number;
    readonly rssBytes: number;
    readonly voxelsPerSecond?: number;
    readonly secondsLeft?: number;
  };
  /** Why the last run ended early. */
  readonly reason?: string;
}

export interface Fault {
  readonly path: string;
  readonly problem: string;
}

export interface Verification {
  readonly output: string;
  /** True if the output is finished and has no fault. */
  readonly ok: boolean;
  readonly finished: boolean;
  readonly files: number;
  readonly bytes: number;
  readonly faults: readonly Fault[];
  /** Why the next run cannot be told of the faults, if so. */
  readonly notRecorded?: string;
}
