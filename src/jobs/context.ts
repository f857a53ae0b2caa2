import { badOption } from "../base/errors.js";
import { quote } from "../base/format.js";

export interface Progress {
  /** The voxels of all stages that are done, including those of earlier runs. */
  readonly done: number;
  readonly total: number;
  readonly fraction: number;
  /** What is being made now. */
  readonly stage: "registration" | "fusion" | "pyramid" | "packing";
  readonly voxelsPerSecond: number;
  /** It is undefined until there is a rate. */
  readonly secondsLeft: number | undefined;
}

/** How a running command is stopped, and how it reports. It travels beside the options, and decides no result. */
export interface RunContext {
  readonly signal?: AbortSignal;
  /** The memory that earlier jobs of this process left resident, and that this job's threads will reuse. */
  readonly retainedBytes?: number;
  readonly progress: (progress: Progress) => void;
  readonly notice: (message: string) => void;
  readonly warn: (message: string) => void;
}

/** The context as a program passes it to the library. */
export interface Listeners {
  /** Called a few times a second, and once at the end. */
  readonly onProgress?: (progress: Progress) => void;
  /** Called with what the command would print on the way: the plan in brief, warnings, news of an earlier run. */
  readonly onNotice?: (message: string) => void;
  /** Stops the job so that it can be continued, and rejects with the signal's reason. */
  readonly signal?: AbortSignal;
}

export function createContext({ signal, onProgress = () => {}, onNotice = () => {} }: Listeners = {}): RunContext {
  for (const [name, value] of Object.entries({ onProgress, onNotice })) {
    if (typeof value !== "function") throw badOption(`${name} must be a function, found ${quote(value)}.`);
  }
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw badOption(`signal must be an AbortSignal, found ${quote(signal)}.`);
  }
  return { signal, progress: onProgress, notice: onNotice, warn: (message) => onNotice(`Warning: ${message}`) };
}
