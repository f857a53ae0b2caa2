// All that is done about the brightness of a selection, for a job or a live source: what is given, what is solved, and
// the views that result.
import { FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { type ViewEntry, viewKey } from "../../loader/catalog.js";
import type { Contents } from "../../loader/dataset.js";
import type { ViewLevel } from "../../loader/pyramids.js";
import type { Brightness } from "../job.js";
import type { SizedView } from "../plan/calibration.js";
import type { InputView } from "../plan/survey.js";
import type { Given } from "../settings.js";
import { Comparer } from "./comparer.js";
import { CorrectedArrays, type Gain } from "./corrected.js";
import { Corrections } from "./corrections.js";
import { choicesOf, describeChoices, keepBest, rankIlluminations } from "./illumination.js";
import { matchIntensities, spanOf } from "./matching.js";

/** Stands for a gain that is not solved yet, so that a plan counts what correcting takes. */
const SOME_GAIN: Gain = [1, 1];

export type Readable = Pick<Contents, "catalog" | "client" | "pyramidOf">;

export interface LitViews {
  /** Those to fuse. */
  readonly selected: readonly SizedView[];
  /** Those of all channels and time points. Decisions rest on these, so that separate runs agree. */
  readonly all: readonly SizedView[];
}

const keyOf = ({ timepoint, setup }: ViewEntry): string => viewKey(timepoint, setup.id);

export class Lighting {
  /** What a job records before anything is solved. */
  readonly asked: Brightness;
  readonly #views: LitViews;
  readonly #given: Given;
  readonly #corrections: Corrections | undefined;
  readonly #arrays: CorrectedArrays;
  readonly #comparer: Comparer;
  readonly #solveWarnings: string[] = [];

  private constructor(
    contents: Readable,
    views: LitViews,
    given: Given,
    corrections: Corrections | undefined,
    asked: Brightness,
  ) {
    const { client } = contents;
    const ignoresZeros = given.ignoreZeros ?? false;
    this.asked = asked;
    this.#views = views;
    this.#given = given;
    this.#corrections = corrections;
    this.#arrays = new CorrectedArrays(() => client.nextArrayId(), ignoresZeros);
    let selected: Set<string> | undefined;
    // A view that is not fused may lack its voxels or side files, and is then left out of the decisions.
    const excusing = <T>(view: SizedView, step: Promise<T>): Promise<T | undefined> =>
      step.catch((error: unknown) => {
        selected ??= new Set(views.selected.map(keyOf));
        if (error instanceof FuseError && error.code === "MISSING_INPUT" && !selected.has(keyOf(view)))
          return undefined;
        throw error;
      });
    this.#comparer = new Comparer({
      ...{ client, ignoresZeros, signal: given.signal },
      storedLevels: (view) => excusing(view, contents.pyramidOf(view)),
      corrected: (view, levels) => excusing(view, this.#correct(view, levels, [1, 0])),
    });
  }

  /** Reads the side files, and no voxel of a view. A mask shows only where there is data, so it needs no correction. */
  static async open(contents: Readable, views: LitViews, given: Given): Promise<Lighting> {
    const nextId = (): number => contents.client.nextArrayId();
    const corrections = given.masks
      ? undefined
      : await Corrections.open(contents.catalog, views.selected, given, nextId);
    return new Lighting(contents, views, given, corrections, {
      sideInputs: (await corrections?.digests(views.selected)) ?? {},
      gains: given.matchIntensities && !given.masks ? {} : undefined,
      illuminations: given.illumination === "best" ? {} : undefined,
    });
  }

  /** Of the side files. */
  get paths(): string[] {
    return this.#corrections?.paths ?? [];
  }

  get warnings(): string[] {
    return [...(this.#corrections?.warnings ?? []), ...this.#solveWarnings];
  }

  /** Chooses the illuminations, and then solves the gains unless `withGains` is false. It reads voxels through the fetcher pool. */
  async decide(withGains = true): Promise<Brightness> {
    const { onNotice } = this.#given;
    let { gains, illuminations } = this.asked;
    let views = this.#views.all;
    if (illuminations) {
      illuminations = await rankIlluminations(views, this.#comparer);
      views = keepBest(views, illuminations);
      onNotice?.(`The sharper side: ${describeChoices(choicesOf(illuminations))}.`);
    }
    if (gains && withGains) {
      const channels = new Set(this.#views.selected.map(({ setup }) => setup.channel));
      onNotice?.("Matching intensities in the overlaps.");
      const matching = await matchIntensities(
        views.filter(({ setup }) => channels.has(setup.channel)),
        this.#comparer,
      );
      gains = matching.gains;
      this.#solveWarnings.push(...matching.warnings);
      const [least, most] = spanOf(Object.values(gains)).map((gain) => gain.toPrecision(3));
      onNotice?.(`Matched ${formatCount(Object.keys(gains).length, "setup")}, with gains from ${least} to ${most}.`);
    }
    return { ...this.asked, gains, illuminations };
  }

  /** The views that stay, with their level corrected, and their pyramid if they have one. */
  async apply<T extends InputView & { readonly pyramid?: readonly ViewLevel[] }>(
    views: readonly T[],
    { gains, illuminations }: Brightness = this.asked,
  ): Promise<T[]> {
    const lit: T[] = [];
    for (const view of illuminations ? keepBest(views, illuminations) : views) {
      const { pyramid = [view.level] } = view;
      const levels = await this.#correct(view, pyramid, gains ? (gains[view.setup.id] ?? SOME_GAIN) : [1, 0]);
      lit.push({ ...view, level: levels[pyramid.indexOf(view.level)], ...(view.pyramid && { pyramid: levels }) });
    }
    return lit;
  }

  async #correct(view: SizedView, levels: readonly ViewLevel[], [gain, offset]: Gain): Promise<ViewLevel[]> {
    const given = await this.#corrections?.of(view);
    const [gainBefore, offsetBefore] = given?.gain ?? [1, 0];
    const correction = { ...given, gain: [gain * gainBefore, gain * offsetBefore + offset] as const };
    return levels.map((level) => this.#arrays.of(level, view.size, correction));
  }
}
