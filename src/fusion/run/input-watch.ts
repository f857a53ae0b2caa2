// Watches the input while a job runs, for files that are saved again and for chunks that are missing.

import { FuseError } from "../../base/errors.js";
import { type Box, boxOfSize, intersect } from "../../geometry/box.js";
import { cellCounts, cellsUnder, rasterOrder } from "../../geometry/cells.js";
import { product } from "../../geometry/vector.js";
import { RangeSet, type Ranges } from "../../jobs/ranges.js";
import { keyOfView } from "../../loader/catalog/catalog.js";
import { type ArrayRef, storedArrayOf } from "../../loader/chunks/chunk.js";
import { onAbsentChunk } from "../../loader/fetch/absent.js";
import type { MissingInView } from "../../output/volume/missing-chunks.js";
import { stagesOf, type Task } from "../../output/volume/tasks.js";
import { metadataFilesOf } from "../../storage/formats/array-formats.js";
import { localStats } from "../../storage/io/file-system.js";
import type { Plan } from "../plan/plan.js";
import { findChangedView } from "../sample/fingerprint.js";
import { storedArrayOfView } from "../sample/read.js";
import type { InputView, Placement } from "../views/placement.js";

/**
 * This many checksums are checked again at the end of a run. That also covers remote input, and chunks that were
 * replaced one by one.
 */
const CLOSING_CHECKS = 2;

/** Returns a text that changes when a local array is saved again. */
function stampOf({ address }: ArrayRef): string {
  for (const file of metadataFilesOf(address)) {
    const state = localStats(file);
    if (state) return `${state.size} ${state.mtimeMs}`;
  }
  return "";
}

/** The failure of a run whose input has changed under it. `tasks` may hold voxels from before or during the change. */
export class InputChanged extends FuseError {
  readonly tasks: Ranges;

  constructor(view: InputView, tasks: Ranges) {
    const advice = "Wait until it is written completely.";
    super("BAD_INPUT", `${storedArrayOfView(view).address.path}: it was changed while the job was running. ${advice}`);
    this.tasks = tasks;
  }
}

export class InputWatch {
  readonly #plan: Plan;
  /** The key is the id of the stored array. */
  readonly #arrays = new Map<number, { readonly view: InputView; readonly stamp: string; missing?: RangeSet }>();
  readonly stop: () => void;

  constructor(plan: Plan) {
    this.#plan = plan;
    for (const view of plan.views) {
      const array = storedArrayOfView(view);
      if (!this.#arrays.has(array.id)) this.#arrays.set(array.id, { view, stamp: stampOf(array) });
    }
    this.stop = onAbsentChunk(([id, index]) => {
      const entry = this.#arrays.get(id);
      if (!entry) return;
      entry.missing ??= new RangeSet();
      entry.missing.add(index);
    });
  }

  /** Call it when a task has read these views. Returns the chunks of theirs that have been found missing meanwhile. */
  afterTask({ volume }: Task, placements: readonly Placement[]): MissingInView[] | undefined {
    const found: MissingInView[] = [];
    for (const placement of placements) {
      const array = storedArrayOf(placement.array);
      const entry = this.#arrays.get(array.id);
      if (!entry) continue;
      const stamp = stampOf(array);
      // An array that has vanished is reported by the task that needs it.
      if (stamp !== entry.stamp && stamp !== "")
        throw new InputChanged(entry.view, this.#tasksUnder(volume, placement.box));
      const total = product(cellCounts(array.layout.size, array.layout.chunkSize));
      if (entry.missing) found.push([keyOfView(entry.view), total, entry.missing.ranges(0, total)]);
      entry.missing = undefined;
    }
    return found.length > 0 ? found : undefined;
  }

  /** Call it when the run has done `tasks`. */
  async afterRun(tasks: Ranges, signal: AbortSignal): Promise<void> {
    const { stored, views } = this.#plan;
    const changed = await findChangedView(stored.fingerprint?.slice(0, CLOSING_CHECKS) ?? [], views, { signal });
    if (changed) throw new InputChanged(changed, tasks);
  }

  #tasksUnder(volume: number, box: Box): Ranges {
    const [stage] = stagesOf(this.#plan.stored.job);
    const covered = intersect(cellsUnder(box, stage.factors), boxOfSize(stage.size));
    const indices = Array.from(covered ? rasterOrder(cellsUnder(covered, stage.taskSize)) : [], (cell) =>
      stage.indexOf(volume, cell),
    );
    return indices.map((index) => [index, index + 1]);
  }
}
