// The types that the commands share.

import type { DataType } from "../../base/data-type.js";
import type { Vec3 } from "../../geometry/vector.js";
import type { RunContext } from "../../jobs/context.js";
import type { TypedOptions } from "../../options/options.js";
import type { Storage } from "../store/storage.js";

export interface CommandContext extends RunContext {
  /** The options for workers, threads and memory, which apply to every job. */
  readonly resources: TypedOptions;
}

/** What a command makes. Vectors are x, y, z. */
export interface OutputSummary {
  readonly output: string;
  readonly storage: Storage;
  /** The XML that is written, if one is. */
  readonly xml?: string;
  readonly volumes: number;
  readonly dataType: DataType;
  /** The levels of the first volume. */
  readonly levels: readonly { readonly dataset: string; readonly size: Vec3 }[];
}

/** What a command makes that only changes the XML. */
export interface XmlSummary {
  readonly xml: string;
  readonly views: number;
}

export interface XmlOutcome {
  /** What was changed, as a sentence. */
  readonly change: string;
  readonly links?: number;
  /** It is in world units. */
  readonly rmsResidual?: number;
}

export interface Outcome {
  /** True if everything was there already. */
  readonly alreadyFinished: boolean;
  /** The number of stored blocks or shards. It is 0 for a part. */
  readonly files: number;
  readonly bytes: number;
  /** Set if only this part was done. */
  readonly part?: number;
  /** What the user has to do next, if anything. */
  readonly next?: string;
}

/** A command that has been checked, and has changed nothing yet. */
export interface PreparedCommand<Facts = OutputSummary, Result = Outcome> {
  readonly facts: Facts;
  run(): Promise<Result>;
}

export type XmlCommand = PreparedCommand<XmlSummary, XmlOutcome>;
