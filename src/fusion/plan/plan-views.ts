// The planning steps that a job and a fusion on demand share: the grid, the defaults that depend on the voxels, the
// warps and the corrections of brightness.

import type { RunContext } from "../../jobs/context.js";
import type { SizedView, ViewEntry } from "../../loader/catalog/catalog.js";
import type { Options } from "../../options/options.js";
import type { Selection } from "../../options/selection.js";
import type { Grid, Numerics } from "../../output/volume/job.js";
import type { IntensityCorrection, ReadableDataset } from "../brightness/intensity-correction.js";
import { needsIntensityCorrection } from "../brightness/wanted.js";
import { type InputView, needsFinestLevel } from "../views/placement.js";
import { holdsRgb, isBright } from "./colour.js";
import { chooseDefaults, hasSeveralViews, type InputDefaults } from "./decisions.js";
import { numericsOf, raisesValues } from "./numerics.js";
import type { OnProblem } from "./plan.js";
import type { Target } from "./settings.js";
import { readWarping, type Warping } from "./warping.js";
import { gridAndWorld } from "./world.js";

/** How a planner opens views. Only a fusion on demand keeps their whole pyramids. */
export interface ViewSource<V extends InputView> {
  measure(views: readonly ViewEntry[]): Promise<SizedView[]>;
  open(views: readonly ViewEntry[], grid: Grid, finestOnly: boolean): Promise<V[]>;
}

export interface ViewRequest<V extends InputView> {
  readonly dataset: ReadableDataset;
  readonly opener: ViewSource<V>;
  readonly selection: Selection;
  readonly options: Options;
  readonly context: RunContext;
  /** Whether a sample of the voxels is wanted even if no default depends on one. */
  readonly needsSample: boolean;
  readonly target?: Target;
  readonly onProblem?: OnProblem;
}

export interface PlannedViews<V extends InputView> {
  readonly grid: Grid;
  /** The views in the world of that grid. */
  readonly selection: Selection;
  /** The views as the options alone have them opened. `defaults.views` are the ones to read. */
  readonly opened: V[];
  readonly defaults: InputDefaults<V>;
  readonly warping: Warping;
  readonly correction: IntensityCorrection | undefined;
  readonly numerics: Numerics;
}

export async function planViews<V extends InputView>(request: ViewRequest<V>): Promise<PlannedViews<V>> {
  const { dataset, opener, options, context, needsSample, target, onProblem } = request;
  const { catalog } = dataset;
  const { grid, selection } = target
    ? { grid: target.grid, selection: request.selection }
    : await gridAndWorld(catalog, request.selection, options, (views) => opener.measure(views));
  const opened = await opener.open(selection.views, grid, needsFinestLevel(options));
  const warping = await readWarping(
    catalog,
    { ...options, signal: context.signal },
    opened,
    selection.gridViews,
    onProblem,
  );
  const combinesViews = target ? target.arrays.volumes.length === 1 && opened.length > 1 : hasSeveralViews(opened);
  const defaults = await chooseDefaults({
    ...{
      path: catalog.path,
      views: opened,
      options,
      signal: context.signal,
      combinesViews,
      checksType: !target,
      needsSample,
    },
    openFinest: () => opener.open(selection.views, grid, true),
  });
  let correction: IntensityCorrection | undefined;
  if (needsIntensityCorrection(catalog, opened, options)) {
    const views = { selected: defaults.views, all: await opener.measure(selection.gridViews) };
    const module = await import("../brightness/intensity-correction.js");
    correction = await module.IntensityCorrection.open(dataset, views, defaults.options, context);
  }
  const isRgb = holdsRgb(catalog, defaults.views);
  const numerics = numericsOf(defaults.options, defaults.views, {
    combinesViews,
    // An estimated flat field lifts nothing above the brightest part of a tile, so a slide can stay in colour.
    isCorrected: raisesValues(correction?.asked) && !(isRgb && correction?.asked.shadings),
    isBrightField: isRgb && combinesViews && !target && (await isBright(defaults.views, options, context.signal)),
  });
  return { grid, selection, opened, defaults, warping, correction, numerics };
}
