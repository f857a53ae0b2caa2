// The corrections that flags, the XML and their side files state, as opposed to those that are solved.

import { badOption, FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { type Catalog, keyOfView, type SizedView, type ViewEntry, viewKey } from "../../loader/catalog/catalog.js";
import type { Options } from "../../options/options.js";
import { flagOf } from "../../options/parsers.js";
import type { SideInput } from "../../output/volume/job.js";
import { sha256 } from "../../runtime/bytes.js";
import { absolute } from "../../storage/store/location.js";
import { type Coefficients, openCoefficients } from "./coefficients.js";
import type { Correction } from "./corrected.js";
import { chooseFiles, type Light, lightsOf } from "./field-choice.js";
import { Fields, type OpenField } from "./fields.js";

/** A flat field whose mean is below this is taken to be scaled to 1, and so to be free of the dark level. */
const MAX_SCALED_MEAN = 2;
const DIGEST_LENGTH = 16;

interface Known extends Correction {
  readonly hashes: Partial<Record<SideInput, string>>;
}

interface Sources {
  readonly flatFile?: (light: Light) => string;
  readonly darkFile?: (light: Light) => string;
  readonly gridOf?: (view: ViewEntry) => Promise<Coefficients>;
  readonly fields: Fields;
}

export class Corrections {
  readonly warnings = new Set<string>();
  readonly #catalog: Catalog;
  readonly #options: Options;
  readonly #sources: Sources;
  readonly #known = new Map<string, Promise<Known>>();

  private constructor(catalog: Catalog, options: Options, sources: Sources) {
    this.#catalog = catalog;
    this.#options = options;
    this.#sources = sources;
  }

  /** `views` are the views that will be fused. */
  static async open(
    catalog: Catalog,
    views: readonly ViewEntry[],
    options: Options,
    nextId: () => number,
  ): Promise<Corrections> {
    const lights = { all: lightsOf(catalog.views), selected: lightsOf(views) };
    const { flatField, darkField, intensityCoefficients: container, intensityAdjustments } = options;
    const corrections = new Corrections(catalog, options, {
      flatFile: flatField && (await chooseFiles(flagOf("flatField"), flatField, lights)),
      darkFile: darkField && (await chooseFiles(flagOf("darkField"), darkField, lights)),
      gridOf: container === undefined ? undefined : await openCoefficients(container, options, nextId),
      fields: new Fields(lights, nextId),
    });
    if (intensityAdjustments) corrections.#checkAdjustments(views);
    return corrections;
  }

  /** The files that have been read. */
  get paths(): string[] {
    const container = this.#options.intensityCoefficients;
    return [...this.#sources.fields.paths, ...(container === undefined ? [] : [absolute(container)])];
  }

  of(view: SizedView): Promise<Correction> {
    return this.#knownOf(view);
  }

  /** Reads every side file of these views, and returns a digest for each kind that is in use. */
  async digests(views: readonly SizedView[], signal?: AbortSignal): Promise<Partial<Record<SideInput, string>>> {
    const known = await mapConcurrent(views, (view) => {
      signal?.throwIfAborted();
      return this.#knownOf(view);
    });
    const records = known.flatMap(({ hashes }, i) =>
      Object.entries(hashes).flatMap(([kind, hash]) => (hash === undefined ? [] : [{ kind, text: `${i} ${hash};` }])),
    );
    return Object.fromEntries(
      [...groupBy(records, ({ kind }) => kind)].map(([kind, ofKind]) => [
        kind,
        sha256(ofKind.map(({ text }) => text)).slice(0, DIGEST_LENGTH),
      ]),
    );
  }

  #checkAdjustments(views: readonly ViewEntry[]): void {
    const { path, intensityAdjustments } = this.#catalog;
    if (intensityAdjustments.size === 0) {
      const advice = "Compute and save them in BigStitcher, or use --match-intensities instead.";
      throw badOption(`${path}: it holds no <IntensityAdjustments> for --intensity-adjustments. ${advice}`);
    }
    const lacking = views.filter(({ timepoint, setup }) => !intensityAdjustments.has(viewKey(timepoint, setup.id)));
    if (lacking.length === 0) return;
    const example = viewKey(lacking[0].timepoint, lacking[0].setup.id);
    this.warnings.add(
      `The XML has no intensity adjustment for ${formatCount(lacking.length, "view")}, such as ${example}. None is applied there.`,
    );
  }

  #knownOf(view: SizedView): Promise<Known> {
    const key = keyOfView(view);
    const known = this.#known.get(key) ?? this.#read(view, key);
    this.#known.set(key, known);
    return known;
  }

  async #read(view: SizedView, key: string): Promise<Known> {
    const { flatFile, darkFile, gridOf, fields } = this.#sources;
    const stated = this.#catalog.images.flatFieldOf?.(view);
    const open = async (kind: "flat" | "dark", flagged: string | undefined): Promise<OpenField | undefined> => {
      if (flagged !== undefined) return fields.open(absolute(flagged), `${kind} field`, view);
      const path = stated?.active ? stated[kind === "flat" ? "bright" : "dark"] : undefined;
      return path === undefined ? undefined : fields.open(path, `${kind} field`, view, stated?.piece);
    };
    const [flat, dark] = [await open("flat", flatFile?.(view.setup)), await open("dark", darkFile?.(view.setup))];
    const grid = await gridOf?.(view);
    const adjustment = this.#options.intensityAdjustments ? this.#catalog.intensityAdjustments.get(key) : undefined;
    const gain = adjustment && ([adjustment.scale, adjustment.offset] as const);
    const hashOf = (field?: OpenField): string | undefined => field && `${field.hash} ${field.min[0]} ${field.min[1]}`;
    const hashes = {
      "flat field": hashOf(flat),
      "dark field": hashOf(dark),
      "intensity coefficients": grid?.hash,
      "intensity adjustments": gain && String(gain),
    };
    return { dark, flat: flat && this.#lightIn(flat, dark), grid, gain, hashes };
  }

  #lightIn(flat: OpenField, dark: OpenField | undefined): Correction["flat"] {
    const { path } = flat.array.address;
    const isScaled = flat.array.layout.dataType.startsWith("float") && flat.mean < MAX_SCALED_MEAN;
    // Views that are themselves scaled to 1 have a dark level far below it.
    const holdsDark = dark !== undefined && !(isScaled && dark.mean > flat.mean / 2);
    const mean = flat.mean - (holdsDark ? dark.mean : 0);
    if (!(mean > 0)) {
      const problem = holdsDark ? `is no brighter than the dark field, ${dark.array.address.path}` : "holds no light";
      const advice = holdsDark ? "Check that the two are not swapped." : "Give an image of an evenly lit sample.";
      throw new FuseError("BAD_INPUT", `${path}: the flat field ${problem}. ${advice}`);
    }
    if (flat.least <= (holdsDark ? dark.least : 0)) {
      const advice = "Their voxels become 0; --ignore-zeros lets other views fill them.";
      this.warnings.add(`${path}: some pixels of the flat field get no light. ${advice}`);
    }
    return { ...flat, mean, holdsDark };
  }
}
