// Corrects the brightness of the selected views, for a job or a live source. It applies the corrections that are given,
// and solves gains and illuminations.

import { badOption, FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { withAxis } from "../../geometry/vector.js";
import type { RunContext } from "../../jobs/context.js";
import { runTasks } from "../../jobs/workers/run-tasks.js";
import { blends } from "../../kernels/codes.js";
import { keyOfView, type SizedView } from "../../loader/catalog/catalog.js";
import type { OpenDataset } from "../../loader/dataset.js";
import type { ViewLevel } from "../../loader/pyramids.js";
import { fusionChoice } from "../../options/fusion-choice.js";
import type { Options } from "../../options/options.js";
import type { Brightness } from "../../output/volume/job.js";
import type { InputView } from "../views/placement.js";
import { type ComparedViews, Comparer, type ComparisonWorkers } from "./comparer.js";
import { CorrectedArrays, type Gain } from "./corrected.js";
import { Corrections } from "./corrections.js";
import { fadesOf, findFades } from "./fades.js";
import { sideFileNames } from "./field-choice.js";
import { choicesOf, describeChoices, keepBest, rankIlluminations } from "./illumination.js";
import { matchIntensities, spanOf } from "./matching.js";
import { estimateShadings, keyOfLight, ShadingFields } from "./shading.js";
import { estimatesFlatField } from "./wanted.js";

/** Stands for a gain that is not solved yet, so that a plan counts what correcting takes. */
const SOME_GAIN: Gain = [1, 1];

export type ReadableDataset = Pick<OpenDataset, "catalog" | "client" | "pyramidOf">;

export interface ViewsToCorrect {
  /** The views to fuse. */
  readonly selected: readonly SizedView[];
  /** The views of all channels and time points. Decisions rest on these, so that separate runs agree. */
  readonly all: readonly SizedView[];
}

export class IntensityCorrection {
  /** What a job records before anything is solved. */
  readonly asked: Brightness;
  readonly #views: ViewsToCorrect;
  readonly #context: RunContext;
  readonly #corrections: Corrections | undefined;
  readonly #arrays: CorrectedArrays;
  readonly #compared: ComparedViews;
  readonly #solveWarnings: string[] = [];
  readonly #shadingFields: ShadingFields;
  /** Whether an estimated flat field may come with a dark level of its own. */
  readonly #findsDark: boolean;
  /** The estimates that comparisons are made with. */
  #estimated: Brightness["shadings"];

  private constructor(
    contents: ReadableDataset,
    views: ViewsToCorrect,
    options: Options,
    context: RunContext,
    corrections: Corrections | undefined,
    asked: Brightness,
  ) {
    const { client } = contents;
    const ignoresZeros = options.ignoreZeros ?? false;
    this.asked = asked;
    this.#views = views;
    this.#context = context;
    this.#corrections = corrections;
    this.#arrays = new CorrectedArrays(() => client.nextArrayId(), ignoresZeros);
    this.#shadingFields = new ShadingFields(() => client.nextArrayId());
    this.#findsDark = Object.keys(asked.sideInputs).length === 0;
    let selected: Set<string> | undefined;
    // A view that is not fused may lack its voxels or side files, and is then left out of the decisions.
    const tolerateMissing = <T>(view: SizedView, step: Promise<T>): Promise<T | undefined> =>
      step.catch((error: unknown) => {
        selected ??= new Set(views.selected.map(keyOfView));
        if (error instanceof FuseError && error.code === "MISSING_INPUT" && !selected.has(keyOfView(view)))
          return undefined;
        throw error;
      });
    this.#compared = {
      client,
      ignoresZeros,
      storedLevels: (view) => tolerateMissing(view, contents.pyramidOf(view)),
      corrected: (view, levels) => tolerateMissing(view, this.#correct(view, levels, [1, 0], this.#estimated)),
    };
  }

  /** Reads the side files, and no voxel of a view. A mask shows only where there is data, so it needs no correction. */
  static async open(
    contents: ReadableDataset,
    views: ViewsToCorrect,
    stated: Options,
    context: RunContext,
  ): Promise<IntensityCorrection> {
    const options = estimatesFlatField(stated) ? { ...stated, flatField: undefined } : stated;
    const fusions = options.fusion === undefined ? [] : [...fusionChoice(options.fusion).values()];
    if (options.illumination === "blend" && !fusions.every((type) => blends(type) || type === "closest"))
      throw badOption(
        "--illumination blend fades by the weights of blending. Leave --fusion out, or use --illumination best.",
      );
    const nextId = (): number => contents.client.nextArrayId();
    const corrections = options.masks
      ? undefined
      : await Corrections.open(contents.catalog, views.selected, options, nextId);
    return new IntensityCorrection(contents, views, options, context, corrections, {
      sideInputs: (await corrections?.digests(views.selected, context.signal)) ?? {},
      sideFiles: await sideFileNames(options),
      gains: options.matchIntensities && !options.masks ? {} : undefined,
      illuminations: options.illumination === "best" ? {} : undefined,
      fades: options.illumination === "blend" ? {} : undefined,
      shadings: estimatesFlatField(stated) && !options.masks ? {} : undefined,
    });
  }

  /** The paths of the side files. */
  get paths(): string[] {
    return this.#corrections?.paths ?? [];
  }

  get warnings(): string[] {
    return [...(this.#corrections?.warnings ?? []), ...this.#solveWarnings];
  }

  get needsDecision(): boolean {
    const { gains, illuminations, fades, shadings } = this.asked;
    return [gains, illuminations, fades, shadings].some(Boolean);
  }

  /** Chooses the illuminations, estimates the flat fields, and then solves the gains unless `withGains` is false. */
  async decide(workers: number, withGains = true): Promise<Brightness> {
    if (!this.needsDecision) return this.asked;
    const setup = { program: "fusion/brightness/comparison-worker.js", workers, signal: this.#context.signal };
    return runTasks(setup, (pool: ComparisonWorkers) => this.#decideWith(pool, withGains));
  }

  async #decideWith(pool: ComparisonWorkers, withGains: boolean): Promise<Brightness> {
    const [{ notice }, comparer] = [this.#context, new Comparer(this.#compared, pool)];
    const channels = new Set(this.#views.selected.map(({ setup }) => setup.channel));
    const isWanted = ({ setup }: SizedView): boolean => channels.has(setup.channel);
    let { gains, illuminations, fades, shadings } = this.asked;
    let views = this.#views.all;
    if (illuminations) {
      illuminations = await rankIlluminations(views, comparer);
      views = keepBest(views, illuminations);
      notice(`The sharper side: ${describeChoices(choicesOf(illuminations))}.`);
    }
    if (fades) {
      fades = await findFades(views, comparer);
      notice(`The two illuminations are blended in ${formatCount(Object.keys(fades).length, "tile")}.`);
    }
    if (shadings) {
      const warn = (warning: string): void => void this.#solveWarnings.push(warning);
      shadings = await estimateShadings(this.#views.all.filter(isWanted), comparer, this.#findsDark, { notice, warn });
      this.#estimated = shadings;
    }
    if (gains && withGains) {
      notice("Matching intensities in the overlaps.");
      const matching = await matchIntensities(views.filter(isWanted), new Comparer(this.#compared, pool));
      gains = matching.gains;
      this.#solveWarnings.push(...matching.warnings);
      const [least, most] = spanOf(Object.values(gains)).map((gain) => gain.toPrecision(3));
      notice(`Matched ${formatCount(Object.keys(gains).length, "setup")}, with gains from ${least} to ${most}.`);
    }
    return { ...this.asked, gains, illuminations, fades, shadings };
  }

  /** The views that stay, with their level corrected, and their pyramid if they have one. */
  async apply<T extends InputView & { readonly pyramid?: readonly ViewLevel[] }>(
    views: readonly T[],
    { gains, illuminations, fades, shadings }: Brightness = this.asked,
  ): Promise<T[]> {
    const faders = fades && fadesOf(views, fades);
    const corrected: T[] = [];
    for (const view of illuminations ? keepBest(views, illuminations) : views) {
      const { pyramid = [view.level] } = view;
      const bright = await this.#correct(view, pyramid, gains ? (gains[view.setup.id] ?? SOME_GAIN) : [1, 0], shadings);
      const levels = bright.map(faders?.get(view) ?? ((level) => level));
      corrected.push({ ...view, level: levels[pyramid.indexOf(view.level)], ...(view.pyramid && { pyramid: levels }) });
    }
    return corrected;
  }

  async #correct(
    view: SizedView,
    levels: readonly ViewLevel[],
    [gain, offset]: Gain,
    shadings: Brightness["shadings"],
  ): Promise<ViewLevel[]> {
    const given = await this.#corrections?.of(view);
    // A field that is not estimated yet is an even one, so that a plan counts what correcting takes.
    const shading =
      shadings && (shadings[keyOfLight(view.setup)] ?? { size: withAxis(view.size, 2, 1), coefficients: [0], dark: 0 });
    const known = { ...given, ...(shading && this.#shadingFields.of(shading, levels[0].array.address)) };
    const [gainBefore, offsetBefore] = known?.gain ?? [1, 0];
    const correction = { ...known, gain: [gain * gainBefore, gain * offsetBefore + offset] as const };
    return levels.map((level) => this.#arrays.of(level, view.size, correction));
  }
}
