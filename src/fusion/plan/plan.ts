import type { FuseError } from "../../base/errors.js";
import type { Catalog } from "../../loader/catalog/catalog.js";
import type { OutputPlan } from "../../output/state/lifecycle.js";
import type { ChunkSample } from "../sample/sample.js";
import type { InputView } from "../views/placement.js";
import type { ViewIndex } from "../views/view-index.js";
import type { Settings } from "./settings.js";

/** A planned job, with all that a run needs. */
export interface Plan extends OutputPlan {
  readonly settings: Settings;
  readonly views: readonly InputView[];
  readonly viewIndex: ViewIndex;
  /** The chunks that planning has read. */
  readonly samples?: readonly ChunkSample[];
  readonly warnings?: readonly string[];
  /** Memory that the process will still come to hold before the workers start. */
  readonly reservedBytes?: number;
}

/** A job that was planned from its dataset, and not from stored views. */
export interface DatasetPlan extends Plan {
  readonly catalog: Catalog;
}

/** Receives the faults that a dry run only warns of. */
export type OnProblem = (error: FuseError) => void;
